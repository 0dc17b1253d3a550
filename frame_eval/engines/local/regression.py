"""Logistic and isotonic regression on a sweep's scores, in all its groups at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from frame_eval.engines.local.batch import Segments
from frame_eval.formula.operations import Array

_MAX_ITERATIONS = 200
# A step's size is the most that it changes any row's log-odds.
# After a step this short, the error is about its square.
_TOLERANCE = 1e-6
# The share of a very large logit's log-odds that rounding leaves uncertain.
_ROUNDING = 1e-12
# Within this size, curvature changes too little for Newton's step to lower the likelihood.
_SAFE_STEP = 1.5


class Likelihood(Protocol):
    """Parameters lie on the first axis, and groups on the second."""

    def newton(self, parameters: Array) -> tuple[Array, Array]:
        """The gradient there, and Newton's step."""

    def step_size(self, step: Array) -> Array: ...

    def of_groups(self, kept: Array) -> Self: ...


def maximise(likelihood: Likelihood, start: Array) -> Array:
    """Damped Newton's method: each group's optimum, or NaN if it does not converge."""
    best, at = np.full(start.shape, np.nan), start
    active: Array = np.arange(start.shape[1])
    with np.errstate(all="ignore"):
        _, step = likelihood.newton(at)
        damping = _damping(likelihood, at, step)
        for _ in range(_MAX_ITERATIONS):
            size = likelihood.step_size(step)
            is_rounding = size < _ROUNDING * likelihood.step_size(at)
            is_done = (size < _TOLERANCE) | (is_rounding & (np.abs(step) < _TOLERANCE).all(0))
            best[:, active[is_done]] = (at + step)[:, is_done]
            continues: Array = np.isfinite(size) & ~is_done
            if not continues.any():
                break
            if continues.mean() < 0.5:  # drop the rows of the groups that are done
                likelihood = likelihood.of_groups(continues)
                state = active, at, step, damping, size, continues
                active, at, step, damping, size, continues = (v[..., continues] for v in state)
            trial = at + damping * step
            gradient, next_step = likelihood.newton(trial)
            # A concave function that still rises at the end of a step has risen all along it.
            has_risen = (damping * size <= _SAFE_STEP) | ((gradient * step).sum(axis=0) >= 0)
            moves = continues & has_risen
            at, step = np.where(moves, trial, at), np.where(moves, next_step, step)
            damping = np.where(moves, _damping(likelihood, at, step), damping / 2)
    return best


def _damping(likelihood: Likelihood, at: Array, step: Array) -> Array:
    """The fraction of a step to try. Near zero curvature, the full Newton step is huge."""
    longest = 20 + 2 * likelihood.step_size(at)
    return np.asarray(np.minimum(longest / likelihood.step_size(step), 1))


def logistic_fit(method: str, segments: Segments, x: Array, pos: Array, neg: Array) -> Array:
    """Each group's intercept and slope, on a new first axis. A group whose x is null has none."""
    x, pos, neg = np.broadcast_arrays(x, pos, neg)
    shape = (*x.shape[:-1], segments.count)
    sizes = np.broadcast_to(segments.sizes, shape).ravel()
    likelihood = _Logistic(method, x.ravel(), pos.ravel(), neg.ravel(), sizes)
    has_fit = sizes > 0
    has_fit[has_fit] = ~np.isnan(likelihood.x[likelihood.starts[has_fit]])
    fits = np.full((2, len(sizes)), np.nan)
    if has_fit.any():
        fittable = likelihood if has_fit.all() else likelihood.of_groups(has_fit)
        fits[:, has_fit] = maximise(fittable, fittable.start())
    return fits.reshape(2, *shape)


@dataclass(frozen=True, eq=False)
class _Logistic:
    """The logistic log-likelihood. Each group's rows are contiguous, in descending order of x."""

    method: str
    x: Array
    pos: Array
    neg: Array
    sizes: Array

    @cached_property
    def starts(self) -> Array:
        return self.sizes.cumsum() - self.sizes

    def of_groups(self, kept: Array) -> "_Logistic":
        rows = np.repeat(kept, self.sizes)
        x, pos, neg = self.x[rows], self.pos[rows], self.neg[rows]
        return _Logistic(self.method, x, pos, neg, self.sizes[kept])

    def start(self) -> Array:
        base_odds = np.log(self._sum(self.pos)) - np.log(self._sum(self.neg))
        zero = np.zeros(len(self.sizes))
        if self.method == "intercept":
            mean = self._sum(self._weight * self.x.clip(-700, 700)) / self._sum(self._weight)
            return np.stack([base_odds - mean, zero + 1])
        return np.stack([base_odds if self.method == "platt" else zero, zero])

    def step_size(self, step: Array) -> Array:
        ends = self.x[np.stack([self.starts, self.starts + self.sizes - 1])]
        return np.asarray(np.abs(step[0] + step[1] * ends).max(axis=0))

    def newton(self, parameters: Array) -> tuple[Array, Array]:
        # In place, since making an array takes as long as filling it.
        odds_against = np.repeat(-parameters[1], self.sizes)
        odds_against *= self.x
        odds_against -= np.repeat(parameters[0], self.sizes)
        np.exp(odds_against.clip(-700, 700, out=odds_against), out=odds_against)
        p = 1 / (1 + odds_against)
        q = np.multiply(odds_against, p, out=odds_against)  # 1 - p would lose the digits of a tail
        fn, fp = self.pos * q, self.neg * p
        variance = np.multiply(np.multiply(p, q, out=p), self._weight, out=p)
        if self.method == "intercept":
            return self._along_intercept(*map(self._sum, (fn, fp, variance)))
        residual = np.subtract(fn, fp, out=fn)
        gradient = np.stack([self._sum(residual), self._sum(np.multiply(residual, self.x, out=q))])
        h0, h1 = self._sum(variance), self._sum(np.multiply(variance, self.x, out=q))
        h2 = self._sum(np.multiply(q, self.x, out=q))
        if self.method == "temperature":
            return gradient, np.stack([np.zeros_like(h2), gradient[1] / h2])
        mean = h1 / h0
        slope_step = (gradient[1] - mean * gradient[0]) / (h2 - mean * h1)
        return gradient, np.stack([gradient[0] / h0 - mean * slope_step, slope_step])

    @staticmethod
    def _along_intercept(fn: Array, fp: Array, curvature: Array) -> tuple[Array, Array]:
        gradient, zero = fn - fp, np.zeros_like(fn)
        # Wrong scores of 0 and 1 can balance over a wide range, in which rounding would choose.
        is_flat = np.maximum(curvature, np.abs(gradient)) < 1e-6 * fn
        step = np.where(is_flat, np.nan, gradient / curvature)
        return np.stack([gradient, zero]), np.stack([step, zero])

    @cached_property
    def _weight(self) -> Array:
        return np.asarray(self.pos + self.neg)

    def _sum(self, per_row: Array) -> Array:
        return np.add.reduceat(per_row, self.starts, dtype=float)


def isotonic_blocks(segments: Segments, pos: Array, neg: Array) -> Array:
    """Each score's block, numbered from 0 at its group's lowest scores."""
    from scipy.optimize import isotonic_regression

    if not len(pos):
        return pos
    weight = pos + neg
    if not weight.all():  # a score of no weight joins the block above it, or else the highest
        rows = np.flatnonzero(weight)
        known = np.full(len(pos), np.nan)
        known[rows] = isotonic_blocks(segments.among(rows), pos[rows], neg[rows])
        highest = segments.broadcast(np.nan_to_num(segments.reduce("max", known)))
        return np.fmin(segments.accumulate("min", known), highest)
    relative = weight / segments.broadcast(segments.reduce("max", weight))
    # With each group shifted below the one before, one call fits all and none pools with another.
    shifted = pos / weight - 2.0 * segments.group
    fit = isotonic_regression(shifted, weights=relative.clip(1e-300), increasing=False)
    starts = np.unique(fit.blocks[:-1])
    rate = np.add.reduceat(pos, starts) / np.add.reduceat(weight, starts)
    is_first = np.zeros(len(pos) + 1, bool)
    is_first[starts[1:][~np.isclose(rate[1:], rate[:-1], rtol=1e-12, atol=0)]] = True
    is_first[segments.offsets] = True
    from_top = segments.cum_sum(is_first[:-1])
    blocks: Array = segments.broadcast(segments.reduce("max", from_top)) - from_top
    return blocks
