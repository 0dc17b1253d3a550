"""Temperature scaling of a softmax: fitting it in all groups at once, and applying it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from frame_eval.engines.local.facade import (
    Examples,
    GroupIds,
    Problems,
    maximise,
)
from frame_eval.errors import EvalError
from frame_eval.formula.columns import ACTUAL, WEIGHT, score_of
from frame_eval.formula.logistic import LEAST_GAP, LEAST_PROBABILITY
from frame_eval.formula.operations import Array
from frame_eval.formula.scoring import LARGEST_EXPONENT, Scale
from frame_eval.request.calibration_table import is_cut_short, logits_too_large


def logits_of(examples: Examples) -> Array:
    """A row for each class. An example's greatest is 0."""
    (model,) = examples.layout.models
    scores = np.array([examples.columns[score_of(k)] for k in range(len(model.columns))], float)
    if model.scale is not Scale.LOGITS:
        np.log(scores.clip(LEAST_PROBABILITY, out=scores), out=scores)
    scores -= scores.max(axis=0)
    return scores


def furthest_below(logits: Array) -> Array:
    """Each example's least finite logit."""
    least: Array = logits.min(axis=0, where=np.isfinite(logits), initial=0)
    return least


def fit_temperature(problems: Problems, is_large: Array) -> Array:
    """Each group's 1 / T, or NaN where no positive one is best: if it is never wrong, say."""
    columns, leads = problems.examples.columns, logits_of(problems.examples)
    weight = columns.get(WEIGHT, np.ones(len(problems.group)))
    truth, least = np.take_along_axis(leads, columns[ACTUAL][None], axis=0), furthest_below(leads)
    leads.clip(-LARGEST_EXPONENT, out=leads)
    leads -= truth.clip(-LARGEST_EXPONENT)
    leads[:, weight == 0] = 0
    every = _Softmax(leads, weight, GroupIds(problems.group, problems.groups))
    has_fit = is_large & (every.group_ends[0] < -LEAST_GAP) & (every.group_ends[1] > LEAST_GAP)
    slopes = np.full(problems.groups, np.nan)
    fitted = every if has_fit.all() else every.of_groups(has_fit)
    slopes[has_fit] = maximise(fitted, np.zeros((1, fitted.groups.count)))[0]
    # The clip is harmless if the classes that it moves are wrong, and keep no probability.
    is_cut = is_cut_short(0, slopes[problems.group], least) & (slopes > 0)[problems.group]
    is_cut |= np.isfinite(truth[0]) & (truth[0] < -LARGEST_EXPONENT)
    if (is_cut & (weight > 0) & has_fit[problems.group]).any():
        raise EvalError(logits_too_large(problems.examples.layout.models[0].name))
    return np.where(slopes >= 0, slopes, np.nan)  # a negative one would flip every prediction


@dataclass(frozen=True, eq=False)
class _Softmax:
    """A likelihood."""

    # How far each class's logit lies above that of the true class.
    leads: Array
    weight: Array
    groups: GroupIds

    @cached_property
    def _ends(self) -> tuple[Array, Array]:
        return self.leads.min(axis=0), self.leads.max(axis=0)

    @cached_property
    def group_ends(self) -> tuple[Array, Array]:
        return self.groups.reduce("min", self._ends[0]), self.groups.reduce("max", self._ends[1])

    def of_groups(self, kept: Array) -> "_Softmax":
        rows = kept[self.groups.group]
        groups = GroupIds((kept.cumsum() - 1)[self.groups.group[rows]], int(kept.sum()))
        return _Softmax(self.leads[:, rows], self.weight[rows], groups)

    def reach(self, step: Array) -> Array:
        reach: Array = np.abs(step[0]) * (self.group_ends[1] - self.group_ends[0])
        return reach

    def newton(self, parameters: Array) -> tuple[Array, Array]:
        slope = self.groups.broadcast(parameters[0])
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
