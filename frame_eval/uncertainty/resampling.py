"""The bootstrap, as terms. Only the local engine computes them."""

from dataclasses import replace
from typing import NamedTuple

from frame_eval.formula.binary import Binary
from frame_eval.formula.term import ONE, Term
from frame_eval.metrics.averaging import averaged, is_cell, is_whole
from frame_eval.metrics.registry import Metric
from frame_eval.request.request import Request
from frame_eval.uncertainty.options import Uncertainty


class Resampled(NamedTuple):
    """The percentile bounds and the variance. They are null if too many resamples are undefined."""

    low: Term
    high: Term
    variance: Term


def resampled(term: Term, options: Uncertainty) -> Resampled:
    """Bootstrap a term. It must read the cases' weights, which each resample sets."""
    return Resampled(*(Term("resampled", (term,), term.rows, (k, options)) for k in range(3)))


def reweighted(metric: Metric, request: Request) -> Term:
    """The metric, for cases whose weights a resample sets."""
    binary = replace(request.binary, weighted=True, are_counts=not request.binary.is_sampled)
    classes = replace(request.classes, binary=binary)
    is_drawn = request.over_rows(Binary(weighted=True).total(ONE)) > 0
    is_whole_problem = is_whole(metric, classes, request.average)
    is_macro = request.average == "macro" and not is_whole_problem and not is_cell(metric)
    if is_macro or (is_whole_problem and metric.macro_of is not None):
        # A resample that lacks a class would average other classes than the value does.
        included = classes.every if is_whole_problem else classes
        is_present = included.chosen(classes.total_of_positives(Binary())) > 0
        is_drawn &= (is_present & (classes.support() == 0)).sum() == 0
    return metric.in_range(averaged(metric, classes, request.average)).filter(is_drawn)
