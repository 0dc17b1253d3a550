"""Reductions and running sums within groups, on the last axis of an array."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, Self

import numpy as np

from frame_eval import threads
from frame_eval.formula.as_numpy import Array

# fmax and fmin skip NaN, which stands for null.
REDUCERS: dict[str, Any] = {"sum": np.add, "max": np.fmax, "min": np.fmin}
EMPTY = {"sum": 0.0, "max": np.nan, "min": np.nan}
_LONG_RUN = 256
_LONG_RUNS_A_CHUNK = 64


class Runs:
    """Groups whose rows follow one another: group g is `offsets[g]:offsets[g + 1]`."""

    def __init__(self, offsets: Array) -> None:
        self.offsets = offsets
        self.sizes = offsets[1:] - offsets[:-1]
        self.count = len(self.sizes)
        # When runs are long, a NumPy call for each is faster than one `reduceat` over them all.
        self.are_long = (self.count - 1) * threads.CHUNK_ROWS <= _LONG_RUNS_A_CHUNK * offsets[-1]

    @classmethod
    def of(cls, group: Array, groups: int) -> Self:
        """The runs that these rows form once they are ordered by group."""
        if groups == 1:
            return cls(np.array([0, len(group)]))
        return cls(np.append(0, np.bincount(group, minlength=groups).cumsum()))

    @property
    def group(self) -> Array:
        return np.repeat(np.arange(self.count), self.sizes)

    def among(self, rows: Array) -> "Runs":
        """The same groups, of only these rows."""
        return Runs(np.searchsorted(rows, self.offsets))

    def spread(self, per_group: Array) -> Array:
        return per_group if self.count == 1 else np.repeat(per_group, self.sizes, axis=-1)

    def each(self, function: Callable[[Array], Any], per_row: Array) -> Array:
        return np.array([function(per_row[a:b]) for a, b in pairwise(self.offsets.tolist())], float)

    def reduce(self, op: str, per_row: Array) -> Array:
        if op == "sum" and self.are_long and per_row.shape == (self.offsets[-1],):
            return self.each(np.count_nonzero if per_row.dtype == bool else _sum, per_row)
        per_row = np.broadcast_to(per_row, (*per_row.shape[:-1], self.offsets[-1]))
        result = np.full((*per_row.shape[:-1], self.count), EMPTY[op])
        filled: Any = slice(None) if self.sizes.all() else np.flatnonzero(self.sizes)
        starts = self.offsets[:-1][filled]
        found = REDUCERS[op].reduceat(per_row, starts, axis=-1, dtype=float)
        if op == "sum" and np.isnan(found).any():
            found = np.add.reduceat(np.where(np.isnan(per_row), 0, per_row), starts, axis=-1)
        result[..., filled] = found
        return result

    def count_up(self, counts: Array) -> Array:
        """Running sums of whole numbers. They are exact, so one pass can serve all groups."""
        running = np.zeros((*counts.shape[:-1], counts.shape[-1] + 1), np.int64)
        running[..., 1:] = counts
        running.cumsum(axis=-1, out=running)
        if self.count == 1:
            return running[..., 1:]
        return running[..., 1:] - self.spread(running.take(self.offsets[:-1], axis=-1))

    def last(self, running: Array) -> Array:
        """Where each group's running sum ends."""
        if not running.shape[-1]:
            return np.zeros((*running.shape[:-1], self.count))
        return np.where(self.sizes > 0, running.take(self.offsets[1:] - 1, axis=-1), 0)

    def accumulate(self, op: str, per_row: Array, *, backward: bool = False) -> Array:
        """Running sums or extremes. Each group starts afresh, so no other can round it off."""
        if backward:
            mirrored = Runs(self.offsets[-1] - self.offsets[::-1])
            return mirrored.accumulate(op, per_row[..., ::-1])[..., ::-1]
        ufunc, result = REDUCERS[op], np.empty(per_row.shape)
        is_long = self.sizes * math.prod(per_row.shape[:-1]) > _LONG_RUN
        for g in np.flatnonzero(is_long):
            rows = slice(self.offsets[g], self.offsets[g + 1])
            ufunc.accumulate(per_row[..., rows], axis=-1, out=result[..., rows])
        # Short groups of the same size are done in one call, as the rows of a matrix.
        for size in np.flatnonzero(np.bincount(self.sizes[~is_long])[1:]) + 1:
            matrix = self.offsets[:-1][self.sizes == size, None] + np.arange(size)
            result[..., matrix] = ufunc.accumulate(per_row[..., matrix], axis=-1)
        return result

    def sum_after(self, per_row: Array) -> Array:
        """The sum of the group's later rows."""
        result = np.zeros(per_row.shape)
        result[..., :-1] = self.accumulate("sum", per_row, backward=True)[..., 1:]
        result[..., self.offsets[1:][self.sizes > 0] - 1] = 0
        return result


def _sum(values: Array) -> Any:
    total = np.add.reduce(values)
    return np.nansum(values) if math.isnan(total) else total


class Scattered:
    """Groups whose rows come in any order. With `occupied`, results skip the empty groups."""

    def __init__(self, group: Array, count: int, *, occupied: bool = False) -> None:
        self.group, self.count = group.astype(np.intp, copy=False), count
        self._sizes: Array | None = None
        self.kept: Any = slice(None)
        if occupied:
            self.kept = np.flatnonzero(self.sizes)

    @property
    def sizes(self) -> Array:
        if self._sizes is None:
            self._sizes = np.bincount(self.group, minlength=self.count)
        kept: Array = self._sizes[self.kept]
        return kept

    def spread(self, per_group: Array) -> Array:
        return per_group[self.group]

    def reduce(self, op: str, per_row: Array) -> Array:
        if per_row.shape != self.group.shape:
            per_row = np.broadcast_to(per_row, len(self.group))
        per_row = per_row.astype(float, copy=False)
        if op == "sum":
            result = np.bincount(self.group, per_row, self.count).astype(float, copy=False)
            if np.isnan(result).any():
                result = np.bincount(
                    self.group, np.where(np.isnan(per_row), 0, per_row), self.count
                )
        else:
            result = np.full(self.count, np.nan)
            REDUCERS[op].at(result, self.group, per_row)
        kept: Array = result[self.kept]
        return kept


def grouping_of(group: Array, count: int) -> Runs | Scattered:
    return Runs.of(group, 1) if count == 1 else Scattered(group, count)
