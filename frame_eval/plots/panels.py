"""Sharing groups, models and classes out among colours and panels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import altair as alt
import polars as pl

from frame_eval.errors import whole_number
from frame_eval.plots import text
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
from frame_eval.plots.style import PALETTE, colours

MOST_PANELS = 6
MOST_PLAIN_PANELS = 12
# The most points in one chart, and on one curve. They keep a chart well under a megabyte.
POINTS, CURVE_POINTS = 1800, 300
_ALTAIR_ROWS = 5000


@dataclass(frozen=True)
class Panel:
    title: str
    # The summary's row for each of the panel's series, with `series` and `colour`.
    summary: pl.DataFrame
    identity: Sequence[str]
    legend_title: str | None
    is_alone: bool

    @property
    def size(self) -> int:
        return 340 if self.is_alone else 260

    def rows(self, table: pl.DataFrame) -> pl.DataFrame:
        """The panel's part of a table, each row with the name of its `series`."""
        return matching(table, self.summary.select(*self.identity, "series"), self.identity)

    def colour(self, values: Callable[[Mapping[str, Any]], str] | None = None) -> alt.Color:
        """The colour channel. `values` tells what the legend says after each name."""
        names = self.summary["series"].to_list()
        said = None
        if values is not None:
            said = [
                values(row) if self.legend_title is None else f"{row['series']} ({values(row)})"
                for row in self.summary.to_dicts()
            ]
        below = {} if self.is_alone else {"orient": "bottom", "direction": "vertical"}
        channel = colours(names, self.summary["colour"].to_list(), self.legend_title, said, **below)
        return channel if said or self.legend_title else channel.legend(None)


@dataclass(frozen=True)
class Arrangement:
    panels: Sequence[Panel]
    notes: Sequence[str]

    def points(self, asked: int | None = None, curves_each: int = 1) -> int:
        """How many points each curve may have."""
        curves = max(sum(len(panel.summary) for panel in self.panels), 1) * curves_each
        if asked is None:
            return max(min(POINTS // curves, CURVE_POINTS), 2)
        return min(whole_number("max_points", asked, 2), max(_ALTAIR_ROWS // curves - 2, 2))


def in_colours(call: Call, summary: pl.DataFrame) -> Arrangement:
    """Classes get the colours, or else models, or else groups. The others get panels."""
    dimensions = dimensions_of(call, summary)
    varying = [d for d in dimensions if summary.select(d.columns).n_unique() > 1]
    return arrange(summary, dimensions, (varying or dimensions)[-1:], MOST_PANELS)


def in_panels(call: Call, summary: pl.DataFrame, most: int = MOST_PLAIN_PANELS) -> Arrangement:
    """A panel for each row of the summary, for plots that need the colours themselves."""
    return arrange(summary, dimensions_of(call, summary), [], most)


def with_colours(
    summary: pl.DataFrame, coloured: Sequence[Dimension]
) -> tuple[pl.DataFrame, list[str]]:
    """The rows that get a colour, with `series` and `colour`, and a note on those that do not."""
    chosen, notes = largest(summary, coloured, len(PALETTE))
    names = text.distinct(map(text.for_chart, names_of(coloured, chosen))) if coloured else ["All"]
    legend = pl.DataFrame(
        [
            *chosen,
            pl.Series("series", names, pl.String),
            pl.Series("colour", PALETTE[: len(names)], pl.String),
        ]
    )
    return matching(summary, legend, columns_of(coloured)), notes


def arrange(
    summary: pl.DataFrame, dimensions: list[Dimension], coloured: list[Dimension], most: int
) -> Arrangement:
    split = [dimension for dimension in dimensions if dimension not in coloured]
    chosen, notes = largest(summary, split, most)
    shown, more_notes = with_colours(matching(summary, chosen, columns_of(split)), coloured)
    parts = [matching(shown, one, columns_of(split)) for one in chosen.iter_slices(1)] or [shown]
    titles = names_of(split, chosen, titled=True) or [""]
    legend_title = title_of(coloured) if coloured else None
    panels = [
        Panel(title, part, columns_of(dimensions), legend_title, len(parts) == 1)
        for title, part in zip(titles, parts, strict=True)
    ]
    return Arrangement(panels, [*notes, *more_notes])
