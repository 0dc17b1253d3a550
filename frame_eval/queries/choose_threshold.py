"""`choose_threshold`: each group's best threshold under floors and ceilings."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from frame_eval.checks.requirements import InputRequirements, probabilities_for
from frame_eval.errors import EvalError, number
from frame_eval.formula.binary import CELL_NAMES, Binary, Cells, Sweep
from frame_eval.formula.bins import steps_reached
from frame_eval.formula.classes import per_class
from frame_eval.formula.term import Term, is_not_null, where
from frame_eval.metrics.counts import net_benefit
from frame_eval.metrics.ranking import at_least, at_most
from frame_eval.metrics.registry import Metric, MetricLike, resolve, resolve_all
from frame_eval.queries.curves import at_threshold
from frame_eval.queries.measures import require_counts
from frame_eval.queries.query import Output, Query
from frame_eval.queries.shapes import PerGroup
from frame_eval.request.request import Request
from frame_eval.request.wrappers import no_intervals
from frame_eval.uncertainty.counts import CellCounts, CellsOf, roles_of
from frame_eval.uncertainty.estimates import Interval

Bounds = Mapping[Any, float] | None

# Learn then Test tries √n / 4 thresholds for n rows, and at least this many.
_LEAST_CUTS = 10


def choose_threshold(
    request: Request,
    maximize: MetricLike | None,
    minimize: MetricLike | None,
    floors: Bounds,
    ceilings: Bounds,
    confidence: float | None,
) -> Query:
    if (maximize is None) == (minimize is None):
        raise EvalError('Pass one of maximize= and minimize=, such as maximize="f1".')
    goal = minimize if maximize is None else maximize
    objective = resolve(goal)[1]
    lower, upper = _bounds("at_least", floors), _bounds("at_most", ceilings)
    named = resolve_all([goal, *(floors or {}), *(ceilings or {})])  # type: ignore[list-item]
    require_counts("choose_threshold", named)

    if confidence is not None and request.layout.is_soft:
        raise no_intervals("confidence")
    risk = None if confidence is None else _risk(confidence, [m for m, _ in (*lower, *upper)])

    def utility(cells_of: CellsOf) -> Term:
        """The objective, signed so that higher is better. It is null where a bound fails."""
        cells = request.binary.with_amounts(cells_of)

        def ends(metric: Metric) -> Interval:
            # Flagging nothing gives a recall or an alert rate of 0 on any data.
            if risk is None or (cells_of is _flag_nothing and roles_of(metric).is_monotone):
                return metric.on(cells), metric.on(cells)
            return _confident_bounds(metric, request.binary, cells_of, risk)

        value = objective.on(cells) if minimize is None else -objective.on(cells)
        for metric, floor in lower:
            value = value.filter(at_least(ends(metric)[0], floor))
        for metric, ceiling in upper:
            value = value.filter(at_most(ends(metric)[1], ceiling))
        return value

    best = _best_cells(request.binary, utility, 1e-15 if objective.upper <= 1 else 0)
    threshold, *others = at_threshold(request, best, named)
    outputs = [threshold, Output("feasible", pl.Boolean, is_not_null(best.threshold)), *others]
    of_classes = [Output(name, dtype, per_class(value)) for name, dtype, value in outputs]  # type: ignore[arg-type]
    # Net benefit is undefined outside [0, 1), which would leave only flagging nothing to choose.
    requirements = InputRequirements(labels=False)
    if any(metric.formula is net_benefit.formula for metric in named.values()):
        requirements = InputRequirements((probabilities_for("net_benefit"),))
    return Query(request, PerGroup(), of_classes, requirements)


def _flag_nothing(binary: Binary) -> Cells:
    s = binary.sweep()
    return replace(s.flagging_nothing(), fn=s.ranked.positives.max(), tn=s.ranked.negatives.max())


def _confident_bounds(metric: Metric, binary: Binary, cells_of: CellsOf, risk: float) -> Interval:
    """Bounds that hold at whichever threshold is chosen, by Learn then Test.

    A monotone metric such as recall needs no correction for the search. Any other is tested only
    at a few cuts, which ignore the labels and share the risk. Elsewhere its bounds are null.
    """
    from scipy.special import ndtri

    counted = CellCounts.of(binary, cells_of)
    if roles_of(metric).is_monotone:
        return counted.one_sided_bounds(metric, -float(ndtri(risk)))
    rows = cells_of(binary.observations)
    cuts = (rows.n.sqrt() / 4 + 1e-9).floor().clip(_LEAST_CUTS)
    # SQL has no normal quantile. Adding 2 log(k) to its square divides the tail by k or more.
    z = (float(ndtri(risk / _LEAST_CUTS)) ** 2 + 2 * (cuts / _LEAST_CUTS).log()).sqrt()
    if isinstance(rows, Sweep):
        # The j-th cut flags a share (j / cuts)² of the rows, so the top scores have the most cuts.
        before = (rows.flagged - rows.pos - rows.neg).clip(0)
        reached = [steps_reached(cuts * (k / rows.n).sqrt(), 1) for k in (before, rows.flagged)]
        z = z.filter(reached[0] < reached[1])
    return counted.one_sided_bounds(metric, z)


def _risk(confidence: float, bounded: list[Metric]) -> float:
    if not bounded:
        raise EvalError("confidence is for the bounds in at_least and at_most. Pass one of those.")
    if others := [metric.name for metric in bounded if metric.trials is None]:
        raise EvalError(
            f"confidence holds bounds on proportions, such as precision, recall or fpr, and"
            f" {others[0]} is none. Bound a proportion, or leave confidence out."
        )
    return 1 - number("confidence", confidence, 0.5, 1, ends=False)


def _best_cells(binary: Binary, utility: Callable[[CellsOf], Term], rounding: float) -> Cells:
    """The cells of the best threshold, which may be the one that flags nothing."""
    s = binary.sweep()
    of_scores = utility(Binary.sweep)
    of_nothing = utility(_flag_nothing).filter(s.threshold.fill_null(0).max() < math.inf)
    best = where(of_nothing > of_scores.max(), of_nothing, of_scores.max().fill_null(of_nothing))
    # Optima that differ only by rounding are equal, and then the highest threshold wins.
    good_enough = best - 1e-13 * best.abs() - rounding
    best_threshold = s.threshold.filter(of_scores >= good_enough).max()

    def at_best(problem: Binary, name: str) -> Term:
        at_score = getattr(problem.sweep(), name).filter(s.threshold == best_threshold).max()
        return where(of_nothing >= good_enough, getattr(_flag_nothing(problem), name), at_score)

    def cells_of(problem: Binary) -> Cells:
        tp, fp, fn, tn, threshold = (at_best(problem, k) for k in (*CELL_NAMES, "threshold"))
        return Cells(tp, fp, fn, tn, threshold, s.weighted, scoring=s.scoring)

    return binary.with_amounts(cells_of)


def _bounds(argument: str, bounds: Bounds) -> list[tuple[Metric, float]]:
    if not isinstance(bounds, Mapping | None):
        raise EvalError(
            f'{argument} maps metrics to bounds, as in {{"precision": 0.9}}, not {bounds!r}.'
        )
    named = [(*resolve(key), bound) for key, bound in (bounds or {}).items()]
    return [
        (m, number(f"The bound on {name}", bound, m.lower, m.upper)) for name, m, bound in named
    ]
