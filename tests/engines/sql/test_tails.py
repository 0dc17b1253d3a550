"""The distributions that SQL computes in plain arithmetic, against SciPy."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from frame_eval.formula.term import apply
from frame_eval.metrics.registry import Metric

FREEDOM = [1, 1.3, 2, 4.5, 9, 30, 1000, 1e9]
LEVELS = [0.75, 0.975, 0.9995]


def computed(duckdb, formula, a, b):
    """The formula for each pair of a and b, which are passed as the weights of tp and of fp."""
    a, b = (np.ravel(x).astype(float) for x in np.meshgrid(a, b))
    pair = np.arange(len(a))
    rows = pl.DataFrame(
        {"pair": [*pair, *pair], "y": [1] * len(a) + [0] * len(a), "p": 1.0, "w": [*a, *b]}
    )
    metric = Metric("value", "count", lambda c: formula(c.tp, c.fp), upper=np.inf)
    found = duckdb.call(rows, "metrics", "y", "p", by="pair", weight="w", metrics=[metric])
    return found["value"].to_numpy(), a, b


def test_t_tail(duckdb):
    sizes = [0, 1e-4, 0.003, 0.02, 0.3, 1, 2, 4, 8]
    found, t, dof = computed(duckdb, lambda a, b: apply("t_tail", -a, b), sizes, FREEDOM)
    assert found == pytest.approx(2 * stats.t.sf(t, dof), rel=1e-5, abs=0)


@pytest.mark.parametrize("level", LEVELS)
def test_t_quantile(duckdb, level):
    found, _, dof = computed(duckdb, lambda _, b: apply("t_quantile", level, b), [1], FREEDOM)
    assert found == pytest.approx(stats.t.ppf(level, dof), rel=2e-5)


def test_sign_test(duckdb):
    counts = [0, 1, 4, 12, 30, 31, 32, 45, 60, 500, 560, 100_000, 100_700]
    found, wins, losses = computed(duckdb, lambda a, b: apply("sign_test", a, b), counts, counts)
    expected = np.minimum(2 * stats.binom.cdf(np.minimum(wins, losses), wins + losses, 0.5), 1)
    assert found == pytest.approx(expected, abs=2e-5)
