"""From a list of cases to a list with a struct per distinct score, highest first.

Polars shares no work between the expressions of one step, so each step keeps what the next reuses.
"""

import operator
from collections.abc import Collection
from functools import reduce

import polars as pl

from frame_eval.formula.columns import FN, FP, NEG, POS, THRESHOLD, TN, TP
from frame_eval.formula.term import Term

_ROW = pl.element()
field = _ROW.struct.field


def every_score(cases: pl.Expr, wanted: Collection[Term], weighted: bool) -> pl.Expr:
    score, label = field("score"), field("label")
    pos, neg = label.cast(pl.Float64), (~label).cast(pl.Float64)
    if weighted:
        cases = cases.list.filter(field("weight") > 0)
        pos, neg = pos * field("weight"), neg * field("weight")
    running = {
        THRESHOLD: pl.when(score == 0).then(0.0).otherwise(score),  # not -0.0
        TP: pos.cum_sum(),
        FP: neg.cum_sum(),
        FN: _sum_after(pos),
        TN: _sum_after(neg),
    }
    kept = {TP, FP, *wanted}
    # The last case ends a tie even if it was never retrieved, and its score is null.
    ends_tie = score.ne_missing(score.shift(-1)) | label.shift(-1).is_null()
    at_ends = _struct({t: e for t, e in running.items() if t in kept}).filter(ends_tie)
    columns = {term: field(term.value) for term in running}
    columns |= {POS: _step(columns[TP]), NEG: _step(columns[FP])}
    return (
        cases.list.eval(_ROW.sort_by(score, descending=True, nulls_last=True))
        .list.eval(at_ends)
        .list.eval(_struct({term: columns[term] for term in wanted}))
    )


def each_positive(cases: pl.Expr, wanted: Collection[Term]) -> pl.Expr:
    """An unweighted sweep's row at each positive case's score, with a `pos` of 1."""
    score, label = field("score"), field("label")
    positives, negatives = score.filter(label), score.filter(~label)
    one = label.filter(label).cast(pl.Float64)  # a struct is slow to repeat a single value
    found = {
        "one": one,
        "score": positives,
        "positives": one * label.sum(),
        "negatives": one * (~label).sum(),
        "fn": positives.search_sorted(positives, "left"),
        "tn": negatives.search_sorted(positives, "left"),
        "tn_or_tied": negatives.search_sorted(positives, "right"),
    }
    # Each column is the first of these, less the second.
    parts = {
        POS: ["one"],
        THRESHOLD: ["score"],
        FN: ["fn"],
        TN: ["tn"],
        TP: ["positives", "fn"],
        FP: ["negatives", "tn"],
        NEG: ["tn_or_tied", "tn"],
    }
    needed = dict.fromkeys(name for term in wanted for name in parts[term])
    columns = {term: reduce(operator.sub, map(field, parts[term])) for term in wanted}
    return (
        cases.list.eval(_ROW.sort_by(score))
        .list.eval(pl.struct(found[name].cast(pl.Float64).alias(name) for name in needed))
        .list.eval(_struct(columns))
    )


def _struct(columns: dict[Term, pl.Expr]) -> pl.Expr:
    return pl.struct(values.alias(term.value) for term, values in columns.items())


def _step(running: pl.Expr) -> pl.Expr:
    return running - running.shift(fill_value=0.0)


def _sum_after(values: pl.Expr) -> pl.Expr:
    # From the bottom: a total less the top would lose light weights under heavy ones.
    return values.cum_sum(reverse=True).shift(-1, fill_value=0.0)
