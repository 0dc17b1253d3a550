"""`only`, the metrics of whole examples and of ordered classes, against scikit-learn."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from animals import CLASSES, LABELS, SCORES, animals, long_form
from databases import check
from frames import assert_same, call, tiny_chunks
from sklearn import metrics as sk

import frame_eval as fe

DATA = animals().with_columns(
    other=pl.col("guess").shift(1, fill_value="cat"), user=pl.int_range(pl.len()) // 3
)
FLAT = DATA.drop("tags", "probs", "named")
TRUTH, P = DATA.select(LABELS.values()).to_numpy(), DATA.select(CLASSES).to_numpy()
ONLY, COLUMNS = ["fox", "dog"], [3, 1]
COUNTS = {
    "precision": sk.precision_score,
    "recall": sk.recall_score,
    "f1": sk.f1_score,
    "jaccard": sk.jaccard_score,
}
KAPPAS = ["linear_kappa", "quadratic_kappa"]
OF_EXAMPLES = ["hamming_loss", "exact_match", "f1", "precision"]
ORDER = ["emu", "cat", "fox", "dog"]
SWAPPED = fe.models({"old": SCORES, "new": dict(zip(CLASSES, CLASSES[::-1], strict=True))})


def one_row(values):
    return {name: [float(value)] for name, value in values.items()}


@pytest.mark.parametrize("average", ["macro", "weighted", "micro"])
def test_only_is_labels(kind, average):
    options = {"only": ONLY, "average": average, "weight": "w", "metrics": list(COUNTS)}
    given = {"average": average, "sample_weight": DATA["w"]}
    single = one_row(
        {name: f(DATA["y"], DATA["guess"], labels=ONLY, **given) for name, f in COUNTS.items()}
    )
    assert_same(call(FLAT, kind, "metrics", "y", SCORES, **options), single | {"n_classes": [2]})
    assert_same(call(FLAT, kind, "metrics", "y", prediction="guess", **options), single)

    multi = {name: f(TRUTH, P >= 0.3, labels=COLUMNS, **given) for name, f in COUNTS.items()}
    multi["roc_auc"] = sk.roc_auc_score(TRUTH[:, COLUMNS], P[:, COLUMNS], **given)
    options |= {"threshold": 0.3, "metrics": list(multi)}
    assert_same(call(FLAT, kind, "metrics", LABELS, SCORES, **options), one_row(multi))
    found = call(long_form(DATA), kind, "metrics", "y", "p", class_col="animal", **options)
    assert_same(found, one_row(multi))


@pytest.mark.parametrize("options", [{}, {"resamples": 50}, {"cluster": "user"}])
def test_whole_problem_metrics_ignore_only(options):
    metrics = ["accuracy", "balanced_accuracy", "mcc", "log_loss", "brier", "ece", *KAPPAS]
    options = {"metrics": metrics, "ci": 0.9, "classes": CLASSES, **options}
    found = call(FLAT, "polars", "metrics", "y", SCORES, only=ONLY, **options)
    assert_same(found, call(FLAT, "polars", "metrics", "y", SCORES, **options) | {"n_classes": [2]})


@pytest.mark.parametrize("average", ["macro", "weighted", "micro", "samples"])
@pytest.mark.parametrize("options", [{}, {"cluster": "user", "weight": "w"}])
def test_intervals_and_tests_are_those_of_the_chosen_classes_alone(average, options):
    metrics = ["f1", "precision"] if average == "samples" else ["f1", "roc_auc", "brier"]
    options = {"metrics": metrics, "average": average, "threshold": 0.3, "ci": 0.9, **options}

    def fewer(columns):
        return {name: column for name, column in columns.items() if name in ONLY}

    models = fe.models({name: fewer(scores) for name, scores in SWAPPED.references.items()})
    for method in ("metrics", "compare"):
        found = call(FLAT, "polars", method, LABELS, SWAPPED, only=ONLY, **options)
        assert_same(found, call(FLAT, "polars", method, fewer(LABELS), models, **options))


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("metrics", {"average": None, "ci": 0.9}),
        ("roc", {}),
        ("sweep", {"thresholds": [0.3]}),
        ("calibration", {}),
        ("gains", {"bins": 3}),
        ("choose_threshold", {"maximize": "f1"}),
        ("confusion", {"normalize": "actual"}),
    ],
)
@pytest.mark.parametrize("label", ["y", LABELS], ids=["single", "multi"])
def test_only_chooses_the_rows(method, options, label):
    every = getattr(FLAT.eval, method)(label, SCORES, by="g", **options)
    names = ["class_label"] if "class_label" in every.columns else ["actual", "predicted"]
    expected = every.filter(pl.col(name).is_in(ONLY) for name in names)
    assert getattr(FLAT.eval, method)(label, SCORES, by="g", only=ONLY, **options).equals(expected)


def test_only_the_chosen_classes_need_a_threshold():
    options = {"only": set(ONLY), "metrics": "f1", "average": "samples"}
    found = FLAT.eval.metrics(LABELS, SCORES, threshold=dict.fromkeys(ONLY, 0.3), **options)
    assert found.equals(FLAT.eval.metrics(LABELS, SCORES, threshold=0.3, **options))


def test_classes_that_are_left_out_are_not_counted_as_tests():
    options = {"prediction": ["other", "guess"], "metrics": "recall", "average": None}
    found = FLAT.eval.compare("y", only="dog", **options)
    assert found["p_adjusted"].to_list() == found["p_value"].to_list()


@pytest.mark.parametrize(
    "threshold", [0.3, "cat", {"cat": 0.2, "dog": 0.3, "emu": 0.4, "fox": 0.35}]
)
def test_metrics_of_whole_examples(kind, threshold):
    cuts = P[:, :1] if threshold == "cat" else threshold
    flags = P >= (np.array(list(cuts.values())) if isinstance(cuts, dict) else cuts)
    options = {"threshold": threshold, "weight": "w", "by": fe.rollup("g"), "average": "samples"}
    with tiny_chunks(32):
        found = call(FLAT, kind, "metrics", LABELS, SCORES, metrics=OF_EXAMPLES, **options)
    for place, rows in enumerate([*(DATA["g"].to_numpy() == g for g in range(3)), slice(None)]):
        pair, given = (TRUTH[rows], flags[rows]), {"sample_weight": DATA["w"].to_numpy()[rows]}
        each = {"average": "samples", "zero_division": np.nan, **given}
        expected = {
            "hamming_loss": sk.hamming_loss(*pair, **given),
            "exact_match": sk.accuracy_score(*pair, **given),
            "f1": sk.f1_score(*pair, **each),
            "precision": sk.precision_score(*pair, **each),
        }
        assert {name: found[name][place] for name in expected} == pytest.approx(expected)


def test_hamming_loss_counts_a_class_that_has_no_positive():
    frame = pl.DataFrame({"tags": [["a"], ["a"]], "guess": [["a", "b"], ["a"]]})
    metrics = ["hamming_loss", "error_rate", "exact_match"]
    found = frame.eval.metrics("tags", prediction="guess", classes=["a", "b"], metrics=metrics)
    assert found.select(metrics).row(0) == (0.25, 0.0, 0.5)


def test_each_class_meets_the_threshold_at_its_own_precision(duckdb):
    frame = pl.DataFrame({"y": [1], "a": pl.Series([0.7], dtype=pl.Float32), "b": [0.7]})
    options = {"metrics": "exact_match", "threshold": 0.7}
    found = check(duckdb, frame, "metrics", {"a": "y", "b": "y"}, {"a": "a", "b": "b"}, **options)
    assert found["exact_match"].item() == 1


def test_logits_beside_probabilities(duckdb):
    models = fe.models({"z": fe.logits({name: f"z_{name}" for name in CLASSES}), "p": SCORES})
    for label, link, options in [
        (LABELS, lambda p: p / (1 - p), {"metrics": OF_EXAMPLES[:3], "average": "samples"}),
        ("y", lambda p: p, {"metrics": [KAPPAS[1], "brier"], "classes": ORDER}),
    ]:
        frame = FLAT.with_columns(link(pl.col(c)).log().alias(f"z_{c}") for c in CLASSES)
        found = check(duckdb, frame, "metrics", label, models, only=ONLY, **options)
        assert found.row(0)[1:] == pytest.approx(found.row(1)[1:])
    frame = FLAT.with_columns((pl.col(c) - 0.5).alias(f"z_{c}") for c in CLASSES)
    assert check(duckdb, frame, "compare", LABELS, models, metrics="exact_match")[0, "diff"] == 0


def test_a_group_with_no_threshold_has_no_example_metrics():
    table = pl.DataFrame({"g": [0], "threshold": [0.3]})
    options = {"metrics": OF_EXAMPLES, "by": "g", "threshold": table, "average": "samples"}
    found = FLAT.eval.metrics(LABELS, SCORES, **options)
    assert found.select(OF_EXAMPLES).null_count().row(0) == (2, 2, 2, 2)


def test_the_interval_of_a_mean_over_examples_is_near_its_standard_error():
    frame = animals(3000)
    truth, flags = frame.select(LABELS.values()).to_numpy(), frame.select(CLASSES).to_numpy() >= 0.3
    own = {
        "hamming_loss": (truth != flags).mean(axis=1),
        "exact_match": (truth == flags).all(axis=1),
        "f1": 2 * (truth & flags).sum(axis=1) / (truth.sum(axis=1) + flags.sum(axis=1)),
        "cost": (truth != flags).sum(axis=1),
    }
    metrics = {name: fe.metrics.cost(1, 1) if name == "cost" else name for name in own}
    found = frame.eval.metrics(
        LABELS, SCORES, metrics=metrics, threshold=0.3, average="samples", ci=0.95
    )
    for name, values in own.items():
        width = found[0, f"{name}_high"] - found[0, f"{name}_low"]
        assert width == pytest.approx(2 * 1.96 * values.std() / 3000**0.5, rel=0.02)


def kappas(truth, guess, **given):
    return one_row(
        {
            f"{k}_kappa": sk.cohen_kappa_score(truth, guess, weights=k, **given)
            for k in ("linear", "quadratic")
        }
    )


def test_kappas_follow_classes_then_the_declared_order_then_the_numbers(kind):
    options = {"metrics": KAPPAS, "weight": "w"}
    expected = kappas(DATA["y"], DATA["guess"], labels=ORDER, sample_weight=DATA["w"])
    assert_same(call(FLAT, kind, "metrics", "y", SCORES, classes=ORDER, **options), expected)
    numbers = dict(zip(ORDER, [-5, 2, 10, 11], strict=True))
    frame = FLAT.with_columns(pl.col("y", "guess").replace_strict(numbers))
    assert_same(call(frame, kind, "metrics", "y", prediction="guess", **options), expected)
    scores = {numbers[name]: name for name in CLASSES}
    assert_same(call(frame, kind, "metrics", "y", scores, **options), expected)


def test_a_declared_grade_keeps_its_place_though_no_row_has_it(duckdb):
    order = [*ORDER[:2], "yak", *ORDER[2:]]
    expected = kappas(DATA["y"], DATA["guess"], labels=order)
    frame = FLAT.cast({"y": pl.Enum(order)})
    for model in ({"prediction": "guess"}, {"score": SCORES}):
        found = check(duckdb, frame, "metrics", "y", metrics=KAPPAS, **model)
        assert_same(found.to_dict(as_series=False), expected)
    frame = frame.with_columns(pl.col("guess").replace("cat", "ant"))
    assert check(duckdb, frame, "metrics", "y", prediction="guess", metrics=KAPPAS)[0, -1] is None


def test_categories_that_pandas_sorted_are_no_order():
    frame = pd.DataFrame({name: DATA[name].to_list() for name in ("y", "guess")})
    with pytest.raises(fe.EvalError, match="needs the classes in order"):
        frame.astype("category").eval.metrics("y", prediction="guess", metrics=KAPPAS)
    frame = frame.astype(pd.CategoricalDtype(CLASSES, ordered=True))
    found = frame.eval.metrics("y", prediction="guess", metrics=KAPPAS)
    assert_same(found.to_dict("list"), kappas(DATA["y"], DATA["guess"]))


def test_the_interval_of_kappa_is_near_the_bootstrap():
    options = {"prediction": "guess", "classes": ORDER, "metrics": KAPPAS, "ci": 0.9}
    frame = animals(1500)
    found, resampled = (frame.eval.metrics("y", **options, **more) for more in ({}, {"seed": 1}))
    assert np.allclose(found.to_numpy(), resampled.to_numpy(), atol=0.005)


def test_masked_cells_are_no_decisions(duckdb):
    rng = np.random.default_rng(1)
    known = (rng.random(TRUTH.shape) < 0.7) & (np.arange(len(TRUTH)) > 0)[:, None]
    frame = FLAT.with_columns(
        pl.when(pl.Series(known[:, k])).then(column).alias(column)
        for k, column in enumerate([LABELS["cat"], LABELS["dog"], "emu", "fox"])
    )
    flags = P >= 0.3
    wrong = (TRUTH != flags) & known
    hits, sizes = ((x * known)[:, COLUMNS].sum(axis=1) for x in (TRUTH & flags, 1 * TRUTH + flags))
    expected = {
        "hamming_loss": wrong.sum() / known.sum(),
        "exact_match": (~wrong.any(axis=1))[known.any(axis=1)].mean(),
        "f1": (2 * hits[sizes > 0] / sizes[sizes > 0]).mean(),
    }
    options = {"missing": "mask", "threshold": 0.3, "only": ONLY}
    more = {"metrics": list(expected), "average": "samples", "ci": 0.9}
    found = check(duckdb, frame, "metrics", LABELS, SCORES, **options, **more)
    assert_same(found.to_dict(as_series=False), one_row(expected))
    report = check(duckdb, frame, "classification_report", LABELS, SCORES, **options)
    cells = (x[:, COLUMNS][known[:, COLUMNS]] for x in (TRUTH, flags))
    assert report["f1"][-1] == pytest.approx(sk.f1_score(*cells))


def test_ids_are_chosen_and_ordered_by_their_names(duckdb):
    names = dict(zip([7, 3, 9, 1], ORDER, strict=True))
    frame = FLAT.with_columns(pl.col("y", "guess").replace_strict(ORDER, list(names)))
    for method, more in [("metrics", {"metrics": [*KAPPAS, "f1"]}), ("classification_report", {})]:
        options = {"prediction": "guess", "only": ONLY, **more}
        found = check(duckdb, frame, method, "y", classes=names, **options)
        assert found.equals(getattr(FLAT.eval, method)("y", classes=ORDER, **options))


def test_an_invalid_answer_is_a_miss_and_has_no_grade(duckdb):
    frame = FLAT.with_columns(pl.col("guess").replace({"emu": "yak", "cat": None}))
    options = {"prediction": "guess", "classes": ORDER, "invalid": "wrong", "only": ONLY}
    found = check(duckdb, frame, "classification_report", "y", **options)
    guess = frame["guess"].fill_null("none")
    assert found["f1"][-1] == pytest.approx(
        sk.f1_score(DATA["y"], guess, labels=ONLY, average="micro")
    )
    assert check(duckdb, frame, "metrics", "y", metrics=KAPPAS, **options)[0, -1] is None


@pytest.mark.parametrize("metric", ["exact_match", "hamming_loss", "linear_kappa"])
def test_in_slices(metric):
    label = "y" if metric in KAPPAS else LABELS
    found = FLAT.eval.slices(label, SCORES, classes=CLASSES, over="g", metric=metric).sort("slice")
    expected = FLAT.eval.metrics(label, SCORES, classes=CLASSES, by="g", metrics=metric)
    assert found["value"].to_list() == pytest.approx(expected[metric].to_list())


def test_on_each_engine(engine):
    numbered = FLAT.with_columns(pl.col("y", "guess").replace_strict(ORDER, [1, 2, 5, 9]))
    metrics = [*KAPPAS, "f1"]
    check(
        engine, numbered, "metrics", "y", prediction="guess", metrics=metrics, only=[2, 9], by="g"
    )


def test_combined_on_duckdb(duckdb):
    options = {"metrics": OF_EXAMPLES, "average": "samples", "threshold": 0.3, "only": ONLY}
    check(duckdb, FLAT, "metrics", LABELS, SCORES, weight="w", **options)
    shared = {"only": ONLY, "ci": 0.9}
    options = {"metrics": OF_EXAMPLES[:3], "average": "samples", "threshold": 0.3, **shared}
    check(duckdb, FLAT, "metrics", LABELS, SCORES, cluster="user", **options)
    check(duckdb, FLAT, "compare", LABELS, SWAPPED, **options)
    options = {"prediction": ["other", "guess"], **shared}
    check(duckdb, FLAT, "compare", "y", metrics=["f1", KAPPAS[1]], classes=ORDER, **options)
    check(duckdb, FLAT, "compare", "y", metrics="recall", average=None, **options)
    options = {"class_col": "animal", "only": ONLY}
    metrics = ["roc_auc", "f1", "hamming_loss"]
    check(duckdb, long_form(DATA), "metrics", "y", "p", metrics=metrics, average="micro", **options)
    check(duckdb, long_form(DATA), "pr", "y", "p", **options)
    check(duckdb, FLAT, "confusion", "y", prediction="guess", only=ONLY, normalize="all")
    with pytest.raises(Exception, match="only names 'yak'"):
        duckdb.call(FLAT, "f1", "y", prediction="guess", only=["yak"])


@pytest.mark.parametrize(
    ("label", "options", "message"),
    [
        ("is_cat", {"score": "cat", "only": ["cat"]}, "only chooses among several classes"),
        ("y", {"score": SCORES, "only": ["dgo"]}, "Unknown class in only 'dgo'"),
        ("y", {"score": SCORES, "only": ["dog", "dog"]}, "only lists 'dog' more than once"),
        ("y", {"score": SCORES, "only": []}, "labels of one type"),
        ("y", {"prediction": "guess", "only": ["yak"]}, "only names 'yak', which is no class"),
        ("y", {"prediction": "guess", "only": [1]}, "only names 1, which labels of String"),
        ("y", {"prediction": "guess", "metrics": KAPPAS}, "'y' holds plain text"),
        ("y", {"score": SCORES, "metrics": KAPPAS}, "'y' holds plain text"),
        (LABELS, {"score": SCORES, "metrics": KAPPAS}, "judges a single-label problem"),
        ("y", {"score": SCORES, "metrics": "exact_match"}, "ask for accuracy"),
        ("is_cat", {"score": "cat", "metrics": "hamming_loss"}, "ask for error_rate"),
        (LABELS, {"score": SCORES, "metrics": "hamming_loss", "average": None}, "other than None"),
        ("is_cat", {"score": "cat", "class_col": "y", "metrics": "exact_match"}, "Pivot"),
        ("y", {"score": SCORES, "average": "samples"}, "with several labels"),
        (LABELS, {"score": SCORES, "average": "samples", "metrics": "roc_auc"}, "count metrics"),
    ],
)
def test_refusals(label, options, message):
    with pytest.raises(fe.EvalError, match=message):
        FLAT.eval.metrics(label, **options)
