"""Influence functions of sampling units (clusters, or else rows), and the sandwich variance."""

from dataclasses import dataclass
from functools import reduce
from operator import add

from frame_eval.formula.binary import Binary
from frame_eval.formula.classes import (
    Binarization,
    broadcast,
    of_baseline,
    per_class,
    per_group,
    per_unit,
)
from frame_eval.formula.columns import FN, FP, LABEL, SCORE, TN, TP, WEIGHT
from frame_eval.formula.derivative import gradient
from frame_eval.formula.term import (
    ONE,
    UNITY,
    Term,
    apply,
    at_own_score,
    greatest,
    least,
    walk,
    where,
    zero_like,
)
from frame_eval.metrics.registry import Metric
from frame_eval.request.request import Request

# Each case's contribution to a value, as a term of the cases. The key is a binarization that the
# value uses, and whether that has a problem per class.
Influence = dict[tuple[Binarization, bool], Term]


def over_classes(request: Request, term: Term, binarization: Binarization) -> Term:
    """Lift a binary problem's term to a value per class or, with an average, per group."""
    return (per_class if request.average is None else per_group)(term, binarization)


def influence_on(value: Term, metric: Metric, binary: Binary) -> Influence:
    """Each case's influence on a term over classes, whose sweep sums must be those of `metric`."""
    influence: Influence = {}
    for problem, slope in gradient(value).items():
        inner = problem.args[0]
        if metric.gradient is not None and inner is metric.of(binary):
            per_case = where(LABEL, *map(at_own_score, gradient_of(metric, binary)))
            per_case = per_case * WEIGHT if binary.weighted else per_case
        elif parts := [s.fill_null(0) * total.args[0] for total, s in gradient(inner).items()]:
            per_case = reduce(add, parts)
        else:
            continue
        key = problem.value.binarization, problem.op == "per_class"
        term = broadcast(slope) * per_case
        if key in influence:
            term = influence[key].fill_null(0) + term.fill_null(0)
        influence[key] = term
    return influence


def gradient_of(metric: Metric, binary: Binary) -> tuple[Term, Term]:
    """A ranking metric's derivatives in the weights, before any `prevalence` is applied."""
    assert metric.gradient is not None
    up, down = metric.gradient(binary.sweep())
    s = binary.sweep().ranked
    if binary.prevalence is None:
        return up, down
    # At a fixed prevalence, weight added to one case is taken from the rest of its class.
    up, down = up - (s.pos * up).sum() / s.positives, down - (s.neg * down).sum() / s.negatives
    return up * s.positives / (TP + FN), down * s.negatives / (FP + TN)


@dataclass(frozen=True, eq=False)
class Units:
    """The independent sampling units behind each row of a result."""

    request: Request
    # The binarization that has one case for each example and class.
    binarization: Binarization
    is_paired: bool

    @property
    def are_cases(self) -> bool:
        """Whether each unit is one case of one problem, so that no sum per unit is needed."""
        request = self.request
        return request.cluster is None and request.average is None and not self.is_paired

    def gather(self, influence: Influence) -> Term:
        """Each unit's total influence. For a unit of identical rows, that of one such row."""
        parts = [
            term if self.are_cases else per_unit(term, binarization, by_class=by_class)
            for (binarization, by_class), term in influence.items()
        ]
        total = reduce(add, parts) if parts else zero_like(self.gather({self._rows: ONE}))
        return total if self._copies is None else total / self._copies

    def total(self, term: Term) -> Term:
        """The sum over the units, for use in another term of the units."""
        return (term if self._copies is None else term * self._copies).sum()

    def sum(self, term: Term) -> Term:
        """The sum over the units, as a term over classes."""
        binarization = self.binarization if self.are_cases else Binarization.UNITS
        return over_classes(self.request, self.total(term), binarization)

    @property
    def _rows(self) -> tuple[Binarization, bool]:
        by_class = self.request.average is None
        return self.binarization if by_class else Binarization.EXAMPLES, by_class

    @property
    def _copies(self) -> Term | None:
        """How many identical rows each unit stands for. SQL merges identical rows."""
        has_counts, (binarization, by_class) = self.request.has_counts, self._rows
        if self.request.cluster is not None or (self.are_cases and not has_counts):
            return None
        copies = WEIGHT if has_counts else ONE
        return copies if self.are_cases else per_unit(copies, binarization, by_class=by_class)


class SandwichVariance:
    """The variance of a value or, with paired units, of its difference from the baseline's."""

    def __init__(self, units: Units, influence: Influence, denominators: list[Influence]) -> None:
        """`denominators` are the totals that determine each unit's leverage."""
        contribution = units.gather(influence)
        totals = list(map(units.gather, denominators))
        if units.is_paired:
            contribution = contribution - of_baseline(contribution)
            totals += [of_baseline(total) for total in totals if SCORE in set(walk([total]))]
        self._square = contribution * contribution
        self.uncorrected = units.sum(self._square)
        # A unit pulls the estimate toward itself by its leverage h, which shrinks its residual.
        # Dividing by 1 - h is Bell and McCaffrey's correction.
        if units.request.is_plain and units.request.average is None and len(denominators) == 1:
            self._count = least(*map(units.sum, totals))  # every row has the same share
            self._leverage = 1 / self._count
            correction = 1 / (1 - self._leverage)
        else:
            shares = [total / units.total(total) for total in totals]
            self._square /= (1 - greatest(*shares)).clip(1e-9)
            self._count = units.sum(greatest(*shares) > 0)
            self._leverage = greatest(*(units.sum(share * share) for share in shares))
            correction = UNITY
        self._fourth = units.sum(self._square * self._square) * correction * correction
        # The variance cannot be estimated if one unit holds all of a denominator.
        self.variance = (units.sum(self._square) * correction).filter(self._leverage < 1 - 1e-9)

    @property
    def dof(self) -> Term:
        """The degrees of freedom: one less than the effective number of units."""
        return (1 / self._leverage - 1).clip(1)

    @property
    def satterthwaite_dof(self) -> Term:
        """Satterthwaite's degrees of freedom, which are lower if a few units dominate."""
        square = self.variance * self.variance
        excess = self._fourth - square / self._count
        return least(self.dof, 2 * square / excess.filter(excess > 0)).clip(1)


def t_quantile(confidence: float, dof: Term) -> Term:
    return apply("t_quantile", (1 + confidence) / 2, dof)
