"""Zou and Donner's MOVER, which compares two groups from their values and intervals alone.

It works for every metric, and never subtracts bootstrap draws, which all groups share.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from frame_eval.formula.operations import NORMAL
from frame_eval.formula.term import Operand, Term, apply, is_not_null, where, zero_like
from frame_eval.uncertainty.estimates import Interval


class Side(NamedTuple):
    value: Term
    low: Term
    high: Term

    def map(self, change: Callable[[Term], Term]) -> "Side":
        return Side(*map(change, self))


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


def p_value(side: Side, other: Side, z: float, correlation: Operand = 0) -> Term:
    """The two-sided p-value, from intervals at `z`. It agrees with the difference's interval."""
    diff, (below, above) = side.value - other.value, half_widths(side, other, correlation)
    score = where(diff == 0, zero_like(below + above), z * diff / where(diff > 0, below, above))
    return apply("t_tail", score, NORMAL)
