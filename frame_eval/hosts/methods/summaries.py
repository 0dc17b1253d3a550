"""A row for each group, or for each cell of its matrix."""

from typing import Any, Literal, Unpack

from frame_eval.hosts.methods.base import Frame, Methods
from frame_eval.metrics.registry import MetricsLike, resolve_all
from frame_eval.queries import measures
from frame_eval.queries.classification_report import DEFAULT_METRICS, classification_report
from frame_eval.queries.confusion import confusion
from frame_eval.queries.query import require_per_class
from frame_eval.queries.summary import summary
from frame_eval.request.options import (
    MetricsOptions,
    Predictions,
    SummaryOptions,
    takes_options,
)
from frame_eval.uncertainty.options import Uncertainty


class Summaries(Methods[Frame]):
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
        `correct`, a column of right and wrong for each model, stands for label and prediction.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.metrics("y", "p", metrics=["roc_auc", "recall"], threshold=0.3).to_dicts()
        [{'n': 4, 'n_pos': 2, 'roc_auc': 0.75, 'recall': 1.0}]
        """
        given = {**options, "correct": correct}
        chosen = measures.of_call(metrics, label, given)
        ci, any_classes = Uncertainty.if_asked(options), measures.take_any_classes(chosen)
        return self._run(summary, label, score, given, chosen, ci, any_classes=any_classes)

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
        chosen = resolve_all(DEFAULT_METRICS if metrics is None else metrics)
        ci = Uncertainty.if_asked(options)
        return self._run(classification_report, label, score, options, chosen, ci, any_classes=True)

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
