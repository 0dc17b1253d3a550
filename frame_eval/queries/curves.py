"""`sweep`, `roc` and `pr`: a row for each threshold."""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from frame_eval.checks.requirements import InputRequirements
from frame_eval.errors import EvalError, number, whole_number
from frame_eval.formula.binary import CELL_NAMES, Binary, Cells, Sweep
from frame_eval.formula.bins import steps_reached
from frame_eval.formula.term import Term, cum_max, is_not_null
from frame_eval.metrics import counts
from frame_eval.metrics.averaging import is_cell
from frame_eval.metrics.registry import Metric
from frame_eval.queries.measures import require_counts, require_labels, require_scale
from frame_eval.queries.query import Output, Query, cell_dtype, ends_of
from frame_eval.queries.shapes import PerThreshold
from frame_eval.request.request import Request
from frame_eval.uncertainty.amounts import amount_band
from frame_eval.uncertainty.counts import CellCounts, CellsOf
from frame_eval.uncertainty.estimates import with_width
from frame_eval.uncertainty.options import Uncertainty


def roc_curve(request: Request, max_points: int | None, ci: Uncertainty | None) -> Query:
    def point(cells_of: CellsOf) -> list[Output]:
        rates = _rates(request, cells_of, {"fpr": counts.fpr, "tpr": counts.recall}, ci)
        return [_threshold(cells_of(request.binary)), *rates]

    origin = {name: value for name, _, value in point(lambda p: p.sweep().flagging_nothing())}
    keep = _thinned(Binary().sweep(), max_points, has_origin=True)
    shape = PerThreshold(keep, origin=origin)  # type: ignore[arg-type]
    return Query(request, shape, point(lambda p: p.sweep().ranked), every_class=False)


def pr_curve(request: Request, max_points: int | None, ci: Uncertainty | None) -> Query:
    s = request.binary.sweep()
    # Scores with no positive keep the recall of the last one that had some, and so its precision.
    at_same_recall = s.tp / (s.tp + cum_max(s.fp.filter(s.pos > 0)))
    envelope = cum_max(counts.precision.on(s), reverse=True).clip(at_same_recall.fill_null(0))
    rates = {"recall": counts.recall, "precision": counts.precision}
    outputs = [
        _threshold(s),
        *_rates(request, Binary.sweep, rates, ci),
        Output("interpolated_precision", pl.Float64, envelope),
        Output("baseline", pl.Float64, counts.prevalence.on(s).max()),
    ]
    return Query(
        request, PerThreshold(_row_filter(request, max_points)), outputs, every_class=False
    )


def sweep_curve(
    request: Request,
    metrics: Mapping[str, Metric],
    thresholds: Iterable[float] | float | None,
    max_points: int | None,
    ci: Uncertainty | None,
) -> Query:
    require_counts("sweep", metrics)
    keep, outputs = _row_filter(request, max_points), []
    shape = PerThreshold(keep, None if thresholds is None else _descending(thresholds))
    for output in at_threshold(request, request.binary.sweep(), metrics):
        outputs.append(output)
        if ci is not None and output.name in metrics:
            counted = CellCounts.of(request.binary, is_classic=ci.is_classic)
            outputs += _band(output.name, metrics[output.name], counted, ci)
    requirements = InputRequirements(labels=False)
    return Query(request, shape, outputs, requirements, every_class=thresholds is not None)


def at_threshold(request: Request, cells: Cells, metrics: Mapping[str, Metric]) -> list[Output]:
    """The threshold, the four cells, and then those metrics that do not repeat a cell."""
    require_labels(request, metrics.values())
    named = [(name, getattr(counts, name)) for name in CELL_NAMES if request.layout.labels]
    named += [(name, m) for name, m in metrics.items() if not (is_cell(m) and name == m.name)]
    outputs = [_threshold(cells)]
    for name, metric in named:
        require_scale(request, metric)
        dtype = cell_dtype(request) if is_cell(metric) else pl.Float64
        outputs.append(Output(name, dtype, metric.in_range(metric.on(cells))))
    return outputs


def _threshold(cells: Cells) -> Output:
    return Output("threshold", pl.Float64, cells.scoring.own(cells.threshold))


def _rates(
    request: Request, cells_of: CellsOf, rates: Mapping[str, Metric], ci: Uncertainty | None
) -> list[Output]:
    outputs = []
    for name, rate in rates.items():
        outputs.append(Output(name, pl.Float64, rate.on(cells_of(request.binary))))
        if ci is not None:
            counted = CellCounts.of(request.binary, cells_of, is_classic=ci.is_classic)
            outputs += _band(name, rate, counted, ci)
    return outputs


def _band(name: str, metric: Metric, counted: CellCounts, ci: Uncertainty) -> list[Output]:
    if metric.amounts:
        return ends_of(name, with_width(*amount_band(metric, counted.binary, ci.confidence)))
    low, high = counted.band(metric, ci.z)
    return ends_of(name, (metric.in_range(low), metric.in_range(high)))


def _descending(thresholds: Iterable[float] | float) -> Sequence[float]:
    values = thresholds if isinstance(thresholds, Iterable) else [thresholds]
    descending = sorted({number("Each of thresholds", t) for t in values}, reverse=True)
    if not descending:
        raise EvalError("thresholds is empty. Leave it out to get every distinct score.")
    return descending


def _row_filter(request: Request, max_points: int | None) -> Term | None:
    """Which rows of the sweep to keep. The curve ends at the last retrieved score."""
    s = Binary(has_unretrieved=request.has_unretrieved).sweep()
    thinned = _thinned(s, max_points)
    if not request.has_unretrieved:
        return thinned
    return is_not_null(s.threshold) if thinned is None else is_not_null(s.threshold) & thinned


def _thinned(s: Sweep, max_points: int | None, *, has_origin: bool = False) -> Term | None:
    """Keep both ends, and points evenly spaced along the ROC, so steep parts keep their detail."""
    if max_points is None:
        return None
    steps = whole_number("max_points", max_points, 2) - 1
    # A curve that stops short of the unretrieved rows spreads its points over what it reaches.
    positives, negatives = (s.positives, s.negatives) if s is s.ranked else (s.tp.max(), s.fp.max())

    def step(tp: Term, fp: Term) -> Term:
        tpr, fpr = tp / positives, fp / negatives
        progress = (tpr.fill_null(fpr) + fpr.fill_null(tpr)) / 2
        return steps_reached(progress, steps).clip(0, steps - 1)

    is_short = is_not_null(s.tp).sum() <= (steps if has_origin else steps + 1)
    if has_origin:  # the ROC's last point may be that of the unretrieved rows, with no threshold
        is_end = s.passed == 0
    else:
        is_end = (s.threshold == s.threshold.min()) | (s.threshold == s.threshold.max())
    return is_short | is_end | (step(s.tp, s.fp) > step(s.tp - s.pos, s.fp - s.neg))
