"""How the scores of the positives and of the negatives are spread."""

import math

import altair as alt
import polars as pl

from frame_eval.errors import whole_number
from frame_eval.formula.scoring import Scale
from frame_eval.metrics.registry import Metric
from frame_eval.plots import grid, rarity, text
from frame_eval.plots.call import Call
from frame_eval.plots.figure import Chart, Figure
from frame_eval.plots.panels import Panel, in_panels
from frame_eval.plots.style import INK, PALETTE, axis, colours, drawn, series_tip, tip

MOST_BINS = 200
# A metric whose value is the threshold in force. It gives each panel one number to draw, whether
# the user passed a number, a mapping or a table.
_THRESHOLD = Metric("threshold", "count", lambda c: c.scoring.own(c.threshold), -math.inf, math.inf)


def scores(call: Call, bins: int = 60) -> Figure:
    bins = whole_number("bins", bins, 1, MOST_BINS)
    has_threshold = call.options.get("threshold") is not None or (
        call.takes_threshold and call.has_unit_scores
    )
    summary = call.by_class({"threshold": _THRESHOLD} if has_threshold else ())
    arranged = in_panels(call, summary)
    most = min(bins, arranged.points(curves_each=2))
    log_edges = grid.logarithmic(call, most)
    edges = log_edges or grid.spanning(call, most)
    # The lowest bin takes all that is below it, and the highest all that is above.
    cuts = [-math.inf, *edges[1:-1], *([math.inf] if call.has_lower_positive else [])]
    table, cut = call.table("sweep", "scores", thresholds=cuts), pl.col("threshold")
    is_rising = call.is_on(Scale.LOWER_IS_POSITIVE)
    table = table.filter(cut != pl.when(is_rising).then(-math.inf).otherwise(math.inf))
    names, scale = _class_names(call), alt.Scale(domain=[edges[0], edges[-1]], nice=False)
    ticks = {}
    if log_edges:
        scale, ticks = rarity.log_scale(edges[0], edges[-1]), rarity.ticks(edges[0], edges[-1])

    def draw(panel: Panel) -> Chart:
        edge = cut.clip(edges[0], edges[-1])
        previous = edge.shift().fill_null(pl.when(is_rising).then(edges[0]).otherwise(edges[-1]))
        rows = panel.rows(table).with_columns(
            lower=pl.min_horizontal(edge, previous), upper=pl.max_horizontal(edge, previous)
        )
        bars = pl.concat(
            [_bars(rows, cell, name) for cell, name in zip(("fp", "tp"), names, strict=True)]
        )
        layers = [
            alt.Chart()
            .mark_rect(opacity=0.6)
            .encode(
                alt.X("lower:Q", scale=scale, axis=axis("Score", **ticks)),
                alt.X2("upper:Q"),
                alt.Y("share:Q", axis=axis("Share of the class", format="%", tickCount=4)),
                alt.Y2Datum(0),
                colours(names, PALETTE[:2], None),
                tooltip=[
                    series_tip(),
                    tip("lower", "Scores from", ".7~g"),
                    tip("upper", "Up to", ".7~g"),
                    tip("count", "Count", ",.10~r"),
                    tip("share", "Share", ".1%"),
                ],
            )
        ]
        if has_threshold:
            layers += _marked(drawn(panel.summary, "threshold").drop_nulls(), edges)
        return alt.LayerChart(data=bars, layer=layers, width=panel.size, height=panel.size * 2 // 3)

    notes = ["The less the two overlap, the better the model tells them apart."]
    if log_edges:
        notes.append(f"{rarity.NOTE} Its first bin takes all lower scores.")
    if call.request.has_unretrieved:
        notes.append("Unretrieved rows have no score, and are left out.")
    notes += arranged.notes
    return Figure("Scores by class", notes, [(p.title, draw(p)) for p in arranged.panels])


def _class_names(call: Call) -> list[str]:
    if call.has_classes:
        return ["Other rows", "This class"]
    positive = call.request.pos_label
    named = "Positives" if positive is None else f"Positives ({text.spelled(positive)})"
    return ["Negatives", text.for_chart(named)]


def _bars(rows: pl.DataFrame, cell: str, name: str) -> pl.DataFrame:
    at_or_above = pl.col(cell)
    count = at_or_above - at_or_above.shift(fill_value=0)
    share = count / at_or_above.max()
    bars = drawn(rows, "lower", "upper", series=pl.lit(name), count=count, share=share)
    return bars.filter(pl.col("count") > 0)


def _marked(threshold: pl.DataFrame, edges: list[float]) -> list[alt.Chart]:
    """A threshold beyond all the scores stands at that end of the axis."""
    placed = threshold.with_columns(x=pl.col("threshold").clip(edges[0], edges[-1]))
    base = alt.Chart(placed).encode(x="x:Q")
    label = base.transform_calculate(label="'threshold ' + format(datum.threshold, '.4~g')")
    return [
        base.mark_rule(color=INK, strokeDash=[4, 3]),
        label.mark_text(color=INK, baseline="bottom", dy=-3, y=0).encode(text="label:N"),
    ]
