"""`fe.counts` gives the result of the repeated rows."""

import polars as pl
import pytest
from animals import SCORES, animals
from databases import check
from frames import assert_same, call, predictions

import frame_eval as fe

ROW = pl.int_range(pl.len())
# One group has only rows that count no times, and one such row has no label.
FRAME = predictions(90).with_columns(
    w=pl.when(g="west").then(0).otherwise("w"),
    user=ROW % 9,
    y=pl.when((pl.col("g") != "west") | (ROW % 2 == 0)).then("y"),
    holes=pl.when(ROW % 5 > 0).then("p"),
)
SOME = ["auc", "ap", "tp", "recall", "f1", "brier", "ece", "ece_floor"]
CALLS = {
    "intervals": ("metrics", "p", {"metrics": [*SOME, "ks", "eer"], "ci": 0.9, "by": "g"}),
    "clusters": ("metrics", "p", {"metrics": SOME, "ci": 0.9, "cluster": "user"}),
    "dropped": ("metrics", "holes", {"metrics": ["f1", "ece"], "missing": "drop", "by": "g"}),
    "compare": ("compare", ["p", "q"], {"metrics": ["auc", "accuracy", "f1", "brier"]}),
    "confusion": ("confusion", "p", {}),
    "bands": ("roc", "p", {"ci": 0.9}),
    "bins": ("calibration", "p", {"ci": 0.9, "strategy": "quantile", "bins": 3}),
    "choice": (
        "choose_threshold",
        "p",
        {"maximize": "tp", "at_most": {"fpr": 0.3}, "confidence": 0.9},
    ),
}
LOCAL = {
    "bootstrap": ("metrics", "p", {"metrics": SOME, "ci": 0.9, "resamples": 30}),
    "slices": ("slices", "p", {"over": ["g", "q"], "min_class_count": 3}),
}


def repeated(frame):
    return frame[[row for row, w in enumerate(frame["w"]) for _ in range(w)]]


@pytest.mark.parametrize("name", CALLS | LOCAL)
def test_as_the_repeated_rows(name, kind):
    method, score, options = (CALLS | LOCAL)[name]
    found = call(FRAME, kind, method, "y", score, weight=fe.counts("w"), **options)
    expected = call(repeated(FRAME), kind, method, "y", score, **options)
    assert list(found) == list(expected)
    for column in {"n", "n_pos", "n_dropped", "tp", "count"}.intersection(found):
        assert isinstance(found[column][0], int)
    assert_same(found, expected)


@pytest.mark.parametrize("average", ["macro", None])
def test_several_classes(average):
    frame, options = animals(), {"average": average, "ci": 0.95}
    found = call(frame, "polars", "metrics", "y", SCORES, weight=fe.counts("w"), **options)
    assert_same(found, call(repeated(frame), "polars", "metrics", "y", SCORES, **options))


@pytest.mark.parametrize("name", CALLS)
def test_on_duckdb(name, duckdb):
    method, score, options = CALLS[name]
    check(duckdb, FRAME, method, "y", score, weight=fe.counts("w"), tolerance=1e-5, **options)


def test_in_an_expression():
    found = FRAME.drop_nulls("y").select(pl.col("p").eval.tp("y", weight=fe.counts("w")))
    assert found.equals(repeated(FRAME).select(pl.col("p").eval.tp("y")))
    assert found.dtypes == [pl.Int64]


def test_billions_of_rows_need_no_memory():
    frame = FRAME.with_columns(pl.col("w") * 10**9)
    found = frame.eval.roc_auc("y", "p", weight=fe.counts("w"), ci=0.95)
    assert found["n"].item() == frame["w"].sum()
    # A cluster is drawn whole, so its interval does not depend on the scale of the counts.
    options = {"weight": fe.counts("w"), "ci": 0.95, "cluster": "user", "seed": 0}
    many, few = (rows.eval.brier("y", "p", **options).row(0)[2:] for rows in (frame, FRAME))
    assert many == pytest.approx(few)


def test_a_bootstrap_of_billions_of_rows_agrees_with_the_standard_error():
    frame = FRAME.with_columns(pl.col("w") * 10**9, loss=(pl.col("y") - pl.col("p")) ** 2)
    found = frame.eval.brier("y", "p", weight=fe.counts("w"), by="g", ci=0.95, seed=0)
    for g, n, _, value, low, high in found.rows():
        loss, w = frame.filter(pl.col("g").eq_missing(g)).select("loss", "w")
        error = (((loss - value) ** 2 * w).sum() / n / n) ** 0.5
        assert (value - low, high - value) == pytest.approx((1.96 * error,) * 2, rel=0.15)


@pytest.mark.parametrize("key", [pl.col("g"), pl.col("g") * 1])
def test_a_group_by_leaves_out_a_group_that_is_counted_no_times(key):
    frame = pl.DataFrame({"g": [1, 2, 3, 3], "y": [1, 1, 0, 1], "p": 0.9, "k": [2, 0, 1, 1]})
    found = frame.lazy().group_by(key).eval.accuracy("y", "p", weight=fe.counts("k")).collect()
    assert found.select("g", "n", "accuracy").rows() == [(1, 2, 1.0), (3, 2, 0.5)]
