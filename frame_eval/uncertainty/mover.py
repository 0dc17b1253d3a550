"""Zou and Donner's MOVER, which compares two groups from their values and intervals alone.

It works for every metric, and never subtracts bootstrap draws, which all groups share.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from frame_eval.formula.term import (
    UNITY,
    Operand,
    Term,
    apply,
    greatest,
    is_not_null,
    least,
    where,
    zero_like,
)
from frame_eval.metrics.registry import Metric
from frame_eval.uncertainty.estimates import Interval


class Side(NamedTuple):
    value: Term
    low: Term
    high: Term

    def map(self, change: Callable[[Term], Term]) -> "Side":
        return Side(*map(change, self))

    def scaled(self, effect: Term) -> "Side":
        """The side with `effect` times its variance."""
        if effect is UNITY:
            return self
        return Side(self.value, *(self.value + (e - self.value) * effect.sqrt() for e in self[1:]))


def half_widths(side: Side, other: Side, correlation: Operand = 0) -> tuple[Term, Term]:
    """The distances from `side` minus `other` to the lower and upper bound of its interval."""

    def combined(a: Term, b: Term) -> Term:
        return (a * a + b * b - 2 * correlation * a * b).clip(0).sqrt()

    below = combined(side.value - side.low, other.high - other.value)
    return below, combined(side.high - side.value, other.value - other.low)


def difference_ends(side: Side, other: Side, correlation: Operand = 0) -> Interval:
    diff, (below, above) = side.value - other.value, half_widths(side, other, correlation)
    return diff - below, diff + above


def ratio_ends(side: Side, other: Side, correlation: Operand = 0) -> Interval:
    """The interval of a ratio of non-negative values.

    It contains 1 exactly when the interval of the difference contains 0.
    """

    def lowest(top: Side, bottom: Side) -> Term:
        a, b = top.value - top.low, bottom.high - bottom.value
        square, linear = bottom.value * bottom.value - b * b, top.value * bottom.value
        linear, constant = linear - correlation * a * b, top.value * top.value - a * a
        root = constant / (linear + (linear * linear - square * constant).clip(0).sqrt())
        return where(constant > 0, root, 0).filter(is_not_null(a + b))

    inverse = lowest(other, side)
    return lowest(side, other), where(inverse == 0, math.inf, 1 / inverse)


def statistic(side: Side, other: Side, quantile: Operand, correlation: Operand = 0) -> Term:
    """The difference over its standard error, from intervals at this quantile."""
    diff, (below, above) = side.value - other.value, half_widths(side, other, correlation)
    half_width = where(diff > 0, below, above)
    return where(diff == 0, zero_like(below + above), quantile * diff / half_width)


def distance(metric: Metric, value: Term, end: Term) -> Term:
    """The distance to a bound on an unbounded scale, on which Wilson's bounds lie at z / √n."""
    if math.isfinite(span := metric.upper - metric.lower):
        share = (end - metric.lower) / span
        return (end - value).abs() / span / (share * (1 - share)).sqrt()
    if metric.lower == 0:
        return where(value > 0, (end / value).log().abs(), end.sqrt())
    return (end - value).abs()


def _facing_distance(metric: Metric, side: Side, end: Term) -> Term:
    """The distance to the bound that faces the other side."""
    if math.isinf(metric.upper - metric.lower) or metric.trials is not None:
        return distance(metric, side.value, end)
    # A symmetric interval, such as DeLong's, has the variance at the value and not at its bound.
    # Wilson's is symmetric only at a share of one half, so proportions never take this branch.
    is_symmetric = (side.low + side.high - 2 * side.value).abs() < 1e-9 * (side.high - side.low)
    return where(is_symmetric, distance(metric, end, side.value), distance(metric, side.value, end))


def p_value(
    metric: Metric,
    side: Side,
    other: Side,
    quantile: Operand,
    dof: Operand,
    effect: Term = UNITY,
    size_ratio: Term | None = None,
) -> Term:
    """The two-sided p-value, from intervals at `quantile` and a design effect.

    A bounded metric is tested as a proportion, and one that is only non-negative on the log scale.
    With the `size_ratio` of `other` to `side`, the variance is at least Student's pooled one.
    """
    is_above = side.value > other.value
    own = _facing_distance(metric, side, where(is_above, side.low, side.high))
    its = _facing_distance(metric, other, where(is_above, other.high, other.low))
    if size_ratio is not None:
        pooled = own * own / size_ratio + its * its * size_ratio
        effect = effect * greatest(pooled / (own * own + its * its), 1)
    own, its = (error * effect.sqrt() / quantile for error in (own, its))
    t = statistic(side, other, quantile) / effect.sqrt()
    if metric.lower == 0 and math.isinf(metric.upper):
        t = ((side.value / other.value).log() / (own * own + its * its).sqrt()).fill_null(t)
    p = apply("t_tail", t, dof)
    if math.isinf(span := metric.upper - metric.lower):
        return p
    shares = [(s.value - metric.lower) / span for s in (side, other)]
    # A bound at the end of the metric's range implies no number of trials.
    return _mid_p(shares[0], 1 / (own * own), shares[1], 1 / (its * its), dof).fill_null(p)


def _mid_p(share: Term, trials: Term, other_share: Term, other_trials: Term, dof: Operand) -> Term:
    """The mid-p version of Fisher's test: P(X >= x) + P(X > x), in the direction of the difference.

    Each tail is a saddlepoint approximation, which needs no whole counts and is the same arithmetic
    on every engine: z = r + log(u / r) / r, where r² is the likelihood ratio statistic and u² is
    Pearson's, on the table moved by half a count.
    """
    total, sign = trials + other_trials, where(share > other_share, 1, -1)
    part = trials / total
    pooled = part * share + (1 - part) * other_share
    expected = [n * p for n in (trials, other_trials) for p in (pooled, 1 - pooled)]
    deviation = (total * part * (1 - part) * pooled * (1 - pooled)).sqrt()
    skewness = sign * (1 - 2 * part) * (1 - 2 * pooled) / deviation

    def tail(shift: float) -> Term:
        excess = trials * (1 - part) * (share - other_share).abs() + shift
        cells = [e + k * sign * excess for e, k in zip(expected, (1, -1, -1, 1), strict=True)]
        terms = (cell * (cell / e).log() for cell, e in zip(cells, expected, strict=True))
        u = excess / deviation
        r = where(u > 0, 1, -1) * (2 * apply("total", *terms)).sqrt()
        z = where(u.abs() < 0.1, u + skewness / 6, r + (u / r).log() / r)  # its limit near 0
        beyond = apply("t_tail", z, dof) / 2
        return where(least(*cells) <= 0, float(shift < 0), where(z > 0, beyond, 1 - beyond))

    return (tail(-0.5) + tail(0.5)).clip(0, 1).filter(share != other_share)
