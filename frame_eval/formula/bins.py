"""Binning: which bin of (lower, upper] a score falls in."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Self

from frame_eval.errors import EvalError, listing, number, one_of, whole_number
from frame_eval.formula.columns import ISOTONIC_BLOCK, SCORE
from frame_eval.formula.scoring import Scoring, sigmoid
from frame_eval.formula.term import Term, apply, at_score_precision, where

if TYPE_CHECKING:
    from frame_eval.formula.binary import Sweep

DEFAULT_BINS = 10
MAX_BINS = 10_000


def steps_reached(share: Term, steps: int) -> Term:
    """Compute floor(share * steps), with a tolerance for rounding in weights."""
    return (share * steps + 1e-10).floor()


@dataclass(frozen=True)
class Binning:
    strategy: str
    count: int
    given_edges: tuple[float, ...] = ()
    # Whether probabilities are binned, or scores in the user's units.
    of_probabilities: bool = True

    @classmethod
    def parse(
        cls, bins: int | Iterable[float], strategy: str, span: tuple[float, float] = (0, 1)
    ) -> Self:
        """Validate the `bins` and `strategy` arguments. Edges must lie within `span`."""
        one_of("strategy", strategy, ["uniform", "quantile", "isotonic"])
        if strategy == "isotonic" and not (isinstance(bins, int) and bins == DEFAULT_BINS):
            raise EvalError("Isotonic regression chooses its own bins: leave bins out.")
        if isinstance(bins, str) or not isinstance(bins, Iterable):
            return cls(strategy, whole_number("bins", bins, 1, MAX_BINS))
        if strategy != "uniform":
            raise EvalError(f"strategy={strategy!r} finds its own edges: give bins as a count.")
        edges = tuple(number("Each edge in bins", edge, *span) for edge in bins)
        if len(edges) < 2 or any(low >= high for low, high in pairwise(edges)):
            raise EvalError(f"bins needs two or more rising edges, not [{listing(edges)}].")
        return cls(strategy, whole_number("bins", len(edges) - 1, 1, MAX_BINS), edges)

    @classmethod
    def of_any_score(cls, bins: int | Iterable[float]) -> Self:
        """Bin scores on any scale: a number of quantile bands, or explicit edges."""
        are_edges = isinstance(bins, Iterable) and not isinstance(bins, str)
        binning = cls.parse(bins, "uniform" if are_edges else "quantile", (-math.inf, math.inf))
        return replace(binning, of_probabilities=False)

    @property
    def edges(self) -> tuple[float, ...]:
        """The edges, or an empty tuple if they depend on the data."""
        if self.strategy != "uniform":
            return ()
        return self.given_edges or tuple(k / self.count for k in range(self.count + 1))

    def value(self, score: Term, scoring: Scoring) -> Term:
        """A case's score, or a threshold of the sweep, in the units of the bins."""
        return scoring.probability(score) if self.of_probabilities else scoring.own(score)

    def is_dominant_top(self, s: "Sweep") -> Term:
        """Whether a score is the highest, and so common that every quantile edge falls on it."""
        is_top = steps_reached((s.passed + s.pos + s.neg) / s.n, self.count) == self.count
        return is_top & (steps_reached(s.passed / s.n, self.count) == 0)

    def index(self, s: "Sweep") -> Term:
        """The bin, from 0 for the least positive scores."""
        scoring = s.scoring
        if self.strategy == "isotonic":
            return ISOTONIC_BLOCK
        if self.strategy == "quantile":
            ordinary = steps_reached(s.passed / s.n, self.count).fill_null(0)
            # A dominant top score would share the first bin with all the others.
            index = where(self.is_dominant_top(s) & (s.passed > 0), 1, ordinary)
            return index.clip(0, self.count - 1)
        if self.of_probabilities:
            # A sigmoid is Float64 whatever its logit was, so the edges are not rounded to meet it.
            return scoring.if_logits(self._find(sigmoid(SCORE), exact=True), self._find(SCORE))
        return scoring.if_lower(self.count - 1 - self._find(-SCORE), self._find(SCORE))

    def _find(self, score: Term, *, exact: bool = False) -> Term:
        if self.given_edges:
            return apply("bin_among_exact" if exact else "bin_among", score, value=self.given_edges)
        # The product only finds the nearest edge; an exact comparison decides the side.
        nearest = (score * self.count + 0.5).floor()
        edge = nearest / self.count if exact else at_score_precision(nearest / self.count)
        return (nearest - (edge >= score)).clip(0)
