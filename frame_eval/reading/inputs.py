"""The primitive reads of a user's column that every engine must implement."""

import numbers
from typing import Any

import polars as pl

from frame_eval.formula.term import Rows, Term, apply
from frame_eval.request.source import Column, is_number


def number(column: Column) -> Term:
    return Term("number", (), Rows.INPUT, column)


def exact(column: Column) -> Term:
    """Integers and decimals with all their digits; null for a column of floats."""
    return Term("exact", (), Rows.INPUT, column)


def text(column: Column) -> Term:
    return Term("text", (), Rows.INPUT, column)


def label(column: Column) -> Term:
    """The values, in a type that compares with a `literal` of their kind."""
    return Term("label", (), Rows.INPUT, column)


def is_missing(column: Column) -> Term:
    """Null, or NaN."""
    return Term("is_missing", (), Rows.INPUT, column)


def class_of(column: Column) -> Term:
    """Which of the classes each value is."""
    return Term("class_of", (), Rows.INPUT, column)


def is_a_class(column: Column) -> Term:
    """Whether the value is among the classes that the call gave."""
    return Term("is_a_class", (), Rows.INPUT, column)


def unit_of(column: Column) -> Term:
    """A code for the sampling unit: equal for rows whose values are equal."""
    return Term("unit_of", (), Rows.INPUT, column)


def rounded_as(column: Column, value: float) -> Term:
    """A number, rounded to the float type that the column came in."""
    return Term("rounded_as", (number(column),), Rows.INPUT, value)


def literal(value: Any) -> Term:
    """A label or a whole number, exactly as given."""
    return Term("literal", (), None, (value,))


def folded(text: Term) -> Term:
    """Text in lower case, with no outer spaces."""
    return apply("folded", text)


def positive_label(pos_label: Any) -> Any:
    return 1 if pos_label is None else int(pos_label) if type(pos_label) is bool else pos_label


def holds_text(column: Column, pos_label: Any) -> bool:
    """`to_sql` gives every column the dtype Null, so there the type of `pos_label` decides."""
    return column.is_text or (column.dtype == pl.Null and isinstance(pos_label, str))


def holds_numbers(column: Column, pos_label: Any) -> bool:
    if column.dtype == pl.Null:
        return isinstance(positive_label(pos_label), numbers.Number)
    return is_number(column.dtype)
