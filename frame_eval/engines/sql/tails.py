"""Distributions in plain arithmetic, since SQL has none. The local engine has SciPy's."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from frame_eval.formula.term import NORMAL, UNITY, Term, apply, as_term, least, where

_NODES = 32
_DEGREE = 12
# Up to this many of the rarer outcome, the sign test sums its terms one by one.
_MOST_SUMMED = 30


def _t_tail(t: Term, freedom: Term) -> Term:
    """The two-sided tail of Student's t, to about five digits.

    It is Craig's integral of (1 + t² / (freedom sin² x))^(-freedom / 2) over a quarter turn. The
    nodes crowd toward x = 0, where a small t makes the integrand steep.
    """
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    place, ratio, power = (nodes + 1) / 2, t * t / freedom, freedom / -2
    sines, shares = np.sin(math.pi / 2 * place**2), weights * place
    return apply(
        "total",
        *(
            share * (power * (1 + ratio / sine**2).log()).exp()
            for sine, share in zip(sines.tolist(), shares.tolist(), strict=True)
        ),
    ).clip(0, 1)


def _t_quantile(probability: Term, freedom: Term) -> Term:
    """From one degree of freedom up, its logarithm is all but a polynomial in 1 / freedom."""
    from scipy.special import stdtrit

    def exact(x: Any) -> Any:
        return np.log(stdtrit(2 / (x + 1), probability.value))

    powers = np.polynomial.chebyshev.cheb2poly(
        np.polynomial.chebyshev.chebinterpolate(exact, _DEGREE)
    )
    x = 2 / freedom - 1
    return reduce(
        lambda total, c: total * x + c, powers[-2::-1].tolist(), as_term(powers[-1])
    ).exp()


def _sign_test(wins: Term, losses: Term) -> Term:
    """The two-sided binomial tail at one half. Past a few terms it is Peizer and Pratt's."""
    k, n = least(wins, losses), wins + losses
    summed = UNITY
    for i in range(_MOST_SUMMED, 0, -1):
        summed = 1 + (k >= i) * (n - (i - 1)) / i * summed
    below, above, half = k + 0.5, n - k - 0.5, n / 2
    deviance = below * (below / half).log() + above * (above / half).log()
    distance = k + 0.5 - half + 0.01 * (1 / (k + 1) - 1 / (n - k))
    z = distance / (half - below) * (2 * deviance / (1 + 1 / (6 * n))).clip(0).sqrt()
    tail = where(
        k <= _MOST_SUMMED, 2 * summed * (-math.log(2) * n).exp(), apply("t_tail", z, NORMAL)
    )
    return where(n - 2 * k <= 1, 1, tail)


DISTRIBUTIONS: dict[str, Callable[..., Term]] = {
    "t_tail": _t_tail,
    "t_quantile": _t_quantile,
    "sign_test": _sign_test,
}
