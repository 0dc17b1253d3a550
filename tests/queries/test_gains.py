"""`gains`, against a loop over the bands."""

import math

import numpy as np
import polars as pl
import pytest
from brute_force import binned, quantile_edges
from databases import check
from frames import assert_same, call, predictions, tiny_chunks
from scipy.stats import binomtest

import frame_eval as fe

EDGES = [-math.inf, 300, 350, 600, 620, 2000]


def points():
    """Scores that are no probabilities, with many ties."""
    return predictions(150).with_columns(p=300 + (pl.col("p") * 12).round() * 50)


def by_loop(frame, bins, weight=None):
    rows = frame.select("y", "p", weight or pl.repeat(1, pl.len())).rows()
    edges = quantile_edges(rows, bins) if isinstance(bins, int) else bins
    total, positives = sum(w for *_, w in rows), sum(y * w for y, _, w in rows)
    table, seen, caught = [], 0, 0
    for place, (position, band) in enumerate(reversed(binned(rows, edges).items()), 1):
        y, p, w = map(np.array, zip(*band, strict=True))
        seen, caught = seen + w.sum(), caught + (y * w).sum()
        table.append(
            {
                "band": place if isinstance(bins, int) else len(edges) - 1 - position,
                "min_score": p.min(),
                "max_score": p.max(),
                "n": len(y),
                "n_pos": y.sum(),
                **({"weight_sum": float(w.sum())} if weight else {}),
                "mean_score": np.average(p, weights=w),
                "observed": np.average(y, weights=w),
                "lift": np.average(y, weights=w) * total / positives,
                "cum_share": seen / total,
                "cum_recall": caught / positives,
                "cum_lift": caught / seen * total / positives,
                "cum_gap": caught / positives - (seen - caught) / (total - positives),
            }
        )
    return {name: [row[name] for row in table] for name in table[0]}


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("bins", [1, 4, 30, EDGES], ids=str)
def test_against_a_loop(kind, bins, weight):
    data = points().with_columns(w=pl.col("w") + 1)
    expected = by_loop(data, bins, weight)
    found = call(data, kind, "gains", "y", "p", bins=bins, weight=weight)
    assert list(found) == list(expected)
    assert_same(found, expected)
    assert (found["cum_share"][-1], found["cum_recall"][-1], found["cum_gap"][-1]) == (1, 1, 0)


@pytest.mark.parametrize("bins", [5, EDGES], ids=str)
def test_groups_and_their_total_in_small_pieces(bins):
    with tiny_chunks():
        found = points().eval.gains("y", "p", bins=bins, by=fe.rollup("g"))
    for (name,), rows in found.group_by("g"):
        own = points() if name is None else points().filter(g=name)
        assert_same(rows.to_dict(as_series=False), by_loop(own, bins))


@pytest.mark.parametrize("bins", [5, EDGES], ids=str)
def test_counts_are_repeated_rows(bins):
    repeated = points()[np.repeat(np.arange(150), points()["w"])]
    found = call(points(), "polars", "gains", "y", "p", bins=bins, weight=fe.counts("w"), ci=0.9)
    assert_same(found, call(repeated, "polars", "gains", "y", "p", bins=bins, ci=0.9))


@pytest.mark.parametrize("bins", [5, EDGES], ids=str)
def test_soft_labels_add_up_their_shares(bins):
    found = points().eval.gains(fe.soft("q"), "p", bins=bins)
    assert found["n_pos"].sum() == pytest.approx(points()["q"].sum())
    assert found["n"].equals(points().eval.gains("y", "p", bins=bins)["n"])


def test_rows_of_no_weight_are_counted():
    found = points().eval.gains("y", "p", weight="w")
    assert (found["n"].sum(), found["n_pos"].sum()) == (150, points()["y"].sum())


def test_the_bands_are_the_quantile_bins_of_calibration():
    data = predictions().with_columns(pl.col("p").round(1))
    bins = data.eval.calibration("y", "p", strategy="quantile", weight="w").reverse()
    found = data.eval.gains("y", "p", weight="w")
    assert found.select("max_score", "n", "observed").rows() == (
        bins.select("upper", "n", "observed").rows()
    )


def test_intervals():
    found = points().eval.gains("y", "p", bins=3, ci=0.9)
    for n, n_pos, *ends in found.select("n", "n_pos", "observed_low", "observed_high").rows():
        assert ends == pytest.approx(list(binomtest(n_pos, n).proportion_ci(0.9, "wilson")))
    resampled = points().with_row_index().eval.gains("y", "p", bins=3, ci=0.9, cluster="index")
    assert resampled["observed_low"].to_list() == pytest.approx(found["observed_low"], abs=0.06)


def test_one_class_has_no_lift():
    found = pl.DataFrame({"y": [0, 0], "p": [1, 2]}).eval.gains("y", "p")
    assert found.select("observed", "lift", "cum_recall", "cum_gap").row(0) == (0, None, None, None)


CALLS = [
    {"by": "g", "weight": "w", "ci": 0.9},
    {"by": fe.rollup("g"), "bins": EDGES},
    {"bins": 4, "prevalence": 0.1},
    {"bins": EDGES, "weight": "w", "prevalence": 0.1},
    {"weight": fe.counts("w")},
]


@pytest.mark.parametrize("options", CALLS, ids=str)
def test_on_duckdb(duckdb, options):
    assert len(check(duckdb, points(), "gains", "y", ["p", "q"], **options))
    check(duckdb, points().clear(), "gains", "y", "p", **options)


def test_on_spark(spark):
    assert len(check(spark, points(), "gains", "y", "p", **CALLS[0]))


@pytest.mark.parametrize("bins", [1, 2, [-math.inf, math.inf], [-math.inf, 0, math.inf]], ids=str)
def test_infinite_scores(duckdb, bins):
    data = pl.DataFrame({"y": [0, 1, 0, 1], "p": [-math.inf, 0, 1, math.inf]})
    assert check(duckdb, data, "gains", "y", "p", bins=bins)["max_score"][0] == math.inf


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"bins": [400, 2000]}, "the bins only cover 400.0 to 2000.0"),
        ({"bins": [900, 300]}, "rising edges"),
        ({"bins": 0}, "at least 1"),
        ({"ci": 0.9, "prevalence": 0.1}, "another prevalence"),
        ({"average": "macro"}, "takes no average"),
    ],
)
def test_bad_input(options, phrase):
    with pytest.raises(fe.EvalError, match=phrase):
        points().eval.gains("y", "p", **options)


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_dominant_top_score_has_its_own_bin(ask, weight):
    scores = {"a": [0.1, 0.3] + [0.9] * 38, "b": [0.9] * 40, "c": [0.1] + [0.5] * 38 + [0.9]}
    rows = [(g, p, p > 0.2, 0.1 + k % 3) for g in scores for k, p in enumerate(scores[g])]
    data = pl.DataFrame(rows, schema=["g", "p", "y", "w"], orient="row")
    options = {"by": "g", "weight": weight}
    assert_same(ask(data, "gains", "y", "p", **options), {"n": [38, 2, 40, 1, 39]})
    assert_same(ask(data, "gains", "y", "p", bins=1, **options), {"n": [40] * 3})
    found = ask(data, "calibration", "y", "p", strategy="quantile", **options)
    assert_same(found, {"bin": [0, 1, 0, 0, 9], "upper": [0.3, 0.9, 0.9, 0.5, 0.9]})
