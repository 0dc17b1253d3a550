"""Intervals and tests between the levels of `across`: differences, ratios and the largest gap."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from frame_eval.formula import levels
from frame_eval.formula.classes import Binarization
from frame_eval.formula.levels import first, of_level, of_reference, of_rest, second
from frame_eval.formula.operations import Array
from frame_eval.formula.term import NULL, UNITY, Operand, Term, as_term, is_not_null, least, where
from frame_eval.metrics.registry import Metric
from frame_eval.request.request import Request
from frame_eval.uncertainty import mover
from frame_eval.uncertainty.estimates import Interval, symmetric, wilson, with_width
from frame_eval.uncertainty.influence import Units, over_classes
from frame_eval.uncertainty.intervals import estimate, interval
from frame_eval.uncertainty.methods import Method, interval_method
from frame_eval.uncertainty.mover import Side
from frame_eval.uncertainty.options import Uncertainty
from frame_eval.uncertainty.over_units import OverUnits, t_ends, t_test

# These methods have no influence function, so they give no correlation.
_WITHOUT_INFLUENCE = (Method.NONE, Method.BOOTSTRAP, Method.KS, Method.EER, Method.ECE)


class Contrast(NamedTuple):
    """Terms of the levels, named as the result's columns."""

    value: Term
    reference_value: Term
    diff: Term
    diff_low: Term
    diff_high: Term
    ratio: Term
    ratio_low: Term
    ratio_high: Term
    p_value: Term


def on_reference(request: Request) -> Callable[[Term], Term]:
    return of_rest if request.across.reference is None else of_reference


def side_of(metric: Metric, value: Term, request: Request, options: Uncertainty) -> Side:
    """A metric's value and interval, as terms over classes. The value is null without rows."""
    return Side(value.filter(request.row_count() > 0), *interval(metric, request, options))


def contrast(metric: Metric, value: Term, request: Request, options: Uncertainty) -> Contrast:
    if request.per is not None:
        return _welch(metric, OverUnits.of(value, request), options.confidence)
    side = side_of(metric, value, request, options)
    ends = interval(metric, request, options, from_sums=request.across.reference is None)
    level, other = side.map(of_level), Side(side.value, *ends).map(on_reference(request))
    rho = correlation(metric, request, options, levels.with_reference, of_level, of_reference)
    low, high = mover.difference_ends(level, other, rho)
    span, ratio = metric.upper - metric.lower, level.value / other.value
    ratios = [end.filter(is_not_null(ratio)) for end in mover.ratio_ends(level, other, rho)]
    return Contrast(
        level.value,
        other.value,
        level.value - other.value,
        low.clip(-span),
        high.clip(upper_bound=span),
        *((NULL, NULL, NULL) if metric.lower < 0 else (ratio, ratios[0], ratios[1])),
        mover.p_value(level, other, options.z, rho),
    )


def _welch(metric: Metric, units: OverUnits, confidence: float) -> Contrast:
    """Welch's test of two means over units. At its quantile, MOVER gives Fieller's ratio."""
    level, other = units.map(of_level), units.map(of_reference)
    diff, dof = level.mean - other.mean, level.welch_dof(other)
    variance = level.variance_of_mean + other.variance_of_mean
    low, high, p_value = t_test(diff, variance, dof, metric, confidence)
    top, bottom = (
        Side(u.mean, *t_ends(u.mean, u.variance_of_mean, dof, confidence)) for u in (level, other)
    )
    ratio = level.mean / other.mean if metric.lower >= 0 else NULL
    ends = with_width(*(end.filter(is_not_null(ratio)) for end in mover.ratio_ends(top, bottom)))
    return Contrast(level.mean, other.mean, diff, low, high, ratio, *ends, p_value)


def contrast_method(metric: Metric, request: Request, options: Uncertainty) -> str | None:
    method = interval_method(metric, request, options)
    return method.shown(request) if method in (Method.NONE, Method.BOOTSTRAP, Method.T) else "mover"


def correlation(
    metric: Metric,
    request: Request,
    options: Uncertainty,
    shared: Callable[[Term], Term],
    *sides: Callable[[Term], Term],
) -> Operand:
    """The correlation between the errors of two `sides`, caused by clusters that span both."""
    options = replace(options, is_classic=False)
    if request.cluster is None or interval_method(metric, request, options) in _WITHOUT_INFLUENCE:
        return 0
    estimator = estimate(metric, request, options)
    units = Units(request, estimator.binarization, is_paired=False)
    influence = units.gather(estimator.influence(estimator.smooth_value()))
    squares = over_classes(request, (influence * influence).sum(), Binarization.UNITS)
    # Where all clusters have the same value, their influence is rounding error, and has no sign.
    squares = squares.filter(squares > 1e-24 * (estimator.value * estimator.value).clip(1))
    one, other = (side(squares).sqrt() for side in sides)
    estimated = (shared(influence) / one / other).clip(-1, 1)
    # With few clusters the estimate is noisy, and an overestimate narrows the interval a lot. So
    # it is shrunk, by a constant that was set by simulation.
    clusters = 1 + least(*(side(estimator.sandwich().dof) for side in sides))
    shrinkage = (6 * (1 - estimated) / clusters).clip(0, 1)
    return (estimated - shrinkage * estimated.clip(0)).fill_null(0)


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
        distance = _distance(metric, near.value, near[k])
        slope = distance / options.z
        if far is not None:
            between = (_distance(metric, far.value, far[k]) - distance) / (far_z - options.z)
            slope = between.clip(0).fill_null(slope)
        ends = _at_distance(metric, near.value, distance + slope * (z - options.z))
        limit = (metric.lower, metric.upper)[k - 1]
        return ends[k - 1].fill_null(limit).filter(is_not_null(near[k]))

    def of_pairs(side: Side) -> Interval:
        return mover.difference_ends(side.map(first), side.map(second), rho)

    sides = (lambda term: first(of_level(term))), (lambda term: second(of_level(term)))
    rho = correlation(metric, request, options, levels.with_second, *sides)
    low = of_pairs(Side(near.value, widened(1), widened(2)))[0].filter(levels.ARE_DISTINCT).max()
    # A level with no interval may lie anywhere in the metric's range.
    span, is_unknown = metric.upper - metric.lower, is_not_null(near.value) & ~is_not_null(near.low)
    high = of_pairs(near)[1].filter(levels.ARE_DISTINCT).max()
    high = where(first(is_unknown).max() > 0, span, high.clip(0, span)).filter(is_not_null(high))
    return low.clip(0), high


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


def _distance(metric: Metric, value: Term, end: Term) -> Term:
    """The distance to a bound on an unbounded scale, on which Wilson's bounds lie at z / √n."""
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
    return symmetric(value, distance)
