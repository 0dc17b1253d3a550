"""Charts with a line for each segment, and on it a dot and an interval for each model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import altair as alt
import polars as pl

from frame_eval.plots import text
from frame_eval.plots.call import Call
from frame_eval.plots.dimensions import (
    Dimension,
    columns_of,
    dimensions_of,
    keeps_order,
    largest,
    matching,
    names_of,
)
from frame_eval.plots.figure import Chart
from frame_eval.plots.panels import POINTS, with_colours
from frame_eval.plots.style import axis, colours, series_tip, tip

# A year of weeks must have no holes.
MOST_SEGMENTS, MOST_IN_ORDER = 30, 60
FIGURES = ",.4~r"


@dataclass(frozen=True)
class Dots:
    # The summary's rows that are drawn, with `segment`, `series` and `colour`.
    rows: pl.DataFrame
    listed: Sequence[Dimension]
    coloured: Sequence[Dimension]
    is_ordered: bool
    notes: Sequence[str]

    @classmethod
    def of(cls, call: Call, summary: pl.DataFrame, panels: int) -> Self:
        dimensions, is_ordered = dimensions_of(call, summary), keeps_order(call, summary)
        listed = [d for d in dimensions if d.plural != "models"] or dimensions
        coloured = [d for d in dimensions if d not in listed]
        rows, models_left_out = with_colours(summary, coloured)
        room = POINTS // (panels * max(rows["series"].n_unique(), 1))
        most = min(MOST_IN_ORDER if is_ordered else MOST_SEGMENTS, max(room, 1))
        chosen, left_out = largest(rows, listed, most)
        names = text.distinct(map(text.for_chart, names_of(listed, chosen))) if listed else ["All"]
        named = pl.DataFrame([*chosen, pl.Series("segment", names, pl.String)])
        rows = matching(rows, named, columns_of(listed))
        return cls(rows, listed, coloured, is_ordered, [*left_out, *models_left_out])

    @property
    def legend(self) -> pl.DataFrame:
        return self.rows.unique("series", maintain_order=True)

    @property
    def colour(self) -> alt.Color:
        channel = colours(self.legend["series"].to_list(), self.legend["colour"].to_list(), "model")
        return channel if self.coloured else channel.legend(None)

    def _order(self, rows: pl.DataFrame, higher_is_better: bool | None) -> list[str]:
        means = rows.group_by("segment", maintain_order=True).agg(pl.col("value").mean())
        if not self.is_ordered:
            falling = higher_is_better is not False
            means = means.sort("value", descending=falling, nulls_last=True, maintain_order=True)
        return means["segment"].to_list()

    def panel(
        self,
        rows: pl.DataFrame,
        title: str,
        higher_is_better: bool | None,
        tips: Sequence[alt.Tooltip],
        guides: Sequence[alt.Chart],
    ) -> Chart:
        """`rows` hold `segment`, `series`, `value`, `low`, `high` and `hollow`."""
        order, models = self._order(rows, higher_is_better), self.legend["series"]
        y = alt.Y("segment:N", scale=alt.Scale(domain=order)).axis(
            title=None,
            ticks=False,
            domain=False,
            labelLimit=0,
            labelPadding=8,
            grid=len(models) > 1,
            tickBand="extent",
        )
        placed, named = alt.Chart().encode(y), [alt.Tooltip("segment:N", title="Segment")]
        if len(models) > 1:
            # Given no sort, Vega-Lite makes one by pasting the models' names into an expression.
            offsets = alt.Scale(domain=models.to_list(), paddingOuter=0.6)
            placed = placed.encode(alt.YOffset("series:N", scale=offsets, sort="ascending"))
            named.append(series_tip())
        named.append(tip("value", title, FIGURES))
        layers = list(guides)
        if rows["low"].count():
            named += [tip("low", "Low", FIGURES), tip("high", "High", FIGURES)]
            bars = placed.mark_rule(strokeWidth=2, opacity=0.55)
            layers.append(bars.encode(self.colour, x="low:Q", x2="high:Q"))
        x = alt.X("value:Q", scale=alt.Scale(zero=False, padding=8, nice=False), axis=axis(title))
        points = placed.encode(x, self.colour, tooltip=[*named, *tips])
        layers.append(points.transform_filter("!datum.hollow").mark_circle(size=60, opacity=1))
        if rows["hollow"].any():
            hollow = points.mark_point(size=45, opacity=1, fill="white", strokeWidth=1.5)
            layers.append(hollow.transform_filter("datum.hollow"))
        if rows["value"].has_nulls():
            absent = placed.mark_text(
                text=text.UNDEFINED, x=4, align="left", color="gray", fontSize=10
            )
            layers.append(absent.transform_filter("!isValid(datum.value)"))
        spacing = 10 if len(order) <= MOST_SEGMENTS else 5
        row_height = max(spacing + 8 * len(models), 34 if len(order) <= 6 else 0)
        return alt.LayerChart(
            data=rows, layer=layers, width=320, height=row_height * max(len(order), 1)
        )
