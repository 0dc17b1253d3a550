"""Applying the rules: statistics are taken from the data, and Python judges them."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from frame_eval.checks import messages
from frame_eval.checks.rules import Labels, Rule
from frame_eval.errors import EvalError, listing
from frame_eval.formula.operations import AGGREGATES
from frame_eval.formula.term import Term, outer_aggregates, walk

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


class Checks:
    def __init__(self, rules: Iterable[Rule]) -> None:
        self.rules = list(rules)
        # What must be found for the verdicts. A message may show more.
        self.statistics = outer_aggregates(rule.is_broken for rule in self.rules)
        self._verdicts = _operations(rule.is_broken for rule in self.rules)

    def validate(
        self, statistics: Mapping[Term, Any], find: Callable[[list[Term]], Sequence[Any]]
    ) -> dict[Term, Any]:
        """Raise for the first broken rule, with the statistics that `find` gives for its message.

        Returns the value of every part of the rules.
        """
        values = _evaluated(self._verdicts, statistics)
        for rule in self.rules:
            if values[rule.is_broken]:
                wanted = outer_aggregates(rule.shown)  # good data does not pay for these
                shown = _evaluated(
                    _operations(rule.shown), dict(zip(wanted, find(wanted), strict=True))
                )
                raise EvalError(rule.message(*(_text(part, shown) for part in rule.statistics)))
        return values


def check_exact(name: str, *ends: Any) -> None:
    """Refuses integers too large for a float, where they are cast before the rules run."""
    for value in ends:
        if abs(value) > messages.MAX_EXACT_INTEGER:
            raise EvalError(messages.inexact_integer(name, str(value)))


def _operations(terms: Iterable[Term]) -> list[Term]:
    return [term for term in walk(terms, AGGREGATES) if term.op not in AGGREGATES]


def _evaluated(operations: Iterable[Term], statistics: Mapping[Term, Any]) -> dict[Term, Any]:
    values = dict(statistics)
    for term in operations:
        operands = [value for arg in term.args if (value := values[arg]) is not None]
        if not term.args:
            values[term] = term.value[0] if term.op == "literal" else term.value
        elif term.op in _SKIPPING_NULLS:
            values[term] = _SKIPPING_NULLS[term.op](operands)
        else:
            values[term] = (
                _OPERATIONS[term.op](*operands) if len(operands) == len(term.args) else None
            )
    return values


def _text(shown: Term | Labels, values: Mapping[Term, Any]) -> str:
    if isinstance(shown, Labels):
        labels = dict.fromkeys([values[shown.first], values[shown.second]])
        return listing(labels) if shown.are_text else ", ".join(map(str, labels))
    return f"{values[shown]:,}" if shown.op == "sum" else str(values[shown])
