"""`gaps`: for each metric, how far apart the two extreme levels of `across` are."""

from collections.abc import Mapping

import polars as pl

from frame_eval.errors import EvalError
from frame_eval.formula.levels import LEVEL_NAME, first, of_level
from frame_eval.formula.term import NULL, Term, defined
from frame_eval.metrics.registry import Metric
from frame_eval.queries.compare_groups import level_query
from frame_eval.queries.measures import Measures
from frame_eval.queries.query import Output, Query
from frame_eval.queries.shapes import OverPairs
from frame_eval.request.request import Request
from frame_eval.uncertainty.contrasts import side_of
from frame_eval.uncertainty.largest_gap import gap_ends
from frame_eval.uncertainty.options import Uncertainty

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
    value = of_level(side_of(metric, term, request, options).value)
    count = defined(value).sum()
    value = value.filter(count > 1)
    least, greatest = first(value).min(), first(value).max()
    return [
        first(count).max().fill_null(0),
        # Among equals these take the first name and the last, so they never name one level twice.
        first(LEVEL_NAME.filter(value == value.min())).min(),
        first(LEVEL_NAME.filter(value == value.max())).max(),
        greatest - least,
        *gap_ends(metric, term, request, options),
        NULL if metric.lower < 0 else least / greatest,
    ]
