"""Intervals of ranking metrics."""

from dataclasses import replace

from frame_eval.formula.binary import Binary, Cells, Sweep, effective_size
from frame_eval.formula.classes import of_baseline, per_class
from frame_eval.formula.columns import NEG, POS
from frame_eval.formula.term import Operand, Term, greatest, least, where
from frame_eval.metrics.averaging import averaged
from frame_eval.metrics.counts import fnr, fpr, recall
from frame_eval.metrics.registry import Metric
from frame_eval.request.request import Request
from frame_eval.uncertainty.counts import CellCounts, hypotenuse
from frame_eval.uncertainty.estimates import (
    Estimate,
    Interval,
    outer_wilson,
    symmetric,
    trials_for,
    wilson,
)
from frame_eval.uncertainty.influence import Influence, SandwichVariance, gradient_of, t_quantile

# DeLong's interval is used once min(positives, negatives) * min(AUC, 1 - AUC) reaches this.
_ENOUGH_FOR_DELONG = 5


class _FromGradient(Estimate):
    def variance_and_quantile(self) -> tuple[Term, Operand]:
        if not self.request.is_plain or self.request.average is not None:
            return self.sandwich().variance, self.quantile(self.sandwich())
        # Unweighted rows with equal score and label have equal influence, so DeLong's variance is
        # a sum over the sweep.
        up, down = gradient_of(self.metric, self.binary)
        m, k = self.binary.raw.class_totals()
        of_negatives = (NEG * (down * down)).sum()
        if len(self.denominators()) > 1:
            of_negatives = of_negatives * k / (k - 1)
        return per_class((POS * (up * up)).sum() * m / (m - 1) + of_negatives), self.options.z


class AucInterval(_FromGradient):
    def ends(self) -> Interval:
        variance, quantile = self.variance_and_quantile()
        (m, k), auc = self.class_sizes, self.value.clip(0, 1)
        if self.binary.is_sampled:  # a few heavy rows may hold most of the variance
            quantile = t_quantile(self.options.confidence, self.sandwich().satterthwaite_dof)
        ends = wilson(auc, trials_for(auc, variance, m, 2 * m * k / (m + k)), quantile)
        if not self.request.is_plain or self.request.average is not None:
            return ends
        use_delong = least(m, k) * least(auc, 1 - auc) >= _ENOUGH_FOR_DELONG - 1e-9
        low, high = self.delong()
        return where(use_delong, low, ends[0]), where(use_delong, high, ends[1])

    def delong(self) -> Interval:
        return symmetric(self.value, self.options.z * self.variance_and_quantile()[0].sqrt())

    def denominators(self) -> list[Influence]:
        return self.of_both_classes()

    def variance_floor(self) -> Term:
        return 0.0625 / least(*self.class_sizes) ** 2


class ApInterval(_FromGradient):
    def ends(self) -> Interval:
        variance, quantile = self.variance_and_quantile()
        ap, m = self.value.clip(0, 1), self.class_sizes[0]
        trials = trials_for(ap, variance, m, m, prior=0.1)
        return outer_wilson(lowered_ap(self.metric, self.request), ap, trials, quantile)

    def denominators(self) -> list[Influence]:
        return self.of_both_classes()[:1]

    def variance_floor(self) -> Term:
        return 0.25 / self.class_sizes[0] ** 2

    def paired_variance(self, variance: Term) -> Term:
        if self.binary.is_sampled or self.binary.prevalence is not None:
            # One heavy negative that was not sampled could change either model's AP a lot.
            allowance = 0.25 * (self.value - lowered_ap(self.metric, self.request)) ** 2
            variance += allowance + of_baseline(allowance)
        return super().paired_variance(variance)

    def dof(self, sandwich: SandwichVariance) -> Term:
        return sandwich.dof if self.request.is_plain else sandwich.satterthwaite_dof


def lowered_ap(ap: Metric, request: Request) -> Term:
    """Sample AP is biased upward, so add half a false positive at the top."""
    unseen = 0.5 * request.binary.row_weights()[1]

    def formula(s: Sweep) -> Term:
        return (s.pos * (s.tp / (s.flagged + unseen))).sum() / s.pos.sum()

    return averaged(replace(ap, formula=formula), request.classes, request.average)


class KsInterval(Estimate):
    def ends(self) -> Interval:
        """Newcombe's interval at the best cut, shifted down because that cut is optimistic."""
        s, z = self.binary.raw.sweep(), self.options.z
        gap = (recall.on(s) - fpr.on(s)).abs()
        cut = s.threshold.filter(gap >= gap.max() - 1e-12).max()

        def at_cut(binary: Binary) -> Cells:
            return s.with_four(c.filter(s.threshold == cut).max() for c in binary.sweep().four)

        counted = CellCounts.of(self.binary.raw, at_cut, is_classic=self.options.is_classic)
        hits, alarms = recall.on(counted.cells), fpr.on(counted.cells)

        def half_width(quantile: float, *, widens: bool) -> Term:
            hits_low, hits_high = counted.band(recall, quantile)
            alarms_low, alarms_high = counted.band(fpr, quantile)
            apart = hypotenuse(hits_high - hits, alarms - alarms_low)
            closer = hypotenuse(hits - hits_low, alarms_high - alarms)
            return where(hits >= alarms, *((apart, closer) if widens else (closer, apart)))

        below = half_width(z + 0.3, widens=False)
        above = half_width(max(z - 0.3, z / 2), widens=True)
        return self.value - per_class(below), self.value + per_class(above)


class EerInterval(Estimate):
    def ends(self) -> Interval:
        """The bounds are where the confidence bands of the two error rates cross."""
        counted = CellCounts.of(self.binary.raw, lambda p: p.sweep().ranked)
        m, k = map(
            effective_size, self.binary.raw.class_totals(), self.binary.squares.class_totals()
        )
        z = self.options.z * (1 / m + 1 / k).sqrt() / (1 / m.sqrt() + 1 / k.sqrt())
        misses, alarms = counted.band(fnr, z), counted.band(fpr, z)
        low, high = least(misses[0], alarms[0]).max(), greatest(misses[1], alarms[1]).min()
        return per_class(low), per_class(high)
