"""`compare_groups` and `gaps`: comparisons between the levels of `across`."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from frame_eval.errors import EvalError, one_of
from frame_eval.formula.levels import LEVEL_NAME, first, of_level
from frame_eval.formula.term import NULL, Term, is_not_null
from frame_eval.metrics.registry import Metric
from frame_eval.queries.measures import Measures
from frame_eval.queries.query import Output, Query
from frame_eval.queries.shapes import OverPairs, PerLevel, Shape
from frame_eval.request.request import Request
from frame_eval.request.threshold import Lookup
from frame_eval.uncertainty import contrasts
from frame_eval.uncertainty.gaps import gap_ends
from frame_eval.uncertainty.options import Uncertainty


def compare_groups(
    request: Request,
    metrics: Mapping[str, Metric],
    adjust: str | None,
    pooled: bool,
    options: Uncertainty,
) -> Query:
    if not metrics:
        raise EvalError("compare_groups needs a metric. See fe.list_metrics().")
    measures, n = Measures(request, metrics), request.row_count()
    if not isinstance(pooled, bool | np.bool_):
        raise EvalError(f"pooled must be True or False, not {pooled!r}.")
    compared = contrasts.Comparison if pooled else contrasts.UnpooledComparison
    rows = [compared(m, measures.terms[k], request, options).contrast() for k, m in metrics.items()]
    methods = [contrasts.contrast_method(m, request, options) for m in metrics.values()]
    reference_n = contrasts.over_reference(request, of_level(n))
    outputs = [
        Output("metric", pl.String, list(metrics)),
        Output("n", pl.Int64, of_level(n)),
        Output("reference_n", pl.Int64, reference_n.fill_null(0)),
        *(Output(k, pl.Float64, [getattr(row, k) for row in rows]) for k in rows[0]._fields),
        Output("p_adjusted", pl.Float64),
        Output("method", pl.String, methods),
    ]
    for name, dtype, term in measures.row_counts()[1:]:
        assert isinstance(term, Term)
        outputs.append(Output(name, dtype, of_level(term)))
    one_of("adjust", adjust, ["holm", "bh", None])
    return level_query(measures, PerLevel(len(metrics)), outputs, adjust)


def level_query(
    measures: Measures, shape: Shape, outputs: Sequence[Output], adjust: str | None = None
) -> Query:
    request, requirements = measures.request, measures.requirements
    # A level takes its group's threshold for each class.
    every_class = measures.every_class or isinstance(request.threshold, Lookup)
    by_class = request.average is None
    return Query(request, shape, outputs, requirements, by_class, every_class, adjust=adjust)


DEFAULT_METRICS = ("alert_rate", "recall", "fpr", "precision")
_COLUMNS = {"n_levels": pl.Int64, "lowest": pl.String, "highest": pl.String}
_COLUMNS |= dict.fromkeys(["gap", "gap_low", "gap_high", "ratio"], pl.Float64)


def gaps(request: Request, metrics: Mapping[str, Metric], options: Uncertainty) -> Query:
    if not metrics:
        raise EvalError("gaps needs a metric. See fe.list_metrics().")
    measures = Measures(request, metrics)
    rows = [_row(m, measures.terms[name], request, options) for name, m in metrics.items()]
    outputs = [
        Output("metric", pl.String, list(metrics)),
        *(Output(*column, [row[k] for row in rows]) for k, column in enumerate(_COLUMNS.items())),
    ]
    return level_query(measures, OverPairs(len(metrics)), outputs)


def _row(metric: Metric, term: Term, request: Request, options: Uncertainty) -> list[Term]:
    value = of_level(contrasts.side_of(metric, term, request, options).value)
    count = is_not_null(value).sum()
    value = value.filter(count > 1)
    least, greatest = first(value).min(), first(value).max()
    return [
        first(count).max().fill_null(0),
        # Ties go to the first name and to the last, so one level is never named twice.
        first(LEVEL_NAME.filter(value == value.min())).min(),
        first(LEVEL_NAME.filter(value == value.max())).max(),
        greatest - least,
        *gap_ends(metric, term, request, options),
        NULL if metric.lower < 0 else least / greatest,
    ]
