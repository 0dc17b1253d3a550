"""The confusion matrix as a heat map."""

from typing import Any

import altair as alt
import polars as pl

from frame_eval.errors import one_of
from frame_eval.plots import style, text
from frame_eval.plots.call import Call, min_max
from frame_eval.plots.panels import (
    MOST_PLAIN_PANELS,
    POINTS,
    Panel,
    columns_of,
    dimensions_of,
    in_panels,
    matching,
    totals,
)
from frame_eval.plots.style import Chart, Figure, chart_data, tip

MOST_LABELS = 20
_SHARE_OF = {"actual": "its row", "predicted": "its column", "all": "all rows"}


def confusion(call: Call, normalize: str | None = None) -> Figure:
    share_of = one_of("normalize", normalize, [None, *_SHARE_OF]) or "actual"
    table = call.table("confusion", "confusion", normalize=share_of)
    identity = columns_of(dimensions_of(call, table))
    sizes = [pl.col("count").sum().alias("n")]
    if "class_label" in identity:
        sizes.append(pl.col("count").filter("actual").sum().alias("n_pos"))
    summary = totals(table, identity, sizes)
    labels, left_out = _most_confused(table)
    names = text.distinct(text.for_chart(text.display(label), 28) for label in labels["actual"])
    columns = names
    if call.request.counts_invalid and table["predicted"].has_nulls():
        columns = text.distinct([*names, "(invalid)"])
    for side, side_names in (("actual", names), ("predicted", columns)):
        values = labels["actual"].extend_constant(None, len(side_names) - len(names))
        named = pl.DataFrame({side: values, f"{side}_name": pl.Series(side_names, dtype=pl.String)})
        table = matching(table, named, [side])
    arranged = in_panels(call, summary, min(POINTS // max(len(names), 1) ** 2, MOST_PLAIN_PANELS))
    # A cell is wide enough for the longest count, written in full.
    longest = len(f"{int(min_max(table['count'])[1]):,}") if normalize is None else 0
    cell = max(32, 6 * longest + 4)

    def draw(panel: Panel) -> Chart:
        classes = {"actual": pl.col("actual_name"), "predicted": pl.col("predicted_name")}
        rows = chart_data(panel.rows(table), "count", "share", **classes)
        side = max(260 if panel.is_alone else 170, cell * len(columns))
        return _heat_map(rows, names, columns, side, normalize is not None)

    encoded = "Shade" if normalize is None else "Shade and figure"
    notes = [f"{encoded}: each cell's share of {_SHARE_OF[share_of]}.", *left_out]
    return arranged.figure("Confusion matrix", notes, draw, most_columns=4 if len(names) < 8 else 2)


def _most_confused(table: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """The classes to draw (the most confused, then the largest), and a note on the rest."""
    sizes = table.group_by("actual", maintain_order=True).agg(n=pl.col("count").sum())
    if len(sizes) <= MOST_LABELS:
        return sizes.select("actual"), []
    wrong = table.filter(pl.col("actual") != pl.col("predicted"), pl.col("count") > 0)
    pairs = wrong.group_by("actual", "predicted", maintain_order=True).agg(pl.col("count").sum())
    pairs = pairs.sort("count", descending=True, maintain_order=True).with_row_index()
    # Both classes of a pair enter together, or its cell would not be drawn.
    sides = pl.concat([pairs.select("index", actual=side) for side in ("actual", "predicted")])
    confused = sides.sort("index", maintain_order=True)["actual"]
    by_size = sizes.sort("n", descending=True, maintain_order=True)["actual"]
    kept = pl.concat([confused, by_size]).unique(maintain_order=True).head(MOST_LABELS)
    which, count = "most confused" if len(pairs) else "largest", len(sizes)
    note = f"The {MOST_LABELS} {which} of {count:,} classes; {count - MOST_LABELS:,} left out."
    return matching(sizes.select("actual"), kept.to_frame(), ["actual"]), [note]


def _heat_map(
    rows: pl.DataFrame, names: list[str], columns: list[str], side: int, shares: bool
) -> Chart:
    cell = side / max(len(columns), 1)
    fits = max(map(len, columns), default=0) * 6 < cell
    bare: dict[str, Any] = {"ticks": False, "domain": False, "labelPadding": 6, "labelLimit": 0}
    x = alt.X("predicted:N", title="Predicted", scale=alt.Scale(domain=columns))
    y = alt.Y("actual:N", title="Actual", scale=alt.Scale(domain=names))
    tips = [alt.Tooltip("actual:N", title="Actual"), alt.Tooltip("predicted:N", title="Predicted")]
    tips += [tip("count", "Count", ",.10~r"), tip("share", "Share", ".1%")]
    x, y = x.axis(labelAngle=0 if fits else -40, **bare), y.axis(**bare)
    base = alt.Chart().encode(x, y, tooltip=tips)
    shade = alt.Scale(domain=[0, 1], range=["#f3f5f7", "#323c4a"], interpolate="rgb")
    most = min_max(rows["count"])[1]
    is_roomy = cell >= max(60, 0 if shares else 8.5 * len(f"{int(most):,}"))
    # Weighted counts can be fractional.
    count = ",.0f" if rows["count"].dtype.is_integer() or most >= 1000 else ".3~r"
    figure = alt.Text("share:Q", format=".1%" if is_roomy else ".0%")
    cells = base.mark_rect(stroke="white", strokeWidth=2)
    cells = cells.transform_calculate(shade="datum.share || 0")
    cells = cells.encode(alt.Fill("shade:Q", scale=shade, legend=None))
    ink = alt.ExprRef(f"datum.share > 0.55 ? 'white' : datum.count ? '{style.INK}' : '#aab2bd'")
    labels = base.mark_text(fontSize=14 if is_roomy else 10, color=ink)
    labels = labels.transform_filter("isValid(datum.share)" if shares else "isValid(datum.count)")
    labels = labels.encode(figure if shares else alt.Text("count:Q", format=count))
    return alt.LayerChart(data=rows, layer=[cells, labels], width=side, height=side)
