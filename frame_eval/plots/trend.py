"""Metrics over time."""

from collections.abc import Mapping
from typing import Any

import altair as alt
import polars as pl

from frame_eval.metrics.counts import prevalence
from frame_eval.metrics.registry import Metric
from frame_eval.plots import intervals, text
from frame_eval.plots.call import Call
from frame_eval.plots.dimensions import dimensions_of
from frame_eval.plots.figure import Chart, Figure
from frame_eval.plots.panels import with_colours
from frame_eval.plots.periods import MOST_PERIODS
from frame_eval.plots.style import INK, axis, colours, drawn, series_tip, tip


def trend(
    call: Call, metrics: Mapping[str, Metric], reference: Any = None, period: str | None = None
) -> Figure:
    """The call's one key is the time. `period` names what it was rounded to."""
    table, left_out = intervals.summary(call, metrics, "trend")
    (key,) = call.keys
    undated = table[key].has_nulls()
    table, models_left_out = with_colours(table.drop_nulls(key), dimensions_of(call, table)[1:])
    legend = table.unique("series", maintain_order=True)
    colour = colours(legend["series"].to_list(), legend["colour"].to_list(), None)
    colour = colour if call.request.layout.names_models else colour.legend(None)
    place, x = _time_axis(table[key])
    when = pl.Series([text.for_chart(text.spelled(value)) for value in table[key]], dtype=pl.String)

    def draw(name: str) -> Chart:
        rows = table.with_columns(**intervals.bounds(table, name), time=place, when=when)
        rows = drawn(rows, "series", "time", "when", "n", "value", "low", "high")
        if metrics[name] is prevalence:  # the same for every model, so it is drawn once
            rows = rows.unique("time", keep="first", maintain_order=True)
            return _panel(rows, alt.Chart().encode(x, color=alt.value(INK)), "Share of positives")
        return _panel(rows, alt.Chart().encode(x, colour), text.metric_name(name))

    remarks = []
    if any(intervals.bounds(table, name)["low"].count() for name in metrics):
        remarks.append(f"Bands: {intervals.caption(call)}s.")
    if undated:
        remarks.append("Rows with no time are left out.")
    remarks += [*left_out, *models_left_out]
    title = f"By {period or call.request.keys.columns[0].name}"
    return Figure(title, remarks, [("", draw(name)) for name in metrics])


def _time_axis(times: pl.Series) -> tuple[pl.Series, alt.X]:
    if times.dtype in (pl.Date, pl.Datetime):
        # Local times drawn as UTC read the same wherever the page is opened.
        local = times.dt.replace_time_zone(None) if times.dtype == pl.Datetime else times
        return local.dt.epoch("ms"), alt.X("time:T", scale=alt.Scale(type="utc"), axis=axis(None))
    if times.dtype.is_numeric():
        scale = alt.Scale(zero=False, nice=False)
        return times.cast(pl.Float64), alt.X("time:Q", scale=scale, axis=axis(None, format="~f"))
    names = pl.Series([text.for_chart(text.spelled(value), 20) for value in times], dtype=pl.String)
    return names, alt.X("time:O", sort=None, axis=alt.Axis(title=None, labelOverlap=True))


def _panel(rows: pl.DataFrame, base: alt.Chart, title: str) -> Chart:
    y = alt.Y("value:Q", scale=alt.Scale(zero=False), axis=axis(title))
    tips = [alt.Tooltip("when:N", title="From"), series_tip(), tip("value", title)]
    size = 22 if rows["time"].n_unique() <= MOST_PERIODS else 6
    layers = [
        base.mark_line(strokeWidth=1.5).encode(y),
        base.mark_circle(size=size, opacity=1).encode(y, tooltip=[*tips, tip("n", "Rows", ",")]),
    ]
    if rows["low"].count():
        layers.insert(0, base.mark_area(opacity=0.15).encode(y="low:Q", y2="high:Q"))
    return alt.LayerChart(data=rows, layer=layers, width=420, height=180)
