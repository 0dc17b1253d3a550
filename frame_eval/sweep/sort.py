"""Ordering cases by group and falling score, with sorts of 64-bit values and no argsort."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from frame_eval import threads
from frame_eval.cases.problems import Cases
from frame_eval.formula.as_numpy import Array
from frame_eval.formula.columns import SCORE
from frame_eval.formula.term import Term
from frame_eval.sweep.packing import KEY, LEAST_FLOAT, Packing
from frame_eval.sweep.partition import partition

_KEY_BITS = 62


def sorted_parts(cases: Cases) -> list[tuple[int, Callable[[], Cases]]]:
    """The parts in group order: each one's number of rows, and a function that sorts it.

    A part's `group` stays as it was: see `Runs.of`.
    """
    if not len(cases.group):
        return [(0, lambda: cases)]
    packing = Packing(cases.columns)

    def in_order(gather: Callable[[], Cases]) -> Cases:
        part = gather()
        if part.groups > 1 or packing.other_columns:
            return replace(part, columns=_sort_indexed(part, packing))
        _sort(part.columns[KEY], packing.orders_as_floats)
        return replace(part, columns=packing.unpack(part.columns[KEY]))

    return [(rows, partial(in_order, gather)) for rows, gather in partition(cases, packing)]


def _sort_indexed(part: Cases, packing: Packing) -> dict[Term, Array]:
    """What is sorted is the group, as many leading bits of the key as fit, and the row's number."""
    count = len(part.group)
    row_bits = (count - 1).bit_length()
    key_bits = _KEY_BITS - row_bits - (part.groups - 1).bit_length()
    lost_bits = max((packing.greatest - packing.least).bit_length() - key_bits, 0)
    index = np.empty(count, np.uint64)

    def fill(rows: slice) -> None:
        value = np.subtract(part.columns[KEY][rows], np.uint64(packing.least), out=index[rows])
        value >>= np.uint64(lost_bits)
        value <<= np.uint64(row_bits)
        value += np.arange(LEAST_FLOAT + rows.start, LEAST_FLOAT + rows.stop, dtype=np.uint64)
        if part.groups > 1:
            value += part.group[rows].astype(np.uint64) << np.uint64(key_bits + row_bits)

    threads.parallel(fill, threads.chunks(count))
    _sort(index, as_floats=True)
    index = index.view(np.int64)
    columns = {term: np.empty(count, values.dtype) for term, values in part.columns.items()}

    def gather(rows: slice) -> None:
        order = index[rows] & (2**row_bits - 1)
        for term, values in part.columns.items():
            values.take(order, out=columns[term][rows], mode="wrap")

    threads.parallel(gather, threads.chunks(count))
    columns.update(packing.unpack(columns.pop(KEY)))
    if lost_bits:
        rows, order = _misplaced(index, row_bits, columns[SCORE])
        for values in columns.values():
            values[rows] = values[order]
    return columns


def _misplaced(index: Array, row_bits: int, score: Array) -> tuple[Array, Array]:
    """Rows that tie for want of the key's last bits and are out of order, and their true order."""
    rising = np.flatnonzero(score[1:] > score[:-1])
    prefix = index[rising] >> row_bits
    prefix = np.unique(prefix[prefix == index[rising + 1] >> row_bits])
    starts = np.searchsorted(index, prefix << row_bits)
    sizes = np.searchsorted(index, (prefix + 1) << row_bits) - starts
    rows = np.arange(sizes.sum()) + np.repeat(starts - (sizes.cumsum() - sizes), sizes)
    return rows, rows[np.lexsort((-score[rows], index[rows] >> row_bits))]


def _sort(values: Array, as_floats: bool) -> None:
    spans = [values.view(np.float64) if as_floats else values]
    # Split at medians until every thread has a range of its own to sort.
    while len(spans) < threads.workers() and len(spans[0]) > threads.CHUNK_ROWS:
        threads.parallel(lambda span: span.partition(len(span) // 2), spans)
        spans = [s[a:b] for s in spans for a, b in pairwise((0, len(s) // 2, len(s)))]
    threads.parallel(np.ndarray.sort, spans)
