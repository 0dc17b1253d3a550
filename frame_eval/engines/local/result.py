"""Running a query on Polars data, and putting its tables together in order."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from frame_eval.engines.local.cases.data import Data
from frame_eval.engines.local.cases.groups import Groups
from frame_eval.engines.local.cases.tally import Tally
from frame_eval.formula.as_numpy import Array, join
from frame_eval.queries.query import Found, Query


def answer(
    query: Query, frame: pl.DataFrame, windows: bool = False, tally: Tally | None = None
) -> pl.DataFrame:
    """With `tally`, the frame holds its sums in place of the rows."""
    request = query.request
    data = Data(frame, request, query.needs, tally=tally, windows=windows)
    found = list(query.find(data))
    keys, ranks = _keys(query, found)
    group = join(ranks)
    names = pl.Series([model.name for model in request.layout.models])
    model = (
        np.repeat([f.model for f in found], [len(f.group) for f in found])
        if len(names) > 1
        else None
    )
    member = None
    if query.has_class_label:
        member = join([f.class_index for f in found if f.class_index is not None])

    columns = [key.gather(group) for key in keys]
    if request.layout.names_models:
        columns.append(names.gather(np.zeros(len(group), int) if model is None else model))
    if member is not None:
        columns.append(data.classes.gather(member))
    for name, dtype in query.columns.items():
        columns.append(pl.concat([_series(f.columns[name], dtype) for f in found]))

    position = group if model is None else group * len(names) + model
    position = position if member is None else position * len(data.classes) + member
    if (position[1:] < position[:-1]).any():
        order = np.argsort(position, kind="stable")
        columns = [column.gather(order) for column in columns]
    return pl.DataFrame(query.finish(dict(zip(query.schema, columns, strict=True))))


def _keys(query: Query, found: Sequence[Found]) -> tuple[Sequence[pl.Series], list[Array]]:
    """The keys of the groups of all levels, sorted, and where each found row's stands."""
    keys = query.request.keys
    if not keys.has_subtotals:
        return found[0].level.groups.keys, [f.group for f in found]
    levels = [f.level for f in found[: len(keys.levels)]]
    counts = [level.groups.count for level in levels]
    stacked = [pl.concat(parts) for parts in zip(*(v.groups.keys for v in levels), strict=True)]
    ids = pl.Series(np.repeat([keys.grouping_id(level.keys) for level in levels], counts))
    # As in SQL, a set that is listed twice gives its rows twice.
    merged = Groups.of([*stacked, ids, pl.Series(np.repeat(range(len(levels)), counts))], len(ids))
    ranks = np.split(merged.codes.astype(np.int64), np.cumsum(counts)[:-1])
    return merged.keys[:-1], [ranks[i % len(levels)][f.group] for i, f in enumerate(found)]


def _series(values: Array | pl.Series, dtype: pl.DataType) -> pl.Series:
    if isinstance(values, pl.Series):
        return values.cast(dtype)
    return pl.Series(np.ascontiguousarray(values), nan_to_null=True).cast(dtype)
