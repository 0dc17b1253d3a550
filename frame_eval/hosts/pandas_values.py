"""pandas columns as Polars Series and back, without pyarrow."""

import numbers
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from frame_eval.errors import EvalError, listing
from frame_eval.request.labels import plain

_CONTAINERS = (list, tuple, set, frozenset, np.ndarray, dict)


def to_polars(name: str, values: "pd.Series[Any] | pd.Index[Any]") -> pl.Series:
    dtype: Any = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = to_polars(name, dtype.categories)
        if categories.dtype == pl.String and categories.is_unique().all():
            categories = categories.cast(pl.Enum(categories))
        return categories.gather(with_nulls(pd.Categorical(values).codes))
    if isinstance(dtype, pd.SparseDtype):
        return to_polars(name, pd.Series(np.asarray(values)))
    if dtype.kind in "biuf":
        return _numbers(values)
    if dtype.kind in "mM" and not isinstance(dtype, pd.ArrowDtype):
        return _times(pd.Index(values))
    present = values.dropna()
    if len(present) and isinstance(present.array[0], _CONTAINERS):
        cells = _containers(name, present.to_numpy(object).tolist())
        has_cell = ~np.asarray(values.isna())
        return (
            cells if has_cell.all() else cells.gather(with_nulls(has_cell.cumsum() * has_cell - 1))
        )
    codes, distinct = pd.factorize(values)
    return _scalars(name, [plain(value) for value in distinct], dtype).gather(with_nulls(codes))


def key_to_polars(name: str, values: "pd.Series[Any] | pd.Index[Any]") -> pl.Series:
    """As `to_polars`, but values of mixed types become text: keys are only told apart."""
    try:
        return to_polars(name, values)
    except EvalError:
        return to_polars(name, values.map(str, na_action="ignore"))


def frame_to_polars(frame: pd.DataFrame) -> pl.DataFrame:
    """A small table. NaN is pandas' null."""
    columns = {str(name): key_to_polars(str(name), values) for name, values in frame.items()}
    return pl.DataFrame(
        {n: v.fill_nan(None) if v.dtype.is_float() else v for n, v in columns.items()}
    )


def with_nulls(codes: Any) -> pl.Series:
    """Codes in which -1 stands for null."""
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
    return series.dt.replace_time_zone("UTC") if is_zoned else series


def _scalars(name: str, distinct: list[Any], dtype: Any) -> pl.Series:
    if not distinct:
        return pl.Series(dtype=pl.String if isinstance(dtype, pd.StringDtype) else pl.Null)
    examples = {numbers.Number if isinstance(v, numbers.Number) else type(v): v for v in distinct}
    if len(examples) > 1:
        raise EvalError(
            f"{name!r} mixes types, such as {listing(examples.values())}. Convert it to one type."
        )
    if isinstance(distinct[0], pd.Interval | pd.Period):
        return pl.Series([str(value) for value in distinct])
    return pl.Series(distinct, strict=False)


def _containers(name: str, cells: list[Any]) -> pl.Series:
    if strays := [cell for cell in cells if not isinstance(cell, _CONTAINERS)]:
        raise EvalError(f"{name!r} mixes lists with single values, such as {strays[0]!r}.")
    if isinstance(cells[0], dict):
        return pl.DataFrame(
            [{str(k): v for k, v in c.items()} for c in cells],
            strict=False,
            infer_schema_length=None,
        ).to_struct()
    if all(isinstance(cell, np.ndarray) and cell.dtype.kind in "biuf" for cell in cells):
        flat = pl.Series(np.concatenate(cells, axis=None))
    else:
        flat = to_polars(name, pd.Series([item for cell in cells for item in cell]))
    sizes = np.array([cell.size if isinstance(cell, np.ndarray) else len(cell) for cell in cells])
    if sizes.min() == sizes.max() > 0:
        return flat.reshape((len(cells), int(sizes[0])))
    owned = pl.DataFrame({"cell": np.repeat(np.arange(len(cells)), sizes), "item": flat})
    lists = owned.group_by("cell", maintain_order=True).agg("item")["item"]
    with_empty = pl.concat([pl.Series([[]], dtype=lists.dtype), lists])
    return with_empty.gather((sizes > 0).cumsum() * (sizes > 0))
