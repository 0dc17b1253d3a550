"""Writes a query as one SELECT. This is the engine's entry point."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl
from sqlglot import exp

from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql import shapes
from frame_eval.engines.sql.across import level_keys
from frame_eval.engines.sql.as_sql import MODEL
from frame_eval.engines.sql.cases import CLASS_KEY, GROUPING_SET, Frame
from frame_eval.engines.sql.checks import Checks, guarded, share_one_pass
from frame_eval.engines.sql.dialects import DIALECTS, Dialect
from frame_eval.engines.sql.lists import UnpackedLists
from frame_eval.engines.sql.nodes import Node
from frame_eval.engines.sql.table import CteBuilder, Table
from frame_eval.engines.sql.values import SqlReader, parsed_labels
from frame_eval.errors import EvalError
from frame_eval.queries.query import Query, local_needs
from frame_eval.queries.summary import summary_hint
from frame_eval.reading.examples import is_absent, outcome_counts
from frame_eval.request.outcomes import OUTCOME
from frame_eval.request.source import Column


def statement(
    query: Query,
    dialect_name: str,
    table: Sequence[str],
    paths: Mapping[Column, Sequence[str]],
    names: Sequence[str] | None = None,
) -> tuple[CteBuilder, exp.Select]:
    """The CTEs and the final SELECT.

    `table` and `paths` are names in parts. `names` replaces those of the result's columns.
    """
    dialect = DIALECTS[dialect_name]
    dialect.require_distinct(query.schema)
    dialect.require_distinct(path[0] for path in paths.values())
    for what, way_out in local_needs(query):
        raise EvalError(f"{what} does not run on {dialect.title}. {way_out}{summary_hint(query)}")

    ctes = CteBuilder(dialect, reserved=table)
    ctes.uses_numpy = dialect_name == "spark" and _has_intervals(query)
    used = input_rows(dialect, table, paths, parsed_labels(query.request))
    rows = ctes.add("input_rows", used, materialized=dialect.materializes_input)
    if (outcomes := query.request.outcomes) is not None:
        read = SqlReader(Table(ctes, rows, []), query.request)
        halves = [
            {OUTCOME.id: label, outcomes.rows.id: read(count)}
            for label, count in zip((n.TRUE, n.FALSE), outcome_counts(outcomes), strict=True)
        ]
        shared = n.columns(column.id for column in paths)
        rows = ctes.fan_out("outcome_halves", read.table.flush(), shared, halves)
    if (absent := is_absent(query.request)) is not None:
        present = SqlReader(Table(ctes, rows, []), query.request)(~absent)
        rows = ctes.filter("present_rows", rows, present)
    lists = UnpackedLists(Table(ctes, rows, []), query.request)
    query, rows = replace(query, request=lists.request), lists.rows
    frame = Frame(ctes, query, rows, [column.id for column in paths])
    checks = Checks(frame, query.requirements, lists.rules)
    result = shapes.result(query, frame, checks)

    outputs = [_cast(result.values[name], dtype) for name, dtype, _ in query.outputs]
    values = zip(names or query.schema, [*_leading(query, frame), *outputs], strict=True)
    where = n.all_of(result.where, shapes.is_chosen(query, frame))
    last = n.select({}, result.name, where=where)
    last.set("expressions", [exp.Alias(this=v, alias=dialect.identifier(k)) for k, v in values])
    if order := _order(query, frame, result):
        last.set("order", exp.Order(expressions=order))
    if dialect.materializes_input:
        share_one_pass(ctes)
    last = guarded(last, frame)
    ctes.drop_unused_columns(last)
    return ctes, last


def _has_intervals(query: Query) -> bool:
    stems = (name.removesuffix("low") for name in query.schema if name.endswith("low"))
    return any(f"{stem}high" in query.schema for stem in stems)


def input_rows(
    dialect: Dialect,
    table: Sequence[str],
    paths: Mapping[Column, Sequence[str]],
    parsed: Mapping[Column, str],
) -> Node:
    values = {}
    for column, path in paths.items():
        name, *fields = map(dialect.identifier, path)
        value: Node = exp.Column(this=name)
        for field in fields:
            value = exp.Dot(this=exp.Paren(this=value), expression=field)
        values[column.id] = value
        if column in parsed:
            values[parsed[column]] = dialect.number_or_null(value)
    parts = map(dialect.identifier, reversed(table))
    return n.select(values, exp.Table(**dict(zip(("this", "db", "catalog"), parts, strict=False))))


def _leading(query: Query, frame: Frame) -> list[Node]:
    keys, layout = query.request.keys, query.request.layout
    leading = list(map(n.column, [*frame.keys[: len(keys.columns)], *level_keys(query.level_keys)]))
    if keys.has_subtotals:
        leading.append(n.cast(_grouping_id(query, n.column(GROUPING_SET)), "bigint"))
    if layout.names_models:
        names = [frame.ctes.dialect.text(model.name) for model in layout.models]
        leading.append(n.pick(n.column(MODEL), names))
    if query.has_class_label:
        leading.append(frame.reader().class_label(n.column(CLASS_KEY)))
    return leading


def _grouping_id(query: Query, set_number: Node) -> Node:
    keys = query.request.keys
    return n.pick(set_number, [n.integer(keys.grouping_id(one)) for one in keys.grouping_sets])


def _cast(value: Node, dtype: pl.DataType) -> Node:
    """Terms are floats, so cast the columns that are counts or flags."""
    if dtype == pl.Boolean:
        return n.cast(n.cast(value, "int"), "boolean")
    return n.cast(value, "bigint") if dtype == pl.Int64 else value


def _order(query: Query, frame: Frame, result: shapes.Result) -> list[Node]:
    order, declared = [], list(map(frame.ctes.dialect.text, query.request.layout.declared_order))
    keys = [*frame.keys_of(query.by_class), *level_keys(query.level_keys)]
    ascending = [(key, False) for key in sorted(keys, key=lambda key: key in (MODEL, CLASS_KEY))]
    for name, descending in (*ascending, *result.order):
        # Qualified, since the result may have a column of the same name.
        column = n.column(name, result.name)
        if name == GROUPING_SET:
            order.append(n.ordered(_grouping_id(query, column)))
        if declared and name in (CLASS_KEY, *shapes.SIDES):
            places = ((n.eq(column, label), n.integer(k)) for k, label in enumerate(declared))
            order.append(n.ordered(n.case_when(places)))
        order.append(n.ordered(column, descending=descending))
    return order
