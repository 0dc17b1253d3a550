"""Intervals of macro and weighted averages."""

import math
from dataclasses import replace
from functools import cached_property

from frame_eval.formula.binary import Binary
from frame_eval.formula.term import Term, greatest, is_not_null, stop_gradient, zero_like
from frame_eval.metrics.averaging import class_shares
from frame_eval.uncertainty.estimates import Estimate, Interval, outer_wilson, symmetric
from frame_eval.uncertainty.influence import Influence
from frame_eval.uncertainty.ranking import lowered_ap

# Below this harmonic mean of the classes' positives, an average is too biased for an interval.
LEAST_POSITIVES = 8


class AverageInterval(Estimate):
    """Wilson's interval at the effective sample size that the sandwich variance implies."""

    def ends(self) -> Interval:
        sandwich = self.sandwich()
        variance = sandwich.variance + zero_like(self.variance_floor())
        quantile = self.quantile(sandwich)
        if math.isinf(self.span):
            return symmetric(self.value, quantile * variance.sqrt())
        share, per_row = self.to_unit_range(self.value).clip(0, 1), self._per_row
        # The pseudo-count is half a row in every class, except that AUC's classes share one half.
        rows = 0.5 * self._shares if self.metric.interval == "auc" else 0.5
        added = (rows * per_row * per_row).sum()
        per_trial = share * (1 - share) + 0.5 * (self._shares * per_row).sum()
        trials = per_trial / (variance / self.span**2 + added)
        lowered = lowered_ap(self.metric, self.request) if self.metric.interval == "ap" else share
        return self.from_unit_range(outer_wilson(lowered, share, trials, quantile))

    def denominators(self) -> list[Influence]:
        total = self._base(self.binary)
        return [self.influence((stop_gradient(self._shares / total) * total).sum())]

    def variance_floor(self) -> Term:
        """The floor is null if the classes are too rare, which makes the interval null."""
        rows = self.request.classes.total_of_positives(self.binary.rows)
        rows = rows.filter(is_not_null(self._shares))
        are_common = is_not_null(rows).sum() / (1 / rows).sum() >= LEAST_POSITIVES - 1e-9
        return (0.25 * (self._shares * self._per_row * self._per_row).sum()).filter(are_common)

    @cached_property
    def _shares(self) -> Term:
        return class_shares(self.metric, self.request.classes, str(self.request.average))

    @cached_property
    def _per_row(self) -> Term:
        """How much one row of each class can move the average."""
        return self._shares / greatest(self.size(self._base), 1)

    def _base(self, binary: Binary) -> Term:
        """Each class's denominator: its trials for a proportion, and otherwise its positives."""
        classes = replace(self.request.classes, binary=binary)
        trials = self.metric.trials
        return classes.support() if trials is None else trials(classes.cells())
