"""The marks and colours that the plots share, and the figure that holds a plot's panels.

Nothing here uses chart config, so the user's own config still applies.
"""

import json
import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import altair as alt
import polars as pl

from frame_eval.formula.binary import CELL_NAMES
from frame_eval.plots import text

# Petroff's ten colours, chosen to stay apart under colour blindness; the greyest come last.
PALETTE = (
    *("#3f90da", "#ffa90e", "#bd1f01", "#832db6", "#94a4a2"),
    *("#a96b59", "#e76300", "#92dadd", "#b9ac70", "#717581"),
)
# Models and groups take those. Classes and metrics take Tol's muted colours, so that a colour has
# one meaning on a page.
OTHER_PALETTE = (
    *("#332288", "#44aa99", "#999933", "#aa4499", "#117733"),
    *("#ddcc77", "#882255", "#88ccee", "#8a919c", "#cc6677"),
)
INK, MUTED = "#22262b", "#6b7280"
DASHED: dict[str, Any] = {"strokeDash": [4, 4], "strokeWidth": 1}
_DIAMOND: dict[str, Any] = {"shape": "diamond", "stroke": INK, "strokeWidth": 1}
UNIT = alt.Scale(domain=[0, 1])

SERIES_TIP = alt.Tooltip("series:N", title="Series")
CELL_TIPS = [alt.Tooltip(f"{name}:Q", title=name.upper(), format=",.10~r") for name in CELL_NAMES]


def colours(
    names: Sequence[str],
    palette: Sequence[str],
    title: str | None,
    labels: Sequence[str] | None = None,
    **legend: Any,
) -> alt.Color:
    """Colours by `series`. `labels` replace the series' names in the legend."""
    if labels is not None:
        # Only an expression can relabel a legend. As ASCII JSON, each text is one string in it.
        legend["labelExpr"] = f"{json.dumps(list(labels))}[datum.index]"
    legend |= {"labelLimit": 0, "titleLimit": 0, "symbolOpacity": 1}
    key = alt.Legend(title=title and text.for_chart(title), **legend)
    scale = alt.Scale(domain=list(names), range=list(palette))
    return alt.Color("series:N", title="Series", scale=scale, legend=key)


def chart_data(rows: pl.DataFrame, *columns: str, **computed: pl.Expr) -> pl.DataFrame:
    """Select a chart's columns. Floats are rounded, and null unless finite, as JSON requires."""
    floats = pl.col(pl.Float64)
    rounded = pl.when(floats.is_finite()).then(floats.round_sig_figs(7))
    return rows.select(*columns, **computed).with_columns(rounded)


def curve_rows(rows: pl.DataFrame, *columns: str, **computed: pl.Expr) -> pl.DataFrame:
    """`chart_data` with each point's order, counts and threshold (as text, to allow `inf`)."""
    threshold = pl.col("threshold").round_sig_figs(7).cast(pl.String)
    computed |= {"threshold": threshold, "order": pl.int_range(pl.len())}
    return chart_data(rows, "series", *columns, *CELL_NAMES, **computed)


def curve(base: alt.Chart, *tips: alt.Tooltip, **line: Any) -> list[alt.Chart]:
    """A line, and invisible points on it that carry the tooltips."""
    tooltip = [SERIES_TIP, alt.Tooltip("threshold:N", title="Threshold"), *tips, *CELL_TIPS]
    return [
        base.mark_line(strokeJoin="round", **line).encode(order="order:Q"),
        base.mark_circle(size=90, opacity=0, clip=True, aria=False).encode(tooltip=tooltip),
    ]


def band(colour: alt.Color, upper: tuple[str, str], lower: tuple[str, str]) -> alt.Chart:
    """The shape between two outlines of a curve, each given as its columns for x and y."""
    is_upper = "datum.key == 'series'"
    outline: alt.Chart = (
        alt.Chart()
        .transform_fold(["series", "order"])  # any two columns, to have each row twice
        .transform_calculate(
            x=f"{is_upper} ? datum.{upper[0]} : datum.{lower[0]}",
            y=f"{is_upper} ? datum.{upper[1]} : datum.{lower[1]}",
            around=f"{is_upper} ? datum.order + 1 : -datum.order",
        )
        .transform_filter("isValid(datum.x) && isValid(datum.y)")
        .mark_line(filled=True, fillOpacity=0.18, strokeWidth=0, clip=True, aria=False)
    )
    return outline.encode(x="x:Q", y="y:Q", color=colour, order="around:Q")


def guide(xs: Sequence[float], ys: Sequence[float]) -> alt.Chart:
    """A dashed reference line."""
    ends = pl.DataFrame({"x": xs, "y": ys})
    line: alt.Chart = alt.Chart(ends).mark_line(color=MUTED, clip=True, aria=False, **DASHED)
    return line.encode(x="x:Q", y="y:Q")


def operating_points(rows: pl.DataFrame, colour: alt.Color, x: str, y: str) -> alt.Chart:
    """A diamond for each series, at its metrics `x` and `y`."""
    data = chart_data(rows, "series", x=pl.col(x), y=pl.col(y))
    tips = [SERIES_TIP, tip("x", text.metric_name(x)), tip("y", text.metric_name(y))]
    marks: alt.Chart = alt.Chart(data).mark_point(size=150, filled=True, opacity=1, **_DIAMOND)
    return marks.encode(x="x:Q", y="y:Q", color=colour, tooltip=tips)


def tip(field: str, title: str, spec: str = ".3f") -> alt.Tooltip:
    return alt.Tooltip(f"{field}:Q", title=text.for_chart(title), format=spec)


def axis(title: str | None, **properties: Any) -> alt.Axis:
    """The title goes on the axis: on a channel, Vega-Lite would paste it into expressions."""
    defaults: dict[str, Any] = {"tickCount": 5, "gridOpacity": 0.5}
    return alt.Axis(title=title and text.for_chart(title), **defaults | properties)


Chart: TypeAlias = alt.LayerChart | alt.VConcatChart | alt.ConcatChart


@dataclass(frozen=True)
class Figure:
    """A plot's panels. `chart` joins them; the report lays them out itself, to fit any screen."""

    title: str
    notes: Sequence[str]
    # Each panel's title and chart.
    panels: Sequence[tuple[str, Chart]]
    most_columns: int = 4
    # Whether the legends quote values, such as an AUC, so that each panel needs its own.
    has_own_legends: bool = False
    shares_y: bool = False

    def titled_panels(self) -> list[Chart]:
        return [
            chart.properties(title=alt.Title(text.lines(title, 40), fontSize=12, anchor="middle"))
            if title
            else chart
            for title, chart in self.panels
        ]

    def chart(self, caveats: Sequence[str]) -> Chart:
        notes = [*caveats, *self.notes]
        if len(self.panels) == 1:
            name, chart = self.panels[0]
            return chart.properties(title=self._title([*text.lines(name, 70), *notes], 70))
        count = len(self.panels)
        columns = min(count if count <= 3 else math.ceil(math.sqrt(count)), self.most_columns)
        grid = alt.concat(*self.titled_panels(), columns=columns, spacing=28)
        grid = grid.resolve_scale(y="shared") if self.shares_y else grid
        titled: Chart = grid.properties(title=self._title(notes, 50 * max(columns, 2)))
        return titled.resolve_scale(color="independent") if self.has_own_legends else titled

    def _title(self, notes: Sequence[str], width: int) -> alt.Title:
        return alt.Title(
            text.for_chart(self.title, 80),
            subtitle=[line for note in notes for line in textwrap.wrap(note, width)],
            subtitleColor=MUTED,
            anchor="start",
            fontSize=15,
            offset=12,
        )
