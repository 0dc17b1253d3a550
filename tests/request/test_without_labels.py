"""`label=None` and `fe.soft`."""

import numpy as np
import polars as pl
import pytest
from animals import CLASSES, SCORES, animals
from databases import check, check_sql, on_expressions
from frames import assert_same, binary_metrics, call, predictions, tiny_chunks, weighing_copies
from sklearn import metrics as sk

import frame_eval as fe

DATA = predictions(120).with_columns(pl.col("p").round(2), share=pl.col("q").round(1))
SOFT = fe.soft("share")


def split(weight):
    """Each row as a positive and a negative, which share its weight."""
    parts = [(1, pl.col("share")), (0, 1 - pl.col("share"))]
    return pl.concat(DATA.with_columns(y=y, part=share * weight) for y, share in parts)


def test_no_label_gives_alert_rate_and_mean_score(kind):
    found = call(DATA.drop("y"), kind, "metrics", None, "p", by="g", threshold=0.3)
    expected = DATA.group_by("g").agg(
        n=pl.len(), alert_rate=(pl.col("p") >= 0.3).mean(), mean_score=pl.col("p").mean()
    )
    assert list(found) == expected.columns
    assert_same(found, expected.sort("g").to_dict(as_series=False))


@pytest.mark.parametrize("options", [{}, {"cluster": "w"}, {"weight": fe.counts("w")}])
def test_intervals_and_tests_need_no_label(options):
    options = {"metrics": ["alert_rate", "mean_score"], "ci": 0.9, **options}
    for method in ("metrics", "compare"):
        found, expected = (
            call(DATA, "polars", method, y, ["p", "q"], **options) for y in (None, "y")
        )
        assert_same(expected, found)


def test_a_budget_is_met_with_no_label():
    options = {"maximize": "alert_rate", "at_most": {"alert_rate": 0.1}}
    table = DATA.eval.choose_threshold(None, "q", **options)
    assert table.to_dicts() == [
        {"threshold": DATA["q"].sort()[-12], "feasible": True, "alert_rate": 0.1}
    ]
    assert DATA.eval.metrics(None, "q", threshold=table)["alert_rate"].item() == 0.1
    assert DATA.eval.sweep(None, "q", thresholds=table["threshold"]).rows() == [(table[0, 0], 0.1)]


def test_classes_get_a_row_each_with_no_label(kind):
    frame = animals()
    shares = {"class_label": CLASSES, "alert_rate": [(frame["guess"] == c).mean() for c in CLASSES]}
    means = {"mean_score": [frame[c].mean() for c in CLASSES]}
    assert_same(call(frame, kind, "metrics", None, "probs", classes=CLASSES), shares | means)
    assert_same(call(frame, kind, "metrics", None, prediction="guess", average=None), shares)
    flagged = {"alert_rate": [(frame[c] >= 0.3).mean() for c in CLASSES]}
    assert_same(call(frame, kind, "metrics", None, SCORES, threshold=0.3), flagged | means)


@pytest.mark.parametrize("weight", [None, "w", fe.counts("w")], ids=["plain", "weights", "counts"])
def test_a_soft_row_is_a_positive_and_a_negative(kind, weight):
    metrics = weighing_copies(binary_metrics())
    parts = split(1 if weight is None else pl.col("w"))
    with tiny_chunks(64):
        found = call(DATA, kind, "metrics", SOFT, "p", metrics=metrics, by="h", weight=weight)
    expected = call(parts, "polars", "metrics", "y", "p", metrics=metrics, by="h", weight="part")
    assert_same(found, {name: expected[name] for name in metrics})
    copies = pl.col("w") if weight not in (None, "w") else pl.col("w") * 0 + 1
    sizes = DATA.group_by("h").agg(n=copies.sum(), n_pos=(copies * pl.col("share")).sum())
    assert_same(found, sizes.sort("h").to_dict(as_series=False))
    assert ("weight_sum" in found) == (weight == "w")


def test_soft_labels_agree_with_scikit_learn():
    parts = split(1)
    arguments = {"y_true": parts["y"], "y_score": parts["p"], "sample_weight": parts["part"]}
    expected = {
        "roc_auc": [float(sk.roc_auc_score(**arguments))],
        "average_precision": [float(sk.average_precision_score(**arguments))],
    }
    assert_same(call(DATA, "polars", "metrics", SOFT, "p"), expected)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("metrics", {"metrics": binary_metrics(), "prevalence": 0.1}),
        ("metrics", {"metrics": binary_metrics()}),
        ("sweep", {"thresholds": [0.2, 0.5]}),
        ("roc", {}),
        ("pr", {}),
        ("calibration", {}),
        ("calibration", {"strategy": "quantile"}),
        ("calibration", {"strategy": "isotonic"}),
        ("choose_threshold", {"maximize": "f1"}),
        ("confusion", {}),
        ("gains", {}),
        ("classification_report", {}),
    ],
)
def test_shares_of_0_and_1_are_labels(method, options, weight):
    found, expected = (
        call(DATA, "polars", method, label, "p", by="h", weight=weight, **options)
        for label in (fe.soft("y"), "y")
    )
    assert list(found) == list(expected)
    assert_same(found, expected)


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
def test_bins_count_rows(strategy):
    found, hard = (DATA.eval.calibration(y, "p", strategy=strategy) for y in (SOFT, "y"))
    assert found["n"].to_list() == hard["n"].to_list()
    assert (found["n"] * found["observed"]).sum() == pytest.approx(DATA["share"].sum())


@pytest.mark.parametrize("weight", [None, "w"])
def test_bands_sum_the_shares(duckdb, weight):
    found = check(duckdb, DATA, "gains", SOFT, "p", bins=4, weight=weight)
    assert found["n"].sum() == DATA.height
    assert found["n_pos"].sum() == pytest.approx(DATA["share"].sum())


@pytest.mark.parametrize("weight", [None, "w", fe.counts("w")], ids=["plain", "weights", "counts"])
def test_in_expressions(weight):
    for label, names in [(SOFT, ["roc_auc", "tp", "ece"]), (None, ["alert_rate"])]:
        options = {"metrics": {name: name for name in names}, "by": "g", "weight": weight}
        found = on_expressions(DATA, label, "p", **options)
        assert_same(call(DATA, "polars", "metrics", label, "p", **options), found)
    with pytest.raises(fe.EvalError, match="recall needs labels"):
        pl.col("p").eval.recall(None)


def test_calibrated_scores_estimate_their_own_metrics():
    frame, metrics = predictions(50_000), ["roc_auc", "precision", "recall", "brier"]
    estimated, real = (frame.eval.metrics(y, "p", metrics=metrics) for y in (fe.soft("p"), "y"))
    assert np.allclose(estimated.select(metrics), real.select(metrics), atol=0.01)


def test_plots_of_shares_leave_the_intervals_out():
    pytest.importorskip("altair", reason="needs the plot extra")
    assert "observed_low" not in DATA.eval.plot.calibration(SOFT, "p").to_json()
    assert "roc_auc_low" not in DATA.eval.report(SOFT, ["p", "q"], by="g").tables["overall"].columns


def test_a_missing_share_drops_one_row(kind):
    frame = {"share": [0.5, None, 1.0], "p": [0.9, 0.9, 0.1]}
    found = call(frame, kind, "recall", SOFT, "p", missing="drop")
    assert_same(found, {"n": [2], "n_pos": [1.5], "n_dropped": [1], "recall": [1 / 3]})


@pytest.mark.parametrize("name", ["duckdb", "postgres"])
def test_as_text_for_a_database(name, request):
    database = request.getfixturevalue(name)
    check_sql(database, DATA, SOFT, "p", metrics=["roc_auc", "tp"], by="h", weight="w")
    check_sql(database, DATA, None, "p", by="h")


def test_on_duckdb(duckdb):
    check(duckdb, DATA, "metrics", SOFT, ["p", "q"], by=fe.rollup("h"), missing="drop")
    check(duckdb, DATA, "calibration", SOFT, "p", strategy="quantile", weight="w")
    check(duckdb, DATA, "confusion", SOFT, "p")
    check(duckdb, DATA, "roc", SOFT, "p")
    check(duckdb, DATA, "metrics", None, "p", ci=0.9)
    check(duckdb, animals().drop("tags", "probs"), "metrics", None, SCORES)
    check(duckdb, animals().select("guess"), "metrics", None, prediction="guess", average=None)


@pytest.mark.parametrize(
    ("method", "label", "options", "message"),
    [
        ("roc_auc", None, {}, "roc_auc needs labels"),
        ("sweep", None, {"metrics": "recall"}, "recall needs labels"),
        ("roc", None, {}, "needs labels"),
        ("classification_report", None, {}, "needs labels"),
        ("metrics", SOFT, {"metrics": "mrr"}, "needs whole rows"),
        ("confusion", None, {}, "needs labels"),
        ("calibration", None, {}, "needs labels"),
        ("slices", None, {"over": "g", "metric": "alert_rate"}, "needs labels"),
        ("metrics", None, {"prevalence": 0.1}, "label=None has none"),
        ("metrics", None, {"class_col": "g", "average": "macro"}, "Leave average out"),
        ("metrics", SOFT, {"pos_label": 0}, "pos_label names one of the labels"),
        ("metrics", SOFT, {"ci": 0.95}, "ci cannot be given with fe.soft"),
        ("slices", SOFT, {"over": "g"}, "cannot be given with fe.soft"),
        ("metrics", SOFT, {"class_col": "g"}, "fe.soft is for a binary problem"),
        ("metrics", fe.soft("w"), {}, r"'w' runs from 0 to 3, and fe.soft takes shares"),
        ("metrics", fe.soft("g"), {}, "not numbers"),
        ("metrics", "share", {}, "fe.soft"),
    ],
)
def test_refusals(method, label, options, message):
    with pytest.raises(fe.EvalError, match=message):
        getattr(DATA.eval, method)(label, "p", **options)
