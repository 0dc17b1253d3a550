"""Comparing models, choosing a threshold, and searching for weak slices and the worst rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, Unpack

import pandas as pd

from frame_eval.hosts.methods.base import Frame, Methods
from frame_eval.inference.slices import slices
from frame_eval.inference.verdicts import GateResult, judge
from frame_eval.inference.worst_errors import worst_errors
from frame_eval.metrics.registry import MetricLike, MetricsLike, resolve
from frame_eval.queries import measures
from frame_eval.queries.choose_threshold import choose_threshold
from frame_eval.queries.compare import compare
from frame_eval.queries.gate import EVIDENCE, gate, parse_limits
from frame_eval.queries.query import require_per_class
from frame_eval.queries.rank_models import rank_models
from frame_eval.request.options import (
    CompareOptions,
    GateOptions,
    RankOptions,
    Restated,
    RowOptions,
    TestOptions,
    takes_options,
)
from frame_eval.uncertainty.options import Uncertainty


class Decisions(Methods[Frame]):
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
    ) -> Frame:
        """Each model against the baseline (the first, by default), paired on the same rows.

        `ci` is the intervals' confidence. `adjust` corrects the p-values for multiple testing.
        `correct`, a column of right and wrong for each model, replaces label and prediction.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "old": [1, 3, 2, 4], "new": [1, 2, 3, 4]})
        >>> result = df.eval.compare("y", ["old", "new"], metrics="roc_auc")
        >>> result.select("model", "diff", pl.col("p_value").round(2), "method").row(0)
        ('new', 0.25, 0.48, 'delong')
        """
        merged = {**options, "correct": correct}
        named = measures.of_call(metrics, label, merged)
        arguments = named, baseline, adjust, Uncertainty.parse(options, ci)
        any_classes = measures.take_any_classes(named)
        return self._run(compare, label, score, merged, *arguments, any_classes=any_classes)

    @takes_options
    def rank_models(
        self,
        label: Any = None,
        score: Any = None,
        *,
        metric: MetricLike = "roc_auc",
        ci: float = 0.95,
        correct: Any = None,
        **options: Unpack[RankOptions],
    ) -> Frame:
        """Each group's models, best first. `maybe_best` is false where another is shown better.

        The truly best model keeps `maybe_best` with probability `ci` or more. With `correct`, a
        column of right and wrong for each model, accuracy takes the place of `roc_auc`.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "old": [1, 3, 2, 4], "new": [1, 2, 3, 4]})
        >>> df.eval.rank_models("y", ["old", "new"]).select("model", "diff", "maybe_best").rows()
        [('new', 0.0, True), ('old', -0.25, True)]
        """
        name, chosen = resolve(
            "accuracy" if correct is not None and metric == "roc_auc" else metric
        )
        merged, arguments = {**options, "correct": correct}, (chosen, Uncertainty.parse({}, ci))
        any_classes = measures.take_any_classes({name: chosen})
        return self._run(rank_models, label, score, merged, *arguments, any_classes=any_classes)

    @takes_options
    def gate(
        self,
        label: Any = None,
        score: Any = None,
        *,
        baseline: Any = None,
        margin: Mapping[Any, float] | None = None,
        at_least: Mapping[Any, float] | None = None,
        at_most: Mapping[Any, float] | None = None,
        ci: float = 0.95,
        correct: Any = None,
        **options: Unpack[GateOptions],
    ) -> GateResult:
        """A release check, which runs at once. It returns a `fe.GateResult`.

        `margin` maps metrics to how much worse than the baseline (the first model, by default) a
        challenger may be. `at_least` and `at_most` bound its own values. The whole frame's
        intervals at `ci` must lie within these limits, and no segment of `by` may show harm.
        `correct`, a column of right and wrong for each model, replaces label and prediction.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "old": [1, 3, 2, 4], "new": [1, 2, 3, 4]})
        >>> pl.concat([df] * 50).eval.gate("y", ["old", "new"], margin={"roc_auc": 0.01}).passed
        True
        """
        limits = parse_limits(margin=margin, at_least=at_least, at_most=at_most)
        merged, uncertainty = {**options, "correct": correct}, Uncertainty.parse({}, ci)
        any_classes = measures.take_any_classes({limit.name: limit.metric for limit in limits})
        arguments = limits, baseline, options.get("by") is not None, uncertainty
        found = self._run(gate, label, score, merged, *arguments, any_classes=any_classes)
        result = judge(self._new_host().collect(found), uncertainty.confidence)
        if not isinstance(found, pd.DataFrame):
            return result
        judged = {name: result.table[name].to_numpy() for name in ("low", "high", "verdict")}
        return replace(result, table=found.drop(columns=EVIDENCE).assign(**judged))

    @takes_options
    def choose_threshold(
        self,
        label: Any,
        score: Any,
        *,
        maximize: MetricLike | None = None,
        minimize: MetricLike | None = None,
        at_least: Mapping[Any, float] | None = None,
        at_most: Mapping[Any, float] | None = None,
        confidence: float | None = None,
        **options: Unpack[Restated],
    ) -> Frame:
        """Each group's best threshold for a count metric, under bounds on others.

        With `confidence=0.95`, each bound must hold on new data with that confidence.
        The result can be passed as `threshold=` on other rows, also after saving it.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> floor = {"precision": 0.9}
        >>> best = df.eval.choose_threshold("y", "p", maximize="recall", at_least=floor)
        >>> best.select("threshold", "feasible", "recall").row(0)
        (0.9, True, 0.5)
        """
        require_per_class("choose_threshold", options)
        arguments = maximize, minimize, at_least, at_most, confidence
        return self._run(choose_threshold, label, score, options, *arguments)

    @takes_options
    def slices(
        self,
        label: Any = None,
        score: Any = None,
        *,
        over: Any,
        depth: int = 2,
        metric: MetricLike | None = None,
        min_class_count: int = 10,
        alpha: float = 0.05,
        correct: Any = None,
        **options: Unpack[TestOptions],
    ) -> Frame:
        """Search the values of the `over` columns, `depth` at a time, for where a metric is worse.

        A slice is tested against the remaining rows when both hold `min_class_count` of each
        class. False discoveries are held to `alpha`. `metric` is `roc_auc`, or else `accuracy`:
        `correct`, a column of right and wrong for each model, replaces label and prediction.

        >>> df = pl.DataFrame({"y": [0, 1] * 40, "p": [1, 2] * 20 + [2, 1] * 20})
        >>> df = df.with_columns(plan=pl.Series(["paid"] * 40 + ["free"] * 40))
        >>> df.eval.slices("y", "p", over="plan").select("slice", "verdict").rows()
        [('plan = free', 'worse'), ('plan = paid', 'no evidence')]
        """
        if metric is None:
            metric = "roc_auc" if correct is None else "accuracy"
        merged = {**options, "correct": correct, "over": over}
        resolved, uncertainty = resolve(metric)[1], Uncertainty.parse(options, 0.95)
        arguments = resolved, depth, min_class_count, alpha, uncertainty
        return self._run(slices, label, score, merged, *arguments)

    @takes_options
    def worst_errors(
        self, label: Any, score: Any, k: int = 20, amount: Any = None, **options: Unpack[RowOptions]
    ) -> Frame:
        """Each group's `k` rows with the greatest log loss, times the column `amount` if given.

        It adds `loss`, and `error` or, with classes, `predicted`. With two models, `loss` is the
        second's less the first's, so the rows are those that the second one broke.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.7, 0.4, 0.9]})
        >>> df.eval.worst_errors("y", "p", k=2).with_columns(pl.col("loss").round(2)).rows()
        [(0, 0.7, 1.2, 'fp'), (1, 0.4, 0.92, 'fn')]
        """
        return self._answer(worst_errors, label, score, options, k, amount)
