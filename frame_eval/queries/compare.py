"""`compare`: challengers against a baseline, on the same rows."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from frame_eval.errors import EvalError, one_of, unknown
from frame_eval.formula.classes import of_baseline
from frame_eval.formula.term import Term
from frame_eval.metrics.registry import Metric
from frame_eval.queries.measures import Measures
from frame_eval.queries.query import Output, Query
from frame_eval.queries.shapes import PerGroup
from frame_eval.request.request import Request
from frame_eval.uncertainty.intervals import paired
from frame_eval.uncertainty.methods import paired_method
from frame_eval.uncertainty.options import Uncertainty
from frame_eval.uncertainty.over_units import OverUnits, t_test

_COLUMNS = ["baseline_value", "value", "diff", "diff_low", "diff_high", "p_value"]


def compare(
    request: Request,
    metrics: Mapping[str, Metric],
    baseline: Any,
    adjust: str | None,
    options: Uncertainty,
) -> Query:
    position = baseline_position("compare needs a metric and", request, baseline)
    if not metrics:
        raise EvalError("compare needs a metric and two or more models, and metrics is empty.")
    measures = Measures(request, metrics)
    rows = [paired_row(metrics[k], new, request, options) for k, new in measures.terms.items()]
    methods = [paired_method(metric, request, options) for metric in metrics.values()]
    n, *dropped = measures.row_counts()
    outputs = [
        Output("metric", pl.String, list(metrics)),
        n,
        *(Output(name, pl.Float64, [row[k] for row in rows]) for k, name in enumerate(_COLUMNS)),
        Output("p_adjusted", pl.Float64),
        Output("method", pl.String, [method.shown(request) for method in methods]),
        *dropped,
    ]
    return Query(
        request,
        PerGroup(len(metrics)),
        outputs,
        measures.requirements,
        by_class=request.average is None,
        every_class=measures.every_paired_class,
        baseline=position,
        adjust=one_of("adjust", adjust, ["holm", "bh", None]),
    )


def baseline_position(who_needs: str, request: Request, baseline: Any = None) -> int:
    names = [model.name for model in request.layout.models]
    if len(names) < 2:
        raise EvalError(
            f"{who_needs} two or more models: a list of scores, or fe.models. If a column names"
            " each row's model, first pivot to a score column for each model."
        )
    if baseline is not None and str(baseline) not in names:
        raise unknown("baseline", baseline, names)
    return 0 if baseline is None else names.index(str(baseline))


def paired_row(metric: Metric, new: Term, request: Request, options: Uncertainty) -> list[Term]:
    """The terms of `_COLUMNS`, from the term of the challenger's value."""
    if request.per is None:
        old = of_baseline(new)
        return [old, new, new - old, *paired(metric, new - old, request, options)]
    before, after, diff = OverUnits.paired(new, request)
    means = (metric.in_range(side.mean) for side in (before, after))
    test = t_test(diff.mean, diff.variance_of_mean, diff.count - 1, metric, options.confidence)
    return [*means, diff.mean, *test]
