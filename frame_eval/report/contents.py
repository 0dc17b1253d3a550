"""The report's sections, in order."""

from dataclasses import replace
from typing import Any

import polars as pl

from frame_eval.errors import EvalError
from frame_eval.metrics.registry import MetricsLike, resolve_all
from frame_eval.plots import curves, intervals, segments, text
from frame_eval.plots.calibration import calibration
from frame_eval.plots.call import Call
from frame_eval.plots.confusion import confusion
from frame_eval.plots.periods import PeriodKey, rounded
from frame_eval.plots.style import Figure
from frame_eval.plots.thresholds import TRADE_OFF, by_threshold, scores
from frame_eval.plots.trend import trend
from frame_eval.report.differences import Outcome, comparison, differences, differing
from frame_eval.report.headline import Scope, about, headline
from frame_eval.report.markup import (
    Html,
    Row,
    interval,
    joined,
    listing,
    notes,
    percent,
    section,
    table,
    tag,
)
from frame_eval.report.opening import basics, opening
from frame_eval.report.report import Page, figure
from frame_eval.request.options import Resampling

_INTERVAL_OPTIONS = {"ci", *Resampling.__annotations__}


def page_of(
    call: Call, time: Any, period_key: PeriodKey, metrics: MetricsLike | None, title: str | None
) -> Page:
    if title is not None and not isinstance(title, str):
        raise EvalError(f"title must be text, not {type(title).__name__}.")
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
        call = call.with_options(average="macro" if call.has_classes else "auto")
    ungrouped = call.with_options(by=None)
    scope = Scope.of(ungrouped, metrics)
    overall, left_out = intervals.summary(ungrouped, scope.metrics, "overall")
    if not overall["n"].sum():
        raise EvalError("There are no rows to report on.")
    models, compared, outcomes = basics(ungrouped, scope, overall), None, []
    parts = [headline(ungrouped, scope, overall, models, left_out)]
    if len(call.request.layout.models) > 1:
        part, compared = comparison(ungrouped, scope.metrics, overall)
        parts.append(part)
    parts.append(_plots(ungrouped, scope))
    if call.has_classes:
        parts.append(_classes(ungrouped, scope))
    elif scope.has_scores and not call.request.has_unretrieved:
        parts.append(gains(ungrouped, overall))
    if call.keys:
        part, outcome = _segments(call, scope, overall)
        parts.append(part)
        outcomes.append(outcome)
    if time is not None:
        part, outcome = _trend(ungrouped, scope, time, period_key)
        parts.append(part)
        outcomes.append(outcome)
    title = _title(call) if title is None else title
    header = tag("header", tag("h1", title), notes([about(ungrouped, overall)]))
    findings = opening(ungrouped, scope, models, compared, outcomes)
    return Page(title, tag("main", header, findings, *parts))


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
    # In a report, `ci` applies to the numbers only. The curves have no bands.
    options = {k: v for k, v in call.options.items() if k not in _INTERVAL_OPTIONS}
    without_ci = replace(call, options=options)
    if scope.has_scores:
        figures += [curves.roc(without_ci), curves.pr(without_ci)]
        if call.has_classes:
            remarks.append("Each curve judges one class against all the others.")
    if scope.has_decisions:
        figures.append(confusion(call))
    if scope.why_not_probabilities is None:
        figures += _calibration(call, scope)
    else:
        remarks.append(f"Calibration is left out: {scope.why_not_probabilities}.")
    if scope.has_scores and not call.has_classes:
        figures += [scores(call), by_threshold(without_ci, resolve_all(TRADE_OFF))]
    # Figures of one panel come first, so that the page can set them side by side.
    figures.sort(key=lambda plot: len(plot.panels) > 1)
    return section("Plots", notes(remarks), tag("div", *map(figure, figures), kind="figures"))


def _calibration(call: Call, scope: Scope) -> list[Figure]:
    if not scope.is_single_label:
        return [calibration(call)]
    # The top-label table has different columns from the per-class one, so it gets its own name.
    separate = replace(call, kept={})
    top = calibration(separate, top_label=True)
    call.kept["top_label_calibration"] = separate.kept["calibration"]
    return [top, replace(calibration(call), title="Calibration of each class against the others")]


def _classes(call: Call, scope: Scope) -> Html:
    names = ["roc_auc", "average_precision"] if scope.has_scores else []
    if scope.has_decisions:
        names += ["precision", "recall", "f1"]
    call = call.with_options(average=None)
    table, left_out = intervals.summary(call, resolve_all(names), "classes")
    remarks = ["Each class against all the others.", *left_out]
    return section("Classes", notes(remarks), listing(call, table, names))


def _segments(call: Call, scope: Scope, overall: pl.DataFrame) -> tuple[Html, Outcome]:
    table, left_out = intervals.summary(call, scope.metrics, "segments")
    main = dict(list(scope.metrics.items())[:1])
    dots = figure(segments.dots(call, main, table, overall))
    outcome = differences(call, scope.metrics, table, "segments", "segment_differences")
    rows = listing(call, table, list(scope.metrics))
    return section("Segments", dots, rows, notes(left_out), differing(call, outcome)), outcome


def _trend(call: Call, scope: Scope, time: Any, period_key: PeriodKey) -> tuple[Html, Outcome]:
    key, period = rounded(call, time, period_key)
    call, metrics = call.with_options(by=key), scope.trend_metrics(call.has_classes)
    chart = figure(trend(call, metrics, period=period))
    table = call.kept["trend"][1]
    table = table.rename({table.columns[0]: call.keys[0]}).drop_nulls(call.keys)
    outcome = differences(call, metrics, table, f"{period or 'period'}s", "period_differences")
    return section("Trend", chart, differing(call, outcome)), outcome


_HEADER = ["Scores", "Rows", "Positives", "Share positive", "Lift", "Rows so far", "Caught so far"]


def gains(call: Call, overall: pl.DataFrame) -> Html:
    def bands(metrics: object = None, **resampling: Any) -> pl.DataFrame:
        return call.table("gains", "gains", **resampling)

    deciles, left_out = intervals.with_bin_intervals(call, bands, overall)
    deciles, parts = bands() if deciles is None else deciles, []
    names_models = call.request.layout.names_models
    for part in deciles.partition_by("model") if names_models else [deciles]:
        parts += [tag("h3", part["model"][0])] if names_models else []
        parts.append(table(_HEADER, map(_gains_cells, part.to_dicts())))
    remarks = [
        "Each band is about a tenth of the rows, the most positive scores first; equal scores stay"
        " together. Lift is a band's share of positives over that of all rows."
    ]
    if intervals.has_intervals(deciles, ["observed"]):
        remarks.append(f"The range under a share is its {intervals.caption(call)}.")
    return section("Gains", notes([*remarks, *left_out]), *parts)


def _gains_cells(row: Row) -> list[str]:
    ends = dict.fromkeys(_score(row[end]) for end in ("min_score", "max_score"))
    return [
        " to ".join(ends),
        text.number(row["n"]),
        text.number(row["n_pos"]),
        joined([percent(row["observed"]), interval(row, "observed", percent)]),
        text.UNDEFINED if row["lift"] is None else f"{row['lift']:.2f}",
        percent(row["cum_share"]),
        percent(row["cum_recall"]),
    ]


def _score(score: float | None) -> str:
    if score is None:
        return "no score"
    return f"{score:,.0f}" if abs(score) >= 1000 else f"{score:.4g}"
