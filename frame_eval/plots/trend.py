"""Metrics over time."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import altair as alt
import polars as pl

from frame_eval.errors import EvalError
from frame_eval.metrics.counts import prevalence
from frame_eval.metrics.registry import Metric
from frame_eval.plots import intervals, periods, segments, style, text
from frame_eval.plots.call import CONFIDENCE, Call, min_max
from frame_eval.plots.panels import (
    MOST_PANELS,
    Dimension,
    Panel,
    arrange,
    columns_of,
    dimensions_of,
    totals,
)
from frame_eval.plots.periods import MOST_PERIODS, PeriodKey
from frame_eval.plots.segments import VALUE_FORMAT
from frame_eval.plots.style import Chart, Figure, axis, chart_data, tip
from frame_eval.request.source import as_list

_WIDTH, _MOST_LINES = 420, 3


def over_time(call: Call, time: Any, period_key: PeriodKey) -> tuple[Call, str | None]:
    """The call with the time as its last key, and the period that it is rounded to."""
    if call.is_group_by:
        raise EvalError("A group-by has its keys already. Call trend on the frame, with by=.")
    ungrouped = call.with_options(by=None)
    if call.has_threshold_per_group:  # finding the periods needs no threshold, and has no groups
        ungrouped = ungrouped.with_options(threshold=None)
    key, period = periods.rounded(ungrouped, time, period_key)
    return call.with_options(by=[*as_list(call.new_reader(), call.options.get("by")), key]), period


def trend(
    call: Call, metrics: Mapping[str, Metric], reference: Any = None, period: str | None = None
) -> Figure:
    """The call's last key is the time. `period` names what it was rounded to."""
    table, left_out = intervals.summary(call, metrics, "trend")
    key = call.keys[-1]
    undated = table[key].has_nulls()
    table, dimensions = _without_time(call, table.drop_nulls(key))
    identity = columns_of(dimensions)
    sizes = [pl.col(name).sum() for name in ("n", "n_pos") if name in table.columns]
    # Many lines with bands hide each other, so past a few, groups and classes get panels.
    coloured = [d for d in dimensions if d.plural == "models"] or [
        d for d in dimensions[-1:] if table.select(d.columns).n_unique() <= _MOST_LINES
    ]
    arranged = arrange(totals(table, identity, sizes), dimensions, coloured, MOST_PANELS)
    tests = None
    if reference is not None:
        if period is not None:
            reference = periods.reference_periods(reference, period, table[key])
        tests = _tests(call, metrics, reference)
    if len(call.keys) > 1:  # a group may lack a time, so the first group's order will not do
        table = table.sort(key, maintain_order=True)
    place, x = _time_axis(table[key])
    when = pl.Series([text.for_chart(text.display(value)) for value in table[key]], dtype=pl.String)

    def draw(panel: Panel, name: str) -> Chart:
        values = intervals.bounds(table, name)
        rows, test_columns = table.select(*identity, key, "n", **values, time=place, when=when), []
        if tests is not None:
            test_columns = ["differs", "p_adjusted", "reference_value"]
            on = [*identity, key]
            tested = tests.filter(pl.col("metric") == name).select(*on, *test_columns)
            tested = tested.with_columns(pl.col(key).cast(rows[key].dtype))
            rows = rows.join(tested, on=on, how="left", nulls_equal=True, maintain_order="left")
        rows = chart_data(panel.rows(rows), "series", "time", "when", "n", *values, *test_columns)
        scale = alt.Scale(zero=False)
        if len(arranged.panels) > 1:  # the panels of one metric share its axis
            heights = pl.concat(values.values()).drop_nulls()
            scale = alt.Scale(domain=min_max(heights.filter(heights.is_finite())), nice=True)
        is_share = metrics[name] is prevalence
        title = "Share of positives" if is_share else text.metric_name(name)
        if not is_share or columns_of(coloured) not in ([], ["model"]):
            return _panel(rows, x, scale, panel.colour(), title)
        # It is the same for every model, so it is drawn once.
        rows = rows.unique("time", keep="first", maintain_order=True)
        return _panel(rows, x, scale, alt.ColorValue(style.INK), title)

    remarks = []
    if intervals.has_intervals(table, metrics):
        remarks.append(f"Bands: {intervals.caption(call)}s.")
    if tests is not None:
        remarks.append("Grey: the reference. Dashed: its value.")
        remarks.append(f"Ringed: differs from it, at {segments.evidence(call)}.")
    if undated:
        remarks.append("Rows with no time are left out.")
    panels = [(panel.title, draw(panel, name)) for panel in arranged.panels for name in metrics]
    title = f"By {period or call.request.keys.columns[-1].name}"
    return Figure(title, [*remarks, *left_out, *arranged.notes], panels, most_columns=2)


def _without_time(call: Call, table: pl.DataFrame) -> tuple[pl.DataFrame, list[Dimension]]:
    """The dimensions that identify a line, and the table without the time's `grouping_id` bit."""
    groups, *others = dimensions_of(call, table)
    titles = dict(list(groups.titles.items())[:-1])
    if groups.has_subtotals:
        table = table.with_columns(pl.col("grouping_id") // 2)
    return table, [replace(groups, titles=titles), *others] if titles else others


def _tests(call: Call, metrics: Mapping[str, Metric], reference: Any) -> pl.DataFrame:
    *others, time = as_list(call.new_reader(), call.options["by"])
    confidence = call.confidence or CONFIDENCE  # ci=None leaves out the bands alone
    across = call.with_options(by=others or None, across=time, reference=reference, ci=confidence)
    table = segments.tested(across, "compare_groups", metrics)
    return table.rename({across.levels[0]: call.keys[-1]})


def _time_axis(times: pl.Series) -> tuple[pl.Series, alt.X]:
    if times.dtype in (pl.Date, pl.Datetime):
        # Local times drawn as UTC read the same wherever the page is opened.
        local = times.dt.replace_time_zone(None) if times.dtype == pl.Datetime else times
        return local.dt.epoch("ms"), alt.X("time:T", scale=alt.Scale(type="utc"), axis=axis(None))
    if times.dtype.is_numeric():
        scale = alt.Scale(zero=False, nice=False)
        return times.cast(pl.Float64), alt.X("time:Q", scale=scale, axis=axis(None, format="~f"))
    names = pl.Series([text.for_chart(text.display(value), 20) for value in times], dtype=pl.String)
    return names, alt.X("time:O", sort=None, axis=alt.Axis(title=None, labelOverlap=True))


def _panel(
    rows: pl.DataFrame, x: alt.X, scale: alt.Scale, colour: alt.Color | alt.ColorValue, title: str
) -> Chart:
    base = alt.Chart().encode(x, color=colour)
    y = alt.Y("value:Q", scale=scale, axis=axis(title))
    tips = [
        alt.Tooltip("when:N", title="From"),
        style.SERIES_TIP,
        tip("value", title, VALUE_FORMAT),
    ]
    times, layers, rings = rows["time"].n_unique(), [], []
    if rows["low"].count():
        tips += [tip("low", "Low", VALUE_FORMAT), tip("high", "High", VALUE_FORMAT)]
        opacity = 0.15 if rows["series"].n_unique() < 4 else 0.06
        # One time alone has no area to shade.
        band = base.mark_area(opacity=opacity) if times > 1 else base.mark_rule(strokeWidth=2)
        layers.append(band.encode(y="low:Q", y2="high:Q"))
    if "differs" in rows.columns:
        tips.append(tip("p_adjusted", "Adjusted p", ".2~g"))
        # Only the reference's own periods were not tested.
        pooled = rows.filter(pl.col("differs").is_null()).select("time").unique(maintain_order=True)
        width = min(_WIDTH / max(times - 1, 1), 16)
        shade = alt.Chart(pooled).mark_rule(
            color=style.MUTED, opacity=0.2, strokeWidth=width, clip=True
        )
        values = rows.select("series", "reference_value").drop_nulls().unique(maintain_order=True)
        rule = (
            alt.Chart(values).mark_rule(**style.DASHED).encode(y="reference_value:Q", color=colour)
        )
        layers = [shade.encode(x), *layers, rule]
        ring = base.transform_filter("datum.differs").mark_point(size=110, opacity=1)
        rings.append(ring.encode(y))
    size = 22 if times <= MOST_PERIODS else 6
    tips.append(tip("n", "Rows", ","))
    points = base.mark_circle(size=size, opacity=1).encode(y, tooltip=tips)
    layers += [base.mark_line(strokeWidth=1.5).encode(y), *rings, points]
    return alt.LayerChart(data=rows, layer=layers, width=_WIDTH, height=180)
