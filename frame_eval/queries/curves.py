"""`sweep`, `roc` and `pr`: a row for each threshold."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from frame_eval.engines.local.cases.data import Data
from frame_eval.engines.local.cases.needs import Needs
from frame_eval.engines.local.cases.problems import Problems
from frame_eval.engines.local.sweep.given import tabulate_at
from frame_eval.engines.local.sweep.measure import tabulate
from frame_eval.errors import EvalError, number, whole_number
from frame_eval.formula.binary import CELL_NAMES, Binary
from frame_eval.formula.bins import steps_reached
from frame_eval.formula.term import Term, best_ahead, best_behind
from frame_eval.metrics import counts
from frame_eval.metrics.averaging import is_cell
from frame_eval.metrics.registry import Metric
from frame_eval.queries.measures import require_counts
from frame_eval.queries.query import Table, TableQuery, cell_dtype
from frame_eval.request.request import Request


class Curve(TableQuery):
    def __init__(
        self,
        request: Request,
        columns: list[tuple[str, Any, Term]],
        max_points: int | None,
        *,
        thresholds: list[float] | None = None,
        has_origin: bool = False,
    ) -> None:
        columns = [("threshold", pl.Float64, request.binary.sweep().threshold), *columns]
        self.terms = {name: term for name, _, term in columns}
        self.thresholds, self.has_origin = thresholds, has_origin
        self.every_class = thresholds is not None
        self.keep = None
        if max_points is not None:
            self.keep = _thinned(whole_number("max_points", max_points, 2), has_origin)
        super().__init__(request, [(name, dtype) for name, dtype, _ in columns], Needs())

    def table(self, problems: Problems, data: Data) -> Table:
        terms = list(self.terms.values())
        if self.thresholds is None:
            slots, columns = tabulate(problems, terms, self.keep)
        else:
            slots, columns = tabulate_at(problems, self.thresholds, terms, self.keep)
        if self.has_origin and len(slots):
            first = np.append(0, np.flatnonzero(slots[1:] != slots[:-1]) + 1)
            # A rate that is null along the curve is null at its origin too.
            origins = [slots[first], math.inf, *(rate[first] * 0 for rate in columns[1:])]
            slots, *columns = map(np.insert, [slots, *columns], [first] * len(origins), origins)
        return slots, dict(zip(self.terms, columns, strict=True))


def roc_curve(request: Request, max_points: int | None) -> Curve:
    s = request.binary.sweep()
    rates = [("fpr", pl.Float64, counts.fpr.on(s)), ("tpr", pl.Float64, counts.recall.on(s))]
    return Curve(request, rates, max_points, has_origin=True)


def pr_curve(request: Request, max_points: int | None) -> Curve:
    s = request.binary.sweep()
    precision = counts.precision.on(s)
    # Scores with no positive keep the recall of the last one that had some, and so its precision.
    at_same_recall = s.tp / (s.tp + best_behind(s.fp.filter(s.pos > 0)))
    terms = {
        "recall": counts.recall.on(s),
        "precision": precision,
        "interpolated_precision": best_ahead(precision).clip(at_same_recall.fill_null(0)),
        "baseline": counts.prevalence.on(s).max(),
    }
    return Curve(request, [(name, pl.Float64, term) for name, term in terms.items()], max_points)


def sweep_curve(
    request: Request,
    metrics: Mapping[str, Metric],
    thresholds: Iterable[float] | float | None,
    max_points: int | None,
) -> Curve:
    require_counts("sweep", metrics)
    s = request.binary.sweep()
    columns = [
        (name, dtype, m.in_range(m.on(s))) for name, dtype, m in with_cells(request, metrics)
    ]
    if thresholds is None:
        return Curve(request, columns, max_points)
    given = thresholds if isinstance(thresholds, Iterable) else [thresholds]
    falling = sorted({number("Each of thresholds", t) for t in given}, reverse=True)
    if not falling:
        raise EvalError("thresholds is empty. Leave it out to get every distinct score.")
    return Curve(request, columns, max_points, thresholds=falling)


def with_cells(request: Request, metrics: Mapping[str, Metric]) -> list[tuple[str, Any, Metric]]:
    """The columns of the four cells, and then of those metrics that do not repeat one."""
    cells = [(name, getattr(counts, name)) for name in CELL_NAMES]
    others = [(name, m) for name, m in metrics.items() if not (is_cell(m) and name == m.name)]
    return [(n, cell_dtype(request) if is_cell(m) else pl.Float64, m) for n, m in cells + others]


def _thinned(max_points: int, has_origin: bool) -> Term:
    """Both ends, and points at even steps along the ROC, so that steep stretches keep theirs."""
    s = Binary().sweep()
    steps = max_points - 1

    def step(tp: Term, fp: Term) -> Term:
        tpr, fpr = tp / s.positives, fp / s.negatives
        return steps_reached((tpr.fill_null(fpr) + fpr.fill_null(tpr)) / 2, steps).clip(
            0, steps - 1
        )

    is_short = (s.threshold == s.threshold).sum() <= max_points - has_origin
    is_end = s.threshold == s.threshold.min()
    is_end = is_end if has_origin else is_end | (s.threshold == s.threshold.max())
    return is_short | is_end | (step(s.tp, s.fp) > step(s.tp - s.pos, s.fp - s.neg))
