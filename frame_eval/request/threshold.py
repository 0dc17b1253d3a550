"""The `threshold` argument: a number, a column, a mapping per class or model, or a table."""

import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from frame_eval.errors import EvalError, listing, number, unknown
from frame_eval.request import saved
from frame_eval.request.keys import Keys
from frame_eval.request.labels import parse_classes
from frame_eval.request.layout import Kind, Layout
from frame_eval.request.source import Column, Source, one_column, require_numbers

TOP_SCORE_DECIDES = (
    "With one label an example, the prediction is the top score and takes no threshold. To judge"
    " each class against the rest, pass a threshold table to metrics with average=None, or give"
    " label as a mapping per class."
)
_TABLE = "threshold table"


@dataclass(frozen=True, eq=False)
class ThresholdTable:
    """A parsed threshold table or mapping. Each Series has one value per threshold."""

    thresholds: pl.Series
    # In the order of the bits of `grouping_id`, the highest first.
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


@dataclass(frozen=True, eq=False)
class PerModel:
    """A threshold for each binary model. Every engine reads it as a constant column."""

    by_name: Mapping[str, float]


Threshold = float | Column | Lookup | PerModel | None


def parse_threshold(source: Source, threshold: Any, layout: Layout, keys: Keys) -> Threshold:
    if threshold is None:
        return None
    if layout.predicted:
        raise EvalError("prediction holds labels already, so it takes no threshold.")
    is_table = isinstance(threshold, pl.DataFrame | pl.LazyFrame)
    if layout.kind is Kind.SINGLE_LABEL and not is_table:
        raise EvalError(TOP_SCORE_DECIDES)
    if isinstance(threshold, numbers.Number):
        return number("threshold", threshold)
    if isinstance(threshold, Mapping):
        if layout.kind is Kind.BINARY:
            return _per_model(threshold, layout)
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


def _per_model(thresholds: Mapping[Any, Any], layout: Layout) -> PerModel:
    by_name = {str(name): number("Each threshold", value) for name, value in thresholds.items()}
    if lacking := [model.name for model in layout.models if model.name not in by_name]:
        if not layout.names_models:
            raise EvalError("A threshold per class needs classes. Pass one number.")
        raise EvalError(
            f"threshold has no value for the model {listing(lacking)}. It names"
            f" [{listing(by_name)}]. With binary scores, a mapping needs every model's name."
        )
    return PerModel(by_name)


def _from_table(table: pl.DataFrame, layout: Layout, keys: Keys) -> ThresholdTable:
    columns = saved.columns_of(table)
    thresholds = saved.numbers_in(_TABLE, columns, "threshold")
    leading = table.columns[: table.columns.index("threshold")]
    named = [key for key in keys.columns if key.name in columns and key.name != "threshold"]
    matched = {key: columns.pop(key.name) for key in named}
    model = columns.pop("model", None)
    has_ids = "grouping_id" in columns
    grouping_id = saved.numbers_in(_TABLE, columns, "grouping_id") if has_ids else None
    columns.pop("grouping_id", None)
    class_label = None if layout.kind is Kind.BINARY else columns.pop("class_label", None)
    extra = [name for name in leading if name in columns and name not in saved.ROW_NUMBERS]
    if extra:
        raise EvalError(
            f"The threshold table has a row for each {listing(extra)}, and this call does not."
            " Add that to by, or join the table to the frame and pass the threshold column."
        )
    if model is not None:
        model = model.cast(pl.String)
        for name in {m.name for m in layout.models} - set(model):
            raise unknown("model in the threshold table", name, model.unique(maintain_order=True))
    if grouping_id is not None:
        matched = _in_order_of_bits(matched, table.columns, grouping_id)
    if "feasible" in columns:
        _require_no_lost_threshold(thresholds, columns["feasible"])
    return ThresholdTable(thresholds, matched, grouping_id, model, class_label)


def _in_order_of_bits(
    keys: dict[Column, pl.Series], names: list[str], grouping_id: pl.Series
) -> dict[Column, pl.Series]:
    """The keys in the table's order or, if its columns were moved, in the call's."""
    as_saved = dict(sorted(keys.items(), key=lambda item: names.index(item[0].name)))
    for ordered in (as_saved, keys):
        if saved.describes_keys(grouping_id, list(ordered.values())):
            return ordered
    raise saved.misplaced_keys(_TABLE)


def _require_no_lost_threshold(thresholds: pl.Series, feasible: pl.Series) -> None:
    is_feasible = feasible.cast(pl.String).str.to_lowercase() == "true"
    if lost := (is_feasible & thresholds.is_null()).sum():
        raise EvalError(
            f"The threshold table has {lost:,} feasible row(s) with a null threshold. JSON writes"
            " an infinite threshold, which flags nothing, as null. Save the table as Parquet or"
            " CSV, or put inf back (-inf for fe.lower_is_positive)."
        )
