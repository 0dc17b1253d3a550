"""The sweep: a row for each distinct score, with cumulative sums of a column by label.

`Ties` finds the rows. `add_sweep` then accumulates any column of the cases over them: the weight,
its square, or ones. Where the column is None the cases are counted, mostly from their positions.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from frame_eval.engines.local.batch import Grouping, Segments
from frame_eval.engines.local.codes import pair_codes
from frame_eval.formula.operations import Array, round_to
from frame_eval.formula.steps import Graph, Key


class Ties:
    """Where each distinct score lies among cases that are sorted by group and falling score."""

    def __init__(
        self, cases: Segments, score: Array, label: Array, weight: Array | None, sparse: bool
    ) -> None:
        """Cases of no `weight` are left out. A `sparse` sweep skips scores with no positive."""
        self.weighted = None if weight is None or weight.all() else np.flatnonzero(weight)
        if (rows := self.weighted) is not None:
            cases, score, label = cases.among(rows), score[rows], label[rows]
        self.cases, self._score, self.label = cases, score, label
        is_first = np.empty(len(score) + 1, bool)
        bits = score.view(np.uint64)  # so that NaN ties with NaN; the sort leaves no -0.0
        np.not_equal(bits[1:], bits[:-1], out=is_first[1:-1])
        is_first[cases.offsets] = True
        # The bounds of each tie; None when every case stands alone.
        self.bounds = None if np.count_nonzero(is_first) > len(score) else is_first.nonzero()[0]
        # How all the distinct scores belong to groups, and how the selected ones do.
        self.every = cases if self.bounds is None else cases.among(self.bounds[:-1])
        self.positives = label
        if self.bounds is not None:
            running = np.zeros(len(score) + 1, np.min_scalar_type(-len(score) - 1))
            label.cumsum(out=running[1:])
            running = running.take(self.bounds)
            self.positives = running[1:] - running[:-1]
        self._selected = self.positives.astype(bool, copy=False).nonzero()[0] if sparse else None
        self.groups = self.every if self._selected is None else self.every.among(self._selected)

    def threshold(self) -> Array:
        return np.asarray(self._score.take(self.ends() - 1) + 0.0)

    def sum(self, column: Array, flag: Array) -> Array:
        """For every distinct score, the sum of a column over the cases that have the flag."""
        values: Array = (column if self.weighted is None else column[self.weighted]) * flag
        if self.bounds is None:
            return values
        dtype = float if values.dtype.kind == "f" else np.int64
        return np.add.reduceat(values, self.bounds[:-1], axis=-1, dtype=dtype)

    def select(self, per_score: Array) -> Array:
        return per_score if self._selected is None else per_score.take(self._selected, axis=-1)

    def ends(self) -> Array:
        """The position after each selected score's last case."""
        if self.bounds is not None:
            return self.select(self.bounds[1:])
        return np.arange(1, len(self.label) + 1) if self._selected is None else self._selected + 1

    def sizes(self) -> Any:
        return 1 if self.bounds is None else self.select(self.bounds[1:] - self.bounds[:-1])

    def at_own_score(self, per_score: Array, score: Array) -> Array:
        """For each case, the value at its score."""
        values = per_score if self.bounds is None else np.repeat(per_score, self.sizes())
        if self.weighted is None:
            return values
        per_case = np.full(len(score), np.nan)
        per_case[self.weighted] = values
        return per_case


class TiesAtThresholds(Ties):
    """Rows at given thresholds. They need no sort: cases are counted into the gaps between them.

    A last row in each group, whose threshold is null, holds the scores below every threshold. The
    cases keep their order, so there is no `at_own_score`.
    """

    def __init__(
        self, cases: Grouping, score: Array, label: Array, falling: Sequence[float], precision: Any
    ) -> None:
        self._thresholds, self.label, self._selected = np.append(falling, np.nan), label, None
        gap, width = np.searchsorted(-round_to(precision, falling), -score), len(falling) + 1
        self._row = gap if cases.count == 1 else pair_codes(cases.group, gap, width)
        del gap
        self.groups = self.every = Segments(np.arange(cases.count + 1) * width)
        counts = np.bincount(self._row, minlength=self.groups.rows)
        self.positives = np.bincount(self._row, label, self.groups.rows).astype(np.int64)
        self.bounds = np.append(0, counts.cumsum())
        self.cases = Segments(self.bounds[::width])

    def threshold(self) -> Array:
        return np.tile(self._thresholds, self.groups.count)

    def sum(self, column: Array, flag: Array) -> Array:
        return np.bincount(self._row, column * flag, len(self.positives))


def add_sweep(graph: Graph, ties: Key, column: Key) -> dict[str, Key]:
    """The steps that give a column's sum at each score by label, and its four running cells."""
    pos = graph.call(sum_positives, ties, column)
    every_neg = graph.call(sum_negatives, ties, column)
    every_fp = graph.call(accumulate_negatives, ties, every_neg)
    tp = graph.call(true_positives, ties, pos)
    fp = graph.call(false_positives, ties, tp, every_fp)
    return {
        "pos": pos,
        "neg": graph.call(negatives_at_score, ties, pos, every_neg),
        "tp": tp,
        "fp": fp,
        "fn": graph.call(false_negatives, ties, pos, tp),
        "tn": graph.call(true_negatives, ties, tp, fp, every_neg, every_fp),
    }


def sum_positives(ties: Ties, column: Array | None) -> Array:
    return ties.select(ties.positives if column is None else ties.sum(column, ties.label))


def sum_negatives(ties: Ties, column: Array | None) -> Array | None:
    """At every distinct score, even in a sparse sweep, since the running cells need them all."""
    return None if column is None else ties.sum(column, ~ties.label)


def accumulate_negatives(ties: Ties, every_neg: Array | None) -> Array | None:
    return None if every_neg is None else ties.every.cum_sum(every_neg)


def negatives_at_score(ties: Ties, pos: Array, every_neg: Array | None) -> Any:
    return ties.sizes() - pos if every_neg is None else ties.select(every_neg)


def true_positives(ties: Ties, pos: Array) -> Array:
    return ties.groups.cum_sum(pos)


def false_positives(ties: Ties, tp: Array, every_fp: Array | None) -> Any:
    if every_fp is None:
        return ties.ends() - ties.groups.broadcast(ties.cases.offsets[:-1]) - tp
    return ties.select(every_fp)


def false_negatives(ties: Ties, pos: Array, tp: Array) -> Any:
    # Floats are summed from the bottom: subtracting from the total would round a small rest away.
    if pos.dtype.kind == "f":
        return ties.groups.sum_after(pos)
    return ties.groups.broadcast(ties.groups.last(tp)) - tp


def true_negatives(ties: Ties, tp: Array, fp: Array, every_neg: Any, every_fp: Any) -> Any:
    if every_neg is None:
        return ties.groups.broadcast(ties.cases.sizes - ties.groups.last(tp)) - fp
    if every_neg.dtype.kind == "f":
        return ties.select(ties.every.sum_after(every_neg))
    return ties.groups.broadcast(ties.every.last(every_fp)) - fp
