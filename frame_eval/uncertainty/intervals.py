"""The entry points: a metric's interval, and the paired comparison of a model with a baseline."""

from dataclasses import replace

from frame_eval.formula.classes import of_baseline
from frame_eval.formula.operations import NORMAL
from frame_eval.formula.term import NULL, Term, apply, as_term, is_not_null, where, zero_like
from frame_eval.metrics.averaging import averaged, is_whole, trials_of
from frame_eval.metrics.registry import Metric
from frame_eval.request.request import Request
from frame_eval.uncertainty.amounts import AmountInterval
from frame_eval.uncertainty.averages import AverageInterval
from frame_eval.uncertainty.counts import CellsInterval, SamplesInterval, WholeProblemInterval
from frame_eval.uncertainty.estimates import Estimate, Interval, symmetric, wilson, with_width
from frame_eval.uncertainty.influence import t_quantile
from frame_eval.uncertainty.methods import Method, interval_method, paired_method
from frame_eval.uncertainty.options import Uncertainty
from frame_eval.uncertainty.over_units import OverUnits, with_p_value
from frame_eval.uncertainty.probability import EceInterval, MeanInterval, MeanIntervalFromSums
from frame_eval.uncertainty.ranking import ApInterval, AucInterval, EerInterval, KsInterval
from frame_eval.uncertainty.resampling import resampled, reweighted

_ESTIMATES: dict[Method, type[Estimate]] = {
    Method.CELLS: CellsInterval,
    Method.AUC: AucInterval,
    Method.DELONG: AucInterval,
    Method.AP: ApInterval,
    Method.KS: KsInterval,
    Method.EER: EerInterval,
    Method.ECE: EceInterval,
    Method.MEAN: MeanInterval,
    Method.WHOLE: WholeProblemInterval,
    Method.AVERAGE: AverageInterval,
    Method.SAMPLES: SamplesInterval,
    Method.AMOUNTS: AmountInterval,
}


def interval(
    metric: Metric, request: Request, options: Uncertainty, *, from_sums: bool = False
) -> Interval:
    """A metric's confidence interval. With `from_sums`, a mean's uses plain sums if possible."""
    value = metric.in_range(averaged(metric, request.classes, request.average))
    match interval_method(metric, request, options):
        case Method.NONE:
            return NULL, NULL
        case Method.T:
            return OverUnits.of(value, request).interval(metric, options.confidence)
        case Method.BOOTSTRAP:
            low, high, _ = resampled(reweighted(metric, request), options)
        case Method.WILSON:
            trials = trials_of(metric, request.classes, request.average)
            low, high = wilson(value, trials, options.z)
        case Method.DELONG:
            low, high = AucInterval(metric, request, options).delong()
        case _:
            estimator = estimate(metric, request, options)
            are_independent = request.cluster is None and request.average is None
            if from_sums and are_independent and type(estimator) is MeanInterval:
                estimator = MeanIntervalFromSums(estimator.metric, request, options)
            low, high = estimator.ends()
            if metric.rescales is not None:
                low, high = (metric.lower + range_ratio(metric) * end for end in (low, high))
            low, high = low.clip(upper_bound=value), high.clip(lower_bound=value)
    return with_width(*(metric.in_range(end).filter(is_not_null(value)) for end in (low, high)))


def estimate(metric: Metric, request: Request, options: Uncertainty) -> Estimate:
    """The metric's interval method. A metric that rescales another uses that one's."""
    method = interval_method(metric, request, options)
    if method is Method.WILSON:
        method = Method.CELLS if request.average is None else Method.WHOLE
    if metric.macro_of is not None and is_whole(metric, request.classes, request.average):
        every_class = replace(request.layout, only=None)
        metric, request = metric.macro_of, replace(request, average="macro", layout=every_class)
    return _ESTIMATES[method](metric.rescales or metric, request, options)


def range_ratio(metric: Metric) -> float:
    """How many times wider the metric's range is than that of its estimate."""
    return 1 if metric.rescales is None else metric.upper - metric.lower


def paired(
    metric: Metric, diff: Term, request: Request, options: Uncertainty
) -> tuple[Term, Term, Term]:
    """The lower bound, upper bound and p-value of a difference on the same rows."""
    method, dof = paired_method(metric, request, options), NORMAL + zero_like(diff)
    if method is Method.NONE:
        return NULL, NULL, NULL
    if method is Method.MCNEMAR:
        return _mcnemar(metric, diff, request, options)
    if method is Method.BOOTSTRAP:
        value = reweighted(metric, request)
        low, high, variance = resampled(value - of_baseline(value), options)
    else:
        estimator = estimate(metric, request, options)
        sandwich = estimator.sandwich(is_paired=True)
        variance, quantile = (
            where(sandwich.variance < 1e-30, 0, sandwich.variance),
            as_term(options.z),
        )
        if method is Method.DELTA:
            variance, dof = estimator.paired_variance(variance), estimator.dof(sandwich)
            quantile = t_quantile(options.confidence, dof)
        variance *= range_ratio(metric) ** 2
        low, high = symmetric(diff, quantile * variance.sqrt())
    if method is Method.DELTA:
        span = metric.upper - metric.lower
        low, high = low.clip(-span), high.clip(upper_bound=span)
    return with_p_value(diff, (low, high), variance, dof)


def _mcnemar(
    metric: Metric, diff: Term, request: Request, options: Uncertainty
) -> tuple[Term, Term, Term]:
    """McNemar's exact test on the discordant rows, with Bonett and Price's interval."""
    n = trials_of(metric, request.classes, request.average)
    # A row's influence on the difference is (its own difference - diff) / n.
    squares = estimate(metric, request, options).sandwich(is_paired=True).uncorrected
    lead, discordant = ((x + 0.5).floor() for x in (n * diff, n * n * squares + n * diff * diff))
    p_value = apply("sign_test", (discordant + lead) / 2, (discordant - lead) / 2).filter(n > 0)
    half_width = options.z * (discordant + 2 - lead * lead / (n + 2)).sqrt()
    low = ((lead - half_width) / (n + 2)).clip(-1, diff)
    high = ((lead + half_width) / (n + 2)).clip(diff, 1)
    # The interval contains 0 exactly when the test finds no difference.
    differs = p_value < 1 - options.confidence
    low = where(differs & (lead > 0), low.clip(0), low.clip(upper_bound=0))
    return low, where(differs & (lead < 0), high.clip(upper_bound=0), high.clip(0)), p_value
