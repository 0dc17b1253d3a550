"""Wilson's interval, which most metrics within [0, 1] take at some effective number of trials."""

from frame_eval.formula.term import Operand, Term, where

Interval = tuple[Term, Term]


def wilson(share: Term, trials: Term, quantile: Operand) -> Interval:
    pull = quantile * quantile / trials
    centre, half_width = share + pull / 2, (pull * (share * (1 - share) + pull / 4)).sqrt()
    low, high = (centre - half_width) / (1 + pull), (centre + half_width) / (1 + pull)
    return where(share == 0, 0 * pull, low), where(share == 1, 1 + 0 * pull, high)


def trials_for(share: Term, variance: Term, rows: Term, at_most: Term, prior: float = 0.5) -> Term:
    """The trials at which a proportion has this variance (after Korn and Graubard).

    A lucky sample has a variance near 0. `prior` rows of doubt pull the result toward `at_most`.
    """
    return (share * (1 - share) + prior / rows) / (variance + prior / (rows * at_most))


def with_width(low: Term, high: Term) -> Interval:
    """An interval with no width beyond rounding would claim certainty, so it is null."""
    has_width = (low < high) & ~(high - low < 1e-12 * high.abs())
    return low.filter(has_width), high.filter(has_width)
