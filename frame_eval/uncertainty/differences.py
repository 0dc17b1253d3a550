"""A model's difference from the baseline on the same rows: its interval and its p-value."""

from frame_eval.formula.classes import View, each, of_baseline, per_unit
from frame_eval.formula.columns import LABEL
from frame_eval.formula.term import NORMAL, NULL, ONE, Term, apply, at_own_score, where
from frame_eval.metrics.registry import Metric
from frame_eval.request.request import Request
from frame_eval.uncertainty.intervals import with_width
from frame_eval.uncertainty.methods import Method, paired_method
from frame_eval.uncertainty.options import Uncertainty
from frame_eval.uncertainty.resampling import resampled, reweighted


def paired(
    metric: Metric, diff: Term, request: Request, options: Uncertainty
) -> tuple[Term, Term, Term]:
    match paired_method(metric, request, options):
        case Method.DELONG:
            variance = _paired_delong_variance(metric, request)
            low, high = diff - options.z * variance.sqrt(), diff + options.z * variance.sqrt()
        case Method.BOOTSTRAP:
            value = reweighted(metric, request)
            low, high, variance = resampled(value - of_baseline(value), options)
        case _:
            return NULL, NULL, NULL
    low, high = with_width(low, high)
    p_value = apply("t_tail", diff / variance.sqrt(), NORMAL).filter(low < high)
    # Without an interval there is no test, except that models which never differ are equal.
    return low, high, where((diff == 0) & (variance == 0), 1, p_value)


def _paired_delong_variance(metric: Metric, request: Request) -> Term:
    assert metric.slopes is not None
    up, down = map(at_own_score, metric.slopes(request.binary.sweep()))
    own, label, rows = (
        per_unit(term, View.OWN, by_class=True) for term in (where(LABEL, up, down), LABEL, ONE)
    )
    change, class_size = (
        (own - of_baseline(own)) / rows,
        where(label > 0, label.sum(), (rows - label).sum()),
    )
    variance = (rows * change * change * class_size / (class_size - 1)).sum()
    is_defined = (label.sum() > 1) & ((rows - label).sum() > 1)
    return each(where(variance < 1e-30, 0, variance).filter(is_defined), View.UNITS)
