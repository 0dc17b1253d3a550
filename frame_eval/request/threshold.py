"""The `threshold` argument: a number, a column, a mapping per class, or a table."""

import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from frame_eval.errors import EvalError, listing, number, unknown
from frame_eval.request.keys import Keys
from frame_eval.request.labels import parse_classes
from frame_eval.request.layout import Kind, Layout
from frame_eval.request.source import Column, Source, one_column, require_numbers

# What pandas' row numbers are named when they come back from a CSV file.
ROW_NUMBERS = ("", "Unnamed: 0")


@dataclass(frozen=True, eq=False)
class ThresholdTable:
    """Thresholds, and what each is for. The Series have a value per threshold."""

    thresholds: pl.Series
    keys: dict[Column, pl.Series]
    grouping_id: pl.Series | None = None
    model: pl.Series | None = None
    class_label: pl.Series | None = None
    # A mapping must name every class; a table may lack a group.
    is_mapping: bool = False


@dataclass(frozen=True, eq=False)
class Lookup:
    """Thresholds that differ by group or class. A lazy table is read only with the frame."""

    read: Callable[[], ThresholdTable]


Threshold = float | Column | Lookup | None


def parse_threshold(source: Source, threshold: Any, layout: Layout, keys: Keys) -> Threshold:
    if threshold is None:
        return None
    if layout.predicted:
        raise EvalError("prediction holds labels already, so it takes no threshold.")
    if layout.kind is Kind.SINGLE_LABEL:
        raise EvalError(
            "With one label an example, the prediction is the top score and takes no threshold."
            " For a threshold per class, give label as a mapping per class."
        )
    if isinstance(threshold, numbers.Number):
        return number("threshold", threshold)
    if isinstance(threshold, Mapping):
        if layout.kind is Kind.BINARY:
            raise EvalError("A threshold per class needs classes. Pass one number.")
        values = pl.Series([number("Each threshold", value) for value in threshold.values()])
        classes = parse_classes(list(threshold))
        return Lookup(lambda: ThresholdTable(values, {}, class_label=classes, is_mapping=True))
    if isinstance(threshold, pl.DataFrame):
        table = _from_table(threshold, layout, keys)
        return Lookup(lambda: table)
    if isinstance(threshold, pl.LazyFrame):
        return Lookup(lambda: _from_table(threshold.collect(), layout, keys))
    if isinstance(threshold, list):
        raise EvalError("threshold takes one number. For several, use sweep(thresholds=[...]).")
    return require_numbers(source, "threshold", one_column(source, "threshold", threshold))


def _from_table(table: pl.DataFrame, layout: Layout, keys: Keys) -> ThresholdTable:
    columns = {values.name: values.alias("") for values in table}  # no name reads as a pattern
    if "threshold" not in columns:
        raise unknown("column of the threshold table", "threshold", columns)
    leading = table.columns[: table.columns.index("threshold")]
    named = [key for key in keys.columns if key.name in columns and key.name != "threshold"]
    matched = {key: columns.pop(key.name) for key in named}
    model = columns.pop("model", None)
    grouping_id = columns.pop("grouping_id", None)
    class_label = None if layout.kind is Kind.BINARY else columns.pop("class_label", None)
    extra = [name for name in leading if name in columns and name not in ROW_NUMBERS]
    if extra:
        raise EvalError(
            f"The threshold table has a row for each {listing(extra)}, and this call does not."
            " Add that to by, or join the table to the frame and pass the threshold column."
        )
    if model is not None:
        model = model.cast(pl.String)
        for name in {m.name for m in layout.models} - set(model):
            raise unknown("model in the threshold table", name, model.unique(maintain_order=True))
    try:
        thresholds = columns["threshold"].cast(pl.Float64)
    except pl.exceptions.PolarsError:
        found = listing(columns["threshold"].drop_nulls().head(3))
        raise EvalError(f"The threshold table's thresholds are not numbers: {found}.") from None
    return ThresholdTable(thresholds, matched, grouping_id, model, class_label)
