"""The columns of one model's examples, as terms of the user's columns."""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from frame_eval.formula import columns as col
from frame_eval.formula.scoring import Scale
from frame_eval.formula.term import UNITY, Rows, Term, any_of, as_term, is_not_null, where
from frame_eval.reading import inputs
from frame_eval.request.layout import Kind, Model
from frame_eval.request.outcomes import OutcomeColumns
from frame_eval.request.request import Request
from frame_eval.request.source import Column, is_number
from frame_eval.request.threshold import PerModel


def example_columns(
    request: Request, model: Model, paired: Sequence[Model] = ()
) -> dict[Term, Term]:
    """A seed's resamples follow the order of these columns, so it must not change.

    With a mask, a cell is used only if all the `paired` models have a value in it.
    """
    layout = request.layout
    optional = {col.WEIGHT: request.weight, col.ROW_THRESHOLD: request.threshold, **request.amounts}
    columns = {term: inputs.number(c) for term, c in optional.items() if isinstance(c, Column)}
    if request.weight is not None and request.has_counts and request.drops_rows:
        # A row with a null count adds 1 to the number of dropped rows.
        columns[col.WEIGHT] = where(inputs.is_missing(request.weight), 1, columns[col.WEIGHT])
    if layout.kind in (Kind.BINARY, Kind.LONG):
        columns |= _binary_label(request, model, columns.get(col.WEIGHT, UNITY))
        columns[col.SCORE] = _score(request, model, model.columns[0])
    columns |= {term: inputs.class_of(c) for term, c in class_columns(request, model).items()}
    if request.unit_column is not None:
        columns[col.UNIT] = inputs.unit_of(request.unit_column)
    if request.repeat is not None:
        columns[col.REPEAT] = inputs.unit_of(request.repeat)
    if isinstance(request.threshold, PerModel):
        columns[col.ROW_THRESHOLD] = as_term(request.threshold.by_name[model.name])
    if layout.kind is Kind.MULTILABEL:
        for k, column in enumerate(layout.labels):
            columns[col.label_of(k)] = is_positive(column, request.pos_label)
    if request.has_pending_labels and layout.labels:
        are_pending = list(map(inputs.is_missing, layout.labels))
        columns[col.IS_PENDING] = are_pending[0]
        if layout.kind is Kind.MULTILABEL:
            columns |= {col.pending_of(k): flag for k, flag in enumerate(are_pending)}
    if not layout.labels and col.LABEL not in columns:
        columns.setdefault(col.ACTUAL, as_term(0))  # any class will do, as no term depends on it
    if col.SCORE not in columns and col.PREDICTED not in columns:
        columns |= {col.score_of(k): _score(request, model, c) for k, c in enumerate(model.columns)}
    if request.counts_invalid:
        columns[col.INVALID] = invalid = ~_is_valid(request, model.columns[0])
        if col.SCORE in columns:
            columns[col.SCORE] = (columns[col.SCORE] & ~invalid) | (~columns[col.LABEL] & invalid)
        elif (is_binary := turns_out_binary(request)) is None:
            columns[col.NO_CLASS] = invalid
        else:
            columns |= {col.NO_CLASS: invalid & ~is_binary, col.IS_BINARY: is_binary}
            predicted = columns[col.PREDICTED]
            columns[col.PREDICTED] = where(invalid & is_binary, _opposite_label(request), predicted)
    if request.masks_missing:
        sources = [layout.labels, *(other.columns for other in paired or [model])]
        for k, of_class in enumerate(zip(*filter(None, sources), strict=True)):
            columns[col.known_of(k)] = ~any_of(is_masked(request, column) for column in of_class)
    return columns


def class_columns(request: Request, model: Model) -> dict[Term, Column]:
    """The columns whose values are classes."""
    layout = request.layout
    if layout.kind is not Kind.SINGLE_LABEL:
        return {} if layout.class_col is None else {col.CLASS: layout.class_col}
    if layout.predicted:
        return {col.ACTUAL: (layout.labels or model.columns)[0], col.PREDICTED: model.columns[0]}
    return {col.ACTUAL: layout.labels[0]} if layout.labels else {}


def required_columns(request: Request, models: Iterable[Model]) -> list[Column]:
    """The columns in which a row must have a value."""
    optional = request.weight, request.layout.class_col, request.unit_column, request.threshold
    columns = (
        [] if request.masks_missing or request.has_pending_labels else list(request.layout.labels)
    )
    if not (request.has_unretrieved or request.counts_invalid or request.masks_missing):
        columns += [column for model in models for column in model.columns]
    columns += request.amounts.values()
    return [*columns, *(c for c in (*optional, request.repeat) if isinstance(c, Column))]


def outcome_counts(outcomes: OutcomeColumns) -> tuple[Term, Term]:
    """The counts of a row's positive half and negative half. Either null makes one missing row."""
    is_missing = any_of(map(inputs.is_missing, outcomes))
    positives, negatives = map(inputs.number, outcomes)
    return positives.filter(~is_missing), where(is_missing, 0, negatives)


def is_absent(request: Request) -> Term | None:
    """The rows whose `fe.counts` weight is 0, which are treated as not in the frame."""
    if request.weight is None or not request.has_counts:
        return None
    return inputs.number(request.weight) == 0


def is_kept(request: Request, models: Iterable[Model]) -> Term | None:
    """Which rows become examples of these models; None where all do."""
    if not request.drops_rows:
        return None
    required = required_columns(request, models) if request.drops_missing else []
    labels = (_is_ignored(request, label) for label in request.layout.labels if request.ignored)
    return ~any_of([*map(inputs.is_missing, required), *labels])


def is_ignored_row(request: Request) -> Term | None:
    """The rows that `ignore` drops, where that is known before list columns are unpacked."""
    labels = request.layout.labels
    if not request.ignored or request.masks_missing or labels[0].is_packed:
        return None
    return any_of(_is_ignored(request, label) for label in labels)


def is_masked(request: Request, column: Column) -> Term:
    """Where a column of one class has no value, or holds a label to ignore."""
    if request.ignored and column in request.layout.labels:
        return inputs.is_missing(column) | _is_ignored(request, column)
    return inputs.is_missing(column)


def _is_ignored(request: Request, column: Column) -> Term:
    return any_of(inputs.label(column) == inputs.literal(label) for label in request.ignored)


def turns_out_binary(request: Request) -> Term | None:
    """Whether the labels are {0, 1}, {-1, 1} or Boolean, in a call that did not declare classes.

    None if the arguments or dtypes already rule that out.
    """
    layout = request.layout
    dtypes = [layout.labels[0].dtype, layout.class_dtype or pl.Null()]
    are_flags = all(dtype == pl.Boolean for dtype in dtypes)
    if request.declares_classes or not (are_flags or all(map(is_number, dtypes))):
        return None
    label = _kept_labels(request, inputs.number(layout.labels[0]))
    negative = label.filter(label != 1)
    low, high = negative.min(), -(-negative).min()
    return (low == high) & ((low == 0) | (low == -1)) & is_not_null(label.filter(label == 1).min())


def _opposite_label(request: Request) -> Term:
    """Of two labels, the one that the row does not have."""
    labels = request.layout.labels[0]
    if labels.dtype == pl.Boolean:
        return where(is_positive(labels, None), inputs.literal(False), inputs.literal(True))
    negative = _kept_labels(request, inputs.label(labels)).min()
    return where(is_positive(labels, None), negative, inputs.literal(1))


def _kept_labels(request: Request, labels: Term) -> Term:
    kept = is_kept(request, [])
    return labels if kept is None else labels.filter(kept)


def _is_valid(request: Request, prediction: Column) -> Term:
    layout, pos_label = request.layout, request.pos_label
    if layout.kind is Kind.SINGLE_LABEL and prediction.dtype != pl.Null:
        return inputs.is_a_class(prediction)
    if prediction.dtype in (pl.Null, pl.Boolean):
        return ~inputs.is_missing(prediction)
    value, labels = inputs.label(prediction), layout.labels[0]
    if labels.dtype == pl.Boolean:
        return (value == 0) | (value == 1)
    says_positive = is_positive(prediction, pos_label)

    def least(values: Term, condition: Term) -> Term:
        return _kept_labels(request, values.filter(condition)).min()

    negative = least(inputs.label(labels), ~is_positive(labels, pos_label))
    # If all labels are positive, the negative label is taken from the predictions.
    if pos_label is None:
        may_be_negative = (value == 0) | ((value == -1) & ~is_not_null(least(value, value == 0)))
    else:
        may_be_negative = value == least(value, ~says_positive & ~inputs.is_missing(prediction))
    return says_positive | (value == negative) | (may_be_negative & ~is_not_null(negative))


def is_positive(column: Column, pos_label: Any) -> Term:
    positive = 1 if column.is_membership else inputs.positive_label(pos_label)
    if column.dtype == pl.Boolean:
        is_true = Term("flag", (), Rows.INPUT, column)
        return is_true if positive else ~is_true
    return inputs.label(column) == inputs.literal(positive)


def _binary_label(request: Request, model: Model, weight: Term) -> dict[Term, Term]:
    labels = request.layout.labels
    if request.layout.is_graded:
        return {col.LABEL: ~inputs.is_missing(model.columns[0])}
    if request.layout.is_soft:
        share = inputs.number(labels[0])
        return {col.LABEL: share > 0, col.SHARE: share, col.WEIGHT: weight}
    if (relevant := request.layout.relevant) is not None:
        grade, least = inputs.number(labels[0]), inputs.rounded_as(labels[0], relevant)
        compared = inputs.exact(labels[0]) if labels[0].dtype.is_integer() else grade  # no cast
        return {col.LABEL: compared >= least, col.RELEVANCE: grade}
    # With no label, every row is read as a negative.
    return {col.LABEL: is_positive(labels[0], request.pos_label) if labels else UNITY < 0}


def _score(request: Request, model: Model, column: Column) -> Term:
    """A predicted label is a score of 0 or 1."""
    if request.layout.predicted:
        return is_positive(column, request.pos_label)
    score = raw_score(request, column)
    return -score if model.scale is Scale.LOWER_IS_POSITIVE else score


def raw_score(request: Request, column: Column) -> Term:
    """Null where it is unretrieved, since Polars and SQL would take NaN for the greatest score."""
    values = inputs.number(column)
    return values.filter(~inputs.is_missing(column)) if request.has_unretrieved else values
