"""`classification_report`, and the top label's calibration."""

import numpy as np
import polars as pl
import pytest
from animals import CLASSES, LABELS, SCORES, animals, long_form
from databases import check
from frames import assert_same, call, predictions
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import frame_eval as fe

DATA = animals().drop("tags", "probs", "named")
BINARY = predictions(100).with_columns(guess=(pl.col("p") >= 0.4).cast(pl.Int64))
AVERAGES = ["macro", "weighted", "micro"]


def report(names, truth, guess, **given):
    columns = sk.precision_recall_fscore_support(truth, guess, average=None, **given)
    rows = list(zip(*columns, strict=True))
    total = sum(row[3] for row in rows)
    for average in AVERAGES:
        found = sk.precision_recall_fscore_support(truth, guess, average=average, **given)
        rows.append((*found[:3], total))
    precision, recall, f1, support = np.array(rows, float).T.tolist()
    return {
        "class_label": [*names, None, None, None],
        "average": [*(None for _ in names), *AVERAGES],
        "support": support,
        "precision": precision,
        "recall": recall,
        "f1": f1,
    }


@pytest.mark.parametrize("model", [{"prediction": "guess"}, {"score": SCORES}])
def test_one_label(kind, model):
    found = call(DATA, kind, "classification_report", "y", **model)
    expected = report(CLASSES, DATA["y"], DATA["guess"])
    assert list(found) == list(expected)
    assert_same(found, expected)
    only = ["dog", "fox"]
    found = call(DATA, kind, "classification_report", "y", only=only, weight="w", **model)
    assert_same(found, report(only, DATA["y"], DATA["guess"], labels=only, sample_weight=DATA["w"]))


def test_several_labels(kind):
    truth, flags = DATA.select(LABELS.values()).to_numpy(), DATA.select(CLASSES).to_numpy() >= 0.3
    expected, method = report(CLASSES, truth, flags), "classification_report"
    assert_same(call(DATA, kind, method, LABELS, SCORES, threshold=0.3), expected)
    found = call(long_form(DATA), kind, method, "y", "p", class_col="animal", threshold=0.3)
    assert_same(found, expected)


def test_one_score_gives_both_classes(kind):
    found = call(BINARY, kind, "classification_report", "y", "p", threshold=0.4, weight="w")
    assert_same(found, report([0, 1], BINARY["y"], BINARY["guess"], sample_weight=BINARY["w"]))
    words = BINARY.with_columns(pl.col("y").replace_strict([0, 1], ["ham", "spam"]))
    found = call(words, kind, "classification_report", "y", "p", threshold=0.4, pos_label="spam")
    assert_same(found, report(["ham", "spam"], BINARY["y"], BINARY["guess"]))


def test_a_score_and_its_predictions_give_one_report():
    frame = pl.concat([BINARY, BINARY.filter(y=0).with_columns(g=pl.lit("one class"))])
    options = {"by": "g", "metrics": ["precision", "f1", "accuracy", "mcc", "fp", "npv"]}
    found = call(frame, "polars", "classification_report", "y", "p", threshold=0.4, **options)
    expected = call(frame, "polars", "classification_report", "y", prediction="guess", **options)
    assert_same(found, expected)


@pytest.mark.parametrize("more", [{}, {"resamples": 50}, {"cluster": "w"}])
def test_each_row_is_that_of_metrics(more):
    models = fe.models({"old": SCORES, "new": dict(zip(CLASSES, CLASSES[::-1], strict=True))})
    options = {"by": fe.rollup("g"), "metrics": ["f1", "roc_auc"], "ci": 0.9, **more}
    found = DATA.eval.classification_report("y", models, missing="drop", **options)
    assert found["average"].to_list() == [None, None, None, None, *AVERAGES] * 8
    for average in (None, *AVERAGES):
        expected = call(DATA, "polars", "metrics", "y", models, average=average, **options)
        rows = found.filter(pl.col("average").eq_missing(average)).to_dict(as_series=False)
        assert_same(rows, {name: v for name, v in expected.items() if name in rows})


def test_intervals_of_the_negative_class_are_those_of_its_own_rates():
    found = BINARY.eval.classification_report("y", "p", metrics="recall", ci=0.9)
    expected = BINARY.eval.metrics("y", "p", metrics=["specificity", "recall"], ci=0.9)
    assert found.row(0)[3:] + found.row(1)[3:] == pytest.approx(expected.row(0)[2:])
    assert (found["recall_low"] < found["recall"]).all()


def test_a_metric_of_the_whole_problem_has_no_value_for_a_class():
    found = DATA.eval.classification_report("y", SCORES, metrics=fe.metrics.top_k_accuracy(1))
    accuracy = pytest.approx((DATA["y"] == DATA["guess"]).mean())
    assert found[:, -1].to_list() == [None] * 4 + [accuracy] * 3


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
def test_the_top_label_curve_is_the_one_behind_ece(kind, strategy):
    options = {"by": "g", "weight": "w"}
    curve = call(
        DATA, kind, "calibration", "y", SCORES, top_label=True, strategy=strategy, **options
    )
    assert "class_label" not in curve
    gap, weight = (pl.col("observed") - pl.col("mean_score")).abs(), pl.col("weight_sum")
    found = pl.DataFrame(curve).group_by("g").agg(ece=(gap * weight).sum() / weight.sum())
    metrics = {"ece": fe.metrics.ece(10, strategy)}
    expected = call(DATA, kind, "metrics", "y", SCORES, metrics=metrics, **options)
    assert_same(expected, found.sort("g").to_dict(as_series=False))


@pytest.mark.parametrize("more", [{}, {"cluster": "w"}])
def test_the_top_label_curve_is_a_binary_one(more):
    top = DATA.with_columns(right=pl.col("y") == pl.col("guess"), top=pl.max_horizontal(CLASSES))
    logits = top.with_columns(pl.col(CLASSES).log())
    found = call(
        logits, "polars", "calibration", "y", fe.logits(SCORES), top_label=True, ci=0.9, **more
    )
    observed, mean = calibration_curve(top["right"], top["top"], n_bins=10, strategy="uniform")
    assert_same(found, {"observed": observed.tolist(), "mean_score": mean.tolist()})
    assert_same(found, call(top, "polars", "calibration", "right", "top", ci=0.9, **more))


def test_on_each_engine(engine):
    options = {"prediction": "guess", "by": "g", "only": ["dog", "fox"]}
    check(engine, DATA, "classification_report", "y", **options)


def test_combined_on_duckdb(duckdb):
    check(duckdb, DATA, "calibration", "y", SCORES, top_label=True, ci=0.9)
    options = {"by": fe.rollup("g"), "weight": "w", "missing": "drop", "metrics": "recall"}
    check(duckdb, DATA, "classification_report", LABELS, SCORES, ci=0.9, **options)
    check(duckdb, BINARY, "classification_report", "y", ["p", "q"], ci=0.9, **options)
    ordered = DATA.cast({"y": pl.Enum(CLASSES[::-1])})
    check(duckdb, ordered, "classification_report", "y", prediction="guess")
    check(duckdb, DATA.clear(), "classification_report", "y", prediction="guess")


@pytest.mark.parametrize(
    ("method", "arguments", "options", "message"),
    [
        ("classification_report", ("y", SCORES), {"average": "macro"}, "takes no average"),
        ("classification_report", ("is_cat", "cat"), {"metrics": "roc_auc"}, "four cells alone"),
        ("calibration", ("is_cat", "cat"), {"top_label": True}, "one label among several"),
        ("calibration", (LABELS, SCORES), {"top_label": True}, "one label among several"),
        ("calibration", ("y", SCORES), {"top_label": True, "only": ["cat"]}, "takes no only"),
        ("calibration", ("y", dict.fromkeys(CLASSES, "cat")), {"top_label": True}, "sum to 1"),
    ],
)
def test_refusals(method, arguments, options, message):
    with pytest.raises(fe.EvalError, match=message):
        getattr(DATA.eval, method)(*arguments, **options)
