"""What these predictions allow a report to say."""

from dataclasses import dataclass
from typing import Self

from frame_eval.checks.rules import SUM_TOLERANCE
from frame_eval.formula.classes import Classes, View, per_unit, whole
from frame_eval.formula.term import ONE, Term
from frame_eval.metrics.registry import Metric, resolve_all
from frame_eval.plots.call import Call


@dataclass(frozen=True)
class Scope:
    has_scores: bool
    has_decisions: bool
    # Why the scores are no probabilities; None if they are.
    no_probabilities: str | None
    is_single_label: bool

    @classmethod
    def of(cls, call: Call) -> Self:
        single_label = call.request.classes.single_label
        if call.request.layout.predicted:
            return cls(False, True, "the predictions are labels, not scores", single_label)
        low, high = call.plain_range
        in_range, reason = call.has_unit_scores, None
        if call.has_lower_positive:
            reason = "lower scores are the positive ones, so they are not probabilities"
        elif not in_range:
            reason = f"the scores run from {low:.4g} to {high:.4g}, so they are not probabilities"
        elif single_label and not _sum_to_one(call):
            reason = "the scores of a row do not sum to 1, so they are not probabilities"
        has_decisions = in_range or single_label or call.options.get("threshold") is not None
        return cls(True, has_decisions, reason, single_label)

    @property
    def metrics(self) -> dict[str, Metric]:
        """The headline metrics, the main one first."""
        if not self.has_scores:
            return resolve_all(["accuracy", "precision", "recall", "f1"])
        names = ["roc_auc", "average_precision"]
        if self.has_decisions:
            names += ["accuracy", "f1"] if self.is_single_label else ["precision", "recall"]
        if self.no_probabilities is None:
            names += ["brier", "ece"]
        return resolve_all(names)


def _sum_to_one(call: Call) -> bool:
    def widest_gap(classes: Classes) -> Term:
        total = per_unit(classes.binary.score, View.OWN, by_class=True)
        total /= per_unit(ONE, View.EXAMPLES, by_class=False)
        return whole((total - 1).abs().max(), View.UNITS)

    gap = Metric("gap", "multiclass", widest_gap)
    return not (call.table("metrics", metrics=gap)["gap"] > SUM_TOLERANCE + 1e-9).any()
