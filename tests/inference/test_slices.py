"""The search for weak slices."""

import numpy as np
import polars as pl
import pytest
from frames import assert_same, call, predictions
from generated import shuffled
from scipy import stats
from sklearn import metrics as sk

import frame_eval as fe

FRAME = predictions(3000)
WEAK = (pl.col("g") == "south") & (pl.col("h") == 2)
PLANTED = FRAME.with_columns(p=pl.when(WEAK).then(pl.col("p").shuffle(0)).otherwise("p"))


@pytest.mark.parametrize("metric", ["roc_auc", "log_loss", "accuracy", "average_precision"])
def test_a_planted_slice_is_found_and_clean_data_has_none(metric, kind):
    options = {"over": ["g", "h", "w"], "metric": metric, "resamples": 50}
    found = call(PLANTED, kind, "slices", "y", "p", **options)
    assert (found["slice"][0], found["verdict"][0]) == ("g = south, h = 2", "worse")
    assert found["p_value"] == sorted(found["p_value"])
    assert_same(found, {"p_adjusted": stats.false_discovery_control(found["p_value"]).tolist()})
    assert set(call(FRAME, kind, "slices", "y", "p", **options)["verdict"]) == {"no evidence"}


def test_values_are_those_of_the_slice_and_the_rest_of_its_group():
    frame = PLANTED.with_columns(part=pl.int_range(pl.len()) % 2)
    table = frame.eval.slices("y", "p", over=["g", "h"], by="part", weight="w", resamples=20)
    row = table.filter(part=1, slice="g = south, h = 2").row(0, named=True)
    inside, rest = (frame.filter(rows, part=1) for rows in (WEAK, ~WEAK))
    expected = [sk.roc_auc_score(f["y"], f["p"], sample_weight=f["w"]) for f in (inside, rest)]
    assert [row["value"], row["rest_value"]] == pytest.approx(expected)
    assert (row["n"], row["n_pos"]) == (inside.height, inside["y"].sum())


def test_the_classic_test_of_a_proportion_is_fishers():
    table = PLANTED.eval.slices("y", "p", over="g", metric="fnr", interval="classic").filter(
        slice="g = south"
    )
    cells = PLANTED.eval.metrics("y", "p", by=pl.col("g") == "south", metrics=["tp", "fn"])
    expected = stats.fisher_exact(cells.select("tp", "fn").to_numpy(), "greater").pvalue
    assert table["p_value"].item() == pytest.approx(expected)


def test_continuous_columns_are_cut_and_small_slices_are_not_tested():
    age = np.append(np.arange(1, 2997) / 4, [np.nan] * 4)
    table = FRAME.with_columns(age=age).eval.slices("y", "p", over="age")
    assert dict(table.select("slice", "n").rows()) == {
        "age <= 187.25": 749,
        "187.25 < age <= 374.5": 749,
        "374.5 < age <= 561.75": 749,
        "age > 561.75": 749,
        "age = null": 4,
    }
    assert table.select("slice", "p_value", "verdict").row(-1) == ("age = null", None, "too small")


def test_a_slice_that_is_nearly_everything_is_judged_by_its_small_rest():
    frame = FRAME.with_columns(common=pl.int_range(pl.len()) >= 60)
    table = frame.eval.slices("y", "p", over="common").filter(slice="common = True")
    sides = frame.eval.roc_auc("y", "p", by="common", ci=0.95)
    errors = (sides["roc_auc"] - sides["roc_auc_low"]) / stats.norm.ppf(0.975)
    expected = stats.norm.cdf(table["diff"].item() / np.hypot(*errors))
    assert table["p_value"].item() == pytest.approx(expected, abs=0.01)


def test_row_order_is_irrelevant():
    options = {"over": ["g", "q"], "metric": "brier", "resamples": 20}
    assert_same(
        *(call(f, "polars", "slices", "y", "p", **options) for f in (FRAME, shuffled(FRAME)))
    )


def test_too_many_slices_are_refused():
    with pytest.raises(fe.EvalError, match="limit of 10,000"):
        predictions(11_000).eval.slices("y", "p", over=pl.col("q").cast(pl.String))


def test_no_rows_give_no_slices(kind):
    assert call(FRAME.clear(), kind, "slices", "y", "p", over=["h", "w"])["slice"] == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"over": "g", "metric": fe.metrics.precision_at_k(100)}, "number of rows"),
        ({"over": "g", "metric": fe.metrics.cost(1, 2)}, "number of rows"),
        ({"over": [pl.col("w") > 1, pl.col("w") == 0]}, "both named 'w'"),
    ],
)
def test_searches_that_would_mislead_are_refused(options, words):
    with pytest.raises(fe.EvalError, match=words):
        FRAME.eval.slices("y", "p", **options)
