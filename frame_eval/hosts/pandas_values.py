"""pandas columns as Polars Series and back, without pyarrow."""

import decimal
import functools
import numbers
import zoneinfo
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from frame_eval.engines.local.codes import encode
from frame_eval.engines.local.read.validate import check_exact
from frame_eval.errors import EvalError, listing
from frame_eval.request.labels import plain

_NUMBERS = (numbers.Real, decimal.Decimal)
_CONTAINERS = (list, tuple, set, frozenset, np.ndarray, dict)


def to_polars(name: str, values: "pd.Series[Any] | pd.Index[Any]") -> pl.Series:
    values = _sortable(values) if isinstance(values.dtype, pd.ArrowDtype) else values
    dtype: Any = values.dtype
    if isinstance(dtype, pd.ArrowDtype):
        if "decimal256" in str(dtype):  # Polars has no such type, and would panic
            return to_polars(name, pd.Series(values.array.__arrow_array__().to_pylist()))
        return pl.Series(values.array.__arrow_array__())
    if isinstance(dtype, pd.CategoricalDtype):
        categories = to_polars(name, dtype.categories)
        if categories.dtype == pl.String and categories.is_unique().all():
            categories = categories.cast(pl.Enum(categories))
        return categories.gather(with_nulls(pd.Categorical(values).codes))
    if isinstance(dtype, pd.SparseDtype):
        # NumPy alone would widen the dtype to suit the fill value's.
        is_float = dtype.subtype.kind == "f"
        return to_polars(name, pd.Series(np.asarray(values, dtype.subtype if is_float else None)))
    if dtype.kind in "biuf":
        return _numbers(values)
    if dtype.kind in "mM":
        return _times(pd.Index(values))
    present = values.dropna()
    if len(present) and isinstance(present.array[0], _CONTAINERS):
        cells = _containers(name, present.to_numpy(object).tolist())
        has_cell = ~np.asarray(values.isna())
        if has_cell.all():
            return cells
        return cells.gather(with_nulls(has_cell.cumsum() * has_cell - 1))
    codes, distinct = pd.factorize(values)
    return _scalars(name, list(distinct), dtype).gather(with_nulls(codes))


def numbered(values: "pd.Series[Any]") -> tuple[Any, "pd.Index[Any]"]:
    """Factorize: each value's code, or -1 if it is missing, and the sorted distinct values."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iu":  # these need no hashing
        codes, distinct = encode(_numbers(values))
        return codes, pd.Index(distinct.to_numpy(writable=True))
    return pd.factorize(_sortable(values), sort=True)


def _sortable(values: Any) -> Any:
    """The same values, in a dtype that pandas can number in their declared order."""
    if getattr(getattr(values.dtype, "pyarrow_dtype", None), "ordered", False):
        return values.array.__arrow_array__().to_pandas()
    return values.astype(np.float32) if values.dtype == np.float16 else values


def key_to_polars(name: str, values: "pd.Series[Any] | pd.Index[Any]") -> pl.Series:
    """Like `to_polars`, but mixed types become text, since keys only need to be distinct."""
    try:
        return to_polars(name, values)
    except EvalError:
        return to_polars(name, values.map(str, na_action="ignore"))


def frame_to_polars(frame: pd.DataFrame) -> pl.DataFrame:
    """Convert a small table. NaN becomes null, since it is pandas' missing value."""
    frame = frame.reset_index() if any(name is not None for name in frame.index.names) else frame
    columns = {str(name): key_to_polars(str(name), values) for name, values in frame.items()}
    return pl.DataFrame(
        {n: v.fill_nan(None) if v.dtype.is_float() else v for n, v in columns.items()}
    )


def with_nulls(codes: Any) -> pl.Series:
    """The codes as a Series, with -1 replaced by null."""
    series = pl.Series(codes)
    return series.set(series < 0, None) if len(codes) and codes.min() < 0 else series


def _numbers(values: Any) -> pl.Series:
    if isinstance(values.dtype, np.dtype):
        is_long = values.dtype.itemsize > 8
        return pl.Series(values.to_numpy(float if is_long else values.dtype.newbyteorder("=")))
    dtype = values.dtype.numpy_dtype
    filled = pl.Series(values.to_numpy(dtype, na_value=dtype.type(0)))
    return filled.set(pl.Series(np.asarray(values.isna())), None) if values.hasnans else filled


def _times(values: Any) -> pl.Series:
    is_zoned = getattr(values, "tz", None) is not None
    naive = values.tz_convert(None) if is_zoned else values
    series = pl.Series((naive.as_unit("ms") if naive.unit == "s" else naive).to_numpy())
    if not is_zoned:
        return series
    # Without a name, the instants still stay right in UTC.
    return series.dt.replace_time_zone("UTC").dt.convert_time_zone(zone_name(values) or "UTC")


def zone_name(times: Any) -> str | None:
    """The name of a zone whose clock agrees with that of the times, if there is one.

    Polars knows zones by name only. A fixed offset, or a zone of dateutil's, has none of its own.
    """
    if name := getattr(times.tz, "key", None) or getattr(times.tz, "zone", None):
        return str(name)
    clock = times.tz_localize(None)
    if clock.equals(times.tz_convert(None)):
        return "UTC"
    present = times.dropna()
    sample = present[:: len(present) // 50 + 1].to_pydatetime()
    for zone in _named_zones():
        is_likely = all(time.astimezone(zone).utcoffset() == time.utcoffset() for time in sample)
        if is_likely and times.tz_convert(zone.key).tz_localize(None).equals(clock):
            return zone.key
    return None


@functools.cache
def _named_zones() -> list[zoneinfo.ZoneInfo]:
    """Those that are fixed offsets, such as Etc/GMT-2, come first."""
    names = sorted(name for name in zoneinfo.available_timezones() if "/" in name)
    return list(map(zoneinfo.ZoneInfo, sorted(names, key=lambda name: "Etc/GMT" not in name)))


def _scalars(name: str, distinct: list[Any], dtype: Any) -> pl.Series:
    if not distinct:
        return pl.Series(dtype=pl.String if isinstance(dtype, pd.StringDtype) else pl.Null)
    if {type(value) for value in distinct} in ({np.float16}, {np.float32}):
        return pl.Series(np.array(distinct))
    distinct = [plain(value) for value in distinct]
    kinds = {_NUMBERS if isinstance(v, _NUMBERS) else type(v): v for v in distinct}
    if len(kinds) > 1:
        raise EvalError(
            f"{name!r} mixes types, such as {listing(kinds.values())}. Convert it to one type."
        )
    if _NUMBERS in kinds and not all(isinstance(value, int) for value in distinct):
        whole = [value for value in distinct if isinstance(value, int)]
        check_exact(name, min(whole, default=0), max(whole, default=0))
        return pl.Series([float(value) for value in distinct])
    series = pl.Series(distinct, strict=False)
    # Intervals, UUIDs and the like can still be told apart by how they are written.
    return pl.Series([str(value) for value in distinct]) if series.dtype == pl.Object else series


def _containers(name: str, cells: list[Any]) -> pl.Series:
    is_dict = isinstance(cells[0], dict)
    for cell in cells:
        if not isinstance(cell, _CONTAINERS) or isinstance(cell, dict) != is_dict:
            raise EvalError(f"{name!r} mixes kinds of cell, such as {listing([cells[0], cell])}.")
    if is_dict:
        rows = [{str(key): value for key, value in cell.items()} for cell in cells]
        return pl.DataFrame(rows, strict=False, infer_schema_length=None).to_struct()
    if all(isinstance(cell, np.ndarray) and cell.dtype.kind in "biuf" for cell in cells):
        flat = pl.Series(np.concatenate(cells, axis=None))
    else:
        flat = to_polars(name, pd.Series([item for cell in cells for item in cell]))
    sizes = np.array([cell.size if isinstance(cell, np.ndarray) else len(cell) for cell in cells])
    if sizes.min() == sizes.max() > 0:
        return flat.reshape((len(cells), int(sizes[0])))
    items = pl.DataFrame({"cell": np.repeat(np.arange(len(cells)), sizes), "item": flat})
    lists = items.group_by("cell", maintain_order=True).agg("item")["item"]
    with_empty = pl.concat([pl.Series([[]], dtype=lists.dtype), lists])
    return with_empty.gather((sizes > 0).cumsum() * (sizes > 0))
