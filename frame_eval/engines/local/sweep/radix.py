"""A sort of 64-bit keys for processors on which NumPy's own is slow, such as AMD's Zen 4.

A counting sort by the keys' leading digits puts each key near its place. NumPy sorts short rows in
the processor's registers, which finishes the job. Keys that crowd on a digit go to another sort.
"""

from collections.abc import Callable

import numpy as np

from frame_eval import threads
from frame_eval.engines.local.sweep.dealing import Dealt
from frame_eval.formula.as_numpy import Array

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
    dealt = Dealt(
        len(keys), buckets, lambda rows: (bucket_of_digit.take(digits(keys[rows])), [keys[rows]])
    )
    starts = np.cumsum([0, *dealt.sizes])

    def sort_bucket(bucket: int) -> None:
        (own,) = dealt.gather(bucket)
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
