"""Which sections a report has, in order."""

from typing import Any

import polars as pl

from frame_eval.errors import EvalError
from frame_eval.metrics.registry import resolve_all
from frame_eval.plots import curves, intervals, segments
from frame_eval.plots.calibration import calibration
from frame_eval.plots.call import Call
from frame_eval.plots.confusion import confusion
from frame_eval.plots.scores import scores
from frame_eval.plots.thresholds import TRADE_OFF, by_threshold
from frame_eval.report.comparison import comparison
from frame_eval.report.headline import about, headline
from frame_eval.report.markup import Html, notes, section, tag
from frame_eval.report.numbers import listing
from frame_eval.report.page import figure
from frame_eval.report.report import Page
from frame_eval.report.scope import Scope
from frame_eval.report.trend import PeriodKey, trend


def page_of(call: Call, time: Any, period_key: PeriodKey) -> Page:
    if call.is_group_by:
        raise EvalError(
            "A report judges the whole frame beside its segments, and a group-by has only the"
            " segments. Call report on the frame itself, with by=."
        )
    if call.has_threshold_per_group:
        raise EvalError(
            "A report also judges the whole frame, for which this table has no threshold. Join the"
            " table to the frame, and pass the name of its threshold column."
        )
    if call.options.get("average", "auto") is None:  # every report lists the classes anyway
        call = call.changed(average="macro" if call.has_classes else "auto")
    whole = call.changed(by=None)
    scope = Scope.of(whole)
    overall, left_out = intervals.summary(whole, scope.metrics, "overall")
    if not overall["n"].sum():
        raise EvalError("There are no rows to report on.")
    title = _title(call)
    parts = [
        tag("header", tag("h1", title), notes([about(whole, overall)])),
        headline(whole, scope, overall, left_out),
    ]
    if len(call.request.layout.models) > 1:
        parts.append(comparison(whole, scope.metrics, overall))
    parts.append(_plots(whole, scope))
    if call.has_classes:
        parts.append(_classes(whole, scope))
    if call.keys:
        parts.append(_segments(call, scope, overall))
    if time is not None:
        parts.append(section("Trend", figure(trend(whole, scope, time, period_key))))
    return Page(title, tag("main", *parts))


def _title(call: Call) -> str:
    layout = call.request.layout
    labels = layout.labels
    target = f"“{labels[0].name}”" if len(labels) == 1 else f"{len(labels)} labels"
    if len(layout.models) > 1:
        return f"How well {len(layout.models)} models predict {target}"
    (model,) = layout.models
    if not layout.names_models and len(model.columns) > 1:
        return f"How well the model predicts {target}"
    name = model.name if layout.names_models else model.columns[0].name
    return f"How well “{name}” predicts {target}"


def _plots(call: Call, scope: Scope) -> Html:
    figures, remarks = [], []
    if scope.has_scores:
        figures += [curves.roc(call), curves.pr(call)]
        if call.has_classes:
            remarks.append("Each curve judges one class against all the others.")
    if scope.has_decisions:
        figures.append(confusion(call))
    if scope.no_probabilities is None:
        figures.append(calibration(call))
    else:
        remarks.append(f"Calibration is left out: {scope.no_probabilities}.")
    if scope.has_scores and not call.has_classes:
        figures += [scores(call), by_threshold(call, resolve_all(TRADE_OFF))]
    # Figures of one panel come first, so that the page can set them side by side.
    figures.sort(key=lambda plot: len(plot.panels) > 1)
    return section("Plots", notes(remarks), tag("div", *map(figure, figures), kind="figures"))


def _classes(call: Call, scope: Scope) -> Html:
    names = ["roc_auc", "average_precision"] if scope.has_scores else []
    if scope.has_decisions:
        names += ["precision", "recall", "f1"]
    call = call.changed(average=None)
    table, left_out = intervals.summary(call, resolve_all(names), "classes")
    remarks = ["Each class against all the others.", *left_out]
    return section("Classes", notes(remarks), listing(call, table, names))


def _segments(call: Call, scope: Scope, overall: pl.DataFrame) -> Html:
    table, left_out = intervals.summary(call, scope.metrics, "segments")
    main = dict(list(scope.metrics.items())[:1])
    dots = figure(segments.dots(call, main, table, overall))
    return section("Segments", dots, listing(call, table, list(scope.metrics)), notes(left_out))
