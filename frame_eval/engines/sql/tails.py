"""Tails of distributions in plain arithmetic, since SQL has none. The local engine has SciPy's."""

import math

import numpy as np

from frame_eval.formula.term import Term, apply

_NODES = 24


def t_tail_by_quadrature(t: Term, freedom: Term) -> Term:
    """The two-sided tail of Student's t, to about six digits.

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
