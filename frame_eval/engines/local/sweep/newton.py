"""Newton's method, on the concave likelihoods of many groups at once."""

from typing import Protocol, Self

import numpy as np

from frame_eval.formula.as_numpy import Array

_MOST_STEPS = 200
# A step is measured by its reach: the most that it changes any row's log-odds.
# After a step this short, the error is about its square.
_LAST_REACH = 1e-6
# The share of a very large logit's log-odds that rounding leaves uncertain.
_ROUNDING = 1e-12
# Within this reach, curvature changes too little for Newton's step to lower the likelihood.
_SAFE_REACH = 1.5


class Likelihood(Protocol):
    """Parameters lie on the first axis, and groups on the second."""

    def newton(self, parameters: Array) -> tuple[Array, Array]:
        """The gradient there, and Newton's step."""

    def reach(self, step: Array) -> Array: ...

    def of_groups(self, kept: Array) -> Self: ...


def maximise(likelihood: Likelihood, start: Array) -> Array:
    """Each group's best parameters, or NaN if it does not settle. No group affects another."""
    found, at = np.full(start.shape, np.nan), start
    places: Array = np.arange(start.shape[1])
    with np.errstate(all="ignore"):
        _, step = likelihood.newton(at)
        share = _first_share(likelihood, at, step)
        for _ in range(_MOST_STEPS):
            reach = likelihood.reach(step)
            is_rounding = reach < _ROUNDING * likelihood.reach(at)
            is_done = (reach < _LAST_REACH) | (is_rounding & (np.abs(step) < _LAST_REACH).all(0))
            found[:, places[is_done]] = (at + step)[:, is_done]
            goes_on: Array = np.isfinite(reach) & ~is_done
            if not goes_on.any():
                break
            if goes_on.mean() < 0.5:  # a few slow groups must not cost the rows of all
                likelihood = likelihood.of_groups(goes_on)
                places, at, step, share, reach, goes_on = (
                    values[..., goes_on] for values in (places, at, step, share, reach, goes_on)
                )
            trial = at + share * step
            gradient, next_step = likelihood.newton(trial)
            # What is concave, and still rises at the end of a step, has risen all along it.
            has_risen = (share * reach <= _SAFE_REACH) | ((gradient * step).sum(axis=0) >= 0)
            moves = goes_on & has_risen
            at, step = np.where(moves, trial, at), np.where(moves, next_step, step)
            share = np.where(moves, _first_share(likelihood, at, step), share / 2)
    return found


def _first_share(likelihood: Likelihood, at: Array, step: Array) -> Array:
    """How much of a step to try. Where the likelihood is almost straight, the whole is vast."""
    share: Array = np.minimum((20 + 2 * likelihood.reach(at)) / likelihood.reach(step), 1)
    return share
