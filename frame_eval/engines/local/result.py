"""Running a query on Polars data, and putting its tables together in order."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from frame_eval.engines.local import shapes
from frame_eval.engines.local.adjust import adjusted
from frame_eval.engines.local.bootstrap import Bootstrap
from frame_eval.engines.local.cases.data import Data, Level
from frame_eval.engines.local.cases.groups import Groups
from frame_eval.engines.local.cases.of_classes import are_chosen
from frame_eval.engines.local.cases.problems import Problems
from frame_eval.engines.local.cases.tally import Tally
from frame_eval.engines.local.limits import require_small_result
from frame_eval.formula.as_numpy import Array, join
from frame_eval.queries.local_needs import local_needs
from frame_eval.queries.query import Query
from frame_eval.queries.shapes import Procedure


@dataclass(frozen=True, eq=False)
class Found:
    """One model's table at one level of grouping."""

    model: int
    # Without the group of each row, which a cube would otherwise keep once for every level.
    level: Level
    group: Array
    class_index: Array | None
    columns: Mapping[str, Array | pl.Series]


def each_problem(query: Query, data: Data) -> Iterator[tuple[int, Level, Problems]]:
    for model in query.models:
        pair = [model] if query.baseline is None else [model, query.baseline]
        examples = data.examples(*pair)
        for level in data.levels():
            sides = [
                data.problems(e, m, level, query.every_class)
                for e, m in zip(examples, pair, strict=True)
            ]
            yield model, level, replace(sides[0], baseline=sides[1]) if sides[1:] else sides[0]


def place(query: Query, model: int, level: Level, problems: Problems, table: shapes.Table) -> Found:
    rows, columns = table
    level = Level(level.keys, replace(level.groups, codes=np.empty(0)))
    if not query.has_class_label:
        return Found(model, level, rows, None, columns)
    member = problems.class_of_slot[rows]
    if shapes.IS_AVERAGE in columns:  # these come after the last class
        member = np.where(columns[shapes.IS_AVERAGE], problems.classes, member)
    return Found(model, level, problems.group_of_slot[rows], member, columns)


def tally_for(query: Query) -> Tally | None:
    """The sums that can stand in for the rows, if the query needs nothing more."""
    if query.baseline is not None or query.request.has_counts or any(local_needs(query)):
        return None
    if query.request.cluster is not None:
        return None
    return Tally.of(query.request, query.needs, query.every_term)


def _find(query: Query, data: Data) -> list[Found]:
    if isinstance(query.shape, Procedure):
        return list(query.shape.find(query, data))
    with Bootstrap(len(query.models) * len(query.request.keys.levels)) as bootstrap:
        return [
            place(
                query,
                model,
                level,
                problems,
                shapes.table(query, problems, data, bootstrap),
            )
            for model, level, problems in each_problem(query, data)
        ]


def answer(
    query: Query, frame: pl.DataFrame, windows: bool = False, tally: Tally | None = None
) -> pl.DataFrame:
    """With `tally`, the frame holds its sums in place of the rows."""
    request = query.request
    needs_rows = isinstance(query.shape, Procedure) and not query.shape.reads_counts
    repeat = request.has_counts and (needs_rows or query.is_resampled)
    data = Data(frame, request, query.needs, tally=tally, windows=windows, repeat=repeat)
    require_small_result(query, data)
    found = _find(query, data)
    if request.layout.only is not None:
        found = [_of_chosen(f, are_chosen(request.layout, data.classes)) for f in found]
    keys, ranks = _keys(query, found)
    group = join(ranks)
    names = [model.name for model in request.layout.models]
    model = (
        np.repeat([f.model for f in found], [len(f.group) for f in found])
        if len(names) > 1
        else None
    )
    member = None
    if query.has_class_label:
        member = join([f.class_index for f in found if f.class_index is not None])

    columns = [key.gather(group) for key in keys]
    position = group
    if query.level_keys:
        level = join([np.asarray(f.columns[shapes.LEVEL]) for f in found])
        columns[len(request.keys.columns) : len(request.keys.columns)] = [
            key.gather(level) for key in data.across.groups.keys
        ]
        position = group * data.across.groups.count + level
    if request.layout.names_models:
        own = np.zeros(len(group), int) if model is None else model
        columns.append(pl.Series(names).gather(own))
    if member is not None:
        columns.append(pl.concat([data.classes, data.classes.clear(1)]).gather(member))
    for name, dtype, _ in query.outputs:
        source = "p_value" if name == "p_adjusted" and name not in query.terms else name
        values = pl.concat([_series(f.columns[source], dtype) for f in found])
        columns.append(values if source == name else adjusted(values, query.adjust))

    position = position if model is None else position * len(names) + model
    position = position if member is None else position * (len(data.classes) + 1) + member
    if (position[1:] < position[:-1]).any():
        order = np.argsort(position, kind="stable")
        columns = [column.gather(order) for column in columns]
    result = dict(zip(query.schema, columns, strict=True))
    return pl.DataFrame(
        query.shape.finish(result) if isinstance(query.shape, Procedure) else result
    )


def _of_chosen(found: Found, chosen: Array) -> Found:
    """Without the rows of the classes that `only` leaves out."""
    if found.class_index is None:
        return found
    rows = np.flatnonzero(np.append(chosen, True)[found.class_index])
    columns = {name: values[rows] for name, values in found.columns.items()}
    return Found(found.model, found.level, found.group[rows], found.class_index[rows], columns)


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
    if not isinstance(values, pl.Series):
        if dtype == pl.Int64 and not np.isnan(values).any():  # Polars' cast is far slower
            values = values.astype(np.int64)
        values = pl.Series(np.ascontiguousarray(values), nan_to_null=True)
    # Even a cast that changes nothing is slow enough to show on a small frame.
    return values if values.dtype == dtype else values.cast(dtype)
