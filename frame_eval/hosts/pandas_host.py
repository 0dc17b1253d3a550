"""pandas frames and group-bys. Keys reach the engine as integer codes, and are decoded after."""

import copy
import numbers
from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from pandas.api.types import is_list_like, is_scalar

from frame_eval.engines.local.compiler.queries import Program, compile_query
from frame_eval.engines.local.execute import execute
from frame_eval.engines.local.read.columns import Input
from frame_eval.engines.local.spellings import check_key
from frame_eval.errors import EvalError, unknown
from frame_eval.hosts.host import ALREADY_GROUPED
from frame_eval.hosts.pandas_values import (
    frame_to_polars,
    key_to_polars,
    numbered,
    to_polars,
    with_nulls,
    zone_name,
)
from frame_eval.queries.query import Query, require_new_columns
from frame_eval.queries.shapes import PerRow
from frame_eval.request.source import Column, telling_values
from frame_eval.threads import claim_threads

_ARRAYS = (np.ndarray, pd.Index, pd.api.extensions.ExtensionArray)
_LOST = object()
# Typed as a plain bool, since narrowing to Hashable would not suit the methods that take names.
_is_hashable: Callable[[Any], bool] = pd.api.types.is_hashable


class PandasFrame:
    is_local, streams = True, False

    def __init__(self, frame: pd.DataFrame) -> None:
        claim_threads()
        self._frame, self.names = frame, frame.columns
        self._selected: dict[Column, pl.Series] = {}
        # For each key: its name in pandas, and the values that its codes stand for.
        self._coded: dict[Column, tuple[Hashable, pd.Index[Any]]] = {}
        self._keys: dict[Any, Column] = {}
        self._categories: dict[pl.DataType, Any] = {}

    def columns(self, reference: Any) -> list[Column]:
        values = self._series(reference)
        name = "unnamed" if values.name is None else str(values.name)
        column = self._add(name, to_polars(name, values), is_alphabetical=_is_alphabetical(values))
        if isinstance(column.dtype, pl.Enum):
            self._categories[column.dtype] = values.dtype
        return [column]

    def keys(self, by: list[Any]) -> list[Column]:
        return self.levels(by)

    def levels(self, across: list[Any]) -> list[Column]:
        return [self._key(reference) for reference in across]

    def fields(self, column: Column) -> dict[str, Column]:
        fields = self._selected[column].struct.unnest()
        return {field.name: self._add(f"{column.name}.{field.name}", field) for field in fields}

    def is_name(self, reference: Any) -> bool:
        return _is_hashable(reference) and reference in list(self._frame.columns)

    def may_vary(self, name: str) -> bool:
        return self._series(name).nunique(dropna=False) > 1

    def sample(self, column: Column) -> list[Any]:
        return telling_values(self._selected[column])

    def compile(self, query: Query) -> Program:
        return compile_query(query)

    def run(self, program: Program) -> pd.DataFrame:
        query = program.query
        if isinstance(query.shape, PerRow):
            frame, found = self._frame, query.shape.compute(self._rows())
            if query.shape.picks_rows:
                require_new_columns(query, frame.columns)
                frame, found = frame.take(found[0].to_numpy()), found[1:]
            frame = frame.assign()  # a copy, which is lazy where pandas allows
            for new, values in zip(query.outputs, found, strict=True):
                frame[new.name] = _cells(values)
            return frame
        # Polars would read a Series' name, such as "^x$", as a pattern.
        result = [values.alias("") for values in execute(program, self._rows())]
        keys = query.keys
        for key in keys:
            distinct = self._coded[key][1]
            if distinct.dtype.kind in "OU":
                check_key(key.name, distinct.tolist())
        columns = [
            _decode(codes, self._coded[key][1]) for key, codes in zip(keys, result, strict=False)
        ]
        columns += [self._to_pandas(values) for values in result[len(keys) :]]
        frame = pd.DataFrame(dict(enumerate(columns)), copy=False)
        names = [self._coded[key][0] for key in keys] + list(query.schema)[len(keys) :]
        frame.columns = _column_index(*names).view()
        return frame

    def collect(self, result: pd.DataFrame) -> pl.DataFrame:
        return frame_to_polars(result)

    def period_starts(self, time: Any, period: str) -> "pd.Index[Any]":
        """When each row's period starts. A `pd.Grouper` fails where clocks change at midnight."""
        times = pd.DatetimeIndex(self._series(time))
        clock = times.tz_localize(None)
        starts = clock.to_period(period).start_time.as_unit(times.unit)
        if period == "h":  # an hour that the clock repeats is two hours
            zoned = times - (clock - starts)
        else:
            zoned = starts.tz_localize(times.tz, np.ones(len(times), bool), "shift_forward")
        # Where Polars could only show UTC, the column's own clock is kept without its zone.
        return (zoned if times.tz and zone_name(zoned) else starts).rename(time)

    def _rows(self) -> Input:
        columns = {column.id: values.alias(column.id) for column, values in self._selected.items()}
        keys = {
            key.id: partial(key_to_polars, key.name, distinct)
            for key, (_, distinct) in self._coded.items()
        }
        return Input(columns, keys)

    def _add(self, name: str, values: pl.Series, **traits: bool) -> Column:
        column = Column(name, f"c{len(self._selected)}", values.dtype, **traits)
        self._selected[column] = values
        return column

    def _series(self, reference: Any) -> "pd.Series[Any]":
        frame = self._frame
        if isinstance(reference, pd.Series):
            return _aligned(reference, frame.index)
        if isinstance(reference, _ARRAYS):
            if reference.shape != (len(frame),):
                raise EvalError(
                    f"An array of shape {reference.shape} is no column of {len(frame):,} rows."
                    " For several columns, pass a list of their names."
                )
            return pd.Series(reference, index=frame.index)
        if _is_hashable(reference) and reference in frame.columns:
            column: pd.Series[Any] | pd.DataFrame = frame[reference]
            if isinstance(column, pd.DataFrame):
                raise EvalError(
                    f"{reference!r} names {column.shape[1]} columns. Rename or drop the duplicates"
                    " or, under a MultiIndex, give the whole tuple."
                )
            return column if type(column.name) is str else column.rename(reference)
        levels = [name for name in frame.index.names if name is not None]
        if _is_hashable(reference) and reference in levels:
            if levels.count(reference) > 1:
                raise EvalError(f"{reference!r} names several index levels. Rename them.")
            return pd.Series(frame.index.get_level_values(reference), index=frame.index)
        raise unknown("column", reference, [*frame.columns, *levels])

    def _key(self, reference: Any) -> Column:
        identity = reference if _is_hashable(reference) else ("object", id(reference))
        if identity not in self._keys:
            is_grouper = isinstance(reference, pd.Grouper) or callable(reference)
            values = self._grouped_by(reference) if is_grouper else self._series(reference)
            self._keys[identity] = self._code(values)
        return self._keys[identity]

    def _grouped_by(self, grouper: Any) -> "pd.Series[Any]":
        """Each row's key under a `pd.Grouper`, or under a function of the index."""
        index = self._frame.index
        named = None if getattr(grouper, "key", None) is None else self._series(grouper.key)
        try:
            if callable(grouper):
                return _as_series(index.map(grouper))
            values = _as_series(_level(index, grouper.level) if named is None else named)
            return values if grouper.freq is None else _time_bins(values, grouper)
        except (IndexError, KeyError, TypeError, ValueError) as error:
            raise EvalError(f"pandas cannot group by {grouper!r}: {error}") from None

    def _code(self, values: "pd.Series[Any]") -> Column:
        name = f"key_{len(self._coded)}" if values.name is None else values.name
        try:
            codes, distinct = numbered(values)
        except (TypeError, NotImplementedError) as error:
            raise EvalError(f"The key {name!r} cannot be sorted ({error}). Convert it.") from None
        column = self._add(str(name), with_nulls(codes), is_alphabetical=_is_alphabetical(values))
        self._coded[column] = name, distinct.astype(object) if values.dtype == object else distinct
        return column

    def _to_pandas(self, values: pl.Series) -> Any:
        if values.dtype in self._categories:
            codes = values.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
            return pd.Categorical.from_codes(codes, dtype=self._categories[values.dtype])
        return values.to_numpy(writable=True)


class PandasGroupBy(PandasFrame):
    def __init__(self, grouped: Any) -> None:
        # A single pd.Grouper may sort the rows, while users' arrays follow the original order.
        sorter = _sorter_of(grouped)
        self._has_lost_order = sorter is _LOST
        self._first_order = np.argsort(sorter) if isinstance(sorter, np.ndarray) else slice(None)
        super().__init__(grouped.obj.iloc[self._first_order])
        self._grouped = grouped

    def keys(self, by: list[Any]) -> list[Column]:
        if by:
            raise EvalError(ALREADY_GROUPED)
        return [self._code(values.iloc[self._first_order]) for values in _keys_of(self._grouped)]

    def _series(self, reference: Any) -> "pd.Series[Any]":
        if self._has_lost_order and isinstance(reference, _ARRAYS):
            raise EvalError(
                "This group-by's pd.Grouper sorts the rows and has been used again since, so an"
                " array cannot be matched to them. Pass a column's name, or group again."
            )
        return super()._series(reference)

    def _rows(self) -> Input:
        rows, grouper = super()._rows(), self._grouped.keys
        # A single pd.Grouper's `dropna` overrides the group-by's.
        dropna = (grouper if type(grouper) is pd.Grouper else self._grouped).dropna
        group_keys = [key.id for key in self._coded if key not in self._keys.values()]
        return Input(rows.frame().drop_nulls(group_keys).to_dict(), rows.keys) if dropna else rows


@lru_cache(maxsize=256, typed=True)  # making it takes a tenth of a call on a small frame
def _column_index(*names: Hashable) -> "pd.Index[Any]":
    return pd.Index(names, tupleize_cols=False)


def _is_alphabetical(values: "pd.Series[Any]") -> bool:
    dtype = values.dtype
    if not isinstance(dtype, pd.CategoricalDtype) or dtype.ordered:
        return False
    return dtype.categories.is_monotonic_increasing


def _sorter_of(grouped: Any) -> Any:
    """Where each row of `grouped.obj` stood in the user's frame; None if they were not sorted.

    pandas has no public way to ask, and the answer may be `_LOST`.
    """
    grouper = grouped.keys
    if not isinstance(grouper, pd.Grouper):
        return None
    if type(grouper) is not pd.Grouper:
        return grouped._grouper.indexer
    # A grouper remembers the last order that it made, and the one that it had before its last use.
    last, before = vars(grouper)["_indexer_deprecated"], vars(grouper)["_indexer"]
    if last is before:
        return None
    # The sort is stable, so this frame's own order rises within each of its groups.
    group = grouped.ngroup().fillna(-1).to_numpy()
    for order in (last, before):
        if order is None:
            return None
        if len(order) == len(group) and (np.diff(order) > 0)[np.diff(group) == 0].all():
            return order
    return _LOST


def _keys_of(grouped: Any) -> "list[pd.Series[Any]]":
    """Each key's value for every row of `grouped.obj`, from the arguments of `groupby`."""
    frame, index = PandasFrame(grouped.obj), grouped.obj.index
    keys = grouped.keys if isinstance(grouped.keys, list) else [grouped.keys]
    if grouped.level is not None:
        levels = grouped.level if is_list_like(grouped.level) else [grouped.level]
        indexes = [_level(index, level) for level in levels]
        if grouped.keys is not None and index.nlevels > 1:  # they map the levels' values
            indexes = [level.map(key) for level, key in zip(cycle(indexes), keys, strict=False)]
        return list(map(_as_series, indexes))

    def values_of(key: Any) -> Any:
        if isinstance(key, pd.Grouper) or callable(key):
            return frame._grouped_by(key)
        if isinstance(key, dict):
            return index.map(key.get)
        if isinstance(key, pd.Series):
            return key if key.index.equals(index) else key.reindex(index)
        if isinstance(key, list | range):
            are_numbers = all(issubclass(kind, numbers.Real) for kind in set(map(type, key)))
            return np.array(key) if are_numbers else np.fromiter(key, object)
        if not _is_hashable(key):
            return key
        if key in grouped.obj.columns:
            return frame._series(key)
        return index.get_level_values(key)

    def is_value(key: Any) -> bool:
        is_name = _is_hashable(key) and (key in grouped.obj.columns or key in index.names)
        return not is_name and (is_scalar(key) or isinstance(key, tuple))

    # A list may also hold one key's value for each row.
    return [_as_series(values_of(key)) for key in ([keys] if any(map(is_value, keys)) else keys)]


def _level(index: "pd.Index[Any]", level: Any) -> "pd.Index[Any]":
    return index if level is None else index.get_level_values(level)


def _time_bins(times: "pd.Series[Any]", grouper: Any) -> "pd.Series[Any]":
    """The label of each time's bin."""
    ordered = times.reset_index(drop=True).dropna().sort_values(kind="stable")
    grouper = copy.copy(grouper)
    grouper.key = grouper.level = None
    sizes = ordered.set_axis(pd.Index(ordered)).groupby(grouper).size()
    codes = np.full(len(times), -1)
    codes[ordered.index] = np.repeat(np.arange(len(sizes)), sizes)
    return pd.Series(_decode(with_nulls(codes), sizes.index), name=times.name)


def _as_series(values: Any) -> "pd.Series[Any]":
    return pd.Series(values, dtype=getattr(values, "dtype", None), copy=False)


def _decode(codes: pl.Series, distinct: "pd.Index[Any]") -> "pd.Series[Any]":
    values: Any = distinct.array
    if codes.has_nulls() and isinstance(distinct.dtype, np.dtype) and distinct.dtype.kind in "biu":
        values = pd.array(distinct.to_numpy())  # nullable, where NumPy's type would turn to floats
    taken = values.take(codes.fill_null(-1).to_numpy(), allow_fill=True)
    return pd.Series(taken, dtype=object if distinct.dtype == object else None)


def _cells(values: pl.Series) -> Any:
    """A list or a struct becomes a Python list or dict in each cell."""
    if values.dtype.is_nested():
        return np.fromiter(values.to_list(), object, len(values))
    return values.to_numpy(writable=True)


def _aligned(values: "pd.Series[Any]", index: "pd.Index[Any]") -> "pd.Series[Any]":
    if values.index.equals(index):
        return values
    if values.index.is_unique and index.is_unique and index.isin(values.index).all():
        return values.reindex(index)
    raise EvalError(
        f"The index of the Series {values.name!r} does not match the frame's. Align it first, or"
        " pass its .to_numpy() to go by position."
    )
