"""The rules that choose the method of each interval and test."""

from enum import Enum

from frame_eval.metrics.averaging import is_cell, is_whole
from frame_eval.metrics.registry import Metric
from frame_eval.request.request import Request
from frame_eval.request.wrappers import no_intervals
from frame_eval.uncertainty.counts import roles_of
from frame_eval.uncertainty.options import Uncertainty


class Method(Enum):
    NONE = "none"
    BOOTSTRAP = "bootstrap"
    WILSON = "wilson"
    DELONG = "delong"
    # Only `interval="auto"` uses these. The manual's table says what each does.
    CELLS = "cells"
    AUC = "auc"
    AP = "ap"
    KS = "ks"
    EER = "eer"
    ECE = "ece"
    MEAN = "mean"
    WHOLE = "whole"
    AVERAGE = "average"
    SAMPLES = "samples"
    AMOUNTS = "amounts"
    # These test a difference.
    DELTA = "delta"
    MCNEMAR = "mcnemar"
    # Over the units of `per`, for both an interval and a test.
    T = "t"

    def shown(self, request: Request) -> str | None:
        """The name in a result's `method` column."""
        if self is Method.T and request.folds:
            return "corrected t"
        return None if self is Method.NONE else self.value


def interval_method(metric: Metric, request: Request, options: Uncertainty) -> Method:
    if request.layout.is_soft:
        raise no_intervals("An interval or a test")
    if request.per is not None:
        return Method.T
    metric = metric if options.is_classic else metric.rescales or metric
    dedicated, average = Method(metric.interval or "none"), request.average
    is_whole_problem = is_whole(metric, request.classes, average)
    is_one_problem = average is None or is_whole_problem
    if metric.biased:
        return dedicated if is_one_problem and not options.is_classic else Method.NONE
    if metric.amounts:
        has_cells = metric.family == "count" and not request.classes.single_label
        is_linearised = has_cells and average is None and not options.is_classic
        return Method.AMOUNTS if is_linearised else Method.BOOTSTRAP
    if request.is_plain and request.prevalence is None:
        if metric.trials is not None and is_one_problem:
            return Method.WILSON
        if dedicated is Method.AUC and average is None and options.is_classic:
            return Method.DELONG
    # KS is a maximum, so its bootstrap is badly biased, and "classic" avoids it where possible.
    if dedicated is Method.KS or (dedicated is Method.EER and not options.is_classic):
        return dedicated if average is None and request.cluster is None else Method.BOOTSTRAP
    # Ranking and pairwise metrics are differentiable only if they declare a gradient.
    is_of_sums = metric.reads_decisions or metric.family == "probability"
    is_smooth = is_of_sums or metric.gradient or metric.trials
    if options.is_classic or not is_smooth:
        return Method.BOOTSTRAP
    if metric.family == "probability":
        return Method.MEAN
    if is_whole_problem:
        return Method.WHOLE if metric.macro_of is None else Method.AVERAGE
    if average in (None, "micro") or is_cell(metric):
        return Method.CELLS if metric.family == "count" else dedicated
    return Method.SAMPLES if average == "samples" else Method.AVERAGE


def paired_method(metric: Metric, request: Request, options: Uncertainty) -> Method:
    """The method for the difference of two models on the same rows."""
    method = interval_method(metric, request, options)
    if method is Method.T:
        return method
    if metric.biased:
        return Method.NONE
    is_plain_auc = method is Method.AUC and request.is_plain and request.average is None
    if method is Method.DELONG or is_plain_auc:
        return Method.DELONG
    if options.is_classic or method in (Method.BOOTSTRAP, Method.KS, Method.EER):
        return Method.BOOTSTRAP
    if method is Method.WILSON and (
        request.average is not None or roles_of(metric).has_fixed_trials
    ):
        return Method.MCNEMAR
    return Method.DELTA


def bin_method(request: Request, options: Uncertainty) -> Method:
    """The method for the share of positives in a bin."""
    if request.prevalence is not None:
        return Method.NONE
    has_closed_form = request.is_plain or (request.cluster is None and not options.is_classic)
    return Method.WILSON if has_closed_form else Method.BOOTSTRAP
