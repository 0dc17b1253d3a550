"""The main metrics over time."""

import datetime
from collections.abc import Callable
from typing import Any

import altair as alt
import polars as pl

from frame_eval.errors import EvalError
from frame_eval.metrics.counts import prevalence
from frame_eval.plots import intervals, text
from frame_eval.plots.call import Call
from frame_eval.plots.dimensions import dimensions_of
from frame_eval.plots.figure import Chart, Figure
from frame_eval.plots.panels import with_colours
from frame_eval.plots.style import INK, axis, colours, drawn, series_tip, tip
from frame_eval.report.scope import Scope

# The key that rounds the time to a period, or None where the host has none.
PeriodKey = Callable[[str], Any]

MOST_PERIODS, MOST_TIMES = 60, 480
_DAYS = {"week": 7, "month": 31, "quarter": 92}


def trend(call: Call, scope: Scope, time: Any, period_key: PeriodKey) -> Figure:
    wanted = [m for m in scope.metrics if m in ("roc_auc", "accuracy", "precision", "recall")]
    metrics = {name: scope.metrics[name] for name in wanted}
    if not call.has_classes and scope.has_decisions:
        metrics["prevalence"] = prevalence
    period = _period(call, time, period_key)
    call = call.changed(by=time if period is None else period_key(period))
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
        if name == "prevalence":  # the same for every model, so it is drawn once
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


def _period(call: Call, time: Any, period_key: PeriodKey) -> str | None:
    """The shortest period that leaves few points; None to take the times as they are."""
    daily = period_key("day")
    probe = call.changed(by=time if daily is None else daily)
    if len(probe.keys) != 1 or probe.request.keys.has_subtotals:
        raise EvalError(f"time must be one column, not {time!r}.")
    times = probe.table("metrics", metrics=()).to_series().drop_nulls().unique()
    if daily is None:
        if len(times) > MOST_TIMES:
            raise EvalError(
                f"time has {len(times):,} distinct values, and a trend draws {MOST_TIMES} at most."
                " Round it to weeks or months first, or pass the name of a datetime column."
            )
        return None
    if len(times) <= MOST_PERIODS:
        is_short = len(times) < 3 and times.dtype == pl.Datetime
        return "hour" if is_short else "day"
    first, last = times.sort().gather([0, -1])
    days = (last - first) / datetime.timedelta(days=1)
    return next((name for name, length in _DAYS.items() if days / length < MOST_PERIODS), "year")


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
