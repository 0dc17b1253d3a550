"""Temperature scaling of a softmax: fitting it in all groups at once, and applying it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from frame_eval.engines.local.cases.examples import Examples
from frame_eval.engines.local.cases.problems import Problems
from frame_eval.engines.local.sweep.groupings import Scattered
from frame_eval.engines.local.sweep.newton import maximise
from frame_eval.formula.as_numpy import Array
from frame_eval.formula.columns import ACTUAL, WEIGHT, score_of
from frame_eval.formula.logistic import LEAST_GAP, LEAST_PROBABILITY
from frame_eval.formula.scoring import LARGEST_EXPONENT, Scale


def logits_of(examples: Examples) -> Array:
    """A row for each class. An example's greatest is 0, and none is infinite."""
    (model,) = examples.layout.models
    scores = np.array([examples.columns[score_of(k)] for k in range(len(model.columns))], float)
    if model.scale is not Scale.LOGITS:
        np.log(scores.clip(LEAST_PROBABILITY, out=scores), out=scores)
    scores -= scores.max(axis=0)
    return scores.clip(-LARGEST_EXPONENT, out=scores)


def fit_temperature(problems: Problems) -> Array:
    """Each group's 1 / T, or NaN where no temperature is best: if it is never wrong, say."""
    columns, leads = problems.examples.columns, logits_of(problems.examples)
    leads -= np.take_along_axis(leads, columns[ACTUAL][None], axis=0)
    weight = columns.get(WEIGHT, np.ones(len(problems.group)))
    leads[:, weight == 0] = 0
    every = _Softmax(leads, weight, Scattered(problems.group, problems.groups))
    has_fit = (every.group_ends[0] < -LEAST_GAP) & (every.group_ends[1] > LEAST_GAP)
    slopes = np.full(problems.groups, np.nan)
    fitted = every if has_fit.all() else every.of_groups(has_fit)
    slopes[has_fit] = maximise(fitted, np.zeros((1, fitted.groups.count)))[0]
    return slopes


@dataclass(frozen=True, eq=False)
class _Softmax:
    """A likelihood."""

    # How far each class's logit lies above that of the true class.
    leads: Array
    weight: Array
    groups: Scattered

    @cached_property
    def _ends(self) -> tuple[Array, Array]:
        return self.leads.min(axis=0), self.leads.max(axis=0)

    @cached_property
    def group_ends(self) -> tuple[Array, Array]:
        return self.groups.reduce("min", self._ends[0]), self.groups.reduce("max", self._ends[1])

    def of_groups(self, kept: Array) -> "_Softmax":
        rows = kept[self.groups.group]
        groups = Scattered((kept.cumsum() - 1)[self.groups.group[rows]], int(kept.sum()))
        return _Softmax(self.leads[:, rows], self.weight[rows], groups)

    def reach(self, step: Array) -> Array:
        reach: Array = np.abs(step[0]) * (self.group_ends[1] - self.group_ends[0])
        return reach

    def newton(self, parameters: Array) -> tuple[Array, Array]:
        slope = self.groups.spread(parameters[0])
        top = np.maximum(slope * self._ends[0], slope * self._ends[1])
        total, mean, square = np.zeros((3, len(slope)))
        for lead in self.leads:
            share = np.exp(slope * lead - top)
            total += share
            share *= lead
            mean += share
            square += share * lead
        mean /= total
        gradient = -self.groups.reduce("sum", self.weight * mean)
        curvature = self.groups.reduce("sum", self.weight * (square / total - mean * mean))
        return gradient[None], (gradient / curvature)[None]
