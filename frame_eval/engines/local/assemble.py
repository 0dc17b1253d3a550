"""Putting the tables of all models and grouping sets together, as one sorted result."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from frame_eval.engines.local.codes import Groups
from frame_eval.engines.local.read.classes import are_chosen
from frame_eval.engines.local.read.data import Data, GroupingSet
from frame_eval.formula.operations import Array, join
from frame_eval.queries.query import Query
from frame_eval.queries.shapes import Procedure

# Two columns of a table that are not the query's: each row's level of `across`, and whether it is
# an average among rows of classes.
LEVEL, IS_AVERAGE = "level of across", "is an average"


class PlacedTable(NamedTuple):
    """One model's table in one grouping set, with each row's group and class."""

    model: int
    grouping: GroupingSet
    group: Array
    class_index: Array | None
    columns: Mapping[str, Array | pl.Series]


def assemble(query: Query, data: Data, tables: Sequence[PlacedTable]) -> list[pl.Series]:
    """The result's columns, named and in order."""
    request = query.request
    if request.layout.only is not None:
        tables = [_of_chosen(table, are_chosen(request.layout, data.classes)) for table in tables]
    keys, ranks = _keys(query, tables)
    position = group = join(ranks)
    columns = [_gather(key, group) for key in keys]
    if query.level_keys:
        level = join([np.asarray(table.columns[LEVEL]) for table in tables])
        place = len(request.keys.columns)
        columns[place:place] = [key[level] for key in data.across.groups.keys]
        position = position * data.across.groups.count + level
    if request.layout.names_models:
        model = np.repeat([table.model for table in tables], [len(table.group) for table in tables])
        columns.append(pl.Series([m.name for m in request.layout.models])[model])
        position = position * len(request.layout.models) + model
    if query.has_class_label:
        member = join([table.class_index for table in tables if table.class_index is not None])
        columns.append(pl.concat([data.classes, data.classes.clear(1)])[member])
        position = position * (len(data.classes) + 1) + member
    for name, dtype, value in query.outputs:
        source = "p_value" if name == "p_adjusted" and value is None else name
        values = _series([table.columns[source] for table in tables], dtype)
        columns.append(values if source == name else adjusted(values, query.adjust))

    if np.count_nonzero(position[1:] < position[:-1]):
        order = pl.Series(np.argsort(position, kind="stable"))
        columns = [column.gather(order) for column in columns]
    if isinstance(query.shape, Procedure):
        columns = list(query.shape.finish(dict(zip(query.schema, columns, strict=True))).values())
    return list(map(pl.Series.alias, columns, query.schema))


def adjusted(p_values: pl.Series, method: str | None) -> pl.Series:
    """P-values, adjusted for how many there are. Nulls are not tests, and do not count."""
    result = p_values.to_numpy(writable=True)
    tested = np.flatnonzero(~np.isnan(result))
    if method == "bh" and len(tested):
        from scipy.stats import false_discovery_control

        result[tested] = false_discovery_control(result[tested])
    elif method == "holm":
        rising = tested[np.argsort(result[tested])]
        result[rising] = np.maximum.accumulate(result[rising] * np.arange(len(rising), 0, -1))
    return pl.Series(result.clip(0, 1), nan_to_null=True)


def _of_chosen(table: PlacedTable, chosen: Array) -> PlacedTable:
    """Without the rows of the classes that `only` leaves out."""
    if table.class_index is None:
        return table
    rows = np.flatnonzero(np.append(chosen, True)[table.class_index])
    columns = {name: values[rows] for name, values in table.columns.items()}
    return table._replace(
        group=table.group[rows], class_index=table.class_index[rows], columns=columns
    )


def _keys(query: Query, tables: Sequence[PlacedTable]) -> tuple[Sequence[pl.Series], list[Array]]:
    """The sorted keys of all grouping sets, and the position there of each table's rows."""
    keys = query.request.keys
    if not keys.has_subtotals:
        return tables[0].grouping.groups.keys, [table.group for table in tables]
    sets = [table.grouping for table in tables[: len(keys.grouping_sets)]]
    counts = [one.groups.count for one in sets]
    stacked = [pl.concat(parts) for parts in zip(*(one.groups.keys for one in sets), strict=True)]
    ids = pl.Series(np.repeat([keys.grouping_id(one.keys) for one in sets], counts))
    # As in SQL, a set that is listed twice gives its rows twice.
    merged = Groups.of([*stacked, ids, pl.Series(np.repeat(range(len(sets)), counts))], len(ids))
    ranks = np.split(merged.codes.astype(np.int64), np.cumsum(counts)[:-1])
    return merged.keys[:-1], [ranks[k % len(sets)][table.group] for k, table in enumerate(tables)]


def _gather(key: pl.Series, rows: Array) -> pl.Series:
    """Most results have one row for each group, and Polars' gather is slow to start."""
    return (
        key
        if len(rows) == len(key) and not np.count_nonzero(rows != np.arange(len(key)))
        else key[rows]
    )


def _series(parts: Sequence[Array | pl.Series], dtype: pl.DataType) -> pl.Series:
    if isinstance(parts[0], pl.Series):
        series = pl.concat(map(pl.Series, parts))
    else:
        values = np.ascontiguousarray(join(parts))  # type: ignore[arg-type]
        has_nulls = bool(np.count_nonzero(np.isnan(values)))
        if dtype == pl.Int64 and not has_nulls:  # Polars' cast is far slower
            values = values.astype(np.int64)
        series = pl.Series(values, nan_to_null=has_nulls)
    # Even a cast that changes nothing is slow enough to show on a small frame.
    return series if series.dtype == dtype else series.cast(dtype)
