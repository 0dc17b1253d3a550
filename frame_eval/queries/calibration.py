"""`calibration`: a row for each bin that holds a case."""

import polars as pl

from frame_eval.checks.needs import Needs, covered_by_edges, probabilities_for
from frame_eval.errors import EvalError
from frame_eval.formula.bins import Binning
from frame_eval.formula.classes import View
from frame_eval.queries.binned import Binned
from frame_eval.queries.query import Output, Query
from frame_eval.request.request import Request
from frame_eval.uncertainty.options import Uncertainty


def calibration(
    request: Request, binning: Binning, ci: Uncertainty | None, top_label: bool = False
) -> Query:
    if top_label and not request.classes.single_label:
        raise EvalError(
            "top_label is for one label among several classes, with a score for each. Leave it"
            " out for a binary or multilabel problem."
        )
    if top_label and request.layout.only is not None:
        raise EvalError("top_label is one curve over every class, so it takes no only.")
    b = Binned(request, binning, View.TOP if top_label else View.OWN)
    outputs = [
        Output("bin", pl.Int64, b.position),
        Output("lower", pl.Float64, b.lower),
        Output("upper", pl.Float64, b.upper),
        Output("n", pl.Int64, b.rows),
        *b.weight_sum(),
        Output("mean_score", pl.Float64, b.mean_score),
        Output("observed", pl.Float64, b.observed),
    ]
    ranges = probabilities_for("calibration"), *covered_by_edges([b.index])
    needs = Needs(ranges, "top_label" if top_label else None)
    return b.query(outputs, needs, ci)
