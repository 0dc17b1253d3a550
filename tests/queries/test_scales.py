"""`fe.logits` and `fe.lower_is_positive`, against the same scores converted by SciPy or negated."""

import math
from functools import partial

import numpy as np
import polars as pl
import pytest
from databases import on_frame, on_table
from frames import assert_same, call, columns_of, predictions, registered, tiny_chunks
from scipy.special import expit, logit, logsumexp, softmax
from sklearn import metrics as sk

import frame_eval as fe

CLASSES = ["cat", "dog", "fox", "owl"]
LOGITS, POINTS = fe.logits("z"), fe.lower_is_positive("points")
MIXED = fe.models({"a": LOGITS, "b": "q", "c": POINTS})
CONVERTED = fe.models({"a": "z", "b": "q", "c": "negated"})


@pytest.fixture(params=["lazy", "duckdb"])
def ask(request):
    if request.param == "duckdb":
        engine = request.getfixturevalue("duckdb")
        return lambda *args, **options: columns_of(engine.call(*args, **options))
    return lambda data, *args, **options: call(data, request.param, *args, **options)


def scored(rows=200):
    frame = predictions(rows)
    z, points = logit(frame["p"].to_numpy()).astype(np.float32), (600 - 200 * frame["q"]).round()
    return frame.with_columns(z=z, p=expit(z.astype(float)), points=points, negated=-points)


def animals(rows=150, spread=2.0):
    rng = np.random.default_rng(1)
    y = rng.integers(0, 4, rows)
    z = (spread * (rng.normal(size=(rows, 4)) + np.eye(4)[y])).astype(np.float32)
    p = softmax(z.astype(float), axis=1)
    columns = {
        f"{kind}_{c}": v[:, k] for kind, v in (("z", z), ("p", p)) for k, c in enumerate(CLASSES)
    }
    frame = pl.DataFrame({"y": np.array(CLASSES)[y], "g": rng.integers(0, 2, rows), **columns})
    return frame, z.astype(float)


def by_class(kind):
    return {name: f"{kind}_{name}" for name in CLASSES}


def negated(table, *names):
    return table | {name: [None if v is None else -v for v in table[name]] for name in names}


def test_every_metric_of_logits_is_that_of_their_sigmoid(kind):
    metrics = registered("count", "ranking", "probability")
    found, expected = (
        call(scored(), kind, "metrics", "y", score, metrics=metrics, by="h")
        for score in (LOGITS, "p")
    )
    found["eer_threshold"] = list(expit(found["eer_threshold"]))
    assert_same(found, expected)


def test_a_list_mixes_logits_and_probabilities(ask):
    options = {"weight": "w", "by": fe.rollup("h")}
    metrics = ["f1", "net_benefit", "log_loss", "ece"]
    metrics += [fe.metrics.mce([0, 0.3, 1]), fe.metrics.mce(4, "quantile")]
    found, expected = (
        ask(scored(), "metrics", "y", fe.models({"a": a, "b": "q"}), metrics=metrics, **options)
        for a in (LOGITS, "p")
    )
    assert_same(found, expected)


@pytest.mark.parametrize("baseline", ["a", "b"])
def test_compare_reads_each_side_on_its_own_scale(ask, baseline):
    options = {"metrics": ["recall", "brier"], "baseline": baseline}
    found, expected = (
        ask(scored(), "compare", "y", fe.models({"a": a, "b": "q", "c": a}), **options)
        for a in (LOGITS, "p")
    )
    assert_same(found, expected)


@pytest.mark.parametrize("options", [{}, {"strategy": "quantile"}, {"bins": [0, 0.2, 1]}])
def test_calibration_reads_the_sigmoid(ask, options):
    found, expected = (
        ask(scored(), "calibration", "y", fe.models({"a": a, "b": "q"}), ci=0.9, **options)
        for a in (LOGITS, "p")
    )
    assert_same(found, expected)


def test_intervals_and_slices_take_a_mixed_list():
    def results(a):
        models, frame = fe.models({"a": a, "b": "q"}), scored().eval
        yield frame.metrics("y", models, metrics=["net_benefit", "ece"], weight="w", ci=0.9)
        yield frame.compare("y", models, metrics="log_loss", resamples=100)
        yield frame.calibration("y", models, bins=3, ci=0.9, resamples=100)
        yield frame.slices("y", models, over="g", metric="brier")

    for found, expected in zip(results(LOGITS), results("p"), strict=True):
        assert_same(columns_of(found), columns_of(expected))


def test_a_float32_logit_meets_the_exact_edge(ask):
    # The sigmoid lies between 0.7 and what Float32 makes of 0.7.
    z = np.float32(logit(0.7))
    z = z if expit(float(z)) <= 0.7 else np.nextafter(z, np.float32(0))
    assert float(np.float32(0.7)) < expit(float(z)) <= 0.7
    frame = pl.DataFrame({"y": [1], "z": np.array([z])})
    assert ask(frame, "calibration", "y", LOGITS)["upper"] == [0.7]
    assert ask(frame, "calibration", "y", LOGITS, bins=[0, 0.7, 1])["upper"] == [0.7]


def test_softmax_against_scikit_learn(ask):
    frame, z = animals()
    p, y = softmax(z, axis=1), frame["y"].to_numpy()
    metrics = {"loss": "log_loss", "auc": "roc_auc", "right": "accuracy"}
    metrics["top"] = fe.metrics.top_k_accuracy(2)
    expected = {
        "loss": [sk.log_loss(y, p)],
        "auc": [sk.roc_auc_score(y, p, multi_class="ovr")],
        "right": [sk.accuracy_score(y, np.array(CLASSES)[z.argmax(axis=1)])],
        "top": [sk.top_k_accuracy_score(y, z, k=2)],
    }
    assert_same(ask(frame, "metrics", "y", fe.logits(by_class("z")), metrics=metrics), expected)


@pytest.mark.parametrize("average", ["macro", "micro", None])
def test_every_metric_of_a_softmax(average):
    metrics = registered("ranking", "probability") | {"f1": "f1"}
    del metrics["eer_threshold"]
    with tiny_chunks(64):
        found, expected = (
            call(animals()[0], "polars", "metrics", "y", s, metrics=metrics, average=average)
            for s in (fe.logits(by_class("z")), by_class("p"))
        )
    assert_same(found, expected)


def test_a_softmax_beside_its_probabilities_makes_no_difference(ask):
    models = fe.models({"a": fe.logits(by_class("z")), "b": by_class("p")})
    found = ask(animals()[0], "compare", "y", models, metrics="log_loss")
    assert found["diff"] == pytest.approx([0], abs=1e-12)


@pytest.mark.parametrize("spread", [30, 2000])
def test_confident_logits_do_not_tie(ask, spread):
    frame, z = animals(spread=spread)
    odds = z[:, 0] - logsumexp(z[:, 1:], axis=1)
    assert len(set(softmax(z, axis=1)[:, 0])) < len(set(odds))
    found = pl.DataFrame(ask(frame, "sweep", "y", fe.logits(by_class("z"))))
    assert found.filter(class_label="cat")["threshold"].to_list() == pytest.approx(
        sorted(odds, reverse=True), rel=1e-12
    )


@pytest.fixture(params=["pandas", "lazy", "duckdb", "postgres", "spark"])
def log_loss(request):
    if request.param in ("pandas", "lazy"):
        run = partial(on_frame, request.param)
    else:
        run = partial(on_table, request.getfixturevalue(request.param))
    return partial(run, metrics={"log_loss": "log_loss"})


def test_log_loss_of_logits_is_not_clipped(log_loss):
    z = np.array([90.0, -90.0, 800.0, -1e6, 0.3, 1e6, -math.inf])
    frame = pl.DataFrame({"g": range(7), "y": [0, 0, 0, 1, 1, 1, 0], "z": z})
    found = log_loss(frame, "y", LOGITS, by="g")
    assert_same(found, {"log_loss": np.logaddexp(0, np.where(frame["y"], -z, z))})
    frame, z = animals(spread=2000)
    truth = z[np.arange(len(z)), [CLASSES.index(name) for name in frame["y"]]]
    found = log_loss(frame, "y", fe.logits(by_class("z")))
    assert_same(found, {"log_loss": [np.mean(logsumexp(z, axis=1) - truth)]})


def test_an_infinite_logit_costs_what_a_probability_of_0_does(log_loss):
    frame = pl.DataFrame({"y": [0, 1], "z": [math.inf, -math.inf]})
    assert_same(log_loss(frame, "y", LOGITS), {"log_loss": [52 * math.log(2)]})


def test_ties_and_masked_classes(ask):
    inf, score = math.inf, fe.logits({"a": "a", "b": "b", "c": "c"})
    logits = {"a": [1.0, 3.0, -inf, 2.0], "b": [1.0, -inf, 0.0, 2.0], "c": [-inf, -inf, 1.0, 2.0]}
    frame = pl.DataFrame({"y": ["a", "a", "b", "c"], **logits})
    p = softmax(frame.drop("y").to_numpy(), axis=1)
    found = ask(frame, "metrics", "y", score, metrics=["accuracy", "brier"])
    brier = ((p - np.eye(3)[[0, 0, 1, 2]]) ** 2).sum(axis=1).mean()
    assert_same(found, {"accuracy": [0.5], "brier": [brier]})
    with pytest.raises(Exception, match="greatest logit of 'score' is infinite in 4"):
        ask(frame.with_columns(a=inf), "accuracy", "y", score)


def test_multilabel_logits_take_a_sigmoid_each(ask):
    frame, z = animals()
    labels = {name: f"is_{name}" for name in CLASSES}
    frame = frame.with_columns((pl.col("y") == name).alias(f"is_{name}") for name in CLASSES)
    truth = frame.select(*labels.values()).to_numpy()
    found = ask(frame, "metrics", labels, fe.logits(by_class("z")), metrics=["brier", "f1"])
    f1 = sk.f1_score(truth, z >= 0, average="macro")
    assert_same(found, {"brier": [((expit(z) - truth) ** 2).mean()], "f1": [f1]})


def test_postgres_takes_logits_that_would_overflow_it(postgres):
    frame, z = animals(spread=400)
    score, metrics = fe.logits(by_class("z")), {"brier": "brier", "auc": "roc_auc"}
    found = on_table(postgres, frame, "y", score, metrics=metrics)
    assert_same(found, call(frame, "polars", "metrics", "y", score, metrics=metrics))
    frame = frame.with_columns(is_cat=pl.col("y") == "cat")
    found = on_table(postgres, frame, "is_cat", fe.logits("z_cat"), metrics={"brier": "brier"})
    assert_same(found, {"brier": [sk.brier_score_loss(frame["is_cat"], expit(z[:, 0]))]})


def test_points_are_flagged_at_or_below_the_threshold(ask):
    frame = scored()
    y, points = frame["y"].to_numpy(), frame["points"].to_numpy()
    cut = float(points[0])
    found = ask(frame, "metrics", "y", POINTS, metrics=["roc_auc", "f1"], threshold=cut)
    expected = {"roc_auc": [sk.roc_auc_score(y, -points)], "f1": [sk.f1_score(y, points <= cut)]}
    assert_same(found, expected)
    by_row = ask(frame.with_columns(t=cut), "f1", "y", POINTS, threshold="t")
    assert_same(by_row, {"f1": expected["f1"]})


@pytest.mark.parametrize(
    ("method", "options", "column"),
    [
        ("roc", {"max_points": 20}, "threshold"),
        ("pr", {}, "threshold"),
        ("choose_threshold", {"maximize": "f1"}, "threshold"),
        ("metrics", {"metrics": ["eer_threshold", "ks"]}, "eer_threshold"),
    ],
)
def test_thresholds_come_back_in_each_models_units(ask, method, options, column):
    found, expected = (ask(scored(), method, "y", s, **options) for s in (MIXED, CONVERTED))
    signs = [-1 if model == "c" else 1 for model in expected["model"]]
    expected[column] = [sign * v for sign, v in zip(signs, expected[column], strict=True)]
    assert_same(found, expected)


@pytest.mark.parametrize("score", [[POINTS], [POINTS, "q"]])
def test_given_thresholds_rise(ask, score):
    frame = scored()
    found = pl.DataFrame(ask(frame, "sweep", "y", score, thresholds=[550, 0.5, 500]))
    flagged = [frame.filter(pl.col("points") <= t)["y"].sum() for t in (0.5, 500, 550)]
    assert found.head(3).select("threshold", "tp").rows() == list(
        zip([0.5, 500, 550], flagged, strict=True)
    )
    if len(score) > 1:
        assert found.row(-1)[1:3] == (0.5, frame.filter(pl.col("q") >= 0.5)["y"].sum())


@pytest.mark.parametrize("by", ["g", fe.rollup("g")])
def test_a_saved_table_holds_each_models_units(tmp_path, by):
    frame = scored()
    table = frame.eval.choose_threshold("y", MIXED, maximize="f1", by=by)
    table.write_csv(tmp_path / "t.csv")
    found = frame.eval.f1("y", MIXED, threshold=pl.read_csv(tmp_path / "t.csv"), by=by)
    assert found["f1"].to_list() == pytest.approx(table["f1"].to_list())
    assert table.filter(model="c")["threshold"].min() > 400


def test_bands_are_in_each_models_units(ask):
    frame = scored()
    found = ask(frame, "gains", "y", POINTS, bins=4)
    expected = negated(ask(frame, "gains", "y", "negated", bins=4), "mean_score")
    ends = negated(expected, "min_score", "max_score")
    assert_same(found, expected | {"min_score": ends["max_score"], "max_score": ends["min_score"]})

    cut = frame["points"][0]
    found = pl.DataFrame(ask(frame, "gains", "y", [POINTS, LOGITS], bins=[-50, 0, cut, 700]))
    low, high = frame.filter(pl.col("points") <= cut), frame.filter(pl.col("z") > 0)
    assert found["band"].to_list() == [2, 3, 2, 3]
    assert found.select("n", "max_score").row(0) == (len(low), cut)
    assert found.select("n", "min_score").row(2) == (len(high), high["z"].min())


def test_a_custom_metric_sees_the_scores_own_units():
    least = fe.metrics.from_sweep("least", lambda s: s.threshold.min())
    assert (
        scored().eval.metrics("y", POINTS, metrics=[least])["least"][0] == scored()["points"].min()
    )


@pytest.mark.parametrize(
    ("method", "score", "options", "message"),
    [
        ("f1", POINTS, {}, "no default threshold"),
        ("confusion", ["p", POINTS], {}, "no default threshold"),
        ("brier", POINTS, {}, "brier needs probabilities"),
        ("calibration", POINTS, {}, "calibration needs probabilities"),
        ("sweep", POINTS, {"metrics": "net_benefit"}, "net_benefit needs probabilities"),
        ("roc_auc", fe.lower_is_positive({0: "p", 1: "q"}), {}, "for a binary problem"),
        ("roc_auc", fe.logits(["p", "q"]), {}, "wraps one model"),
        ("roc_auc", {0: LOGITS, 1: LOGITS}, {}, "must be one column, not fe.logits"),
        ("f1", None, {"prediction": LOGITS}, "Use score="),
        ("calibration", LOGITS, {"bins": [0.2, 1]}, r"sigmoid\(z\)' runs from"),
        ("log_loss", "z", {}, "fe.logits"),
        ("f1", "z", {}, "fe.logits"),
    ],
)
def test_refusals(method, score, options, message):
    with pytest.raises(fe.EvalError, match=message):
        getattr(scored().eval, method)("y", score, **options)
