"""The query of `gate`: an interval and a test for each limit, in the frame and in each segment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from frame_eval.errors import EvalError, number
from frame_eval.formula.classes import Binarization, of_baseline
from frame_eval.formula.operations import NORMAL
from frame_eval.formula.term import NULL, UNITY, Term, apply, as_term, least, where
from frame_eval.metrics.registry import Metric, resolve
from frame_eval.queries.compare import baseline_position, paired_row
from frame_eval.queries.measures import Measures
from frame_eval.queries.query import Output, Query
from frame_eval.queries.shapes import PerGroup
from frame_eval.request.keys import Keys
from frame_eval.request.request import Request
from frame_eval.uncertainty.influence import over_classes
from frame_eval.uncertainty.intervals import interval
from frame_eval.uncertainty.methods import Method, interval_method, paired_method
from frame_eval.uncertainty.mover import distance
from frame_eval.uncertainty.options import Uncertainty

# These columns serve to reach the verdict, and are then dropped.
EVIDENCE = ["p_value", "is_floor", "has_two_classes"]
_NUMBERS = ["baseline_value", "value", "limit", "low", "high", "p_value"]


@dataclass(frozen=True, eq=False)
class Limit:
    """One entry of `margin`, `at_least` or `at_most`. A margin limits the difference."""

    rule: str
    name: str
    metric: Metric
    value: float
    is_floor: bool


def parse_limits(**rules: Mapping[Any, float] | None) -> list[Limit]:
    limits = []
    for rule, given in rules.items():
        if not isinstance(given, Mapping | None):
            raise EvalError(f'{rule} maps metrics to numbers, as in {rule}={{"recall": 0.1}}.')
        for requested, value in (given or {}).items():
            name, metric = resolve(requested)
            if rule == "margin":
                is_floor = higher_is_better(metric, "Bound it with at_least or at_most.")
                value = number(f"The margin of {name}", value, 0, metric.upper - metric.lower)
                value = 0 - value if is_floor else value
            else:
                is_floor = rule == "at_least"
                value = number(f"{rule} of {name}", value, metric.lower, metric.upper)
            limits.append(Limit(rule, name, metric, value, is_floor))
    if not limits:
        raise EvalError('gate needs margin, at_least or at_most, such as margin={"roc_auc": 0.01}.')
    return limits


def higher_is_better(metric: Metric, way_out: str) -> bool:
    if metric.higher_is_better is None:
        raise EvalError(f"{metric.name} has no better or worse direction. {way_out}")
    return metric.higher_is_better


def gate(
    request: Request, limits: Sequence[Limit], baseline: Any, has_by: bool, options: Uncertainty
) -> Query:
    keys, position = request.keys, None
    if keys.columns and not has_by:
        raise EvalError("gate tests the whole frame too, so call it on the frame, with by=.")
    if keys.columns:
        keys = Keys(keys.columns, tuple(dict.fromkeys([*keys.grouping_sets, frozenset()])), True)
    request = replace(request, keys=keys, layout=replace(request.layout, names_models=True))
    has_margin = any(limit.rule == "margin" for limit in limits)
    if has_margin or baseline is not None or len(request.layout.models) > 1:
        position = baseline_position("A margin or a baseline needs", request, baseline)
    measures = Measures(request, {limit.name: limit.metric for limit in limits})
    rows = [_row(limit, request, options) for limit in limits]
    outputs = [
        Output("metric", pl.String, [limit.name for limit in limits]),
        Output("rule", pl.String, [limit.rule for limit in limits]),
        measures.row_counts()[0],
        *(Output(name, pl.Float64, [row[k] for row in rows]) for k, name in enumerate(_NUMBERS)),
        Output("is_floor", pl.Int64, [as_term(int(limit.is_floor)) for limit in limits]),
        Output("has_two_classes", pl.Int64, _has_two_classes(request)),
        Output("verdict", pl.String, [None for _ in limits]),
    ]
    by_class, every_class = request.average is None, measures.every_paired_class
    shape = PerGroup(len(limits))
    return Query(request, shape, outputs, measures.requirements, by_class, every_class, position)


def _row(limit: Limit, request: Request, options: Uncertainty) -> list[Term]:
    metric, edge = limit.metric, as_term(limit.value)
    method_of = paired_method if limit.rule == "margin" else interval_method
    if method_of(metric, request, options) is Method.NONE:
        raise EvalError(
            f"{limit.name} has no interval for {limit.rule}, so the gate could never pass. Choose"
            " another metric, such as brier or log_loss for calibration."
        )
    value = Measures(request, {"value": metric}).terms["value"]
    if limit.rule == "margin":
        old, _, _, *test = paired_row(metric, value, request, options)
        return [old, value, edge, *test]
    old = of_baseline(value) if len(request.layout.models) > 1 else NULL
    low, high = interval(metric, request, options)
    # The statistic is the distance to the bound, in units of the distance to the interval's end.
    # On the plain scale that overstates some tails and on Wilson's others, so the smaller is used.
    end = where(value > edge, low, high)
    wilson = distance(metric, value, edge) / distance(metric, value, end)
    z = options.z * least((value - edge) / (value - end), wilson)
    return [old, value, edge, low, high, apply("t_tail", z, NORMAL)]


def _has_two_classes(request: Request) -> Term:
    if not request.layout.labels:
        return UNITY
    if request.classes.single_label:
        return (request.classes.support() > 0).sum() > 1
    cases = Binarization.ONE_VS_REST if request.average is None else Binarization.MICRO
    positives, negatives = request.binary.raw.class_totals()
    return over_classes(request, (positives > 0) & (negatives > 0), cases)
