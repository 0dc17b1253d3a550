"""From a list of cases to a list with a struct per distinct score, highest first.

Polars shares no work between the expressions of one step, so each step keeps what the next reuses.
"""

from collections.abc import Collection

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
    ends_tie = score.ne_missing(score.shift(-1))
    at_ends = _struct({t: e for t, e in running.items() if t in kept}).filter(ends_tie)
    columns = {term: field(term.value) for term in running}
    columns |= {POS: _step(columns[TP]), NEG: _step(columns[FP])}
    return (
        cases.list.eval(_ROW.sort_by(score, descending=True))
        .list.eval(at_ends)
        .list.eval(_struct({term: columns[term] for term in wanted}))
    )


def scores_with_a_positive(cases: pl.Expr, wanted: Collection[Term]) -> pl.Expr:
    """Only those rows of an unweighted sweep, lowest first, by looking each positive's score up."""
    score = field("score")
    of_positives = score.filter(field("label"))
    places = pl.struct(
        below=score.search_sorted(of_positives, "left"),
        through=score.search_sorted(of_positives, "right"),
        rows=score.len(),
    )
    pos = field("len").cast(pl.Int64)
    counted = pl.struct(field("value"), pos=pos, through=pos.cum_sum(), positives=pos.sum())
    below, through, rows = (
        field("value").struct.field(name).cast(pl.Int64) for name in ("below", "through", "rows")
    )
    fn = field("through") - field("pos")
    tp, neg = field("positives") - fn, through - below - field("pos")
    columns = {POS: field("pos"), NEG: neg, TP: tp, FP: rows - below - tp, FN: fn, TN: below - fn}
    return (
        cases.list.eval(_ROW.sort_by(score))
        .list.eval(places)
        .list.eval(_ROW.rle())
        .list.eval(counted)
        .list.eval(_struct({term: columns[term].cast(pl.Float64) for term in wanted}))
    )


def _struct(columns: dict[Term, pl.Expr]) -> pl.Expr:
    return pl.struct(values.alias(term.value) for term, values in columns.items())


def _step(running: pl.Expr) -> pl.Expr:
    return running - running.shift(fill_value=0.0)


def _sum_after(values: pl.Expr) -> pl.Expr:
    # From the bottom: a total less the top would lose light weights under heavy ones.
    return values.cum_sum(reverse=True).shift(-1, fill_value=0.0)
