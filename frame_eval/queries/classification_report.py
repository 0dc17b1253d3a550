"""`classification_report`: a row for each class, and then the averages."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from frame_eval.errors import EvalError
from frame_eval.formula.classes import each
from frame_eval.formula.term import NULL, Term
from frame_eval.metrics.averaging import is_cell
from frame_eval.metrics.registry import Metric
from frame_eval.metrics.two_classes import of_both, of_negatives
from frame_eval.queries.confusion import two_labels
from frame_eval.queries.measures import Measures
from frame_eval.queries.query import Output, Query, cell_dtype
from frame_eval.queries.shapes import PerClassAndAverage
from frame_eval.request.layout import Kind
from frame_eval.request.request import Request
from frame_eval.uncertainty.intervals import interval
from frame_eval.uncertainty.options import Uncertainty

DEFAULT_METRICS = ("precision", "recall", "f1")
AVERAGES = ("macro", "weighted", "micro")


def classification_report(
    request: Request, metrics: Mapping[str, Metric], ci: Uncertainty | None
) -> Query:
    is_binary = request.layout.kind is Kind.BINARY
    if is_binary:
        dtype, labels = two_labels(request)
        negatives, positives = (each(t) for t in reversed(request.binary.class_totals()))
        rows, supports, total = [request] * 5, [negatives, positives], negatives + positives
        shape, outputs = PerClassAndAverage(5, labels), [Output("class_label", dtype)]
    else:
        rows = [replace(request, average=average) for average in (None, *AVERAGES)]
        supports = [request.classes.support()]
        total = request.classes.chosen(supports[0]).sum()
        shape, outputs = PerClassAndAverage(4), []
    measures = Measures(rows[-1], metrics)
    outputs += [
        Output("average", pl.String, [*(None for _ in supports), *AVERAGES]),
        Output("support", cell_dtype(request), [*supports, *(total for _ in AVERAGES)]),
    ]
    for name, metric in metrics.items():
        forms = _binary_forms(metric) if is_binary else [metric for _ in rows]
        values, *ends = zip(*map(_columns, rows, forms, (ci for _ in rows)), strict=True)
        outputs.append(Output(name, cell_dtype(request) if is_cell(metric) else pl.Float64, values))
        outputs += map(Output, (f"{name}_low", f"{name}_high"), (pl.Float64, pl.Float64), ends)
    for counts in zip(*(Measures(row, {}).row_counts()[1:] for row in rows), strict=True):
        outputs.append(counts[0]._replace(value=[count.value for count in counts]))
    return Query(rows[0], shape, outputs, replace(measures.needs, labels=True))


def _columns(request: Request, metric: Metric, ci: Uncertainty | None) -> list[Term]:
    """The value, and the ends of its interval if one is asked for."""
    if metric.takes_classes and request.average is None:
        return [NULL] if ci is None else [NULL, NULL, NULL]
    value = Measures(request, {"value": metric}).terms["value"]
    return [value] if ci is None else [value, *interval(metric, request, ci)]


def _binary_forms(metric: Metric) -> list[Metric]:
    if metric.family != "count" or metric.reads_threshold:
        raise EvalError(
            f"With one score column, classification_report takes metrics of the four cells alone,"
            f" and {metric.name} is none. Ask metrics for it."
        )
    return [of_negatives(metric), metric, *(of_both(metric, average) for average in AVERAGES)]
