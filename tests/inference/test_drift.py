"""Drift in the scores."""

import numpy as np
import polars as pl
import pytest
from frames import assert_same, call, columns_of, predictions, tiny_chunks
from generated import shuffled
from scipy import stats

import frame_eval as fe

FRAME = predictions(900).with_columns(p=pl.when(g="west").then(pl.col("p") ** 2).otherwise("p"))
FRAME = FRAME.with_columns(tied=(pl.col("p") * 4).round() - 2)


def by_hand(now, before, inner_edges):
    bins = [np.searchsorted(inner_edges, x) for x in (now, before)]
    table = np.array([[(side == k).sum() for k in np.union1d(*bins)] for side in bins])
    size = table.shape[1]
    expected = stats.chi2_contingency(table, correction=False)
    is_sparse = expected.expected_freq.min() < 5
    shares = (table + 0.5) / (table + 0.5).sum(axis=1, keepdims=True)
    return {
        "n": len(now),
        "reference_n": len(before),
        "mean_score": now.mean(),
        "reference_mean_score": before.mean(),
        "psi": stats.entropy(*shares) + stats.entropy(*shares[::-1]),
        "psi_floor": (size - 1) * (1 / len(now) + 1 / len(before)),
        "ks": stats.ks_2samp(now, before, method="asymp").statistic,
        **({} if is_sparse else {"p_value": expected.pvalue}),
    }


@pytest.mark.parametrize(
    ("score", "bins"), [("p", 10), ("tied", 10), ("tied", [-2, -1, 0.5, 5, 9])]
)
def test_against_scipy(score, bins, kind):
    options = {"across": "g", "reference": "north", "by": "h", "bins": bins}
    with tiny_chunks(64):
        found = call(shuffled(FRAME), kind, "drift", score, **options)
    assert found["g"] == ["south", "west"] * 2
    for k, (h, g) in enumerate(zip(found["h"], found["g"], strict=True)):
        now, before = (FRAME.filter(h=h, g=level)[score].to_numpy() for level in (g, "north"))
        edges = np.unique(np.quantile(before, np.arange(1, 10) / 10, method="inverted_cdf"))
        expected = by_hand(now, before, edges[edges < before.max()] if bins == 10 else bins[1:-1])
        assert {name: found[name][k] for name in expected} == pytest.approx(expected)
    assert min(found["p_adjusted"]) == pytest.approx(4 * min(found["p_value"]))


def test_scores_beyond_the_reference_fall_in_its_outer_bins():
    before, now = np.arange(20.0), np.array([-np.inf, -5, 7, 19, 50, 60])
    frame = pl.DataFrame({"p": [*before, *now], "t": [0] * 20 + [1] * 6})
    found = frame.eval.drift("p", across="t", reference=0, bins=4).row(0, named=True)
    expected = by_hand(now, before, [4, 9, 14])
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_counts_are_repeated_rows_and_equal_weights_change_nothing():
    options = {"across": "g", "reference": ["north", "south"], "by": fe.rollup("h")}
    repeated = FRAME[np.repeat(np.arange(len(FRAME)), FRAME["w"])]
    expected = columns_of(repeated.eval.drift(["p", "tied"], **options))
    assert_same(
        columns_of(FRAME.eval.drift(["p", "tied"], weight=fe.counts("w"), **options)), expected
    )
    weight = pl.when(g="west").then(1e-3).otherwise(70.0)
    assert_same(columns_of(repeated.eval.drift(["p", "tied"], weight=weight, **options)), expected)


def test_weights_that_follow_the_score_raise_no_false_alarms():
    rng, rows = np.random.default_rng(0), np.arange(400 * 1000)
    p = rng.random(len(rows))
    frame = pl.DataFrame({"p": p, "w": np.where(p < 0.5, 8, 1), "run": rows // 1000, "t": rows % 2})
    found = frame.eval.drift("p", across="t", reference=0, by="run", weight="w")
    assert 0.02 < (found["p_value"] < 0.05).mean() < 0.08


def test_each_class_has_its_own_rows():
    options = {"across": "g", "reference": "north"}
    found = FRAME.eval.drift({"a": "p", "b": "q"}, **options)
    assert found["class_label"].to_list() == ["a", "b"] * 2
    expected = FRAME.eval.drift(["p", "q"], **options).drop("model")
    assert_same(columns_of(found), columns_of(expected))


@pytest.mark.parametrize("cluster", [None, "h"])
def test_an_empty_side_gives_nulls(kind, cluster):
    frame = {"p": [0.1, 0.2, None, 0.3], "t": [0, 0, 1, 1], "h": [1, 1, 1, 2]}
    options = {"across": "t", "reference": 0, "by": "h", "missing": "drop", "cluster": cluster}
    found = call(frame, kind, "drift", "p", **options)
    expected = {"n": [0, 1], "reference_n": [2, 0], "n_dropped": [1, 0], "mean_score": [None, 0.3]}
    assert_same(
        found, expected | {name: [None] * 2 for name in ("psi", "psi_floor", "ks", "p_value")}
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"reference": None}, "needs reference="),
        ({"reference": "east"}, "'north', 'south', 'west'"),
        ({"reference": "north", "bins": [0, 0.5]}, "only cover 0.0 to 0.5"),
        ({"reference": "north", "bins": 0}, "bins must be"),
    ],
)
def test_bad_arguments(options, words):
    with pytest.raises(fe.EvalError, match=words):
        FRAME.eval.drift("p", across="g", **options)


def test_an_engine_refuses_it_by_name(duckdb):
    with pytest.raises(fe.EvalError, match="drift does not run on DuckDB"):
        duckdb.call(FRAME, "drift", "p", across="g", reference="north")


def test_wrapped_scores_are_read_in_their_own_units():
    options = {"across": "g", "reference": "north", "bins": [-2, -1, 0.5, 5]}
    found = FRAME.eval.drift([fe.lower_is_positive("tied"), fe.logits("p"), "q"], **options)
    assert_same(columns_of(found), columns_of(FRAME.eval.drift(["tied", "p", "q"], **options)))


def test_a_mask_leaves_out_one_class_of_an_example():
    frame = FRAME.with_columns(pl.when(pl.col("tied") != 0).then("p"))
    options = {"across": "g", "reference": "north", "adjust": None}
    found = frame.eval.drift({"a": "p", "b": "q"}, missing="mask", **options)
    for name, score in (("a", "p"), ("b", "q")):
        expected = frame.eval.drift(score, missing="drop", **options)
        assert_same(columns_of(found.filter(class_label=name)), columns_of(expected))


@pytest.mark.parametrize("bins", [2, 10])
@pytest.mark.parametrize("rest", [[], [0.1, 0.2, 0.3]], ids=["constant", "nearly"])
@pytest.mark.parametrize("moved_to", [0.0, 0.5, 0.9])
def test_a_shift_from_a_dominant_top_score_shows(kind, moved_to, rest, bins):
    before, now = np.array([0.8] * 97 + rest), np.array([0.8] * 20 + [moved_to] * 60)
    tied = pl.DataFrame({"p": [*before, *now], "t": [0] * len(before) + [1] * 80, "h": 1})
    ordinary = pl.DataFrame({"p": np.arange(40.0) % 30, "t": [0] * 20 + [1] * 20, "h": 0})
    options = {"across": "t", "reference": 0, "by": "h", "bins": bins}
    found = call(shuffled(pl.concat([tied, ordinary])), kind, "drift", "p", **options)
    expected = by_hand(now, before, [np.nextafter(0.8, 0), 0.8])
    assert {name: found[name][1] for name in expected} == pytest.approx(expected)
    assert found["psi"][1] > 2
    assert found["psi"][0] == pytest.approx(ordinary.eval.drift("p", **options)["psi"].item())


@pytest.mark.parametrize("bins", [1, 10, np.linspace(0, 1, 11)], ids=["one", "ten", "edges"])
def test_equal_distributions_of_unequal_size_have_no_psi(bins):
    frame = pl.DataFrame({"p": [0.15, 0.25] * 505, "t": [0] * 1000 + [1] * 10})
    assert frame.eval.drift("p", across="t", reference=0, bins=bins)["psi"].item() == 0


@pytest.mark.parametrize("score", ["p", pl.col("p").clip(upper_bound=0.02)], ids=["spread", "tied"])
def test_rows_of_no_weight_make_no_bin(score):
    frame = FRAME.select("g", p=score, w=1.0)
    weightless = pl.DataFrame({"g": "north", "p": [-1.0, 7.0], "w": 0.0})
    frame = pl.concat([frame, pl.DataFrame({"g": "west", "p": [5.0] * 9, "w": 1.0})])
    found, expected = (
        rows.eval.drift("p", across="g", reference="north", weight="w").drop("reference_n")
        for rows in (pl.concat([frame, weightless]), frame)
    )
    assert_same(columns_of(found), columns_of(expected))


def counted(*histograms):
    """A level for each histogram, with its counts at the scores 0, 1, 2 and so on."""
    rows = [(t, float(p), c) for t, counts in enumerate(histograms) for p, c in enumerate(counts)]
    options = {"across": "t", "reference": 0, "bins": np.arange(len(histograms[0]) + 1) - 0.5}
    frame = pl.DataFrame(rows, ["t", "p", "c"], orient="row")
    return frame.eval.drift("p", weight=fe.counts("c"), **options)["p_value"].item()


def test_sparse_bins_are_pooled_with_their_neighbours():
    table = [[5000, 4000, 1002], [42, 45, 13]]
    pooled = stats.chi2_contingency(table, correction=False, lambda_="cressie-read")
    assert counted([10, 4990, 4000, 1000, 2], [0, 42, 45, 12, 1]) == pytest.approx(
        pooled.pvalue / 0.9
    )


def test_rows_that_move_to_a_rare_bin_are_found():
    expected = stats.binom.sf(19, 21, 1000 / 101_001)
    assert counted([100_000, 1], [980, 20]) == pytest.approx(expected, rel=1e-6, abs=0)


def test_clusters_of_identical_rows_count_once(kind):
    options, frame = {"across": "g", "reference": "north", "by": "h"}, FRAME.with_row_index("user")
    expected = frame.eval.drift("q", bins=4, **options)
    tripled = shuffled(pl.concat([frame] * 3).with_columns(pl.col("user").cast(pl.String)))
    found = call(tripled, kind, "drift", "q", bins=4, cluster="user", **options)
    assert found["p_value"] == pytest.approx(expected["p_value"].to_list(), rel=0.05)


def test_counts_and_classes_take_clusters():
    frame = FRAME.with_columns(user=pl.int_range(pl.len()) % 70)
    options = {"across": "g", "reference": ["north"], "cluster": "user", "by": fe.rollup("h")}
    found = frame.eval.drift({"p": "p", "q": "q"}, weight=fe.counts("w"), **options)
    repeated = frame[np.repeat(np.arange(len(frame)), frame["w"])]
    expected = repeated.eval.drift(["p", "q"], **options).drop("model")
    assert expected["p_value"].is_not_null().all()
    assert_same(columns_of(found), columns_of(expected))


@pytest.mark.parametrize("days", [1, 5])
def test_days_that_move_together_raise_no_false_alarms(days):
    rng, period = np.random.default_rng(0), np.r_[[0] * 60, np.arange(1, 201).repeat(days)]
    day = np.arange(len(period)).repeat(50)
    p = rng.normal(0, 0.5, len(period))[day] + rng.normal(size=len(day)) + 4 * (period[day] == 1)
    frame, options = (
        pl.DataFrame({"p": p, "day": day, "t": period[day]}),
        {"across": "t", "reference": 0},
    )
    assert (frame.eval.drift("p", **options)["p_value"] < 0.05).mean() > 0.3
    found = frame.eval.drift("p", cluster="day", **options)["p_value"]
    assert found[0] < 0.05
    assert (found < 0.05).mean() < 0.08


def test_users_in_both_periods_are_paired():
    rng = np.random.default_rng(0)
    p = rng.normal(size=600) + rng.normal([[0], [0.15]], 0.05, (2, 600))
    frame = pl.DataFrame({"p": p.ravel(), "user": [*range(600)] * 2, "t": [0] * 600 + [1] * 600})
    found = [frame.eval.drift("p", across="t", reference=0, cluster=c) for c in (None, "user")]
    assert found[1]["p_value"].item() < 0.05 < found[0]["p_value"].item()


def test_one_cluster_on_each_side_gives_no_test():
    found = FRAME.eval.drift("p", across="g", reference="north", cluster="g")
    assert found["p_value"].null_count() == 2
