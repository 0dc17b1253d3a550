"""What these predictions allow a report to say."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from frame_eval.checks.rules import SUM_TOLERANCE
from frame_eval.errors import EvalError
from frame_eval.formula.classes import Binarization, Classes, per_group, per_unit
from frame_eval.formula.term import ONE, Term
from frame_eval.metrics.registry import Metric, MetricsLike, resolve_all
from frame_eval.plots.call import Call


@dataclass(frozen=True)
class Extent:
    has_scores: bool
    has_decisions: bool
    # Why the scores are no probabilities; None if they are.
    no_probabilities: str | None
    is_single_label: bool
    # The metrics that the user asked for, if any.
    asked: dict[str, Metric] | None

    @classmethod
    def of(cls, call: Call, metrics: MetricsLike | None) -> Self:
        asked = None if metrics is None else resolve_all(metrics)
        if asked == {}:
            raise EvalError("A report needs a metric. See fe.list_metrics(), or leave metrics out.")
        single_label = call.request.classes.single_label
        if call.request.layout.predicted:
            return cls(False, True, "the predictions are labels, not scores", single_label, asked)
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
        has_decisions = in_range or single_label or call.options.get("threshold") is not None
        return cls(True, has_decisions, reason, single_label, asked)

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """The headline metrics, the main one first."""
        if self.asked is not None:
            return self.asked
        if not self.has_scores:
            return resolve_all(["accuracy", "precision", "recall", "f1"])
        names = ["roc_auc", "average_precision"]
        if self.has_decisions:
            names += ["accuracy", "f1"] if self.is_single_label else ["precision", "recall"]
        if self.no_probabilities is None:
            names += ["brier", "ece"]
        return resolve_all(names)

    def trend_metrics(self, has_classes: bool) -> dict[str, Metric]:
        if self.asked is not None:
            return self.asked
        names = [m for m in self.metrics if m in ("roc_auc", "accuracy", "precision", "recall")]
        if not has_classes and self.has_decisions:
            names.append("prevalence")
        return resolve_all(names)


def _sum_to_one(call: Call) -> bool:
    def widest_gap(classes: Classes) -> Term:
        total = per_unit(classes.binary.score, Binarization.ONE_VS_REST, by_class=True)
        total /= per_unit(ONE, Binarization.EXAMPLES, by_class=False)
        return per_group((total - 1).abs().max(), Binarization.UNITS)

    gap = Metric("gap", "multiclass", widest_gap)
    return not (call.table("metrics", metrics=gap)["gap"] > SUM_TOLERANCE + 1e-9).any()
