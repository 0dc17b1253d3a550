"""Intervals of count metrics."""

import math
from dataclasses import replace
from functools import cached_property

from frame_eval.formula.binary import Binary, Cells
from frame_eval.formula.classes import View, whole
from frame_eval.formula.term import Term, defined, fixed
from frame_eval.uncertainty.estimates import Estimate
from frame_eval.uncertainty.influence import Influence
from frame_eval.uncertainty.proportions import Counted, at_total
from frame_eval.uncertainty.wilson import Ends, trials_for, wilson


class OfCells(Estimate):
    """Any metric of one table of four cells: a class's, or the classes' pooled."""

    @cached_property
    def counted(self) -> Counted:
        return Counted.of(self.binary, self._cells)

    def ends(self) -> Ends:
        metric, counted, request = self.metric, self.counted, self.request
        are_independent = request.cluster is None and request.average is None
        if are_independent and not self.binary.is_sampled:
            return counted.band(metric, self.options.z)
        spread = self.spread()
        variance = counted.variance(metric) if are_independent else spread.variance
        if counted.is_proportion(metric):
            trials = counted.trials(metric)
            effect = trials / trials_for(self.value, variance, trials, trials)
        else:
            effect = (variance / counted.variance_if_alike(metric)).fill_null(1 + 0 * variance)
        # Weights and clusters may widen the interval of independent rows, and never narrow it.
        return counted.band(metric, (self.quantile(spread) * effect.sqrt()).clip(self.options.z))

    @property
    def view(self) -> View:
        return View.DECISIONS if self.request.classes.predicts_top_score else View.OWN

    def smooth_value(self) -> Term:
        counted = self.counted
        if self.request.average is not None:
            return self.metric.on(self._at_fixed_total(counted.cells))
        cells = self._at_fixed_total(self.binary.raw.cells()).restated(self.binary.prevalence)
        return self.of_problem(self.metric.on(cells))

    def bases(self) -> list[Influence]:
        is_pooled, trials = self.request.average is not None, self.metric.trials
        cells = self.counted.cells if is_pooled else self.binary.raw.cells()
        if trials is None and not is_pooled:
            return self.of_both_classes()
        totals = [cells.positives, cells.negatives] if trials is None else [trials(cells)]
        return [self.influence(t if is_pooled else self.of_problem(t)) for t in totals]

    def doubt(self) -> Term:
        if self.counted.is_proportion(self.metric):
            return 0.25 / self.counted.trials(self.metric) ** 2
        one_row = tuple(weight * weight for weight in self.counted.cell_weights)
        return 0.25 * self.counted.variance(self.metric, one_row)

    def _cells(self, binary: Binary) -> Cells:
        classes = replace(self.request.classes, binary=binary)
        return classes.cells() if self.request.average is None else classes.pooled()

    def _at_fixed_total(self, cells: Cells) -> Cells:
        return at_total(fixed(cells.n), self.metric, cells)


class OfWholeProblem(Estimate):
    """A bounded metric of a problem as a whole, such as accuracy or kappa."""

    def ends(self) -> Ends:
        spread, share = self.spread(), self.to_unit_range(self.value).clip(0, 1)
        trials = trials_for(share, spread.variance / self.span**2, self.rows, self.rows)
        if self.metric.trials is not None:
            trials = trials.clip(0, self.rows)
        return self.from_unit_range(wilson(share, trials, self.quantile(spread)))

    def doubt(self) -> Term:
        return 0.25 / self.rows**2


class OfSamples(OfWholeProblem):
    """The mean of each multilabel example's own value, over those that have one."""

    def ends(self) -> Ends:
        if not math.isinf(self.span):
            return super().ends()
        spread = self.spread()
        reach = self.quantile(spread) * spread.variance.sqrt()
        return self.value - reach, self.value + reach

    def bases(self) -> list[Influence]:
        return [self.influence(self._counted(self.binary))]

    @property
    def rows(self) -> Term:
        return self.size(self._counted)

    def _counted(self, binary: Binary) -> Term:
        own = self.metric.on(self.request.classes.example_cells())
        return whole(binary.total(defined(own)), View.CELLS)
