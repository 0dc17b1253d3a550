"""Tables of metrics, and the shortcuts for one metric."""

from collections.abc import Mapping
from typing import Any, Literal, Unpack

from frame_eval.errors import EvalError
from frame_eval.hosts.methods.base import Frame, Methods
from frame_eval.metrics.ranking import average_precision, interpolated_ap
from frame_eval.metrics.registry import Metric, MetricsLike, named_amounts, resolve_all
from frame_eval.queries import measures
from frame_eval.queries.query import Query, require_per_class
from frame_eval.queries.tables import (
    DEFAULT_METRICS,
    classification_report,
    confusion,
    metrics_table,
)
from frame_eval.request.options import MetricsOptions, Predictions, SummaryOptions, takes_options
from frame_eval.request.request import Request
from frame_eval.request.source import Source
from frame_eval.uncertainty.options import Uncertainty


def metrics_query(
    source: Source, label: Any, score: Any, options: Mapping[str, Any], metrics: MetricsLike | None
) -> Query:
    named, ci = measures.of_call(metrics, label, options), Uncertainty.if_asked(options)
    any_classes = measures.take_any_classes(named)
    request = Request.parse(source, label, score, options, any_classes=any_classes)
    return metrics_table(request.with_amounts(source, named_amounts(named)), named, ci)


class MetricTables(Methods[Frame]):
    @takes_options
    def metrics(
        self,
        label: Any = None,
        score: Any = None,
        *,
        metrics: MetricsLike | None = None,
        correct: Any = None,
        **options: Unpack[MetricsOptions],
    ) -> Frame:
        """A row for each group, with a column for each metric.

        `metrics` takes names, metric objects, or a mapping from output column to either.
        `correct`, a column of right and wrong for each model, replaces label and prediction.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.metrics("y", "p", metrics=["roc_auc", "recall"], threshold=0.3).to_dicts()
        [{'n': 4, 'n_pos': 2, 'roc_auc': 0.75, 'recall': 1.0}]
        """
        return self._answer(metrics_query, label, score, {**options, "correct": correct}, metrics)

    @takes_options
    def classification_report(
        self,
        label: Any,
        score: Any = None,
        *,
        metrics: MetricsLike | None = None,
        **options: Unpack[SummaryOptions],
    ) -> Frame:
        """A row for each class, then their macro, weighted and micro averages.

        `metrics` are precision, recall and F1, unless others are given.

        >>> df = pl.DataFrame({"y": ["a", "a", "b", "b"], "guess": ["a", "b", "b", "b"]})
        >>> df.eval.classification_report("y", prediction="guess", metrics="recall").rows()[:3]
        [('a', None, 2, 0.5), ('b', None, 2, 1.0), (None, 'macro', 4, 0.75)]
        """
        require_per_class("classification_report", options)
        named = resolve_all(DEFAULT_METRICS if metrics is None else metrics)
        ci = Uncertainty.if_asked(options)
        return self._run(classification_report, label, score, options, named, ci, any_classes=True)

    @takes_options
    def confusion(
        self,
        label: Any,
        score: Any = None,
        *,
        normalize: Literal["actual", "predicted", "all"] | None = None,
        **options: Unpack[Predictions],
    ) -> Frame:
        """A row for each cell of the confusion matrix, empty ones too. `normalize` adds `share`.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.confusion("y", "p", threshold=0.3).rows()
        [(0, 0, 1), (0, 1, 1), (1, 0, 0), (1, 1, 2)]
        """
        average = options.get("average", "auto")
        return self._run(confusion, label, score, options, normalize, average, any_classes=True)

    @takes_options
    def roc_auc(self, label: Any, score: Any = None, **options: Unpack[MetricsOptions]) -> Frame:
        """The area under the ROC.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.roc_auc("y", "p")["roc_auc"].round(3).item()
        0.75
        """
        return self._answer(metrics_query, label, score, options, "roc_auc")

    @takes_options
    def average_precision(
        self,
        label: Any,
        score: Any = None,
        *,
        interpolated: bool = False,
        points: int | None = None,
        **options: Unpack[MetricsOptions],
    ) -> Frame:
        """Average precision. `interpolated` gives `interpolated_ap`, at all or `points` recalls.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.average_precision("y", "p")["average_precision"].round(3).item()
        0.833
        """
        name, metric = _average_precision(interpolated, points)
        return self._answer(metrics_query, label, score, options, {name: metric})

    @takes_options
    def mean_average_precision(
        self,
        label: Any,
        score: Any = None,
        *,
        interpolated: bool = False,
        points: int | None = None,
        **options: Unpack[MetricsOptions],
    ) -> Frame:
        """The mean of each class's AP, over the classes with a positive in the group.

        >>> df = pl.DataFrame({"y": ["a", "b", "b"], "a": [0.6, 0.7, 0.1], "b": [0.4, 0.3, 0.9]})
        >>> df.eval.mean_average_precision("y", {"a": "a", "b": "b"}).row(0)[:2]
        (3, 2)
        """
        name, metric = _average_precision(interpolated, points)
        return self._answer(metrics_query, label, score, options, {f"mean_{name}": metric})

    @takes_options
    def eer(self, label: Any, score: Any = None, **options: Unpack[MetricsOptions]) -> Frame:
        """The equal error rate.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.eer("y", "p")["eer"].round(3).item()
        0.5
        """
        return self._answer(metrics_query, label, score, options, "eer")

    @takes_options
    def log_loss(self, label: Any, score: Any = None, **options: Unpack[MetricsOptions]) -> Frame:
        """The mean log loss, in nats.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.log_loss("y", "p")["log_loss"].round(3).item()
        0.511
        """
        return self._answer(metrics_query, label, score, options, "log_loss")

    @takes_options
    def brier(self, label: Any, score: Any = None, **options: Unpack[MetricsOptions]) -> Frame:
        """The Brier score.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.brier("y", "p")["brier"].round(3).item()
        0.185
        """
        return self._answer(metrics_query, label, score, options, "brier")

    @takes_options
    def ece(self, label: Any, score: Any = None, **options: Unpack[MetricsOptions]) -> Frame:
        """The expected calibration error over ten equal bins.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.ece("y", "p")["ece"].round(3).item()
        0.35
        """
        return self._answer(metrics_query, label, score, options, "ece")

    @takes_options
    def accuracy(
        self,
        label: Any = None,
        score: Any = None,
        *,
        correct: Any = None,
        **options: Unpack[MetricsOptions],
    ) -> Frame:
        """The share of predictions that are right.

        `correct`, a column of right and wrong for each model, replaces label and prediction.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.accuracy("y", "p")["accuracy"].round(3).item()
        0.5
        """
        return self.metrics(label, score, metrics="accuracy", correct=correct, **options)

    @takes_options
    def precision(self, label: Any, score: Any = None, **options: Unpack[MetricsOptions]) -> Frame:
        """The share of flagged rows that are positive.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.precision("y", "p")["precision"].round(3).item()
        0.5
        """
        return self._answer(metrics_query, label, score, options, "precision")

    @takes_options
    def recall(self, label: Any, score: Any = None, **options: Unpack[MetricsOptions]) -> Frame:
        """The share of positives that are flagged.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.recall("y", "p")["recall"].round(3).item()
        0.5
        """
        return self._answer(metrics_query, label, score, options, "recall")

    @takes_options
    def specificity(
        self, label: Any, score: Any = None, **options: Unpack[MetricsOptions]
    ) -> Frame:
        """The share of negatives that are not flagged.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.specificity("y", "p")["specificity"].round(3).item()
        0.5
        """
        return self._answer(metrics_query, label, score, options, "specificity")

    @takes_options
    def f1(self, label: Any, score: Any = None, **options: Unpack[MetricsOptions]) -> Frame:
        """The harmonic mean of precision and recall.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.f1("y", "p")["f1"].round(3).item()
        0.5
        """
        return self._answer(metrics_query, label, score, options, "f1")


def _average_precision(interpolated: bool, points: int | None) -> tuple[str, Metric]:
    if points is not None and not interpolated:
        raise EvalError("points sets the grid of interpolated AP: pass interpolated=True too.")
    if interpolated:
        return "interpolated_ap", interpolated_ap(points)
    return "average_precision", average_precision
