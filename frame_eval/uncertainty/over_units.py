"""`per=`: a value's mean over queries, users, folds or seeds, and Student's t over those units."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from frame_eval.formula.classes import Binarization, of_baseline, per_value
from frame_eval.formula.term import Operand, Term, apply, is_not_null, where
from frame_eval.metrics.registry import Metric
from frame_eval.request.request import Request
from frame_eval.uncertainty.estimates import Interval, symmetric, with_width
from frame_eval.uncertainty.influence import over_classes, t_quantile

# Values that differ by less than this share of their size differ only by rounding.
_ROUNDING = 1e-14


@dataclass(frozen=True, eq=False)
class OverUnits:
    """A value's count, mean and variance over the units where it is defined, as class terms."""

    count: Term
    mean: Term
    variance: Term
    variance_of_mean: Term

    @classmethod
    def of(cls, value: Term, request: Request) -> Self:
        """`value` is a term over classes."""
        return cls._of_column(_in_each_unit(value, request), request)

    @classmethod
    def paired(cls, value: Term, request: Request) -> tuple[Self, Self, Self]:
        """The baseline, the model and their difference, over the units where both are defined."""
        new = _in_each_unit(value, request)
        old, has_both = of_baseline(new), is_not_null(new - of_baseline(new))
        diff = where((new - old).abs() <= _ROUNDING * old.abs(), 0, new - old)
        before, after = (cls._of_column(side.filter(has_both), request) for side in (old, new))
        return before, after, cls._of_column(diff, request)

    @classmethod
    def _of_column(cls, values: Term, request: Request) -> Self:
        count, mean = is_not_null(values).sum(), values.mean()
        variance = (((values - mean) ** 2).sum() / (count - 1)).filter(count > 1)
        variance = where(variance <= (_ROUNDING * mean) ** 2, 0, variance)
        count, mean, variance = (
            over_classes(request, term, Binarization.PER) for term in (count, mean, variance)
        )
        if request.folds is None:
            return cls(count, mean, variance, variance / count)
        # Folds share training rows, so their values are correlated (Nadeau and Bengio).
        return cls(count, mean, variance, variance * (1 / count + _test_to_train_ratio(request)))

    def map(self, change: Callable[[Term], Term]) -> Self:
        return type(self)(*map(change, vars(self).values()))

    def interval(self, metric: Metric, confidence: float) -> Interval:
        low, high = t_ends(self.mean, self.variance_of_mean, self.count - 1, confidence)
        return with_width(metric.in_range(low), metric.in_range(high))

    def welch_dof(self, other: Self) -> Term:
        """Welch's degrees of freedom for the difference from another mean."""
        share = self.variance_of_mean / (self.variance_of_mean + other.variance_of_mean)
        return 1 / (share**2 / (self.count - 1) + (1 - share) ** 2 / (other.count - 1))


def count_units(request: Request, units: Binarization = Binarization.PER) -> Term:
    return over_classes(request, (per_value(request.row_count()) > 0).sum(), units)


def _test_to_train_ratio(request: Request) -> Operand:
    if request.folds and (share := request.folds.test_share):
        return share / (1 - share)
    folds = units = count_units(request)
    if request.repeat is not None:
        folds = count_units(request, Binarization.FOLDS)
        # If no fold's name recurs, the folds were numbered on through the repeats.
        folds = where(folds == units, units / count_units(request, Binarization.REPEATS), folds)
    return 1 / (folds - 1)


def _in_each_unit(value: Term, request: Request) -> Term:
    """The value in each unit. An empty unit is masked, because its totals are 0 and not null."""
    return per_value(value).filter(per_value(request.row_count()) > 0)


def t_ends(centre: Term, variance_of_mean: Term, dof: Term, confidence: float) -> Interval:
    return symmetric(centre, t_quantile(confidence, dof.filter(dof > 0)) * variance_of_mean.sqrt())


def t_test(
    diff: Term, variance_of_mean: Term, dof: Term, metric: Metric, confidence: float
) -> tuple[Term, Term, Term]:
    """A difference's interval, and its p-value."""
    span, (low, high) = metric.upper - metric.lower, t_ends(diff, variance_of_mean, dof, confidence)
    return with_p_value(diff, (low.clip(-span), high.clip(upper_bound=span)), variance_of_mean, dof)


def with_p_value(diff: Term, ends: Interval, variance: Term, dof: Term) -> tuple[Term, Term, Term]:
    """Add the t-test's p-value to a difference's interval."""
    low, high = with_width(*ends)
    p_value = apply("t_tail", diff / variance.sqrt(), dof).filter(low < high)
    # Without an interval there is no test, except that values which never differ are equal.
    return low, high, where((diff == 0) & (variance == 0), 1, p_value)
