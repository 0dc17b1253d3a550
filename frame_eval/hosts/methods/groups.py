"""Comparisons across groups and periods."""

from collections.abc import Iterable
from typing import Any, Literal, Unpack

from frame_eval.formula.bins import Binning
from frame_eval.hosts.methods.base import Frame, Methods
from frame_eval.inference.drift import drift
from frame_eval.inference.explain_change import explain_change
from frame_eval.metrics.registry import MetricLike, MetricsLike, resolve, resolve_all
from frame_eval.queries import measures
from frame_eval.queries.groups import DEFAULT_METRICS, compare_groups, gaps
from frame_eval.queries.query import require_per_class
from frame_eval.request.options import (
    CompareOptions,
    DriftOptions,
    Predictions,
    TestOptions,
    takes_options,
)
from frame_eval.uncertainty.options import Uncertainty


class AcrossGroups(Methods[Frame]):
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
    ) -> Frame:
        """Each level of `across` against a reference, as a difference and a ratio with a test.

        `reference` is a level, a list of levels to pool, or None for the group's other rows.
        With `pooled=False` its value is the mean of its levels' own values, weighted by their rows.
        `ci` is the intervals' confidence. `adjust` corrects the p-values for multiple testing.
        `correct`, a column of right and wrong for each model, replaces label and prediction.

        >>> df = pl.DataFrame({"y": [1] * 40, "p": [0.9] * 28 + [0.1] * 12})
        >>> df = df.with_columns(site=pl.Series(["old"] * 20 + ["new"] * 20))
        >>> result = df.eval.compare_groups("y", "p", across="site", metrics="recall")
        >>> result.select("site", "value", "ratio", pl.col("diff_high").round(2)).row(0)
        ('new', 0.4, 0.4, -0.33)
        """
        merged = {**options, "correct": correct}
        named = measures.of_call(metrics, label, merged)
        arguments = named, adjust, pooled, Uncertainty.parse(options, ci)
        merged |= {"across": across, "reference": reference}
        any_classes = measures.take_any_classes(named)
        return self._run(compare_groups, label, score, merged, *arguments, any_classes=any_classes)

    @takes_options
    def gaps(
        self,
        label: Any = None,
        score: Any = None,
        *,
        across: Any,
        metrics: MetricsLike | None = None,
        ci: float = 0.95,
        correct: Any = None,
        **options: Unpack[TestOptions],
    ) -> Frame:
        """Each metric's largest gap among the levels of `across`.

        Noise alone opens a gap, so the interval, at confidence `ci`, allows for having picked the
        extremes. The default metrics are `alert_rate`, `recall`, `fpr` and `precision`.
        `correct`, a column of right and wrong for each model, replaces label and prediction.

        >>> df = pl.DataFrame({"y": [1] * 60, "p": [0.9] * 38 + [0.1] * 14 + [0.9] * 8})
        >>> df = df.with_columns(site=pl.Series(["a"] * 20 + ["b"] * 20 + ["c"] * 20))
        >>> result = df.eval.gaps("y", "p", across="site", metrics="recall")
        >>> result.select("lowest", "highest", "gap", pl.col("gap_low").round(2)).row(0)
        ('c', 'a', 0.6, 0.26)
        """
        merged = {**options, "correct": correct, "across": across}
        if metrics is None and correct is not None:
            metrics = "accuracy"
        elif metrics is None:
            metrics = "alert_rate" if label is None else DEFAULT_METRICS
        named, uncertainty = resolve_all(metrics), Uncertainty.parse(options, ci)
        any_classes = measures.take_any_classes(named)
        return self._run(gaps, label, score, merged, named, uncertainty, any_classes=any_classes)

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
    ) -> Frame:
        """How far each level's scores have moved from the reference's: PSI, KS and a test.

        `reference` is a level of `across`, or a list of levels to pool. `bins` is a count of the
        reference's quantile bins, or a list of edges. `adjust` corrects the p-values.

        >>> df = pl.DataFrame({"p": [1, 2, 3, 4, 3, 4, 5, 6], "month": [1] * 4 + [2] * 4})
        >>> result = df.eval.drift("p", across="month", reference=1, bins=2)
        >>> result.select("month", pl.col("psi").round(2), "psi_floor", "ks").row(0)
        (2, 0.88, 0.5, 0.5)
        """
        require_per_class("drift", options)
        merged = {**options, "across": across, "reference": reference}
        return self._run(drift, None, score, merged, Binning.of_any_score(bins), adjust)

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
    ) -> Frame:
        """Split each level's change in `metric` since `reference` into three parts that sum to it.

        Segments are the combinations of the `over` columns. `mix` comes from their shares changing,
        `within` from the model's results in them, and `unmatched` from those that one side lacks.

        >>> df = pl.DataFrame({"y": [1] * 8, "p": [1, 1, 1, 0, 1, 0, 0, 0], "g": list("aaababbb")})
        >>> df = df.with_columns(month=pl.Series([1] * 4 + [2] * 4))
        >>> options = {"across": "month", "reference": 1, "over": "g", "metric": "recall"}
        >>> df.eval.explain_change("y", "p", **options).select("diff", "mix", "within").row(0)
        (-0.5, -0.5, 0.0)
        """
        given = {**options, "across": across, "reference": reference, "over": over}
        chosen = resolve(metric)[1]
        any_classes = measures.take_any_classes({"value": chosen})
        return self._run(explain_change, label, score, given, chosen, any_classes=any_classes)
