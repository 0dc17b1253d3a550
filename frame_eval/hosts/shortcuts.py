"""The shortcuts: `metrics`, for one metric, with the same options."""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar, Unpack

from frame_eval.errors import EvalError
from frame_eval.metrics.ranking import average_precision, interpolated_ap
from frame_eval.metrics.registry import Metric, MetricsLike
from frame_eval.request.options import SummaryOptions, check_names

Frame = TypeVar("Frame")


class Shortcuts(ABC, Generic[Frame]):
    @abstractmethod
    def metrics(
        self,
        label: Any,
        score: Any = None,
        *,
        metrics: MetricsLike | None = None,
        **options: Unpack[SummaryOptions],
    ) -> Frame: ...

    def roc_auc(self, label: Any, score: Any = None, **options: Unpack[SummaryOptions]) -> Frame:
        """The area under the ROC.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.roc_auc("y", "p")["roc_auc"].round(3).item()
        0.75
        """
        return self._only("roc_auc", label, score, options)

    def average_precision(
        self,
        label: Any,
        score: Any = None,
        *,
        interpolated: bool = False,
        points: int | None = None,
        **options: Unpack[SummaryOptions],
    ) -> Frame:
        """Average precision. `interpolated` gives `interpolated_ap`, at all or `points` recalls.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.average_precision("y", "p")["average_precision"].round(3).item()
        0.833
        """
        name, metric = _ap(interpolated, points)
        return self._only({name: metric}, label, score, options)

    def mean_average_precision(
        self,
        label: Any,
        score: Any = None,
        *,
        interpolated: bool = False,
        points: int | None = None,
        **options: Unpack[SummaryOptions],
    ) -> Frame:
        """The mean of each class's AP, over the classes with a positive in the group.

        >>> df = pl.DataFrame({"y": ["a", "b", "b"], "a": [0.6, 0.7, 0.1], "b": [0.4, 0.3, 0.9]})
        >>> df.eval.mean_average_precision("y", {"a": "a", "b": "b"}).row(0)[:2]
        (3, 2)
        """
        name, metric = _ap(interpolated, points)
        return self._only({f"mean_{name}": metric}, label, score, options)

    def eer(self, label: Any, score: Any = None, **options: Unpack[SummaryOptions]) -> Frame:
        """The equal error rate.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.eer("y", "p")["eer"].round(3).item()
        0.5
        """
        return self._only("eer", label, score, options)

    def log_loss(self, label: Any, score: Any = None, **options: Unpack[SummaryOptions]) -> Frame:
        """The mean log loss, in nats.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.log_loss("y", "p")["log_loss"].round(3).item()
        0.511
        """
        return self._only("log_loss", label, score, options)

    def brier(self, label: Any, score: Any = None, **options: Unpack[SummaryOptions]) -> Frame:
        """The Brier score.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.brier("y", "p")["brier"].round(3).item()
        0.185
        """
        return self._only("brier", label, score, options)

    def ece(self, label: Any, score: Any = None, **options: Unpack[SummaryOptions]) -> Frame:
        """The expected calibration error over ten equal bins.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.ece("y", "p")["ece"].round(3).item()
        0.35
        """
        return self._only("ece", label, score, options)

    def accuracy(self, label: Any, score: Any = None, **options: Unpack[SummaryOptions]) -> Frame:
        """The share of predictions that are right.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.accuracy("y", "p")["accuracy"].round(3).item()
        0.5
        """
        return self._only("accuracy", label, score, options)

    def precision(self, label: Any, score: Any = None, **options: Unpack[SummaryOptions]) -> Frame:
        """The share of flagged rows that are positive.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.precision("y", "p")["precision"].round(3).item()
        0.5
        """
        return self._only("precision", label, score, options)

    def recall(self, label: Any, score: Any = None, **options: Unpack[SummaryOptions]) -> Frame:
        """The share of positives that are flagged.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.recall("y", "p")["recall"].round(3).item()
        0.5
        """
        return self._only("recall", label, score, options)

    def specificity(
        self, label: Any, score: Any = None, **options: Unpack[SummaryOptions]
    ) -> Frame:
        """The share of negatives that are passed.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.specificity("y", "p")["specificity"].round(3).item()
        0.5
        """
        return self._only("specificity", label, score, options)

    def f1(self, label: Any, score: Any = None, **options: Unpack[SummaryOptions]) -> Frame:
        """The harmonic mean of precision and recall.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.f1("y", "p")["f1"].round(3).item()
        0.5
        """
        return self._only("f1", label, score, options)

    def _only(self, metric: MetricsLike, label: Any, score: Any, options: SummaryOptions) -> Frame:
        check_names(options, SummaryOptions)
        return self.metrics(label, score, metrics=metric, **options)


def _ap(interpolated: bool, points: int | None) -> tuple[str, Metric]:
    if points is not None and not interpolated:
        raise EvalError("points sets the grid of interpolated AP: pass interpolated=True too.")
    if interpolated:
        return "interpolated_ap", interpolated_ap(points)
    return "average_precision", average_precision
