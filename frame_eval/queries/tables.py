"""`metrics`, `confusion` and `classification_report`: rows for each group or class."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from frame_eval.checks.requirements import DEFAULT_THRESHOLD_RANGE, InputRequirements
from frame_eval.errors import EvalError, one_of
from frame_eval.formula.binary import Binary
from frame_eval.formula.classes import per_class
from frame_eval.formula.term import NULL, ONE, Term
from frame_eval.metrics.averaging import is_cell, of_both, of_negatives
from frame_eval.metrics.registry import Metric
from frame_eval.queries.measures import Measures
from frame_eval.queries.query import (
    Output,
    Query,
    cell_dtype,
    ends_of,
    positives,
    require_per_class,
)
from frame_eval.queries.shapes import PerCell, PerClassAndAverage, PerGroup
from frame_eval.request.layout import Kind
from frame_eval.request.request import Request
from frame_eval.uncertainty.intervals import interval
from frame_eval.uncertainty.options import Uncertainty
from frame_eval.uncertainty.over_units import OverUnits, count_units


def metrics_table(
    request: Request, metrics: Mapping[str, Metric], ci: Uncertainty | None = None
) -> Query:
    measures = Measures(request, metrics)
    n, *dropped = measures.row_counts()
    outputs = [n, *_sizes(request), *dropped]
    for name, metric in metrics.items():
        outputs += _value(name, metric, measures.terms[name], request)
        if ci is not None:
            outputs += ends_of(name, interval(metric, request, ci))
    by_class, every_class = request.average is None, measures.every_class
    return Query(request, PerGroup(), outputs, measures.requirements, by_class, every_class)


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


_SHARE_WITHIN = {None: [], "actual": ["actual"], "predicted": ["predicted"], "all": []}


def confusion(request: Request, normalize: str | None, average: str | None) -> Query:
    if not request.classes.single_label:
        require_per_class("confusion", {"average": average})
    within = _SHARE_WITHIN[one_of("normalize", normalize, list(_SHARE_WITHIN))]
    layout = request.layout
    dtype, labels = two_labels(request)
    if layout.kind is Kind.SINGLE_LABEL:
        dtype = pl.Int64() if layout.class_dtype == pl.Null else layout.class_dtype
    outputs = [Output("actual", dtype), Output("predicted", dtype)]
    outputs.append(Output("count", cell_dtype(request)))
    if normalize is not None:
        outputs.append(Output("share", pl.Float64))
    if layout.kind is Kind.SINGLE_LABEL:
        return Query(request, PerCell(None, (None, None), within), outputs, by_class=False)
    c = request.binary.cells()
    shape = PerCell([per_class(cell) for cell in (c.tn, c.fp, c.fn, c.tp)], labels, within)
    ranges = (DEFAULT_THRESHOLD_RANGE,) if request.threshold is None else ()
    return Query(request, shape, outputs, InputRequirements(ranges))


def two_labels(request: Request) -> tuple[Any, tuple[Any, Any]]:
    """The labels' dtype, and the negative and positive label. The negative is None if unknown."""
    layout = request.layout
    if layout.kind is not Kind.BINARY or not layout.two_valued():
        return pl.Boolean(), (0, 1)
    dtype, positive = layout.two_valued()[0].dtype, request.pos_label
    positive = 1 if positive is None else positive
    declared = set(dtype.categories if isinstance(dtype, pl.Enum) else ()) - {positive}
    negative = declared.pop() if len(declared) == 1 else {1: 0, 0: 1, -1: 1}.get(positive)
    return pl.Int64() if dtype == pl.Null else dtype, (negative, positive)


DEFAULT_METRICS = ("precision", "recall", "f1")
AVERAGES = ("macro", "weighted", "micro")


def classification_report(
    request: Request, metrics: Mapping[str, Metric], ci: Uncertainty | None
) -> Query:
    is_binary = request.layout.kind is Kind.BINARY
    if is_binary:
        dtype, labels = two_labels(request)
        negatives, positives = (per_class(t) for t in reversed(request.binary.class_totals()))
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
        outputs += ends_of(name, ends) if ends else []
    for counts in zip(*(Measures(row, {}).row_counts()[1:] for row in rows), strict=True):
        outputs.append(counts[0]._replace(value=[count.value for count in counts]))
    return Query(rows[0], shape, outputs, replace(measures.requirements, labels=True))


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
