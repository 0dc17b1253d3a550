"""A formula's value, from each group's list of cases."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from frame_eval.engines.expressions import sweep
from frame_eval.engines.expressions.cases import SCORE_BITS
from frame_eval.engines.expressions.sweep import field
from frame_eval.formula.as_numpy import round_to
from frame_eval.formula.as_polars import Translator
from frame_eval.formula.binary import Binary
from frame_eval.formula.columns import ISOTONIC_BLOCK, LABEL, POS, SCORE, WEIGHT
from frame_eval.formula.infinity import may_be_infinite
from frame_eval.formula.ranks import summed_discounts
from frame_eval.formula.term import AGGREGATES, ONE, WINDOWS, Rows, Term, walk

_ROW_COUNT = ONE.sum()
_NO_EXPRESSION = {
    "binomial_tail": "the binomial distribution",
    "logistic_fit": "logistic regression",
}


def obstacle(formula: Term) -> str | None:
    """What the formula needs that no expression can do."""
    parts = walk([formula])
    if ISOTONIC_BLOCK in set(parts):
        return "isotonic regression"
    if needs := [_NO_EXPRESSION[term.op] for term in parts if term.op in _NO_EXPRESSION]:
        return needs[0]
    for term in parts:
        tables = {a.args[0].rows for a in _outermost(term.args)} if term.rows is not None else set()
        if term.op == "at_own_score" or (term.op not in AGGREGATES and tables - {term.rows}):
            return "one table's values in the rows of another"
    return None


def columns_read(formula: Term, weighted: bool) -> list[Term]:
    parts = walk([formula])
    rounds = any(term.op in ("at_score_precision", "bin_among") for term in parts)
    found = [SCORE, LABEL]
    if weighted:
        found.append(WEIGHT)
    if rounds:
        found.append(SCORE_BITS)
    return list(dict.fromkeys([*found, *_columns(parts, Rows.CASES)]))


def value(formula: Term, cases: pl.Expr, problem: Binary) -> pl.Expr:
    """`cases` appears once in the result, so the rows are gathered and checked once."""
    by_table: dict[Any, list[Term]] = {}
    for term in _outermost([formula]):
        by_table.setdefault(term.args[0].rows, []).append(term)
    if len(by_table) == 1:
        (aggregates,) = by_table.values()
        reduced, known = _reduced(cases, aggregates, problem), _fields(aggregates, pl.element())
    else:
        own = pl.element().implode()
        parts = [_reduced(own, terms, problem).list.first() for terms in by_table.values()]
        reduced, known = cases.list.eval(_numbered([*parts, own.list.len()])), {}
        for place, terms in enumerate(by_table.values()):
            known |= _fields(terms, field(str(place)))
    return reduced.list.agg(_InList(known)(formula).first())


def _reduced(cases: pl.Expr, aggregates: list[Term], problem: Binary) -> pl.Expr:
    """A list of one struct, which holds these aggregates of one table."""
    rows = aggregates[0].args[0].rows
    known = {}
    if isinstance(rows, Term):
        per_bin = [term for term in walk(aggregates) if term.op in AGGREGATES and term.rows is rows]
        translate, index = _InList(), field("bin")
        binned = _numbered(translate(term).over(index) for term in per_bin)
        table = _table(cases, rows.rows, per_bin, problem)
        table = table.list.eval(pl.element().struct.with_fields(bin=translate(rows)))
        table = table.list.eval(binned.filter(index.is_first_distinct()))
        known = _fields(per_bin, pl.element())
    else:
        table = _table(cases, rows, aggregates, problem)
    return table.list.eval(_numbered(map(_InList(known), aggregates)))


def _table(cases: pl.Expr, rows: object, aggregates: list[Term], problem: Binary) -> pl.Expr:
    if rows is Rows.CASES:
        return cases
    parts = walk(aggregates)
    wanted = _columns(parts, Rows.SWEEP)
    sums_over_positives = all(
        term.op == "sum" and term.rows is None and _is_multiple_of_pos(term.args[0])
        for term in parts
        if term.op in AGGREGATES or term.op in WINDOWS
    )
    if sums_over_positives and not (problem.weighted or problem.has_unretrieved):
        return sweep.each_positive(cases, wanted)
    return sweep.every_score(cases, wanted, problem.weighted)


def _is_multiple_of_pos(term: Term) -> bool:
    """Whether its sum over the scores is one over the positive cases, each counting once."""
    if term.op not in ("mul", "div"):
        return term is POS
    orders = [term.args] if term.op == "div" else [term.args, term.args[::-1]]
    return any(_is_multiple_of_pos(a) and POS not in set(walk([b])) for a, b in orders)


class _InList(Translator):
    """Terms within `list.eval`, where each element is a struct of a table's columns."""

    def __init__(self, known: dict[Term, pl.Expr] | None = None) -> None:
        counts = {ONE: field("label").is_not_null().cast(pl.Float64)}
        super().__init__({**counts, **(known or {})}, pl.Float64())

    def translate(self, term: Term) -> pl.Expr:
        match term.op:
            case "column" | "flag":
                return field(term.value)
            case "sum" if term is _ROW_COUNT:
                return pl.element().len().cast(pl.Float64)
            case "best_ahead":
                return self.number(term.args[0]).cum_max(reverse=True).backward_fill()
            case "best_behind":
                return self.number(term.args[0]).cum_max().forward_fill()
            case "at_score_precision":
                exact = self(term.args[0])
                return _by_precision(lambda dtype, _: exact.cast(dtype).cast(pl.Float64))
            case "bin_among":
                inner, score = term.value[1:-1], self(term.args[0])
                return _by_precision(
                    lambda _, kind: pl.lit(pl.Series(round_to(kind, inner))).search_sorted(score)
                )
            case "discounts_up_to":
                sums = pl.Series(summed_discounts(term.value))
                ranks = pl.int_range(len(sums), eager=True)
                return self(term.args[0]).cast(pl.Int64).replace_strict(ranks, sums)
            case "log" if _is_clipped_above_zero(term.args[0]):
                return self(term.args[0]).log()
            case "add" | "sub" | "mul" | "div" | "sum" if may_be_infinite(term):
                return super().translate(term).fill_nan(None)
        return super().translate(term)


def _by_precision(rounded: Callable[[Any, Any], pl.Expr]) -> pl.Expr:
    """`rounded` takes a float type as Polars and NumPy name it; the scores' own is chosen."""
    bits = field(SCORE_BITS.value)
    return (
        pl.when(bits == 64)
        .then(rounded(pl.Float64, np.float64))
        .when(bits == 32)
        .then(rounded(pl.Float32, np.float32))
        .otherwise(rounded(pl.Float16, np.float16))
    )


def _is_clipped_above_zero(term: Term) -> bool:
    return term.op == "clip" and all(b.op == "constant" and b.value > 0 for b in term.args[1:])


def _outermost(terms: Iterable[Term]) -> list[Term]:
    """The aggregates that these values per group are made from."""
    found: list[Term] = []
    for term in (term for term in terms if term.rows is None):
        found += [term] if term.op in AGGREGATES else _outermost(term.args)
    return list(dict.fromkeys(found))


def _columns(parts: Iterable[Term], rows: Rows) -> list[Term]:
    return [term for term in parts if not term.args and term.rows is rows and term is not ONE]


def _numbered(values: Iterable[pl.Expr]) -> pl.Expr:
    return pl.struct(expr.alias(str(place)) for place, expr in enumerate(values))


def _fields(terms: Sequence[Term], struct: pl.Expr) -> dict[Term, pl.Expr]:
    return {term: struct.struct.field(str(place)) for place, term in enumerate(terms)}
