"""The metrics of calibration, against scikit-learn, SciPy and the textbook's sandwich."""

import brute_force as brute
import numpy as np
import polars as pl
import pytest
from frames import assert_same, call, predictions
from generated import frames, rows_by_group
from hypothesis import given
from peers import logistic_regression
from scipy.special import expit, logit
from scipy.stats import binomtest

import frame_eval as fe

FITTED = ["calibration_slope", "calibration_intercept"]


@pytest.mark.parametrize("weight", [None, "w"])
def test_the_slope_is_scikit_learns(kind, weight):
    data = predictions()
    found = call(data, kind, "metrics", "y", "q", metrics=FITTED, by="g", weight=weight)
    groups = (data.filter(g=g) for g in found["g"])
    expected = [logistic_regression(rows, "q", weight).coef_.item() for rows in groups]
    assert_same(found, {"calibration_slope": expected}, 1e-7)


def test_the_interval_of_the_slope_is_the_sandwich():
    data = predictions(20_000)
    model = logistic_regression(data, "q")
    x = np.c_[np.ones(len(data)), logit(data["q"].to_numpy())]
    p = model.predict_proba(x[:, 1:])[:, 1]
    bread = np.linalg.inv(x.T @ (x * (p * (1 - p))[:, None]))
    influence = (x * (data["y"].to_numpy() - p)[:, None]) @ bread[1]
    *_, low, high = data.eval.metrics("y", "q", metrics=FITTED[0], ci=0.95).row(0)
    assert (high - low) / 2 == pytest.approx(1.96 * np.linalg.norm(influence), rel=0.002)


def test_intervals_cover():
    rng = np.random.default_rng(0)
    z = rng.normal(-2, 1.2, 200_000)
    data = pl.DataFrame(
        {"y": rng.random(len(z)) < expit(z), "p": expit(z), "g": np.arange(len(z)) % 1000}
    )
    truth = {"oe_ratio": 1, "calibration_slope": 1, "calibration_intercept": 0}
    found = data.eval.metrics("y", "p", metrics=list(truth), by="g", ci=0.95)
    for name, value in truth.items():
        assert (
            0.93 < ((found[f"{name}_low"] < value) & (found[f"{name}_high"] > value)).mean() < 0.98
        )


@pytest.mark.parametrize(
    ("y", "p", "has_intercept"),
    [
        ([0, 0, 1, 1], [0.1, 0.2, 0.3, 0.4], False),
        ([1, 1, 0, 0], [0.1, 0.2, 0.3, 0.4], False),
        ([1, 1], [0.1, 0.2], False),
        ([0, 0, 1, 1], [0.1, 0.2, 0.2, 0.4], True),
        ([0, 1, 0], [0.2, 0.2, 0.2], True),
        ([0, 1, 0, 1], [0.1, 0.3, 0.1 + 0.2, 0.9], True),
    ],
    ids=["separate", "reversed", "one class", "one tie", "one score", "rounding"],
)
def test_no_huge_slope(y, p, has_intercept):
    *_, slope, intercept = (
        pl.DataFrame({"y": y, "p": p}).eval.metrics("y", "p", metrics=FITTED).row(0)
    )
    assert (slope, intercept is not None) == (None, has_intercept)


def test_classes_that_hardly_overlap():
    rows = [(int(p > 0.7), p, 1) for p in np.linspace(0, 1, 300)] + [(1, 0.6989, 1)]
    data = pl.DataFrame(rows, ["y", "p", "w"], orient="row")
    expected = brute.logistic(rows, True)
    assert data.eval.metrics("y", "p", metrics=FITTED)[FITTED[0]][0] == pytest.approx(expected)


@given(frame=frames())
def test_binomial_p_of_counted_rows(frame):
    found = call(
        frame, "lazy", "metrics", "y", "p", metrics="binomial_p", by="g", weight=fe.counts("w")
    )
    groups = rows_by_group(frame.filter(pl.col("w") > 0), True)
    assert_same(found, {"binomial_p": [brute.binomial_tail(rows) for rows in groups]})


def test_binomial_p_keeps_its_digits_in_the_tail():
    data = pl.DataFrame({"y": [1] * 60 + [0] * 940, "p": 0.01})
    expected = binomtest(60, 1000, 0.01, "greater").pvalue
    found = data.eval.metrics("y", "p", metrics="binomial_p", ci=0.95).row(0)
    assert found[2:] == (pytest.approx(expected, abs=0), None, None)


@pytest.mark.parametrize(
    ("score", "options", "phrase"),
    [
        ("p", {"weight": "w"}, "fe.counts"),
        ("p", {"prevalence": 0.1}, "prevalence"),
        ("p", {"cluster": "g", "ci": 0.95}, "independent"),
        ("p", {"per": "g"}, "not per="),
        ({0: "p", 1: "q"}, {}, "average=None"),
    ],
)
def test_binomial_p_is_refused(score, options, phrase):
    with pytest.raises(fe.EvalError, match=f"binomial_p.*{phrase}"):
        predictions().eval.metrics("y", score, metrics="binomial_p", **options)


@pytest.mark.parametrize("name", [*FITTED, "binomial_p"])
def test_local_metrics_are_refused_by_name(duckdb, name):
    with pytest.raises(fe.EvalError, match=f"{name}, which needs"):
        fe.evaluate(duckdb.load(predictions(5))).metrics("y", "p", metrics=name)


@pytest.mark.parametrize("arguments", [(0,), (1,), (0.5, 0), (0.5, 1, -1)])
def test_bad_costs(arguments):
    with pytest.raises(fe.EvalError, match="must be a number"):
        fe.metrics.min_dcf(*arguments)
