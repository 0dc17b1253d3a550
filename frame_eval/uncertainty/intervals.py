"""A metric's interval."""

from dataclasses import replace

from frame_eval.formula.term import NULL, defined
from frame_eval.metrics.averaging import averaged, is_whole, trials_of
from frame_eval.metrics.registry import Metric
from frame_eval.request.request import Request
from frame_eval.uncertainty.averages import OfAverage
from frame_eval.uncertainty.counts import OfCells, OfSamples, OfWholeProblem
from frame_eval.uncertainty.estimates import Estimate
from frame_eval.uncertainty.methods import Method, interval_method
from frame_eval.uncertainty.options import Uncertainty
from frame_eval.uncertainty.over_units import OverUnits
from frame_eval.uncertainty.probability import OfEce, OfMean, OfMeanFromSums
from frame_eval.uncertainty.ranking import OfAuc, OfAveragePrecision, OfEer, OfKs
from frame_eval.uncertainty.resampling import resampled, reweighted
from frame_eval.uncertainty.wilson import Ends, wilson, with_width

_ESTIMATES: dict[Method, type[Estimate]] = {
    Method.CELLS: OfCells,
    Method.AUC: OfAuc,
    Method.DELONG: OfAuc,
    Method.AP: OfAveragePrecision,
    Method.KS: OfKs,
    Method.EER: OfEer,
    Method.ECE: OfEce,
    Method.MEAN: OfMean,
    Method.WHOLE: OfWholeProblem,
    Method.AVERAGE: OfAverage,
    Method.SAMPLES: OfSamples,
}


def interval(
    metric: Metric, request: Request, options: Uncertainty, *, from_sums: bool = False
) -> Ends:
    """With `from_sums`, a mean's interval is made of plain sums, where it can be."""
    value = metric.in_range(averaged(metric, request.classes, request.average))
    match interval_method(metric, request, options):
        case Method.NONE:
            return NULL, NULL
        case Method.T:
            return OverUnits.of(value, request).interval(metric, options.level)
        case Method.BOOTSTRAP:
            low, high, _ = resampled(reweighted(metric, request), options)
        case Method.WILSON:
            low, high = wilson(
                value, trials_of(metric, request.classes, request.average), options.z
            )
        case Method.DELONG:
            low, high = OfAuc(metric, request, options).delong()
        case _:
            own = estimate(metric, request, options)
            is_alone = request.cluster is None and request.average is None
            if from_sums and is_alone and type(own) is OfMean:
                own = OfMeanFromSums(own.metric, request, options)
            low, high = own.ends()
            if metric.rescales is not None:
                low, high = (metric.lower + stretch(metric) * end for end in (low, high))
            low, high = low.clip(upper_bound=value), high.clip(lower_bound=value)
    return with_width(*(metric.in_range(end).filter(defined(value)) for end in (low, high)))


def estimate(metric: Metric, request: Request, options: Uncertainty) -> Estimate:
    """For a metric that rescales another, it is that one's."""
    method = interval_method(metric, request, options)
    if method is Method.WILSON:
        method = Method.CELLS if request.average is None else Method.WHOLE
    if metric.macro_of is not None and is_whole(metric, request.classes, request.average):
        every_class = replace(request.layout, only=None)
        metric, request = metric.macro_of, replace(request, average="macro", layout=every_class)
    return _ESTIMATES[method](metric.rescales or metric, request, options)


def stretch(metric: Metric) -> float:
    """How many times wider the metric's range is than that of its estimate."""
    return 1 if metric.rescales is None else metric.upper - metric.lower
