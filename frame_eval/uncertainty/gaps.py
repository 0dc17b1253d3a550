"""The interval of the largest gap among the levels of `across`, adjusted for selecting it."""

import functools
import math
from dataclasses import replace

import numpy as np

from frame_eval.formula import levels
from frame_eval.formula.levels import first, of_level, second
from frame_eval.formula.operations import NORMAL, Array
from frame_eval.formula.term import (
    UNITY,
    Term,
    as_term,
    greatest,
    is_not_null,
    where,
)
from frame_eval.metrics.registry import Metric
from frame_eval.request.request import Request
from frame_eval.uncertainty import mover
from frame_eval.uncertainty.contrasts import Comparison, side_of
from frame_eval.uncertainty.estimates import Interval, symmetric, wilson
from frame_eval.uncertainty.methods import Method, interval_method
from frame_eval.uncertainty.mover import Side
from frame_eval.uncertainty.options import Uncertainty

# The number of levels is known only at run time, but a confidence is fixed at compile time. So
# intervals are built for two levels and for this many, and interpolated to the actual number.
_ANCHOR_LEVELS = 20
# More levels than the limit on pairs allows.
_MAX_LEVELS = 5000


def gap_ends(metric: Metric, value: Term, request: Request, options: Uncertainty) -> Interval:
    """The interval of the largest gap among a group's levels, adjusted for selecting it.

    Each bound is the maximum of the pairwise bounds. The lower bounds must hold simultaneously, so
    they get a Bonferroni correction. The upper bound needs to hold only for the truly widest pair.
    """
    near = side_of(metric, value, request, options).map(of_level)
    far, far_z = None, math.nan
    # A bootstrap has too few resamples that far out.
    if interval_method(metric, request, options) is not Method.BOOTSTRAP:
        alpha = (1 - options.confidence) / math.comb(_ANCHOR_LEVELS, 2)
        wider = replace(options, confidence=1 - alpha)
        far, far_z = side_of(metric, value, request, wider).map(of_level), wider.z
    z = _bonferroni(is_not_null(near.value).sum(), options.confidence)

    def widened(k: int) -> Term:
        """The lower (k = 1) or upper (k = 2) bound of each level, at the quantile `z`."""
        distance = mover.distance(metric, near.value, near[k])
        slope = distance / options.z
        if far is not None:
            between = (mover.distance(metric, far.value, far[k]) - distance) / (far_z - options.z)
            slope = between.clip(0).fill_null(slope)
        ends = _at_distance(metric, near.value, distance + slope * (z - options.z))
        limit = (metric.lower, metric.upper)[k - 1]
        return ends[k - 1].fill_null(limit).filter(is_not_null(near[k]))

    def of_pairs(side: Side) -> Interval:
        one, other = (side.map(pick).scaled(effect) for pick in (first, second))
        return mover.difference_ends(one, other, rho)

    sides = (lambda term: first(of_level(term))), (lambda term: second(of_level(term)))
    comparison = Comparison(metric, value, request, options)
    rho, effect, _ = comparison.pairing(UNITY, levels.with_second, *sides)
    lows = of_pairs(Side(near.value, widened(1), widened(2)))[0].filter(levels.ARE_DISTINCT)
    low = lows.max()
    # A level with no interval may lie anywhere in the metric's range.
    span, is_unknown = metric.upper - metric.lower, is_not_null(near.value) & ~is_not_null(near.low)
    high = of_pairs(near)[1].filter(levels.ARE_DISTINCT).max()
    high = where(first(is_unknown).max() > 0, span, high.clip(0, span)).filter(is_not_null(high))
    if metric.trials is not None and not options.is_classic and comparison.is_from_sums:
        # Wilson's bounds are too narrow this far out if errors are rare, so Fisher's test of the
        # widest pair must agree.
        is_widest = lows == low
        one, other = (
            Side(*(pick(term).filter(is_widest).max() for term in near)) for pick in (first, second)
        )
        p_value = mover.p_value(metric, one, other, options.z, NORMAL)
        count = first(is_not_null(near.value).sum()).max()
        agreed = where(p_value * count * (count - 1) / 2 < 1 - options.confidence, low, 0)
        low = greatest(agreed, first(_beyond_rest(comparison)).max()).filter(is_not_null(low))
    return low.clip(0), high


def _beyond_rest(comparison: Comparison) -> Term:
    """The simultaneous lower bound of each level's distance from the rest, for a proportion.

    The rest is a mean of levels, so the gap is at least that. It shows one bad level among many
    small ones, which no pair can. These bounds may err half as often as those of the pairs.
    """
    metric, options = comparison.metric, comparison.options
    sides, alpha = comparison.sides(options.confidence), (1 - options.confidence) / 2
    count = is_not_null(sides[0].value).sum()
    # With k (k - 1) = 2 count, there are as many pairs of k as there are levels.
    stretch = _bonferroni(0.5 + (0.25 + 2 * count).sqrt(), 1 - alpha) / options.z

    def widened(side: Side) -> Side:
        low, high = (stretch * mover.distance(metric, side.value, end) for end in side[1:])
        ends = _at_distance(metric, side.value, low)[0], _at_distance(metric, side.value, high)[1]
        return Side(side.value, *(end.fill_null(side.value) for end in ends))

    low, high = mover.difference_ends(widened(sides[0]), widened(sides[1]))
    differs = mover.p_value(metric, *sides, options.z, NORMAL) * count < alpha
    return greatest(low, -high).filter(differs)


def _bonferroni(count: Term, confidence: float) -> Term:
    """The Bonferroni normal quantile for all pairs of `count` levels.

    SQL has no normal quantile function, so this is a Chebyshev approximation.
    """
    from scipy.special import ndtri

    def exact(root: Array) -> Array:
        k = np.exp(root * root)
        return np.asarray(-ndtri((1 - confidence) / (k * (k - 1))))

    span = np.sqrt(np.log([2, _MAX_LEVELS]))
    fit = np.polynomial.Chebyshev.interpolate(exact, 16, span)
    shift, scale = fit.mapparms()
    x = float(shift) + float(scale) * count.clip(2, _MAX_LEVELS).log().sqrt()
    coefficients = np.polynomial.chebyshev.cheb2poly(fit.coef)[::-1]
    return functools.reduce(lambda total, c: total * x + float(c), coefficients, as_term(0))


def _at_distance(metric: Metric, value: Term, distance: Term) -> Interval:
    if math.isfinite(span := metric.upper - metric.lower):
        low, high = wilson((value - metric.lower) / span, UNITY, distance)
        return metric.lower + span * low, metric.lower + span * high
    if metric.lower == 0:
        factor = distance.clip(0, 300).exp()
        return value / factor, where(value > 0, value * factor, distance * distance)
    return symmetric(value, distance)
