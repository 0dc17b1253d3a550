"""Ordering cases by group and falling score, with sorts of 64-bit values and no argsort."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from frame_eval import threads
from frame_eval.engines.local.cases.problems import Cases
from frame_eval.engines.local.sweep.groupings import Runs
from frame_eval.engines.local.sweep.keys import sort_keys
from frame_eval.engines.local.sweep.packing import KEY, LEAST_FLOAT, KeyPacker
from frame_eval.engines.local.sweep.partition import partition
from frame_eval.formula.as_numpy import Array, join
from frame_eval.formula.columns import SCORE
from frame_eval.formula.term import Term

_KEY_BITS = 62


@dataclass(frozen=True, eq=False)
class SortedCases:
    """As `Cases`, with the rows in order of group and then of falling score."""

    columns: dict[Term, Array]
    runs: Runs
    slots: Array
    precision: Any


def sorted_parts(cases: Cases) -> list[tuple[int, Callable[[], SortedCases]]]:
    """The parts in group order: each one's number of rows, and a function that sorts it."""
    if not len(cases.group):
        return [(0, lambda: _joined([cases]))]
    packing = KeyPacker(cases.columns)

    def in_order(bucket: Cases) -> Cases:
        if bucket.groups > 1 or packing.other_columns:
            return replace(bucket, columns=_sort_indexed(bucket, packing))
        sort_keys(bucket.columns[KEY], packing.orders_as_floats)
        return replace(bucket, columns=packing.unpack(bucket.columns[KEY]))

    def part(buckets: list[Callable[[], Cases]]) -> SortedCases:
        return _joined([in_order(gather()) for gather in buckets])

    return [(rows, partial(part, buckets)) for rows, buckets in partition(cases, packing)]


def _joined(buckets: list[Cases]) -> SortedCases:
    """Joins buckets whose columns are sorted. Their `group` is unsorted, and gives only sizes."""
    first = buckets[0]
    sizes = join([Runs.of(b.group, b.groups).sizes for b in buckets])
    return SortedCases(
        {term: join([b.columns[term] for b in buckets]) for term in first.columns},
        Runs(np.append(0, sizes.cumsum())),
        join([b.slots for b in buckets]),
        first.precision,
    )


def _sort_indexed(bucket: Cases, packing: KeyPacker) -> dict[Term, Array]:
    """The bucket's columns in order, found by sorting one 64-bit value for each row.

    That value holds the group, then as many leading bits of the key as fit, then the row's number.
    """
    count = len(bucket.group)
    row_bits = (count - 1).bit_length()
    key_bits = _KEY_BITS - row_bits - (bucket.groups - 1).bit_length()
    lost_bits = max((packing.greatest - packing.least).bit_length() - key_bits, 0)
    index = np.empty(count, np.uint64)

    def fill(rows: slice) -> None:
        value = np.subtract(bucket.columns[KEY][rows], np.uint64(packing.least), out=index[rows])
        value >>= np.uint64(lost_bits)
        value <<= np.uint64(row_bits)
        value += np.arange(LEAST_FLOAT + rows.start, LEAST_FLOAT + rows.stop, dtype=np.uint64)
        if bucket.groups > 1:
            value += bucket.group[rows].astype(np.uint64) << np.uint64(key_bits + row_bits)

    threads.parallel(fill, threads.chunks(count))
    sort_keys(index, as_floats=True)
    index = index.view(np.int64)
    columns = {term: np.empty(count, values.dtype) for term, values in bucket.columns.items()}

    def gather(rows: slice) -> None:
        order = index[rows] & (2**row_bits - 1)
        for term, values in bucket.columns.items():
            values.take(order, out=columns[term][rows], mode="wrap")

    threads.parallel(gather, threads.chunks(count))
    columns.update(packing.unpack(columns.pop(KEY)))
    if lost_bits:
        rows, order = _misplaced(index, row_bits, columns[SCORE], packing.has_nan)
        for values in columns.values():
            values[rows] = values[order]
    return columns


def _misplaced(index: Array, row_bits: int, score: Array, has_nan: bool) -> tuple[Array, Array]:
    """The rows left out of order because the key's last bits were cut, and their true order."""
    rises = score[1:] > score[:-1]
    if has_nan:
        is_nan = np.isnan(score)
        rises |= is_nan[:-1] > is_nan[1:]
    rising = np.flatnonzero(rises)
    prefix = index[rising] >> row_bits
    prefix = np.unique(prefix[prefix == index[rising + 1] >> row_bits])
    starts = np.searchsorted(index, prefix << row_bits)
    sizes = np.searchsorted(index, (prefix + 1) << row_bits) - starts
    rows = np.arange(sizes.sum()) + np.repeat(starts - (sizes.cumsum() - sizes), sizes)
    return rows, rows[np.lexsort((-score[rows], index[rows] >> row_bits))]
