"""What the predictions allow a report to show, and its headline section."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import polars as pl

from frame_eval.checks.rules import SUM_TOLERANCE
from frame_eval.errors import EvalError
from frame_eval.formula.binary import DEFAULT_THRESHOLD
from frame_eval.formula.classes import Binarization, Classes, per_group, per_unit
from frame_eval.formula.scoring import Scale
from frame_eval.formula.term import ONE, Term
from frame_eval.metrics.registry import Metric, MetricsLike, resolve_all
from frame_eval.plots import intervals, text
from frame_eval.plots.call import Call
from frame_eval.plots.text import percent
from frame_eval.report.markup import Html, Row, cards, notes, section, tag


@dataclass(frozen=True)
class Scope:
    has_scores: bool
    has_decisions: bool
    # None if the scores are probabilities.
    why_not_probabilities: str | None
    is_single_label: bool
    # The metrics that the user asked for, if any.
    requested: dict[str, Metric] | None
    # For each model, what its threshold or its predictions flag.
    outcomes: Sequence[Row]

    @classmethod
    def of(cls, call: Call, metrics: MetricsLike | None) -> Self:
        requested = None if metrics is None else resolve_all(metrics)
        if requested == {}:
            raise EvalError("A report needs a metric. See fe.list_metrics(), or leave metrics out.")
        single_label = call.request.classes.single_label
        if call.request.layout.predicted:
            reason: str | None = "the predictions are labels, not scores"
            return cls(False, True, reason, single_label, requested, _outcomes(call))
        low, high = call.plain_range
        in_range, reason = call.has_unit_scores, None
        if call.has_lower_positive:
            reason = "lower scores are the positive ones, so they are not probabilities"
        elif call.request.has_unretrieved:
            reason = "rows that were never retrieved have no probability"
        elif not in_range:
            reason = f"the scores run from {low:.4g} to {high:.4g}, so they are not probabilities"
        elif single_label and not _sum_to_one(call):
            reason = "the scores of a row do not sum to 1, so they are not probabilities"
        has_decisions = in_range or single_label or call.has_threshold
        outcomes = _outcomes(call) if has_decisions else []
        return cls(True, has_decisions, reason, single_label, requested, outcomes)

    @property
    def flags_nothing(self) -> bool:
        """Whether no score of any model reaches its threshold."""
        return self.has_scores and {row["alert_rate"] for row in self.outcomes} == {0}

    def shown(self, metrics: Iterable[str]) -> list[str]:
        """The metrics to show. Where nothing is flagged, the default ones at a threshold go."""
        is_idle = self.flags_nothing and self.requested is None
        return [name for name in metrics if not (is_idle and name in ("precision", "recall"))]

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """The headline metrics, the main one first."""
        if self.requested is not None:
            return self.requested
        if not self.has_scores:
            return resolve_all(["accuracy", "precision", "recall", "f1"])
        names = ["roc_auc", "average_precision"]
        if self.has_decisions:
            names += ["accuracy", "f1"] if self.is_single_label else ["precision", "recall"]
        if self.why_not_probabilities is None:
            names += ["brier", "ece"]
        return resolve_all(names)

    def trend_metrics(self, has_classes: bool) -> dict[str, Metric]:
        if self.requested is not None:
            return self.requested
        names = [m for m in self.metrics if m in ("roc_auc", "accuracy", "precision", "recall")]
        if not has_classes and self.has_decisions:
            names.append("prevalence")
        return resolve_all(names)


def _outcomes(call: Call) -> Sequence[Row]:
    if call.request.classes.single_label:
        return []
    pooled = {"average": "micro"} if call.has_classes else {}
    return call.table("metrics", "outcomes", metrics=_OUTCOMES, **pooled).to_dicts()


def nothing_flagged(call: Call) -> str:
    """Why precision and recall say nothing, and what to pass."""
    advice = "Pass a threshold= that flags some rows, such as the table from choose_threshold."
    if not call.has_classes and len(call.request.layout.models) == 1:
        best = call.table("choose_threshold", maximize="f1")
        threshold, f1 = best.select("threshold", "f1").row(0)
        if f1:
            advice = f"Pass another one: F1 is best on these rows near threshold={threshold:.3g}."
    which = "the threshold" if call.has_threshold else "the default threshold"
    return f"No score reaches {which}, so precision is undefined and recall is 0. {advice}"


def _sum_to_one(call: Call) -> bool:
    def widest_gap(classes: Classes) -> Term:
        total = per_unit(classes.binary.score, Binarization.ONE_VS_REST, by_class=True)
        total /= per_unit(ONE, Binarization.EXAMPLES, by_class=False)
        return per_group((total - 1).abs().max(), Binarization.UNITS)

    gap = Metric("gap", "multiclass", widest_gap)
    return not (call.table("metrics", metrics=gap)["gap"] > SUM_TOLERANCE + 1e-9).any()


_OUTCOMES = ["tp", "fp", "fn", "tn", "alert_rate", "precision", "recall", "fpr"]
_THRESHOLD_PHRASES = {
    Scale.PLAIN: "At a threshold of {:.6g}",
    Scale.LOGITS: "At a logit of {:.6g} or more",
    Scale.LOWER_IS_POSITIVE: "At a score of {:.6g} or less",
}
_NO_THRESHOLD = (
    "These scores have no default threshold, so precision, recall and the confusion matrix are"
    " left out. Pass threshold= to add them."
)


def about(call: Call, overall: pl.DataFrame) -> str:
    """The line under the title: counts of rows and classes, and the options that affect them."""
    request, row = call.request, overall.row(0, named=True)
    facts = [f"{row['n']:,} rows"]
    if "n_pos" in row:
        label = "" if request.pos_label is None else f" ({request.pos_label})"
        facts.append(f"{row['n_pos']:,} positive{label}")
    if "n_classes" in row:
        facts.append(f"{row['n_classes']:,} classes, {request.average}-averaged")
    if request.weight is not None:
        facts.append(f"weighted by {request.weight.name}")
    if request.prevalence is not None:
        facts.append(f"restated at a prevalence of {percent(request.prevalence)}")
    if row.get("n_invalid"):
        facts.append(f"{row['n_invalid']:,} invalid predictions counted as wrong")
    if overall.select(pl.col("^n(_invalid)?$")).n_unique() > 1:
        facts.append(f"counts are those of {row['model']}")
    return " · ".join(facts)


def headline(
    call: Call,
    scope: Scope,
    overall: pl.DataFrame,
    basics: Sequence[Row],
    left_out: list[str],
) -> Html:
    metrics, parts = {name: scope.metrics[name] for name in scope.shown(scope.metrics)}, []
    for row, sentence in zip(overall.to_dicts(), _sentences(call, scope, basics), strict=True):
        parts += [tag("h3", row["model"])] if call.request.layout.names_models else []
        parts += [cards(row, list(metrics)), tag("p", sentence) if sentence else Html()]
    remarks = []
    if intervals.has_intervals(overall, metrics):
        remarks.append(f"The range under a number is its {intervals.caption(call)}.")
    remarks += left_out
    if not scope.has_decisions:
        remarks.append(_NO_THRESHOLD)
    meanings = (
        tag("li", tag("b", f"{text.metric_name(name)}. "), m.description, _direction(m))
        for name, m in metrics.items()
    )
    glossary = tag("details", tag("summary", "What the numbers mean"), tag("ul", *meanings))
    return section("Headline", *parts, notes(remarks), glossary)


def _direction(metric: Metric) -> str:
    if metric.higher_is_better is None:
        return ""
    return f" {'Higher' if metric.higher_is_better else 'Lower'} is better."


def _sentences(call: Call, scope: Scope, basics: Sequence[Row]) -> list[str]:
    if not scope.has_decisions:
        return [""] * len(basics)
    if scope.is_single_label:
        rule = "The class with the top score" if scope.has_scores else "The prediction"
        return [f"{rule} is right for {percent(row['accuracy'])} of rows." for row in basics]
    return [
        _what_is_flagged(call, model.scale, row)
        for model, row in zip(call.request.layout.models, scope.outcomes, strict=True)
    ]


def _what_is_flagged(call: Call, scale: Scale, row: Row) -> str:
    threshold = call.options.get("threshold")
    if isinstance(threshold, Mapping) and not call.has_classes:  # a threshold for each model
        threshold = threshold.get(row.get("model"), threshold)
    if threshold is None:
        threshold = 0 if scale is Scale.LOGITS else DEFAULT_THRESHOLD.value
    if not call.takes_threshold:
        opening = "The model"
    elif isinstance(threshold, numbers.Real):
        opening = f"{_THRESHOLD_PHRASES[scale].format(float(threshold))}, the model"
    else:
        opening = "At the given thresholds, the model"
    cases = "possible labels" if call.has_classes else "rows"
    if row["alert_rate"] is None:
        return f"{opening} has no {cases} to judge."
    if row["precision"] is None:
        cause = " Pass a threshold= that its scores reach." if call.takes_threshold else ""
        return f"{opening} flags no {cases}, and so catches no positives.{cause}"
    sentence = (
        f"{opening} flags {percent(row['alert_rate'])} of {cases}, and"
        f" {percent(row['precision'])} of those flags are right."
    )
    if row["recall"] is None or row["fpr"] is None:
        return sentence
    return (
        f"{sentence} It catches {percent(row['recall'])} of the positives ({row['tp']:,.0f} of"
        f" {row['tp'] + row['fn']:,.0f}), and raises a false alarm on {percent(row['fpr'])} of"
        f" the negatives ({row['fp']:,.0f} of {row['fp'] + row['tn']:,.0f})."
    )
