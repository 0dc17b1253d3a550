"""Distributions in plain arithmetic, since SQL has none. The local engine has SciPy's.

Each takes columns, and agrees with SciPy to about five digits.
"""

import math
from functools import reduce
from typing import Any

import numpy as np

from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.dialects import Dialect
from frame_eval.engines.sql.nodes import Node
from frame_eval.formula.operations import NORMAL
from frame_eval.formula.term import Term, apply, least, where

_STEP, _STEPS = 0.1, 150
_DEGREE = 12
# Up to this many of the rarer outcome, the sign test sums its terms one by one.
_MOST_SUMMED = 30
_ONE = n.double(1)


def t_tail(dialect: Dialect, t: Node, dof: Node) -> Node:
    """The two-sided tail of Student's t: Craig's integral, by the midpoint rule.

    With c = cosh(x), it is 2 / pi times the integral of (1 + (t c)^2 / dof)^(-dof / 2) / c.
    """

    def add_point(total: Node, k: Node) -> Node:
        c = n.call("cosh", n.mul(n.sub(k, n.double(0.5)), n.double(_STEP)))
        base = n.add(_ONE, n.div(n.call("power", n.mul(t, c), n.double(2)), dof))
        return n.add(total, n.div(n.call("power", base, n.div(dof, n.double(-2))), c))

    return n.mul(dialect.fold(_STEPS, n.double(0), add_point), n.double(_STEP * 2 / math.pi))


def t_quantile(probability: float, dof: Node) -> Node:
    """A quantile of Student's t. For dof >= 1, a polynomial in 1 / dof fits its logarithm."""
    from scipy.special import stdtrit

    def exact(x: Any) -> Any:
        return np.log(stdtrit(1 / x, probability))

    fit = np.polynomial.Chebyshev.interpolate(exact, _DEGREE, [0, 1])
    powers = map(n.double, fit.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist())
    x = n.div(_ONE, dof)
    return n.call("exp", reduce(lambda total, power: n.add(n.mul(total, x), power), powers))


def ways_up_to(dialect: Dialect, k: Node, trials: Node) -> Node:
    """The sum of the binomial coefficients C(trials, i) for i up to a small k."""

    def add_term(total: Node, step: Node) -> Node:
        i = n.sub(n.double(_MOST_SUMMED + 1), step)
        ratio = n.div(n.add(n.sub(trials, i), _ONE), i)
        return n.when(n.le(i, k), n.add(_ONE, n.mul(ratio, total)), _ONE)

    return dialect.fold(_MOST_SUMMED, _ONE, add_term)


def sign_test(wins: Term, losses: Term) -> Term:
    """The two-sided sign test: exact for small counts, else Peizer and Pratt's approximation."""
    k, trials = least(wins, losses), wins + losses
    summed = 2 * apply("ways_up_to", k, trials) * (-math.log(2) * trials).exp()
    below, above, half = k + 0.5, trials - k - 0.5, trials / 2
    deviance = below * (below / half).log() + above * (above / half).log()
    distance = below - half + 0.01 * (1 / (k + 1) - 1 / (trials - k))
    z = distance / (half - below) * (2 * deviance / (1 + 1 / (6 * trials))).clip(0).sqrt()
    tail = where(k <= _MOST_SUMMED, summed, apply("t_tail", z, NORMAL))
    return where(trials - 2 * k <= 1, 1, tail)
