"""A model's difference from the baseline on the same rows: its interval and its p-value."""

from frame_eval.formula.classes import of_baseline
from frame_eval.formula.operations import NORMAL
from frame_eval.formula.term import NULL, Term, apply, where
from frame_eval.metrics.averaging import trials_of
from frame_eval.metrics.registry import Metric
from frame_eval.request.request import Request
from frame_eval.uncertainty.influence import t_quantile
from frame_eval.uncertainty.intervals import estimate, stretch
from frame_eval.uncertainty.methods import Method, paired_method
from frame_eval.uncertainty.options import Uncertainty
from frame_eval.uncertainty.resampling import resampled, reweighted
from frame_eval.uncertainty.wilson import with_width


def paired(
    metric: Metric, diff: Term, request: Request, options: Uncertainty
) -> tuple[Term, Term, Term]:
    method, dof = paired_method(metric, request, options), NORMAL + 0 * diff
    if method is Method.NONE:
        return NULL, NULL, NULL
    if method is Method.MCNEMAR:
        return _mcnemar(metric, diff, request, options)
    if method is Method.BOOTSTRAP:
        value = reweighted(metric, request)
        low, high, variance = resampled(value - of_baseline(value), options)
    else:
        own = estimate(metric, request, options)
        spread = own.spread(is_paired=True)
        variance = where(spread.variance < 1e-30, 0, spread.variance) * stretch(metric) ** 2
        half_width = options.z * variance.sqrt()
        if method is Method.DELTA:
            variance += (own.variance_floor() + of_baseline(own.variance_floor())) * stretch(
                metric
            ) ** 2
            dof = own.dof(spread)
            half_width = t_quantile(options.confidence, dof) * variance.sqrt()
        low, high = diff - half_width, diff + half_width
    if method is Method.DELTA:
        span = metric.upper - metric.lower
        low, high = low.clip(-span), high.clip(upper_bound=span)
    low, high = with_width(low, high)
    p_value = apply("t_tail", diff / variance.sqrt(), dof).filter(low < high)
    # Without an interval there is no test, except that models which never differ are equal.
    return low, high, where((diff == 0) & (variance == 0), 1, p_value)


def _mcnemar(
    metric: Metric, diff: Term, request: Request, options: Uncertainty
) -> tuple[Term, Term, Term]:
    """The exact test on the rows where the models differ, with Bonett and Price's interval."""
    n = trials_of(metric, request.classes, request.average)
    # A row's influence on the difference is (its own difference - diff) / n.
    squares = estimate(metric, request, options).spread(is_paired=True).uncorrected
    lead, differing = ((x + 0.5).floor() for x in (n * diff, n * n * squares + n * diff * diff))
    p_value = apply("sign_test", (differing + lead) / 2, (differing - lead) / 2).filter(n > 0)
    half_width = options.z * (differing + 2 - lead * lead / (n + 2)).sqrt()
    low, high = (
        ((lead - half_width) / (n + 2)).clip(-1, diff),
        ((lead + half_width) / (n + 2)).clip(diff, 1),
    )
    # The interval holds 0 just when the test finds no difference.
    differs = p_value < 1 - options.confidence
    low = where(differs & (lead > 0), low.clip(0), low.clip(upper_bound=0))
    return low, where(differs & (lead < 0), high.clip(upper_bound=0), high.clip(0)), p_value
