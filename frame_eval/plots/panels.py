"""Assigning a table's groups, models and classes to colours and panels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import altair as alt
import polars as pl

from frame_eval.errors import whole_number
from frame_eval.plots import style, text
from frame_eval.plots.call import Call
from frame_eval.plots.style import Chart, Figure
from frame_eval.request.source import TEXT

SUBTOTAL = "All"
# Periods and intervals as they are written: 2024-W03, 2024Q1, (0, 10].
_SPAN = r"^(\d{4}([-/QW]|$)|[(\[].*, .*[)\]]$)"


@dataclass(frozen=True)
class Dimension:
    """Columns that identify rows together: the groups, levels, models or classes."""

    plural: str
    # Each column in the table, and what the user calls it.
    titles: Mapping[str, str]
    has_subtotals: bool = False

    @property
    def columns(self) -> list[str]:
        return [*self.titles, "grouping_id"] if self.has_subtotals else list(self.titles)

    def parts(self, row: Mapping[str, Any], *, titled: bool = False) -> list[str]:
        """A row's values. With `titled`, numbers are prefixed with their column's title."""
        left_out = row["grouping_id"] if self.has_subtotals else 0
        parts = []
        for place, (column, title) in enumerate(self.titles.items(), 1):
            value = row[column]
            if left_out >> (len(self.titles) - place) & 1:
                parts.append(SUBTOTAL)
            elif titled and isinstance(value, int | float):
                parts.append(f"{title} {value}" if column == "class_label" else f"{title}: {value}")
            else:
                parts.append(text.display(value))
        return parts


def dimensions_of(call: Call, table: pl.DataFrame) -> list[Dimension]:
    """The dimensions that identify the table's rows, in the order of its columns."""
    keys = call.request.keys
    titles = dict(zip(call.keys, (key.name for key in keys.columns), strict=True))
    dimensions = [Dimension("groups", titles, keys.has_subtotals)] if titles else []
    if call.levels:
        across = (column.name for column in call.request.across.columns)
        dimensions.append(Dimension("levels", dict(zip(call.levels, across, strict=True))))
    if call.request.layout.names_models:
        dimensions.append(Dimension("models", {"model": "model"}))
    if call.has_classes and "class_label" in table.columns:
        dimensions.append(Dimension("classes", {"class_label": "class"}))
    return dimensions


def keeps_order(call: Call, table: pl.DataFrame) -> bool:
    """Whether a key is a time, a number or in a declared order, which sorting would hide."""
    columns = (*call.request.keys.columns, *call.request.across.columns)
    for column, name in zip(columns, call.keys + call.levels, strict=True):
        values = table[name].drop_nulls()
        if values.dtype.is_temporal() or values.dtype.is_numeric():
            return True
        if values.dtype == pl.Enum and not column.is_alphabetical:
            return True
        if isinstance(values.dtype, TEXT) and values.cast(pl.String).str.contains(_SPAN).all():
            return True
    return False


def columns_of(dimensions: Sequence[Dimension]) -> list[str]:
    return [column for dimension in dimensions for column in dimension.columns]


def title_of(dimensions: Sequence[Dimension]) -> str:
    return ", ".join(title for dimension in dimensions for title in dimension.titles.values())


def names_of(
    dimensions: Sequence[Dimension], rows: pl.DataFrame, *, titled: bool = False
) -> list[str]:
    titled = titled or sum(len(dimension.titles) for dimension in dimensions) > 1
    return [
        ", ".join(part for dimension in dimensions for part in dimension.parts(row, titled=titled))
        for row in rows.to_dicts()
    ]


def with_names(rows: pl.DataFrame, dimensions: Sequence[Dimension], column: str) -> pl.DataFrame:
    """Add a column of distinct names that are safe to draw."""
    names = map(text.for_chart, names_of(dimensions, rows)) if dimensions else ["All"]
    return pl.DataFrame([*rows, pl.Series(column, text.distinct(names), pl.String)])


def totals(table: pl.DataFrame, by: Sequence[str], sums: Sequence[pl.Expr]) -> pl.DataFrame:
    return table.group_by(by, maintain_order=True).agg(sums) if by else table.select(sums)


def matching(table: pl.DataFrame, selected: pl.DataFrame, on: Sequence[str]) -> pl.DataFrame:
    """An inner join that matches nulls and keeps the table's order. `on` may be empty."""
    if not on:
        return table.join(selected, how="cross", maintain_order="left") if selected.width else table
    return table.join(selected, on=on, nulls_equal=True, maintain_order="left")


def largest(
    summary: pl.DataFrame, dimensions: Sequence[Dimension], most: int
) -> tuple[pl.DataFrame, list[str]]:
    """The largest values of these dimensions, in the summary's order, and a note on the rest."""
    if not dimensions:
        return pl.DataFrame(), []
    columns, plurals = columns_of(dimensions), [dimension.plural for dimension in dimensions]
    by_class = "classes" in plurals and "n_pos" in summary.columns
    # All models have the same rows, so none is larger and the first ones are kept.
    size = pl.lit(0) if plurals == ["models"] else pl.col("n_pos" if by_class else "n").sum()
    sizes = summary.group_by(columns, maintain_order=True).agg(__size=size)
    selected = sizes.filter(pl.col("__size").rank("ordinal", descending=True) <= most)
    if len(sizes) <= most:
        return selected.select(columns), []
    which = f"first {most}" if plurals == ["models"] else f"{most} largest"
    kind = plurals[0] if len(plurals) == 1 else "combinations"
    note = f"The {which} of {len(sizes):,} {kind}; {len(sizes) - most:,} left out."
    return selected.select(columns), [note]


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

    def layered(
        self, rows: pl.DataFrame, layers: Sequence[alt.Chart], height: int | None = None
    ) -> alt.LayerChart:
        """A chart as wide as the panel, and square unless it is given a height."""
        return alt.LayerChart(data=rows, layer=layers, width=self.size, height=height or self.size)

    def colour(
        self, metric: str = "", column: str = "", write: Callable[[Any], str] = text.number
    ) -> alt.Color:
        """The colour channel. With a `metric`, the legend quotes each series' value of `column`."""
        names, palette = self.summary["series"].to_list(), self.summary["colour"].to_list()
        labels = [f"{metric} {write(value)}" for value in self.summary[column]] if metric else None
        if labels and self.legend_title is not None:
            labels = [f"{name} ({value})" for name, value in zip(names, labels, strict=True)]
        below = {} if self.is_alone else {"orient": "bottom", "direction": "vertical"}
        channel = style.colours(names, palette, self.legend_title, labels, **below)
        return channel if labels or self.legend_title else channel.legend(None)


@dataclass(frozen=True)
class Arrangement:
    panels: Sequence[Panel]
    notes: Sequence[str]

    def points(self, max_points: int | None = None, curves_each: int = 1) -> int:
        """How many points each curve may have."""
        curves = max(sum(len(panel.summary) for panel in self.panels), 1) * curves_each
        if max_points is None:
            return max(min(POINTS // curves, CURVE_POINTS), 2)
        return min(whole_number("max_points", max_points, 2), max(_ALTAIR_ROWS // curves - 2, 2))

    def figure(
        self, title: str, notes: Sequence[str], draw: Callable[[Panel], Chart], **layout: Any
    ) -> Figure:
        """Draw each panel, and add the notes on what was left out."""
        panels = [(panel.title, draw(panel)) for panel in self.panels]
        return Figure(title, [*notes, *self.notes], panels, **layout)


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
    selected, notes = largest(summary, coloured, len(style.PALETTE))
    legend = with_names(selected, coloured, "series")
    palette = style.OTHER_PALETTE if "class_label" in legend.columns else style.PALETTE
    legend = legend.with_columns(colour=pl.Series(palette[: len(legend)], dtype=pl.String))
    return matching(summary, legend, columns_of(coloured)), notes


def arrange(
    summary: pl.DataFrame, dimensions: list[Dimension], coloured: list[Dimension], most: int
) -> Arrangement:
    split = [dimension for dimension in dimensions if dimension not in coloured]
    selected, notes = largest(summary, split, most)
    shown, more_notes = with_colours(matching(summary, selected, columns_of(split)), coloured)
    parts = [matching(shown, one, columns_of(split)) for one in selected.iter_slices(1)] or [shown]
    titles = names_of(split, selected, titled=True) or [""]
    legend_title = title_of(coloured) if coloured else None
    panels = [
        Panel(title, part, columns_of(dimensions), legend_title, len(parts) == 1)
        for title, part in zip(titles, parts, strict=True)
    ]
    return Arrangement(panels, [*notes, *more_notes])
