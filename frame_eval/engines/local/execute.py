"""The executor: running a program on the rows of a frame, now or as a step of a Polars plan."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from frame_eval.engines.local import shapes
from frame_eval.engines.local.assemble import IS_AVERAGE, PlacedTable, assemble
from frame_eval.engines.local.bootstrap import Bootstrap
from frame_eval.engines.local.codes import Groups
from frame_eval.engines.local.compiler.queries import Program
from frame_eval.engines.local.problems import MAX_CELLS, Problems, require_few_cells
from frame_eval.engines.local.read.columns import Input
from frame_eval.engines.local.read.data import Data, GroupingSet, unroll
from frame_eval.engines.local.spellings import check_keys
from frame_eval.queries.query import Query
from frame_eval.queries.shapes import PerCell, PerThreshold
from frame_eval.request.layout import Kind
from frame_eval.threads import claim_threads

# A cell of a confusion table takes about half the memory of the others.
MAX_CONFUSION_CELLS = 20_000_000


def execute(program: Program, rows: Input, groups: Groups | None = None) -> list[pl.Series]:
    """The columns of the result. `groups` are those that a host has formed itself."""
    query, tables = program.query, []
    data = Data(program.preparation, rows, groups)
    _require_small_result(query, data)
    with Bootstrap(len(program.models) * len(query.request.keys.grouping_sets)) as bootstrap:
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
    groups = None
    if isinstance(rows, pl.DataFrame):
        rows, groups = (
            unroll(rows, program.query.request.keys.columns)
            if windows
            else (Input(rows.to_dict()), None)
        )
    return check_keys(program.query.keys, pl.DataFrame(execute(program, rows, groups)))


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
