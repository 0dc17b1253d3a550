"""The distributions that SQL computes in plain arithmetic, against SciPy."""

import numpy as np
import pytest
from scipy import stats

from frame_eval.engines.sql.tails import DISTRIBUTIONS
from frame_eval.formula.as_numpy import Calculator
from frame_eval.formula.term import as_term, column

A, B = column("a", None), column("b", None)
FREEDOM = [1, 1.3, 2, 4.5, 9, 30, 1000, 1e9]


def computed(term, a, b):
    a, b = (np.ravel(x).astype(float) for x in np.meshgrid(a, b))
    return Calculator({A: a, B: b}, {})(term), a, b


def test_t_tail():
    found, t, freedom = computed(
        DISTRIBUTIONS["t_tail"](A, B), [0, 1e-4, 0.003, 0.02, 0.3, -1, 2, 4, 8], FREEDOM
    )
    assert found == pytest.approx(2 * stats.t.sf(abs(t), freedom), rel=5e-5)


@pytest.mark.parametrize("probability", [0.75, 0.95, 0.975, 0.995, 0.9995])
def test_t_quantile(probability):
    found, _, freedom = computed(DISTRIBUTIONS["t_quantile"](as_term(probability), B), [0], FREEDOM)
    assert found == pytest.approx(stats.t.ppf(probability, freedom), rel=2e-5)


def test_sign_test():
    counts = [0, 1, 4, 12, 30, 31, 32, 45, 60, 500, 560, 100_000, 100_700]
    found, wins, losses = computed(DISTRIBUTIONS["sign_test"](A, B), counts, counts)
    expected = np.minimum(2 * stats.binom.cdf(np.minimum(wins, losses), wins + losses, 0.5), 1)
    assert found == pytest.approx(expected, abs=2e-5)
