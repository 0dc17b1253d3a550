"""A metric's interval."""

from frame_eval.formula.classes import each
from frame_eval.formula.term import NULL, Term, defined, where
from frame_eval.metrics.averaging import averaged, trials_of
from frame_eval.metrics.registry import Metric
from frame_eval.request.request import Request
from frame_eval.uncertainty.methods import Method, interval_method
from frame_eval.uncertainty.options import Uncertainty
from frame_eval.uncertainty.resampling import resampled, reweighted

Ends = tuple[Term, Term]


def interval(metric: Metric, request: Request, options: Uncertainty) -> Ends:
    value = averaged(metric, request.classes, request.average)
    match interval_method(metric, request, options):
        case Method.WILSON:
            ends = wilson(value, trials_of(metric, request.classes, request.average), options.z)
        case Method.DELONG:
            reach = options.z * delong_variance(metric, request).sqrt()
            ends = value - reach, value + reach
        case Method.BOOTSTRAP:
            ends = resampled(reweighted(metric, request), options)[:2]
        case _:
            return NULL, NULL
    low, high = (metric.in_range(end).filter(defined(value)) for end in ends)
    return with_width(low, high)


def with_width(low: Term, high: Term) -> Ends:
    """An interval with no width beyond rounding would claim certainty, so it is null."""
    has_width = (low < high) & ~(high - low < 1e-12 * high.abs())
    return low.filter(has_width), high.filter(has_width)


def wilson(share: Term, trials: Term, z: float) -> Ends:
    centre = share + z * z / (2 * trials)
    reach = z * (share * (1 - share) / trials + z * z / (4 * trials * trials)).sqrt()
    scale = 1 + z * z / trials
    low, high = (centre - reach) / scale, (centre + reach) / scale
    return where(share == 0, 0, low), where(share == 1, 1, high)


def delong_variance(metric: Metric, request: Request) -> Term:
    assert metric.slopes is not None
    s = request.binary.sweep()
    of_positives, of_negatives = (
        (count * (slope * slope)).sum() * count.sum() / (count.sum() - 1)
        for count, slope in zip((s.pos, s.neg), metric.slopes(s), strict=True)
    )
    return each(of_positives + of_negatives)
