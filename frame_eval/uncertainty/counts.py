"""Intervals of count metrics."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

from frame_eval.formula.binary import CELL_NAMES, Binary, Cells, effective_size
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
from frame_eval.uncertainty.estimates import Estimate, Interval, symmetric, trials_for, wilson
from frame_eval.uncertainty.influence import Influence
from frame_eval.uncertainty.weighted import Count, by_label, lowest_corrected, pooled, share_ends

CellsOf = Callable[[Binary], Cells]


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
        are_flagged = {"tp", "fp"}.issuperset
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
    """The cells before any `prevalence` is applied, with the weights of each cell's rows."""

    binary: Binary
    cells: Cells
    counts: tuple[Count, ...]
    # The classic bands assume that all rows of a class have one distribution of weights.
    is_classic: bool = False

    @classmethod
    def of(
        cls, binary: Binary, cells_of: CellsOf = Binary.sweep, *, is_classic: bool = False
    ) -> Self:
        c, s, n = map(cells_of, (binary.raw, binary.squares, binary.observations))
        if not binary.is_sampled:
            return cls(binary, c, tuple(map(Count, c.four)))
        up, down = s.positives / c.positives, s.negatives / c.negatives
        of_classes = up.fill_null(down), down.fill_null(up)
        if is_classic:
            return cls(binary, c, tuple(map(Count, c.four, of_classes * 2, of_classes * 2)), True)
        overall = (c.positives / n.positives / (c.negatives / n.negatives)).fill_null(1)
        # Each side of the threshold takes the ratio of the labels' mean weights from the other.
        above = (c.tp / n.tp / (c.fp / n.fp)).fill_null(overall)
        # Flagged negatives with unusually mixed weights span two sampling rates, which biases the
        # ratio down, by less than their design effect.
        effect = n.tn / effective_size(c.tn, s.tn)
        mixing = n.fp / effective_size(c.fp, s.fp) / effect
        above = greatest(above, (above * mixing).clip(0, 1))
        below = (c.fn / n.fn / (c.tn / n.tn)).fill_null(above)
        sums = list(zip(n.four, c.four, s.four, strict=True))
        flagged = by_label(sums[:2], below, effect, of_classes)
        return cls(binary, c, flagged + by_label(sums[2:], above, UNITY, of_classes))

    def value(self, metric: Metric, cells: Cells) -> Term:
        """The metric on modified cells, at the original total and the requested prevalence."""
        return metric.on(at_total(self.cells.n, metric, cells).restated(self.binary.prevalence))

    def is_proportion(self, metric: Metric) -> bool:
        return metric.trials is not None and self.binary.prevalence is None

    def outcomes(self, metric: Metric) -> tuple[Count, Count]:
        """A proportion's successes and its failures."""
        named = list(zip(CELL_NAMES, self.counts, strict=True))
        successes, failures = ([c for k, c in named if k in role] for role in roles_of(metric))
        return pooled(successes), pooled(failures)

    def gradient(self, metric: Metric) -> list[Term]:
        """The metric's partial derivative in each cell."""
        *four, total, threshold = (column(k, None) for k in (*CELL_NAMES, "total", "threshold"))
        cells = at_total(total, metric, replace(self.cells.with_four(four), threshold=threshold))
        slopes = gradient(metric.on(cells.restated(self.binary.prevalence)))
        actual = dict(zip(four, self.cells.four, strict=True))
        actual |= {total: self.cells.n, threshold: self.cells.threshold}
        return [substitute(slopes.get(cell, as_term(0)), actual) for cell in four]

    def variance(self, metric: Metric, square: Callable[[Count], Term]) -> Term:
        """The variance of the metric on independent rows, given that of each cell."""
        parts = zip(self.gradient(metric), map(square, self.counts), strict=True)
        return apply("total", *((slope * slope * square).fill_null(0) for slope, square in parts))

    def by_moving_cells(self, metric: Metric, quantile: Operand) -> Interval:
        """Move each cell to its Poisson bounds, and add the metric's changes in quadrature."""
        four, value = self.cells.four, metric.on(self.cells.restated(self.binary.prevalence))
        falls, rises = [], []
        for k, count in enumerate(self.counts):
            bounds = count.bounds(quantile)
            moved = (self.cells.with_four((*four[:k], end, *four[k + 1 :])) for end in bounds)
            changes = [self.value(metric, cells) - value for cells in moved]
            falls.append(least(*changes, zero_like(bounds[1])))
            rises.append(greatest(*changes, zero_like(bounds[1])))
        return value - hypotenuse(*falls), value + hypotenuse(*rises)

    def band(self, metric: Metric, z: Operand) -> Interval:
        """The interval for independent rows, such as a curve's pointwise band."""
        if metric.trials is None or not self.is_proportion(metric):
            return self.by_moving_cells(metric, z)
        share, trials = metric.on(self.cells), metric.trials(self.cells)
        if not self.binary.is_sampled:
            return wilson(share, trials, z)
        hits, misses = self.outcomes(metric)
        if not self.is_classic:
            return share_ends(hits, misses, z)
        # Kish's effective size. In a share of one label, each side's weight counts by the other.
        successes = roles_of(metric).successes
        part = 1 - share if successes <= {"tp", "fn"} or successes <= {"fp", "tn"} else share
        return wilson(share, trials / (part * hits.weight + (1 - part) * misses.weight), z)

    def one_sided_bounds(self, metric: Metric, z: Operand) -> Interval:
        """A proportion's bounds, each of which holds with the one-sided confidence of `z`."""
        if not self.is_proportion(metric):
            return self.by_moving_cells(metric, z)
        hits, misses = self.outcomes(metric)
        return lowest_corrected(hits, misses, z), 1 - lowest_corrected(misses, hits, z)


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
        metric, counted, z = self.metric, self.counted, self.options.z
        if self.request.cluster is None and self.request.average is None:
            return counted.band(metric, z)
        sandwich = self.sandwich()
        if_independent = counted.variance(metric, lambda cell: cell.total * cell.weight)
        effect = (sandwich.variance / if_independent).fill_null(1 + zero_like(sandwich.variance))
        # The design effect may widen the interval of independent rows, and never narrows it.
        return counted.band(metric, (self.quantile(sandwich) * effect.sqrt()).clip(z))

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
        return 0.25 * self.counted.variance(self.metric, lambda cell: cell.weight * cell.weight)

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
