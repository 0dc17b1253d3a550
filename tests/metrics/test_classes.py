"""Several classes: every layout, against scikit-learn and each other."""

import numpy as np
import polars as pl
import pytest
from animals import CLASSES, LABELS, SCORES, animals, long_form
from frames import (
    as_kind,
    assert_same,
    binary_metrics,
    call,
    columns_of,
    registered,
    tiny_chunks,
    weighing_copies,
)
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

import frame_eval as fe

SINGLE_LABEL = registered("count", "ranking", "probability", "multiclass")
del SINGLE_LABEL["net_benefit"]


FRAME = animals()
generated = st.builds(animals, st.integers(8, 60), st.integers(0, 999), st.sampled_from([2, 1000]))
averages = pytest.mark.parametrize("average", ["macro", "weighted", "micro", None])


@averages
@given(frame=generated, weight=st.sampled_from([None, "w"]))
def test_single_label_matches_scikit_learn(frame, weight, average):
    y, guess, scores = (
        frame["y"].to_numpy(),
        frame["guess"].to_numpy(),
        frame.select(CLASSES).to_numpy(),
    )
    w = {"sample_weight": frame["w"].to_numpy() if weight else None}
    both, hot = {"average": average, **w}, y[:, None] == np.array(CLASSES)
    expected = {
        "roc_auc": sk.roc_auc_score(hot, scores, **both),
        "average_precision": sk.average_precision_score(hot, scores, **both),
        "recall": sk.recall_score(y, guess, **both),
        "f1": sk.f1_score(y, guess, **both),
        "jaccard": sk.jaccard_score(y, guess, **both),
    }
    if average:
        expected |= {
            "precision": sk.precision_score(y, guess, zero_division=0, **both),
            "accuracy": sk.accuracy_score(y, guess, **w),
            "balanced_accuracy": sk.balanced_accuracy_score(y, guess, **w),
            "kappa": sk.cohen_kappa_score(y, guess, **w),
            "log_loss": sk.log_loss(y, scores, **w),
            "brier": np.average(((scores - hot) ** 2).sum(axis=1), weights=w["sample_weight"]),
        }
        if len(set(guess)) > 1:
            expected["mcc"] = sk.matthews_corrcoef(y, guess, **w)
        if not weight:
            expected["roc_auc_ovo"] = sk.roc_auc_score(y, scores, multi_class="ovo")
    with tiny_chunks(32):
        found = frame.eval.metrics(
            "y", SCORES, metrics=list(expected), average=average, weight=weight
        )
    assert_same(found.to_dict(), {name: np.atleast_1d(v).tolist() for name, v in expected.items()})


@averages
@given(frame=generated)
def test_multilabel_matches_scikit_learn(frame, average):
    y, scores = frame.select(LABELS.values()).to_numpy(), frame.select(CLASSES).to_numpy()
    cuts = dict(zip(CLASSES, [0.2, 0.25, 0.3, 0.35], strict=True))
    expected = {
        "average_precision": sk.average_precision_score(y, scores, average=average),
        "f1": sk.f1_score(y, scores >= list(cuts.values()), average=average),
    }
    found = frame.eval.metrics(
        LABELS, SCORES, metrics=list(expected), average=average, threshold=cuts
    )
    assert_same(found.to_dict(), {name: np.atleast_1d(v).tolist() for name, v in expected.items()})


def test_top_k_and_top_label_calibration():
    scores = FRAME.select(CLASSES).to_numpy()
    top = FRAME.select(right=pl.col("y") == pl.col("guess"), p=pl.max_horizontal(CLASSES))
    found = FRAME.eval.metrics("y", SCORES, metrics=[fe.metrics.top_k_accuracy(2), "ece"])
    assert found["top_k_accuracy_2"].item() == sk.top_k_accuracy_score(
        FRAME["y"].to_numpy(), scores, k=2
    )
    assert found["ece"].item() == pytest.approx(top.eval.ece("right", "p")["ece"].item())


def test_the_first_class_wins_a_tie():
    tied, metrics = (
        pl.DataFrame({"y": ["b"], "a": 0.5, "b": 0.5}),
        ["accuracy", fe.metrics.top_k_accuracy(1)],
    )
    assert tied.eval.metrics("y", {"a": "a", "b": "b"}, metrics=metrics).row(0)[2:] == (0, 0)
    assert tied.eval.metrics("y", {"b": "b", "a": "a"}, metrics=metrics).row(0)[2:] == (1, 1)


@pytest.mark.parametrize("average", ["macro", "micro"])
def test_every_single_label_layout_gives_the_same(average, kind):
    options = {
        "by": "g",
        "weight": "w",
        "average": average,
        "metrics": weighing_copies(SINGLE_LABEL),
    }
    expected = call(FRAME, "polars", "metrics", "y", SCORES, **options)
    arrays = FRAME.with_columns(pl.col("probs").list.to_array(4), pl.col("y").cast(pl.Categorical))
    copies = FRAME[[row for row, w in enumerate(FRAME["w"]) for _ in range(w)]].with_columns(w=1)
    assert_same(
        call(FRAME, kind, "metrics", "y", dict(reversed(SCORES.items())), **options), expected
    )
    assert_same(call(FRAME, kind, "metrics", "y", "named", **options), expected)
    assert_same(call(FRAME, kind, "metrics", "y", "probs", classes=CLASSES, **options), expected)
    assert_same(call(arrays, kind, "metrics", "y", "probs", classes=CLASSES, **options), expected)
    assert_same(
        call(copies, kind, "metrics", "y", SCORES, **options),
        {m: expected[m] for m in weighing_copies(SINGLE_LABEL)},
    )
    predicted = call(FRAME, kind, "metrics", "y", prediction="guess", **options | {"metrics": None})
    assert_same(expected, predicted)


@averages
def test_every_multilabel_layout_gives_the_same(average, kind):
    options = {"by": "g", "weight": "w", "average": average, "metrics": binary_metrics()}
    expected = call(FRAME, "polars", "metrics", LABELS, SCORES, **options)
    assert_same(call(FRAME, kind, "metrics", "tags", "probs", classes=CLASSES, **options), expected)
    assert_same(call(FRAME, kind, "metrics", "tags", SCORES, **options), expected)
    del expected["n"], expected["weight_sum"]
    assert_same(
        call(long_form(FRAME), kind, "metrics", "y", "p", class_col="animal", **options), expected
    )


@pytest.mark.parametrize(
    ("method", "options"),
    [
        *((name, {}) for name in ("roc", "pr", "sweep", "confusion")),
        ("sweep", {"thresholds": [0.2, 0.4]}),
        ("calibration", {"strategy": "quantile", "weight": "w"}),
        ("calibration", {"ci": 0.9}),
        ("choose_threshold", {"maximize": "f1"}),
        ("roc_auc", {"average": None, "ci": 0.9}),
    ],
)
def test_a_class_is_a_binary_problem(method, options, kind):
    wide = call(FRAME, kind, method, LABELS, SCORES, by="g", **options)
    long = call(long_form(FRAME), kind, method, "y", "p", class_col="animal", by="g", **options)
    by_hand = call(long_form(FRAME), kind, method, "y", "p", by=["g", "animal"], **options)
    by_hand["class_label"] = by_hand.pop("animal")
    assert_same(wide, by_hand)
    assert_same(long, by_hand)


def test_numpy_arrays_in_pandas_cells_and_integer_classes():
    frame = as_kind(FRAME.select(pl.col("y").replace_strict(CLASSES, range(4))), "pandas")
    frame["probs"] = list(FRAME.select(CLASSES).to_numpy())
    found = frame.eval.mean_average_precision("y", "probs", classes=np.arange(4))
    assert_same(columns_of(found), FRAME.eval.mean_average_precision("y", SCORES).to_dict())


def test_confusion_is_k_by_k(kind):
    expected = sk.confusion_matrix(
        FRAME["y"], FRAME["guess"], sample_weight=FRAME["w"], normalize="true"
    )
    for given_ in ({"score": SCORES}, {"prediction": "guess"}):
        found = call(FRAME, kind, "confusion", "y", weight="w", normalize="actual", **given_)
        assert_same(found, {"predicted": CLASSES * 4, "share": expected.ravel().tolist()})


def test_accuracy_alone_takes_any_classes(kind):
    found = call(FRAME, kind, "metrics", "y", prediction="guess", metrics=["accuracy", "mcc"])
    assert list(found) == ["n", "accuracy", "mcc"]
    with pytest.raises(fe.EvalError, match="average="):
        call(FRAME, kind, "f1", "y", prediction="guess")


def test_a_class_absent_from_a_group_keeps_its_row_and_leaves_the_mean(kind):
    long = long_form(FRAME).filter((pl.col("g") != 0) | (pl.col("animal") != "dog"))
    options = {"class_col": "animal", "by": "g"}
    each = call(long, kind, "average_precision", "y", "p", average=None, **options)
    mean = call(long, kind, "mean_average_precision", "y", "p", **options)
    assert (each["n"][1], each["average_precision"][1], mean["n_classes"]) == (0, None, [3, 4, 4])
    present = [each["average_precision"][k] for k in (0, 2, 3)]
    assert mean["mean_average_precision"][0] == pytest.approx(np.mean(present))


def test_dropping_takes_the_whole_example_for_each_model(kind):
    holed = FRAME.with_columns(pl.when(pl.col("w") > 1).then(pl.col("dog", "probs")))
    expected = call(FRAME.filter(pl.col("w") > 1), kind, "metrics", "y", SCORES)
    models = fe.models({"columns": SCORES, "lists": "probs", "whole": "named"})
    found = call(holed, kind, "metrics", "y", models, classes=CLASSES, missing="drop")
    assert found["n_dropped"] == [(FRAME["w"] == 1).sum()] * 2 + [0]
    assert_same(
        {name: v[:2] for name, v in found.items()}, {name: v * 2 for name, v in expected.items()}
    )


@pytest.mark.parametrize(
    ("change", "arguments", "words"),
    [
        ({"y": pl.lit("yak")}, {"score": SCORES}, "'yak', not among"),
        ({"tags": ["yak"]}, {"label": "tags", "score": SCORES}, "'yak', not among"),
        (
            {"probs": pl.col("probs").list.head(pl.col("w") + 1)},
            {"score": "probs", "classes": CLASSES},
            "length 2, 3",
        ),
        (
            {"probs": pl.when(g=0).then("probs")},
            {"score": "probs", "classes": CLASSES},
            "'probs' is missing",
        ),
        ({}, {"score": "probs", "classes": CLASSES[:3]}, "classes names 3"),
        ({}, {"score": "probs"}, "classes="),
        ({"cat": pl.col("cat") / 2}, {"score": SCORES}, "do not sum to 1"),
        ({}, {"label": "w", "prediction": "cat", "average": "macro"}, "continuous"),
        (
            {"guess": pl.col("y").str.to_uppercase()},
            {"prediction": "guess", "average": None},
            "several ways",
        ),
        ({}, {"prediction": "w", "average": "macro"}, "cannot be compared"),
        ({}, {"score": SCORES, "threshold": 0.5}, "top score"),
        ({}, {"score": SCORES, "metrics": "net_benefit"}, "threshold"),
        (
            {},
            {"label": LABELS, "score": SCORES, "threshold": {"cat": 0.5}},
            "no value for the class 'dog'",
        ),
        ({}, {"label": {"cat": "is_cat"}, "score": SCORES}, "classes differ"),
        ({}, {"label": LABELS, "score": "cat"}, "a value for each class"),
    ],
)
def test_bad_input(change, arguments, words, kind):
    with pytest.raises(fe.EvalError, match=words):
        call(FRAME.with_columns(**change), kind, "metrics", **{"label": "y"} | arguments)


def test_a_vast_confusion_table_is_refused():
    with pytest.raises(fe.EvalError, match="limit of 20,000,000"):
        pl.DataFrame({"id": range(10_000)}).eval.confusion("id", prediction="id")


@averages
def test_no_rows(average, kind):
    empty = (
        FRAME.clear()
        .select("y", "guess", "g", *CLASSES)
        .cast({"y": int, "guess": int}, strict=False)
    )
    scores = dict(enumerate(CLASSES))
    found = call(empty, kind, "metrics", "y", scores, average=average, ci=0.9)
    assert set(found["brier"]) == set(found["f1"]) == set(found["roc_auc_low"]) == {None}
    assert call(empty, kind, "f1", "y", prediction="guess", average=average, by="g")["f1"] == []


@pytest.mark.parametrize("average", ["macro", "weighted", "micro"])
def test_small_groups_of_predicted_labels_equal_those_of_scores(average):
    metrics = {name: m for name, m in registered("count").items() if name != "net_benefit"}
    frame = FRAME.with_columns(g=pl.int_range(pl.len()) // 2)
    expected = frame.eval.metrics("y", SCORES, by="g", average=average, metrics=metrics)
    for name, metric in metrics.items():
        found = frame.eval.metrics(
            "y", prediction="guess", by="g", average=average, metrics={name: metric}
        )
        assert_same(found.to_dict(), {name: expected[name]})


def test_accuracy_needs_no_cell_for_a_class_that_a_group_lacks():
    frame = pl.DataFrame({"id": range(20_000)})
    assert frame.eval.accuracy("id", prediction="id", by="id")["accuracy"].sum() == 20_000


def test_decimal_scores_are_not_taken_for_labels():
    frame = FRAME.with_columns(pl.col("cat").cast(pl.Decimal(5, 2)))
    for options in ({}, {"classes": [0, 1, 2]}):
        with pytest.raises(fe.EvalError, match="continuous"):
            frame.eval.accuracy("g", prediction="cat", **options)


@pytest.mark.parametrize("classes", [[2, 1, 0], [0, 1]])
def test_indicators_are_not_taken_for_lists_of_labels(classes):
    frame = pl.DataFrame({"hot": np.eye(len(classes), dtype=int), "p": 0.5})
    with pytest.raises(fe.EvalError, match="0 or 1 for each class"):
        frame.eval.recall("hot", dict.fromkeys(classes, "p"))
