"""The one container that cases pass through, from the examples to the last aggregate."""

from bisect import bisect_left
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from frame_eval import threads
from frame_eval.engines.local.segments import GroupIds, Grouping, Segments
from frame_eval.formula.columns import SCORE
from frame_eval.formula.operations import Array
from frame_eval.formula.term import Rows, Term, column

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
            groups = GroupIds(self.groups.group[rows].astype(np.intp), self.groups.count)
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
