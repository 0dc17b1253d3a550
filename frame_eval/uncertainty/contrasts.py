"""Intervals and tests of each level of `across` against its reference: differences and ratios."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from frame_eval.formula import levels
from frame_eval.formula.classes import Binarization
from frame_eval.formula.levels import of_level, of_reference, of_rest
from frame_eval.formula.operations import NORMAL
from frame_eval.formula.term import (
    NULL,
    ONE,
    UNITY,
    Operand,
    Term,
    apply,
    is_not_null,
    least,
    stop_gradient,
    where,
    zero_like,
)
from frame_eval.metrics.registry import Metric
from frame_eval.request.request import Request
from frame_eval.uncertainty import mover
from frame_eval.uncertainty.estimates import Estimate, symmetric, with_width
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
        return (self._on_reference(size) / of_level(size)).clip(1)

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
