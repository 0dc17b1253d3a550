"""The sweep of sorted cases: a row per distinct score, with the running cells."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from frame_eval.engines.local.sweep.groupings import Runs
from frame_eval.engines.local.sweep.isotonic import isotonic_blocks
from frame_eval.formula.as_numpy import Array


@dataclass(frozen=True)
class Outside:
    """The weight in the other pieces of a group that is swept a piece at a time."""

    tp: float = 0
    fp: float = 0
    fn: float = 0
    tn: float = 0


class Ties:
    """Where each distinct score lies among sorted cases.

    With `positives_only`, only the scores that a positive case has are chosen as rows.
    """

    def __init__(self, score: Array, label: Array, cases: Runs, positives_only: bool) -> None:
        self.score, self.label, self.cases = score, label, cases
        is_first = np.ones(len(score) + 1, bool)
        bits = score.view(np.uint64)  # so that NaN ties with NaN; the sort leaves no -0.0
        np.not_equal(bits[1:], bits[:-1], out=is_first[1:-1])
        is_first[cases.offsets] = True
        # The bounds of each tie; None when every case stands alone.
        self.bounds = None if is_first.all() else np.flatnonzero(is_first)
        self.every = cases if self.bounds is None else cases.among(self.bounds[:-1])
        self.positives = label
        if self.bounds is not None:
            running = np.zeros(len(score) + 1, np.min_scalar_type(-len(score) - 1))
            np.cumsum(label, out=running[1:])
            self.positives = np.diff(running.take(self.bounds))
        self.chosen = (
            np.flatnonzero(self.positives.astype(bool, copy=False)) if positives_only else None
        )
        self.runs = self.every if self.chosen is None else self.every.among(self.chosen)

    def merge(self, per_case: Array) -> Array:
        if self.bounds is None:
            return per_case
        return np.add.reduceat(per_case, self.bounds[:-1], axis=-1, dtype=float)

    def choose(self, per_score: Array) -> Array:
        return per_score if self.chosen is None else per_score.take(self.chosen, axis=-1)

    def ends(self) -> Array:
        """The position after each chosen score's last case."""
        if self.bounds is not None:
            return self.choose(self.bounds[1:])
        return np.arange(1, len(self.score) + 1) if self.chosen is None else self.chosen + 1

    def sizes(self) -> Any:
        return 1 if self.bounds is None else self.choose(np.diff(self.bounds))


class SweepTable:
    """The sweep's columns by name, each computed when first asked for."""

    def __init__(
        self, ties: Ties, weight: Array | None, outside: Outside, share: Array | None = None
    ) -> None:
        """With `share`, each case counts as that much of a row."""
        self.ties, self.weight, self.outside, self._share = ties, weight, outside, share
        self._columns: dict[str, Array] = {}

    def __getitem__(self, name: str) -> Array:
        if name not in self._columns:
            self._columns[name] = self._compute(name)
        return self._columns[name]

    @cached_property
    def _squared(self) -> "SweepTable":
        assert self.weight is not None
        return SweepTable(self.ties, self.weight * self.weight, self.outside)

    def _compute(self, name: str) -> Any:
        if name == "threshold":
            return self.ties.score.take(self.ties.ends() - 1) + 0.0
        if name.endswith("_squares"):
            return self._squared[name.removesuffix("_squares")]
        if name in ("case_count", "positive_count") and self._share is not None:
            counted = self._share if name == "case_count" else self._share * self.ties.label
            return self.ties.choose(self.ties.merge(counted))
        if name == "case_count":
            return np.broadcast_to(self.ties.sizes(), self.ties.runs.offsets[-1]).astype(float)
        if name == "positive_count":
            return self._counted("pos")
        if name == "isotonic_block":
            return isotonic_blocks(self["pos"], self["neg"], self.ties.runs)
        if name in ("tp", "fp", "fn", "tn"):
            own, outside = self[f"own_{name}"], getattr(self.outside, name)
            return np.add(own, outside, dtype=float) if outside or own.dtype != float else own
        if self.weight is None:
            return self._counted(name)
        is_whole = self.weight.dtype.kind != "f"
        return self._drawn(name, self.weight) if is_whole else self._weighed(name, self.weight)

    def _counted(self, name: str) -> Any:
        ties, runs = self.ties, self.ties.runs
        match name:
            case "pos":
                return ties.choose(ties.positives).astype(float)
            case "neg":
                return ties.sizes() - self["pos"]
            case "own_tp":
                return runs.count_up(self["pos"])
            case "own_fp":
                return ties.ends() - runs.spread(ties.cases.offsets[:-1]) - self["own_tp"]
            case "positives":
                return runs.last(self["own_tp"])
            case "own_fn":
                return runs.spread(self["positives"]) - self["own_tp"]
            case "own_tn":
                return runs.spread(ties.cases.sizes - self["positives"]) - self["own_fp"]

    def _drawn(self, name: str, draws: Array) -> Any:
        """A column under whole weights, as in resamples. Their sums are exact, like counts."""
        ties = self.ties
        match name:
            case "every_fp":
                return ties.every.count_up(self["every_neg"])
            case "own_fp":
                return ties.choose(self["every_fp"])
            case "own_tn":
                return ties.runs.spread(ties.every.last(self["every_fp"])) - self["own_fp"]
            case "own_tp" | "positives" | "own_fn":
                return self._counted(name)
        return self._weighed(name, draws)

    def _weighed(self, name: str, weight: Array) -> Any:
        # Weight below a score is summed from the bottom. Subtracting from the total would round
        # a small remainder away.
        ties = self.ties
        match name:
            case "pos":
                return ties.choose(ties.merge(weight * ties.label))
            case "every_neg":
                return ties.merge(weight * ~ties.label)
            case "neg":
                return ties.choose(self["every_neg"])
            case "own_tp":
                return ties.runs.accumulate("sum", self["pos"])
            case "own_fp":
                return ties.choose(ties.every.accumulate("sum", self["every_neg"]))
            case "own_fn":
                return ties.runs.sum_after(self["pos"])
            case "own_tn":
                return ties.choose(ties.every.sum_after(self["every_neg"]))
