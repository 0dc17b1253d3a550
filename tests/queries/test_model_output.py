"""Ids, lists of structs, multi-hot lists, ignored labels, invalid answers, grades and masks."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from bad_data import fails_with
from frames import as_kind, assert_same, call, columns_of
from scipy import stats
from scipy.special import expit, softmax
from sklearn import metrics as sk

import frame_eval as fe

NAMES = ["cat", "dog", "fox"]
IDS = dict(enumerate(NAMES))


@pytest.fixture(params=["lazy", "pandas", "duckdb"])
def ask(request):
    if request.param == "duckdb":
        engine = request.getfixturevalue("duckdb")
        return lambda *args, **options: columns_of(engine.call(*args, **options))
    return lambda data, *args, **options: call(data, request.param, *args, **options)


def local(frame, *args, **options):
    return call(frame, "polars", *args, **options)


def tokens(rows=90):
    """Ids with padding, logits, and the same as a pipeline gives them: best first."""
    rng = np.random.default_rng(2)
    y = rng.integers(0, 3, rows)
    z = rng.normal(size=(rows, 3)) + np.eye(3)[y]
    p = softmax(z, axis=1)
    named = [[{"label": NAMES[k], "score": row[k]} for k in np.argsort(-row)] for row in p]
    padded = np.where(rng.random(rows) < 0.2, -100, y)
    columns = {"y": y, "padded": padded, "z": z.tolist(), "named": named, "guess": z.argmax(axis=1)}
    return pl.DataFrame(columns | {"g": rng.integers(0, 2, rows)}), y, p


def answers(rows=120):
    rng = np.random.default_rng(3)
    y = rng.choice(list("ABC"), rows)
    noise = [["A", "B", "C", "I think B", None][k] for k in rng.integers(0, 5, 2 * rows)]
    said = [
        truth if rng.random() < 0.5 else other for truth, other in zip([*y, *y], noise, strict=True)
    ]
    keys = {"g": rng.choice(["law", "math"], rows), "w": rng.integers(1, 4, rows)}
    frame = pl.DataFrame({"y": y, "old": said[:rows], "new": said[rows:], **keys})
    return frame.with_columns(
        pl.col("old", "new").eq_missing(pl.col("y")).name.suffix("_ok"),
        user=pl.int_range(rows) // 4,
    )


def tags(rows=80):
    rng = np.random.default_rng(4)
    truth = rng.random((rows, 3)) < 0.4
    z, other = (rng.normal(size=(rows, 3)) + 2 * truth - 1 for _ in range(2))
    known = rng.random((rows, 3)) < 0.8
    columns = {
        "hot": truth.astype(int).tolist(),
        "flags": truth.tolist(),
        "guess": (z >= 0).tolist(),
        "partial": np.where(known, truth.astype(int).astype(object), None).tolist(),
        "padded": np.where(known, truth, -100).tolist(),
        "z": z.tolist(),
        "other": np.where(rng.random((rows, 3)) < 0.9, expit(other), np.nan).tolist(),
    }
    return pl.DataFrame(columns), truth, z, known


def test_logits_with_ids_and_padding_are_one_call(ask):
    frame, y, p = tokens()
    real, options = frame["padded"].to_numpy() >= 0, {"classes": IDS, "ignore": -100}
    found = ask(frame, "log_loss", "padded", fe.logits("z"), **options)
    loss = sk.log_loss(y[real], p[real])
    assert_same(found, {"n": [real.sum()], "n_dropped": [(~real).sum()], "log_loss": [loss]})
    options |= {"average": None, "only": ["fox", "cat"]}
    found = ask(frame, "average_precision", "padded", fe.logits("z"), **options)
    each = [sk.average_precision_score(y[real] == k, p[real, k]) for k in (0, 2)]
    assert_same(found, {"class_label": ["cat", "fox"], "average_precision": each})


def test_results_use_the_names(ask):
    frame, y, _ = tokens()
    found = ask(frame, "confusion", "y", prediction="guess", classes=IDS)
    counts = sk.confusion_matrix(y, frame["guess"]).ravel().tolist()
    assert_same(found, {"predicted": NAMES * 3, "count": counts})


def test_an_id_is_its_place_in_a_list(ask):
    frame, y, p = tokens()
    found = ask(
        frame, "roc_auc", "y", fe.logits("z"), classes=dict(reversed(IDS.items())), average=None
    )
    each = [sk.roc_auc_score(y == k, p[:, k]) for k in (2, 1, 0)]
    assert_same(found, {"class_label": NAMES[::-1], "roc_auc": each})


@pytest.mark.parametrize("keys", [NAMES, [0, 1, 2]])
def test_a_mapping_of_scores_has_ids_or_names(keys):
    frame, y, p = tokens()
    frame = frame.with_columns(pl.Series(name, p[:, k]) for k, name in IDS.items())
    found = local(frame, "log_loss", "y", dict(zip(keys, NAMES, strict=True)), classes=IDS)
    assert_same(found, {"log_loss": [sk.log_loss(y, p)]})


def test_thresholds_are_saved_by_name():
    frame, options = tags()[0], {"classes": IDS, "average": None}
    table = frame.eval.choose_threshold("flags", fe.logits("z"), maximize="f1", **options)
    found = frame.eval.f1("flags", fe.logits("z"), threshold=table, **options)
    assert found.select("class_label", "f1").rows() == table.select("class_label", "f1").rows()
    assert table["class_label"].to_list() == NAMES


@pytest.mark.parametrize("classes", [IDS, dict(reversed(IDS.items()))])
def test_calibrated_scores_keep_their_layout(kind, classes):
    frame, _, p = tokens()
    scores, options = [fe.logits("z"), "named"], {"classes": classes}
    table = frame.eval.fit_calibration("y", scores, method="temperature", **options)
    expected = softmax(table["slope"][0] * np.log(p[0]))
    found = as_kind(frame, kind).eval.calibrate(scores, table, **options)
    found = found.lazy().collect() if kind != "pandas" else found
    assert list(found["z_calibrated"][0]) == pytest.approx(expected)
    named = {item["label"]: item["score"] for item in found["named_calibrated"][0]}
    assert named == pytest.approx(dict(zip(NAMES, expected, strict=True)))


def test_a_pipelines_lists_beside_logits(ask):
    frame, y, p = tokens()
    found = ask(frame, "log_loss", "y", ["named", fe.logits("z")], classes=IDS)
    assert_same(found, {"model": ["named", "z"], "log_loss": [sk.log_loss(y, p)] * 2})


def test_a_class_that_a_row_lacks_is_missing(ask):
    frame, y, p = tokens()
    short = pl.when(pl.int_range(pl.len()) < 5).then(pl.col("named").list.head(2))
    frame = frame.with_columns(named=short.otherwise("named"))
    with pytest.raises(Exception, match="'named' is missing"):
        ask(frame, "log_loss", "y", "named", classes=IDS)
    found = ask(frame, "log_loss", "y", "named", classes=IDS, missing="drop")
    assert_same(found, {"n_dropped": [5], "log_loss": [sk.log_loss(y[5:], p[5:])]})


@pytest.mark.parametrize(
    ("second", "message"), [("owl", "not among the classes"), ("cat", "names a class twice")]
)
def test_labels_in_a_list_must_match_once(ask, second, message):
    row = [{"label": "cat", "score": 0.6}, {"label": second, "score": 0.4}]
    frame = pl.DataFrame({"y": ["cat"], "named": [row]})
    with pytest.raises(Exception, match=message):
        ask(frame, "accuracy", "y", "named", classes=["cat", "dog"], missing="drop")


def test_ignored_rows_are_left_out_before_any_check(ask):
    z = [[2.0, 0.0], [0.0, 1.0], [1.0], None, [np.nan, np.inf]]
    frame = pl.DataFrame({"y": [0, 0, -100, -1, -1], "z": z, "w": [1, 3, -5, None, 1]})
    options = {"classes": {0: "a", 1: "b"}, "weight": "w"}
    found = ask(frame, "accuracy", "y", fe.logits("z"), ignore=[-100, -1], **options)
    assert_same(found, {"n": [2], "n_dropped": [3], "accuracy": [0.25]})
    with pytest.raises(Exception, match="lists of length 1 in 1 row"):
        ask(frame, "accuracy", "y", fe.logits("z"), ignore=-1, **options)


def test_ignore_in_a_binary_problem_leaves_missing_values_to_missing(ask):
    frame = pl.DataFrame({"y": ["bad", "good", "open", "open"], "p": [0.8, 0.4, None, 7.0]})
    options = {"pos_label": "bad", "ignore": "open"}
    assert_same(ask(frame, "brier", "y", "p", **options), {"n_dropped": [2], "brier": [0.1]})
    with pytest.raises(Exception, match="'p' is missing"):
        ask(frame.with_columns(p=frame["p"].reverse()), "brier", "y", "p", **options)


@pytest.mark.parametrize("label", ["hot", "flags"])
def test_multi_hot_lists(ask, label):
    frame, truth, z, _ = tags()
    expected = {"f1": [sk.f1_score(truth, z >= 0, average="macro")]}
    assert_same(ask(frame, "f1", label, fe.logits("z"), classes=NAMES), expected)
    assert_same(ask(frame, "f1", label, prediction="guess", classes=NAMES), expected)


def test_multi_hot_arrays_in_pandas():
    _, truth, z, _ = tags()
    frame = pd.DataFrame({"y": list(truth.astype(np.float32)), "z": list(z.astype(np.float32))})
    metrics = ["hamming_loss", "exact_match"]
    found = frame.eval.metrics("y", fe.logits("z"), classes=NAMES, metrics=metrics)
    expected = [sk.hamming_loss(truth, z >= 0), sk.accuracy_score(truth, z >= 0)]
    assert found[metrics].iloc[0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(("label", "options"), [("partial", {}), ("padded", {"ignore": -100})])
def test_a_mask_leaves_out_cells(ask, label, options):
    frame, truth, z, known = tags()
    options = {**options, "classes": NAMES, "missing": "mask"}
    each = [
        sk.average_precision_score(t[m], s[m])
        for t, s, m in zip(truth.T, z.T, known.T, strict=True)
    ]
    found = ask(frame, "average_precision", label, fe.logits("z"), average=None, **options)
    counts = {"n": list(known.sum(axis=0)), "n_dropped": list((~known).sum(axis=0))}
    assert_same(found, {**counts, "average_precision": each})

    right = truth == (z >= 0)
    metrics = ["log_loss", "hamming_loss", "exact_match"]
    found = ask(
        frame, "metrics", label, fe.logits("z"), metrics=metrics, average="micro", **options
    )
    expected = {
        "n": [len(z)],
        "n_dropped": [(~known).sum()],
        "log_loss": [sk.log_loss(truth[known], expit(z[known]))],
        "hamming_loss": [1 - right[known].mean()],
        "exact_match": [(right | ~known).all(axis=1)[known.any(axis=1)].mean()],
    }
    assert_same(found, expected)


@pytest.mark.parametrize("method", ["metrics", "compare"])
def test_a_mask_is_a_long_frame_without_those_cells(ask, method):
    frame = tags()[0]
    long = frame.with_columns(tag=pl.lit(NAMES)).explode("tag", "partial", "z", "other")
    models, options = [fe.logits("z"), "other"], {"metrics": "roc_auc", "average": None}
    options |= {"ci": 0.9, "classes": NAMES}
    expected = local(long, method, "partial", models, class_col="tag", missing="drop", **options)
    assert_same(ask(frame, method, "partial", models, missing="mask", **options), expected, 1e-6)


@pytest.mark.parametrize("classes", [None, list("ABC")])
def test_invalid_answers_are_wrong(ask, classes):
    frame = answers()
    y, w = frame["y"].to_list(), frame["w"].to_numpy()
    said = [answer if answer in list("ABC") else "?" for answer in frame["old"]]
    options = {"prediction": "old", "invalid": "wrong", "classes": classes}
    metrics = ["accuracy", "f1", "precision", "mcc", "kappa"]
    found = ask(frame, "metrics", "y", metrics=metrics, average="macro", weight="w", **options)
    macro = {"labels": list("ABC"), "average": "macro", "sample_weight": w}
    expected = {
        "n_classes": [3],
        "n_invalid": [said.count("?")],
        "accuracy": [sk.accuracy_score(y, said, sample_weight=w)],
        "f1": [sk.f1_score(y, said, **macro)],
        "precision": [sk.precision_score(y, said, **macro)],
        "mcc": [sk.matthews_corrcoef(y, said, sample_weight=w)],
        "kappa": [sk.cohen_kappa_score(y, said, sample_weight=w)],
    }
    assert_same(found, expected)
    counts = sk.confusion_matrix(y, said, labels=list("ABC?"))[:3].ravel().tolist()
    found = ask(frame, "confusion", "y", **options)
    assert_same(found, {"predicted": [*"ABC", None] * 3, "count": counts})


@pytest.mark.parametrize(
    ("y", "said", "options"),
    [
        (["yes", "yes", "no", "no", "no"], ["yes", None, "no", "hm", None], {"pos_label": "yes"}),
        ([1, 1, -1, -1, -1], [1, 0, -1, 0, None], {}),
        ([True, True, False, False, False], [True, None, False, None, None], {}),
        ([True, True, False, False, False], [1.0, np.nan, 0.0, 2.0, None], {}),
    ],
)
def test_an_invalid_binary_answer_is_the_other_label(ask, y, said, options):
    frame, metrics = pl.DataFrame({"y": y, "said": said}), ["tp", "fn", "fp", "tn"]
    found = ask(
        frame, "metrics", "y", prediction="said", metrics=metrics, invalid="wrong", **options
    )
    assert_same(found, {"n_invalid": [3], "tp": [1], "fn": [1], "fp": [2], "tn": [1]})


def test_labels_that_are_all_positive_leave_zero_valid(ask):
    frame = pl.DataFrame({"y": [1, 1, 1], "said": [1, 0, 7]})
    found = ask(frame, "recall", "y", prediction="said", invalid="wrong")
    assert_same(found, {"n_invalid": [1], "recall": [1 / 3]})


def test_correct_gives_wilsons_interval(ask):
    frame = answers()
    found = ask(frame, "metrics", correct="old_ok", ci=0.95)
    assert list(found) == ["n", "accuracy", "accuracy_low", "accuracy_high"]
    test = stats.binomtest(frame["old_ok"].sum(), len(frame))
    expected = [len(frame), test.statistic, *test.proportion_ci(method="wilson")]
    assert [values[0] for values in found.values()] == pytest.approx(expected)
    found = ask(frame.cast({"old_ok": pl.Int8}), "metrics", correct="old_ok", metrics="error_rate")
    assert_same(found, {"error_rate": [1 - test.statistic]})


@pytest.mark.parametrize("graded", [True, False])
def test_models_are_compared_by_mcnemars_test(ask, graded):
    frame, old, new = answers(), pl.col("old_ok"), pl.col("new_ok")
    options = {
        "label": "y",
        "prediction": ["old", "new"],
        "invalid": "wrong",
        "metrics": "accuracy",
    }
    options = {"correct": ["old_ok", "new_ok"]} if graded else options
    wins, losses = frame.select((new & ~old).sum(), (old & ~new).sum()).row(0)
    expected = {"method": ["mcnemar"], "p_value": [stats.binomtest(wins, wins + losses).pvalue]}
    assert_same(
        ask(frame, "compare", **options), expected | {"diff": [(wins - losses) / len(frame)]}
    )


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("accuracy", {"by": fe.rollup("g"), "weight": fe.counts("w"), "ci": 0.9}),
        ("accuracy", {"cluster": "user", "ci": 0.9}),
        ("accuracy", {"per": "user", "ci": 0.9}),
        ("compare_groups", {"across": "g"}),
        ("gaps", {"across": "g"}),
        ("slices", {"over": ["g", "w"], "min_class_count": 1, "depth": 1}),
    ],
)
def test_correct_is_the_accuracy_of_answers_with_the_invalid_ones_wrong(method, options):
    found = local(answers(), method, correct=["old_ok", "new_ok"], **options)
    own = {"accuracy": {}, "slices": {"metric": "accuracy", "average": "micro"}}
    named = own.get(method, {"metrics": "accuracy"})
    models = fe.models({"old_ok": "old", "new_ok": "new"})
    expected = local(answers(), method, "y", prediction=models, invalid="wrong", **options | named)
    assert "n_pos" not in found
    # With clusters, a binary proportion and a whole problem each have their own interval.
    assert_same(expected, found, 0.01 if "cluster" in options else 1e-9)


@pytest.mark.parametrize(
    ("frame", "arguments", "message"),
    [
        (tokens, {"label": "padded", "score": fe.logits("z"), "classes": IDS}, "as ignore="),
        (tokens, {"label": "y", "score": "z", "classes": IDS, "metrics": "ece"}, "fe.logits"),
        (tokens, {"label": "y", "score": "named"}, "with classes="),
        (tokens, {"label": "y", "score": pl.col("named").list.first()}, "top_k=None"),
        (tokens, {"label": "y", "prediction": "guess", "classes": {0: "a", 1: "a"}}, "more than"),
        (tokens, {"label": "y", "prediction": "guess", "ignore": "pad"}, "not a possible label"),
        (tokens, {"label": "y", "prediction": "guess", "ignore": [None]}, 'missing="drop"'),
        (tokens, {"label": "y", "prediction": "guess", "missing": "mask"}, 'missing="drop"'),
        (tokens, {"label": "y", "score": "g", "invalid": "wrong"}, "needs prediction="),
        (tags, {"label": "partial", "prediction": "guess", "classes": NAMES}, 'missing="mask"'),
        (tags, {"label": "hot", "prediction": "guess", "classes": IDS}, "Cast it to Booleans"),
        (tags, {"label": "padded", "prediction": "guess", "classes": NAMES}, "as ignore="),
        (tags, {"label": "hot", "prediction": "guess", "classes": NAMES[:2]}, "length 3"),
        (answers, {"label": "y", "prediction": "old", "metrics": "kappa"}, 'invalid="wrong"'),
        (answers, {"label": "old_ok"}, "in correct="),
        (answers, {"label": "y", "correct": "old_ok"}, "Leave label out"),
        (answers, {"correct": "w"}, "0 and 1, and 'w' holds 2.0, 3.0"),
        (answers, {"correct": "y"}, "not numbers"),
        (answers, {"correct": "old_ok", "metrics": "f1"}, "gives accuracy and error_rate"),
    ],
)
def test_refusals_name_the_way_out(frame, arguments, message):
    frame = frame()
    with pytest.raises(fe.EvalError, match=message):
        (frame[0] if isinstance(frame, tuple) else frame).eval.metrics(**arguments)


def test_spark_reads_them_too(spark):
    calls = [
        (
            tokens()[0],
            "log_loss",
            "padded",
            ["named", fe.logits("z")],
            {"classes": IDS, "ignore": -100},
        ),
        (answers(), "confusion", "y", None, {"prediction": "old", "invalid": "wrong"}),
    ]
    for frame, *arguments, options in calls:
        found = columns_of(spark.call(frame, *arguments, **options))
        assert_same(found, local(frame, *arguments, **options))


AS_TEXT = sorted(range(12), key=str)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (list(range(12)), {str(k): f"class {k}" for k in AS_TEXT}),
        (list(map(str, range(12))), {str(k): f"class {k}" for k in AS_TEXT}),
        (["low", "mid", "high"], {"high": 2, "low": 0, "mid": 1}),
        (list(map(str, AS_TEXT)), {str(name): k for k, name in enumerate(AS_TEXT)}),
        ([-1, 1], {1: 1, -1: 0}),
        ([20, 10], {"20": "b", "10": "a"}),
    ],
    ids=["JSON", "JSON and text", "label2id", "label2id of digits", "label2id of numbers", "codes"],
)
def test_ids_order_the_classes(ask, labels, classes):
    y = np.arange(len(labels))
    guess = np.minimum(y + y % 2 * 2, y[-1])
    frame = pl.DataFrame({"y": labels, "z": np.eye(len(y))[guess].tolist()})
    metrics = ["accuracy", "quadratic_kappa"]
    found = ask(frame, "metrics", "y", fe.logits("z"), classes=classes, metrics=metrics)
    kappa = sk.cohen_kappa_score(y, guess, weights="quadratic")
    assert_same(found, {"accuracy": [np.mean(y == guess)], "quadratic_kappa": [kappa]})


@pytest.mark.parametrize(
    ("output", "classes", "message"),
    [
        ([[1.0, 0.0]] * 2, {"cat": 0, "dog": 1}, "columns hold its keys"),
        ([[1.0, 0.0, 0.0]] * 2, {0: "cat", 1: "dog", 2: "cat"}, "'cat' to more than one id: 0, 2"),
        ([[0.3], [0.8]], [0, 1], "list.first"),
        ([[0.3], [0.8]], [1], "list.first"),
        ([[0.3], [0.8]], None, "list.first"),
        ([[{"label": "cat", "score": 0.9}]] * 2, {0: "cat", 1: "dog"}, "top_k=None"),
    ],
)
def test_output_that_does_not_fit_the_classes_is_told_the_way_out(ask, output, classes, message):
    with fails_with(message):
        ask(pl.DataFrame({"y": [0, 1], "p": output}), "accuracy", "y", "p", classes=classes)


def test_names_in_place_of_ids_are_not_counted_as_invalid(ask):
    frame = pl.DataFrame(
        {"y": [0, 1, 2, 2], "names": ["cat", "dog", "2", None], "ids": ["0", "1", "fox", "?"]}
    )
    with fails_with("'names' holds the values of classes in 2 row"):
        ask(frame, "accuracy", "y", prediction="names", classes=IDS, invalid="wrong")
    found = ask(frame, "accuracy", "y", prediction="ids", classes=IDS, invalid="wrong")
    assert_same(found, {"n_invalid": [2], "accuracy": [0.5]})
