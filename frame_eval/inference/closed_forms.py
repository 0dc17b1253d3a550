"""Which metrics have uncertainty in closed form, and the terms that give it."""

from frame_eval.formula.classes import each
from frame_eval.formula.term import Term, where
from frame_eval.inference.bootstrap import rows_are_independent
from frame_eval.metrics.averaging import averaged, is_whole
from frame_eval.metrics.registry import Metric
from frame_eval.request.request import Request


def trials_of(metric: Metric, request: Request) -> Term | None:
    """The denominator of a metric that is a plain proportion of rows."""
    is_plain = request.average is None or is_whole(metric, request.classes, request.average)
    if not (metric.proportion and is_plain and rows_are_independent(request)):
        return None
    term = averaged(metric, request.classes, request.average)
    return each(term.args[0].args[1]) if term.op == "each" else term.args[1]


def variance_of(metric: Metric, request: Request) -> Term | None:
    if metric.variance is None or request.average is not None or not rows_are_independent(request):
        return None
    return each(metric.variance(request.binary.sweep()))


def wilson(share: Term, trials: Term, z: float) -> tuple[Term, Term]:
    centre = share + z * z / (2 * trials)
    reach = z * (share * (1 - share) / trials + z * z / (4 * trials * trials)).sqrt()
    scale = 1 + z * z / trials
    return where(share == 0, 0, (centre - reach) / scale), where(
        share == 1, 1, (centre + reach) / scale
    )
