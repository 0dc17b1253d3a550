"""One group against another, from each one's value and interval alone (Zou and Donner's MOVER)."""

from typing import NamedTuple

from frame_eval.formula.term import NORMAL, Operand, Term, apply, where


class Side(NamedTuple):
    value: Term
    low: Term
    high: Term


def reaches(side: Side, other: Side, correlation: Operand = 0) -> tuple[Term, Term]:
    """How far the interval of `side` less `other` reaches below that difference, and above it."""

    def combined(a: Term, b: Term) -> Term:
        return (a * a + b * b - 2 * correlation * a * b).clip(0).sqrt()

    below = combined(side.value - side.low, other.high - other.value)
    return below, combined(side.high - side.value, other.value - other.low)


def p_value(side: Side, other: Side, z: float, correlation: Operand = 0) -> Term:
    """Two-sided, from intervals that were made at `z`. It agrees with theirs of the difference."""
    diff, (below, above) = side.value - other.value, reaches(side, other, correlation)
    score = where(diff == 0, 0 * (below + above), z * diff / where(diff > 0, below, above))
    return apply("t_tail", score, NORMAL)
