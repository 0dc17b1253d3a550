"""Translates the terms of `reading.inputs` to SQL. A dtype of Null means an unknown type."""

from collections.abc import Callable
from typing import Any

import polars as pl
from sqlglot import exp

from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.as_sql import SqlTranslator, edge
from frame_eval.engines.sql.nodes import Node
from frame_eval.engines.sql.source import SQL_TYPES
from frame_eval.engines.sql.table import Table
from frame_eval.formula.term import Rows, Term
from frame_eval.reading import inputs
from frame_eval.reading.examples import is_kept
from frame_eval.request.labels import comparable
from frame_eval.request.request import Request
from frame_eval.request.source import Column

_TYPES = {dtype: exp.DataType.build(name, dialect="duckdb") for name, dtype in SQL_TYPES.items()}


def typed(value: Node, dtype: Any, cast: Callable[[Node, Any], Node] = n.cast) -> Node:
    """The value in the engine's type for a Polars dtype. Rarer types are left as they come."""
    if isinstance(dtype, pl.Enum):
        members = [exp.Literal.string(name) for name in dtype.categories]
        return cast(value, exp.DataType(this=exp.DataType.Type.ENUM, expressions=members))
    if isinstance(dtype, pl.Decimal):
        return cast(value, f"decimal({dtype.precision}, {dtype.scale})")
    sql_type = _TYPES.get(dtype.base_type())
    return value if sql_type is None else cast(value, sql_type)


def raw(column: Column) -> Node:
    return n.column(column.id)


def _is_small_decimal(dtype: Any) -> bool:
    return isinstance(dtype, pl.Decimal) and (dtype.precision or 38) - dtype.scale < 16


def parsed_labels(request: Request) -> dict[Column, str]:
    """The columns that hold labels of unknown type, parsed as numbers once on input."""
    labels = (c for c in request.layout.labels if c.dtype == pl.Null)
    return {c: f"{c.id}_number" for c in labels if inputs.holds_numbers(c, request.pos_label)}


class SqlReader(SqlTranslator):
    def __init__(self, table: Table, request: Request) -> None:
        super().__init__(table, {})
        self._request, self._input = request, table.flush()
        self._parsed = parsed_labels(request)

    def is_float32(self, score: Column) -> Node:
        if score.dtype == pl.Null:
            return self._dialect.has_type(raw(score), self._dialect.float_types[:1])
        return n.TRUE if score.dtype == pl.Float32 else n.FALSE

    def class_label(self, class_value: Node) -> Node:
        """The class that a value of `class_of` stands for."""
        classes = self._request.layout.class_names
        if classes is None:
            return class_value
        return typed(n.pick(class_value, list(map(self._dialect.literal, classes))), classes.dtype)

    def is_chosen(self, class_value: Node) -> Node:
        """Whether `only` chooses the class that a value of `class_of` stands for."""
        only = self._request.layout.only
        return n.TRUE if only is None else n.is_in(class_value, map(self._dialect.literal, only))

    def _translate(self, term: Term) -> Node:
        column = term.value
        match term.op:
            case "flag" | "unit_of" if term.rows is Rows.INPUT:
                return raw(column)
            case "number" if column.dtype == pl.Null:
                return self._dialect.as_number(raw(column))
            case "number":
                return raw(column) if column.dtype == pl.Float64 else n.as_double(raw(column))
            case "exact" if column.dtype == pl.Null:
                is_float = self._dialect.has_type(raw(column), self._dialect.float_types)
                return n.when(n.negated(is_float), self(inputs.number(column)))
            case "exact" if _is_small_decimal(column.dtype):
                # It cannot reach 2^53, and DuckDB would fail to cast that limit to its type.
                return self(inputs.number(column))
            case "exact":
                return raw(column)
            case "text":
                return n.as_text(raw(column))
            case "label":
                return self._label(column)
            case "is_missing":
                return self._is_missing(column)
            case "class_of" if self._may_be_no_class(column):
                return n.when(self(inputs.is_a_class(column)), self._class_of(column))
            case "is_a_class" if self._request.layout.classes is None:
                return self._is_among_labels(column)
            case "min":
                return self._over_all_rows(term)
            case "class_of":
                return self._class_of(column)
            case "is_a_class":
                return n.is_not_null(self._class_of(column))
            case "rounded_as":
                return edge(term.value, self.is_float32(term.args[0].value))
        return super()._translate(term)

    def _label(self, column: Column) -> Node:
        if inputs.holds_text(column, self._request.pos_label):
            return n.as_text(raw(column))
        if column in self._parsed:
            return n.column(self._parsed[column])
        if column.dtype == pl.Null and inputs.holds_numbers(column, self._request.pos_label):
            return self._dialect.number_or_null(raw(column))
        return raw(column)

    def _is_missing(self, column: Column) -> Node:
        is_absent = n.is_null(raw(column))
        if column.dtype == pl.Null and column in self._request.layout.labels:
            may_be_nan, value = inputs.holds_numbers(column, self._request.pos_label), inputs.label
        else:
            may_be_nan, value = column.dtype.is_float() or column.dtype == pl.Null, inputs.number
        if not may_be_nan:
            return is_absent
        return n.any_of(is_absent, self._dialect.is_nan(self(value(column))))

    def _class_of(self, column: Column) -> Node:
        """The class's position where the classes are given, and otherwise the class itself."""
        layout = self._request.layout
        if layout.classes is None:
            is_typed = column.dtype == layout.class_dtype
            return raw(column) if is_typed else typed(raw(column), layout.class_dtype)
        classes, value = comparable(column.dtype, layout.classes), raw(column)
        if classes.dtype == pl.String:
            value = n.as_text(value)
        elif classes.dtype == pl.Float64 or column.dtype == pl.Boolean != classes.dtype:
            value = self(inputs.number(column))
        literals = map(self._dialect.literal, classes)
        return n.case_when((n.eq(value, label), n.integer(k)) for k, label in enumerate(literals))

    def _may_be_no_class(self, column: Column) -> bool:
        """Whether the column holds predictions, which are invalid unless a label has that value."""
        request, layout = self._request, self._request.layout
        is_prediction = column not in (*layout.labels, layout.class_col)
        return request.counts_invalid and layout.classes is None and is_prediction

    def _is_among_labels(self, column: Column) -> Node:
        key = self.table.column_for("answer", self._class_of(column))
        read, flag = self._new_reader(), self.table.ctes.new_column("is_a_class")
        kept = is_kept(self._request, [])
        label = read(inputs.class_of(self._request.layout.labels[0]))
        labels = read.table.select("labels", {key: label}, n.TRUE if kept is None else read(kept))
        distinct = Table(self.table.ctes, labels, [key]).aggregate("seen", {flag: n.count()})
        self.table.join(distinct, [flag], [key])
        return n.is_not_null(n.column(flag))

    def _over_all_rows(self, aggregate: Term) -> Node:
        """A join, since a window over the whole input would put it in one task."""
        totals = self._new_reader().totals("overall", [aggregate])
        self.join(totals, [])
        return totals.nodes()[aggregate]

    def _new_reader(self) -> "SqlReader":
        return SqlReader(Table(self.table.ctes, self._input, []), self._request)
