"""Intervals and tests between the levels of `across`: differences, ratios and the largest gap."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from frame_eval.formula import levels
from frame_eval.formula.classes import Binarization
from frame_eval.formula.levels import first, of_level, of_reference, of_rest, second
from frame_eval.formula.operations import NORMAL, Array
from frame_eval.formula.term import (
    NULL,
    ONE,
    UNITY,
    Operand,
    Term,
    apply,
    as_term,
    greatest,
    is_not_null,
    least,
    stop_gradient,
    where,
    zero_like,
)
from frame_eval.metrics.registry import Metric
from frame_eval.request.request import Request
from frame_eval.uncertainty import mover
from frame_eval.uncertainty.estimates import Estimate, Interval, symmetric, wilson, with_width
from frame_eval.uncertainty.influence import Units, over_classes, t_quantile
from frame_eval.uncertainty.intervals import estimate, interval
from frame_eval.uncertainty.methods import Method, interval_method
from frame_eval.uncertainty.mover import Side
from frame_eval.uncertainty.options import Uncertainty
from frame_eval.uncertainty.over_units import OverUnits, t_ends, t_test
from frame_eval.uncertainty.resampling import resampled, reweighted

# The level of the intervals from which a test takes its standard errors.
_TEST_CONFIDENCE = 0.95
# These methods have no influence function, so they give no covariance.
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


def over_reference(request: Request, term: Term) -> Term:
    """The sum of a term of the levels over each level's reference levels."""
    if request.across.reference is None:
        return levels.of_others(term.fill_null(0))
    return term.filter(levels.IS_REFERENCE).sum() + zero_like(levels.IS_REFERENCE)


def side_of(metric: Metric, value: Term, request: Request, options: Uncertainty) -> Side:
    """A metric's value and interval, as terms over classes. The value is null without rows."""
    return Side(value.filter(request.row_count() > 0), *interval(metric, request, options))


class _Variances(NamedTuple):
    """The sandwich variances of two sides, and their covariance from the clusters in both."""

    own: Term
    other: Term
    shared: Term
    # The covariances among the levels that the other side averages, which its interval leaves out.
    among: Operand = 0

    def effect(self, ratio: Term = UNITY) -> Term:
        """The variance of own - ratio * other, relative to that for independent levels.

        Scaling both sides' t intervals by it gives the paired t interval over clusters.
        """
        apart = self.own.fill_null(0) + ratio * ratio * self.other.fill_null(0)
        effect = 1 + ratio * (ratio * self.among - 2 * self.shared) / apart
        return where(effect > 1e-9, effect, 1)

    def classic_correlation(self, clusters: Term) -> Term:
        """Classic intervals take the correlation instead, and shrink it if clusters are few."""
        estimated = (self.shared / self.own.sqrt() / self.other.sqrt()).clip(-1, 1)
        shrinkage = (6 * (1 - estimated) / clusters).clip(0, 1)
        return (estimated - shrinkage * estimated.clip(0)).fill_null(0)


@dataclass(frozen=True, eq=False)
class Comparison:
    """The comparison of each level with its reference's pooled rows, in one metric."""

    metric: Metric
    # The metric, as a term over classes.
    value: Term
    request: Request
    options: Uncertainty

    def contrast(self) -> Contrast:
        metric, options = self.metric, self.options
        if self.request.per is not None:
            return self._welch()
        level, other = self.sides(options.confidence)
        span, ratio = metric.upper - metric.lower, level.value / other.value
        rho, effect, ratio_effect = self._pairing(ratio)
        low, high = mover.difference_ends(level.scaled(effect), other.scaled(effect), rho)
        ends = mover.ratio_ends(level.scaled(ratio_effect), other.scaled(ratio_effect), rho)
        ratios = [end.filter(is_not_null(ratio)) for end in ends]
        return Contrast(
            level.value,
            other.value,
            level.value - other.value,
            low.clip(-span),
            high.clip(upper_bound=span),
            *((NULL, NULL, NULL) if metric.lower < 0 else (ratio, ratios[0], ratios[1])),
            apply("t_tail", mover.statistic(level, other, options.z, rho), NORMAL)
            if self._is_classic
            else self._p_value(effect),
        )

    def sides(self, confidence: float) -> tuple[Side, Side]:
        """Each level's value and interval, and its reference's."""
        options = replace(self.options, confidence=confidence)
        side = side_of(self.metric, self.value, self.request, options)
        return side.map(of_level), self._reference(side, options)

    @property
    def is_from_sums(self) -> bool:
        """Whether the rest's interval follows from the levels' sums, so no row is read twice."""
        return not levels.operands(self.sides(self.options.confidence)[1], "of_reference")

    def _reference(self, side: Side, options: Uncertainty) -> Side:
        if self._method is not Method.BOOTSTRAP and self.request.across.reference is None:
            side = Side(side.value, *interval(self.metric, self.request, options, from_sums=True))
        return side.map(self._on_reference)

    def _on_reference(self, term: Term) -> Term:
        return on_reference(self.request)(term)

    @property
    def _is_classic(self) -> bool:
        return self.options.is_classic

    @property
    def _method(self) -> Method:
        return interval_method(self.metric, self.request, self.options)

    def _p_value(self, effect: Term) -> Term:
        """The test reads intervals at one fixed level, so that it does not depend on `ci`."""
        metric, request = self.metric, self.request
        fixed = replace(self.options, confidence=_TEST_CONFIDENCE)
        if self._method is Method.BOOTSTRAP:  # a call has one bootstrap, at the level `ci`
            error = resampled(reweighted(metric, request), self.options).variance.sqrt()
            side = Side(self.value, *with_width(*symmetric(self.value, error)))
            t = mover.statistic(side.map(of_level), self._reference(side, fixed), 1)
            return apply("t_tail", t / effect.sqrt(), NORMAL)
        sides = self.sides(fixed.confidence)
        if self._estimator is None and self._method is not Method.MEAN:
            return mover.p_value(metric, *sides, fixed.z, NORMAL)
        estimator = estimate(metric, request, replace(fixed, is_classic=False))
        sandwich = estimator.sandwich()
        own = sandwich.satterthwaite_dof if self._method is Method.MEAN else sandwich.dof
        # A small level often holds none of the rare large losses or unusual clusters. Its own
        # variance is then far too low, so it is also judged by the reference's.
        dof, size_ratio = of_level(own), self._size_ratio(request.row_count())
        if request.cluster is None:
            diff = sides[0].value - sides[1].value
            size_ratio = size_ratio.filter(diff > 0 if metric.higher_is_better else diff < 0)
        else:
            dof = least(dof, self._on_reference(own))
            size_ratio = least(size_ratio, self._size_ratio(sandwich.dof + 1))
        quantile = t_quantile(fixed.confidence, dof)
        return mover.p_value(metric, *sides, quantile, dof, effect, size_ratio)

    def _size_ratio(self, size: Term) -> Term:
        return (on_reference(self.request)(size) / of_level(size)).clip(1)

    @property
    def _estimator(self) -> Estimate | None:
        """The method that gives each cluster's influence, if there are clusters and one does."""
        metric, request, auto = self.metric, self.request, replace(self.options, is_classic=False)
        if request.cluster is None or interval_method(metric, request, auto) in _WITHOUT_INFLUENCE:
            return None
        return estimate(metric, request, auto)

    def _influence(self, estimator: Estimate, scale: Term = UNITY) -> tuple[Term, Term]:
        """Each cluster's influence on `scale` times the value, and the sum of its squares."""
        units = Units(self.request, estimator.binarization, is_paired=False)
        influence = units.gather(estimator.influence(estimator.smooth_value() * scale))
        squares = over_classes(self.request, (influence * influence).sum(), Binarization.UNITS)
        # Where all clusters have the same value, their influence is rounding error.
        return influence, squares.filter(squares > 1e-24 * (estimator.value**2).clip(1) * scale**2)

    def _pairing(self, ratio: Term) -> tuple[Operand, Term, Term]:
        return self.pairing(ratio, levels.with_reference, of_level, of_reference)

    def pairing(
        self, ratio: Term, shared: Callable[[Term], Term], *sides: Callable[[Term], Term]
    ) -> tuple[Operand, Term, Term]:
        """For clusters in both `sides`: a correlation, or the effects on difference and ratio."""
        if (estimator := self._estimator) is None:
            return 0, UNITY, UNITY
        influence, squares = self._influence(estimator)
        variances = _Variances(sides[0](squares), sides[1](squares), shared(influence))
        if not self._is_classic:
            return 0, variances.effect(), variances.effect(ratio)
        clusters = 1 + least(*(side(estimator.sandwich().dof) for side in sides))
        return variances.classic_correlation(clusters), UNITY, UNITY

    def _welch(self) -> Contrast:
        """Welch's test of two means over units. At its quantile, MOVER gives Fieller's ratio."""
        metric, confidence = self.metric, self.options.confidence
        units = OverUnits.of(self.value, self.request)
        level, other = units.map(of_level), self._reference_units(units)
        diff, dof = level.mean - other.mean, level.welch_dof(other)
        variance = level.variance_of_mean + other.variance_of_mean
        low, high, p_value = t_test(diff, variance, dof, metric, confidence)
        top, bottom = (
            Side(u.mean, *t_ends(u.mean, u.variance_of_mean, dof, confidence))
            for u in (level, other)
        )
        ratio = level.mean / other.mean if metric.lower >= 0 else NULL
        ends = (end.filter(is_not_null(ratio)) for end in mover.ratio_ends(top, bottom))
        return Contrast(level.mean, other.mean, diff, low, high, ratio, *with_width(*ends), p_value)

    def _reference_units(self, units: OverUnits) -> OverUnits:
        return units.map(of_reference)


class UnpooledComparison(Comparison):
    """The comparison with the weighted mean of the reference levels' values, in linear time."""

    _is_classic = False

    def _reference(self, side: Side, options: Uncertainty) -> Side:
        """MOVER's interval of a weighted mean."""
        value, low, high = side.map(of_level)
        weight, total = self._weights(value)
        # For a level with no interval, its distance from the mean stands in for one.
        stand_in = options.z * (value - (weight * value).sum() / weight.sum()).abs()
        unknown = self._sum((weight * weight).filter(~is_not_null(low)))
        below, above = (
            self._sum((weight * (end - value).fill_null(stand_in)) ** 2).sqrt() / total
            for end in (low, high)
        )
        # A mean of k levels has 1 / √k of their skewness.
        shift = (above - below) / 2 * self._sum(weight * weight).sqrt() / total
        half_width = ((above + below) / 2).filter(4 * unknown < total * total)
        centre = self._centre(side.value)
        return Side(centre, centre + shift - half_width, centre + shift + half_width)

    def _centre(self, value: Term) -> Term:
        return self.metric.in_range(self._on_reference(value))

    def _on_reference(self, term: Term) -> Term:
        weight, total = self._weights(of_level(term))
        return self._sum(weight * of_level(term)) / total

    def _size_ratio(self, size: Term) -> Term:
        return (self._sum(of_level(size)) / of_level(size)).clip(1)

    @property
    def _weight(self) -> Term:
        return self.request.over_rows(self.request.binary.raw.total(ONE))

    def _weights(self, value: Term) -> tuple[Term, Term]:
        """Each level's weight, which is null where its value is, and its reference's total."""
        weight = of_level(self._weight).filter(is_not_null(value))
        return weight, self._sum(weight)

    def _sum(self, term: Term) -> Term:
        return over_reference(self.request, term)

    def _pairing(self, ratio: Term) -> tuple[Operand, Term, Term]:
        if (estimator := self._estimator) is None:
            return 0, UNITY, UNITY
        influence, squares = self._influence(estimator, stop_gradient(self._weight))
        weight, total = self._weights(of_level(self.value))
        squares, shared = of_level(squares), levels.with_levels(influence)
        # Without a named reference, the other levels' covariances include those with this one.
        among = self._sum(shared) - (shared if self.request.across.reference is None else 0)
        own, other = squares / weight**2, self._sum(squares) / total**2
        variances = _Variances(own, other, shared / weight / total, among / total**2)
        return 0, variances.effect(), variances.effect(ratio)

    def _reference_units(self, units: OverUnits) -> OverUnits:
        """A sample with the weighted mean, its variance, and Satterthwaite's degrees of freedom."""
        level = units.map(of_level)
        weight, total = self._weights(level.mean)
        stand_in = (level.mean - (weight * level.mean).sum() / weight.sum()) ** 2
        parts = weight * weight * level.variance_of_mean.fill_null(stand_in)
        dof = self._sum(parts) ** 2 / self._sum(parts * parts / (level.count - 1).clip(1))
        count = 1 + dof.fill_null(1).filter(self._sum(level.count) > 1)
        variance = self._sum(parts) / total**2
        return OverUnits(count, self._on_reference(units.mean), count * variance, variance)


class ApproximateComparison(UnpooledComparison):
    """The comparison with the pooled value, whose interval is combined from its levels' own."""

    def _centre(self, value: Term) -> Term:
        return on_reference(self.request)(value)


def contrast_method(metric: Metric, request: Request, options: Uncertainty) -> str | None:
    method = interval_method(metric, request, options)
    return method.shown(request) if method in (Method.NONE, Method.BOOTSTRAP, Method.T) else "mover"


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
