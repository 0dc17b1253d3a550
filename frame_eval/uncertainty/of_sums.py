"""The interval of a mean from sums of powers, which add up over any sets of rows."""

import math
from collections import Counter
from itertools import combinations_with_replacement

from frame_eval.formula.classes import each
from frame_eval.formula.columns import WEIGHT
from frame_eval.formula.derivative import gradient
from frame_eval.formula.term import ONE, UNITY, Term, apply
from frame_eval.uncertainty.influence import Spread
from frame_eval.uncertainty.of_probabilities import OfMean


class OfMeanFromSums(OfMean):
    """For independent rows of one problem. Without sampling weights it equals `OfMean`."""

    def spread(self, *, is_paired: bool = False) -> Spread:
        return _SpreadFromSums(self)


class _SpreadFromSums(Spread):
    def __init__(self, mean: OfMean) -> None:
        p = mean.binary
        slopes = list(gradient(mean.metric.of(p)).items())

        def moment(power: int, factor: Term = UNITY) -> Term:
            """The sum over the rows of this power of their influence, multiplied out."""
            parts = []
            for chosen in combinations_with_replacement(range(len(slopes)), power):
                ways = math.factorial(power) / math.prod(
                    map(math.factorial, Counter(chosen).values())
                )
                slope = math.prod((slopes[k][1].fill_null(0) for k in chosen), start=UNITY)
                row = math.prod((slopes[k][0].args[0] for k in chosen), start=factor)
                # A counted row stands for that many, each with its share of the influence.
                row = row / WEIGHT ** (power - 1) if p.are_counts else row
                parts.append(ways * slope * row.sum())
            return apply("total", *parts).clip(0)

        total = p.raw.total(ONE)
        self._leverage = each(p.squares.total(ONE) / total / total)
        self._count = each(p.rows.total(WEIGHT > 0 if p.is_sampled else ONE))
        self.uncorrected, correction = each(moment(2)), 1 / (1 - self._leverage)
        # A row's own 1 / (1 - h) is no sum of powers. It is taken as 1 + h / (1 - the sum of h²).
        by_share = each(moment(2, WEIGHT) / total if p.is_sampled else moment(2) / total)
        self.variance = (self.uncorrected + by_share * correction).filter(self._leverage < 1 - 1e-9)
        self._fourth = each(moment(4)) * correction * correction
