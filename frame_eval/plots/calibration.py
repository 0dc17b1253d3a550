"""The reliability diagram, above the histogram of scores."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import altair as alt
import polars as pl

from frame_eval.errors import one_of
from frame_eval.formula.bins import Binning
from frame_eval.metrics.counts import prevalence
from frame_eval.metrics.probability import ece
from frame_eval.plots import intervals, scales, style
from frame_eval.plots.call import Call, min_max
from frame_eval.plots.panels import Panel, in_colours
from frame_eval.plots.style import Chart, Figure, axis, chart_data, tip

_HISTOGRAM_BINS = 20
# If nearly all scores are at most this, the axes end early.
_LOW_TOP = 0.5
_EDGE_TIPS = [tip("lower", "Scores above", ".4~g"), tip("upper", "Up to", ".4~g")]
_BIN_TIPS = [style.SERIES_TIP, *_EDGE_TIPS, tip("n", "Rows", ",")]


@dataclass(frozen=True)
class _Axes:
    """The range of both axes. They are logarithmic unless `low` is 0."""

    low: float = 0.0
    high: float = 1.0

    @classmethod
    def logarithmic(cls, table: pl.DataFrame, base_rate: float) -> Self:
        values = pl.concat([table["mean_score"], table["observed"]])
        least, greatest = min_max(values.filter(values > 0).append(pl.Series([base_rate])))
        low = scales.decade_below(max(least / 1.5, base_rate / 1000))
        return cls(low, min(10 * scales.decade_below(1.5 * greatest), 1))

    @classmethod
    def linear(cls, table: pl.DataFrame, span: tuple[float, float] | None) -> Self:
        """From 0 to 1 or, where the scores keep to a `span`, as far as the points reach."""
        _, greatest = min_max(pl.concat([table["mean_score"], table["observed"]]).drop_nulls())
        return cls(0.0, math.ceil(20 * max(greatest, span[1])) / 20) if span else cls()

    @property
    def scale(self) -> alt.Scale:
        if self.low:
            return scales.log_scale(self.low, self.high)
        return alt.Scale(domain=[0, self.high], nice=False)

    def axis(self, title: str | None, **more: Any) -> alt.Axis:
        return axis(title, **more, **scales.ticks(self.low, self.high) if self.low else {})

    def place(self, column: str) -> pl.Expr:
        return pl.col(column).clip(self.low, self.high)


def calibration(
    call: Call,
    bins: int | Iterable[float] = 10,
    strategy: str = "uniform",
    top_label: bool = False,
    scale: str = "auto",
) -> Figure:
    one_of("scale", scale, ["auto", "linear", "log"])
    binning = Binning.parse(bins, strategy)
    bins = binning.given_edges or binning.count

    def binned(name: str | None = None, **arguments: Any) -> pl.DataFrame:
        return call.table("calibration", name, top_label=top_label, **arguments)

    # This comes first, so that bad input gets the message of `calibration`.
    table = binned("calibration", bins=bins, strategy=strategy)
    if top_label:
        summary = call.table("metrics", metrics={"ece": ece(bins, strategy)}, average="auto")
        base_rate = 0.5
    else:
        summary = call.by_class({"ece": ece(bins, strategy), "share": prevalence})
        base_rate = scales.median_prevalence(summary["share"])
    is_log = scale == "log" or (scale == "auto" and base_rate < scales.RARE)
    span = _span(binned(bins=_HISTOGRAM_BINS, strategy="quantile"), base_rate) if is_log else None
    if scale == "auto" and not is_log and (top := _top_score(table)) <= _LOW_TOP:
        span = 0, top
    is_respaced = span is not None and strategy == "uniform" and not binning.given_edges
    drawn_bins = _even_bins(binning.count, span) if is_respaced else bins

    def reliability(metrics: object = None, **resampling: Any) -> pl.DataFrame:
        return binned("calibration", bins=drawn_bins, strategy=strategy, **resampling)

    arranged = in_colours(call, summary)
    points = arranged.points(curves_each=2)
    with_bars, left_out = intervals.with_bin_intervals(call, reliability, summary)
    if with_bars is not None or is_respaced:
        table = reliability() if with_bars is None else with_bars
    table = table.with_columns(**intervals.bounds(table, "observed"))
    axes = _Axes.logarithmic(table, base_rate) if is_log else _Axes.linear(table, span)
    # Quantile bins hold equal counts and would draw flat, so the histogram gets even bins instead.
    is_histogram = 0 < len(binning.edges) <= points + 1 and not is_respaced
    if is_histogram:
        histogram = table
    else:
        histogram = binned(bins=_even_bins(_HISTOGRAM_BINS, _histogram_span(axes)))

    tallest = min_max(pl.concat(panel.rows(histogram) for panel in arranged.panels)["n"])[1]

    def draw(panel: Panel) -> Chart:
        colour = panel.colour("ECE", "ece")
        stride = (pl.len() + points - 1) // points
        rows = panel.rows(table).filter((pl.int_range(pl.len()) % stride == 0).over("series"))
        diagram = _diagram(panel, rows, colour, axes, top_label)
        bars = _histogram(panel, panel.rows(histogram), colour, axes, top_label)
        bars.encoding.y["scale"] = alt.Scale(domain=[0, tallest])
        return alt.VConcatChart(vconcat=[diagram, bars], spacing=8)

    bars = "" if with_bars is None else f" Bars: {intervals.caption(call)}s."
    notes = [f"Calibrated scores lie on the dashed line.{bars}"]
    if is_log:
        has_none = (table["observed"] == 0).any()
        notes.append("Logarithmic axes." + (" Hollow: a bin with no positive." if has_none else ""))
    if is_respaced:
        notes.append(f"Bins are even on this axis. ECE keeps its {binning.count} of equal width.")
    notes += [*left_out, *arranged.notes]
    if binning.count > points:
        notes.append(f"At most {points} evenly spaced bins of each curve are drawn.")
    title = "Calibration of the top class" if top_label else "Calibration"
    return Figure(title, notes, [(p.title, draw(p)) for p in arranged.panels], has_own_legends=True)


def _span(quantiles: pl.DataFrame, base_rate: float) -> tuple[float, float]:
    """The range of scores that the logarithmic bins cover."""
    low, high = min_max(quantiles["upper"].drop_nulls())
    high = high or 1.0
    return min(max(low, min(base_rate, high) / 20), high / 2), high


def _top_score(table: pl.DataFrame) -> float:
    """The bin edge that 99% of the rows do not exceed."""
    n = pl.col("n")
    edges = table.sort("upper").filter(n.cum_sum() >= 0.99 * n.sum())["upper"].drop_nulls()
    return (edges[0] if len(edges) else 0) or 1.0


def _histogram_span(axes: _Axes) -> tuple[float, float]:
    """The upper edges of the histogram's first and last bins. On a linear axis the first is 0."""
    low, high = axes.low, axes.high
    return low and low * (high / low) ** (1 / _HISTOGRAM_BINS), high


def _even_bins(count: int, span: tuple[float, float] | None) -> int | list[float]:
    """Bins over `span`, log-spaced unless it starts at 0. The outer two extend to 0 and 1."""
    if span is None or span == (0, 1):
        return count
    if span[0] == 0:
        return [*(round(span[1] * k / count, 12) for k in range(count)), 1]
    return [0, *scales.steps(*span, count)[:-1], 1]


def _diagram(
    panel: Panel, rows: pl.DataFrame, colour: alt.Color, axes: _Axes, top_label: bool
) -> alt.LayerChart:
    x = alt.X("x:Q", scale=axes.scale, axis=axes.axis(None, labels=False))
    base = alt.Chart().encode(x, colour)
    title = "Share right" if top_label else "Observed share of positives"
    line = base.encode(alt.Y("y:Q", scale=axes.scale, axis=axes.axis(title)))
    values = [tip("mean_score", "Mean score", ".3~g"), tip("observed", "Observed", ".3~g")]
    tips = _BIN_TIPS + values
    ends, marks = [axes.low, axes.high], []
    if axes.low:  # a log axis has no 0, so such bins are drawn at the bottom, off the line
        empty = line.transform_filter("datum.observed == 0").encode(tooltip=tips)
        marks.append(empty.mark_point(size=30, opacity=1, fill="white", strokeWidth=1.5))
        line = line.transform_calculate(y="datum.observed > 0 ? datum.y : null")
    points = line.mark_circle(size=40, opacity=1).encode(tooltip=tips)
    layers = [style.guide(ends, ends), line.mark_line(strokeWidth=1.5), points, *marks]
    if rows["low"].count():
        bars = base.mark_rule(opacity=0.6 if len(panel.summary) < 4 else 0.3, strokeWidth=1.5)
        layers.insert(1, bars.encode(y="low:Q", y2="high:Q"))
    columns = {"x": "mean_score", "y": "observed", "low": "low", "high": "high"}
    clipped = {name: axes.place(column) for name, column in columns.items()}
    data = chart_data(rows, "series", "lower", "upper", "n", "mean_score", "observed", **clipped)
    return panel.layered(data, layers, height=panel.size * 9 // 10)


def _histogram(
    panel: Panel, rows: pl.DataFrame, colour: alt.Color, axes: _Axes, top_label: bool
) -> alt.Chart:
    """The series stand side by side within each bin."""
    names = panel.summary["series"]
    place = pl.col("series").cast(pl.Enum(names)).to_physical()
    lower, upper = axes.place("lower"), axes.place("upper")
    edges = {}
    for shift, edge in enumerate(["left", "right"]):
        part = 0.05 + 0.9 * (place + shift) / len(names)
        edges[edge] = (
            lower * (upper / lower) ** part if axes.low else lower + (upper - lower) * part
        )
    data = chart_data(rows, "series", "lower", "upper", "n", **edges)
    bars: alt.Chart = alt.Chart(data, width=panel.size, height=panel.size // 5).mark_rect()
    title = "Probability of the top class" if top_label else "Predicted probability"
    x = alt.X("left:Q", scale=axes.scale, axis=axes.axis(title))
    y = alt.Y("n:Q", axis=axis("Rows", tickCount=2, labelExpr="format(datum.value, '~s')"))
    return bars.encode(x, alt.X2("right:Q"), y, alt.Y2Datum(0), colour, tooltip=_BIN_TIPS)
