"""The default intervals and tests, against SciPy, their definitions, and repeated samples."""

import math

import numpy as np
import polars as pl
import pytest
from animals import LABELS, SCORES, animals
from frames import assert_same, binary_metrics, call, predictions
from generated import frames, shuffled
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import frame_eval as fe

FRAME = predictions(300).with_columns(user=np.arange(300) % 12)
Z = stats.norm.ppf(0.975)
# The bootstrap has its own tests, and would only slow these.
CLOSED = {
    name: m
    for name, m in binary_metrics().items()
    if m.family != "ranking" or m.interval or m.rescales
}


def ends(table, name, row=0):
    return table[f"{name}_low"][row], table[f"{name}_high"][row]


def wilson(successes, trials):
    return tuple(stats.binomtest(successes, trials).proportion_ci(method="wilson"))


def samples(runs, rows, share, gap, seed=0):
    """Calibrated scores of two normal classes, whose true AUC is ndtr(gap / sqrt(2))."""
    rng = np.random.default_rng(seed)
    y = rng.random(runs * rows) < share
    x = rng.standard_normal((2, runs * rows)) + gap * y
    p, q = special.expit(gap * (x - gap / 2) + special.logit(share))
    row = np.arange(runs * rows)
    return pl.DataFrame({"run": row // rows, "user": row % 10, "y": y, "p": p, "q": q})


@settings(max_examples=15)
@given(frame=frames(), options=st.sampled_from([{}, {"weight": "w"}, {"prevalence": 0.2}]))
def test_every_interval_holds_its_value_within_the_range_in_any_row_order(frame, options):
    found = call(frame, "polars", "metrics", "y", "p", by="g", metrics=CLOSED, ci=0.9, **options)
    for name, metric in CLOSED.items():
        for value, low, high in zip(*(found[name + s] for s in ("", "_low", "_high")), strict=True):
            assert (low is None) == (high is None)
            assert low is None or metric.lower <= low <= value <= high <= metric.upper, name
    again = call(
        shuffled(frame), "lazy", "metrics", "y", "p", by="g", metrics=CLOSED, ci=0.9, **options
    )
    assert_same(again, found, 1e-6)


@pytest.mark.parametrize(
    ("options", "is_classic"),
    [
        ({}, False),
        ({"seed": 0}, True),
        ({"resamples": 1000}, True),
        ({"interval": "classic"}, True),
        ({"interval": "auto", "seed": 0}, False),
    ],
)
def test_resamples_or_a_seed_mean_classic(options, is_classic):
    found = FRAME.eval.compare("y", ["p", "q"], metrics="brier", **options)
    assert found["method"].item() == ("bootstrap" if is_classic else "delta")


def test_auc_is_delongs_with_enough_rows_and_has_an_interval_when_perfect():
    auto, classic = (FRAME.eval.roc_auc("y", "p", ci=0.95, interval=i) for i in ("auto", "classic"))
    assert auto.equals(classic)
    perfect = FRAME.with_columns(p="y").eval.metrics("y", "p", metrics=["auc", "gini"], ci=0.95)
    m = FRAME["y"].sum()
    trials = 2 * m * (300 - m) / 300
    low = trials / (trials + Z * Z)
    assert ends(perfect, "auc") == pytest.approx((low, 1))
    assert ends(perfect, "gini") == pytest.approx((2 * low - 1, 1))


def test_one_cluster_or_one_positive_gives_no_interval():
    metrics = ["auc", "ap", "f1", "recall", "brier", "ece"]
    found = FRAME.with_columns(user=1).eval.metrics(
        "y", "p", metrics=metrics, ci=0.95, cluster="user"
    )
    assert {end for name in metrics for end in ends(found, name)} == {None}
    lone = pl.concat([FRAME.filter(y=0), FRAME.filter(y=1).head(1)])
    assert ends(lone.eval.roc_auc("y", "p", ci=0.95), "roc_auc") == (None, None)


def test_a_custom_count_metric_gets_the_interval_of_its_formula():
    own = fe.metrics.from_counts("own", lambda c: 2 * c.tp / (2 * c.tp + c.fp + c.fn))
    for options in ({}, {"weight": "w"}, {"cluster": "user"}):
        found = FRAME.eval.metrics("y", "p", metrics=[own, "f1"], ci=0.95, **options)
        assert ends(found, "own") == pytest.approx(ends(found, "f1"))


def test_the_scale_of_the_weights_changes_no_interval():
    metrics = ["auc", "ap", "precision", "mcc", "ks", "eer", "log_loss", "ece", "ece_floor"]
    one, other = (
        call(FRAME, "polars", "metrics", "y", "p", metrics=metrics, weight=pl.col("w") * k, ci=0.95)
        for k in (1.0, 1e-6)
    )
    del one["weight_sum"]
    assert_same(other, one)


def test_ece_interval_and_floor():
    bins = FRAME.group_by((pl.col("p") * 10).ceil()).agg(
        calibrated=(pl.col("p") * (1 - pl.col("p"))).sum(),
        seen=((pl.col("y") - pl.col("p")) ** 2).sum(),
    )
    sigma = np.sqrt(np.maximum(bins["calibrated"].to_numpy(), bins["seen"].to_numpy())) / 300
    found = FRAME.eval.metrics("y", "p", metrics=["ece", "ece_floor"], ci=0.95)
    ece, spread, half = found["ece"].item(), math.hypot(*sigma), math.sqrt(2 / math.pi)
    low = ece - half * sigma.sum() - Z * math.sqrt(1 - half**2) * spread
    assert ends(found, "ece") == pytest.approx((max(low, 0), ece + Z * spread))
    noise = samples(400, 50, 0.3, 1.5).eval.metrics(
        "y", "p", by="run", metrics=["ece", "ece_floor"]
    )
    assert noise["ece_floor"].mean() == pytest.approx(noise["ece"].mean(), rel=0.06)


@pytest.mark.parametrize(
    ("rows", "share", "auc", "options"),
    [(300, 0.03, 0.95, {}), (300, 0.2, 0.8, {"cluster": "user"})],
    ids=["few positives", "ten clusters"],
)
def test_intervals_cover_and_equal_models_pass(rows, share, auc, options):
    gap, metrics = math.sqrt(2) * special.ndtri(auc), ["auc", "ap", "f1", "log_loss", "brier"]
    truth = samples(1, 300_000, share, gap, seed=1).eval.metrics("y", "p", metrics=metrics)
    frame = samples(500, rows, share, gap)
    found = frame.eval.metrics("y", "p", by="run", metrics=metrics, ci=0.95, **options)
    for name in metrics:
        covers = pl.lit(truth[name].item()).is_between(f"{name}_low", f"{name}_high")
        assert 0.91 < found.select(covers.fill_null(False).mean()).item() < 0.995, name
    tests = frame.eval.compare("y", ["p", "q"], by="run", metrics=metrics, **options)
    assert tests.group_by("metric").agg((pl.col("p_value") < 0.05).mean())["p_value"].max() < 0.08


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"cluster": "user"}], ids=str)
@pytest.mark.parametrize("single_label", [True, False])
def test_a_class_has_the_intervals_and_tests_of_its_binary_problem(single_label, options):
    frame = animals(90).with_columns(user=np.arange(90) % 8, guess=pl.col("guess") == "dog")
    other = {"cat": "cat", "dog": "emu", "emu": "dog", "fox": "fox"}
    options = {"by": pl.col("g") > 0, "ci": 0.9, **options}
    counts, scores = ["precision", "specificity", "mcc"], ["auc", "ap", "brier", "ece"]
    label, own = ("y", pl.col("y") == "dog") if single_label else (LABELS, "is_dog")

    def of_dogs(method, score, metrics):
        table = getattr(frame.eval, method)(label, score, metrics=metrics, average=None, **options)
        return table.filter(class_label="dog").drop("class_label", "p_adjusted", strict=False)

    decided = {"prediction": "guess"} if single_label else {"score": "dog"}
    pair = fe.models({"a": SCORES, "b": other}), fe.models({"a": "dog", "b": "emu"})
    for found, expected in [
        (
            of_dogs("metrics", SCORES, scores),
            frame.eval.metrics(own, "dog", metrics=scores, **options),
        ),
        (
            of_dogs("metrics", SCORES, counts),
            frame.eval.metrics(own, **decided, metrics=counts, **options),
        ),
        (
            of_dogs("compare", pair[0], scores),
            frame.eval.compare(own, pair[1], metrics=scores, **options),
        ),
    ]:
        assert_same(expected.to_dict(as_series=False), found.to_dict(as_series=False))


def test_a_macro_average_of_rare_classes_has_no_interval():
    common, rare = (animals(rows).eval.f1("y", SCORES, ci=0.95) for rows in (200, 16))
    assert common["f1_low"].item() < common["f1"].item() < common["f1_high"].item()
    assert ends(rare, "f1") == (None, None)
    assert ends(animals(8).eval.f1("y", SCORES, ci=0.95, seed=0), "f1") == (None, None)


@pytest.mark.parametrize(("wins", "losses"), [(4, 0), (0, 0), (3, 12), (30, 29)])
def test_mcnemar(wins, losses, kind):
    old = [0] * wins + [1] * losses + [1] * 30 + [0] * 6
    new = [1] * wins + [0] * losses + [1] * 30 + [0] * 6
    frame = {"y": [1] * len(old), "old": old, "new": new}
    found = call(frame, kind, "compare", "y", prediction=["old", "new"], metrics="accuracy")
    expected = stats.binomtest(wins, wins + losses).pvalue if wins + losses else 1.0
    assert_same(found, {"method": ["mcnemar"], "p_value": [expected]})
    assert (found["diff_low"][0] <= 0 <= found["diff_high"][0]) == (expected >= 0.05)


def test_a_paired_loss_on_equal_clusters_is_the_t_test_of_their_means():
    errors = FRAME.group_by("user").agg([((pl.col(m) - pl.col("y")) ** 2).mean() for m in "pq"])
    expected = stats.ttest_rel(errors["q"], errors["p"])
    found = FRAME.eval.compare("y", ["p", "q"], metrics="brier", cluster="user")
    changes = (errors["q"] - errors["p"]).to_numpy()
    squares = (changes - changes.mean()) ** 2
    dof = min(11, 2 * squares.sum() ** 2 / (12 * squares.var()))
    assert found["p_value"].item() == pytest.approx(2 * stats.t.sf(abs(expected.statistic), dof))


def test_bands_are_wilsons_at_each_threshold(kind):
    roc, pr, cells = (
        call(FRAME, kind, curve, "y", "p", max_points=5, ci=0.95)
        for curve in ("roc", "pr", "sweep")
    )
    assert list(roc) == ["threshold", "fpr", "fpr_low", "fpr_high", "tpr", "tpr_low", "tpr_high"]
    positives = FRAME["y"].sum()
    for tpr, *band in zip(roc["tpr"], roc["tpr_low"], roc["tpr_high"], strict=True):
        assert band == pytest.approx(wilson(round(tpr * positives), positives), abs=1e-12)
    for tp, fp, *band in zip(
        cells["tp"], cells["fp"], pr["precision_low"], pr["precision_high"], strict=True
    ):
        assert band == pytest.approx(wilson(tp, tp + fp))


def test_a_floor_with_confidence_holds_on_new_data():
    frame = samples(200, 2000, 0.3, 2.0)
    new = samples(1, 200_000, 0.3, 2.0, seed=1)
    failures = []
    for confidence in (None, 0.95):
        table = frame.eval.choose_threshold(
            "y",
            "p",
            by="run",
            maximize="recall",
            at_least={"precision": 0.8},
            confidence=confidence,
        )
        assert table["feasible"].mean() > 0.8
        later = new.eval.sweep(
            "y", "p", metrics="precision", thresholds=table["threshold"].drop_nulls()
        )
        failures.append((later["precision"] < 0.8).mean())
    assert failures[0] > 0.3
    assert failures[1] < 0.06


def test_a_low_floor_that_no_threshold_meets_is_seldom_found():
    table = samples(1000, 500, 0.0998, 0).with_columns(p=np.random.default_rng(1).random(500_000))
    table = table.eval.choose_threshold(
        "y", "p", by="run", maximize="recall", at_least={"precision": 0.1}, confidence=0.95
    )
    assert table["feasible"].mean() <= 0.05


@pytest.mark.parametrize(("positives", "floor"), [(60, 0.9), (200, 0.5), (500, 0.95), (300, 0.1)])
def test_a_recall_floor_is_within_a_row_of_the_exact_binomial_test(positives, floor):
    frame = pl.DataFrame({"y": True, "p": np.arange(positives) / positives})
    table = frame.eval.choose_threshold(
        "y", "p", minimize="alert_rate", at_least={"recall": floor}, confidence=0.95
    )
    assert abs(table["tp"].item() - (stats.binom.isf(0.05, positives, floor) + 1)) <= 1


def test_a_precision_floor_is_tested_only_at_its_cuts():
    """1,600 rows have cuts at 16 j² rows, so the pure first 700 give 576, and 784 fails."""
    frame = pl.DataFrame({"y": np.arange(1600) < 700, "p": 1 - np.arange(1600) / 1600})
    table = frame.eval.choose_threshold(
        "y", "p", maximize="recall", at_least={"precision": 0.9}, confidence=0.95
    )
    assert table.select("tp", "fp").row(0) == (576, 0)


def test_the_test_of_ap_has_power_for_good_models():
    rng, y = np.random.default_rng(0), np.tile(np.arange(300) < 30, 200)
    shared, *own = rng.standard_normal((3, len(y)))
    a, b = (0.84 * shared + 0.55 * x + gap * y for x, gap in zip(own, (3.5, 2.6), strict=True))
    frame = pl.DataFrame({"run": np.arange(len(y)) // 300, "y": y, "a": a, "b": b})
    found = frame.eval.compare("y", ["a", "b"], by="run", metrics="ap")
    assert (found["p_value"] < 0.05).mean() > 0.7


def test_models_that_agree_on_every_row_still_get_an_interval():
    found = FRAME.with_columns(q="p").eval.compare("y", ["p", "q"], metrics=["f1", "ap"])
    assert (found["diff_low"] < 0).all()
    assert found["p_value"].to_list() == [1, 1]


def test_a_perfect_macro_auc_is_as_sure_as_its_accuracy():
    y = np.arange(500) % 5
    frame = pl.DataFrame({"y": y, "p": 0.5 * np.eye(5)[y] + 0.1})
    found = frame.eval.roc_auc("y", "p", classes=list(range(5)), average="macro", ci=0.95)
    assert ends(found, "roc_auc") == pytest.approx(wilson(500, 500))


def test_the_interval_of_a_large_ece_is_the_normal_one():
    frame = samples(1, 20_000, 0.3, 1.0).with_columns(p=pl.col("p") / 10)
    found, errors = frame.eval.ece("y", "p", ci=0.95), (frame["y"] - frame["p"]).to_numpy()
    half_width = Z * np.sqrt((errors**2).sum()) / len(frame)
    assert ends(found, "ece") == pytest.approx(errors.mean() + np.array([-1, 1]) * half_width)


def test_flagging_nothing_surely_keeps_a_ceiling():
    table = FRAME.eval.choose_threshold(
        "y", "p", maximize="recall", at_most={"fpr": 0.001}, confidence=0.95
    )
    assert table.select("threshold", "feasible").row(0) == (math.inf, True)


@pytest.mark.parametrize(
    ("method", "options", "phrase"),
    [
        ("roc_auc", {"ci": 0.9, "interval": "exact"}, "'auto', 'classic'"),
        ("roc_auc", {"interval": "auto"}, "ci=0.95"),
        ("roc_auc", {"weight": fe.counts("q")}, "whole numbers"),
        ("choose_threshold", {"maximize": "f1", "confidence": 0.95}, "at_least"),
        (
            "choose_threshold",
            {"maximize": "f1", "at_least": {"mcc": 0}, "confidence": 0.9},
            "mcc is none",
        ),
        (
            "choose_threshold",
            {"maximize": "f1", "at_least": {"ppv": 0}, "confidence": 95},
            "confidence",
        ),
    ],
)
def test_bad_options(method, options, phrase):
    with pytest.raises(fe.EvalError, match=phrase):
        getattr(FRAME.eval, method)("y", "p", **options)


def test_slices_of_noise_are_no_findings():
    frame = samples(60, 4000, 0.025, 1.5).with_columns(
        level=np.random.default_rng(1).integers(20, size=240_000)
    )
    tables = (
        part.eval.slices("y", "p", over="level", metric="accuracy", min_class_count=8)
        for part in frame.partition_by("run")
    )
    assert sum("worse" in table["verdict"] for table in tables) <= 5
