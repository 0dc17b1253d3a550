"""Sorting 64-bit keys in place, by whichever of three sorts is fastest on this processor.

The radix sort is for processors on which NumPy's own is slow, such as AMD's Zen 4. A counting sort
by the keys' leading digits puts each key near its place. NumPy sorts short rows in the processor's
registers, which finishes the job. Keys that crowd on a digit go to another sort.
"""

import os
import timeit
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
import polars as pl

from frame_eval import threads
from frame_eval.engines.local.sort.packing import LEAST_FLOAT
from frame_eval.errors import one_of
from frame_eval.formula.operations import Array


class Partitioned:
    """Columns whose rows are ordered by bucket within each chunk."""

    def __init__(
        self, rows: int, buckets: int, read: Callable[[slice], tuple[Array, Sequence[Array]]]
    ) -> None:
        """`read` gives the bucket of each row of a chunk, and the chunk's columns."""
        self._columns = [np.empty(rows, values.dtype) for values in read(slice(0, 0))[1]]
        numbers = np.arange(buckets, dtype=np.min_scalar_type(buckets - 1))

        def arrange(chunk: slice) -> Array:
            """Order a chunk's rows by bucket, and give the bounds between the buckets."""
            bucket, columns = read(chunk)
            bucket = bucket.astype(numbers.dtype, copy=False)
            order = bucket.argsort(kind="stable")  # a counting sort, at 8 or 16 bits
            for values, partitioned in zip(columns, self._columns, strict=True):
                values.take(order, out=partitioned[chunk], mode="wrap")
            return np.append(bucket.searchsorted(numbers, sorter=order) + chunk.start, chunk.stop)

        self._offsets = np.array(threads.parallel(arrange, threads.chunks(rows)))
        self.sizes: list[int] = np.diff(self._offsets.sum(axis=0)).tolist()

    def gather(self, bucket: int) -> list[Array]:
        """The columns of one bucket."""
        stretches = self._offsets[:, bucket : bucket + 2].tolist()
        return [np.concatenate([values[a:b] for a, b in stretches]) for values in self._columns]


Sort = Callable[[Array], None]

_ROW = 256  # the longest row that NumPy sorts in registers
_REACH = _ROW // 4  # how far a key can still move, once it is ordered by digit
_SAMPLE = 256
_MOST_CROWDED = 0.1  # of the sample
_LEAST_KEYS = 2**14


def radix_sort(keys: Array, other_sort: Sort) -> None:
    if len(keys) < _LEAST_KEYS or (digits := _Digits(keys)).are_crowded:
        other_sort(keys)
    elif len(keys) > 2 * threads.CHUNK_ROWS:
        _sort_in_buckets(keys, digits, other_sort)
    else:
        digit = digits(keys)
        order = digit.argsort(kind="stable")  # a counting sort, at 16 bits
        keys[:] = keys.take(order, mode="wrap")
        _sort_crowded(keys, digit[order[::_REACH]], other_sort)
        _sort_nearby(keys)


class _Digits:
    """16-bit integers that rise with the keys, spread over a little more than a sample's range."""

    def __init__(self, keys: Array) -> None:
        sample = np.sort(keys[:: -(-len(keys) // _SAMPLE)])
        low, high = int(sample[0]), int(sample[-1])
        self._shift = min(((high - low) * 5 // 4 >> 16).bit_length(), 48)
        middle = (low + high) // 2 >> self._shift
        self._least = min(max(middle - 2**15, 0), (2**64 >> self._shift) - 2**16)
        self.of_sample = self(sample)
        repeats = np.count_nonzero(self.of_sample[1:] == self.of_sample[:-1])
        self.are_crowded = repeats > _MOST_CROWDED * len(sample)

    def __call__(self, keys: Array) -> Array:
        wide = keys >> np.uint64(self._shift)
        wide.clip(np.uint64(self._least), np.uint64(self._least + 2**16 - 1), out=wide)
        digits: Array = wide.astype(np.uint16)
        digits -= np.uint16(self._least % 2**16)  # both have lost the same leading bits
        return digits


def _sort_in_buckets(keys: Array, digits: _Digits, other_sort: Sort) -> None:
    """For more keys than the cache holds. Each bucket takes an even share of the sample."""
    buckets = min(2 * len(keys) // threads.CHUNK_ROWS, _SAMPLE)
    firsts = digits.of_sample[np.arange(1, buckets) * len(digits.of_sample) // buckets]
    bucket_of_digit = np.bincount(firsts, minlength=2**16).cumsum().astype(np.uint8)
    partitioned = Partitioned(
        len(keys), buckets, lambda rows: (bucket_of_digit.take(digits(keys[rows])), [keys[rows]])
    )
    starts = np.cumsum([0, *partitioned.sizes])

    def sort_bucket(bucket: int) -> None:
        (own,) = partitioned.gather(bucket)
        if 2 * len(own) > len(keys):  # the sample misled, and might again
            other_sort(own)
        else:
            radix_sort(own, other_sort)
        keys[starts[bucket] : starts[bucket + 1]] = own

    threads.parallel(sort_bucket, range(buckets))


def _sort_crowded(keys: Array, spaced_digits: Array, other_sort: Sort) -> None:
    """`spaced_digits` are those of keys `_REACH` apart. A digit that repeats there is crowded."""
    repeats = np.flatnonzero(spaced_digits[1:] == spaced_digits[:-1])
    if len(repeats):
        steps = np.unique(np.concatenate([repeats - 1, repeats, repeats + 1]))
        rows = (steps[:, None] * _REACH + np.arange(_REACH)).ravel()
        rows = rows[(rows >= 0) & (rows < len(keys))]
        crowded = keys[rows]
        other_sort(crowded)
        keys[rows] = crowded


def _sort_nearby(keys: Array) -> None:
    """Sorts the rows, and then the keys within reach of each bound between two rows."""
    rows = keys[: len(keys) // _ROW * _ROW]
    rows.reshape(-1, _ROW).sort()
    keys[len(rows) :].sort()
    rows[_ROW - _REACH : -_REACH].reshape(-1, _ROW)[:, : 2 * _REACH].sort()
    keys[len(rows) - _REACH :].sort()


_TRIAL_KEYS = 2**15


def sort_keys(keys: Array, as_floats: bool) -> None:
    """`as_floats` says that the keys, read as floats, have the same order."""
    (_by_numpy if len(keys) < _TRIAL_KEYS else _fastest_sort())(keys, as_floats)


def _by_numpy(keys: Array, as_floats: bool) -> None:
    spans = [keys.view(np.float64) if as_floats else keys]
    # Split at medians until every thread has a range of its own to sort.
    while len(spans) < threads.workers() and len(spans[0]) > threads.CHUNK_ROWS:
        threads.parallel(lambda span: span.partition(len(span) // 2), spans)
        spans = [s[a:b] for s in spans for a, b in pairwise((0, len(s) // 2, len(s)))]
    threads.parallel(np.ndarray.sort, spans)


def _by_polars(keys: Array, _: bool) -> None:
    is_shared = threads.workers() > 1 and len(keys) > threads.CHUNK_ROWS
    keys[:] = pl.Series(keys).sort(multithreaded=is_shared).to_numpy()


def _by_radix(keys: Array, as_floats: bool) -> None:
    radix_sort(keys, lambda crowded: _by_polars(crowded, as_floats))


@cache
def _fastest_sort() -> Callable[[Array, bool], None]:
    """Times the sorts once, since the processor decides which is fastest.

    NumPy's usually takes half as long as Polars'. On AMD's Zen 4, or without SIMD, it takes three
    times as long, and `radix_sort` may beat both.
    """
    sorts = {"numpy": _by_numpy, "polars": _by_polars, "radix": _by_radix}
    if (chosen := os.environ.get("FRAME_EVAL_SORT")) is not None:
        return sorts[one_of("FRAME_EVAL_SORT", chosen, list(sorts))]
    keys = np.random.default_rng(0).integers(LEAST_FLOAT, 2**62, _TRIAL_KEYS, np.uint64)
    return min(
        sorts.values(),
        key=lambda sort: min(timeit.repeat(lambda: sort(keys.copy(), True), number=1, repeat=3)),
    )
