"""A dot and an interval for each segment."""

from collections.abc import Mapping, Sequence

import altair as alt
import polars as pl

from frame_eval.metrics.registry import Metric
from frame_eval.plots import intervals, text
from frame_eval.plots.call import Call
from frame_eval.plots.dimensions import (
    Dimension,
    columns_of,
    dimensions_of,
    largest,
    matching,
    names_of,
    title_of,
)
from frame_eval.plots.figure import Chart, Figure
from frame_eval.plots.panels import POINTS, with_colours
from frame_eval.plots.style import DASHED, axis, colours, drawn, series_tip, tip

MOST_SEGMENTS = 30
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
    dimensions = dimensions_of(call, table)
    listed = [d for d in dimensions if d.plural != "models"] or dimensions
    coloured = [d for d in dimensions if d not in listed]
    sizes = [name for name in ("n", "n_pos") if name in table.columns]
    known = table.select(*columns_of(dimensions), *sizes, small=is_small(table)).with_row_index()
    known, models_left_out = with_colours(known, coloured)
    legend = known.unique("series", maintain_order=True)
    most = min(MOST_SEGMENTS, POINTS // (len(metrics) * max(len(legend), 1)))
    chosen, left_out = largest(known, listed, max(most, 1))
    names = text.distinct(map(text.for_chart, names_of(listed, chosen))) if listed else ["All"]
    named = pl.DataFrame([*chosen, pl.Series("segment", names, pl.String)])
    known = matching(known, named, columns_of(listed))
    colour = colours(legend["series"].to_list(), legend["colour"].to_list(), "model")

    def draw(name: str) -> Chart:
        values = known.with_columns(**intervals.bounds(table[known["index"]], name))
        rows = drawn(values, "segment", "series", *sizes, "small", "value", "low", "high")
        lines = None if overall is None else _lines(overall, name, legend, coloured)
        return _panel(rows, lines, name, metrics[name], colour if coloured else colour.legend(None))

    key = []
    if any(intervals.bounds(table, name)["low"].count() for name in metrics):
        key.append(f"Bars: {intervals.caption(call)}s.")
    if overall is not None:
        key.append("Dashed: overall.")
    if known["small"].any():
        key.append("Hollow: a small group.")
    subject = text.metric_name(next(iter(metrics))) if len(metrics) == 1 else "Metrics"
    return Figure(
        f"{subject} by {title_of(listed)}" if listed else subject,
        [" ".join(key), *notes, *left_out, *models_left_out],
        [("", draw(name)) for name in metrics],
        2,
    )


def _overall(call: Call, metrics: Mapping[str, Metric]) -> pl.DataFrame | None:
    """A value for each model, unless there are no segments or the whole has no one threshold."""
    per_class = call.has_classes and call.request.average is None
    if call.is_group_by or call.has_threshold_per_group or not (call.keys or per_class):
        return None
    whole = call.changed(by=None, **{"average": "macro"} if per_class else {})
    return whole.table("metrics", metrics=metrics)


def _lines(
    overall: pl.DataFrame, name: str, legend: pl.DataFrame, coloured: Sequence[Dimension]
) -> pl.DataFrame:
    on = columns_of(coloured)
    values = overall.select(*on, value=overall[name].cast(pl.Float64))
    return drawn(matching(values, legend.select(*on, "series"), on), "series", "value")


def _panel(
    rows: pl.DataFrame, lines: pl.DataFrame | None, name: str, metric: Metric, colour: alt.Color
) -> Chart:
    means = rows.group_by("segment", maintain_order=True).agg(pl.col("value").mean())
    best_first = means.sort(
        "value",
        descending=metric.higher_is_better is not False,
        nulls_last=True,
        maintain_order=True,
    )
    order, models = best_first["segment"].to_list(), rows["series"].unique(maintain_order=True)
    y = alt.Y("segment:N", scale=alt.Scale(domain=order)).axis(
        title=None,
        ticks=False,
        domain=False,
        labelLimit=0,
        labelPadding=8,
        grid=len(models) > 1,
        tickBand="extent",
    )
    placed = alt.Chart().encode(y)
    if len(models) > 1:
        # Given no sort, Vega-Lite makes one by pasting the models' names into an expression.
        offsets = alt.Scale(domain=models.to_list(), paddingOuter=0.6)
        placed = placed.encode(alt.YOffset("series:N", scale=offsets, sort="ascending"))
    x = alt.X("value:Q", scale=alt.Scale(zero=False, padding=8, nice=False))
    tips = [alt.Tooltip("segment:N", title="Segment")]
    if len(models) > 1:
        tips.append(series_tip())
    tips.append(tip("value", "Value", ",.4~r"))
    if rows["low"].count():
        tips += [tip("low", "Low", ",.4~r"), tip("high", "High", ",.4~r")]
    tips.append(tip("n", "Rows", ","))
    if "n_pos" in rows.columns:
        tips.append(tip("n_pos", "Positives", ","))
    points = placed.encode(x.axis(axis(text.metric_name(name))), colour, tooltip=tips)
    layers = [points.transform_filter("!datum.small").mark_circle(size=60, opacity=1)]
    if rows["small"].any():
        hollow = points.mark_point(size=45, opacity=1, fill="white", strokeWidth=1.5)
        layers.append(hollow.transform_filter("datum.small"))
    if rows["low"].count():
        bars = placed.mark_rule(strokeWidth=2, opacity=0.55)
        layers.insert(0, bars.encode(colour, x="low:Q", x2="high:Q"))
    if lines is not None:
        rule = alt.Chart(lines).mark_rule(**DASHED)
        layers.insert(0, rule.encode(colour, x="value:Q", tooltip=tip("value", "Overall", ",.4~r")))
    if rows["value"].has_nulls():
        absent = placed.mark_text(text=text.UNDEFINED, x=4, align="left", color="gray", fontSize=10)
        layers.append(absent.transform_filter("!isValid(datum.value)"))
    row_height = max(10 + 8 * len(models), 34 if len(order) <= 6 else 0)
    return alt.LayerChart(
        data=rows, layer=layers, width=320, height=row_height * max(len(order), 1)
    )
