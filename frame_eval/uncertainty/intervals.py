"""A metric's interval."""

from dataclasses import replace

from frame_eval.formula.term import NULL, is_not_null
from frame_eval.metrics.averaging import averaged, is_whole, trials_of
from frame_eval.metrics.registry import Metric
from frame_eval.request.request import Request
from frame_eval.uncertainty.averages import AverageInterval
from frame_eval.uncertainty.counts import CellsInterval, SamplesInterval, WholeProblemInterval
from frame_eval.uncertainty.estimates import Estimate
from frame_eval.uncertainty.methods import Method, interval_method
from frame_eval.uncertainty.options import Uncertainty
from frame_eval.uncertainty.over_units import OverUnits
from frame_eval.uncertainty.probability import EceInterval, MeanInterval, MeanIntervalFromSums
from frame_eval.uncertainty.ranking import (
    AucInterval,
    AveragePrecisionInterval,
    EerInterval,
    KsInterval,
)
from frame_eval.uncertainty.resampling import resampled, reweighted
from frame_eval.uncertainty.wilson import Interval, wilson, with_width

_ESTIMATES: dict[Method, type[Estimate]] = {
    Method.CELLS: CellsInterval,
    Method.AUC: AucInterval,
    Method.DELONG: AucInterval,
    Method.AP: AveragePrecisionInterval,
    Method.KS: KsInterval,
    Method.EER: EerInterval,
    Method.ECE: EceInterval,
    Method.MEAN: MeanInterval,
    Method.WHOLE: WholeProblemInterval,
    Method.AVERAGE: AverageInterval,
    Method.SAMPLES: SamplesInterval,
}


def interval(
    metric: Metric, request: Request, options: Uncertainty, *, from_sums: bool = False
) -> Interval:
    """With `from_sums`, a mean's interval is made of plain sums, where it can be."""
    value = metric.in_range(averaged(metric, request.classes, request.average))
    match interval_method(metric, request, options):
        case Method.NONE:
            return NULL, NULL
        case Method.T:
            return OverUnits.of(value, request).interval(metric, options.confidence)
        case Method.BOOTSTRAP:
            low, high, _ = resampled(reweighted(metric, request), options)
        case Method.WILSON:
            low, high = wilson(
                value, trials_of(metric, request.classes, request.average), options.z
            )
        case Method.DELONG:
            low, high = AucInterval(metric, request, options).delong()
        case _:
            own = estimate(metric, request, options)
            is_alone = request.cluster is None and request.average is None
            if from_sums and is_alone and type(own) is MeanInterval:
                own = MeanIntervalFromSums(own.metric, request, options)
            low, high = own.ends()
            if metric.rescales is not None:
                low, high = (metric.lower + stretch(metric) * end for end in (low, high))
            low, high = low.clip(upper_bound=value), high.clip(lower_bound=value)
    return with_width(*(metric.in_range(end).filter(is_not_null(value)) for end in (low, high)))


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
