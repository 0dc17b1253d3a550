"""Which method gives a metric its interval or its test. Nothing else decides that."""

from enum import Enum

from frame_eval.metrics.averaging import is_whole
from frame_eval.metrics.registry import Metric
from frame_eval.request.request import Request
from frame_eval.uncertainty.options import Uncertainty


class Method(Enum):
    NONE = None
    WILSON = "wilson"
    DELONG = "delong"
    BOOTSTRAP = "bootstrap"


def interval_method(metric: Metric, request: Request, options: Uncertainty) -> Method:
    if metric.biased:
        return Method.NONE
    if request.counts_rows and request.cluster is None:
        is_plain = request.average is None or is_whole(metric, request.classes, request.average)
        if metric.trials is not None and is_plain:
            return Method.WILSON
        if metric.slopes is not None and request.average is None:
            return Method.DELONG
    return Method.BOOTSTRAP


def paired_method(metric: Metric, request: Request, options: Uncertainty) -> Method:
    """For the difference of two models on the same rows."""
    method = interval_method(metric, request, options)
    return Method.BOOTSTRAP if method is Method.WILSON else method


def bin_method(request: Request, options: Uncertainty) -> Method:
    """For the share of positives in a bin."""
    if request.prevalence is not None:
        return Method.NONE
    return Method.WILSON if request.counts_rows and request.cluster is None else Method.BOOTSTRAP
