"""Parsing and checking labels, classes and list columns, from the arguments and dtypes alone."""

import numbers
from collections import Counter
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

import numpy as np
import polars as pl

from frame_eval.errors import EvalError, listing
from frame_eval.request.source import SEQUENCE, TEXT, Column, Source, holding, is_number


def plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def check_pos_label(source: Source, column: Column, pos_label: Any) -> None:
    """Refuse a label column that `pos_label` could never match."""
    if column.dtype.is_nested() or column.dtype == pl.Object:
        raise EvalError(f"The label column {holding(source, column)}. It needs one label a row.")
    if pos_label is None and not is_number(column.dtype):
        raise EvalError(
            f"The label column {holding(source, column)}. Say which label is the positive one"
            " with pos_label=, or, for several classes, pass classes= or average=."
        )
    if pos_label is not None and not can_hold(column.dtype, pos_label):
        raise EvalError(
            f"pos_label={pos_label!r} is not a possible label: {holding(source, column)}."
        )


def can_hold(dtype: pl.DataType, value: Any) -> bool:
    if dtype == pl.Boolean:
        return isinstance(value, numbers.Real) and value in (0, 1)
    if isinstance(dtype, pl.Enum):
        return value in list(dtype.categories)
    if isinstance(dtype, TEXT):
        return isinstance(value, str)
    if dtype.is_numeric():
        return isinstance(value, numbers.Number) and value == value
    return dtype == pl.Null or pl.Series([value]).dtype.base_type() == dtype.base_type()


def parse_classes(classes: Any, argument: str = "classes") -> pl.Series:
    if isinstance(classes, str | set | frozenset | Mapping) or not isinstance(classes, Iterable):
        raise EvalError(f"{argument} must be a list of class labels, in order, not {classes!r}.")
    values = [plain(value) for value in classes]
    kinds = {numbers.Real if type(value) in (int, float) else type(value) for value in values}
    if len(kinds) != 1 or any(value is None or value != value for value in values):
        raise EvalError(f"The classes must be labels of one type, not [{listing(values)}].")
    series = pl.Series(values, strict=False)
    if len(set(series)) < len(series):  # n_unique would start Polars' threads, even in to_sql
        repeated = series.filter(series.is_duplicated()).unique(maintain_order=True)
        raise EvalError(f"{argument} lists {listing(repeated)} more than once.")
    return series


def parse_ids(classes: Any) -> tuple[pl.Series | None, pl.Series | None]:
    """Parse `classes=` into the ids that the data holds and, for a mapping, their names."""
    if not isinstance(classes, Mapping):
        return None if classes is None else parse_classes(classes), None
    keys, names = parse_classes(list(classes)), [plain(name) for name in classes.values()]
    if repeated := [name for name, count in Counter(map(repr, names)).items() if count > 1]:
        ids = [key for key, name in zip(keys, names, strict=True) if repr(name) == repeated[0]]
        raise EvalError(
            f"classes gives the name {repeated[0]} to more than one id: {listing(ids)}. Name them"
            " apart, or pass a list of the ids alone."
        )
    values = parse_classes(names)
    order = _order_by_id(keys, values)
    return keys.gather(order), values.gather(order)


def _order_by_id(keys: pl.Series, values: pl.Series) -> list[int]:
    """A `label2id` mapping, or one from JSON, is often sorted as text. Its ids give the order."""
    positions = list(range(len(keys)))
    if values.dtype.is_integer() and set(values) == set(positions) != set(keys):
        return values.arg_sort().to_list()
    if set(keys) == set(map(str, positions)):
        return keys.cast(pl.Int64).arg_sort().to_list()
    return positions


def shared_dtype(source: Source, columns: list[Column]) -> pl.DataType:
    """The dtype that holds the labels of all these columns."""
    typed = [column for column in columns if column.dtype != pl.Null] or columns
    first = typed[0]
    for column in typed:
        alike = (column.is_text and first.is_text) or column.dtype == first.dtype
        if column.dtype.is_nested() or not (
            alike or (is_number(column.dtype) and is_number(first.dtype))
        ):
            raise EvalError(
                f"Labels cannot be compared: {holding(source, first)}, and"
                f" {holding(source, column)}. Give both one label a row, of one type."
            )
    if first.is_text:
        return first.dtype if all(c.dtype == first.dtype for c in typed) else pl.String()
    empties = [pl.DataFrame(schema={"label": column.dtype}) for column in typed]
    return pl.concat(empties, how="vertical_relaxed").dtypes[0]


def comparable(labels: pl.DataType, classes: pl.Series) -> pl.Series:
    """The classes, cast to a dtype in which labels can be compared with them: "1" matches 1."""
    if labels == classes.dtype:
        return classes
    if is_number(labels) and is_number(classes.dtype):
        is_whole = not any(t.is_float() or t.is_decimal() for t in (labels, classes.dtype))
        return classes.cast(pl.Int128 if is_whole else pl.Float64)
    text = classes.cast(pl.String)
    if labels.is_float() and isinstance(classes.dtype, TEXT):
        return text.cast(pl.Float64, strict=False)
    return text.str.to_lowercase() if labels == pl.Boolean else text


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
    """The dtypes of the two fields of a list of {label, score}; None for any other column."""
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
    # The class "1" matches the label 1, so numeric text counts as numbers.
    parsed = classes.cast(pl.Float64, strict=False) if isinstance(classes.dtype, TEXT) else classes
    are_numbers = is_number(parsed.dtype) and not parsed.has_nulls()
    return Packing.MULTI_HOT if item.is_numeric() and not are_numbers else Packing.LABELS


def holds_labels(column: Column, classes: pl.Series | None) -> bool:
    """Whether a column of labels or predictions lists the labels that apply."""
    if not column.is_packed or classes is None:
        return False
    return packing_of(column, classes, holds_scores=False) is Packing.LABELS
