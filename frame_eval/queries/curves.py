"""`sweep`, `roc` and `pr`: a row for each threshold."""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from frame_eval.errors import EvalError, number, whole_number
from frame_eval.formula.binary import CELL_NAMES, Binary, Cells
from frame_eval.formula.bins import steps_reached
from frame_eval.formula.term import Term, best_ahead, best_behind, defined
from frame_eval.metrics import counts
from frame_eval.metrics.averaging import is_cell
from frame_eval.metrics.registry import Metric
from frame_eval.queries.measures import require_counts
from frame_eval.queries.query import Output, Query, cell_dtype
from frame_eval.queries.shapes import PerThreshold
from frame_eval.request.request import Request


def roc_curve(request: Request, max_points: int | None) -> Query:
    def point(cells: Cells) -> dict[str, Term]:
        rates = {"fpr": counts.fpr.on(cells), "tpr": counts.recall.on(cells)}
        return {"threshold": cells.threshold, **rates}

    s = request.binary.sweep()
    shape = PerThreshold(_thinned(max_points, has_origin=True), origin=point(s.flagging_nothing()))
    return Query(request, shape, _floats(point(s)), every_class=False)


def pr_curve(request: Request, max_points: int | None) -> Query:
    s = request.binary.sweep()
    precision = counts.precision.on(s)
    # Scores with no positive keep the recall of the last one that had some, and so its precision.
    at_same_recall = s.tp / (s.tp + best_behind(s.fp.filter(s.pos > 0)))
    terms = {
        "threshold": s.threshold,
        "recall": counts.recall.on(s),
        "precision": precision,
        "interpolated_precision": best_ahead(precision).clip(at_same_recall.fill_null(0)),
        "baseline": counts.prevalence.on(s).max(),
    }
    return Query(request, PerThreshold(_thinned(max_points)), _floats(terms), every_class=False)


def sweep_curve(
    request: Request,
    metrics: Mapping[str, Metric],
    thresholds: Iterable[float] | float | None,
    max_points: int | None,
) -> Query:
    require_counts("sweep", metrics)
    shape = PerThreshold(_thinned(max_points), None if thresholds is None else _falling(thresholds))
    outputs = at_threshold(request, request.binary.sweep(), metrics)
    return Query(request, shape, outputs, every_class=thresholds is not None)


def at_threshold(request: Request, cells: Cells, metrics: Mapping[str, Metric]) -> list[Output]:
    """The threshold, the four cells, and then those metrics that do not repeat a cell."""
    named = [(name, getattr(counts, name)) for name in CELL_NAMES]
    named += [(name, m) for name, m in metrics.items() if not (is_cell(m) and name == m.name)]
    outputs = [Output("threshold", pl.Float64, cells.threshold)]
    for name, metric in named:
        dtype = cell_dtype(request) if is_cell(metric) else pl.Float64
        outputs.append(Output(name, dtype, metric.in_range(metric.on(cells))))
    return outputs


def _floats(terms: Mapping[str, Term]) -> list[Output]:
    return [Output(name, pl.Float64, term) for name, term in terms.items()]


def _falling(thresholds: Iterable[float] | float) -> Sequence[float]:
    given = thresholds if isinstance(thresholds, Iterable) else [thresholds]
    falling = sorted({number("Each of thresholds", t) for t in given}, reverse=True)
    if not falling:
        raise EvalError("thresholds is empty. Leave it out to get every distinct score.")
    return falling


def _thinned(max_points: int | None, *, has_origin: bool = False) -> Term | None:
    """Both ends, and points at even steps along the ROC, so that steep stretches keep theirs."""
    if max_points is None:
        return None
    s, steps = Binary().sweep(), whole_number("max_points", max_points, 2) - 1

    def step(tp: Term, fp: Term) -> Term:
        tpr, fpr = tp / s.positives, fp / s.negatives
        return steps_reached((tpr.fill_null(fpr) + fpr.fill_null(tpr)) / 2, steps).clip(
            0, steps - 1
        )

    is_short = defined(s.threshold).sum() <= (steps if has_origin else steps + 1)
    is_end = s.threshold == s.threshold.min()
    is_end = is_end if has_origin else is_end | (s.threshold == s.threshold.max())
    return is_short | is_end | (step(s.tp, s.fp) > step(s.tp - s.pos, s.fp - s.neg))
