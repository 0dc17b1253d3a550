"""The reliability diagram, above the histogram of scores."""

from collections.abc import Iterable
from typing import Any

import altair as alt
import polars as pl

from frame_eval.formula.bins import Binning
from frame_eval.metrics.counts import prevalence
from frame_eval.metrics.probability import ece
from frame_eval.plots import intervals
from frame_eval.plots.call import Call
from frame_eval.plots.curves import saying
from frame_eval.plots.figure import Chart, Figure
from frame_eval.plots.panels import Panel, in_colours
from frame_eval.plots.style import UNIT, axis, drawn, guide, series_tip, tip
from frame_eval.uncertainty.methods import bin_method

_HISTOGRAM_BINS = 20


def calibration(call: Call, bins: int | Iterable[float] = 10, strategy: str = "uniform") -> Figure:
    binning = Binning.parse(bins, strategy)
    bins = binning.given_edges or binning.count

    def reliability(metrics: object = None, **resampling: Any) -> pl.DataFrame:
        return call.table("calibration", "calibration", bins=bins, strategy=strategy, **resampling)

    plain = reliability()
    summary = call.per_class({"ece": ece(bins, strategy)})
    arranged = in_colours(call, summary)
    points = arranged.points(curves_each=2)
    found, left_out = intervals.with_intervals(
        call,
        reliability,
        {"observed": prevalence},
        intervals.scores_in(summary),
        lambda _, *how: bin_method(*how),
    )
    table = plain if found is None else found
    table = table.with_columns(**intervals.bounds(table, "observed"))
    # Quantile bins hold equal counts and would draw flat, so the histogram gets even bins instead.
    is_histogram = 0 < len(binning.edges) <= points + 1
    histogram = table if is_histogram else call.table("calibration", bins=_HISTOGRAM_BINS)

    def draw(panel: Panel) -> Chart:
        colour = panel.colour(saying("ECE", "ece"))
        stride = (pl.len() + points - 1) // points
        rows = panel.rows(table).filter((pl.int_range(pl.len()) % stride == 0).over("series"))
        strips = [_diagram(panel, rows, colour), _histogram(panel, panel.rows(histogram), colour)]
        return alt.VConcatChart(vconcat=strips, spacing=8)

    bars = "" if found is None else f" Bars: {intervals.caption(call)}s."
    notes = [f"On the dashed line, scores come true.{bars}", *left_out, *arranged.notes]
    if binning.count > points:
        notes.append(f"At most {points} evenly spaced bins of each curve are drawn.")
    return Figure(
        "Calibration", notes, [(p.title, draw(p)) for p in arranged.panels], has_own_legends=True
    )


def _bin_tips() -> list[alt.Tooltip]:
    return [
        series_tip(),
        tip("lower", "Scores above", ".4~g"),
        tip("upper", "Up to", ".4~g"),
        tip("n", "Rows", ","),
    ]


def _diagram(panel: Panel, rows: pl.DataFrame, colour: alt.Color) -> alt.LayerChart:
    x = alt.X("mean_score:Q", scale=UNIT, axis=axis(None, labels=False))
    base = alt.Chart().encode(x, colour)
    line = base.encode(alt.Y("observed:Q", scale=UNIT, axis=axis("Observed share of positives")))
    tips = [*_bin_tips(), tip("mean_score", "Mean score"), tip("observed", "Observed")]
    layers = [
        guide([0, 1], [0, 1]),
        line.mark_line(strokeWidth=1.5),
        line.mark_circle(size=40, opacity=1).encode(tooltip=tips),
    ]
    if rows["low"].count():
        bars = base.mark_rule(opacity=0.6 if len(panel.summary) < 4 else 0.3, strokeWidth=1.5)
        layers.insert(1, bars.encode(y="low:Q", y2="high:Q"))
    data = drawn(rows, "series", "lower", "upper", "n", "mean_score", "observed", "low", "high")
    return alt.LayerChart(data=data, layer=layers, width=panel.size, height=panel.size * 9 // 10)


def _histogram(panel: Panel, rows: pl.DataFrame, colour: alt.Color) -> alt.Chart:
    """The series stand side by side within each bin."""
    names = panel.summary["series"]
    place = pl.col("series").cast(pl.Enum(names)).to_physical()
    width = pl.col("upper") - pl.col("lower")
    edges = {
        edge: pl.col("lower") + width * (0.05 + 0.9 * (place + shift) / len(names))
        for shift, edge in enumerate(["left", "right"])
    }
    data = drawn(rows, "series", "lower", "upper", "n", **edges)
    bars: alt.Chart = alt.Chart(data, width=panel.size, height=panel.size // 5).mark_rect()
    return bars.encode(
        alt.X("left:Q", scale=UNIT, axis=axis("Predicted probability")),
        alt.X2("right:Q"),
        alt.Y("n:Q", axis=axis("Rows", tickCount=2, labelExpr="format(datum.value, '~s')")),
        alt.Y2Datum(0),
        colour,
        tooltip=_bin_tips(),
    )
