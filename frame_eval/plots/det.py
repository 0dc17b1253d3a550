"""The detection error trade-off, on normal-deviate axes."""

import altair as alt
import numpy as np
import polars as pl
from scipy.special import ndtri

from frame_eval.plots.call import Call
from frame_eval.plots.curves import eer_points
from frame_eval.plots.figure import Chart, Figure
from frame_eval.plots.panels import Panel, in_colours
from frame_eval.plots.style import axis, curve, curve_rows, drawn, guide, tip
from frame_eval.plots.text import UNDEFINED

_TICKS = np.array([1e-5, 1e-4, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99])
# Normal-deviate axes stretch the ends of a curve. So many points are fetched, and then thinned
# to even steps on those axes.
_FETCHED_POINTS = 200_000


def det(call: Call, max_points: int | None = None) -> Figure:
    summary = call.by_class(["eer", "eer_threshold"])
    arranged = in_colours(call, summary)
    points = arranged.points(max_points)
    fetched = max(points, _FETCHED_POINTS // max(len(summary), 1))
    table = call.table("sweep", metrics=["fpr", "fnr"], max_points=fetched)
    ticks = _ticks(pl.concat([panel.summary["eer"] for panel in arranged.panels]))
    low, high = ticks[0], ticks[-1]
    scale = alt.Scale(domain=[low, high], nice=False, zero=False)
    label = "format(cumulativeNormal(datum.value), '.2~p')"

    def deviate(rate: pl.Series) -> pl.Series:
        """Rates of 0 and 1 are infinitely far off; they are drawn just beyond the frame."""
        return pl.Series(ndtri(rate.to_numpy()), nan_to_null=True).clip(low - 1, high + 1)

    def draw(panel: Panel) -> Chart:
        colour = panel.colour(
            lambda row: f"EER {UNDEFINED}" if row["eer"] is None else f"EER {row['eer']:.2%}"
        )
        rows = panel.rows(table)
        rows = _thinned(rows.with_columns(x=deviate(rows["fpr"]), y=deviate(rows["fnr"])), points)
        base = alt.Chart().encode(
            alt.X("x:Q", scale=scale, axis=_axis("False positive rate", ticks, label)),
            alt.Y("y:Q", scale=scale, axis=_axis("False negative rate", ticks, label)),
            colour,
        )
        at = pl.lit(deviate(panel.summary["eer"]))
        layers = [
            guide([low, high], [low, high]),
            *curve(base, tip("fpr", "FPR", ".3~p"), tip("fnr", "FNR", ".3~p"), clip=True),
            eer_points(drawn(panel.summary, "series", "eer", "eer_threshold", x=at, y=at), colour),
        ]
        data = curve_rows(rows, "fpr", "fnr", "x", "y")
        return alt.LayerChart(data=data, layer=layers, width=panel.size, height=panel.size)

    notes = ["Dots mark the equal error rate. Lower left is better.", *arranged.notes]
    panels = [(panel.title, draw(panel)) for panel in arranged.panels]
    return Figure("Detection error trade-off", notes, panels, has_own_legends=True)


def _axis(title: str, ticks: list[float], label: str) -> alt.Axis:
    return axis(title, values=ticks, labelExpr=label, tickCount=len(ticks), labelOverlap=False)


def _ticks(eers: pl.Series) -> list[float]:
    """From well below the best equal error rate to well above the worst."""
    rates = eers.drop_nulls().to_numpy()
    best, worst = rates[rates > 0].min(initial=0.5), rates.max(initial=0)
    first = np.searchsorted(_TICKS, best / 20, "right") - 1
    last = np.searchsorted(_TICKS, np.clip(worst * 4, 0.2, 0.95))
    deviates: list[float] = ndtri(_TICKS[max(first, 0) : last + 1]).tolist()
    return deviates


def _thinned(rows: pl.DataFrame, points: int) -> pl.DataFrame:
    along = pl.col("x") - pl.col("y")
    step = ((along - along.min()) / (along.max() - along.min()) * (points - 1)).floor()
    return rows.filter((step.is_first_distinct() | (pl.len() <= points)).over("series"))
