"""A query as the text of one SELECT."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl
from sqlglot import exp

from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql import results
from frame_eval.engines.sql.cases import CLASS, LEVEL, MODEL, Frame
from frame_eval.engines.sql.checks import Checks
from frame_eval.engines.sql.dialects import DIALECTS, Dialect
from frame_eval.engines.sql.nodes import Node
from frame_eval.engines.sql.refusals import refuse, require_supported
from frame_eval.engines.sql.table import Script
from frame_eval.queries.calibration import Calibration
from frame_eval.queries.confusion import Confusion
from frame_eval.queries.curves import Curve
from frame_eval.queries.query import Query
from frame_eval.queries.summary import Summary
from frame_eval.request.source import Column

# By exact type: a subclass adds columns that these know nothing of.
_RESULTS: dict[type[Query], Callable[[Any, Frame, Checks], results.Result]] = {
    Summary: results.summary,
    Curve: results.curve,
    Calibration: results.calibration,
    Confusion: results.confusion,
}


def statement(
    query: Query,
    dialect_name: str,
    table: Sequence[str],
    paths: Mapping[Column, Sequence[str]],
    names: Sequence[str] | None = None,
) -> str:
    dialect = DIALECTS[dialect_name]
    if type(query) not in _RESULTS:
        refuse(getattr(query, "method", type(query).__name__), dialect)
    require_supported(query, dialect)

    script = Script(dialect, reserved=table)
    used = _input(dialect, table, paths)
    rows = script.step("input_rows", used, materialized=dialect.materializes_input)
    frame = Frame(script, query.request, rows)
    checks = Checks(frame, query.needs)
    # The checks filter both ends. An optimiser may skip the last filter when no row reaches it,
    # and the first when it can count the result's rows without reading any.
    frame.admit(checks.passed)
    result = _RESULTS[type(query)](query, frame, checks)

    own = [_cast(result.values[name], dtype) for name, dtype in query.columns.items()]
    values = zip(names or query.schema, [*_leading(query, frame), *own], strict=True)
    last = n.select({}, result.name, where=n.all_of(result.where, checks.passed))
    last.set("expressions", [exp.Alias(this=v, alias=dialect.identifier(k)) for k, v in values])
    if order := _order(query, frame, result):
        last.set("order", exp.Order(expressions=order))
    return script.write(last)


def _input(dialect: Dialect, table: Sequence[str], paths: Mapping[Column, Sequence[str]]) -> Node:
    values = {}
    for column, path in paths.items():
        name, *fields = map(dialect.identifier, path)
        value: Node = exp.Column(this=name)
        for field in fields:
            value = exp.Dot(this=exp.Paren(this=value), expression=field)
        values[column.id] = value
    parts = map(dialect.identifier, reversed(table))
    return n.select(values, exp.Table(**dict(zip(("this", "db", "catalog"), parts, strict=False))))


def _leading(query: Query, frame: Frame) -> list[Node]:
    keys, layout = query.request.keys, query.request.layout
    leading = list(map(n.column, frame.keys[: len(keys.columns)]))
    if keys.has_subtotals:
        leading.append(n.cast(_grouping_id(query, n.column(LEVEL)), "bigint"))
    if layout.names_models:
        names = [frame.script.dialect.text(model.name) for model in layout.models]
        leading.append(n.pick(n.column(MODEL), names))
    if query.has_class_label:
        leading.append(frame.read.class_label(n.column(CLASS)))
    return leading


def _grouping_id(query: Query, level_number: Node) -> Node:
    keys = query.request.keys
    return n.pick(level_number, [n.integer(keys.grouping_id(level)) for level in keys.levels])


def _cast(value: Node, dtype: pl.DataType) -> Node:
    """Terms are floats, and some columns are counts."""
    return n.cast(value, "bigint") if dtype == pl.Int64 else value


def _order(query: Query, frame: Frame, result: results.Result) -> list[Node]:
    order = []
    rising = [(key, False) for key in (*frame.keys, *[CLASS] * query.has_class_label)]
    for name, falling in (*rising, *result.order):
        # Named with its table, since the result may have a column of the same name.
        column = n.column(name, result.name)
        if name == LEVEL:
            order.append(n.ordered(_grouping_id(query, column)))
        order.append(n.ordered(column, falling=falling))
    return order
