"""pandas frames and group-bys. Keys pass as integer codes, and are put back in pandas."""

import copy
from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from frame_eval.engines.local.fork import claim_threads
from frame_eval.engines.local.result import answer
from frame_eval.engines.local.spellings import check_key
from frame_eval.errors import EvalError, unknown
from frame_eval.hosts.host import ALREADY_GROUPED
from frame_eval.hosts.pandas_values import (
    frame_to_polars,
    key_to_polars,
    numbered,
    to_polars,
    with_nulls,
)
from frame_eval.queries.query import Query
from frame_eval.queries.shapes import PerRow
from frame_eval.request.source import Column, telling_values


class PandasFrame:
    is_local = True

    def __init__(self, frame: pd.DataFrame) -> None:
        claim_threads()
        self._frame = frame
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

    def sample(self, column: Column) -> list[Any]:
        return telling_values(self._selected[column])

    def run(self, query: Query) -> pd.DataFrame:
        if isinstance(query.shape, PerRow):
            frame = self._frame.assign()  # a copy, which is lazy where pandas allows
            for new, values in zip(query.outputs, query.shape.compute(self._rows()), strict=True):
                frame[new.name] = _cells(values)
            return frame
        # Polars would read a Series' name, such as "^x$", as a pattern.
        result = [values.alias("") for values in answer(query, self._rows())]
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
        frame.columns = pd.Index(names, tupleize_cols=False)
        return frame

    def collect(self, result: pd.DataFrame) -> pl.DataFrame:
        return frame_to_polars(result)

    def period_starts(self, time: Any, period: str) -> "pd.Index[Any]":
        """When each row's period starts. A `pd.Grouper` fails where clocks change at midnight."""
        times = pd.DatetimeIndex(self._series(time))
        clock = times.tz_localize(None)
        starts = clock.to_period(period).start_time.as_unit(times.unit)
        if period == "h":  # an hour that the clock repeats is two hours
            return (times - (clock - starts)).rename(time)
        earlier = np.ones(len(times), bool)
        return starts.tz_localize(times.tz, earlier, "shift_forward").rename(time)

    def _rows(self) -> pl.DataFrame:
        return pl.DataFrame({column.id: values for column, values in self._selected.items()})

    def _add(self, name: str, values: pl.Series, lookup: Any = None, **traits: bool) -> Column:
        column = Column(name, f"c{len(self._selected)}", values.dtype, lookup, **traits)
        self._selected[column] = values
        return column

    def _series(self, reference: Any) -> "pd.Series[Any]":
        frame = self._frame
        if isinstance(reference, pd.Series):
            return _aligned(reference, frame.index)
        if isinstance(reference, np.ndarray | pd.Index | pd.api.extensions.ExtensionArray):
            if reference.shape != (len(frame),):
                raise EvalError(
                    f"An array of shape {reference.shape} is no column of {len(frame):,} rows."
                    " For several columns, pass a list of their names."
                )
            return pd.Series(reference, index=frame.index)
        if _is_hashable(reference) and reference in frame.columns:
            found: pd.Series[Any] | pd.DataFrame = frame[reference]
            if isinstance(found, pd.DataFrame):
                raise EvalError(
                    f"{reference!r} names {found.shape[1]} columns. Rename or drop the duplicates"
                    " or, under a MultiIndex, give the whole tuple."
                )
            return found.rename(reference)
        levels = [name for name in frame.index.names if name is not None]
        if _is_hashable(reference) and levels.count(reference) > 1:
            raise EvalError(f"{reference!r} names several index levels. Rename them.")
        if _is_hashable(reference) and reference in levels:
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
        name = getattr(grouper, "key", None)
        frame = self._frame[[]] if name is None else self._series(name).to_frame()
        if type(grouper) is pd.Grouper:  # sorting would part the keys from their rows
            grouper = copy.copy(grouper)
            grouper.sort = False
        # Alone, a time grouper would sort the rows; beside another key it leaves them in place.
        beside = np.zeros(len(frame), np.int8)
        try:
            return _keys_of(frame.groupby([grouper, beside], observed=True, dropna=False))[0]
        except (KeyError, TypeError, ValueError) as error:
            raise EvalError(f"pandas cannot group by {grouper!r}: {error}") from None

    def _code(self, values: "pd.Series[Any]") -> Column:
        name = f"key_{len(self._coded)}" if values.name is None else values.name
        try:
            codes, distinct = numbered(values)
        except (TypeError, NotImplementedError) as error:
            raise EvalError(f"The key {name!r} cannot be sorted ({error}). Convert it.") from None
        lookup = partial(key_to_polars, str(name), distinct)
        column = self._add(
            str(name), with_nulls(codes), lookup, is_alphabetical=_is_alphabetical(values)
        )
        self._coded[column] = name, distinct.astype(object) if values.dtype == object else distinct
        return column

    def _to_pandas(self, values: pl.Series) -> Any:
        if values.dtype in self._categories:
            codes = values.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
            return pd.Categorical.from_codes(codes, dtype=self._categories[values.dtype])
        return values.to_numpy(writable=True)


class PandasGroupBy(PandasFrame):
    def __init__(self, grouped: Any) -> None:
        # A lone grouper may sort the rows. Arrays that the user passes follow their first order.
        sorter = _sorter_of(grouped)
        self._first_order = slice(None) if sorter is None else np.argsort(sorter)
        super().__init__(grouped.obj.iloc[self._first_order])
        self._grouped = grouped

    def keys(self, by: list[Any]) -> list[Column]:
        if by:
            raise EvalError(ALREADY_GROUPED)
        keys = [values.iloc[self._first_order] for values in _keys_of(self._grouped)]
        if isinstance(self._grouped.keys, list):
            # In a list, pandas sorts a grouper's keys without their rows. So read them afresh.
            for place, given in enumerate(self._grouped.keys):
                if type(given) is pd.Grouper:
                    keys[place] = self._grouped_by(given)
        return [self._code(values) for values in keys]

    def _rows(self) -> pl.DataFrame:
        rows, given = super()._rows(), self._grouped.keys
        # A lone grouper's `dropna` overrules the group-by's.
        dropna = (given if type(given) is pd.Grouper else self._grouped).dropna
        own = [key.id for key in self._coded if key not in self._keys.values()]
        return rows.drop_nulls(own) if dropna else rows


def _is_alphabetical(values: "pd.Series[Any]") -> bool:
    dtype = values.dtype
    if not isinstance(dtype, pd.CategoricalDtype) or dtype.ordered:
        return False
    return dtype.categories.is_monotonic_increasing


def _sorter_of(grouped: Any) -> Any:
    """Where each row of `grouped.obj` stood in the user's frame; None if they were not sorted."""
    given = grouped.keys
    if type(given) is not pd.Grouper:
        return getattr(grouped._grouper, "indexer", None)
    # A grouper remembers the last order that it made, and the one that it had before its last use.
    last, before = vars(given)["_indexer_deprecated"], vars(given)["_indexer"]
    return None if last is before or len(last) != len(grouped.obj) else last


def _keys_of(grouped: Any) -> "list[pd.Series[Any]]":
    """Each key's value for every row of `grouped.obj`. pandas has no public way to ask."""
    grouper, keys = grouped._grouper, []
    if hasattr(grouper, "binlabels"):  # a lone time grouper, over sorted rows
        return [pd.Series(grouper.binlabels.repeat(np.diff(grouper.bins, prepend=0)))]
    for grouping in grouper.groupings:
        values = grouping.grouping_vector
        if not hasattr(values, "dtype"):  # time bins
            codes, distinct = grouping._codes_and_uniques
            values = _decode(with_nulls(codes), pd.Index(distinct))
        elif grouping._orig_cats is not None:  # grouping prunes and reorders categories
            values = values.set_categories(grouping._orig_cats)
        keys.append(pd.Series(values, dtype=getattr(values, "dtype", None), name=grouping.name))
    return keys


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


def _is_hashable(value: Any) -> bool:
    return bool(pd.api.types.is_hashable(value))
