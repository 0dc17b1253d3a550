"""Intervals of count metrics that read amounts: the delta method on their sums."""

from collections.abc import Callable, Mapping
from functools import reduce
from itertools import combinations_with_replacement, permutations
from operator import mul

from frame_eval.formula.binary import CELL_NAMES, Binary, Cells, effective_size
from frame_eval.formula.columns import WEIGHT, Accumulated, accumulate
from frame_eval.formula.derivative import gradient
from frame_eval.formula.term import ONE, UNITY, Term, apply, as_term, stop_gradient, where
from frame_eval.metrics.counts import amount_recall
from frame_eval.metrics.registry import Metric
from frame_eval.uncertainty.estimates import Estimate, Interval, symmetric, trials_for, wilson
from frame_eval.uncertainty.influence import SandwichVariance, t_quantile

CellsOf = Callable[[Binary], Cells]


class AmountInterval(Estimate):
    """At one threshold. Few large amounts lower the degrees of freedom, which widens it."""

    def ends(self) -> Interval:
        sandwich = self.sandwich()
        t = t_quantile(self.options.confidence, self.dof(sandwich))
        return _ends(self.metric, self.binary, Binary.cells, sandwich.variance, t, self.of_problem)

    def smooth_value(self) -> Term:
        return self.of_problem(_at_fixed_size(self.metric, self.binary, Binary.cells))

    def dof(self, sandwich: SandwichVariance) -> Term:
        return sandwich.satterthwaite_dof


def amount_band(metric: Metric, binary: Binary, confidence: float) -> Interval:
    """The pointwise band along the sweep, for independent rows."""
    slopes = gradient(_at_fixed_size(metric, binary, Binary.sweep))
    variance, fourth = (_influence_moment(slopes, binary, order).clip(0) for order in (2, 4))
    dof = (2 * variance * variance / fourth).fill_null(1).clip(1)  # Satterthwaite's
    return _ends(metric, binary, Binary.sweep, variance, t_quantile(confidence, dof))


def _influence_moment(slopes: Mapping[Term, Term], binary: Binary, order: int) -> Term:
    """The sum over the cases of this power of their influence, at each threshold.

    A case's influence is a linear combination of what it adds to its cell's sums. So a power of it
    expands into products of those summands, which the sweep accumulates.
    """
    weight, parts = WEIGHT if binary.weighted else ONE, []
    for k, cell in enumerate(CELL_NAMES):
        sums = [t for t in slopes if isinstance(t.value, Accumulated) and t.value.cell == cell]
        sums.sort(key=str)  # so that the cells share their products
        for factors in combinations_with_replacement(sums, order):
            summands = (weight if t.value.summand is None else t.value.summand for t in factors)
            product = reduce(mul, summands) / (
                WEIGHT ** (order - 1) if binary.are_counts else UNITY
            )
            slope = reduce(mul, map(slopes.__getitem__, factors))
            parts.append(len(set(permutations(map(id, factors)))) * slope * accumulate(product)[k])
    return apply("total", *parts)


def _at_fixed_size(metric: Metric, binary: Binary, cells_of: CellsOf) -> Term:
    """The metric, in a form whose derivatives hold the sample's total weight fixed."""
    n = cells_of(binary).n

    def rescaled(problem: Binary) -> Cells:
        cells = cells_of(problem)
        return cells.with_four(cell * (stop_gradient(n) / n) for cell in cells.four)

    return metric.on(binary.with_amounts(rescaled))


def _ends(
    metric: Metric,
    binary: Binary,
    cells_of: CellsOf,
    variance: Term,
    quantile: Term,
    lift: Callable[[Term], Term] = as_term,
) -> Interval:
    """Wilson's interval for a share, and the log scale for a cost, unless an amount is negative.

    `lift` takes a term of the cells to the table of `variance`.
    """
    value, margin = lift(metric.on(cells_of(binary))), quantile * variance.sqrt()
    plain, cells = symmetric(value, margin), cells_of(binary.raw)
    if metric.lower != 0:
        return plain
    if metric.formula is amount_recall.formula:
        (amount,) = metric.amounts
        squares = cells_of(binary.squares).sums_of(amount * amount)
        size = lift(effective_size(cells.sums_of(amount).positives, squares.positives))
        skewed = wilson(value, trials_for(value, variance, size, size).clip(0, size), quantile)
    else:
        factor = (margin / value).clip(0, 700).exp()
        skewed = value / factor, value * factor
    is_signed = lift(cells.sums_of(apply("least", *metric.amounts, 0)).n) < 0
    return where(is_signed, plain[0], skewed[0]), where(is_signed, plain[1], skewed[1])
