"""What tells a table's rows apart: groups, models and classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from frame_eval.plots import text
from frame_eval.plots.call import Call
from frame_eval.request.source import TEXT

SUBTOTAL = "All"
# Periods and intervals as they are written: 2024-W03, 2024Q1, (0, 10].
_SPAN = r"^(\d{4}([-/QW]|$)|[(\[].*, .*[)\]]$)"


@dataclass(frozen=True)
class Dimension:
    plural: str
    # Each column in the table, and what the user calls it.
    titles: Mapping[str, str]
    has_subtotals: bool = False

    @property
    def columns(self) -> list[str]:
        return [*self.titles, "grouping_id"] if self.has_subtotals else list(self.titles)

    def parts(self, row: Mapping[str, Any], *, titled: bool = False) -> list[str]:
        """A row's values. With `titled`, those that mean nothing alone follow their title."""
        left_out = row["grouping_id"] if self.has_subtotals else 0
        parts = []
        for place, (column, title) in enumerate(self.titles.items(), 1):
            value = row[column]
            if left_out >> (len(self.titles) - place) & 1:
                parts.append(SUBTOTAL)
            elif titled and isinstance(value, int | float):
                parts.append(f"{title} {value}" if column == "class_label" else f"{title}: {value}")
            else:
                parts.append(text.spelled(value))
        return parts


def dimensions_of(call: Call, table: pl.DataFrame) -> list[Dimension]:
    """Those that the table has, in the order of its columns."""
    keys = call.request.keys
    titles = dict(zip(call.keys, (key.name for key in keys.columns), strict=True))
    found = [Dimension("groups", titles, keys.has_subtotals)] if titles else []
    if call.levels:
        across = (column.name for column in call.request.across.columns)
        found.append(Dimension("levels", dict(zip(call.levels, across, strict=True))))
    if call.request.layout.names_models:
        found.append(Dimension("models", {"model": "model"}))
    if call.has_classes and "class_label" in table.columns:
        found.append(Dimension("classes", {"class_label": "class"}))
    return found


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


def matching(table: pl.DataFrame, chosen: pl.DataFrame, on: Sequence[str]) -> pl.DataFrame:
    """The table's rows that were chosen, in their order, with the other columns of `chosen`."""
    if not on:
        return table.join(chosen, how="cross", maintain_order="left") if chosen.width else table
    return table.join(chosen, on=on, nulls_equal=True, maintain_order="left")


def largest(
    summary: pl.DataFrame, dimensions: Sequence[Dimension], most: int
) -> tuple[pl.DataFrame, list[str]]:
    """The largest values of these dimensions, in the summary's order, and a note on the rest."""
    if not dimensions:
        return pl.DataFrame(), []
    columns, plurals = columns_of(dimensions), [dimension.plural for dimension in dimensions]
    by_class = "classes" in plurals and "n_pos" in summary.columns
    # Every model judges the same rows, so none is larger: the first ones are kept.
    size = pl.lit(0) if plurals == ["models"] else pl.col("n_pos" if by_class else "n").sum()
    sizes = summary.group_by(columns, maintain_order=True).agg(__size=size)
    chosen = sizes.filter(pl.col("__size").rank("ordinal", descending=True) <= most)
    if len(sizes) <= most:
        return chosen.select(columns), []
    which = f"first {most}" if plurals == ["models"] else f"{most} largest"
    kind = plurals[0] if len(plurals) == 1 else "combinations"
    note = f"The {which} of {len(sizes):,} {kind}; {len(sizes) - most:,} left out."
    return chosen.select(columns), [note]
