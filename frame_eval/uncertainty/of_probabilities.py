"""Intervals of metrics that read scores as probabilities."""

import math

from frame_eval.formula.bins import Binning
from frame_eval.formula.classes import View
from frame_eval.formula.term import ONE, Term, greatest, least
from frame_eval.metrics.probability import noise_if_calibrated
from frame_eval.uncertainty.estimates import Estimate
from frame_eval.uncertainty.influence import Spread, t_quantile
from frame_eval.uncertainty.wilson import Ends


class OfMean(Estimate):
    """Any smooth function of sums over the cases. One that is never negative goes by its log."""

    def ends(self) -> Ends:
        spread, value = self.spread(), self.value
        t, error = t_quantile(self.options.level, spread.freedom_of_tails), spread.variance.sqrt()
        if self.metric.lower != 0:
            return value - t * error, value + t * error
        below = above = error / value
        if self.metric.higher_is_better is False:
            # Much of a loss can lie in a confident miss of the rarer class that was not drawn.
            above = (above * above + 2 / greatest(self._rarer_rows(), 1) ** 2).sqrt()
        return value * (-t * below).exp(), value * (t * above).clip(0, 700).exp()

    def freedom(self, spread: Spread) -> Term:
        return spread.freedom_of_tails

    def _rarer_rows(self) -> Term:
        classes = self.request.classes
        if self.request.average is None:
            return least(*(size.fill_null(0) for size in self.class_sizes))
        support, total = classes.support(), self.request.over_rows(self.binary.total(ONE))
        rarer = total - support.max() if classes.single_label else classes.chosen(support).sum()
        return self.rows * rarer / total


class OfEce(Estimate):
    @property
    def view(self) -> View:
        return View.OWN if self.request.average is None else View.TOP

    def ends(self) -> Ends:
        """Noise raises ECE, by at most its floor. So the lower end gives that much up too."""
        p, arguments = self.binary, self.metric.arguments
        binning = Binning.parse(arguments.get("bins", 10), arguments.get("strategy", "uniform"))
        up, down = p.row_weights()
        misses = p.bin_total(binning, lambda label, score: label * (1 - score) * (1 - score))
        alarms = p.bin_total(binning, lambda label, score: (1 - label) * score * score)
        noise = greatest(noise_if_calibrated(p, binning), up * misses + down * alarms).sqrt()
        total, spread = p.bins(binning).weight.sum(), self.spread()
        errors, variance = (
            self.of_problem(noise.sum() / total),
            self.of_problem((noise * noise).sum() / total / total),
        )
        if self.request.cluster is not None:
            # Clusters are taken to widen each bin's noise as much as they do that of all bins.
            effect = (spread.variance / variance).clip(1)
            errors, variance = errors * effect.sqrt(), variance * effect
        quantile = self.quantile(spread)
        floor, wobble = math.sqrt(2 / math.pi) * errors, ((1 - 2 / math.pi) * variance).sqrt()
        return self.value - floor - quantile * wobble, self.value + quantile * variance.sqrt()

    def smooth_value(self) -> Term:
        return self.of_problem(self.binary.mean(self.binary.label - self.binary.score))
