"""Score intervals for sums of sampling weights, which may depend on the label and on the score."""

from collections.abc import Sequence
from typing import NamedTuple

from frame_eval.formula.binary import effective_size
from frame_eval.formula.term import UNITY, Operand, Term, apply, greatest, where
from frame_eval.uncertainty.estimates import Interval


class Count(NamedTuple):
    """The total weight of some rows, such as those of one cell."""

    total: Term
    # The sum of the rows' squared weights over their total. The variance is total * weight.
    weight: Term = UNITY
    # The weight of a row that belongs here and was not sampled. It sets the upper bound.
    unseen: Term = UNITY

    def bounds(self, z: Operand) -> Interval:
        """The score interval of a Poisson count, in units of weight."""
        spread = self.total / self.unseen * (self.weight / self.unseen)
        rise = z * self.unseen * (z / 2 + (spread + z * z / 4).sqrt())
        fall = z * self.weight * ((self.total / self.weight + z * z / 4).sqrt() - z / 2)
        return (self.total - fall).clip(0), self.total + rise


def pooled(counts: Sequence[Count]) -> Count:
    if len(counts) == 1:
        return counts[0]
    total = apply("total", *(count.total for count in counts))
    unseen = greatest(*(count.unseen for count in counts))
    weight = apply("total", *(count.total / total * count.weight for count in counts))
    return Count(total, weight.fill_null(unseen), unseen)


def by_label(
    sums: Sequence[Sequence[Term]], ratio: Term, effect: Term, if_empty: Sequence[Term]
) -> tuple[Count, Count]:
    """The counts of the positives and of the negatives in one range of scores.

    `sums` holds each label's rows, total weight and squared weights. A small sample often lacks a
    label's heavy rows, so their weight is inferred from the other label's rows in the range, and
    from two statistics of other ranges: `ratio`, the weight of a positive over that of a negative,
    and Kish's design `effect`. `if_empty` gives the weights for a range with no rows.
    """
    own = [total / effective_size(total, squares) for _, total, squares in sums]
    heavy = [greatest(w, effect * total / n) for w, (n, total, _) in zip(own, sums, strict=True)]

    def count(k: int, relative: Term) -> Count:
        unseen = greatest(
            heavy[k], heavy[1 - k] * where(heavy[k] > 0, relative.clip(0, 1), relative)
        )
        unseen = unseen.fill_null(if_empty[k])
        return Count(sums[k][1], own[k].fill_null(unseen), unseen)

    return count(0, ratio), count(1, 1 / ratio)


def lowest_share(successes: Count, failures: Count, z: Operand) -> Term:
    """Wilson's lower bound for the share of successes, when the two sides weigh differently.

    If each side has one weight, this is Wilson's bound on the rows, mapped through the weights.
    """
    total = successes.total + failures.total
    p, q, scale = successes.total / total, failures.total / total, z * z / total
    variance = scale * p * q * (successes.weight * q + failures.weight * p)
    shift = scale * (successes.weight * q + failures.unseen * p) / 2
    return p * p / (p + shift + (shift * shift + variance).sqrt())


def lowest_corrected(successes: Count, failures: Count, z: Operand) -> Term:
    """The lower bound, corrected for continuity and skewness to be near the exact binomial one."""
    rows = (0.5 + (z * z - 1) * (1 - 2 * lowest_share(successes, failures, z)) / 6).clip(0)
    rows = rows.clip(upper_bound=successes.total / successes.weight)
    fewer = successes._replace(total=(successes.total - rows * successes.weight).clip(0))
    return lowest_share(fewer, failures._replace(total=failures.total + rows * failures.weight), z)


def share_ends(successes: Count, failures: Count, z: Operand) -> Interval:
    return lowest_share(successes, failures, z), 1 - lowest_share(failures, successes, z)
