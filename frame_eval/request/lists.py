"""What a list column holds, which its dtype and the classes settle."""

from enum import Enum

import polars as pl

from frame_eval.request.source import SEQUENCE, TEXT, Column, is_number

# Ends a message about lists that may be the output of a binary model.
UNWRAP = (
    " For a binary model's one output in a list, pass its first item and no classes:"
    " .list.first() in Polars, .str[0] in pandas."
)


class Packing(Enum):
    SCORES = "a score for each class, in order"
    NAMED_SCORES = "structs of a label and its score"
    MULTI_HOT = "a yes or a no for each class, in order"
    LABELS = "the labels that apply"


def item_dtype(column: Column) -> pl.DataType:
    assert isinstance(column.dtype, SEQUENCE)
    item: pl.DataType = column.dtype.inner  # type: ignore[assignment]
    return item


def named_score_dtypes(column: Column) -> tuple[pl.DataType, pl.DataType] | None:
    """Those of the label and the score, in a list of such structs."""
    if not column.is_packed or not isinstance(item := item_dtype(column), pl.Struct):
        return None
    fields = pl.Schema(item.to_schema())
    is_pair = "label" in fields and "score" in fields and is_number(fields["score"])
    return (fields["label"], fields["score"]) if is_pair else None


def packing_of(column: Column, classes: pl.Series, *, holds_scores: bool) -> Packing:
    if holds_scores:
        return Packing.SCORES if named_score_dtypes(column) is None else Packing.NAMED_SCORES
    item = item_dtype(column)
    if item == pl.Boolean:
        return Packing.LABELS if classes.dtype == pl.Boolean else Packing.MULTI_HOT
    # Text matches the number that it spells, so such classes are numbers too.
    spelled = classes.cast(pl.Float64, strict=False) if isinstance(classes.dtype, TEXT) else classes
    are_numbers = is_number(spelled.dtype) and not spelled.has_nulls()
    return Packing.MULTI_HOT if item.is_numeric() and not are_numbers else Packing.LABELS


def holds_labels(column: Column, classes: pl.Series | None) -> bool:
    """Whether a column of labels or predictions lists the labels that apply."""
    if not column.is_packed or classes is None:
        return False
    return packing_of(column, classes, holds_scores=False) is Packing.LABELS
