"""Dot plots with a row for each segment: metrics, and differences between models or groups."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import altair as alt
import polars as pl

from frame_eval.metrics.registry import Metric
from frame_eval.plots import intervals, style, text
from frame_eval.plots.call import CONFIDENCE, Call, min_max
from frame_eval.plots.panels import (
    POINTS,
    Dimension,
    columns_of,
    dimensions_of,
    keeps_order,
    largest,
    matching,
    title_of,
    with_colours,
    with_names,
)
from frame_eval.plots.style import Chart, Figure, axis, chart_data, tip

# Ordered segments get a higher limit, so that a year of weeks has no gaps.
MOST_SEGMENTS, MOST_IN_ORDER = 30, 60
VALUE_FORMAT = ",.4~r"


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
        names = [model.name for model in call.request.layout.models]
        if coloured and len(names) <= len(style.PALETTE):  # even where the baseline is not drawn
            colours = dict(zip(names, style.PALETTE, strict=False))
            rows = rows.with_columns(colour=pl.col("model").replace(colours))
        room = POINTS // (panels * max(rows["series"].n_unique(), 1))
        most = min(MOST_IN_ORDER if is_ordered else MOST_SEGMENTS, max(room, 1))
        segments_kept, left_out = largest(rows, listed, most)
        rows = matching(rows, with_names(segments_kept, listed, "segment"), columns_of(listed))
        return cls(rows, listed, coloured, is_ordered, [*left_out, *models_left_out])

    @property
    def legend(self) -> pl.DataFrame:
        return self.rows.unique("series", maintain_order=True)

    @property
    def colour(self) -> alt.Color:
        channel = style.colours(
            self.legend["series"].to_list(), self.legend["colour"].to_list(), "model"
        )
        return channel if self.coloured else channel.legend(None)

    def _order(self, rows: pl.DataFrame, higher_is_better: bool | None) -> list[str]:
        means = rows.group_by("segment", maintain_order=True).agg(pl.mean("value"), pl.any("small"))
        if not self.is_ordered:
            falling = [False, higher_is_better is not False]
            by = "small", "value"
            means = means.sort(by, descending=falling, nulls_last=True, maintain_order=True)
        return means["segment"].to_list()

    def panel(
        self,
        rows: pl.DataFrame,
        title: str,
        higher_is_better: bool | None,
        tips: Sequence[alt.Tooltip],
        guides: Sequence[alt.Chart],
    ) -> Chart:
        """`rows` hold `segment`, `series`, `value`, `low`, `high`, `small` and `hollow`."""
        order, models = self._order(rows, higher_is_better), self.legend["series"]
        bands: dict[str, Any] = {"grid": len(models) > 1, "tickBand": "extent"}
        if not rows["small"].all():
            small = json.dumps(rows.filter("small")["segment"].to_list())
            is_large = f"indexof({small}, datum.value) < 0"
            bands["labelExpr"] = f"{is_large} ? datum.label : datum.label + ' (small)'"
        y = alt.Y("segment:N", scale=alt.Scale(domain=order))
        y = y.axis(title=None, ticks=False, domain=False, labelLimit=0, labelPadding=8, **bands)
        placed, tooltip = alt.Chart().encode(y), [alt.Tooltip("segment:N", title="Segment")]
        if len(models) > 1:
            # Given no sort, Vega-Lite makes one by pasting the models' names into an expression.
            offsets = alt.Scale(domain=models.to_list(), paddingOuter=0.6)
            placed = placed.encode(alt.YOffset("series:N", scale=offsets, sort="ascending"))
            tooltip.append(style.SERIES_TIP)
        tooltip.append(tip("value", title, VALUE_FORMAT))
        layers = list(guides)
        if rows["low"].count():
            tooltip += [tip("low", "Low", VALUE_FORMAT), tip("high", "High", VALUE_FORMAT)]
            bars = placed.mark_rule(strokeWidth=2, opacity=0.55)
            layers.append(bars.encode(self.colour, x="low:Q", x2="high:Q"))
        low, high = _axis_range(rows, guides)
        scale = alt.Scale(domain=[low, high], padding=8, nice=False, zero=False, clamp=True)
        x = alt.X("value:Q", scale=scale, axis=axis(title))
        points = placed.encode(x, self.colour, tooltip=[*tooltip, *tips])
        beyond = f"datum.value < {low} ? 'triangle-left' : datum.value > {high} ? 'triangle-right'"
        dot: dict[str, Any] = {"shape": alt.ExprRef(f"{beyond} : 'circle'"), "opacity": 1}
        filled = points.mark_point(size=60, filled=True, **dot)
        layers.append(filled.transform_filter("!datum.hollow"))
        if rows["hollow"].any():
            hollow = points.mark_point(size=45, fill="white", strokeWidth=1.5, **dot)
            layers.append(hollow.transform_filter("datum.hollow"))
        if rows["value"].has_nulls():
            absent = placed.mark_text(
                text=text.UNDEFINED, x=4, align="left", color="gray", fontSize=10
            )
            layers.append(absent.transform_filter("!isValid(datum.value)"))
        spacing = 10 if len(order) <= MOST_SEGMENTS else 5
        row_height = max(spacing + 8 * len(models), 34 if len(order) <= 6 else 0)
        height = row_height * max(len(order), 1)
        return alt.LayerChart(data=rows, layer=layers, width=320, height=height)


def _axis_range(rows: pl.DataFrame, guides: Sequence[alt.Chart]) -> tuple[float, float]:
    """Small segments and very wide intervals are cut off, as they would flatten the others."""
    large = rows.filter(~pl.col("small"), pl.col("value").is_not_null())
    rows, width = large if len(large) else rows, pl.col("high") - pl.col("low")
    ends = rows.filter(width <= 3 * width.median()).select("low", "high")
    values = [rows["value"], *ends, *(guide.data["value"] for guide in guides)]
    return min_max(pl.concat(values).drop_nulls())


_SIZES = {"n": "Rows", "n_pos": "Positives", "n_units": "Units"}
FEW_OF_A_CLASS, FEW_ROWS = 10, 30
SMALL_DEFINITION = f"under {FEW_ROWS} rows, or under {FEW_OF_A_CLASS} positives or negatives"


def is_small(summary: pl.DataFrame) -> pl.Series:
    small = summary["n"] < FEW_ROWS
    if "n_pos" in summary.columns:
        small |= summary["n_pos"] < FEW_OF_A_CLASS
        small |= summary["n"] - summary["n_pos"] < FEW_OF_A_CLASS
    return small


def segments(call: Call, metrics: Mapping[str, Metric]) -> Figure:
    table, notes = intervals.summary(call, metrics)
    return dots(call, metrics, table, _overall(call, metrics), notes)


def dots(
    call: Call,
    metrics: Mapping[str, Metric],
    table: pl.DataFrame,
    overall: pl.DataFrame | None,
    notes: Sequence[str] = (),
) -> Figure:
    sizes = [name for name in _SIZES if name in table.columns]
    identity = columns_of(dimensions_of(call, table))
    summary = table.select(*identity, *sizes, small=is_small(table))
    layout = Dots.of(call, summary.with_row_index(), len(metrics))

    def draw(name: str) -> Chart:
        values = layout.rows.with_columns(**intervals.bounds(table[layout.rows["index"]], name))
        columns = "segment", "series", *sizes, "small", "value", "low", "high"
        rows = chart_data(values, *columns, hollow=pl.col("small"))
        tips = [tip(size, _SIZES[size], ",") for size in sizes]
        guides = [] if overall is None else [_overall_lines(overall, name, layout)]
        title = text.metric_name(name)
        return layout.panel(rows, title, metrics[name].higher_is_better, tips, guides)

    legend_notes = []
    if intervals.has_intervals(table, metrics):
        legend_notes.append(f"Bars: {intervals.caption(call)}s, cut at the ends of the axis.")
    if overall is not None:
        legend_notes.append("Dashed: overall.")
    if layout.rows["small"].any():
        legend_notes.append("Hollow: a small group.")
    subject = text.metric_name(next(iter(metrics))) if len(metrics) == 1 else "Metrics"
    title = f"{subject} by {title_of(layout.listed)}" if layout.listed else subject
    panels = [("", draw(name)) for name in metrics]
    return Figure(title, [" ".join(legend_notes), *notes, *layout.notes], panels, most_columns=2)


def _overall(call: Call, metrics: Mapping[str, Metric]) -> pl.DataFrame | None:
    """Each model's ungrouped metrics; None without segments or without one overall threshold."""
    by_class = call.has_classes and call.request.average is None
    if call.is_group_by or call.has_threshold_per_group or not (call.keys or by_class):
        return None
    ungrouped = call.with_options(by=None, **{"average": "macro"} if by_class else {})
    return ungrouped.table("metrics", metrics=metrics)


def _overall_lines(overall: pl.DataFrame, name: str, layout: Dots) -> alt.Chart:
    on = columns_of(layout.coloured)
    values = overall.select(*on, value=overall[name].cast(pl.Float64))
    lines = chart_data(matching(values, layout.legend.select(*on, "series"), on), "series", "value")
    rule: alt.Chart = alt.Chart(lines).mark_rule(**style.DASHED)
    return rule.encode(layout.colour, x="value:Q", tooltip=tip("value", "Overall", VALUE_FORMAT))


_ADJUSTED = {"holm": " after Holm's adjustment", "bh": " after the Benjamini-Hochberg adjustment"}


def tested(
    call: Call, method: str, metrics: Mapping[str, Metric], **arguments: Any
) -> pl.DataFrame:
    """The table of `compare` or `compare_groups`, with whether each row `differs`."""
    confidence, resampling = call.confidence, intervals.resampling_options(call)
    table = call.table(method, metrics=metrics, ci=confidence, **resampling, **arguments)
    return table.with_columns(differs=(pl.col("p_adjusted") < 1 - confidence).fill_null(False))


def evidence(call: Call, adjust: str | None = "holm") -> str:
    confidence = call.confidence or CONFIDENCE
    return f"p < {1 - confidence:.6g}{_ADJUSTED.get(adjust or '', '')}"


def direction(metric: Metric) -> str:
    higher = metric.higher_is_better
    return "" if higher is None else f" ({'higher' if higher else 'lower'} is better)"


def reference_name(call: Call, others: str = "rows") -> str:
    levels = call.request.across.reference
    if levels is None:
        return f"the other {others}"
    if len(levels) > 3:
        return f"{len(levels)} pooled levels"
    return " + ".join(", ".join(map(text.display, level)) for level in levels)


def model_differences(
    call: Call, metrics: Mapping[str, Metric], baseline: Any, adjust: str | None
) -> Figure:
    table = tested(call, "compare", metrics, baseline=baseline, adjust=adjust)
    other = str(call.request.layout.models[0].name if baseline is None else baseline)
    return differences(call, metrics, table, f"Difference from {other}", adjust)


def group_differences(
    call: Call, metrics: Mapping[str, Metric], adjust: str | None, pooled: bool
) -> Figure:
    table = tested(call, "compare_groups", metrics, adjust=adjust, pooled=pooled)
    levels = title_of([d for d in dimensions_of(call, table) if d.plural == "levels"])
    title = f"Difference from {reference_name(call)}, by {levels}"
    if not pooled:
        title = f"Difference from the mean of {reference_name(call, 'levels')}, by {levels}"
    return differences(call, metrics, table, title, adjust)


def differences(
    call: Call, metrics: Mapping[str, Metric], table: pl.DataFrame, title: str, adjust: str | None
) -> Figure:
    """The figure of a table from `compare` or `compare_groups`."""
    identity = columns_of(dimensions_of(call, table))
    other = "reference_value" if call.levels else "baseline_value"
    first = table.filter(pl.col("metric") == next(iter(metrics)))
    sizes = first if call.levels else call.table("metrics", metrics=())  # this counts positives too
    sizes = sizes.select(*identity, small=is_small(sizes))
    dots = Dots.of(call, matching(first.select(*identity, "n"), sizes, identity), len(metrics))
    table = matching(table, dots.rows.select(*identity, "segment", "series", "small"), identity)
    tips = [
        tip("own", "Its value", VALUE_FORMAT),
        tip("other", "Set against", VALUE_FORMAT),
        tip("p_adjusted", "Adjusted p" if adjust else "p", ".2~g"),
        tip("n", "Rows", ","),
    ]
    zero = alt.Chart(pl.DataFrame({"value": [0.0]})).mark_rule(color=style.INK, aria=False)

    def draw(name: str) -> Chart:
        rows = chart_data(
            table.filter(pl.col("metric") == name),
            *("segment", "series", "n", "small", "p_adjusted"),
            other=pl.col(other),
            own=pl.col("value"),
            value=pl.col("diff"),
            low=pl.col("diff_low"),
            high=pl.col("diff_high"),
            hollow=~(pl.col("p_adjusted") < 1 - call.confidence).fill_null(False),
        )
        higher = metrics[name].higher_is_better
        axis_title = f"{text.metric_name(name)}, difference{direction(metrics[name])}"
        return dots.panel(rows, axis_title, higher, tips, [zero.encode(x="value:Q")])

    notes = [
        f"Bars: {intervals.caption(call)}s, each by itself, cut at the ends of the axis.",
        f"Filled: {evidence(call, adjust)}. Hollow: no evidence.",
    ]
    panels = [("", draw(name)) for name in metrics]
    return Figure(title, [*notes, *dots.notes], panels, most_columns=2)
