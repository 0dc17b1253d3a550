"""Plots of each level's change from a reference: drift in the scores, and a metric's parts."""

from dataclasses import replace
from typing import Any

import altair as alt
import polars as pl

from frame_eval.metrics.registry import Metric
from frame_eval.plots import panels, segments, style, text
from frame_eval.plots.call import CONFIDENCE, Call
from frame_eval.plots.panels import Arrangement, Panel
from frame_eval.plots.style import Chart, Figure, axis, chart_data, tip

_PARTS = {"mix": "Mix of segments", "within": "Within segments", "unmatched": "Unmatched segments"}
_LEVEL_TIPS = [alt.Tooltip("level:N", title="Level"), tip("n", "Rows", ",")]


def drift(call: Call, adjust: str | None, **arguments: Any) -> Figure:
    table = call.table("drift", adjust=adjust, **arguments)
    table, arranged, x = _along_levels(call, table, has_colours=True)
    table = table.with_columns(differs=pl.col("p_adjusted") < 1 - CONFIDENCE)
    columns = "series", "level", "n", "psi", "psi_floor", "p_adjusted", "differs"
    floor = alt.Chart().mark_bar(color="#d5d9de").encode(x, alt.Y("psi_floor:Q").stack(None))
    y = alt.Y("psi:Q", axis=axis("Population stability index (PSI)"))
    tips = [tip("psi", "PSI", ".3~g"), tip("psi_floor", "Noise floor", ".3~g")]
    tips += [style.SERIES_TIP, *_LEVEL_TIPS, tip("p_adjusted", "Adjusted p", ".2~g")]

    def draw(panel: Panel) -> Chart:
        rows = chart_data(panel.rows(table), *columns)
        base = alt.Chart().encode(x, y, panel.colour())
        points = base.mark_circle(opacity=1).encode(tooltip=tips)
        layers = [floor, base.transform_filter("datum.differs").mark_point(size=110), points]
        if panels.keeps_order(call, table):
            layers.append(base.mark_line(strokeWidth=1.5))
        return alt.LayerChart(data=rows, layer=layers, width=420, height=200)

    notes = ["Grey: the PSI that noise alone gives, if rows are independent."]
    notes.append(f"Ringed: differs from the reference, at {segments.evidence(call, adjust)}.")
    title = f"Drift in the scores from {_reference(call)}"
    return arranged.figure(title, notes, draw, most_columns=2, shares_y=True)


def explain_change(call: Call, name: str, metric: Metric, over: Any) -> Figure:
    table = call.table("explain_change", metric=metric, over=over)
    table, arranged, x = _along_levels(call, table, has_colours=False)
    colour = style.colours(list(_PARTS.values()), style.OTHER_PALETTE[: len(_PARTS)], None)
    y = alt.Y("change:Q", axis=axis(f"Change{segments.direction(metric)}"))
    tips = [style.SERIES_TIP, *_LEVEL_TIPS, tip("change", "Change", segments.VALUE_FORMAT)]

    def draw(panel: Panel) -> Chart:
        def part(column: str, title: str) -> pl.DataFrame:
            values = {"change": pl.col(column), "series": pl.lit(title)}
            return chart_data(panel.rows(table), "level", "n", **values)

        base = alt.Chart().encode(x, y, tooltip=tips)
        totals = base.mark_circle(color=style.INK, stroke="white", size=70, opacity=1)
        layers = [base.mark_bar().encode(colour), totals.properties(data=part("diff", "Total"))]
        rows = pl.concat(part(*item) for item in _PARTS.items())
        return alt.LayerChart(data=rows, layer=layers, width=420, height=200)

    notes = ["Dots: the whole change, which is the sum of the bars."]
    notes.append("Unmatched segments are those that only one side has.")
    title = f"Change in {text.in_sentence(name)} from {_reference(call)}"
    return arranged.figure(title, notes, draw, most_columns=2, shares_y=True)


def _reference(call: Call) -> str:
    across = ", ".join(column.name for column in call.request.across.columns)
    return f"the reference {across} ({segments.reference_name(call)})"


def _along_levels(
    call: Call, table: pl.DataFrame, *, has_colours: bool
) -> tuple[pl.DataFrame, Arrangement, alt.X]:
    """The rows to draw, each with the name of its `level`; their panels; and the levels' axis."""
    dimensions = panels.dimensions_of(call, table)
    levels = [d for d in dimensions if d.plural == "levels"]
    others = [d for d in dimensions if d not in levels]
    summary = panels.totals(table, panels.columns_of(others), [pl.col("n").sum()])
    coloured = others[-1:] if has_colours else []
    arranged = panels.arrange(summary, others, coloured, panels.MOST_PANELS)
    most = arranged.points(curves_each=1 if has_colours else len(_PARTS))
    kept, left_out = panels.largest(table.sort(call.levels, nulls_last=True), levels, most)
    named = panels.with_names(kept, levels, "level")
    x = alt.X("level:O", scale=alt.Scale(domain=named["level"].to_list(), paddingInner=0.2))
    x = x.axis(axis(panels.title_of(levels), labelAngle=-40, labelOverlap=True, ticks=False))
    arranged = replace(arranged, notes=[*arranged.notes, *left_out])
    return panels.matching(table, named, call.levels), arranged, x
