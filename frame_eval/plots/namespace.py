"""The methods of `.eval.plot`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, Unpack

from frame_eval.errors import EvalError
from frame_eval.metrics.registry import Metric, MetricLike, MetricsLike, resolve, resolve_all
from frame_eval.plots import calibration, changes, confusion, curves, segments, trend
from frame_eval.plots.call import Call, PlotSource
from frame_eval.plots.periods import PeriodKey
from frame_eval.plots.style import Chart
from frame_eval.plots.thresholds import TRADE_OFF, by_threshold, scores
from frame_eval.queries.measures import take_any_classes
from frame_eval.queries.query import require_per_class
from frame_eval.request.options import (
    CalibrationOptions,
    CompareOptions,
    CurveOptions,
    DriftOptions,
    MetricsOptions,
    Predictions,
    Restated,
    takes_options,
)


class Plots:
    """Altair charts of the tables that `.eval` returns. Each takes the methods' own options.

    Classes, models and groups become colours and panels. Past ten colours or six panels, the
    largest are drawn, and the subtitle says how many are left out.
    """

    def __init__(
        self,
        methods: object,
        new_reader: Callable[[], PlotSource],
        period_key_of: Callable[[Any], PeriodKey],
    ) -> None:
        self._methods, self._new_reader, self._period_key_of = methods, new_reader, period_key_of

    @takes_options
    def roc(
        self,
        label: Any,
        score: Any,
        *,
        max_points: int | None = None,
        threshold: Any = None,
        **options: Unpack[CurveOptions],
    ) -> Chart:
        """The ROC, with the chance diagonal, the AUC and the point of equal error rates.

        Here and on `pr` and `thresholds`, `ci` adds a pointwise band, and `threshold` marks that
        operating point.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.plot.roc("y", "p").data["tpr"].to_list()
        [0.0, 0.5, 0.5, 1.0, 1.0]
        """
        call = self._per_class("roc", label, score, {**options, "threshold": threshold})
        return curves.roc(call, max_points).chart(call.caveats())

    @takes_options
    def pr(
        self,
        label: Any,
        score: Any,
        *,
        interpolated: bool = False,
        max_points: int | None = None,
        threshold: Any = None,
        **options: Unpack[CurveOptions],
    ) -> Chart:
        """Precision against recall, with the prevalence and AP. `interpolated` adds the envelope.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.plot.pr("y", "p", interpolated=True).data["recall"].to_list()
        [0.0, 0.5, 0.5, 1.0, 1.0]
        """
        call = self._per_class("pr", label, score, {**options, "threshold": threshold})
        return curves.pr(call, max_points, bool(interpolated)).chart(call.caveats())

    @takes_options
    def det(
        self, label: Any, score: Any, *, max_points: int | None = None, **options: Unpack[Restated]
    ) -> Chart:
        """The false negative rate against the false positive rate, on normal-deviate axes.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.plot.det("y", "p").data["fnr"].to_list()
        [0.5, 0.5, 0.0, 0.0]
        """
        call = self._per_class("det", label, score, options)
        return curves.det(call, max_points).chart(call.caveats())

    @takes_options
    def calibration(
        self,
        label: Any,
        score: Any,
        *,
        bins: int | Iterable[float] = 10,
        strategy: Literal["uniform", "quantile", "isotonic"] = "uniform",
        top_label: bool = False,
        scale: Literal["auto", "linear", "log"] = "auto",
        **options: Unpack[CalibrationOptions],
    ) -> Chart:
        """The reliability diagram, with intervals and ECE, above the histogram of scores.

        `scale="auto"` is "log" under 5% positives, and otherwise fits the axes to scores that stay
        low. Uniform bins are then even on that axis.
        With one label among several classes, `top_label` draws the one curve behind `ece`.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> diagram, histogram = df.eval.plot.calibration("y", "p", bins=2).vconcat
        >>> diagram.data["mean_score"].to_list()
        [0.25, 0.75]
        """
        call = self._per_class("calibration", label, score, options)
        return calibration.calibration(call, bins, strategy, top_label, scale).chart(call.caveats())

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
        call = self._call(label, score, options, any_classes=True)
        return confusion.confusion(call, normalize).chart(call.caveats())

    @takes_options
    def thresholds(
        self,
        label: Any,
        score: Any,
        *,
        metrics: MetricsLike = TRADE_OFF,
        thresholds: Iterable[float] | None = None,
        max_points: int | None = None,
        threshold: Any = None,
        **options: Unpack[CurveOptions],
    ) -> Chart:
        """Count metrics against the threshold. `metrics="net_benefit"` is a decision curve.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> chart = df.eval.plot.thresholds("y", "p", metrics="recall", thresholds=[0.3, 0.7])
        >>> chart.data["value"].to_list()
        [0.5, 1.0]
        """
        call = self._per_class("thresholds", label, score, {**options, "threshold": threshold})
        return by_threshold(call, _resolve_nonempty(metrics), thresholds, max_points).chart(
            call.caveats()
        )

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
        return scores(call, bins).chart(call.caveats())

    @takes_options
    def gains(
        self, label: Any, score: Any, *, max_points: int | None = None, **options: Unpack[Restated]
    ) -> Chart:
        """The share of positives caught, and the lift, against the share of rows flagged.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.plot.gains("y", "p").data["lift"].max()
        2.0
        """
        call = self._per_class("gains", label, score, options)
        return curves.gains(call, max_points).chart(call.caveats())

    @takes_options
    def metrics(
        self,
        label: Any = None,
        score: Any = None,
        *,
        metrics: MetricsLike | None = None,
        correct: Any = None,
        **options: Unpack[MetricsOptions],
    ) -> Chart:
        """A dot and an interval for each segment, with the overall value marked.

        The best come first, but times, numbers and keys in a declared order keep their order.
        `metrics` is ROC AUC, or accuracy with `prediction` or `correct`. Each gets a panel.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.5], "g": list("abab")})
        >>> df.eval.plot.metrics("y", "p", by="g").data.select("segment", "value").rows()
        [('a', 1.0), ('b', 0.0)]
        """
        call, resolved = self._metric_call(label, score, metrics, {**options, "correct": correct})
        return segments.segments(call, resolved).chart(call.caveats())

    @takes_options
    def trend(
        self,
        label: Any = None,
        score: Any = None,
        *,
        time: Any,
        metrics: MetricsLike | None = None,
        reference: Any = None,
        correct: Any = None,
        **options: Unpack[MetricsOptions],
    ) -> Chart:
        """Metrics over time, with bands. A date column in `time` is rounded to about 60 periods.

        `reference` is a time, or a list of times whose periods are pooled. Periods that differ
        from it, by `compare_groups`, are ringed. `metrics` is as in `plot.metrics`.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.5], "week": [2, 1, 2, 1]})
        >>> df.eval.plot.trend("y", "p", time="week").data.select("when", "value").rows()
        [('1', 0.0), ('2', 1.0)]
        """
        call, resolved = self._metric_call(label, score, metrics, {**options, "correct": correct})
        call, period = trend.over_time(call, time, self._period_key_of(time))
        return trend.trend(call, resolved, reference, period).chart(call.caveats())

    @takes_options
    def compare(
        self,
        label: Any = None,
        score: Any = None,
        *,
        baseline: Any = None,
        metrics: MetricsLike | None = None,
        ci: float = 0.95,
        adjust: Literal["holm", "bh"] | None = "holm",
        correct: Any = None,
        **options: Unpack[CompareOptions],
    ) -> Chart:
        """Each model's difference from the baseline, with its interval, about a zero line.

        The arguments are those of `compare`, with `metrics` as in `plot.metrics`. `ci` is the
        confidence of the intervals.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "old": [1, 3, 2, 4], "new": [1, 2, 3, 4]})
        >>> df.eval.plot.compare("y", ["old", "new"]).data.select("segment", "value").rows()
        [('new', 0.25)]
        """
        arguments = {**options, "correct": correct, "ci": ci}
        call, resolved = self._metric_call(label, score, metrics, arguments)
        return segments.model_differences(call, resolved, baseline, adjust).chart(call.caveats())

    @takes_options
    def compare_groups(
        self,
        label: Any = None,
        score: Any = None,
        *,
        across: Any,
        reference: Any = None,
        metrics: MetricsLike | None = None,
        ci: float = 0.95,
        adjust: Literal["holm", "bh"] | None = "holm",
        pooled: bool = True,
        correct: Any = None,
        **options: Unpack[CompareOptions],
    ) -> Chart:
        """Each level's difference from the reference, with its interval, about a zero line.

        The arguments are those of `compare_groups`, with `metrics` as in `plot.metrics`. `ci` is
        the confidence of the intervals.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.5], "g": list("abab")})
        >>> chart = df.eval.plot.compare_groups("y", "p", across="g", reference="a")
        >>> chart.data.select("segment", "value").rows()
        [('b', -1.0)]
        """
        arguments = dict(options, correct=correct, ci=ci, across=across, reference=reference)
        call, resolved = self._metric_call(label, score, metrics, arguments)
        return segments.group_differences(call, resolved, adjust, pooled).chart(call.caveats())

    @takes_options
    def drift(
        self,
        score: Any,
        *,
        across: Any,
        reference: Any,
        bins: int | Iterable[float] = 10,
        adjust: Literal["holm", "bh"] | None = "holm",
        **options: Unpack[DriftOptions],
    ) -> Chart:
        """Each level's PSI against its noise floor. The arguments are those of `drift`.

        >>> df = pl.DataFrame({"p": [1, 2, 3, 4, 3, 4, 5, 6], "month": [1] * 4 + [2] * 4})
        >>> df.eval.plot.drift("p", across="month", reference=1, bins=2).data["psi_floor"].item()
        0.5
        """
        arguments = dict(options, across=across, reference=reference)
        call = self._per_class("drift", None, score, arguments)
        return changes.drift(call, adjust, bins=bins).chart(call.caveats())

    @takes_options
    def explain_change(
        self,
        label: Any,
        score: Any = None,
        *,
        across: Any,
        reference: Any,
        over: Any,
        metric: MetricLike = "roc_auc",
        **options: Unpack[Predictions],
    ) -> Chart:
        """The three parts of each level's change. The arguments are those of `explain_change`.

        >>> df = pl.DataFrame({"y": [1] * 4, "p": [1, 1, 1, 0], "t": [1, 1, 2, 2], "g": ["a"] * 4})
        >>> options = {"across": "t", "reference": 1, "over": "g", "metric": "recall"}
        >>> df.eval.plot.explain_change("y", "p", **options).data["change"].to_list()
        [0.0, -0.5, 0.0]
        """
        name, resolved = resolve(metric)
        arguments = dict(options, across=across, reference=reference)
        call = self._call(label, score, arguments, take_any_classes({name: resolved}))
        return changes.explain_change(call, name, resolved, over).chart(call.caveats())

    def _metric_call(
        self, label: Any, score: Any, metrics: MetricsLike | None, options: Mapping[str, Any]
    ) -> tuple[Call, dict[str, Metric]]:
        if options.get("prediction") is not None or options["correct"] is not None:
            default = "accuracy"
        elif options.get("average") == "samples":
            default = "f1"
        else:
            default = "alert_rate" if label is None else "roc_auc"
        resolved = _resolve_nonempty(default if metrics is None else metrics)
        return self._call(label, score, options, take_any_classes(resolved)), resolved

    def _call(
        self, label: Any, score: Any, options: Mapping[str, Any], any_classes: bool = False
    ) -> Call:
        return Call.parse(
            self._methods, self._new_reader, label, score, options, any_classes=any_classes
        )

    def _per_class(self, plot: str, label: Any, score: Any, options: Mapping[str, Any]) -> Call:
        require_per_class(f"plot.{plot}", options)
        return self._call(label, score, options)


def _resolve_nonempty(metrics: MetricsLike) -> dict[str, Metric]:
    if resolved := resolve_all(metrics):
        return resolved
    raise EvalError("metrics is empty. Name one to draw: see fe.list_metrics().")
