"""The executor: running a program on the rows of a frame, now or as a step of a Polars plan."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from frame_eval.engines.local import shapes
from frame_eval.engines.local.bootstrap import Bootstrap
from frame_eval.engines.local.codes import Groups
from frame_eval.engines.local.compiler.queries import Program
from frame_eval.engines.local.problems import MAX_CELLS, Problems, require_few_cells
from frame_eval.engines.local.read.classes import are_chosen
from frame_eval.engines.local.read.columns import Input
from frame_eval.engines.local.read.data import Data, GroupingSet, unroll
from frame_eval.engines.local.shapes import IS_AVERAGE, LEVEL
from frame_eval.engines.local.spellings import check_key_column
from frame_eval.formula.operations import Array, join
from frame_eval.queries.query import Query
from frame_eval.queries.shapes import Combined, PerCell, PerThreshold, Procedure
from frame_eval.request.layout import Kind
from frame_eval.threads import claim_threads

# A cell of a confusion table takes about half the memory of the others.
MAX_CONFUSION_CELLS = 20_000_000


class PlacedTable(NamedTuple):
    """One model's table in one grouping set, with each row's group and class."""

    model: int
    grouping: GroupingSet
    group: Array
    class_index: Array | None
    columns: Mapping[str, Array | pl.Series]


def execute(program: Program, rows: Input, groups: Groups | None = None) -> list[pl.Series]:
    """The columns of the result. `groups` are those that a host has formed itself."""
    query, tables = program.query, []
    if isinstance(query.shape, Combined):
        return query.shape.combine([execute(part, rows, groups) for part in program.parts])
    data = Data(program.preparation, rows, groups)
    _require_small_result(query, data)
    steps = len(program.models) * len(query.request.keys.grouping_sets)
    with Bootstrap(steps, has_counts=query.request.has_counts) as bootstrap:
        for model, reader, plan in program.models:
            examples, *baseline = reader.read(data.rows, data.classes)
            for grouping in data.grouping_sets():
                problems = data.problems(examples, grouping, query.every_class)
                if baseline:
                    problems.baseline = data.problems(baseline[0], grouping, query.every_class)
                table = shapes.table(query, plan, problems, data, bootstrap)
                tables.append(_placed(query, model, grouping, problems, table))
    return assemble(query, data, tables)


def execute_on_polars(
    program: Program, rows: Input | pl.DataFrame, *, windows: bool = False
) -> pl.DataFrame:
    """With `windows`, each row of the frame is a whole group, and holds its rows in lists."""
    query, groups = program.query, None
    if isinstance(rows, pl.DataFrame):
        keys = query.request.keys.columns
        rows, groups = unroll(rows, keys) if windows else (Input(rows.to_dict()), None)
    columns = execute(program, rows, groups)
    for place, key in query.text_keys.items():
        check_key_column(key.name, columns[place])
    # From a list, Polars would rename a column whose name is empty.
    return pl.DataFrame({c.name: c for c in columns} if "" in query.schema else columns)


def execute_lazily(program: Program, rows: pl.LazyFrame, *, windows: bool = False) -> pl.LazyFrame:
    """`rows` holds the request's columns, named by their ids."""
    reduced = program.partial.plan(rows) if program.partial else rows
    return as_step(
        reduced,
        lambda frame: execute_on_polars(program, frame, windows=windows),
        program.query.schema,
    )


def as_step(
    rows: pl.LazyFrame, function: Callable[[pl.DataFrame], pl.DataFrame], schema: Mapping[str, Any]
) -> pl.LazyFrame:
    """The function of all the rows, which runs when the plan does."""

    def step(frame: pl.DataFrame) -> pl.DataFrame:
        claim_threads()
        return function(frame)

    return rows.map_batches(
        step,
        schema=schema,
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )


def _placed(
    query: Query, model: int, grouping: GroupingSet, problems: Problems, table: shapes.Table
) -> PlacedTable:
    slots, columns = table
    if query.request.keys.has_subtotals:  # a cube would keep each row's group once for every set
        grouping = GroupingSet(grouping.keys, replace(grouping.groups, codes=np.empty(0)))
    if not query.has_class_label:
        return PlacedTable(model, grouping, slots, None, columns)
    member = problems.class_of_slot[slots]
    if IS_AVERAGE in columns:  # these come after the last class
        member = np.where(columns[IS_AVERAGE], problems.classes, member)
    return PlacedTable(model, grouping, problems.group_of_slot[slots], member, columns)


def _require_small_result(query: Query, data: Data) -> None:
    """Refuse a result too large for memory. All models and subtotals share the one limit."""
    layout, shape, limit = query.request.layout, query.shape, MAX_CELLS
    classes = [] if layout.kind is Kind.BINARY else [(len(data.classes), "classes")]
    # With a column for each class, the input is already as large as groups x classes.
    names_classes = layout.kind is Kind.LONG or (
        layout.kind is Kind.SINGLE_LABEL and layout.predicted
    )
    if isinstance(shape, PerThreshold) and shape.thresholds is not None:
        factors = [*classes, (len(shape.thresholds), "thresholds")]
    elif isinstance(shape, PerCell) and shape.cells is None:
        factors, limit = [*classes, *classes], MAX_CONFUSION_CELLS
    elif isinstance(shape, PerCell) and names_classes:
        factors, limit = [*classes, (4, "outcomes")], MAX_CONFUSION_CELLS
    elif names_classes and query.every_class and query.by_class:
        factors = classes
    else:
        return
    require_few_cells(
        [(len(query.models), "models"), (_count_groups(data), "groups"), *factors], limit
    )


def _count_groups(data: Data) -> int:
    """The number of groups, subtotals included. It is found from the keys, without the rows."""
    keys, groups = data.request.keys, replace(data.groups, codes=np.empty(0, int))
    return sum(
        groups.coarsened([k in grouping_set for k in keys.columns]).count
        for grouping_set in keys.grouping_sets
    )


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
    columns = list(map(pl.Series.alias, columns, query.schema))
    for name, dtype, value in query.outputs:
        source = "p_value" if name == "p_adjusted" and value is None else name
        values = _series(name, [table.columns[source] for table in tables], dtype)
        columns.append(values if source == name else adjusted(values, query.adjust).alias(name))

    if np.count_nonzero(position[1:] < position[:-1]):
        order = np.argsort(position, kind="stable")
        columns = [column[order] for column in columns]
    if isinstance(query.shape, Procedure):
        finished = query.shape.finish(dict(zip(query.schema, columns, strict=True)))
        return list(map(pl.Series.alias, finished.values(), query.schema))
    return columns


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


def _series(name: str, parts: Sequence[Any], dtype: Any) -> pl.Series:
    """The parts are arrays, or all Series. Polars' casts are slow enough to show on few rows."""
    if isinstance(parts[0], pl.Series):
        return pl.Series(name, pl.concat(parts)).cast(dtype)
    values = join(parts)
    has_nulls = bool(np.count_nonzero(values != values))
    if dtype is pl.Int64 and not has_nulls:
        return pl.Series(name, values.astype(np.int64))
    series = pl.Series(name, values, nan_to_null=has_nulls)
    return series if dtype is pl.Float64 and values.dtype == float else series.cast(dtype)
