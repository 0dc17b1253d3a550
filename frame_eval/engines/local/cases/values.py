"""Users' columns as Polars expressions: what `reading.inputs` asks of an engine."""

from typing import Any

import numpy as np
import polars as pl

from frame_eval.formula.as_numpy import round_to
from frame_eval.formula.as_polars import Translator
from frame_eval.formula.term import Rows, Term
from frame_eval.request.labels import comparable
from frame_eval.request.source import SEQUENCE, Column

_PRECISIONS: dict[Any, type[np.floating[Any]]] = {pl.Float16: np.float16, pl.Float32: np.float32}


class Reader(Translator):
    def __init__(self, classes: pl.Series | None = None) -> None:
        super().__init__({}, pl.Float64())
        self._classes = classes

    def translate(self, term: Term) -> pl.Expr:
        column = term.value
        match term.op:
            case "literal":
                return pl.lit(term.value[0])
            case "rounded_as":
                return pl.lit(float(round_to(precision_of(term.args[0].value), term.value)))
            case "flag" | "exact" if term.rows is Rows.INPUT:
                return _typed(column)
            case "number" if column.dtype == pl.Float64:
                return _typed(column)
            case "number":
                return _typed(column).cast(pl.Float64)
            case "text":
                return _typed(column).cast(pl.String)
            case "label":
                return _typed(column).cast(pl.String) if column.is_text else _typed(column)
            case "is_missing" if column.dtype.is_float():
                return _typed(column).is_nan().fill_null(True)
            case "is_missing":
                return _typed(column).is_null()
            case "is_a_class":
                assert self._classes is not None
                classes = comparable(column.dtype, self._classes)
                return pl.col(column.id).cast(classes.dtype).is_in(classes.implode())
            case "eq" if term.args[1].op == "literal" and _is_untyped(term.args[0]):
                return pl.col(term.args[0].value.id).cast(pl.Boolean)
        return super().translate(term)


def _is_untyped(term: Term) -> bool:
    return term.rows is Rows.INPUT and term.value.dtype == pl.Null


def _typed(column: Column) -> pl.Expr:
    """A column of nothing but nulls has no type to compare by."""
    return column.expr.cast(pl.Int8) if column.dtype == pl.Null else column.expr


def precision_of(column: Column) -> type[np.floating[Any]]:
    dtype = column.dtype.inner if isinstance(column.dtype, SEQUENCE) else column.dtype
    return _PRECISIONS.get(dtype, np.float64)
