"""Intervals of probability metrics."""

import math
from itertools import combinations_with_replacement, permutations

from frame_eval.formula.bins import Binning
from frame_eval.formula.classes import Binarization, per_class
from frame_eval.formula.columns import WEIGHT
from frame_eval.formula.derivative import gradient
from frame_eval.formula.term import ONE, UNITY, Term, apply, greatest, least
from frame_eval.metrics.probability import noise_if_calibrated
from frame_eval.uncertainty.estimates import Estimate, Interval, symmetric
from frame_eval.uncertainty.influence import SandwichVariance, t_quantile


class MeanInterval(Estimate):
    """The delta method for a smooth function of sums, on the log scale if it is non-negative."""

    def ends(self) -> Interval:
        sandwich, value = self.sandwich(), self.value
        t = t_quantile(self.options.confidence, sandwich.satterthwaite_dof)
        error = sandwich.variance.sqrt()
        if self.metric.lower != 0:
            return symmetric(value, t * error)
        below = above = error / value
        if self.metric.higher_is_better is False:
            # Much of a loss can come from unsampled confident errors on the rarer class.
            above = (above * above + 2 / greatest(self._rarer_rows(), 1) ** 2).sqrt()
        return value * (-t * below).exp(), value * (t * above).clip(0, 700).exp()

    def dof(self, sandwich: SandwichVariance) -> Term:
        return sandwich.satterthwaite_dof

    def _rarer_rows(self) -> Term:
        classes = self.request.classes
        if self.request.average is None:
            rows = least(*(size.fill_null(0) for size in self.class_sizes))
            return (
                least(rows, self.of_problem(self._heavy_misses()))
                if self.binary.is_sampled
                else rows
            )
        support, total = classes.support(), self.request.over_rows(self.binary.total(ONE))
        rarer = total - support.max() if classes.single_label else classes.chosen(support).sum()
        return self.rows * rarer / total

    def _heavy_misses(self) -> Term:
        """The number of positives, if each weighed what an unsampled one of low score would."""
        p, rows = self.binary.raw, self.binary.observations
        # Low scores are mostly negatives. High scores show how the two labels' weights compare.
        up, down = (p.total(y * p.score) / rows.total(y * p.score) for y in (p.label, ~p.label))
        of_negatives = p.squares.total(~p.label) / p.total(~p.label)
        return p.total(p.label) / (of_negatives * (up / down).clip(0, 1))


class EceInterval(Estimate):
    @property
    def binarization(self) -> Binarization:
        return Binarization.ONE_VS_REST if self.request.average is None else Binarization.TOP

    def ends(self) -> Interval:
        """Noise biases ECE upward by at most its floor, in the bins whose gap is within noise."""
        p, arguments = self.binary, self.metric.arguments
        binning = Binning.parse(arguments.get("bins", 10), arguments.get("strategy", "uniform"))
        up, down = p.row_weights()
        misses = p.bin_total(binning, lambda label, score: label * (1 - score) * (1 - score))
        alarms = p.bin_total(binning, lambda label, score: (1 - label) * score * score)
        noise = greatest(noise_if_calibrated(p, binning), up * misses + down * alarms).sqrt()
        b, sandwich = p.bins(binning), self.sandwich()
        total, is_noise = b.weight.sum(), (b.pos - b.score_sum).abs() <= self.options.z * noise
        floor = self.of_problem(math.sqrt(2 / math.pi) * (noise * is_noise).sum() / total)
        # Taking the absolute value of a bin's noise removes 2 / π of its variance.
        variance, folded = (
            self.of_problem((part * noise * noise).sum() / total / total)
            for part in (UNITY, 1 - 2 / math.pi * is_noise)
        )
        # Clusters are taken to widen each bin's noise as much as they do that of all bins.
        is_clustered = self.request.cluster is not None
        scale = (sandwich.variance / variance).clip(1).sqrt() if is_clustered else UNITY
        quantile = self.quantile(sandwich)
        below, above = floor + quantile * folded.sqrt(), quantile * variance.sqrt()
        return self.value - scale * below, self.value + scale * above

    def smooth_value(self) -> Term:
        return self.of_problem(self.binary.mean(self.binary.label - self.binary.score))


class MeanIntervalFromSums(MeanInterval):
    """For independent rows of one problem. Without sampling weights it equals `MeanInterval`."""

    def sandwich(self, *, is_paired: bool = False) -> SandwichVariance:
        return _VarianceFromSums(self)


class _VarianceFromSums(SandwichVariance):
    def __init__(self, mean: MeanInterval) -> None:
        p = mean.binary
        partials = list(gradient(mean.metric.of(p)).items())

        def moment(power: int, factor: Term = UNITY) -> Term:
            """The sum over rows of this power of their influence, expanded into plain sums."""
            parts = []
            for factors in combinations_with_replacement(range(len(partials)), power):
                ways = float(len(set(permutations(factors))))
                slope = math.prod((partials[k][1].fill_null(0) for k in factors), start=UNITY)
                row = math.prod((partials[k][0].args[0] for k in factors), start=factor)
                # A counted row stands for that many, each with its share of the influence.
                row = row / WEIGHT ** (power - 1) if p.are_counts else row
                parts.append(ways * slope * row.sum())
            return apply("total", *parts).clip(0)

        total = p.raw.total(ONE)
        self._leverage = per_class(p.squares.total(ONE) / total / total)
        self._count = per_class(p.rows.total(WEIGHT > 0 if p.is_sampled else ONE))
        self.uncorrected, correction = per_class(moment(2)), 1 / (1 - self._leverage)
        # A row's 1 / (1 - h) is not a polynomial, so it is approximated by 1 + h / (1 - Σ h²).
        by_share = per_class(moment(2, WEIGHT) / total if p.is_sampled else moment(2) / total)
        self.variance = (self.uncorrected + by_share * correction).filter(self._leverage < 1 - 1e-9)
        self._fourth = per_class(moment(4)) * correction * correction
