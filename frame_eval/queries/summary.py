"""`metrics` and its shortcuts: a row for each group."""

from collections.abc import Mapping

import polars as pl

from frame_eval.formula.binary import Binary
from frame_eval.formula.term import ONE, Term
from frame_eval.metrics.averaging import is_cell
from frame_eval.metrics.registry import Metric
from frame_eval.queries.measures import Measures
from frame_eval.queries.query import Output, Query, cell_dtype, ends_of, positives
from frame_eval.queries.shapes import PerGroup
from frame_eval.request.request import Request
from frame_eval.uncertainty.intervals import interval
from frame_eval.uncertainty.options import Uncertainty
from frame_eval.uncertainty.over_units import OverUnits, count_units


def summary(
    request: Request, metrics: Mapping[str, Metric], ci: Uncertainty | None = None
) -> Query:
    measures = Measures(request, metrics)
    n, *dropped = measures.row_counts()
    outputs = [n, *_sizes(request), *dropped]
    for name, metric in metrics.items():
        outputs += _value(name, metric, measures.terms[name], request)
        if ci is not None:
            outputs += ends_of(name, interval(metric, request, ci))
    per_class = request.average is None
    return Query(request, PerGroup(), outputs, measures.needs, per_class, measures.every_class)


def _value(name: str, metric: Metric, value: Term, request: Request) -> list[Output]:
    if request.per is None:
        return [Output(name, cell_dtype(request) if is_cell(metric) else pl.Float64, value)]
    units = OverUnits.of(value, request)
    return [
        Output(name, pl.Float64, metric.in_range(units.mean)),
        Output(f"{name}_sd", pl.Float64, units.variance.sqrt()),
        Output(f"{name}_n", pl.Int64, units.count),
    ]


def _sizes(request: Request) -> list[Output]:
    classes, sizes = request.classes, []
    if request.average is None:
        sizes += positives(request, classes.total_of_positives(request.binary.rows))
    elif request.declares_classes:
        sizes.append(Output("n_classes", pl.Int64, (classes.chosen(classes.support()) > 0).sum()))
    if request.per is not None:
        sizes.append(Output("n_units", pl.Int64, count_units(request)))
    if request.binary.is_sampled:
        weight = request.over_rows(Binary(weighted=True).total(ONE))
        sizes.append(Output("weight_sum", pl.Float64, weight))
    return sizes
