"""The methods of `.eval`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, Unpack

import pandas as pd
import polars as pl

from frame_eval.formula.bins import Binning
from frame_eval.hosts.host import Host
from frame_eval.hosts.pandas_values import frame_to_polars
from frame_eval.hosts.shortcuts import Frame, Shortcuts
from frame_eval.metrics.registry import MetricsLike, resolve_all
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
    check_names,
)
from frame_eval.request.request import Request


class Evaluator(Shortcuts[Frame]):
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
        any_classes = measures.take_any_classes(chosen)
        return self._run(label, score, options, lambda r: Summary(r, chosen), any_classes)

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
        return self._run(label, score, options, lambda r: Confusion(r, normalize), True)

    def sweep(
        self,
        label: Any,
        score: Any,
        *,
        metrics: MetricsLike = (),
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
        chosen = resolve_all(metrics or ())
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
        binning = Binning.parse(bins, strategy)
        return self._run(label, score, options, lambda r: Calibration(r, binning))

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
        elif isinstance(threshold, pl.LazyFrame):
            options = {**options, "threshold": threshold.collect()}
        host = self._new_host()
        request = Request.parse(host, label, score, options, any_classes=any_classes)
        result: Frame = host.run(query(request))
        return result
