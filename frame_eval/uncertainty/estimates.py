"""The base class of the interval methods, and Wilson's interval, which most of them use."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from frame_eval.formula.binary import Binary, effective_size
from frame_eval.formula.classes import Binarization, of_baseline
from frame_eval.formula.term import ONE, Operand, Term, as_term, where, zero_like
from frame_eval.metrics.averaging import averaged
from frame_eval.metrics.registry import Metric
from frame_eval.request.request import Request
from frame_eval.uncertainty.influence import (
    Influence,
    SandwichVariance,
    Units,
    influence_on,
    over_classes,
    t_quantile,
)
from frame_eval.uncertainty.options import Uncertainty

Interval = tuple[Term, Term]


def wilson(share: Term, trials: Term, quantile: Operand) -> Interval:
    """Wilson's score interval for a proportion. `trials` may be an effective sample size."""
    k = quantile * quantile / trials  # the z² / n of the textbook formula
    centre, half_width = share + k / 2, (k * (share * (1 - share) + k / 4)).sqrt()
    low, high = (centre - half_width) / (1 + k), (centre + half_width) / (1 + k)
    return where(share == 0, zero_like(k), low), where(share == 1, 1 + zero_like(k), high)


def outer_wilson(lowered: Term, raised: Term, trials: Term, quantile: Operand) -> Interval:
    """Wilson's lower bound for one proportion, and its upper bound for another."""
    return wilson(lowered, trials, quantile)[0], wilson(raised, trials, quantile)[1]


def symmetric(centre: Term, half_width: Term) -> Interval:
    return centre - half_width, centre + half_width


def trials_for(share: Term, variance: Term, rows: Term, at_most: Term, prior: float = 0.5) -> Term:
    """The effective sample size at which a proportion has this variance (Korn and Graubard).

    A small sample can have a variance near 0 by chance, so a pseudo-count of `prior` shrinks the
    result toward `at_most`.
    """
    return (share * (1 - share) + prior / rows) / (variance + prior / (rows * at_most))


def with_width(low: Term, high: Term) -> Interval:
    """Make a zero-width interval null, since it would claim certainty."""
    has_width = (low < high) & ~(high - low < 1e-12 * high.abs())
    return low.filter(has_width), high.filter(has_width)


@dataclass(eq=False)
class Estimate(ABC):
    """An interval method, applied to one metric. Subclasses' constants were set by simulation."""

    metric: Metric
    request: Request
    options: Uncertainty

    @abstractmethod
    def ends(self) -> Interval: ...

    def denominators(self) -> list[Influence]:
        """The totals that the value divides by. A unit's share of one is its leverage."""
        total, request = self.binary.raw.total(ONE), self.request
        rows = self.of_problem(total) if request.average is None else request.over_rows(total)
        return [self.influence(rows)]

    def variance_floor(self) -> Term:
        """Each model's part of a difference's least variance, since rows can agree by chance."""
        return as_term(0)

    def paired_variance(self, variance: Term) -> Term:
        """The variance for a test, given the sandwich variance of the difference."""
        return variance.clip(self.variance_floor() + of_baseline(self.variance_floor()))

    def dof(self, sandwich: SandwichVariance) -> Term:
        """The degrees of freedom of a test."""
        return sandwich.dof

    @cached_property
    def value(self) -> Term:
        return averaged(self.metric, self.request.classes, self.request.average)

    @property
    def binary(self) -> Binary:
        return self.request.binary

    @property
    def binarization(self) -> Binarization:
        """The binarization in which the metric's problems have a case for every example."""
        return Binarization.ONE_VS_REST if self.request.average is None else Binarization.MICRO

    def sandwich(self, *, is_paired: bool = False) -> SandwichVariance:
        units = Units(self.request, self.binarization, is_paired)
        return SandwichVariance(units, self.influence(self.smooth_value()), self.denominators())

    def smooth_value(self) -> Term:
        """The value, in the form that is differentiated."""
        return self.value

    def influence(self, value: Term) -> Influence:
        return influence_on(value, self.metric, self.binary)

    def quantile(self, sandwich: SandwichVariance) -> Operand:
        if self.request.cluster is None:
            return self.options.z
        return t_quantile(self.options.confidence, sandwich.dof)

    def of_problem(self, term: Term) -> Term:
        """Lift a binary problem's term to a term over classes."""
        return over_classes(self.request, term, self.binarization)

    def of_both_classes(self) -> list[Influence]:
        return [self.influence(self.of_problem(total)) for total in self.binary.raw.class_totals()]

    def size(self, total: Callable[[Binary], Term]) -> Term:
        """The effective sample size of a total, which is a term over classes."""
        if not self.binary.is_sampled:
            return total(self.binary.raw)
        return effective_size(total(self.binary.raw), total(self.binary.squares))

    @property
    def class_sizes(self) -> tuple[Term, Term]:
        """The effective numbers of positives and of negatives."""
        return (
            self.size(lambda p: self.of_problem(p.class_totals()[0])),
            self.size(lambda p: self.of_problem(p.class_totals()[1])),
        )

    @property
    def rows(self) -> Term:
        return self.size(lambda p: self.request.over_rows(p.total(ONE)))

    def to_unit_range(self, value: Term) -> Term:
        return (value - self.metric.lower) / self.span

    def from_unit_range(self, ends: Interval) -> Interval:
        return self.metric.lower + self.span * ends[0], self.metric.lower + self.span * ends[1]

    @property
    def span(self) -> float:
        return self.metric.upper - self.metric.lower
