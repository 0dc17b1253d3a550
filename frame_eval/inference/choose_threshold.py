"""`choose_threshold`: each group's best threshold under floors and ceilings."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from frame_eval.engines.local.cases.data import Data
from frame_eval.engines.local.cases.needs import Needs, probabilities_for
from frame_eval.engines.local.cases.problems import Problems
from frame_eval.engines.local.sweep.measure import measure
from frame_eval.errors import EvalError, number
from frame_eval.formula.binary import CELL_NAMES, Cells
from frame_eval.formula.term import Term, as_term, defined, where
from frame_eval.metrics.counts import net_benefit
from frame_eval.metrics.ranking import at_least, at_most
from frame_eval.metrics.registry import Metric, MetricLike, resolve, resolve_all
from frame_eval.queries.curves import with_cells
from frame_eval.queries.measures import require_counts
from frame_eval.queries.query import Table, TableQuery
from frame_eval.request.request import Request

Bounds = Mapping[Any, float] | None


class ChooseThreshold(TableQuery):
    method = "choose_threshold"

    def __init__(
        self,
        request: Request,
        maximize: MetricLike | None,
        minimize: MetricLike | None,
        floors: Bounds,
        ceilings: Bounds,
    ) -> None:
        if (maximize is None) == (minimize is None):
            raise EvalError('Pass one of maximize= and minimize=, such as maximize="f1".')
        goal = minimize if maximize is None else maximize
        self.objective, self.sign = resolve(goal)[1], 1 if minimize is None else -1
        self.floors, self.ceilings = _bounds("at_least", floors), _bounds("at_most", ceilings)
        named = resolve_all([goal, *(floors or {}), *(ceilings or {})])  # type: ignore[list-item]
        require_counts("choose_threshold", named)
        best = self._best(request)
        columns: list[tuple[str, Any, Term]] = [
            ("threshold", pl.Float64, best.threshold),
            ("feasible", pl.Boolean, defined(best.threshold)),
            *(
                (name, dtype, m.in_range(m.on(best)))
                for name, dtype, m in with_cells(request, named)
            ),
        ]
        self.terms = {name: term for name, _, term in columns}
        # Elsewhere it is undefined, which would leave flagging nothing as the only candidate.
        uses_odds = any(m.formula is net_benefit.formula for m in named.values())
        needs = Needs((probabilities_for("net_benefit"),) * uses_odds)
        super().__init__(request, [(name, dtype) for name, dtype, _ in columns], needs)

    def table(self, problems: Problems, data: Data) -> Table:
        values = measure(problems, list(self.terms.values()))
        return np.arange(problems.slots), dict(zip(self.terms, values, strict=True))

    def _merit(self, cells: Cells) -> Term:
        """The objective, higher being better, and null where a bound is broken."""
        merit = self.sign * self.objective.on(cells)
        for metric, floor in self.floors:
            merit = merit.filter(at_least(metric.on(cells), floor))
        for metric, ceiling in self.ceilings:
            merit = merit.filter(at_most(metric.on(cells), ceiling))
        return merit

    def _best(self, request: Request) -> Cells:
        s, zero = request.binary.sweep(), as_term(0)
        nothing = Cells(zero, zero, s.positives.max(), s.negatives.max(), as_term(math.inf))
        of_scores = self._merit(s)
        of_nothing = self._merit(nothing).filter(s.threshold.max() < math.inf)
        best = where(
            of_nothing > of_scores.max(), of_nothing, of_scores.max().fill_null(of_nothing)
        )
        # Optima that differ only by rounding are equal, and then the highest threshold wins.
        good_enough = best - 1e-13 * best.abs() - (1e-15 if self.objective.upper <= 1 else 0)
        chosen = s.threshold.filter(of_scores >= good_enough).max()

        def at_best(name: str) -> Term:
            at_chosen = getattr(s, name).filter(s.threshold == chosen).max()
            return where(of_nothing >= good_enough, getattr(nothing, name), at_chosen)

        return Cells(*map(at_best, (*CELL_NAMES, "threshold")))


def _bounds(argument: str, bounds: Bounds) -> list[tuple[Metric, float]]:
    if not isinstance(bounds, Mapping | None):
        raise EvalError(
            f'{argument} maps metrics to bounds, as in {{"precision": 0.9}}, not {bounds!r}.'
        )
    return [
        (metric, number(f"The bound on {name}", bound, metric.lower, metric.upper))
        for (name, metric), bound in (
            (resolve(key), bound) for key, bound in (bounds or {}).items()
        )
    ]
