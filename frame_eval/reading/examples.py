"""One model's examples: each of their columns, as a term of the user's."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from frame_eval.formula.columns import (
    ACTUAL,
    CLASS,
    LABEL,
    PREDICTED,
    ROW_THRESHOLD,
    SCORE,
    SHARE,
    UNIT,
    WEIGHT,
    label_of,
    score_of,
)
from frame_eval.formula.scoring import Scale
from frame_eval.formula.term import UNITY, Rows, Term, any_of, as_term, where
from frame_eval.reading import inputs
from frame_eval.request.layout import Kind, Model
from frame_eval.request.request import Request
from frame_eval.request.source import Column


def example_columns(request: Request, model: Model) -> dict[Term, Term]:
    """A seed's resamples follow the order of these columns, so it must not change."""
    layout = request.layout
    optional = {WEIGHT: request.weight, ROW_THRESHOLD: request.threshold}
    columns = {term: inputs.number(c) for term, c in optional.items() if isinstance(c, Column)}
    if request.weight is not None and request.has_counts and request.drops_missing:
        # A row that is dropped for having no count is one dropped row.
        columns[WEIGHT] = where(inputs.is_missing(request.weight), 1, columns[WEIGHT])
    if layout.kind in (Kind.BINARY, Kind.LONG):
        columns |= _binary_label(request, columns.get(WEIGHT, UNITY))
        columns[SCORE] = _score(request, model, model.columns[0])
    columns |= {term: inputs.class_of(c) for term, c in class_columns(request, model).items()}
    if request.unit_column is not None:
        columns[UNIT] = inputs.unit_of(request.unit_column)
    if layout.kind is Kind.MULTILABEL:
        for k, column in enumerate(layout.labels):
            columns[label_of(k)] = is_positive(column, request.pos_label)
    if not layout.labels and LABEL not in columns:
        columns.setdefault(ACTUAL, as_term(0))  # any class will do, as no term depends on it
    if SCORE not in columns and PREDICTED not in columns:
        columns |= {score_of(k): _score(request, model, c) for k, c in enumerate(model.columns)}
    return columns


def class_columns(request: Request, model: Model) -> dict[Term, Column]:
    """The columns whose values are classes."""
    layout = request.layout
    if layout.kind is not Kind.SINGLE_LABEL:
        return {} if layout.class_col is None else {CLASS: layout.class_col}
    if layout.predicted:
        return {ACTUAL: (layout.labels or model.columns)[0], PREDICTED: model.columns[0]}
    return {ACTUAL: layout.labels[0]} if layout.labels else {}


def required_columns(request: Request, models: Iterable[Model]) -> list[Column]:
    """The columns in which a row must have a value."""
    optional = request.weight, request.layout.class_col, request.unit_column, request.threshold
    columns = list(request.layout.labels)
    if not request.has_unretrieved:
        columns += [column for model in models for column in model.columns]
    return [*columns, *(column for column in optional if isinstance(column, Column))]


def is_absent(request: Request) -> Term | None:
    """Which rows are as if the frame did not have them: those that are counted no times."""
    if request.weight is None or not request.has_counts:
        return None
    return inputs.number(request.weight) == 0


def is_kept(request: Request, models: Iterable[Model]) -> Term | None:
    """Which rows become examples of these models; None where all do."""
    if not request.drops_missing:
        return None
    return ~any_of(map(inputs.is_missing, required_columns(request, models)))


def is_positive(column: Column, pos_label: Any) -> Term:
    positive = 1 if column.is_membership else inputs.positive_label(pos_label)
    if column.dtype == pl.Boolean:
        is_true = Term("flag", (), Rows.INPUT, column)
        return is_true if positive else ~is_true
    return inputs.label(column) == inputs.literal(positive)


def _binary_label(request: Request, weight: Term) -> dict[Term, Term]:
    labels = request.layout.labels
    if request.layout.is_soft:
        share = inputs.number(labels[0])
        return {LABEL: share > 0, SHARE: share, WEIGHT: weight}
    # With no label, every row is read as a negative.
    return {LABEL: is_positive(labels[0], request.pos_label) if labels else UNITY < 0}


def _score(request: Request, model: Model, column: Column) -> Term:
    """A predicted label is a score of 0 or 1."""
    if request.layout.predicted:
        return is_positive(column, request.pos_label)
    score = given_score(request, column)
    return -score if model.scale is Scale.LOWER_IS_POSITIVE else score


def given_score(request: Request, column: Column) -> Term:
    """Null where it is unretrieved, since Polars and SQL would take NaN for the greatest score."""
    values = inputs.number(column)
    return values.filter(~inputs.is_missing(column)) if request.has_unretrieved else values
