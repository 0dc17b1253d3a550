"""The ROC, precision-recall, gains and detection error trade-off (DET) curves."""

import math

import altair as alt
import numpy as np
import polars as pl
from scipy.special import ndtri

from frame_eval.formula.scoring import Scale
from frame_eval.plots import intervals, scales, style, text
from frame_eval.plots.call import Call
from frame_eval.plots.panels import Panel, in_colours, matching
from frame_eval.plots.style import Chart, Figure, axis, chart_data, curve, curve_rows, tip

# Below this, a precision-recall curve would lie along the foot of a linear axis.
_LOW_AP = 0.1


def _eer_points(panel: Panel, colour: alt.Color, x: pl.Expr, y: pl.Expr) -> alt.Chart:
    rows = chart_data(panel.summary, "series", "eer", "eer_threshold", x=x, y=y)
    tips = [style.SERIES_TIP, tip("eer", "EER"), tip("eer_threshold", "Nearest threshold", ".7~g")]
    points: alt.Chart = alt.Chart(rows).mark_circle(size=70, opacity=1, stroke="white", clip=True)
    return points.encode(x="x:Q", y="y:Q", color=colour, tooltip=tips)


def roc(call: Call, max_points: int | None = None) -> Figure:
    marked = ["fpr", "tpr"] if call.has_threshold else []
    arranged = in_colours(call, call.by_class(["roc_auc", "eer", "eer_threshold", *marked]))
    points = arranged.points(max_points)
    banded = intervals.band_options(call)
    table = call.table("sweep", "roc", metrics=["fpr", "tpr"], max_points=points, **banded)
    ends = _interval_columns(table, "fpr", "tpr")

    def draw(panel: Panel) -> Chart:
        colour = panel.colour("AUC", "roc_auc")
        rows = _from_origin(call, panel.rows(table), "fpr", "tpr", *ends)
        if call.request.has_unretrieved:
            rows = _to_corner(rows, "fpr", "tpr", *ends)
        rows = curve_rows(rows, "fpr", "tpr", *ends)
        x = alt.X("fpr:Q", scale=style.UNIT, axis=axis("False positive rate"))
        y = alt.Y("tpr:Q", scale=style.UNIT, axis=axis("True positive rate"))
        base = alt.Chart().encode(x, y, colour)
        eer = pl.col("eer")
        lines = curve(base, tip("fpr", "FPR"), tip("tpr", "TPR"))
        layers = [style.guide([0, 1], [0, 1]), *lines, _eer_points(panel, colour, eer, 1 - eer)]
        if ends:
            layers.insert(1, style.band(colour, ("fpr_low", "tpr_high"), ("fpr_high", "tpr_low")))
        if marked:
            layers.append(style.operating_points(panel.summary, colour, *marked))
        return panel.layered(rows, layers)

    notes = ["Dots mark the equal error rate; the dashed line is chance."]
    return arranged.figure("ROC curve", notes + _option_notes(call), draw, has_own_legends=True)


def pr(call: Call, max_points: int | None = None, interpolated: bool = False) -> Figure:
    ap = {"ap": "interpolated_ap" if interpolated else "average_precision"}
    prefix = "interpolated " if interpolated else ""
    marked = {"recall": "recall", "precision": "precision"} if call.has_threshold else {}
    summary = call.by_class(ap | marked)
    arranged, scale, ticks = in_colours(call, summary), style.UNIT, {}
    if scales.has_rare_positives(call) and scales.median_prevalence(summary["ap"]) < _LOW_AP:
        low = scales.decade_below(scales.median_prevalence(call.prevalences) / 2)
        scale, ticks = scales.log_scale(low, 1), scales.ticks(low, 1)
    points = arranged.points(max_points)
    table = call.table("pr", "pr", max_points=points, **intervals.band_options(call))
    cells = call.table("sweep", max_points=points)
    ends = _interval_columns(table, "recall", "precision")
    means = call.table("metrics", metrics=ap, average="macro") if call.has_classes else None

    def title(panel: Panel) -> str:
        if means is None:
            return panel.title
        on = [column for column in panel.identity if column != "class_label"]
        curves = panel.summary.select(on).unique()
        if len(curves) > 1:
            return panel.title
        mean = matching(means, curves, on)["ap"].first()
        caption = f"{prefix}mAP {text.number(mean)}"  # type: ignore[arg-type]
        return f"{panel.title} ({caption})" if panel.title else caption

    def draw(panel: Panel) -> Chart:
        colour = panel.colour(f"{prefix}AP", "ap")
        counted = matching(panel.rows(table), cells, [*panel.identity, "threshold"])
        # Each step is drawn back to the point before it, so the first needs a point at recall 0.
        starts = counted.unique("series", keep="first", maintain_order=True)
        starts = starts.with_columns(_fill(0, "recall", *ends[:2]))
        heights = ["precision", "interpolated_precision"] if interpolated else ["precision"]
        rows = curve_rows(pl.concat([starts, counted]), "recall", *heights, *ends)
        x = alt.X("recall:Q", scale=style.UNIT, axis=axis("Recall"))
        y = alt.Y("precision:Q", scale=scale, axis=axis("Precision", **ticks))
        base = alt.Chart().encode(x, y, colour)
        tips = tip("recall", "Recall"), tip("precision", "Precision")
        faint = {"opacity": 0.45, "strokeWidth": 1} if interpolated else {}
        line, hover = curve(base, *tips, interpolate="step-before", **faint)
        baselines = alt.Chart(chart_data(starts, "series", "baseline")).mark_rule(**style.DASHED)
        baseline_tips = [style.SERIES_TIP, tip("baseline", "Prevalence")]
        baselines = baselines.encode(y="baseline:Q", color=colour, tooltip=baseline_tips)
        layers = [baselines, line, hover.transform_filter(alt.datum.order >= len(starts))]
        if interpolated:
            envelope = base.mark_line(interpolate="step-before")
            layers.insert(2, envelope.encode(y="interpolated_precision:Q", order="order:Q"))
        if ends:
            outlines = ("recall_high", "precision_high"), ("recall_low", "precision_low")
            layers.insert(1, style.band(colour, *outlines))
        if marked:
            layers.append(style.operating_points(panel.summary, colour, *marked))
        return panel.layered(rows, layers)

    notes = ["Dashed: the prevalence, which is the precision of guessing."]
    if ticks:
        notes.append("Positives are rare, so the vertical axis is logarithmic.")
    if interpolated:
        notes.append("Bold: the best precision at that recall or more.")
    notes += [*_option_notes(call), *arranged.notes]
    panels = [(title(panel), draw(panel)) for panel in arranged.panels]
    return Figure("Precision and recall", notes, panels, has_own_legends=True)


def gains(call: Call, max_points: int | None = None) -> Figure:
    arranged = in_colours(call, call.by_class())
    rates = ["alert_rate", "recall", "lift"]
    table = call.table("sweep", "gains", metrics=rates, max_points=arranged.points(max_points))
    is_log = scales.has_rare_positives(call)
    scale, ticks, flagged = style.UNIT, {"format": "%"}, [0.0, 1.0]
    if is_log:  # with rare positives, the curve rises within the top few percent of rows
        low = scales.decade_below(scales.median_prevalence(call.prevalences) / 2)
        scale, ticks = scales.log_scale(low, 1), scales.ticks(low, 1, "~p")
        flagged = scales.steps(low, 1, 60)

    def draw(panel: Panel) -> Chart:
        rows = _from_origin(call, panel.rows(table), "alert_rate", "recall")
        rows = rows.with_columns(lift=pl.when(pl.col("alert_rate") > 0).then("lift"))
        rows = rows.filter((pl.col("alert_rate") >= flagged[0]).fill_null(True))
        tips = (
            tip("alert_rate", "Flagged", ".3~p"),
            tip("recall", "Caught", ".1%"),
            tip("lift", "Lift", ".2f"),
        )

        def strip(x: alt.Axis, y: alt.Y, chance: list[float], height: int) -> alt.LayerChart:
            base = alt.Chart().encode(alt.X("alert_rate:Q", scale=scale, axis=x), y, panel.colour())
            layers = [style.guide(flagged, chance), *curve(base, *tips)]
            return alt.LayerChart(layer=layers, width=panel.size, height=height)

        caught = alt.Y("recall:Q", scale=style.UNIT, axis=axis("Positives caught", format="%"))
        lift = alt.Y("lift:Q", axis=axis("Lift", tickCount=3))
        first = "most positive" if call.has_lower_positive else "highest"
        below = axis(f"Rows flagged, {first} scores first", **ticks)
        strips = [
            strip(axis(None, labels=False, **ticks), caught, flagged, panel.size * 3 // 4),
            strip(below, lift, [1.0] * len(flagged), panel.size // 3),
        ]
        return alt.VConcatChart(data=curve_rows(rows, *rates), vconcat=strips, spacing=8)

    notes = ["Dashed: flagging rows at random."]
    if is_log:
        notes.append(scales.NOTE)
    return arranged.figure("Cumulative gains and lift", notes, draw, has_own_legends=True)


def _interval_columns(table: pl.DataFrame, *rates: str) -> list[str]:
    """The names of the rates' interval columns that the table has."""
    ends = [f"{rate}_{end}" for rate in rates for end in ("low", "high")]
    return [end for end in ends if end in table.columns]


def _option_notes(call: Call) -> list[str]:
    notes, threshold = [], call.options.get("threshold")
    if call.has_threshold:
        value = f" of {threshold:.4g}" if isinstance(threshold, float | int) else ""
        notes.append(f"Diamonds mark the threshold{value}.")
    if call.options.get("ci") is not None:
        notes.append(f"Bands: the {intervals.caption(call)}s of both rates, at each threshold.")
    return notes


def _fill(value: int, *columns: str) -> pl.Expr:
    """Set the columns to a constant, keeping their nulls and their dtypes."""
    return pl.col(columns) * 0 + value


def _to_corner(rows: pl.DataFrame, *rates: str) -> pl.DataFrame:
    """Extend each ROC to (1, 1). Unretrieved rows tie for last, and no threshold flags them."""
    corners = rows.unique("series", keep="last", maintain_order=True).with_columns(
        _fill(1, *rates),
        _fill(0, "fn", "tn"),
        tp=pl.col("tp") + pl.col("fn"),
        fp=pl.col("fp") + pl.col("tn"),
        threshold=pl.lit(None, pl.Float64),
    )
    return pl.concat([rows, corners])


def _from_origin(call: Call, rows: pl.DataFrame, *rates: str) -> pl.DataFrame:
    """Prepend the point where nothing is flagged to each curve. An undefined rate stays null."""
    is_reversed = call.has_scale(Scale.LOWER_IS_POSITIVE)
    origins = rows.unique("series", keep="first", maintain_order=True).with_columns(
        _fill(0, "tp", "fp", *rates),
        fn=pl.col("fn") + pl.col("tp"),
        tn=pl.col("tn") + pl.col("fp"),
        threshold=pl.when(is_reversed).then(-math.inf).otherwise(math.inf),
    )
    return pl.concat([origins, rows])


_TICKS = np.array([1e-5, 1e-4, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99])
# Normal-deviate axes stretch the ends of a curve. This many points are fetched, and then thinned
# to even steps on those axes.
_FETCHED_POINTS = 200_000


def det(call: Call, max_points: int | None = None) -> Figure:
    summary = call.by_class(["eer", "eer_threshold"])
    arranged = in_colours(call, summary)
    points = arranged.points(max_points)
    fetched = max(points, _FETCHED_POINTS // max(len(summary), 1))
    table = call.table("sweep", metrics=["fpr", "fnr"], max_points=fetched)
    ticks = _ticks(pl.concat([panel.summary["eer"] for panel in arranged.panels]))
    low, high = ticks[0], ticks[-1]
    scale = alt.Scale(domain=[low, high], nice=False, zero=False)
    label = "format(cumulativeNormal(datum.value), '.2~p')"
    marks = {"values": ticks, "labelExpr": label, "tickCount": len(ticks), "labelOverlap": False}
    x = alt.X("x:Q", scale=scale, axis=axis("False positive rate", **marks))
    y = alt.Y("y:Q", scale=scale, axis=axis("False negative rate", **marks))

    def deviate(rate: pl.Series) -> pl.Series:
        """Rates of 0 and 1 are infinitely far off; they are drawn just beyond the frame."""
        return pl.Series(ndtri(rate.to_numpy()), nan_to_null=True).clip(low - 1, high + 1)

    def draw(panel: Panel) -> Chart:
        colour = panel.colour("EER", "eer", _percent)
        rows = panel.rows(table)
        rows = _thinned(rows.with_columns(x=deviate(rows["fpr"]), y=deviate(rows["fnr"])), points)
        base = alt.Chart().encode(x, y, colour)
        at = pl.lit(deviate(panel.summary["eer"]))
        lines = curve(base, tip("fpr", "FPR", ".3~p"), tip("fnr", "FNR", ".3~p"), clip=True)
        layers = [style.guide([low, high], [low, high]), *lines, _eer_points(panel, colour, at, at)]
        return panel.layered(curve_rows(rows, "fpr", "fnr", "x", "y"), layers)

    notes = ["Dots mark the equal error rate. Lower left is better."]
    return arranged.figure("Detection error trade-off", notes, draw, has_own_legends=True)


def _percent(rate: float | None) -> str:
    return text.UNDEFINED if rate is None else f"{rate:.2%}"


def _ticks(eers: pl.Series) -> list[float]:
    """Ticks, as normal deviates, from well below the best EER to well above the worst."""
    rates = eers.drop_nulls().to_numpy()
    best, worst = rates[rates > 0].min(initial=0.5), rates.max(initial=0)
    first = np.searchsorted(_TICKS, best / 20, "right") - 1
    last = np.searchsorted(_TICKS, np.clip(worst * 4, 0.2, 0.95))
    deviates: list[float] = ndtri(_TICKS[max(first, 0) : last + 1]).tolist()
    return deviates


def _thinned(rows: pl.DataFrame, points: int) -> pl.DataFrame:
    along = pl.col("x") - pl.col("y")
    step = ((along - along.min()) / (along.max() - along.min()) * (points - 1)).floor()
    return rows.filter((step.is_first_distinct() | (pl.len() <= points)).over("series"))
