"""The ROC, precision-recall and gains curves."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import altair as alt
import polars as pl

from frame_eval.formula.scoring import Scale
from frame_eval.plots import text
from frame_eval.plots.call import Call
from frame_eval.plots.dimensions import matching
from frame_eval.plots.figure import Chart, Figure
from frame_eval.plots.panels import Panel, in_colours
from frame_eval.plots.style import (
    DASHED,
    UNIT,
    axis,
    curve,
    curve_rows,
    drawn,
    guide,
    series_tip,
    tip,
)


def saying(title: str, column: str) -> Callable[[Mapping[str, Any]], str]:
    return lambda row: f"{title} {text.number(row[column])}"


def eer_points(rows: pl.DataFrame, colour: alt.Color) -> alt.Chart:
    threshold = tip("eer_threshold", "Nearest threshold", ".7~g")
    points: alt.Chart = alt.Chart(rows).mark_circle(size=70, opacity=1, stroke="white", clip=True)
    return points.encode(
        x="x:Q", y="y:Q", color=colour, tooltip=[series_tip(), tip("eer", "EER"), threshold]
    )


def roc(call: Call, max_points: int | None = None) -> Figure:
    arranged = in_colours(call, call.per_class(["roc_auc", "eer", "eer_threshold"]))
    points = arranged.points(max_points)
    table = call.table("sweep", "roc", metrics=["fpr", "tpr"], max_points=points)

    def draw(panel: Panel) -> Chart:
        colour = panel.colour(saying("AUC", "roc_auc"))
        rows = curve_rows(_from_origin(call, panel.rows(table), "fpr", "tpr"), "fpr", "tpr")
        base = alt.Chart().encode(
            alt.X("fpr:Q", scale=UNIT, axis=axis("False positive rate")),
            alt.Y("tpr:Q", scale=UNIT, axis=axis("True positive rate")),
            colour,
        )
        eer = pl.col("eer")
        equal = drawn(panel.summary, "series", "eer", "eer_threshold", x=eer, y=1 - eer)
        lines = curve(base, tip("fpr", "FPR"), tip("tpr", "TPR"))
        layers = [guide([0, 1], [0, 1]), *lines, eer_points(equal, colour)]
        return alt.LayerChart(data=rows, layer=layers, width=panel.size, height=panel.size)

    notes = ["Dots mark the equal error rate; the dashed line is chance.", *arranged.notes]
    return Figure(
        "ROC curve", notes, [(p.title, draw(p)) for p in arranged.panels], has_own_legends=True
    )


def pr(call: Call, max_points: int | None = None, interpolated: bool = False) -> Figure:
    ap = {"ap": "interpolated_ap" if interpolated else "average_precision"}
    named = "interpolated " if interpolated else ""
    arranged = in_colours(call, call.per_class(ap))
    points = arranged.points(max_points)
    table, cells = (
        call.table("pr", "pr", max_points=points),
        call.table("sweep", max_points=points),
    )
    means = call.table("metrics", metrics=ap, average="macro") if call.has_classes else None

    def title(panel: Panel) -> str:
        if means is None:
            return panel.title
        on = [column for column in panel.identity if column != "class_label"]
        owners = panel.summary.select(on).unique()
        if len(owners) > 1:
            return panel.title
        mean = matching(means, owners, on)["ap"].first()
        said = f"{named}mAP {text.number(mean)}"  # type: ignore[arg-type]
        return f"{panel.title} ({said})" if panel.title else said

    def draw(panel: Panel) -> Chart:
        colour = panel.colour(saying(f"{named}AP", "ap"))
        counted = matching(panel.rows(table), cells, [*panel.identity, "threshold"])
        # Each step is drawn back to the point before it, so the first needs a point at recall 0.
        starts = _firsts(counted).with_columns(recall=pl.col("recall") * 0)
        heights = ["precision", "interpolated_precision"] if interpolated else ["precision"]
        rows = curve_rows(pl.concat([starts, counted]), "recall", *heights)
        base = alt.Chart().encode(
            alt.X("recall:Q", scale=UNIT, axis=axis("Recall")),
            alt.Y("precision:Q", scale=UNIT, axis=axis("Precision")),
            colour,
        )
        tips = tip("recall", "Recall"), tip("precision", "Precision")
        faint = {"opacity": 0.45, "strokeWidth": 1} if interpolated else {}
        line, hover = curve(base, *tips, interpolate="step-before", **faint)
        baselines = alt.Chart(drawn(starts, "series", "baseline")).mark_rule(**DASHED)
        layers = [
            baselines.encode(
                y="baseline:Q", color=colour, tooltip=[series_tip(), tip("baseline", "Prevalence")]
            ),
            line,
            hover.transform_filter(alt.datum.order >= len(starts)),
        ]
        if interpolated:
            envelope = base.mark_line(interpolate="step-before")
            layers.insert(2, envelope.encode(y="interpolated_precision:Q", order="order:Q"))
        return alt.LayerChart(data=rows, layer=layers, width=panel.size, height=panel.size)

    notes = ["Dashed: the prevalence, which is the precision of guessing."]
    if interpolated:
        notes.append("Bold: the best precision at that recall or more.")
    notes += arranged.notes
    return Figure(
        "Precision and recall",
        notes,
        [(title(p), draw(p)) for p in arranged.panels],
        has_own_legends=True,
    )


def gains(call: Call, max_points: int | None = None) -> Figure:
    arranged = in_colours(call, call.per_class())
    wanted = ["alert_rate", "recall", "lift"]
    table = call.table("sweep", "gains", metrics=wanted, max_points=arranged.points(max_points))

    def draw(panel: Panel) -> Chart:
        rows = _from_origin(call, panel.rows(table), "alert_rate", "recall")
        rows = rows.with_columns(lift=pl.when(pl.col("alert_rate") > 0).then("lift"))
        tips = (
            tip("alert_rate", "Flagged", ".1%"),
            tip("recall", "Caught", ".1%"),
            tip("lift", "Lift", ".2f"),
        )

        def strip(x: alt.Axis, y: alt.Y, chance: list[float], height: int) -> alt.LayerChart:
            base = alt.Chart().encode(alt.X("alert_rate:Q", scale=UNIT, axis=x), y, panel.colour())
            layers = [guide([0, 1], chance), *curve(base, *tips)]
            return alt.LayerChart(layer=layers, width=panel.size, height=height)

        caught = alt.Y("recall:Q", scale=UNIT, axis=axis("Positives caught", format="%"))
        lift = alt.Y("lift:Q", axis=axis("Lift", tickCount=3))
        first = "most positive" if call.has_lower_positive else "highest"
        flagged = axis(f"Rows flagged, {first} scores first", format="%")
        strips = [
            strip(axis(None, labels=False), caught, [0, 1], panel.size * 3 // 4),
            strip(flagged, lift, [1, 1], panel.size // 3),
        ]
        return alt.VConcatChart(data=curve_rows(rows, *wanted), vconcat=strips, spacing=8)

    notes = ["Dashed: flagging rows at random.", *arranged.notes]
    return Figure(
        "Cumulative gains and lift",
        notes,
        [(p.title, draw(p)) for p in arranged.panels],
        has_own_legends=True,
    )


def _firsts(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.unique("series", keep="first", maintain_order=True)


def _from_origin(call: Call, rows: pl.DataFrame, *rates: str) -> pl.DataFrame:
    """Each curve starts where nothing is flagged. An undefined rate stays null there."""
    origins = _firsts(rows).with_columns(
        pl.col("tp", "fp", *rates) * 0,
        fn=pl.col("fn") + pl.col("tp"),
        tn=pl.col("tn") + pl.col("fp"),
        threshold=pl.when(call.is_on(Scale.LOWER_IS_POSITIVE)).then(-math.inf).otherwise(math.inf),
    )
    return pl.concat([origins, rows])
