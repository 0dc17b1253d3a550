"""`calibration`: a row for each bin that holds a case."""

import polars as pl

from frame_eval.checks.needs import Needs, covered_by_edges, probabilities_for
from frame_eval.errors import EvalError
from frame_eval.formula.bins import Binning
from frame_eval.queries.binned import Binned
from frame_eval.queries.query import Output, Query, ends_of
from frame_eval.queries.shapes import PerBin
from frame_eval.request.request import Request
from frame_eval.uncertainty.methods import Method, bin_method
from frame_eval.uncertainty.options import Uncertainty


def calibration(request: Request, binning: Binning, ci: Uncertainty | None) -> Query:
    b = Binned(request, binning)
    outputs = [
        Output("bin", pl.Int64, b.position),
        Output("lower", pl.Float64, b.lower),
        Output("upper", pl.Float64, b.upper),
        Output("n", pl.Int64, b.rows),
    ]
    if request.binary.is_sampled:
        outputs.append(Output("weight_sum", pl.Float64, b.sums.weight))
    outputs += [
        Output("mean_score", pl.Float64, b.mean_score),
        Output("observed", pl.Float64, b.observed),
    ]
    resampled = None
    if ci is not None:
        if bin_method(request, ci) is Method.NONE:
            raise EvalError(
                "Calibration bins have no interval at another prevalence. Drop one of the two."
            )
        if bin_method(request, ci) is Method.BOOTSTRAP:
            resampled = ci, b.greatest
        outputs += ends_of(
            "observed", (None, None) if resampled else b.observed_ends(request.binary, ci.z)
        )
    needs = Needs((probabilities_for("calibration"), *covered_by_edges([b.index])))
    return Query(
        request,
        PerBin(b.index, b.is_listed, resampled=resampled),
        outputs,
        needs,
        every_class=False,
    )
