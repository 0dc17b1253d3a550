"""`compare`: challengers against a baseline, on the same rows."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from frame_eval.errors import EvalError, one_of, unknown
from frame_eval.formula.classes import of_baseline
from frame_eval.metrics.registry import Metric
from frame_eval.queries.measures import Measures
from frame_eval.queries.query import Output, Query
from frame_eval.queries.shapes import PerGroup
from frame_eval.request.request import Request
from frame_eval.uncertainty.differences import paired
from frame_eval.uncertainty.methods import Method, paired_method
from frame_eval.uncertainty.options import Uncertainty

_NUMBERS = ["baseline_value", "value", "diff", "diff_low", "diff_high", "p_value"]


def compare(
    request: Request,
    metrics: Mapping[str, Metric],
    baseline: Any,
    adjust: str | None,
    options: Uncertainty,
) -> Query:
    names = [model.name for model in request.layout.models]
    if len(names) < 2 or not metrics:
        raise EvalError(
            "compare needs a metric and two or more models: a list of scores, or fe.models."
        )
    if baseline is not None and str(baseline) not in names:
        raise unknown("baseline", baseline, names)
    measures, rows = Measures(request, metrics), []
    for name, new in measures.terms.items():
        old = of_baseline(new)
        rows.append((old, new, new - old, *paired(metrics[name], new - old, request, options)))
    methods = [paired_method(metric, request, options) for metric in metrics.values()]
    n, *dropped = measures.row_counts()
    outputs = [
        Output("metric", pl.String, list(metrics)),
        n,
        *(Output(name, pl.Float64, [row[k] for row in rows]) for k, name in enumerate(_NUMBERS)),
        Output("p_adjusted", pl.Float64),
        Output(
            "method",
            pl.String,
            [None if m is Method.NONE else m.value for m in methods],
        ),
        *dropped,
    ]
    return Query(
        request,
        PerGroup(len(metrics)),
        outputs,
        measures.needs,
        per_class=request.average is None,
        # The two models may predict different classes, and must have the same slots.
        every_class=measures.every_class or request.classes.single_label,
        baseline=0 if baseline is None else names.index(str(baseline)),
        adjust=one_of("adjust", adjust, ["holm", "bh", None]),
    )
