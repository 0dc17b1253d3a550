"""Choose a call's metrics, check that they suit its layout, and build their terms."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from frame_eval.checks.requirements import (
    InputRequirements,
    probabilities_for,
    require_met,
    require_no_score_needed,
    requirements_for,
)
from frame_eval.errors import EvalError
from frame_eval.formula.classes import per_class
from frame_eval.formula.columns import INVALID, SCORE
from frame_eval.formula.term import is_not_null
from frame_eval.metrics.averaging import averaged, is_cell, is_whole
from frame_eval.metrics.counts import net_benefit
from frame_eval.metrics.multiclass import exact_match
from frame_eval.metrics.registry import Metric, MetricsLike, resolve_all
from frame_eval.queries.query import Output
from frame_eval.request.classes import require_order
from frame_eval.request.layout import Kind
from frame_eval.request.request import Request
from frame_eval.request.wrappers import no_intervals

DEFAULT_COUNT_METRICS = ("accuracy", "precision", "recall", "specificity", "f1")
DEFAULT_METRICS = (
    "roc_auc",
    "average_precision",
    *DEFAULT_COUNT_METRICS,
    "log_loss",
    "brier",
    "ece",
)
_FROM_CORRECT = ("accuracy", "error_rate")
WITHOUT_LABELS = ("alert_rate", "mean_score")


def choose(
    requested: MetricsLike | None, predicted: bool, labelled: bool = True, missing: object = None
) -> dict[str, Metric]:
    """Resolve the requested metrics, or else pick the defaults for this kind of input."""
    if requested is not None:
        return resolve_all(requested)
    if not labelled:
        default = resolve_all("alert_rate" if predicted else WITHOUT_LABELS)
    else:
        default = resolve_all(DEFAULT_COUNT_METRICS if predicted else DEFAULT_METRICS)
    if missing == "unretrieved":
        return {name: metric for name, metric in default.items() if metric.family != "probability"}
    return default


def of_call(
    requested: MetricsLike | None, label: Any, options: Mapping[str, Any]
) -> dict[str, Metric]:
    """Like `choose`, from the options of a method call."""
    if requested is None and options.get("correct") is not None:
        return resolve_all("accuracy")
    counts_only = options.get("prediction") is not None or options.get("average") == "samples"
    return choose(requested, counts_only, label is not None, options.get("missing"))


def require_labels(request: Request, metrics: Iterable[Metric]) -> None:
    """Refuse a metric that needs labels, if there are none."""
    for metric in () if request.layout.labels else metrics:
        if not request.layout.is_graded:
            require_no_label(metric)
        elif metric.registered_as not in _FROM_CORRECT:
            raise EvalError(
                f"{metric.name} needs label and prediction. correct gives accuracy and error_rate."
            )


def require_no_label(metric: Metric) -> None:
    if metric.registered_as not in WITHOUT_LABELS:
        raise EvalError(
            f"{metric.name} needs labels, and label=None gives only alert_rate and mean_score."
            " To estimate it from calibrated scores, pass label=fe.soft(score)."
        )


def take_any_classes(metrics: Mapping[str, Metric]) -> bool:
    """Whether all of these judge predicted labels without knowing which class is positive."""
    return all(m.reads_decisions and (m.whole or m.takes_classes) for m in metrics.values())


def require_counts(argument: str, metrics: Mapping[str, Metric]) -> None:
    for metric in metrics.values():
        if metric.family != "count":
            raise EvalError(
                f"{argument} takes count metrics, which have a value at each threshold, and"
                f" {metric.name} is a {metric.family} metric. See fe.list_metrics()."
            )


def require_scale(request: Request, metric: Metric) -> None:
    """Refuse net benefit unless its threshold can be read as a probability."""
    if metric.formula is net_benefit.formula:
        require_met([probabilities_for(metric.name)], request.layout.scoring)


class Measures:
    """A call's validated metrics, with the term of each."""

    def __init__(self, request: Request, metrics: Mapping[str, Metric]) -> None:
        self.request, self.metrics = request, metrics
        require_labels(request, metrics.values())
        for metric in metrics.values():
            _require_compatible(request, metric)
            require_scale(request, metric)
        self.terms = {
            name: metric.in_range(averaged(metric, request.classes, request.average))
            for name, metric in metrics.items()
        }

    @property
    def requirements(self) -> InputRequirements:
        request, classes = self.request, self.request.classes
        default_threshold = request.threshold is None and not classes.single_label
        whole_losses = [
            metric.name
            for metric in self.metrics.values()
            if metric.family == "probability" and is_whole(metric, classes, request.average)
        ]
        required = requirements_for(self.metrics, self.terms.values(), default_threshold)
        return replace(required, sum_to_one=", ".join(whole_losses) or None)

    @property
    def every_class(self) -> bool:
        """Whether a class counts in a group that lacks it, as a row or by its true negatives."""
        request = self.request
        pools = any(
            (request.average == "micro" or is_cell(m))
            and not is_whole(m, request.classes, request.average)
            for m in self.metrics.values()
        )
        has_grades = any(m.family == "ordinal" for m in self.metrics.values())
        return request.average is None or has_grades or (request.classes.single_label and pools)

    @property
    def every_paired_class(self) -> bool:
        """Paired models may predict different classes, and must have the same slots."""
        return self.every_class or self.request.classes.single_label

    def row_counts(self) -> list[Output]:
        """The column `n`, then `n_dropped`, `n_invalid` and `n_unretrieved` where they apply."""
        request = self.request
        counts = [Output("n", pl.Int64, request.row_count())]
        if request.masks_missing:
            cells = request.masked_cells()
            masked = cells if request.average is None else request.classes.chosen(cells).sum()
            counts.append(Output("n_dropped", pl.Int64, masked))
        if request.drops_rows:
            counts.append(Output("n_dropped", pl.Int64, request.row_count(dropped=True)))
        if request.counts_invalid:
            invalid = request.over_rows(request.binary.rows.total(INVALID))
            counts.append(Output("n_invalid", pl.Int64, invalid))
        if request.has_unretrieved:
            cases = per_class(request.binary.rows.total(~is_not_null(SCORE)))
            total = cases if request.average is None else cases.sum()
            counts.append(Output("n_unretrieved", pl.Int64, total))
        return counts


def _require_compatible(request: Request, metric: Metric) -> None:
    if request.has_unretrieved:
        require_no_score_needed(metric, request.classes.single_label)
    if request.layout.predicted and not metric.reads_decisions:
        raise EvalError(
            f"{metric.name} needs scores, and prediction holds labels. Pass score=, or ask only for"
            " count metrics."
        )
    if metric.family == "multilabel":
        _require_multilabel(request, metric)
    elif metric.takes_classes and not (request.classes.single_label and request.average):
        reads = "predicted labels or a score" if metric.reads_decisions else "a score"
        raise EvalError(
            f"{metric.name} judges a single-label problem as a whole. It needs one label column,"
            f" {reads} for each class, and an average other than None."
        )
    if metric.is_a_test and request.cluster is not None:
        raise EvalError(
            f"{metric.name} takes the rows as independent, and with cluster= they are not. Use the"
            " interval of oe_ratio."
        )
    if metric.is_a_test and request.per is not None:
        raise EvalError(f"{metric.name} is a p-value, and has no average. Pass by=, not per=.")
    if metric.is_a_test and request.layout.is_soft:
        raise no_intervals(metric.name)
    if metric.is_a_test and request.average is not None:
        raise EvalError(f"{metric.name} is a p-value, and has no average. Pass average=None.")
    if metric.family == "ordinal":
        require_order(metric.name, request.layout)
    if request.average == "samples" and not metric.reads_decisions:
        raise EvalError(
            f'average="samples" takes count metrics, and {metric.name} is a {metric.family} metric.'
        )
    is_looked_up = request.average == "samples" and request.binary.may_lack_threshold
    if is_looked_up and metric.family == "count" and metric.reads_threshold:
        raise EvalError(f"{metric.name} of an example needs one threshold for all of its classes.")
    has_no_threshold = request.layout.predicted or request.classes.single_label
    if has_no_threshold and metric.family == "count" and metric.reads_threshold:
        raise EvalError(
            f"{metric.name} depends on the threshold, and predicted classes have none. Pass a"
            " binary or multilabel score with threshold=."
        )


def _require_multilabel(request: Request, metric: Metric) -> None:
    if request.layout.kind in (Kind.BINARY, Kind.SINGLE_LABEL):
        raise EvalError(
            f"{metric.name} is for several labels an example. With one, ask for"
            f" {'accuracy' if metric.higher_is_better else 'error_rate'}, which is the same."
        )
    if request.average is None:
        raise EvalError(f"{metric.name} is over every class. Pass an average other than None.")
    if request.layout.kind is Kind.LONG and metric.formula is exact_match.formula:
        raise EvalError(
            "exact_match needs a row for each example, and class_col gives one for each of its"
            " classes. Pivot the frame to a column per class."
        )
