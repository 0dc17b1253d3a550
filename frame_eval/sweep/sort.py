"""Ordering a part by group and falling score, with one sort of 64-bit values and no argsort."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from frame_eval import threads
from frame_eval.cases.problems import Cases
from frame_eval.formula.as_numpy import Array
from frame_eval.formula.columns import LABEL, SCORE

# NumPy sorts floats faster than integers. Keys between these are normal floats, in like order.
_LEAST_FLOAT = 0x0010_0000_0000_0000
_INFINITY = 0x7FF0_0000_0000_0000
_KEY_BITS = 62
_ONE = np.uint64(1)


def sort_part(cases: Cases) -> Cases:
    """The cases with their columns in order. `group` stays as it was: see `Runs.of`."""
    if not len(cases.group):
        return cases
    score = cases.columns[SCORE]
    ends = threads.parallel(lambda r: (score[r].min(), score[r].max()), threads.chunks(len(score)))
    low, high = min(end[0] for end in ends), max(end[1] for end in ends)
    if cases.groups == 1 and cases.columns.keys() == {SCORE, LABEL} and low >= 0:
        score, label = _sort_packed(score, cases.columns[LABEL], low, high)
        return replace(cases, columns={SCORE: score, LABEL: label})
    return _sort_indexed(cases, low, high)


def _sort_packed(score: Array, label: Array, low: float, high: float) -> tuple[Array, Array]:
    """A score with no sign leaves a bit for its label, so the key is the whole case."""
    least, greatest = (int(np.float64(abs(end)).view(np.uint64)) for end in (low, high))
    top = np.uint64(2 * greatest + 1 + _LEAST_FLOAT)

    def pack(rows: slice, key: Array) -> None:
        np.left_shift(score[rows].view(np.uint64), _ONE, out=key)
        key |= label[rows]
        np.subtract(top, key, out=key)

    keys = _sorted_keys(len(score), pack, as_floats=int(top) - 2 * least < _INFINITY)
    sorted_label = np.empty(len(score), bool)

    def unpack(rows: slice) -> None:
        key = np.subtract(top, keys[rows], out=keys[rows])
        np.bitwise_and(key.astype(np.uint8), 1, out=sorted_label[rows].view(np.uint8))
        key >>= _ONE

    threads.parallel(unpack, threads.chunks(len(score)))
    return keys.view(np.float64), sorted_label


def _sort_indexed(cases: Cases, low: float, high: float) -> Cases:
    """The key is the group, as many leading bits of the score as fit, and the row's number."""
    score, count = cases.columns[SCORE], len(cases.group)
    row_bits = (count - 1).bit_length()
    score_bits = _KEY_BITS - row_bits - (cases.groups - 1).bit_length()
    least, greatest = _ordered_bits(np.array([low, high]), low < 0)
    lost_bits = max((int(greatest) - int(least)).bit_length() - score_bits, 0)

    def pack(rows: slice, key: Array) -> None:
        np.subtract(greatest, _ordered_bits(score[rows], low < 0), out=key.view(np.int64))
        key >>= np.uint64(lost_bits)
        key <<= np.uint64(row_bits)
        key += np.arange(_LEAST_FLOAT + rows.start, _LEAST_FLOAT + rows.stop, dtype=np.uint64)
        if cases.groups > 1:
            key += cases.group[rows].astype(np.uint64) << np.uint64(score_bits + row_bits)

    keys = _sorted_keys(count, pack, as_floats=True).view(np.int64)
    columns = {term: np.empty(count, values.dtype) for term, values in cases.columns.items()}

    def gather(rows: slice) -> None:
        order = keys[rows] & (2**row_bits - 1)
        for term, values in cases.columns.items():
            values.take(order, out=columns[term][rows], mode="wrap")

    threads.parallel(gather, threads.chunks(count))
    if lost_bits:
        rows, order = _misplaced(keys, row_bits, columns[SCORE])
        for values in columns.values():
            values[rows] = values[order]
    return replace(cases, columns=columns)


def _ordered_bits(score: Array, signed: bool) -> Array:
    """Integers in the order of the floats."""
    bits: Array = (score + 0.0).view(np.int64)  # adding zero turns -0.0 into 0.0
    if signed:
        bits ^= (bits >> 63) & (2**63 - 1)
    return bits


def _misplaced(keys: Array, row_bits: int, score: Array) -> tuple[Array, Array]:
    """Rows whose keys tie for want of score bits and are out of order, and their true order."""
    rising = np.flatnonzero(score[1:] > score[:-1])
    prefix = keys[rising] >> row_bits
    prefix = np.unique(prefix[prefix == keys[rising + 1] >> row_bits])
    starts = np.searchsorted(keys, prefix << row_bits)
    sizes = np.searchsorted(keys, (prefix + 1) << row_bits) - starts
    rows = np.arange(sizes.sum()) + np.repeat(starts - (sizes.cumsum() - sizes), sizes)
    return rows, rows[np.lexsort((-score[rows], keys[rows] >> row_bits))]


def _sorted_keys(count: int, pack: Callable[[slice, Array], None], as_floats: bool) -> Array:
    keys = np.empty(count, np.uint64)
    threads.parallel(lambda rows: pack(rows, keys[rows]), threads.chunks(count))
    spans = [keys.view(np.float64) if as_floats else keys]
    # Split at medians until every thread has a range of its own to sort.
    while len(spans) < threads.workers() and len(spans[0]) > threads.CHUNK_ROWS:
        threads.parallel(lambda span: span.partition(len(span) // 2), spans)
        spans = [s[a:b] for s in spans for a, b in pairwise((0, len(s) // 2, len(s)))]
    threads.parallel(np.ndarray.sort, spans)
    return keys
