"""The methods of `.eval`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, Unpack

import pandas as pd

from frame_eval.formula.bins import Binning
from frame_eval.hosts.host import Host
from frame_eval.hosts.pandas_values import frame_to_polars
from frame_eval.hosts.presentation import Presentation
from frame_eval.hosts.shortcuts import Frame, Shortcuts
from frame_eval.inference.bootstrap import Uncertainty
from frame_eval.inference.choose_threshold import ChooseThreshold
from frame_eval.inference.compare import Compare
from frame_eval.inference.intervals import CalibrationWithIntervals, SummaryWithIntervals
from frame_eval.inference.slices import Slices
from frame_eval.metrics.registry import MetricLike, MetricsLike, resolve, resolve_all
from frame_eval.queries import measures
from frame_eval.queries.calibration import Calibration
from frame_eval.queries.confusion import Confusion
from frame_eval.queries.curves import pr_curve, roc_curve, sweep_curve
from frame_eval.queries.query import Query, require_per_class
from frame_eval.queries.summary import Summary
from frame_eval.request.options import (
    CalibrationOptions,
    Predictions,
    Restated,
    SummaryOptions,
    TestOptions,
    check_names,
)
from frame_eval.request.request import Request


class Evaluator(Shortcuts[Frame], Presentation):
    """Judge the predictions in a frame. Every method returns a frame of the same kind.

    `label` is the true label's column. `score` is a column where higher means more positive, a
    list of them for several models, or a mapping from class to column. The shared options:

    by: group keys, or `fe.rollup`, `fe.cube` or `fe.grouping_sets` of them.
    weight: a column of weights; a whole number counts as that many copies of the row.
    pos_label: the positive label; inferred for Booleans, 0 and 1, and -1 and 1.
    missing: "raise" for a null or NaN, or "drop" to leave those rows out.
    classes: the classes of a list column, in order.
    class_col: the column that names each row's class, in a long frame.
    average: "macro", "weighted", "micro", or None for a row per class.
    prevalence: restate a binary result at this share of positives.
    """

    def __init__(self, new_host: Callable[[], Host]) -> None:
        self._new_host = new_host

    def metrics(
        self,
        label: Any,
        score: Any = None,
        *,
        metrics: MetricsLike | None = None,
        **options: Unpack[SummaryOptions],
    ) -> Frame:
        """A row for each group, with a column for each metric.

        `metrics` takes names, metric objects, or a mapping from output column to either.
        `threshold` is a number, a column, a mapping per class or a table from `choose_threshold`;
        left out, it is 0.5. `prediction` is a column of predicted labels, in place of `score`.
        `ci=0.95` adds intervals, with `cluster`, `resamples`, `seed` and `progress`.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.metrics("y", "p", metrics=["roc_auc", "recall"], threshold=0.3).to_dicts()
        [{'n': 4, 'n_pos': 2, 'roc_auc': 0.75, 'recall': 1.0}]
        """
        check_names(options, SummaryOptions, "metrics")
        chosen = measures.choose(metrics, options.get("prediction") is not None)
        ci = Uncertainty.if_asked(options)

        def query(request: Request) -> Query:
            return SummaryWithIntervals(request, chosen, ci) if ci else Summary(request, chosen)

        return self._run(label, score, options, query, measures.take_any_classes(chosen))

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
        check_names(options, Predictions, "normalize")

        def query(request: Request) -> Query:
            if not request.classes.single_label:
                require_per_class("confusion", options)
            return Confusion(request, normalize)

        return self._run(label, score, options, query, True)

    def sweep(
        self,
        label: Any,
        score: Any,
        *,
        metrics: MetricsLike | None = None,
        thresholds: Iterable[float] | None = None,
        max_points: int | None = None,
        **options: Unpack[Restated],
    ) -> Frame:
        """The four cells and any count metrics at each distinct score, or at given thresholds.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.sweep("y", "p", metrics=["recall"], thresholds=[0.3, 0.7]).rows()
        [(0.7, 1, 0, 1, 2, 0.5), (0.3, 2, 1, 0, 1, 1.0)]
        """
        check_names(options, Restated, "metrics", "thresholds", "max_points")
        require_per_class("sweep", options)
        chosen = resolve_all(() if metrics is None else metrics)
        return self._run(
            label, score, options, lambda r: sweep_curve(r, chosen, thresholds, max_points)
        )

    def roc(
        self, label: Any, score: Any, *, max_points: int | None = None, **options: Unpack[Restated]
    ) -> Frame:
        """The ROC: `fpr` and `tpr` at each distinct score, after an origin at threshold `inf`.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.roc("y", "p").rows()
        [(inf, 0.0, 0.0), (0.9, 0.0, 0.5), (0.6, 0.5, 0.5), (0.4, 0.5, 1.0), (0.1, 1.0, 1.0)]
        """
        check_names(options, Restated, "max_points")
        require_per_class("roc", options)
        return self._run(label, score, options, lambda r: roc_curve(r, max_points))

    def pr(
        self, label: Any, score: Any, *, max_points: int | None = None, **options: Unpack[Restated]
    ) -> Frame:
        """The precision-recall curve, with its interpolated envelope and the prevalence.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.pr("y", "p").select("recall", "precision").head(2).rows()
        [(0.5, 1.0), (0.5, 0.5)]
        """
        check_names(options, Restated, "max_points")
        require_per_class("pr", options)
        return self._run(label, score, options, lambda r: pr_curve(r, max_points))

    def calibration(
        self,
        label: Any,
        score: Any,
        *,
        bins: int | Iterable[float] = 10,
        strategy: Literal["uniform", "quantile", "isotonic"] = "uniform",
        **options: Unpack[CalibrationOptions],
    ) -> Frame:
        """The reliability table: the mean score and the observed rate in each non-empty bin.

        `bins` is a count or a list of edges, and a bin is (lower, upper].

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.calibration("y", "p", bins=2).rows()
        [(0, 0.0, 0.5, 2, 0.25, 0.5), (1, 0.5, 1.0, 2, 0.75, 0.5)]
        """
        check_names(options, CalibrationOptions, "bins", "strategy")
        require_per_class("calibration", options)
        binning, ci = Binning.parse(bins, strategy), Uncertainty.if_asked(options)

        def query(request: Request) -> Query:
            return (
                CalibrationWithIntervals(request, binning, ci)
                if ci
                else Calibration(request, binning)
            )

        return self._run(label, score, options, query)

    def compare(
        self,
        label: Any,
        score: Any = None,
        *,
        baseline: Any = None,
        metrics: MetricsLike | None = None,
        ci: float = 0.95,
        adjust: Literal["holm", "bh"] | None = "holm",
        **options: Unpack[TestOptions],
    ) -> Frame:
        """Each model against the baseline (the first, by default), paired on the same rows.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "old": [1, 3, 2, 4], "new": [1, 2, 3, 4]})
        >>> result = df.eval.compare("y", ["old", "new"], metrics="roc_auc")
        >>> result.select("model", "diff", pl.col("p_value").round(2), "method").row(0)
        ('new', 0.25, 0.48, 'delong')
        """
        check_names(options, TestOptions, "baseline", "metrics", "ci", "adjust")
        chosen = measures.choose(metrics, options.get("prediction") is not None)
        uncertainty = Uncertainty.parse(options, ci)

        def query(request: Request) -> Query:
            return Compare(request, chosen, baseline, adjust, uncertainty)

        return self._run(label, score, options, query, measures.take_any_classes(chosen))

    def choose_threshold(
        self,
        label: Any,
        score: Any,
        *,
        maximize: MetricLike | None = None,
        minimize: MetricLike | None = None,
        at_least: Mapping[Any, float] | None = None,
        at_most: Mapping[Any, float] | None = None,
        **options: Unpack[Restated],
    ) -> Frame:
        """Each group's best threshold for a count metric, under bounds on others.

        The result can be passed as `threshold=` on other rows, also after saving it.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> floor = {"precision": 0.9}
        >>> best = df.eval.choose_threshold("y", "p", maximize="recall", at_least=floor)
        >>> best.select("threshold", "feasible", "recall").row(0)
        (0.9, True, 0.5)
        """
        check_names(options, Restated, "maximize", "minimize", "at_least", "at_most")
        require_per_class("choose_threshold", options)
        return self._run(
            label,
            score,
            options,
            lambda r: ChooseThreshold(r, maximize, minimize, at_least, at_most),
        )

    def slices(
        self,
        label: Any,
        score: Any = None,
        *,
        over: Any,
        depth: int = 2,
        metric: MetricLike = "roc_auc",
        min_class_count: int = 10,
        alpha: float = 0.05,
        **options: Unpack[TestOptions],
    ) -> Frame:
        """Search the values of the `over` columns, `depth` at a time, for where a metric is worse.

        A slice is tested against the remaining rows when both hold `min_class_count` of each
        class. False discoveries are held to `alpha`.

        >>> df = pl.DataFrame({"y": [0, 1] * 40, "p": [1, 2] * 20 + [2, 1] * 20})
        >>> df = df.with_columns(plan=pl.Series(["paid"] * 40 + ["free"] * 40))
        >>> df.eval.slices("y", "p", over="plan").select("slice", "verdict").rows()
        [('plan = free', 'worse'), ('plan = paid', 'no evidence')]
        """
        check_names(options, TestOptions, "over", "depth", "metric", "min_class_count", "alpha")
        chosen, uncertainty = resolve(metric)[1], Uncertainty.parse(options, 0.95)

        def query(request: Request) -> Query:
            return Slices(request, chosen, depth, min_class_count, alpha, uncertainty)

        return self._run(label, score, {**options, "over": over}, query)

    def _run(
        self,
        label: Any,
        score: Any,
        options: Mapping[str, Any],
        query: Callable[[Request], Query],
        any_classes: bool = False,
    ) -> Frame:
        threshold = options.get("threshold")
        if isinstance(threshold, pd.DataFrame):
            options = {**options, "threshold": frame_to_polars(threshold)}
        host = self._new_host()
        request = Request.parse(host, label, score, options, any_classes=any_classes)
        result: Frame = host.run(query(request))
        return result
