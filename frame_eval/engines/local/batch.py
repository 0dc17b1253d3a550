"""The `Batch` that cases travel in, and how its rows, on the last axis, belong to groups."""

import math
from bisect import bisect_left
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from frame_eval import threads
from frame_eval.formula.columns import SCORE
from frame_eval.formula.operations import Array, fill_null
from frame_eval.formula.term import Rows, Term, column

# fmax and fmin skip NaN, which stands for null.
REDUCERS: dict[str, Any] = {"sum": np.add, "max": np.fmax, "min": np.fmin}
IDENTITY = {"sum": 0.0, "max": np.nan, "min": np.nan}
_LONG_SEGMENT = 256
_LONG_SEGMENTS_A_CHUNK = 64


class Segments:
    """Groups whose rows are contiguous: group g is `offsets[g]:offsets[g + 1]`."""

    def __init__(self, offsets: Array) -> None:
        self.offsets = offsets
        self.sizes = offsets[1:] - offsets[:-1]
        self.count, self.rows = len(self.sizes), int(offsets[-1])

    @classmethod
    def of(cls, group: Array, groups: int) -> Self:
        """The segments that these rows form once they are sorted by group."""
        if groups == 1:
            return cls(np.array([0, len(group)]))
        return cls.of_sizes(np.bincount(group, minlength=groups))

    @classmethod
    def of_sizes(cls, sizes: Array) -> Self:
        offsets = np.zeros(len(sizes) + 1, np.int64)
        sizes.cumsum(out=offsets[1:])
        return cls(offsets)

    @property
    def group(self) -> Array:
        return np.arange(self.count).repeat(self.sizes)

    def among(self, rows: Array) -> "Segments":
        """The same groups, of only these rows."""
        return Segments(rows.searchsorted(self.offsets))

    def broadcast(self, per_group: Array) -> Array:
        return per_group if self.count == 1 else per_group.repeat(self.sizes, axis=-1)

    def reduce(self, op: str, per_row: Array) -> Array:
        if per_row.shape[-1:] != (self.rows,):
            per_row = np.broadcast_to(per_row, (*per_row.shape[:-1], self.rows))
        # When segments are long, a NumPy call for each is faster than one `reduceat` over them all.
        are_long = (self.count - 1) * threads.CHUNK_ROWS <= _LONG_SEGMENTS_A_CHUNK * self.rows
        if op == "sum" and are_long and per_row.ndim == 1:
            total: Any = np.count_nonzero if per_row.dtype == bool else _sum
            return np.array(
                [total(per_row[a:b]) for a, b in pairwise(self.offsets.tolist())], float
            )
        if np.count_nonzero(self.sizes) < self.count:
            filled = np.flatnonzero(self.sizes)
            result = np.full((*per_row.shape[:-1], self.count), IDENTITY[op])
            result[..., filled] = Segments.of_sizes(self.sizes[filled]).reduce(op, per_row)
            return result
        reduced: Array = REDUCERS[op].reduceat(per_row, self.offsets[:-1], axis=-1, dtype=float)
        if op == "sum" and np.count_nonzero(np.isnan(reduced)):
            return np.add.reduceat(fill_null(per_row, 0), self.offsets[:-1], axis=-1)
        return reduced

    def cum_sum(self, per_row: Array) -> Array:
        """Sums of whole numbers are exact, so for those one pass can serve all groups."""
        if per_row.dtype.kind == "f":
            return self.accumulate("sum", per_row)
        running = np.zeros((*per_row.shape[:-1], per_row.shape[-1] + 1), np.int64)
        running[..., 1:] = per_row
        running.cumsum(axis=-1, out=running)
        if self.count == 1:
            return running[..., 1:]
        return np.asarray(running[..., 1:] - self.broadcast(running.take(self.offsets[:-1], -1)))

    def last(self, running: Array) -> Array:
        """Where each group's cumulative sum of whole numbers ends."""
        if not running.shape[-1]:
            return np.zeros((*running.shape[:-1], self.count))
        return np.asarray(running.take(self.offsets[1:] - 1, axis=-1) * (self.sizes > 0))

    def accumulate(self, op: str, per_row: Array, *, reverse: bool = False) -> Array:
        """Cumulative sums or extremes. Each group starts afresh, so no other can round it off."""
        if reverse:
            mirrored = Segments(self.rows - self.offsets[::-1])
            return mirrored.accumulate(op, per_row[..., ::-1])[..., ::-1]
        ufunc, result = REDUCERS[op], np.empty(per_row.shape)
        is_long = self.sizes * math.prod(per_row.shape[:-1]) > _LONG_SEGMENT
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
        result[..., :-1] = self.accumulate("sum", per_row, reverse=True)[..., 1:]
        result[..., self.offsets[1:][self.sizes > 0] - 1] = 0
        return result


def _sum(values: Array) -> Any:
    total = np.add.reduce(values)
    return np.nansum(values) if math.isnan(total) else total


class GroupIds:
    """Groups whose rows come in any order: `group` holds each row's."""

    def __init__(self, group: Array, count: int) -> None:
        self.group, self.count, self.rows = group, count, len(group)
        # The groups that results are given for.
        self.reported: Any = slice(None)
        self._sizes: Array | None = None

    def occupied(self) -> "GroupIds":
        """The same rows, with results that skip the empty groups."""
        other = GroupIds(self.group, self.count)
        other.reported = np.flatnonzero(other.sizes)
        return other

    @property
    def sizes(self) -> Array:
        if self._sizes is None:
            self._sizes = np.bincount(self.group, minlength=self.count)
        sizes: Array = self._sizes[self.reported]
        return sizes

    def broadcast(self, per_group: Array) -> Array:
        return per_group[self.group]

    def reduce(self, op: str, per_row: Array) -> Array:
        if per_row.shape != self.group.shape:
            per_row = np.broadcast_to(per_row, self.rows)
        per_row = per_row.astype(float, copy=False)
        if op == "sum":
            result = np.bincount(self.group, per_row, self.count).astype(float, copy=False)
            if np.isnan(result).any():
                result = np.bincount(self.group, fill_null(per_row, 0), self.count)
        else:
            result = np.full(self.count, np.nan)
            REDUCERS[op].at(result, self.group, per_row)
        reduced: Array = result[self.reported]
        return reduced


Grouping = Segments | GroupIds


def grouping_of(group: Array, count: int) -> Grouping:
    return Segments.of(group, 1) if count == 1 else GroupIds(group, count)


def concatenated_ranges(starts: Array, sizes: Array) -> Array:
    """The whole numbers from each start, as many as its size."""
    ranges: Array = np.arange(sizes.sum()) + np.repeat(starts - (sizes.cumsum() - sizes), sizes)
    return ranges


# How many identical cases each stands for, once repeated scores have been counted.
COPIES = column("copies", Rows.CASES)


class Batch(NamedTuple):
    """The cases of some binary problems, which are its groups. A problem may have no case."""

    columns: dict[Term, Array]
    groups: Grouping
    # Where each problem's results belong among all the problems of a call.
    slots: Array
    # The float type that the scores came in.
    precision: Any = np.float64

    def take(self, rows: slice) -> "Batch":
        """A range of the rows of a batch that is unsorted, or has one group."""
        groups: Grouping = Segments(np.array([0, rows.stop - rows.start]))
        if self.groups.count != 1:  # `bincount` would make this cast for every sum
            groups = GroupIds(
                self.groups.group[rows].astype(np.intp, copy=False), self.groups.count
            )
        columns = {term: values[rows] for term, values in self.columns.items()}
        return Batch(columns, groups, self.slots, self.precision)

    def chunks(self, *, is_sorted: bool) -> list["Batch"]:
        """The batch in ranges of rows that fit the processor's cache."""
        rows, count = self.groups.rows, self.groups.count
        if not is_sorted:
            # Every chunk has a result for every group, so it needs many more rows than that.
            spans = threads.chunks(rows, max(threads.CHUNK_ROWS, 4 * count))
            return list(map(self.take, spans)) or [self]
        if count != 1 or rows <= 2 * threads.CHUNK_ROWS:
            return [self]
        ends = {_end_of_tie(self.columns[SCORE], span.stop - 1) for span in threads.chunks(rows)}
        return [self.take(slice(*pair)) for pair in pairwise([0, *sorted(ends)])]


def _end_of_tie(falling: Array, row: int) -> int:
    if np.isnan(falling[row]):  # what was never retrieved comes last
        return len(falling)
    return bisect_left(falling, True, lo=row, key=lambda score: score != falling[row])
