"""Numbering distinct values, in their sorted order."""

from typing import Any

import numpy as np
import polars as pl

from frame_eval import threads
from frame_eval.engines.local.cases.frequent import Guesser, frequent_values
from frame_eval.formula.as_numpy import Array


def encode(values: pl.Series) -> tuple[Array, pl.Series]:
    """Each value's position among the distinct ones, and those, sorted with null last."""
    fits_numpy = values.dtype.is_integer() and values.dtype not in (pl.Int128, pl.UInt128)
    if fits_numpy and values.len() and not values.has_nulls():
        low, high = extremes(values.to_numpy())
        if high - low <= 4 * values.len() and max(-low, high) < 2**62:
            integers = values.cast(pl.Int64).to_numpy()
            codes, used = compact(integers - low if low else integers, high - low + 1)
            return codes, pl.Series(used + low).cast(values.dtype)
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
        if not seen.all():
            seen[codes[rows]] = True

    threads.parallel(mark, threads.chunks(len(codes), max(span, threads.CHUNK_ROWS)))
    if seen.all():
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
