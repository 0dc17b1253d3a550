"""One model's rows, checked and turned into arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from frame_eval.engines.local.cases import messages
from frame_eval.engines.local.cases.audit import Audit, is_complete
from frame_eval.engines.local.cases.classes import class_codes, comparable
from frame_eval.engines.local.cases.codes import encode, positions
from frame_eval.engines.local.cases.needs import Needs
from frame_eval.engines.local.cases.values import as_number, is_positive, precision_of
from frame_eval.errors import EvalError
from frame_eval.formula.as_numpy import Array
from frame_eval.formula.columns import (
    ACTUAL,
    CLASS,
    LABEL,
    PREDICTED,
    ROW_THRESHOLD,
    SCORE,
    UNIT,
    WEIGHT,
)
from frame_eval.formula.term import Term
from frame_eval.request.layout import Kind, Model
from frame_eval.request.request import Request
from frame_eval.request.source import Column


@dataclass(frozen=True, eq=False)
class Examples:
    # Positions in the frame; None for all its rows.
    rows: Array | None
    columns: dict[Term, Array]
    # An array per class, in the layouts that have a column per class.
    labels: Sequence[Array] = ()
    scores: Sequence[Array] = ()
    precisions: Sequence[Any] = (np.float64,)
    dropped: "Examples | None" = None
    negative_label: Any = None

    def take(self, chosen: Array) -> "Examples":
        return replace(
            self,
            rows=chosen if self.rows is None else self.rows[chosen],
            columns={term: values[chosen] for term, values in self.columns.items()},
            labels=[values[chosen] for values in self.labels],
            scores=[values[chosen] for values in self.scores],
        )


def case_columns(request: Request, model: Model) -> dict[Term, pl.Expr]:
    """Expressions for the columns that hold one value a row."""
    optional = {WEIGHT: request.weight, ROW_THRESHOLD: request.threshold}
    columns = {term: as_number(c) for term, c in optional.items() if isinstance(c, Column)}
    if request.layout.kind in (Kind.BINARY, Kind.LONG):
        columns[LABEL] = is_positive(request.layout.labels[0], request.pos_label)
        columns[SCORE] = _score(request, model.columns[0]).cast(pl.Float64)
    return columns


def read_examples(
    frame: pl.DataFrame,
    request: Request,
    models: Sequence[Model],
    classes: pl.Series,
    needs: Needs,
) -> list[Examples]:
    """Each model's examples, on the rows that are complete for all of them."""
    rows = dropped = None
    if request.drops_missing:
        kept = frame.select(is_complete(request, models)).to_series()
        dropped = _dropped(frame, request, (~kept).arg_true().to_numpy(), classes)
        if not kept.all():
            frame, rows = frame.filter(kept), kept.arg_true().to_numpy()
    return [
        replace(_read(frame, request, model, classes, needs), rows=rows, dropped=dropped)
        for model in models
    ]


def _read(
    frame: pl.DataFrame, request: Request, model: Model, classes: pl.Series, needs: Needs
) -> Examples:
    layout = request.layout
    negative = Audit(request, model, needs.ranges).run(frame)
    expressions = case_columns(request, model)
    columns = dict(zip(expressions, _arrays(frame, list(expressions.values())), strict=True))
    coded = {CLASS: layout.class_col}
    if layout.kind is Kind.SINGLE_LABEL:
        coded = {
            ACTUAL: layout.labels[0],
            PREDICTED: model.columns[0] if layout.predicted else None,
        }
    for term, column in coded.items():
        if column is not None:
            columns[term] = class_codes(column.name, frame[column.id], classes)
    if request.cluster is not None:
        columns[UNIT] = encode(frame[request.cluster.id])[0]

    labels, scores = [], []
    if layout.kind is Kind.MULTILABEL:
        labels = _arrays(frame, [_membership(request, column) for column in layout.labels])
    if SCORE not in columns and PREDICTED not in columns:
        scores = _arrays(frame, [_score(request, column) for column in model.columns])
    if needs.sum_to_one:
        _check_sums(scores, needs.sum_to_one, model.name)
    precisions = [precision_of(column) for column in model.columns]
    return Examples(None, columns, labels, scores, precisions, None, negative)


def _membership(request: Request, column: Column) -> pl.Expr:
    return column.expr if column.is_membership else is_positive(column, request.pos_label)


def _score(request: Request, column: Column) -> pl.Expr:
    if request.layout.predicted:
        return _membership(request, column)
    return column.expr if column.dtype == pl.Float32 else as_number(column)


def _arrays(frame: pl.DataFrame, expressions: list[pl.Expr]) -> list[Array]:
    selected = frame.select(**{str(i): expr for i, expr in enumerate(expressions)})
    # Polars holds a bit for each flag, and this spreads them to bytes ten times faster than a cast.
    one, zero = pl.lit(1, pl.UInt8), pl.lit(0, pl.UInt8)
    flags = [series.name for series in selected if series.dtype == pl.Boolean]
    spread = selected.with_columns(
        pl.when(name).then(one).otherwise(zero).alias(name) for name in flags
    )
    return [s.to_numpy().view(bool) if s.dtype == pl.UInt8 else s.to_numpy() for s in spread]


def _dropped(frame: pl.DataFrame, request: Request, rows: Array, classes: pl.Series) -> Examples:
    if (class_col := request.layout.class_col) is None:
        return Examples(rows, {})
    return Examples(rows, {CLASS: positions(*comparable(frame[class_col.id][rows], classes))})


def _check_sums(scores: Sequence[Array], needed_by: str, model: str) -> None:
    total = np.zeros(len(scores[0]))
    for values in scores:
        total += values
    off = np.abs(total - 1) > messages.SUM_TOLERANCE + 1e-9
    if off.any():
        rows, example = f"{off.sum():,}", f"{total[off][0]:.4g}"
        raise EvalError(messages.not_summing_to_one(model, rows, example, needed_by))
