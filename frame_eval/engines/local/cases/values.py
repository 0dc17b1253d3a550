"""Reading users' columns as labels and numbers."""

from typing import Any

import numpy as np
import polars as pl

from frame_eval.request.source import SEQUENCE, Column

_PRECISIONS: dict[Any, type[np.floating[Any]]] = {pl.Float16: np.float16, pl.Float32: np.float32}


def is_missing(column: Column) -> pl.Expr:
    return (
        column.expr.is_nan().fill_null(True) if column.dtype.is_float() else column.expr.is_null()
    )


def as_number(column: Column) -> pl.Expr:
    return column.expr.cast(pl.Float64)


def as_label(column: Column) -> pl.Expr:
    """The labels in a dtype that compares with Python's values."""
    if column.dtype == pl.Null:
        return column.expr.cast(pl.Int8)
    return column.expr.cast(pl.String) if column.is_text else column.expr


def is_positive(column: Column, pos_label: Any) -> pl.Expr:
    if column.dtype == pl.Null:
        return column.expr.cast(pl.Boolean)
    if column.dtype == pl.Boolean:
        return column.expr if pos_label is None or pos_label else ~column.expr
    positive = 1 if pos_label is None else int(pos_label) if type(pos_label) is bool else pos_label
    return as_label(column) == pl.lit(positive)


def precision_of(column: Column) -> type[np.floating[Any]]:
    dtype = column.dtype.inner if isinstance(column.dtype, SEQUENCE) else column.dtype
    return _PRECISIONS.get(dtype, np.float64)


def polars_precision_of(column: Column) -> pl.DataType:
    return column.dtype if column.dtype.is_float() else pl.Float64()
