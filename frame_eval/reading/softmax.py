"""One example's logits as the log-odds of their softmax, which does not saturate."""

import math
from collections.abc import Sequence

from frame_eval.formula.scoring import LARGEST_EXPONENT
from frame_eval.formula.term import Term, apply, where


class Softmax:
    def __init__(self, logits: Sequence[Term]) -> None:
        self._top, second = apply("greatest", *logits), apply("second_greatest", *logits)
        # The other classes are summed against the second, so however far the top leads they show.
        others = apply("total", *(_exp_below(logit, second) for logit in logits)) - 1
        lead = self._top - second
        # These are null where every other class has a logit of -inf.
        self._top_odds = (lead - others.log()).fill_null(math.inf)
        self._total = (1 + others * _exp_below(second, self._top)).fill_null(1)

    @property
    def shared(self) -> tuple[Term, ...]:
        """What the log-odds of every class read."""
        return self._top, self._top_odds, self._total

    def log_odds(self, logit: Term) -> Term:
        rest = (self._total - _exp_below(logit, self._top)).clip(1)
        return where(logit == self._top, self._top_odds, logit - self._top - rest.log())


def _exp_below(logit: Term, ceiling: Term) -> Term:
    return (logit - ceiling).clip(-LARGEST_EXPONENT, 0).exp()
