"""Numbering the distinct values of a column, and the groups of several, in sorted order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from frame_eval import threads
from frame_eval.formula.operations import Array

NUMPY_INTEGERS = {pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64}
_MOST_UNSEEN = 0.1
_LARGEST_SAMPLE = 0.1  # of the rows
_SLOTS_PER_VALUE = 128
# A larger table would make fewer wrong guesses, but leave the processor's cache.
_MOST_SLOT_BITS = 21
_GOLDEN_RATIO = np.uint64(0x9E37_79B9_7F4A_7C15)


def frequent_values(values: pl.Series, *, may_be_many: bool = False) -> pl.Series | None:
    """The values in a sample of a long column, sorted, if few rows seem to hold any other.

    With `may_be_many`, a sample that is too small for its values gives way to one that is not.
    """
    rows = len(values)
    if rows <= threads.CHUNK_ROWS:
        return None
    size = 8 * math.isqrt(rows)
    distinct, unseen = _sampled(values, size)
    if may_be_many and _MOST_UNSEEN < unseen < 1:
        # Among equally frequent values, the unseen share falls exponentially with the size.
        size = math.ceil(size * math.log(_MOST_UNSEEN / 4) / math.log(unseen))
        if size <= _LARGEST_SAMPLE * rows:
            distinct, unseen = _sampled(values, size)
    return None if unseen > _MOST_UNSEEN else distinct.sort(nulls_last=True)


def _sampled(values: pl.Series, size: int) -> tuple[pl.Series, float]:
    """A sample's distinct values, and the share of the rows that seem to hold another."""
    sample = values.gather(np.random.default_rng(0).integers(len(values), size=size))
    distinct, counts = sample.rename("value").value_counts()
    # That is the share of the sample that is seen only once (the Good-Turing estimate).
    return distinct, int((counts == 1).sum()) / size


class Guesser:
    """A hash table that never probes twice: a few guesses are wrong, so check every one."""

    def __init__(self, fingerprints: Array) -> None:
        bits = min((_SLOTS_PER_VALUE * len(fingerprints)).bit_length(), _MOST_SLOT_BITS)
        self._shift = np.uint64(64 - bits)
        self._positions = np.zeros(2**bits, np.intp)
        self._positions[self._slots(fingerprints)] = np.arange(len(fingerprints))

    def __call__(self, fingerprints: Array) -> Array:
        """A guess at each fingerprint's position among those that the table was built from."""
        return self._positions[self._slots(fingerprints)]

    def _slots(self, fingerprints: Array) -> Array:
        slots: Array = fingerprints.view(np.uint64) * _GOLDEN_RATIO
        slots >>= self._shift
        return slots.view(np.int64)


def encode(values: pl.Series) -> tuple[Array, pl.Series]:
    """Each value's position among the distinct ones, and those, sorted with null last."""
    fits_numpy = type(values.dtype) in NUMPY_INTEGERS
    if fits_numpy and values.len() and not values.has_nulls():
        integers = values.to_numpy()
        low, high = extremes(integers)
        if high - low <= 4 * values.len() and max(-low, high) < 2**62:
            wide = integers.astype(np.int64, copy=False)
            codes, used = compact(wide - low if low else wide, high - low + 1)
            return codes, pl.Series("", (used + low).astype(integers.dtype, copy=False))
    return _by_hashing(values)


def extremes(values: Array) -> tuple[Any, Any]:
    """The least and the greatest, as Python numbers."""
    ends = threads.parallel(
        lambda rows: (values[rows].min().item(), values[rows].max().item()),
        threads.chunks(len(values)),
    )
    return min(low for low, _ in ends), max(high for _, high in ends)


def _by_hashing(values: pl.Series) -> tuple[Array, pl.Series]:
    if _comes_in_runs(values):
        starts = _starts_of_runs(values)
        codes, distinct = _by_hashing(values.gather(starts))
        return np.repeat(codes, np.diff(starts, append=len(values))), distinct
    frequent = frequent_values(values, may_be_many=True)
    if frequent is None:
        return _by_joining(values)
    guess, codes = Guesser(frequent.hash().to_numpy()), np.empty(len(values), np.int32)

    def fill(rows: slice) -> None:
        codes[rows] = guess(values[rows].hash().to_numpy())

    threads.parallel(fill, threads.chunks(len(values)))
    guesses = pl.LazyFrame({"code": codes.view(np.uint32), "value": values})
    is_wrong = pl.lit(frequent).gather(pl.col("code")).ne_missing(pl.col("value"))
    wrong = guesses.select(is_wrong).collect(engine="streaming").to_series().arg_true()
    found, distinct = _by_joining(pl.concat([frequent, values.gather(wrong)]))
    if len(distinct) > len(frequent):
        codes = _renumber(codes, found)
    codes[wrong.to_numpy()] = found[len(frequent) :]
    return codes, distinct


def _comes_in_runs(values: pl.Series) -> bool:
    """Whether a long column repeats its values from row to row, as a query's results do."""
    if len(values) <= threads.CHUNK_ROWS:
        return False
    rows = np.random.default_rng(0).integers(len(values) - 1, size=256)
    return bool(values.gather(rows).eq_missing(values.gather(rows + 1)).sum() > 0.9 * len(rows))


def _starts_of_runs(values: pl.Series) -> Array:
    """Polars' `rle` finds these too, but on one thread, and slowly where the text was shuffled."""
    pairs = pl.LazyFrame({"value": values[1:], "before": values[:-1]})
    is_new = pairs.select(pl.col("value").ne_missing(pl.col("before"))).collect(engine="streaming")
    return np.flatnonzero(np.append(True, is_new.to_series().to_numpy()))


def _by_joining(values: pl.Series) -> tuple[Array, pl.Series]:
    distinct = values.to_frame("value").lazy().unique().sort("value", nulls_last=True).collect()
    return positions(values, distinct.to_series()), distinct.to_series()


def pair_codes(outer: Array, inner: Array | int, width: int) -> Array:
    """One code for each pair of codes, in lexicographic order. `inner` is below `width`."""
    # NumPy 1 keeps an int32 array times any scalar in int32, where the product would wrap.
    pairs: Array = np.multiply(outer, width, dtype=np.int64) + inner
    return pairs


def compact(codes: Array, span: int) -> tuple[Array, Array]:
    """Codes below `span`, renumbered without gaps, and the old code behind each new one."""
    if span > 4 * len(codes) + 1024:
        codes, distinct = _by_hashing(pl.Series(codes))
        return codes, distinct.to_numpy()
    seen = np.zeros(span, bool)

    def mark(rows: slice) -> None:
        if np.count_nonzero(seen) < span:
            seen[codes[rows]] = True

    threads.parallel(mark, threads.chunks(len(codes), max(span, threads.CHUNK_ROWS)))
    if np.count_nonzero(seen) == span:
        return codes, np.arange(span)
    return _renumber(codes, np.cumsum(seen, dtype=np.int32) - 1), np.flatnonzero(seen)


def _renumber(codes: Array, new_code: Array) -> Array:
    result = np.empty(len(codes), np.int32)
    threads.parallel(
        lambda rows: new_code.take(codes[rows], out=result[rows], mode="wrap"),
        threads.chunks(len(codes)),
    )
    return result


def positions(values: pl.Series, distinct: pl.Series) -> Array:
    """Where each value stands in `distinct`, which has its dtype; -1 if it is absent."""
    if values.dtype == pl.Null:
        values, distinct = values.cast(pl.Int8), distinct.cast(pl.Int8)
    lookup = distinct.to_frame("value").with_row_index("position").lazy()
    rows = values.to_frame("value").lazy()
    joined = rows.join(lookup, on="value", how="left", nulls_equal=True, maintain_order="left")
    found = joined.select(pl.col("position").cast(pl.Int32).fill_null(-1)).collect()
    return found.to_series().to_numpy()


def _zeros(rows: int) -> Array:
    """A column that takes no memory. `broadcast_to` would make the same, several times slower."""
    return np.ndarray(rows, np.int32, bytes(4), strides=(0,))


@dataclass(frozen=True, eq=False)
class Groups:
    """Groups, numbered in the order of their keys. With no key there is one, even of no rows."""

    codes: Array
    count: int
    keys: tuple[pl.Series, ...]

    @classmethod
    def of(cls, keys: Sequence[pl.Series], rows: int) -> Self:
        if not keys:
            return cls(_zeros(rows), 1, ())
        codes, first = encode(keys[0])
        values = [first]
        for key in keys[1:]:
            inner, distinct = encode(key)
            width = max(len(distinct), 1)
            codes, used = compact(pair_codes(codes, inner, width), len(values[0]) * width)
            values = [*(outer.gather(used // width) for outer in values), distinct[used % width]]
        return cls(codes, len(values[0]), tuple(values))

    @classmethod
    def of_windows(cls, keys: Sequence[pl.Series], sizes: Array) -> Self:
        """Groups that a host has formed, whose rows follow one another. Keys may repeat."""
        order = np.argsort(cls.of(keys, len(sizes)).codes, kind="stable")
        codes = np.repeat(np.argsort(order), sizes)
        return cls(codes, len(sizes), tuple(key.gather(order) for key in keys))

    def of_rows(self, rows: Array) -> "Groups":
        """The groups of these rows. One that loses all its rows goes; an empty window stays."""
        if not self.keys:
            return Groups(self.codes[rows], self.count, ())
        before, after = (
            np.bincount(c, minlength=self.count) for c in (self.codes, self.codes[rows])
        )
        kept = np.flatnonzero((after > 0) | (before == 0))
        codes = np.searchsorted(kept, self.codes[rows])
        return Groups(codes, len(kept), tuple(key.gather(kept) for key in self.keys))

    def coarsened(self, kept: Sequence[bool]) -> "Groups":
        """The groups of some of the keys. The other keys are null."""
        if all(kept):
            return self
        fewer = Groups.of(
            [key for key, keep in zip(self.keys, kept, strict=True) if keep], self.count
        )
        remaining = iter(fewer.keys)
        keys = tuple(
            next(remaining) if keep else key.clear(fewer.count)
            for key, keep in zip(self.keys, kept, strict=True)
        )
        codes = fewer.codes[self.codes] if any(kept) else Groups.of([], len(self.codes)).codes
        return Groups(codes, fewer.count, keys)
