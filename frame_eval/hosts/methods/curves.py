"""Curves, with a row for each threshold."""

from collections.abc import Iterable
from typing import Any, Unpack

from frame_eval.hosts.methods.base import Frame, Methods
from frame_eval.metrics.registry import MetricsLike, resolve_all
from frame_eval.queries.curves import pr_curve, roc_curve, sweep_curve
from frame_eval.queries.query import require_per_class
from frame_eval.request.options import CurveOptions, takes_options
from frame_eval.uncertainty.options import Uncertainty


class Curves(Methods[Frame]):
    @takes_options
    def sweep(
        self,
        label: Any,
        score: Any,
        *,
        metrics: MetricsLike | None = None,
        thresholds: Iterable[float] | None = None,
        max_points: int | None = None,
        **options: Unpack[CurveOptions],
    ) -> Frame:
        """The four cells and any count metrics at each distinct score, or at given thresholds.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.sweep("y", "p", metrics=["recall"], thresholds=[0.3, 0.7]).rows()
        [(0.7, 1, 0, 1, 2, 0.5), (0.3, 2, 1, 0, 1, 1.0)]
        """
        require_per_class("sweep", options)
        ci = Uncertainty.if_asked(options)
        default = "alert_rate" if label is None else ()
        named = resolve_all(default if metrics is None else metrics)
        return self._run(sweep_curve, label, score, options, named, thresholds, max_points, ci)

    @takes_options
    def roc(
        self,
        label: Any,
        score: Any,
        *,
        max_points: int | None = None,
        **options: Unpack[CurveOptions],
    ) -> Frame:
        """The ROC: `fpr` and `tpr` at each distinct score, after an origin at threshold `inf`.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.roc("y", "p").rows()
        [(inf, 0.0, 0.0), (0.9, 0.0, 0.5), (0.6, 0.5, 0.5), (0.4, 0.5, 1.0), (0.1, 1.0, 1.0)]
        """
        require_per_class("roc", options)
        ci = Uncertainty.if_asked(options)
        return self._run(roc_curve, label, score, options, max_points, ci)

    @takes_options
    def pr(
        self,
        label: Any,
        score: Any,
        *,
        max_points: int | None = None,
        **options: Unpack[CurveOptions],
    ) -> Frame:
        """The precision-recall curve, with its interpolated envelope and the prevalence.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.pr("y", "p").select("recall", "precision").head(2).rows()
        [(0.5, 1.0), (0.5, 0.5)]
        """
        require_per_class("pr", options)
        ci = Uncertainty.if_asked(options)
        return self._run(pr_curve, label, score, options, max_points, ci)
