"""`calibration`: a row for each bin that holds a case."""

import polars as pl

from frame_eval.checks.needs import Needs, covered_by_edges, probabilities_for
from frame_eval.formula.bins import Binning
from frame_eval.queries.binned import Binned
from frame_eval.queries.query import Output, Query
from frame_eval.request.request import Request
from frame_eval.uncertainty.options import Uncertainty


def calibration(request: Request, binning: Binning, ci: Uncertainty | None) -> Query:
    b = Binned(request, binning)
    outputs = [
        Output("bin", pl.Int64, b.position),
        Output("lower", pl.Float64, b.lower),
        Output("upper", pl.Float64, b.upper),
        Output("n", pl.Int64, b.rows),
        *b.weight_sum(),
        Output("mean_score", pl.Float64, b.mean_score),
        Output("observed", pl.Float64, b.observed),
    ]
    needs = Needs((probabilities_for("calibration"), *covered_by_edges([b.index])))
    return b.query(outputs, needs, ci)
