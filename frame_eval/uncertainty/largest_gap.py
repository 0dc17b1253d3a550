"""The largest gap among a group's levels, with an interval that allows for having picked it.

Each end is the greatest of the pairs' own. The lower ones must all hold at once, so they are
widened by Bonferroni's rule. The upper one needs only the truly widest pair's to hold.
"""

import functools
import math
from dataclasses import replace

import numpy as np

from frame_eval.formula.levels import ARE_DISTINCT, first, of_level, second, with_second
from frame_eval.formula.operations import Array
from frame_eval.formula.term import UNITY, Term, as_term, is_not_null, where
from frame_eval.metrics.registry import Metric
from frame_eval.request.request import Request
from frame_eval.uncertainty.contrasts import correlation, side_of
from frame_eval.uncertainty.methods import Method, interval_method
from frame_eval.uncertainty.mover import Side, difference_ends
from frame_eval.uncertainty.options import Uncertainty
from frame_eval.uncertainty.wilson import Interval, wilson

# The number of levels is found only as the query runs, and an interval's level is set before. So
# intervals are made for two levels and for this many, and drawn through those to the number found.
_MANY = 20
# More levels than the limit on pairs allows.
_MOST = 5000


def gap_ends(metric: Metric, value: Term, request: Request, options: Uncertainty) -> Interval:
    near = side_of(metric, value, request, options).map(of_level)
    far, far_z = None, math.nan
    # A bootstrap has too few resamples that far out.
    if interval_method(metric, request, options) is not Method.BOOTSTRAP:
        wider = replace(options, confidence=1 - (1 - options.confidence) / math.comb(_MANY, 2))
        far, far_z = side_of(metric, value, request, wider).map(of_level), wider.z
    z = _bonferroni(is_not_null(near.value).sum(), options.confidence)

    def widened(k: int) -> Term:
        """The end at position `k` of a side, at `z`."""
        distance = _distance(metric, near.value, near[k])
        slope = distance / options.z
        if far is not None:
            between = (_distance(metric, far.value, far[k]) - distance) / (far_z - options.z)
            slope = between.clip(0).fill_null(slope)
        ends = _at_distance(metric, near.value, distance + slope * (z - options.z))
        return (
            ends[k - 1].fill_null((metric.lower, metric.upper)[k - 1]).filter(is_not_null(near[k]))
        )

    def of_pairs(side: Side) -> Interval:
        return difference_ends(side.map(first), side.map(second), alike)

    alike = correlation(
        metric,
        request,
        options,
        with_second,
        lambda term: first(of_level(term)),
        lambda term: second(of_level(term)),
    )
    low = of_pairs(Side(near.value, widened(1), widened(2)))[0].filter(ARE_DISTINCT).max()
    # A level with no interval may lie anywhere in the metric's range.
    span, is_unknown = metric.upper - metric.lower, is_not_null(near.value) & ~is_not_null(near.low)
    high = of_pairs(near)[1].filter(ARE_DISTINCT).max()
    return low.clip(0), where(first(is_unknown).max() > 0, span, high.clip(0, span)).filter(
        is_not_null(high)
    )


def _bonferroni(count: Term, confidence: float) -> Term:
    """The normal quantile for the pairs of `count` levels. SQL has none, so this is a fit to it."""
    from scipy.special import ndtri

    def exact(root: Array) -> Array:
        levels = np.exp(root * root)
        return np.asarray(-ndtri((1 - confidence) / (levels * (levels - 1))))

    span = np.sqrt(np.log([2, _MOST]))
    fit = np.polynomial.Chebyshev.interpolate(exact, 16, span)
    shift, scale = fit.mapparms()
    x = float(shift) + float(scale) * count.clip(2, _MOST).log().sqrt()
    coefficients = np.polynomial.chebyshev.cheb2poly(fit.coef)[::-1]
    return functools.reduce(lambda total, c: total * x + float(c), coefficients, as_term(0))


def _distance(metric: Metric, value: Term, end: Term) -> Term:
    """On a scale that has no bounds. Wilson's ends lie at z / √n on it, whatever z is."""
    if math.isfinite(span := metric.upper - metric.lower):
        share = (end - metric.lower) / span
        return (end - value).abs() / span / (share * (1 - share)).sqrt()
    if metric.lower == 0:
        return where(value > 0, (end / value).log().abs(), end.sqrt())
    return (end - value).abs()


def _at_distance(metric: Metric, value: Term, distance: Term) -> Interval:
    if math.isfinite(span := metric.upper - metric.lower):
        low, high = wilson((value - metric.lower) / span, UNITY, distance)
        return metric.lower + span * low, metric.lower + span * high
    if metric.lower == 0:
        factor = distance.clip(0, 300).exp()
        return value / factor, where(value > 0, value * factor, distance * distance)
    return value - distance, value + distance
