"""Plots along the score axis: count metrics by threshold, and each class's histogram."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import altair as alt
import polars as pl

from frame_eval.errors import whole_number
from frame_eval.formula.as_polars import Translator
from frame_eval.formula.binary import Binary
from frame_eval.formula.columns import FN, FP, THRESHOLD, TN, TP
from frame_eval.formula.scoring import Scale
from frame_eval.metrics import counts
from frame_eval.metrics.registry import Metric
from frame_eval.plots import intervals, scales, style, text
from frame_eval.plots.call import Call, min_max
from frame_eval.plots.panels import MOST_PANELS, Panel, in_colours, in_panels
from frame_eval.plots.style import Chart, Figure, axis, chart_data, curve, curve_rows, tip
from frame_eval.queries.measures import require_counts

TRADE_OFF = ("precision", "recall", "f1")


def by_threshold(
    call: Call,
    metrics: Mapping[str, Metric],
    thresholds: Iterable[float] | None = None,
    max_points: int | None = None,
) -> Figure:
    """With one metric the colours show groups, models or classes; with several, the metrics."""
    require_counts("plot.thresholds", metrics)
    left_out = []
    if len(metrics) > len(style.PALETTE):
        left_out.append(f"The first {len(style.PALETTE)} of {len(metrics)} metrics.")
    metrics = dict(list(metrics.items())[: len(style.PALETTE)])
    names = text.distinct(text.for_chart(text.metric_name(name)) for name in metrics)
    summary = call.by_class({"threshold": _THRESHOLD} if call.has_threshold else ())
    is_single = len(metrics) == 1
    arranged = in_colours(call, summary) if is_single else in_panels(call, summary, MOST_PANELS)
    points = arranged.points(max_points, len(metrics))
    log_steps = scales.log_grid(call, points) if thresholds is None else None
    if thresholds is None:
        thresholds = log_steps or scales.linear_grid(call, points - 1)
    arguments = {"thresholds": thresholds, "max_points": points, **intervals.band_options(call)}
    table = call.table("sweep", "thresholds", metrics=metrics, **arguments)
    ends = [] if call.options.get("ci") is None else ["low", "high"]
    x = alt.X("x:Q", scale=alt.Scale(zero=False, nice=False), axis=axis("Threshold"))
    if log_steps:
        span = log_steps[0], log_steps[-1]
        x = x.scale(scales.log_scale(*span)).axis(axis("Threshold", **scales.ticks(*span)))
    strips = _sharing_an_axis(metrics)
    optima = {name: _optimum(call, m) for name, m in metrics.items() if _is_objective(m)}
    reach = min_max(table["threshold"].filter(table["threshold"].is_finite()))

    def strip(panel: Panel, members: list[str]) -> alt.LayerChart:
        titles = [names[list(metrics).index(member)] for member in members]
        parts = [panel.rows(_with_value(table, panel, member)) for member in members]
        if not is_single:
            parts = [p.with_columns(series=pl.lit(n)) for p, n in zip(parts, titles, strict=True)]
        rows = curve_rows(pl.concat(parts), "value", *ends, x=pl.col("threshold"))
        palette = style.OTHER_PALETTE[: len(names)]
        colour = panel.colour() if is_single else style.colours(names, palette, None)
        scale = alt.Scale()
        guides: list[alt.Chart] = []
        if _is_net_benefit(metrics[members[0]]):
            scale, guides = _decision_curve(
                call, panel.rows(table), rows, colour if is_single else None
            )
        elif metrics[members[0]].upper == 1 and all(metrics[m].lower == 0 for m in members):
            scale = alt.Scale(domain=[0, 1])
        y = alt.Y("value:Q", scale=scale, axis=axis(titles[0] if len(titles) == 1 else None))
        base = alt.Chart().encode(x, y, colour)
        if ends:
            shade = alt.Chart().mark_area(opacity=0.18, clip=True, aria=False)
            guides.append(shade.encode(x, colour, y="low:Q", y2="high:Q"))
        layers = [*guides, *curve(base, tip("value", "Value", ",.4~r"), clip=True)]
        if call.has_threshold:
            layers += _threshold_marks(panel, reach)
        for best in (panel.rows(optima[member]) for member in members if member in optima):
            layers += _optimum_marks(best, reach)
        height = panel.size * 4 // 5 if len(strips) == 1 else panel.size // 2
        return panel.layered(rows, layers, height=height)

    def draw(panel: Panel) -> Chart:
        charts = [strip(panel, members) for members in strips]
        return charts[0] if len(charts) == 1 else alt.VConcatChart(vconcat=charts, spacing=8)

    side = "at or below" if call.has_lower_positive else "at or above"
    if call.has_lower_positive and call.request.layout.scoring.is_mixed:
        side = "at or above (below, where lower is positive)"
    notes = [f"A row is flagged when its score is {side} the threshold."]
    if ends:
        notes.append(f"Bands: {intervals.caption(call)}s, at each threshold.")
    if log_steps:
        notes.append(scales.NOTE)
    if any(map(_is_net_benefit, metrics.values())):
        notes.append("Dashed: the net benefit of flagging every row, and none.")
    if optima:
        notes.append("Ringed: the best value on these rows, as choose_threshold finds it.")
    title = f"{names[0] if is_single else 'Metrics'} by threshold"
    return arranged.figure(title, notes + left_out, draw, has_own_legends=is_single)


def _with_value(table: pl.DataFrame, panel: Panel, metric: str) -> pl.DataFrame:
    values = intervals.bounds(table, metric)
    return table.select(*panel.identity, "threshold", "tp", "fp", "fn", "tn", **values)


def _is_objective(metric: Metric) -> bool:
    """Whether it is a cost, or a custom metric with a direction, such as a profit."""
    return metric.registered_as in ("cost", None) and metric.higher_is_better is not None


def _optimum(call: Call, metric: Metric) -> pl.DataFrame:
    goal = "maximize" if metric.higher_is_better else "minimize"
    return call.table("choose_threshold", **{goal: replace(metric, name="value")})


def _optimum_marks(best: pl.DataFrame, reach: Sequence[float]) -> list[alt.Chart]:
    """A labelled ring. A threshold that flags nothing is infinite, and is drawn at the end."""
    best, threshold = best.drop_nulls(["threshold", "value"]), pl.col("threshold")
    labels = [f"{value:,.6g} at {at:.3g}" for value, at in best.select("value", threshold).rows()]
    x = pl.when(threshold.is_finite()).then(threshold).otherwise(threshold.clip(*reach))
    texts = pl.lit(pl.Series(labels, dtype=pl.String))
    texts = pl.col("series") + ": " + texts if len(best) > 1 else texts
    rows = chart_data(
        best, "value", x=x, label=texts, line=pl.int_range(pl.len()), y=pl.min("value")
    )
    base = alt.Chart(rows).encode(x="x:Q", y="value:Q")
    below = alt.ExprRef("14 + 13 * datum.line")  # optima lie close, so their labels are stacked
    label = base.mark_text(color=style.INK, align="left", dx=6, dy=below).encode(
        y="y:Q", text="label:N"
    )
    return [base.mark_point(color=style.INK, size=70, opacity=1), label]


def _is_net_benefit(metric: Metric) -> bool:
    return metric.formula is counts.net_benefit.formula


def _sharing_an_axis(metrics: Mapping[str, Metric]) -> list[list[str]]:
    """Group the metrics by axis: rates and correlations share one, and the others get their own."""
    bounded = [name for name, m in metrics.items() if m.lower >= -1 and m.upper == 1]
    alone = [[name] for name in metrics if name not in bounded]
    return [bounded, *alone] if bounded else alone


def _decision_curve(
    call: Call, cells: pl.DataFrame, rows: pl.DataFrame, colour: alt.Color | None
) -> tuple[alt.Scale, list[alt.Chart]]:
    """The y scale and reference lines. Net benefit is unbounded below, so the axis ends near 0."""
    top = float(rows["value"].drop_nulls().to_numpy().max(initial=0.01))
    t, none = pl.col("threshold"), pl.lit(0.0)
    share = pl.when(call.has_scale(Scale.LOGITS)).then(1 / (1 + (-t).exp())).otherwise(t)
    flagged = {TP: pl.col("tp") + pl.col("fn"), FP: pl.col("fp") + pl.col("tn"), FN: none, TN: none}
    translate = Translator({**flagged, THRESHOLD: share}, pl.Float64())
    benefit = translate(counts.net_benefit.on(Binary().sweep()))
    flag_all = chart_data(cells.filter(share.is_between(0, 1, "left")), "series", x=t, y=benefit)
    flag_all = flag_all.filter(pl.col("y") > -top)
    line = alt.Chart(flag_all).mark_line(clip=True, aria=False, color="gray", **style.DASHED)
    line = line.encode(x="x:Q", y="y:Q")
    xs = rows["x"].drop_nulls().sort()
    ends = [*xs.head(1), *xs.tail(1)]
    scale = alt.Scale(domain=[-0.15 * top, 1.05 * top], nice=False)
    return scale, [
        style.guide(ends, [0] * len(ends)),
        line if colour is None else line.encode(colour),
    ]


MOST_BINS = 200
# A metric whose value is the threshold in force. It gives each panel one number to draw, whether
# the user passed a number, a mapping or a table.
_THRESHOLD = Metric("threshold", "count", lambda c: c.scoring.own(c.threshold), -math.inf, math.inf)


def scores(call: Call, bins: int = 60) -> Figure:
    bins = whole_number("bins", bins, 1, MOST_BINS)
    has_threshold = call.has_threshold or (call.takes_threshold and call.has_unit_scores)
    summary = call.by_class({"threshold": _THRESHOLD} if has_threshold else ())
    arranged = in_panels(call, summary)
    most = min(bins, arranged.points(curves_each=2))
    log_edges = scales.log_grid(call, most)
    edges = log_edges or scales.linear_grid(call, most)
    # The lowest bin takes all that is below it, and the highest all that is above.
    cuts = [-math.inf, *edges[1:-1], *([math.inf] if call.has_lower_positive else [])]
    table, cut = call.table("sweep", "scores", thresholds=cuts), pl.col("threshold")
    is_rising = call.has_scale(Scale.LOWER_IS_POSITIVE)
    table = table.filter(cut != pl.when(is_rising).then(-math.inf).otherwise(math.inf))
    names, scale = _class_names(call), alt.Scale(domain=[edges[0], edges[-1]], nice=False)
    ticks = {}
    if log_edges:
        scale, ticks = scales.log_scale(edges[0], edges[-1]), scales.ticks(edges[0], edges[-1])

    def bars_of(panel: Panel) -> pl.DataFrame:
        edge = cut.clip(edges[0], edges[-1])
        previous = edge.shift().fill_null(pl.when(is_rising).then(edges[0]).otherwise(edges[-1]))
        rows = panel.rows(table).with_columns(
            lower=pl.min_horizontal(edge, previous), upper=pl.max_horizontal(edge, previous)
        )
        return pl.concat([_bars(rows, "fp", names[0]), _bars(rows, "tp", names[1])])

    tallest = min_max(pl.concat(map(bars_of, arranged.panels))["share"].drop_nulls())[1]

    def draw(panel: Panel) -> Chart:
        x = alt.X("lower:Q", scale=scale, axis=axis("Score", **ticks))
        y = alt.Y("share:Q", axis=axis("Share of the class", format="%", tickCount=4))
        y = y.scale(domain=[0, tallest], nice=True)
        tips = [
            style.SERIES_TIP,
            tip("lower", "Scores from", ".7~g"),
            tip("upper", "Up to", ".7~g"),
        ]
        tips += [tip("count", "Count", ",.10~r"), tip("share", "Share", ".1%")]
        rects = alt.Chart().mark_rect(opacity=0.6)
        colour = style.colours(names, style.OTHER_PALETTE[-2:], None)
        layers = [rects.encode(x, alt.X2("upper:Q"), y, alt.Y2Datum(0), colour, tooltip=tips)]
        if has_threshold:
            layers += _threshold_marks(panel, edges)
        return panel.layered(bars_of(panel), layers, height=panel.size * 2 // 3)

    notes = ["The less the two overlap, the better the model tells them apart."]
    if log_edges:
        notes.append(f"{scales.NOTE} Its first bin takes all lower scores.")
    if call.request.has_unretrieved:
        notes.append("Unretrieved rows have no score, and are left out.")
    return arranged.figure("Scores by class", notes, draw)


def _class_names(call: Call) -> list[str]:
    if call.has_classes:
        return ["Other rows", "This class"]
    positive = call.request.pos_label
    name = "Positives" if positive is None else f"Positives ({text.display(positive)})"
    return ["Negatives", text.for_chart(name)]


def _bars(rows: pl.DataFrame, cell: str, name: str) -> pl.DataFrame:
    at_or_above = pl.col(cell)
    count = at_or_above - at_or_above.shift(fill_value=0)
    share = count / at_or_above.max()
    bars = chart_data(rows, "lower", "upper", series=pl.lit(name), count=count, share=share)
    return bars.filter(pl.col("count") > 0)


def _threshold_marks(panel: Panel, edges: Sequence[float]) -> list[alt.Chart]:
    """A labelled rule at the threshold, clipped to the range of the axis."""
    threshold = chart_data(panel.summary, "threshold").drop_nulls().unique(maintain_order=True)
    placed = threshold.with_columns(x=pl.col("threshold").clip(edges[0], edges[-1]))
    base = alt.Chart(placed).encode(x="x:Q")
    label = base.transform_calculate(label="'threshold ' + format(datum.threshold, '.4~g')")
    return [
        base.mark_rule(color=style.INK, strokeDash=[4, 3]),
        label.mark_text(color=style.INK, baseline="bottom", dy=-3, y=0).encode(text="label:N"),
    ]
