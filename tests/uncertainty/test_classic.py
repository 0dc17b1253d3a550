"""`interval="classic"`: Wilson, DeLong and the bootstrap."""

import io
import sys
from unittest import mock

import numpy as np
import polars as pl
import pytest
from animals import CLASSES, LABELS, SCORES, animals, long_form
from frames import ROOT, assert_same, binary_metrics, call, predictions, tiny_chunks
from generated import shuffled
from scipy import stats
from sklearn import metrics as sk

import frame_eval as fe
from frame_eval.engines.local import bootstrap
from frame_eval.engines.local.bootstrap import PoissonDraws

FRAME = predictions().with_columns(pl.col("p", "q").round(2), user=pl.int_range(pl.len()) % 40)
QUICK = {"ci": 0.9, "resamples": 40}


def ends(found, name, row=0):
    return found[f"{name}_low"][row], found[f"{name}_high"][row]


def test_wilson_matches_scipy(kind):
    found = call(FRAME, kind, "metrics", "y", "p", metrics=["precision", "tp", "fp"], ci=0.9)
    test = stats.binomtest(found["tp"][0], found["tp"][0] + found["fp"][0])
    assert ends(found, "precision") == pytest.approx(test.proportion_ci(0.9, "wilson"))
    assert list(found)[2:5] == ["precision", "precision_low", "precision_high"]
    bins = call(FRAME, kind, "calibration", "y", "p", ci=0.9)
    test = stats.binomtest(round(bins["observed"][3] * bins["n"][3]), bins["n"][3])
    assert ends(bins, "observed", 3) == pytest.approx(test.proportion_ci(0.9, "wilson"))


def delong_variance(wins):
    return sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))


def test_delong_matches_the_table_of_all_pairs():
    p, q = (
        (np.sign(np.subtract.outer(*(FRAME.filter(y=y)[s].to_numpy() for y in (1, 0)))) + 1) / 2
        for s in "pq"
    )
    with tiny_chunks(32):
        alone, paired = (
            FRAME.eval.roc_auc("y", "p", ci=0.95),
            FRAME.eval.compare("y", ["p", "q"], metrics="auc"),
        )
    assert ends(alone, "roc_auc") == pytest.approx(
        stats.norm.interval(0.95, p.mean(), delong_variance(p) ** 0.5)
    )
    diff, error = (q - p).mean(), delong_variance(q - p) ** 0.5
    assert ends(paired, "diff") == pytest.approx(stats.norm.interval(0.95, diff, error))
    assert paired["p_value"].item() == pytest.approx(2 * stats.norm.sf(abs(diff) / error))


def test_draws_are_independent_poisson_counts():
    counts = PoissonDraws(600, 0, print).counts(slice(0, 600), np.arange(2000)).astype(float)
    assert np.bincount(counts.astype(int).ravel())[:5] / counts.size == pytest.approx(
        stats.poisson.pmf(range(5), 1), abs=0.002
    )
    assert (counts.mean(axis=0).var() * 600, counts.mean(axis=1).var() * 2000) == pytest.approx(
        (1, 1), abs=0.2
    )


def test_the_bootstrap_is_scikit_learn_on_the_drawn_weights():
    counts = (
        PoissonDraws(40, 7, print).counts(slice(0, 40), FRAME["user"].to_numpy())
        * FRAME["w"].to_numpy()
    )
    functions = {
        "average_precision": sk.average_precision_score,
        "roc_auc": sk.roc_auc_score,
        "log_loss": sk.log_loss,
    }
    found = FRAME.eval.metrics(
        "y", "p", metrics=list(functions), weight="w", cluster="user", seed=7, **QUICK
    )
    for name, function in functions.items():
        values = [function(FRAME["y"], FRAME["p"], sample_weight=w) for w in counts]
        assert ends(found, name) == pytest.approx(np.quantile(values, [0.05, 0.95]))


@pytest.mark.parametrize("average", ["macro", "micro"])
def test_a_resample_of_every_metric_is_that_metric_under_the_drawn_weights(average):
    frame = animals(200).with_columns(user=pl.int_range(pl.len()))
    metrics = {n: m for n, m in binary_metrics().items() if not m.biased and n != "net_benefit"}
    if average == "micro":  # scores that sum to 1 have none, but for rounding
        del metrics["calibration_intercept"]
    options = {
        "average": average,
        "metrics": metrics | {"ovo": "roc_auc_ovo", "top": fe.metrics.top_k_accuracy(2)},
    }
    found = frame.eval.metrics("y", SCORES, cluster="user", ci=0.5, resamples=5, **options)
    counts = PoissonDraws(5, 0, print).counts(slice(0, 5), np.arange(200))
    each = pl.concat(
        frame.with_columns(w=w).eval.metrics("y", SCORES, weight="w", **options) for w in counts
    )
    for name in options["metrics"]:
        _, low, _, high, _ = each[name].sort()
        assert ends(found, name) == (
            pytest.approx((low, high)) if high - low > 1e-12 else (None, None)
        ), name


@pytest.mark.parametrize(
    "options", [{}, {"weight": "w"}, {"cluster": "user"}, {"prevalence": 0.1}], ids=str
)
def test_one_seed_gives_one_interval_in_any_order_or_company(options, kind):
    options = {"metrics": binary_metrics(), **QUICK, **options}
    expected = call(FRAME, "polars", "metrics", "y", "p", by="g", **options)
    with tiny_chunks(200), mock.patch.object(bootstrap, "_VALUES_AT_ONCE", 80):
        assert_same(call(shuffled(FRAME), kind, "metrics", "y", "p", by="g", **options), expected)
    alone = call(FRAME.filter(g="south"), kind, "metrics", "y", "p", **options)
    assert_same({name: values[1:2] for name, values in expected.items()}, alone)
    assert ends(call(FRAME, kind, "f1", "y", "p", seed=1, **QUICK), "f1") != ends(
        call(FRAME, kind, "f1", "y", "p", **QUICK), "f1"
    )


def test_copies_within_a_cluster_add_no_certainty():
    once, five = (
        f.eval.brier("y", "p", cluster="user", **QUICK) for f in (FRAME, pl.concat([FRAME] * 5))
    )
    assert ends(five, "brier") == pytest.approx(ends(once, "brier"))


def test_weighted_bins_are_resampled_as_groups():
    bins = FRAME.eval.calibration("y", "p", bins=2, cluster="user", **QUICK)
    groups = FRAME.eval.metrics(
        "y", "p", by=(pl.col("p") > 0.5).alias("bin"), metrics="prevalence", cluster="user", **QUICK
    )
    assert [ends(bins, "observed", k) for k in (0, 1)] == [
        ends(groups, "prevalence", k) for k in (0, 1)
    ]


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (FRAME.with_columns(p="y"), {}),
        (pl.concat([FRAME.filter(y=0), FRAME.filter(y=1).head(1)]), {}),
        (FRAME.with_columns(user=1), {"cluster": "user"}),
    ],
    ids=["perfect", "one positive", "one cluster"],
)
def test_null_where_the_data_cannot_support_an_interval(frame, options):
    found = frame.eval.metrics(
        "y", "p", metrics=["auc", "ap", "ece"], ci=0.95, interval="classic", **options
    )
    assert {end for name in ("auc", "ap", "ece") for end in ends(found, name)} == {None}


@pytest.mark.parametrize("progress", [True, False])
def test_a_terminal_gets_a_bar_that_fills(progress):
    terminal = mock.Mock(wraps=io.StringIO(), isatty=lambda: True)
    with mock.patch.object(sys, "stderr", terminal), mock.patch("tqdm.tqdm") as bar:
        FRAME.eval.f1("y", ["p", "q"], by=fe.rollup("g"), progress=progress, **QUICK)
    updates = bar.return_value.update.call_args_list
    assert bar.call_args.kwargs["disable"] is not progress
    assert sum(update.args[0] for update in updates) == pytest.approx(
        bar.call_args.kwargs["total"], 1e-5
    )


def test_compare_pairs_rows_and_adjusts_across_the_table(kind):
    frame = FRAME.with_columns(r=pl.when(pl.col("w") > 0).then(pl.col("p") ** 2))
    options = {
        "baseline": "q",
        "metrics": ["auc", "brier", "ece"],
        "by": "h",
        "missing": "drop",
        "resamples": 50,
    }
    found = pl.DataFrame(call(frame, kind, "compare", "y", ["p", "q", "r"], **options))
    assert found.columns == [
        *("h", "model", "metric", "n", "baseline_value", "value", "diff", "diff_low", "diff_high"),
        *("p_value", "p_adjusted", "method", "n_dropped"),
    ]
    assert found["method"].to_list() == ["delong", "bootstrap", None] * 4
    shared = frame.filter(pl.col("w") > 0, h=2).eval.brier("y", ["q", "r"])
    row = found.row(-2, named=True)
    assert (row["n"], row["baseline_value"], row["value"]) == pytest.approx(
        (shared["n"][0], *shared["brier"])
    )
    tested = found.drop_nulls("p_value").sort("p_value")
    holm = np.maximum.accumulate(tested["p_value"].to_numpy() * np.arange(8, 0, -1)).clip(0, 1)
    assert tested["p_adjusted"].to_list() == pytest.approx(holm)
    bh = pl.DataFrame(
        call(frame, kind, "compare", "y", ["p", "q", "r"], adjust="bh", **options)
    ).drop_nulls()
    assert bh["p_adjusted"].to_list() == pytest.approx(stats.false_discovery_control(bh["p_value"]))


def test_compare_finds_no_difference_between_copies():
    found = FRAME.eval.compare(
        "y", fe.models({"a": "p", "b": "p"}), metrics=["auc", "ap"], resamples=20
    )
    assert found.select("diff", "diff_low", "p_value").rows() == [(0, None, 1)] * 2


def test_compare_class_by_class():
    frame, other = animals(), dict(zip(CLASSES, CLASSES[::-1], strict=True))
    wide = frame.eval.compare(
        LABELS, fe.models({"a": SCORES, "b": other}), metrics="auc", average=None, by="g"
    )
    long = long_form(frame).with_columns(q=pl.concat([frame[c] for c in other.values()]))
    assert_same(
        wide.to_dict(),
        long.eval.compare("y", ["p", "q"], metrics="auc", by=["g", "animal"])
        .drop("animal", "model")
        .to_dict(),
    )


def test_clusters_that_span_levels_keep_their_released_numbers():
    flights = pl.read_parquet(ROOT / "examples/flights.parquet").gather_every(10)
    options = {"across": "origin", "metrics": "recall", "threshold": 0.3, "cluster": "carrier"}
    found = flights.eval.compare_groups("late", "p_weather", resamples=60, **options)
    released = [-0.07858446377296022, 0.40459596590301095, 0.18057407013647164]
    assert found["diff_low", "diff_high", "p_value"].row(0) == pytest.approx(released)
