"""Logistic regression on a sweep's scores, in all its groups and resamples at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from frame_eval.engines.local.sweep.groupings import Runs
from frame_eval.engines.local.sweep.newton import maximise
from frame_eval.formula.as_numpy import Array


def logistic_fit(method: str, x: Array, pos: Array, neg: Array, runs: Runs) -> Array:
    """Each group's intercept and slope, on a new first axis. A group whose x is null has none."""
    x, pos, neg = np.broadcast_arrays(x, pos, neg)
    shape = (*x.shape[:-1], runs.count)
    sizes = np.broadcast_to(runs.sizes, shape).ravel()
    every = _Scores(method, x.ravel(), pos.ravel(), neg.ravel(), sizes)
    has_fit = sizes > 0
    has_fit[has_fit] = ~np.isnan(every.x[every.starts[has_fit]])
    found = np.full((2, len(sizes)), np.nan)
    if has_fit.any():
        scores = every if has_fit.all() else every.of_groups(has_fit)
        found[:, has_fit] = maximise(scores, scores.start())
    return found.reshape(2, *shape)


@dataclass(frozen=True, eq=False)
class _Scores:
    """A likelihood. Each group's rows follow one another, by falling x."""

    method: str
    x: Array
    pos: Array
    neg: Array
    sizes: Array

    @cached_property
    def starts(self) -> Array:
        return self.sizes.cumsum() - self.sizes

    def of_groups(self, kept: Array) -> "_Scores":
        rows = np.repeat(kept, self.sizes)
        return _Scores(self.method, self.x[rows], self.pos[rows], self.neg[rows], self.sizes[kept])

    def start(self) -> Array:
        base_odds = np.log(self._sum(self.pos)) - np.log(self._sum(self.neg))
        zero = np.zeros(len(self.sizes))
        if self.method == "intercept":
            mean = self._sum(self._weight * self.x.clip(-700, 700)) / self._sum(self._weight)
            return np.stack([base_odds - mean, zero + 1])
        return np.stack([base_odds if self.method == "platt" else zero, zero])

    def reach(self, step: Array) -> Array:
        ends = self.x[np.stack([self.starts, self.starts + self.sizes - 1])]
        reach: Array = np.abs(step[0] + step[1] * ends).max(axis=0)
        return reach

    def newton(self, parameters: Array) -> tuple[Array, Array]:
        # In place, since making an array takes as long as filling it.
        odds_against = np.repeat(-parameters[1], self.sizes)
        odds_against *= self.x
        odds_against -= np.repeat(parameters[0], self.sizes)
        np.exp(odds_against.clip(-700, 700, out=odds_against), out=odds_against)
        p = 1 / (1 + odds_against)
        q = np.multiply(odds_against, p, out=odds_against)  # 1 - p would lose the digits of a tail
        missed, alarmed = self.pos * q, self.neg * p
        variance = np.multiply(np.multiply(p, q, out=p), self._weight, out=p)
        if self.method == "intercept":
            return self._along_intercept(*map(self._sum, (missed, alarmed, variance)))
        residual = np.subtract(missed, alarmed, out=missed)
        gradient = np.stack([self._sum(residual), self._sum(np.multiply(residual, self.x, out=q))])
        h0, h1 = self._sum(variance), self._sum(np.multiply(variance, self.x, out=q))
        h2 = self._sum(np.multiply(q, self.x, out=q))
        if self.method == "temperature":
            return gradient, np.stack([np.zeros_like(h2), gradient[1] / h2])
        mean = h1 / h0
        turn = (gradient[1] - mean * gradient[0]) / (h2 - mean * h1)
        return gradient, np.stack([gradient[0] / h0 - mean * turn, turn])

    @staticmethod
    def _along_intercept(missed: Array, alarmed: Array, curvature: Array) -> tuple[Array, Array]:
        gradient, zero = missed - alarmed, np.zeros_like(missed)
        # Wrong scores of 0 and 1 can balance over a wide range, in which rounding would choose.
        is_flat = np.maximum(curvature, np.abs(gradient)) < 1e-6 * missed
        step = np.where(is_flat, np.nan, gradient / curvature)
        return np.stack([gradient, zero]), np.stack([step, zero])

    @cached_property
    def _weight(self) -> Array:
        weight: Array = self.pos + self.neg
        return weight

    def _sum(self, per_row: Array) -> Array:
        return np.add.reduceat(per_row, self.starts, dtype=float)
