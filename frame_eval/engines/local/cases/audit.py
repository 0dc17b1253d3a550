"""Applying the rules: Polars takes their findings, and Python judges them."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import polars as pl

from frame_eval import threads
from frame_eval.checks import messages
from frame_eval.checks.rules import Labels, RowRules, Rule
from frame_eval.errors import EvalError, listing
from frame_eval.formula.as_polars import Translator
from frame_eval.formula.term import Term, outer_aggregates

# Gives the values of some aggregates.
Finder = Callable[[list[Term]], Sequence[Any]]

# These take single Python values of any type. A null operand gives null, which counts as false.
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
    "ne": operator.ne,
    "floor": lambda value: value // 1,
    "folded": lambda text: str(text).strip().casefold(),
}
_SKIPPING_NULLS: dict[str, Callable[[list[Any]], Any]] = {
    "or": any,
    "and": lambda values: len(values) == 2 and all(values),
    "not": lambda values: not any(values),
    "least": lambda values: min(values, default=None),
    "greatest": lambda values: max(values, default=None),
}


def audit(rules: Iterable[Rule], find: Finder, also: Term | None = None) -> Any:
    """Raise for the first broken rule. Returns the value of `also`."""
    rules, known = list(rules), dict[Term, Any]()

    def learn(terms: list[Term]) -> None:
        if wanted := [term for term in outer_aggregates(terms) if term not in known]:
            known.update(zip(wanted, find(wanted), strict=True))

    learn([rule.is_broken for rule in rules])
    for rule in rules:
        if _value(rule.is_broken, known):
            learn(rule.shown)  # found only now, so that good data does not pay for them
            raise EvalError(rule.message(*(_shown(f, known) for f in rule.findings)))
    return None if also is None else _value(also, known)


def audit_rows(rules: RowRules, frame: pl.DataFrame, translate: Translator) -> Any:
    """Returns the negative label, if the rows show it."""
    return audit(rules.rules, finder(frame, translate), rules.negative_label)


def finder(frame: pl.DataFrame, translate: Translator) -> Finder:
    def find(terms: list[Term]) -> Sequence[Any]:
        found = [finding(term, translate).alias(str(i)) for i, term in enumerate(terms)]
        # Streaming is faster on a long frame, but too slow to start for a short one.
        if frame.height > threads.CHUNK_ROWS:
            return frame.lazy().select(found).collect(engine="streaming").row(0)
        return threads.select(frame, found).row(0)

    return find


def finding(aggregate: Term, translate: Translator) -> pl.Expr:
    """The aggregate in its operand's own type, so a count is a whole number."""
    found: pl.Expr = getattr(translate(aggregate.args[0]), aggregate.op)()
    return found


def check_exact(name: str, *ends: Any) -> None:
    """Refuses integers too large for a float, where they are cast before the rules run."""
    for value in ends:
        if abs(value) > messages.MAX_EXACT_INTEGER:
            raise EvalError(messages.inexact_integer(name, str(value)))


def _value(term: Term, known: dict[Term, Any]) -> Any:
    if term in known:
        return known[term]
    if not term.args:
        return term.value[0] if term.op == "literal" else term.value
    values = [value for arg in term.args if (value := _value(arg, known)) is not None]
    if term.op in _SKIPPING_NULLS:
        return _SKIPPING_NULLS[term.op](values)
    return _OPERATIONS[term.op](*values) if len(values) == len(term.args) else None


def _shown(found: Term | Labels, known: dict[Term, Any]) -> str:
    if isinstance(found, Labels):
        labels = dict.fromkeys(_value(term, known) for term in (found.first, found.second))
        return listing(labels) if found.are_text else ", ".join(map(str, labels))
    return f"{_value(found, known):,}" if found.op == "sum" else str(_value(found, known))
