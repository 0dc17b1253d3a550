"""The methods of `.eval.plot`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, Unpack

from frame_eval.errors import EvalError
from frame_eval.metrics.registry import Metric, MetricsLike, resolve_all
from frame_eval.plots import calibration, confusion, curves, det, scores, segments
from frame_eval.plots.call import Call, Reader
from frame_eval.plots.figure import Chart
from frame_eval.plots.thresholds import TRADE_OFF, by_threshold
from frame_eval.queries.measures import take_any_classes
from frame_eval.queries.query import require_per_class
from frame_eval.request.options import (
    CalibrationOptions,
    Predictions,
    Restated,
    SummaryOptions,
    takes_options,
)


class Plots:
    """Altair charts of the tables that `.eval` returns. Each takes the methods' own options.

    Classes, models and groups become colours and panels. Past ten colours or six panels, the
    largest are drawn, and the subtitle says how many are left out.
    """

    def __init__(self, methods: object, new_reader: Callable[[], Reader]) -> None:
        self._methods, self._new_reader = methods, new_reader

    @takes_options
    def roc(
        self, label: Any, score: Any, *, max_points: int | None = None, **options: Unpack[Restated]
    ) -> Chart:
        """The ROC, with the chance diagonal, the AUC and the point of equal error rates.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.plot.roc("y", "p").data["tpr"].to_list()
        [0.0, 0.5, 0.5, 1.0, 1.0]
        """
        return curves.roc(self._per_class("roc", label, score, options), max_points).chart()

    @takes_options
    def pr(
        self,
        label: Any,
        score: Any,
        *,
        interpolated: bool = False,
        max_points: int | None = None,
        **options: Unpack[Restated],
    ) -> Chart:
        """Precision against recall, with the prevalence and AP. `interpolated` adds the envelope.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.plot.pr("y", "p", interpolated=True).data["recall"].to_list()
        [0.0, 0.5, 0.5, 1.0, 1.0]
        """
        call = self._per_class("pr", label, score, options)
        return curves.pr(call, max_points, bool(interpolated)).chart()

    @takes_options
    def det(
        self, label: Any, score: Any, *, max_points: int | None = None, **options: Unpack[Restated]
    ) -> Chart:
        """The false negative rate against the false positive rate, on normal-deviate axes.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.plot.det("y", "p").data["fnr"].to_list()
        [0.5, 0.5, 0.0, 0.0]
        """
        return det.det(self._per_class("det", label, score, options), max_points).chart()

    @takes_options
    def calibration(
        self,
        label: Any,
        score: Any,
        *,
        bins: int | Iterable[float] = 10,
        strategy: Literal["uniform", "quantile", "isotonic"] = "uniform",
        **options: Unpack[CalibrationOptions],
    ) -> Chart:
        """The reliability diagram, with intervals and ECE, above the histogram of scores.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> diagram, histogram = df.eval.plot.calibration("y", "p", bins=2).vconcat
        >>> diagram.data["mean_score"].to_list()
        [0.25, 0.75]
        """
        call = self._per_class("calibration", label, score, options)
        return calibration.calibration(call, bins, strategy).chart()

    @takes_options
    def confusion(
        self,
        label: Any,
        score: Any = None,
        *,
        normalize: Literal["actual", "predicted", "all"] | None = None,
        **options: Unpack[Predictions],
    ) -> Chart:
        """The confusion matrix as a heat map of counts or, with `normalize`, of shares.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.plot.confusion("y", "p", threshold=0.3).data["count"].to_list()
        [1, 1, 0, 2]
        """
        return confusion.confusion(self._call(label, score, options, True), normalize).chart()

    @takes_options
    def thresholds(
        self,
        label: Any,
        score: Any,
        *,
        metrics: MetricsLike = TRADE_OFF,
        thresholds: Iterable[float] | None = None,
        max_points: int | None = None,
        **options: Unpack[Restated],
    ) -> Chart:
        """Count metrics against the threshold. `metrics="net_benefit"` is a decision curve.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> chart = df.eval.plot.thresholds("y", "p", metrics="recall", thresholds=[0.3, 0.7])
        >>> chart.data["value"].to_list()
        [0.5, 1.0]
        """
        call = self._per_class("thresholds", label, score, options)
        return by_threshold(call, _some(metrics), thresholds, max_points).chart()

    @takes_options
    def scores(
        self,
        label: Any,
        score: Any,
        *,
        bins: int = 60,
        threshold: Any = None,
        **options: Unpack[Restated],
    ) -> Chart:
        """Each class's histogram of scores, in at most `bins` round bins, with the threshold.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.plot.scores("y", "p", threshold=0.3).data["share"].to_list()
        [0.5, 0.5, 0.5, 0.5]
        """
        call = self._per_class("scores", label, score, {**options, "threshold": threshold})
        return scores.scores(call, bins).chart()

    @takes_options
    def gains(
        self, label: Any, score: Any, *, max_points: int | None = None, **options: Unpack[Restated]
    ) -> Chart:
        """The share of positives caught, and the lift, against the share of rows flagged.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.plot.gains("y", "p").data["lift"].max()
        2.0
        """
        return curves.gains(self._per_class("gains", label, score, options), max_points).chart()

    @takes_options
    def metrics(
        self,
        label: Any,
        score: Any = None,
        *,
        metrics: MetricsLike | None = None,
        **options: Unpack[SummaryOptions],
    ) -> Chart:
        """A dot and an interval for each segment, best first, with the overall value marked.

        `metrics` is ROC AUC, or accuracy with `prediction`, unless given. Each gets a panel.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.5], "g": list("abab")})
        >>> df.eval.plot.metrics("y", "p", by="g").data.select("segment", "value").rows()
        [('a', 1.0), ('b', 0.0)]
        """
        default = "roc_auc" if options.get("prediction") is None else "accuracy"
        chosen = _some(default if metrics is None else metrics)
        call = self._call(label, score, options, take_any_classes(chosen))
        return segments.segments(call, chosen).chart()

    def _call(
        self, label: Any, score: Any, options: Mapping[str, Any], any_classes: bool = False
    ) -> Call:
        return Call.parse(
            self._methods, self._new_reader, label, score, options, any_classes=any_classes
        )

    def _per_class(self, plot: str, label: Any, score: Any, options: Mapping[str, Any]) -> Call:
        require_per_class(f"plot.{plot}", options)
        return self._call(label, score, options)


def _some(metrics: MetricsLike) -> dict[str, Metric]:
    if chosen := resolve_all(metrics):
        return chosen
    raise EvalError("metrics is empty. Name one to draw: see fe.list_metrics().")
