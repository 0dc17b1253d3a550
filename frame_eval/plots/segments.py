"""A dot and an interval for each segment."""

from collections.abc import Mapping, Sequence

import altair as alt
import polars as pl

from frame_eval.metrics.registry import Metric
from frame_eval.plots import intervals, text
from frame_eval.plots.call import Call
from frame_eval.plots.dimensions import (
    columns_of,
    dimensions_of,
    matching,
    title_of,
)
from frame_eval.plots.dots import FIGURES, Dots
from frame_eval.plots.figure import Chart, Figure
from frame_eval.plots.style import DASHED, drawn, tip

_SIZES = {"n": "Rows", "n_pos": "Positives", "n_units": "Units"}
FEW_OF_A_CLASS, FEW_ROWS = 10, 30
SMALL_MEANS = f"under {FEW_ROWS} rows, or under {FEW_OF_A_CLASS} positives or negatives"


def is_small(summary: pl.DataFrame) -> pl.Series:
    small = summary["n"] < FEW_ROWS
    if "n_pos" in summary.columns:
        small |= summary["n_pos"] < FEW_OF_A_CLASS
        small |= summary["n"] - summary["n_pos"] < FEW_OF_A_CLASS
    return small


def segments(call: Call, metrics: Mapping[str, Metric]) -> Figure:
    table, notes = intervals.summary(call, metrics)
    return dots(call, metrics, table, _overall(call, metrics), notes)


def dots(
    call: Call,
    metrics: Mapping[str, Metric],
    table: pl.DataFrame,
    overall: pl.DataFrame | None,
    notes: Sequence[str] = (),
) -> Figure:
    sizes = [name for name in _SIZES if name in table.columns]
    known = table.select(*columns_of(dimensions_of(call, table)), *sizes, hollow=is_small(table))
    shown = Dots.of(call, known.with_row_index(), len(metrics))

    def draw(name: str) -> Chart:
        values = shown.rows.with_columns(**intervals.bounds(table[shown.rows["index"]], name))
        rows = drawn(values, "segment", "series", *sizes, "hollow", "value", "low", "high")
        tips = [tip(size, _SIZES[size], ",") for size in sizes]
        guides = [] if overall is None else [_overall_lines(overall, name, shown)]
        title = text.metric_name(name)
        return shown.panel(rows, title, metrics[name].higher_is_better, tips, guides)

    key = []
    if any(intervals.bounds(table, name)["low"].count() for name in metrics):
        key.append(f"Bars: {intervals.caption(call)}s.")
    if overall is not None:
        key.append("Dashed: overall.")
    if shown.rows["hollow"].any():
        key.append("Hollow: a small group.")
    subject = text.metric_name(next(iter(metrics))) if len(metrics) == 1 else "Metrics"
    return Figure(
        f"{subject} by {title_of(shown.listed)}" if shown.listed else subject,
        [" ".join(key), *notes, *shown.notes],
        [("", draw(name)) for name in metrics],
        2,
    )


def _overall(call: Call, metrics: Mapping[str, Metric]) -> pl.DataFrame | None:
    """A value for each model, unless there are no segments or the whole has no one threshold."""
    by_class = call.has_classes and call.request.average is None
    if call.is_group_by or call.has_threshold_per_group or not (call.keys or by_class):
        return None
    whole = call.changed(by=None, **{"average": "macro"} if by_class else {})
    return whole.table("metrics", metrics=metrics)


def _overall_lines(overall: pl.DataFrame, name: str, shown: Dots) -> alt.Chart:
    on = columns_of(shown.coloured)
    values = overall.select(*on, value=overall[name].cast(pl.Float64))
    lines = drawn(matching(values, shown.legend.select(*on, "series"), on), "series", "value")
    rule: alt.Chart = alt.Chart(lines).mark_rule(**DASHED)
    return rule.encode(shown.colour, x="value:Q", tooltip=tip("value", "Overall", FIGURES))
