"""A level's difference from its reference, and its ratio to it: their intervals and the test."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from frame_eval.formula.classes import Binarization, per_class, per_group
from frame_eval.formula.levels import of_level, of_reference, of_rest, with_reference
from frame_eval.formula.term import NULL, Operand, Term, is_not_null, least
from frame_eval.metrics.registry import Metric
from frame_eval.request.request import Request
from frame_eval.uncertainty import mover
from frame_eval.uncertainty.influence import Units
from frame_eval.uncertainty.intervals import estimate, interval
from frame_eval.uncertainty.methods import Method, interval_method
from frame_eval.uncertainty.mover import Side
from frame_eval.uncertainty.options import Uncertainty
from frame_eval.uncertainty.over_units import OverUnits, t_ends, t_test
from frame_eval.uncertainty.wilson import with_width

# These have no influence for each cluster.
_WITHOUT_INFLUENCE = (Method.NONE, Method.BOOTSTRAP, Method.KS, Method.EER, Method.ECE)


class Contrast(NamedTuple):
    """Terms of the levels, named as the result's columns."""

    value: Term
    reference_value: Term
    diff: Term
    diff_low: Term
    diff_high: Term
    ratio: Term
    ratio_low: Term
    ratio_high: Term
    p_value: Term


def on_reference(request: Request) -> Callable[[Term], Term]:
    return of_rest if request.across.reference is None else of_reference


def side_of(metric: Metric, value: Term, request: Request, options: Uncertainty) -> Side:
    """A metric's value and interval, as terms over classes. With no row it has no value."""
    return Side(value.filter(request.row_count() > 0), *interval(metric, request, options))


def contrast(metric: Metric, value: Term, request: Request, options: Uncertainty) -> Contrast:
    if request.per is not None:
        return _welch(metric, OverUnits.of(value, request), options.confidence)
    side = side_of(metric, value, request, options)
    ends = interval(metric, request, options, from_sums=request.across.reference is None)
    own, other = side.map(of_level), Side(side.value, *ends).map(on_reference(request))
    alike = correlation(metric, request, options, with_reference, of_level, of_reference)
    low, high = mover.difference_ends(own, other, alike)
    span, ratio = metric.upper - metric.lower, own.value / other.value
    ratios = [end.filter(is_not_null(ratio)) for end in mover.ratio_ends(own, other, alike)]
    return Contrast(
        own.value,
        other.value,
        own.value - other.value,
        low.clip(-span),
        high.clip(upper_bound=span),
        *((NULL, NULL, NULL) if metric.lower < 0 else (ratio, ratios[0], ratios[1])),
        mover.p_value(own, other, options.z, alike),
    )


def _welch(metric: Metric, units: OverUnits, confidence: float) -> Contrast:
    """Welch's test of two means over units. At its quantile, MOVER gives Fieller's ratio."""
    own, other = units.map(of_level), units.map(of_reference)
    diff, dof = own.mean - other.mean, own.welch_dof(other)
    low, high, p_value = t_test(
        diff, own.squared_error + other.squared_error, dof, metric, confidence
    )
    top, bottom = (
        Side(u.mean, *t_ends(u.mean, u.squared_error, dof, confidence)) for u in (own, other)
    )
    ratio = own.mean / other.mean if metric.lower >= 0 else NULL
    ends = with_width(*(end.filter(is_not_null(ratio)) for end in mover.ratio_ends(top, bottom)))
    return Contrast(own.mean, other.mean, diff, low, high, ratio, *ends, p_value)


def contrast_method(metric: Metric, request: Request, options: Uncertainty) -> str | None:
    method = interval_method(metric, request, options)
    return {Method.NONE: None, Method.BOOTSTRAP: "bootstrap", Method.T: "t"}.get(method, "mover")


def correlation(
    metric: Metric,
    request: Request,
    options: Uncertainty,
    shared: Callable[[Term], Term],
    *sides: Callable[[Term], Term],
) -> Operand:
    """How far the two `sides` err together, through the clusters that have rows in both."""
    options = replace(options, is_classic=False)
    if request.cluster is None or interval_method(metric, request, options) in _WITHOUT_INFLUENCE:
        return 0
    own = estimate(metric, request, options)
    moves = Units(request, own.binarization, False).gather(own.influence(own.smooth_value()))
    squares = (per_class if request.average is None else per_group)(
        (moves * moves).sum(), Binarization.UNITS
    )
    # Where all clusters have the same value, their influence is rounding error, and has no sign.
    squares = squares.filter(squares > 1e-24 * (own.value * own.value).clip(1))
    one, other = (side(squares).sqrt() for side in sides)
    found = (shared(moves) / one / other).clip(-1, 1)
    # From few clusters it is found only roughly, and too high a one narrows the interval much. So
    # it is lowered, by a constant that was set by simulation.
    clusters = 1 + least(*(side(own.spread().dof) for side in sides))
    variance_floor = (6 * (1 - found) / clusters).clip(0, 1)
    return (found - variance_floor * found.clip(0)).fill_null(0)
