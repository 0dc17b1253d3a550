"""The bootstrap, as terms. Only the local engine computes them."""

from dataclasses import replace
from typing import NamedTuple

from frame_eval.formula.binary import Binary
from frame_eval.formula.classes import Classes
from frame_eval.formula.term import ONE, Term
from frame_eval.metrics.averaging import averaged
from frame_eval.metrics.registry import Metric
from frame_eval.request.request import Request
from frame_eval.uncertainty.options import Uncertainty


class Resampled(NamedTuple):
    """The percentile interval's ends, and the variance. Null where too many are undefined."""

    low: Term
    high: Term
    variance: Term


def resampled(term: Term, options: Uncertainty) -> Resampled:
    """`term` must read the cases' weights, which each resample sets."""
    return Resampled(*(Term("resampled", (term,), term.rows, (k, options)) for k in range(3)))


def reweighted(metric: Metric, request: Request) -> Term:
    """The metric, for cases whose weights a resample sets."""
    classes = Classes(replace(request.binary, weighted=True), request.classes.single_label)
    drew_any = request.over_rows(Binary(weighted=True).total(ONE)) > 0
    return metric.in_range(averaged(metric, classes, request.average)).filter(drew_any)
