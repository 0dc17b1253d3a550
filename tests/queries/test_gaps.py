"""The largest gap among levels."""

from itertools import permutations

import numpy as np
import polars as pl
import pytest
from frames import assert_same, call, columns_of, predictions
from scipy import stats

import frame_eval as fe

RNG = np.random.default_rng(2)
FRAME = predictions(900).with_columns(user=RNG.integers(0, 50, 900), k=RNG.integers(0, 3, 900))
FRAME = FRAME.with_columns(p=pl.when(g="west").then(pl.col("p") ** 4).otherwise("p"))


def newcombe(a, b, level):
    (one, ends), (other, others) = (
        (hits / n, stats.binomtest(hits, n).proportion_ci(level, "wilson")) for hits, n in (a, b)
    )
    below = np.hypot(one - ends.low, others.high - other)
    return one - other - below, one - other + np.hypot(ends.high - one, other - others.low)


def test_the_ends_are_the_greatest_of_the_pairs(ask):
    counts = {"a": (0, 4), "b": (30, 200), "c": (45, 50), "d": (5, 5), "e": (20, 40)}
    rows = [(g, p, k) for g, (hits, n) in counts.items() for p, k in ((1.0, hits), (0.0, n - hits))]
    frame = pl.DataFrame(rows, ["g", "p", "rows"], orient="row").with_columns(y=1)
    options = {"across": "g", "weight": fe.counts("rows"), "metrics": ["recall", "fpr"]}
    pairs = list(permutations(counts.values(), 2))
    expected = {"n_levels": [5, 0], "lowest": ["a", None], "highest": ["d", None]}
    expected |= {"gap": [1.0, None], "ratio": [0.0, None]}
    expected["gap_low"] = [max(newcombe(*pair, 1 - 0.05 / 10)[0] for pair in pairs), None]
    expected["gap_high"] = [max(newcombe(*pair, 0.95)[1] for pair in pairs), None]
    assert_same(ask(frame, "gaps", "y", "p", **options), expected, 1e-5)


@pytest.mark.parametrize("options", [{}, {"cluster": "user"}, {"weight": "w"}, {"resamples": 30}])
def test_two_levels_have_the_interval_of_their_difference(options):
    names = ["f1", "roc_auc", "log_loss", "mcc", "brier_skill"]
    options = {"across": pl.col("g") == "west", "metrics": names, **options}
    found = FRAME.eval.gaps("y", "p", **options)
    signed = FRAME.eval.compare_groups("y", "p", **options).filter(pl.col("diff") > 0)
    signed = found.select("metric").join(signed, on="metric", maintain_order="left")
    expected = signed.select(gap="diff", gap_low=pl.col("diff_low").clip(0), gap_high="diff_high")
    assert_same(columns_of(found), columns_of(expected), 1e-6)


@pytest.mark.parametrize("metric", ["roc_auc", "log_loss", "mcc"])
def test_any_metrics_lower_end_is_at_bonferronis_level(metric):
    found = FRAME.eval.gaps("y", "p", across=["g", "h"], metrics=metric)
    level = 1 - 0.05 / 15
    sides = FRAME.eval.metrics("y", "p", by=["g", "h"], metrics=metric, ci=level)[:, -3:].rows()
    lows = [a[0] - b[0] - np.hypot(a[0] - a[1], b[2] - b[0]) for a, b in permutations(sides, 2)]
    assert found["gap_low"].item() == pytest.approx(max(0, *lows), abs=5e-3)


def test_identical_levels_show_a_gap_but_no_evidence_of_one():
    rows = np.arange(200 * 20 * 40)
    frame = pl.DataFrame({"run": rows // 800, "g": rows % 20, "p": RNG.random(len(rows))})
    found = frame.eval.gaps(None, "p", across="g", by="run")
    assert found["metric"].unique().to_list() == ["alert_rate"]
    assert found["gap"].mean() > 0.25
    assert (found["gap_low"] > 0).mean() <= 0.08


def test_defaults_ties_and_single_levels(kind):
    frame = {"y": [1, 1, 1], "p": [0.9] * 3, "g": [None, "a", "a"], "h": [1, 1, 2], "d": [1, 2, 3]}
    found = call(frame, kind, "gaps", "y", "p", across=["g", "d"], by="h")
    assert found["metric"] == ["alert_rate", "recall", "fpr", "precision"] * 2
    assert found["n_levels"] == [2, 2, 0, 2, 1, 1, 0, 1]
    assert [found[k][0] for k in ("lowest", "highest", "gap")] == ["a, 2", "null, 1", 0]
    assert {found[k][4] for k in ("lowest", "gap", "gap_low", "gap_high", "ratio")} == {None}


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (FRAME, {"score": ["p", "q"], "by": fe.rollup("h"), "weight": "w"}),
        (FRAME, {"score": "p", "cluster": "user", "metrics": "brier", "across": ["g", "h"]}),
        (FRAME, {"label": "k", "prediction": "h", "average": None}),
        (FRAME.clear(), {"score": "p", "by": fe.rollup("h")}),
        (FRAME.clear(), {"score": "p"}),
    ],
)
def test_duckdb_agrees(frame, options, duckdb):
    options = {"label": "y", "across": "g", "metrics": "recall", **options}
    expected = call(frame, "lazy", "gaps", **options)
    assert_same(columns_of(duckdb.call(frame, "gaps", **options)), expected, 1e-5)


def test_too_many_pairs_are_refused(duckdb):
    frame = predictions(4000)
    for run in (lambda *a, **k: call(a[0], "polars", *a[1:], **k), duckdb.call):
        with pytest.raises(Exception, match="10,000,000 pairs"):
            run(frame, "gaps", "y", "p", across="q", metrics="alert_rate")


def test_a_level_with_no_interval_leaves_the_upper_end_open():
    frame = FRAME.with_columns(user=pl.when(g="west").then(0).otherwise("user"))
    found = frame.eval.gaps("y", "p", across="g", metrics=["recall", "log_loss"], cluster="user")
    assert found["gap_high"].to_list() == [1, np.inf]


@pytest.mark.parametrize("ask", ["polars", "duckdb"], indirect=True)
def test_one_bad_level_shows_among_many_small_ones_and_chance_does_not(ask):
    """In the first group 5 of 30 rows err, and in the second 2 of 30, against about 0.2%."""
    usual = [(int(k < 3), 30) for k in range(48)]
    groups = [[(5, 30), *usual], [(2, 30), (12, 6000), *usual]]
    rows = [
        (h, g, 0, p, count)
        for h, levels in enumerate(groups)
        for g, (errors, size) in enumerate(levels)
        for p, count in ((1.0, errors), (0.0, size - errors))
    ]
    frame = pl.DataFrame(rows, ["h", "g", "y", "p", "c"], orient="row")
    found = ask(frame, "gaps", "y", "p", across="g", by="h", metrics="fpr", weight=fe.counts("c"))
    assert 0 < found["gap_low"][0] < 5 / 30
    assert found["gap_low"][1] == 0
