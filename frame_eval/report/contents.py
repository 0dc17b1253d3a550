"""The report's sections, in order."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import polars as pl

from frame_eval.errors import EvalError, one_of
from frame_eval.inference.verdicts import GateResult
from frame_eval.metrics.registry import MetricsLike, resolve_all
from frame_eval.plots import curves, intervals, segments, text
from frame_eval.plots.calibration import calibration
from frame_eval.plots.call import Call
from frame_eval.plots.confusion import confusion
from frame_eval.plots.periods import PeriodKey, partial_ends, rounded
from frame_eval.plots.style import Figure
from frame_eval.plots.text import percent
from frame_eval.plots.thresholds import TRADE_OFF, by_threshold, scores
from frame_eval.plots.trend import trend
from frame_eval.report.differences import (
    Outcome,
    comparison,
    differences,
    differing,
    segment_comparison,
)
from frame_eval.report.headline import Scope, about, headline
from frame_eval.report.markup import (
    Html,
    Row,
    interval,
    joined,
    listing,
    notes,
    section,
    table,
    tag,
)
from frame_eval.report.opening import basics, opening
from frame_eval.report.report import Page, figure
from frame_eval.request.options import Resampling

SECTIONS = ["findings", "headline", "comparison", "plots", "classes", "gains", "segments", "trend"]
_INTERVAL_OPTIONS = {"ci", *Resampling.__annotations__}


class Contents:
    """What the author chose to put on the page."""

    def __init__(self, title: Any, remarks: Any, sections: Any, gate: Any) -> None:
        for name, value in (("title", title), ("notes", remarks)):
            if not isinstance(value, str | None):
                raise EvalError(f"{name} must be text, not {type(value).__name__}.")
        if not isinstance(gate, GateResult | None):
            raise EvalError(f"gate takes the result of df.eval.gate, not {type(gate).__name__}.")
        sections = SECTIONS if sections is None else sections
        is_one = isinstance(sections, str) or not isinstance(sections, Iterable)
        names = [sections] if is_one else sections
        self.sections = {one_of("section", name, SECTIONS) for name in names}
        self.title, self.lead = title, [tag("p", remarks, kind="notes")] if remarks else []
        if gate is not None:
            outcome, *lines = str(gate).splitlines()
            causes = tag("ul", *(tag("li", line) for line in lines))
            kind = "passed" if gate.passed else "failed"
            self.lead.insert(0, tag("section", tag("h2", outcome.rstrip(".")), causes, kind=kind))


def page_of(
    call: Call, time: Any, period_key: PeriodKey, metrics: MetricsLike | None, contents: Contents
) -> Page:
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
    models, outcomes, parts = basics(ungrouped, scope, overall), [], {}
    compared = by_segment = None
    needed = contents.sections
    if "findings" in needed:  # they quote these sections' tests, even if the sections are not shown
        needed = needed | {"comparison", "segments", "trend"}
    parts["headline"] = headline(ungrouped, scope, overall, models, left_out)
    if "comparison" in needed and len(models) > 1:
        parts["comparison"], compared = comparison(ungrouped, scope.metrics, overall)
    if "plots" in needed:
        parts["plots"] = _plots(ungrouped, scope)
    if "classes" in needed and call.has_classes:
        parts["classes"] = _classes(ungrouped, scope)
    has_gains = scope.has_scores and not (call.has_classes or call.request.has_unretrieved)
    if "gains" in needed and has_gains:
        parts["gains"] = gains(ungrouped, overall)
    if "segments" in needed and call.keys:
        parts["segments"], outcome, by_segment = _segments(call, scope, overall)
        outcomes.append(outcome)
    if "trend" in needed and time is not None:
        parts["trend"], outcome = _trend(ungrouped, scope, time, period_key)
        outcomes.append(outcome)
    parts["findings"] = opening(ungrouped, scope, models, compared, by_segment, outcomes)
    title = _title(call) if contents.title is None else contents.title
    header = tag("header", tag("h1", title), notes([about(ungrouped, overall)]))
    caveats = (tag("p", caveat, kind="caveat") for caveat in ungrouped.caveats())
    shown = (parts[name] for name in SECTIONS if name in contents.sections and name in parts)
    return Page(title, tag("main", header, *contents.lead, *caveats, *shown))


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


def _segments(
    call: Call, scope: Scope, overall: pl.DataFrame
) -> tuple[Html, Outcome, pl.DataFrame | None]:
    """The section, the segments' tests against each other, and the models' within each."""
    table, left_out = intervals.summary(call, scope.metrics, "segments")
    main = dict(list(scope.metrics.items())[:1])
    change, compared = segment_comparison(call, scope.requested or main, overall)
    dots = tag("div", change, figure(segments.dots(call, main, table, overall)), kind="figures")
    outcome = differences(call, scope.metrics, table, "segments", "segment_differences")
    rows = listing(call, table, scope.shown(scope.metrics))
    part = section("Segments", dots, rows, notes(left_out), differing(call, outcome))
    return part, outcome, compared


def _trend(call: Call, scope: Scope, time: Any, period_key: PeriodKey) -> tuple[Html, Outcome]:
    key, period = rounded(call, time, period_key)
    call, metrics = call.with_options(by=key), scope.trend_metrics(call.has_classes)
    plot, shown = trend(call, metrics, period=period), scope.shown(metrics)
    panels = [panel for panel, name in zip(plot.panels, metrics, strict=True) if name in shown]
    table, start = call.kept["trend"][1], call.keys[0]
    table = table.rename({table.columns[0]: start}).drop_nulls(start)
    periods, unit = table.unique(start, keep="first", maintain_order=True), period or "period"
    ends = partial_ends(call, period, period_key, periods["n"])
    table = table.join(periods[ends], on=start, how="anti", maintain_order="left")
    names = (("first", "last")[end] for end in ends)
    remarks = [f"The {name} {unit} looks incomplete, so it is not judged." for name in names]
    outcome = differences(call, metrics, table, f"{unit}s", "period_differences")
    chart = figure(replace(plot, panels=panels))
    return section("Trend", notes(remarks), chart, differing(call, outcome)), outcome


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
