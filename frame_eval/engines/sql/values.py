"""Reading users' columns as labels and numbers. A dtype of Null may be any type at all."""

import numbers
from collections.abc import Callable, Iterable
from typing import Any

import polars as pl
from sqlglot import exp

from frame_eval.engines.local.cases.audit import required_columns
from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.dialects import Dialect
from frame_eval.engines.sql.nodes import Node
from frame_eval.request.layout import Model
from frame_eval.request.request import Request
from frame_eval.request.source import TEXT, Column, is_number

_TYPES: dict[Any, str] = {
    pl.Boolean: "boolean",
    pl.Int8: "tinyint",
    pl.Int16: "smallint",
    pl.Int32: "int",
    pl.Int64: "bigint",
    pl.Int128: "int128",
    pl.UInt8: "utinyint",
    pl.UInt16: "usmallint",
    pl.UInt32: "uint",
    pl.UInt64: "ubigint",
    pl.Float32: "float",
    pl.Float64: "double",
    pl.String: "text",
    pl.Date: "date",
}


def typed(value: Node, dtype: Any, cast: Callable[[Node, Any], Node] = n.cast) -> Node:
    """The value in the engine's type for a Polars dtype. Rarer types are left as they come."""
    if isinstance(dtype, pl.Enum):
        members = [exp.Literal.string(member) for member in dtype.categories]
        return cast(value, exp.DataType(this=exp.DataType.Type.ENUM, expressions=members))
    if isinstance(dtype, pl.Decimal):
        return cast(value, f"decimal({dtype.precision}, {dtype.scale})")
    name = _TYPES.get(dtype.base_type())
    return value if name is None else cast(value, name)


def raw(column: Column) -> Node:
    return n.column(column.id)


def as_number(column: Column) -> Node:
    return raw(column) if column.dtype == pl.Float64 else n.as_double(raw(column))


class Reader:
    def __init__(self, request: Request, dialect: Dialect) -> None:
        self._request, self._dialect = request, dialect
        positive = 1 if request.pos_label is None else request.pos_label
        self.positive = int(positive) if isinstance(positive, bool) else positive

    def holds_numbers(self, label: Column) -> bool:
        """For a label of unknown type, `pos_label` tells."""
        if label.dtype == pl.Null:
            return isinstance(self.positive, numbers.Number)
        return is_number(label.dtype)

    def holds_text(self, label: Column) -> bool:
        return label.is_text or (label.dtype == pl.Null and isinstance(self.positive, str))

    def as_label(self, label: Column) -> Node:
        """The labels in a type that compares with `pos_label`."""
        if self.holds_text(label):
            return n.as_text(raw(label))
        if label.dtype == pl.Null and self.holds_numbers(label):
            return self._dialect.number_or_null(raw(label))
        return raw(label)

    def is_positive(self, label: Column) -> Node:
        if label.dtype == pl.Boolean:
            return raw(label) if self.positive else n.negated(raw(label))
        return n.eq(self.as_label(label), self._dialect.literal(self.positive))

    def is_missing(self, column: Column) -> Node:
        if column.dtype == pl.Null and column in self._request.layout.labels:
            number = self.as_label(column) if self.holds_numbers(column) else None
        else:
            number = (
                as_number(column) if column.dtype.is_float() or column.dtype == pl.Null else None
            )
        absent = n.is_null(raw(column))
        return absent if number is None else n.any_of(absent, self._dialect.is_nan(number))

    def is_kept(self, model: Model) -> Node:
        if not self._request.drops_missing:
            return n.TRUE
        required = required_columns(self._request, [model])
        return n.negated(n.any_of(*map(self.is_missing, required)))

    def is_float32(self, score: Column) -> Node:
        if score.dtype == pl.Null:
            return self.has_type(score, self._dialect.float_types[:1])
        return n.TRUE if score.dtype == pl.Float32 else n.FALSE

    def has_type(self, column: Column, names: Iterable[str]) -> Node:
        return n.among(self._dialect.type_of(raw(column)), map(self._dialect.text, names))

    def as_class(self, column: Column) -> Node:
        """The class's position where the classes are given, and otherwise the class itself."""
        classes, dtype = self._request.layout.classes, self._request.layout.class_dtype
        if classes is None:
            return raw(column) if column.dtype == dtype else typed(raw(column), dtype)
        if column.dtype.is_float() and isinstance(classes.dtype, TEXT):
            value, classes = as_number(column), classes.cast(pl.Float64, strict=False)
        elif column.dtype.is_numeric() and classes.dtype.is_numeric():
            value = raw(column)
        elif is_number(column.dtype) and is_number(classes.dtype):
            value, classes = as_number(column), classes.cast(pl.Float64)
        else:
            value, classes = n.as_text(raw(column)), classes.cast(pl.String)
        literals = map(self._dialect.literal, classes)
        return n.first_of((n.eq(value, label), n.integer(k)) for k, label in enumerate(literals))

    def class_label(self, member: Node) -> Node:
        """The class that a value of `as_class` stands for."""
        classes = self._request.layout.classes
        if classes is None:
            return member
        return typed(n.pick(member, list(map(self._dialect.literal, classes))), classes.dtype)
