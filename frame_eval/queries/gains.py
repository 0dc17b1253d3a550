"""`gains`: a row for each band of scores, the most positive first."""

import math

import polars as pl

from frame_eval.checks.needs import Needs, covered_by_edges
from frame_eval.formula.bins import Binning
from frame_eval.formula.term import Term, cum_sum
from frame_eval.queries.binned import Binned
from frame_eval.queries.query import Output, Query, positives
from frame_eval.request.request import Request
from frame_eval.uncertainty.options import Uncertainty


def gains(request: Request, binning: Binning, ci: Uncertainty | None) -> Query:
    b = Binned(request, binning)
    # Given edges number their bands, so that a number means the same band in every group.
    band = binning.count - b.position if binning.edges else cum_sum(b.is_listed)
    weight, pos = cum_sum(b.sums.weight), cum_sum(b.sums.pos)
    base_rate = pos.max() / weight.max()
    has_mean = (b.least > -math.inf) | (b.greatest < math.inf)
    values = {
        "mean_score": b.mean_score.clip(b.least, b.greatest).filter(has_mean),
        "observed": b.observed,
        "lift": b.observed / base_rate,
        "cum_share": _share(weight),
        "cum_recall": _share(pos),
        "cum_lift": pos / weight / base_rate,
        "cum_gap": _share(pos) - _share(cum_sum(b.neg)),
    }
    outputs = [
        Output("band", pl.Int64, band),
        Output("min_score", pl.Float64, b.least),
        Output("max_score", pl.Float64, b.greatest),
        Output("n", pl.Int64, b.rows),
        *positives(request, b.positive_rows),
        *b.weight_sum(),
        *(Output(name, pl.Float64, value) for name, value in values.items()),
    ]
    return b.query(outputs, Needs(tuple(covered_by_edges([b.index]))), ci, falling=True)


def _share(running: Term) -> Term:
    """A running total's share of its own end, which is then exactly 1."""
    return running / running.max()
