"""Intervals of count metrics."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

from frame_eval.formula.binary import CELL_NAMES, Binary, Cells, effective_size, row_weights
from frame_eval.formula.classes import Binarization, per_group
from frame_eval.formula.derivative import gradient
from frame_eval.formula.steps import calculate
from frame_eval.formula.term import (
    NULL,
    UNITY,
    Operand,
    Term,
    apply,
    as_term,
    column,
    greatest,
    is_not_null,
    least,
    stop_gradient,
    substitute,
    zero_like,
)
from frame_eval.metrics.registry import Metric
from frame_eval.uncertainty.estimates import (
    Estimate,
    Interval,
    outer_wilson,
    symmetric,
    trials_for,
    wilson,
)
from frame_eval.uncertainty.influence import Influence

CellsOf = Callable[[Binary], Cells]
_POSITIVE_CELLS, _FLAGGED_CELLS = {"tp", "fn"}, {"tp", "fp"}


class Roles(NamedTuple):
    """Which cells are a proportion's successes, and which its failures."""

    successes: set[str]
    failures: set[str]

    @property
    def has_fixed_trials(self) -> bool:
        """Whether the trials are the same rows at every threshold, and for every model."""
        trials = self.successes | self.failures
        return ("tp" in trials) == ("fn" in trials) and ("fp" in trials) == ("tn" in trials)

    @property
    def is_monotone(self) -> bool:
        """Whether it moves only one way as the threshold falls, as recall does."""
        are_flagged = _FLAGGED_CELLS.issuperset
        return self.has_fixed_trials and are_flagged(self.successes) != are_flagged(self.failures)


@functools.lru_cache
def roles_of(metric: Metric) -> Roles:
    """Find the roles by evaluating the metric with a single case in each cell in turn."""
    value = {}
    for name in CELL_NAMES:
        tp, fp, fn, tn = (as_term(float(name == other)) for other in CELL_NAMES)
        (value[name],) = calculate([metric.on(Cells(tp, fp, fn, tn, NULL, False))], {})
    return Roles(*({name for name in CELL_NAMES if value[name] == kind} for kind in (1, 0)))


@dataclass(frozen=True, eq=False)
class CellCounts:
    """The cells before any `prevalence` is applied, with their squared and typical weights."""

    binary: Binary
    cells: Cells
    squares: Cells
    # The assumed weights of one more positive row and of one more negative row.
    weights: tuple[Term, Term]

    @classmethod
    def of(cls, binary: Binary, cells_of: CellsOf) -> Self:
        tables = list(map(cells_of, (binary.rows, binary.raw, binary.squares)))
        weights = row_weights(*((c.positives, c.negatives) for c in tables))
        return cls(binary, tables[1], tables[2], weights if binary.is_sampled else (UNITY, UNITY))

    @classmethod
    def on_curve(cls, binary: Binary, cells_of: CellsOf = Binary.sweep) -> Self:
        """The sweep does not count a class's rows, so their effective number is used instead."""
        c, s = cells_of(binary.raw), cells_of(binary.squares)
        up, down = s.positives / c.positives, s.negatives / c.negatives
        weights = (up.fill_null(down), down.fill_null(up)) if binary.is_sampled else (UNITY, UNITY)
        return cls(binary, c, s, weights)

    def value(self, metric: Metric, cells: Cells) -> Term:
        """The metric on modified cells, at the original total and the requested prevalence."""
        return metric.on(at_total(self.cells.n, metric, cells).restated(self.binary.prevalence))

    def is_proportion(self, metric: Metric) -> bool:
        return metric.trials is not None and self.binary.prevalence is None

    def trials(self, metric: Metric) -> Term:
        """A proportion's effective number of trials."""
        assert metric.trials is not None
        total, roles, share = metric.trials(self.cells), roles_of(metric), metric.on(self.cells)
        if not self.binary.is_sampled:
            return total
        if roles.successes <= _POSITIVE_CELLS and not roles.failures & _POSITIVE_CELLS:
            return mixed_trials(share, total, *self.weights)
        if roles.failures <= _POSITIVE_CELLS and not roles.successes & _POSITIVE_CELLS:
            return mixed_trials(1 - share, total, *self.weights)
        return effective_size(total, metric.trials(self.squares))

    def gradient(self, metric: Metric) -> list[Term]:
        """The metric's partial derivative in each cell."""
        *four, total, threshold = (column(k, None) for k in (*CELL_NAMES, "total", "threshold"))
        cells = at_total(total, metric, replace(self.cells.with_four(four), threshold=threshold))
        slopes = gradient(metric.on(cells.restated(self.binary.prevalence)))
        actual = dict(zip(four, self.cells.four, strict=True))
        actual |= {total: self.cells.n, threshold: self.cells.threshold}
        return [substitute(slopes.get(cell, as_term(0)), actual) for cell in four]

    def variance(self, metric: Metric, squares: tuple[Term, ...] | None = None) -> Term:
        """The variance of the metric on independent rows, given each cell's squared weights."""
        parts = zip(self.gradient(metric), squares or self.squares.four, strict=True)
        return apply("total", *((slope * slope * square).fill_null(0) for slope, square in parts))

    @property
    def cell_weights(self) -> tuple[Term, ...]:
        return self.weights * 2

    def unweighted_variance(self, metric: Metric) -> Term:
        """The variance for independent rows whose weight is constant within each class."""
        cells = zip(self.cells.four, self.cell_weights, strict=True)
        return self.variance(metric, tuple(cell * weight for cell, weight in cells))

    def by_moving_cells(self, metric: Metric, quantile: Operand) -> Interval:
        """Move each cell to its Poisson bounds, and add the metric's changes in quadrature."""
        four, value = self.cells.four, metric.on(self.cells.restated(self.binary.prevalence))
        square = as_term(quantile * quantile)
        falls, rises = [], []
        for k, (cell, weight) in enumerate(zip(four, self.cell_weights, strict=True)):
            shift = square * weight / 2
            half_width = shift * (2 * cell / shift + 1).sqrt()
            moved = (
                (*four[:k], (cell + shift + step).clip(0), *four[k + 1 :])
                for step in (-half_width, half_width)
            )
            changes = [self.value(metric, self.cells.with_four(cells)) - value for cells in moved]
            falls.append(least(*changes, zero_like(shift)))
            rises.append(greatest(*changes, zero_like(shift)))
        return value - hypotenuse(*falls), value + hypotenuse(*rises)

    def band(self, metric: Metric, z: Operand) -> Interval:
        """The interval for independent rows, such as a curve's pointwise band."""
        if self.is_proportion(metric):
            return wilson(metric.on(self.cells), self.trials(metric), z)
        return self.by_moving_cells(metric, z)

    def one_sided_bounds(self, metric: Metric, z: float) -> Interval:
        """Bounds that each hold with the one-sided confidence of `z`, at a selected threshold."""
        quantile = as_term(z)
        if not roles_of(metric).is_monotone:
            # Correct for searching over many thresholds. The constants were set by simulation.
            c, s = self.cells, self.squares
            positives = effective_size(c.positives, s.positives)
            rarer = least(positives, effective_size(c.negatives, s.negatives))
            quantile = (z * z + 1.7 * greatest(rarer.sqrt() / 4, 1).log()).sqrt()
        if not self.is_proportion(metric):
            return self.by_moving_cells(metric, quantile)
        share, trials = metric.on(self.cells), self.trials(metric)
        lowered, raised = (share - 0.5 / trials).clip(0), (share + 0.5 / trials).clip(0, 1)
        return outer_wilson(lowered, raised, trials, quantile)


def mixed_trials(share: Term, total: Term, of_positive: Term, of_negative: Term) -> Term:
    """The effective trials behind a share of positives, when the two classes weigh differently."""
    return total / ((1 - share) * of_positive + share * of_negative)


def hypotenuse(*sides: Term) -> Term:
    return apply("total", *(side * side for side in sides)).sqrt()


def at_total(total: Term, metric: Metric, cells: Cells) -> Cells:
    """Scale the cells to this total, since the interval of a count assumes a fixed sample size."""
    if metric.upper <= 1:  # such a metric is a ratio, which scaling does not change
        return cells
    return cells.with_four(cell * (total / cells.n) for cell in cells.four)


class CellsInterval(Estimate):
    """Any metric of one table of four cells: a class's, or the classes' pooled."""

    @cached_property
    def counted(self) -> CellCounts:
        return CellCounts.of(self.binary, self._cells)

    def ends(self) -> Interval:
        metric, counted, request = self.metric, self.counted, self.request
        are_independent = request.cluster is None and request.average is None
        if are_independent and not self.binary.is_sampled:
            return counted.band(metric, self.options.z)
        sandwich = self.sandwich()
        variance = counted.variance(metric) if are_independent else sandwich.variance
        if counted.is_proportion(metric):
            trials = counted.trials(metric)
            effect = trials / trials_for(self.value, variance, trials, trials)
        else:
            effect = variance / counted.unweighted_variance(metric)
            effect = effect.fill_null(1 + zero_like(variance))
        # Weights and clusters may widen the interval of independent rows, and never narrow it.
        return counted.band(metric, (self.quantile(sandwich) * effect.sqrt()).clip(self.options.z))

    @property
    def binarization(self) -> Binarization:
        by_top_score = self.request.classes.predicts_top_score
        return Binarization.DECISIONS if by_top_score else Binarization.ONE_VS_REST

    def smooth_value(self) -> Term:
        counted = self.counted
        if self.request.average is not None:
            return self.metric.on(self._at_fixed_total(counted.cells))
        cells = self._at_fixed_total(self.binary.raw.cells()).restated(self.binary.prevalence)
        return self.of_problem(self.metric.on(cells))

    def denominators(self) -> list[Influence]:
        is_pooled, trials = self.request.average is not None, self.metric.trials
        cells = self.counted.cells if is_pooled else self.binary.raw.cells()
        if trials is None and not is_pooled:
            return self.of_both_classes()
        totals = [cells.positives, cells.negatives] if trials is None else [trials(cells)]
        return [self.influence(t if is_pooled else self.of_problem(t)) for t in totals]

    def variance_floor(self) -> Term:
        if self.counted.is_proportion(self.metric):
            return 0.25 / self.counted.trials(self.metric) ** 2
        one_row = tuple(weight * weight for weight in self.counted.cell_weights)
        return 0.25 * self.counted.variance(self.metric, one_row)

    def _cells(self, binary: Binary) -> Cells:
        classes = replace(self.request.classes, binary=binary)
        return classes.cells() if self.request.average is None else classes.pooled()

    def _at_fixed_total(self, cells: Cells) -> Cells:
        return at_total(stop_gradient(cells.n), self.metric, cells)


class WholeProblemInterval(Estimate):
    """A bounded metric of a problem as a whole, such as accuracy or kappa."""

    def ends(self) -> Interval:
        sandwich, share = self.sandwich(), self.to_unit_range(self.value).clip(0, 1)
        trials = trials_for(share, sandwich.variance / self.span**2, self.rows, self.rows)
        if self.metric.trials is not None:
            trials = trials.clip(0, self.rows)
        return self.from_unit_range(wilson(share, trials, self.quantile(sandwich)))

    def variance_floor(self) -> Term:
        return 0.25 / self.rows**2


class SamplesInterval(WholeProblemInterval):
    """The mean of the per-example values of a multilabel problem, where they are defined."""

    def ends(self) -> Interval:
        if not math.isinf(self.span):
            return super().ends()
        sandwich = self.sandwich()
        return symmetric(self.value, self.quantile(sandwich) * sandwich.variance.sqrt())

    def denominators(self) -> list[Influence]:
        return [self.influence(self._counted(self.binary))]

    @property
    def rows(self) -> Term:
        return self.size(self._counted)

    def _counted(self, binary: Binary) -> Term:
        value = self.metric.on(self.request.classes.example_cells())
        return per_group(binary.total(is_not_null(value)), Binarization.CELLS)
