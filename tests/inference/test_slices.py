"""The search for weak slices."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from frames import assert_same, call, columns_of, predictions
from generated import shuffled
from scipy import special, stats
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
    assert table["p_value"].item() == pytest.approx(expected, abs=0.02)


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


@pytest.mark.parametrize(
    ("metric", "options", "tolerance"),
    [
        ("roc_auc", {}, 1e-9),
        ("average_precision", {"cluster": "user"}, 1e-9),
        ("f1", {}, 1e-9),
        ("log_loss", {}, 1e-9),
        ("log_loss", {"cluster": "user"}, 0.03),  # here `slices` approximates the rest's interval
    ],
)
def test_the_test_is_one_side_of_compare_groups(metric, options, tolerance):
    frame = PLANTED.with_columns(k=pl.int_range(pl.len()) % 9, user=pl.int_range(pl.len()) // 30)
    found = frame.eval.slices("y", "p", over="k", metric=metric, **options).sort("slice")
    pooled = metric in ("f1", "log_loss")
    both = frame.eval.compare_groups("y", "p", across="k", metrics=metric, pooled=pooled, **options)
    is_worse = (both["diff"] > 0) == (metric == "log_loss")
    expected = np.where(is_worse, both["p_value"] / 2, 1 - both["p_value"] / 2)
    assert found["p_value"].to_numpy() == pytest.approx(expected, abs=tolerance)
    assert found["rest_value"].to_list() == pytest.approx(both["reference_value"].to_list())


def test_slices_that_rank_equally_well_are_not_worse():
    """The same pattern four times, shifted up as the share of positives grows."""
    copies = [
        FRAME.filter(y=label).with_columns(k=k, p=pl.col("p") + k, c=1 + 3 * k * label)
        for k in range(4)
        for label in (0, 1)
    ]
    found = pl.concat(copies).eval.slices("y", "p", over="k", weight=fe.counts("c"))
    assert found["rest_value"].to_list() == pytest.approx(found["value"].to_list())
    assert set(found["verdict"]) == {"no evidence"}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "recall"},
        {"metric": "log_loss", "cluster": "user"},
        {"interval": "classic"},
        {"metric": "recall", "interval": "classic"},
        {"metric": "brier", "resamples": 10},
    ],
)
def test_counts_are_repeated_rows(options):
    frame = PLANTED.head(600).with_columns(
        c=(pl.col("q") * 6).cast(int),
        q=pl.when(pl.col("p") < 0.9).then("q"),
        user=pl.int_range(600) % 50,
    )
    repeated = frame[np.repeat(np.arange(600), frame["c"])]
    found, expected = (
        columns_of(rows.eval.slices("y", "p", over=["g", "q"], **given, **options).sort("slice"))
        for rows, given in ((frame, {"weight": fe.counts("c")}), (repeated, {}))
    )
    assert_same(found, expected)


def test_counts_are_not_written_out():
    frame = PLANTED.with_columns(c=10**7)
    found = frame.eval.slices("y", "p", over=["g", "q"], depth=1, weight=fe.counts("c"))
    assert found.filter(pl.col("slice").str.contains("q"))["n"].to_list() == [750 * 10**7] * 4
    assert found.filter(slice="g = south")["verdict"].item() == "worse"


def three_classes():
    """Scores that are noise in the slice `k = 0`. `rare` holds almost none of class 2."""
    rng = np.random.default_rng(0)
    y, k = rng.integers(0, 3, 1500), np.arange(1500) % 7
    scores = special.softmax(rng.normal(size=(1500, 3)) + 2 * np.eye(3)[y] * (k > 0)[:, None], 1)
    frame = pl.DataFrame(scores, ["a", "b", "c"], orient="row").with_columns(y=y, k=k)
    return frame.with_columns(guess=scores.argmax(1), rare=(k == 1) & (y < 2))


@pytest.mark.parametrize(
    ("metric", "options", "reference"),
    [
        ("accuracy", {}, sk.accuracy_score),
        ("accuracy", {"interval": "classic"}, sk.accuracy_score),
        ("mcc", {}, sk.matthews_corrcoef),
        ("f1", {}, partial(sk.f1_score, average="macro")),
        ("f1", {"average": "weighted", "resamples": 30}, partial(sk.f1_score, average="weighted")),
        ("log_loss", {}, None),
        ("roc_auc", {}, None),
    ],
)
def test_several_classes(metric, options, reference):
    frame, scores = three_classes(), dict(enumerate("abc"))
    found = frame.eval.slices("y", scores, over=["k", "rare"], depth=1, metric=metric, **options)
    assert found.select("slice", "n", "verdict").row(0) == ("k = 0", 215, "worse")
    assert "n_pos" not in found.columns
    is_macro = metric in ("f1", "roc_auc") and not options
    assert (found.filter(slice="rare = True")["verdict"].item() == "too small") == is_macro
    if reference is not None:
        sides = frame.filter(k=0), frame.filter(pl.col("k") > 0)
        expected = [reference(side["y"], side["guess"]) for side in sides]
        assert found.select("value", "rest_value").row(0) == pytest.approx(expected)


@pytest.mark.parametrize("average", ["macro", "micro"])
def test_several_labels(average):
    labels = {name: pl.col("y") == k for k, name in enumerate("abc")}
    frame, scores = three_classes(), {name: name for name in labels}
    found = frame.eval.slices(labels, scores, over="k", average=average)
    assert found.filter(verdict="worse").select("slice", "n").rows() == [("k = 0", 215)]
    with pytest.raises(fe.EvalError, match="Pass an average"):
        frame.eval.slices(labels, scores, over="k", average=None)


def test_a_class_that_only_leaves_out_makes_no_slice_too_small():
    scores = dict(enumerate("abc"))
    found = three_classes().eval.slices("y", scores, over="rare", metric="recall", only=[0, 1])
    assert found["p_value"].is_not_null().all()
