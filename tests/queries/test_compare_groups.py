"""Each level against a reference, or against the rest."""

from datetime import date, datetime
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
from frames import KINDS, assert_same, call, columns_of, predictions, shared_file
from generated import shuffled
from scipy import optimize, stats
from sklearn import metrics as sk

import frame_eval as fe
from frame_eval.engines.local import across

RNG = np.random.default_rng(1)
FRAME = predictions(600).with_columns(
    user=RNG.integers(0, 40, 600),
    k=RNG.integers(0, 3, 600),
    guess=RNG.integers(0, 3, 600),
    v=RNG.lognormal(0, 0.5, 600),
)
FRAME = FRAME.with_columns(guess=pl.when(pl.col("y") == 1).then("k").otherwise("guess"))
QUICK_ENGINES = pytest.mark.parametrize("ask", [*KINDS, "duckdb"], indirect=True)
SEVERAL = ["recall", "mcc", "roc_auc", "average_precision", "log_loss", "brier", "ece", "ks"]


def of_rates(hits, trials, other_hits, other_trials):
    """Two levels with these recalls."""
    sizes = [hits, trials - hits, other_hits, other_trials - other_hits]
    return pl.DataFrame({"y": 1, "p": [1.0, 0, 1, 0], "g": list("aabb"), "rows": sizes})


@QUICK_ENGINES
def test_the_difference_is_newcombes_published_one(ask):
    """Statistics in Medicine 17 (1998), table II, method 10: 56/70 against 48/80."""
    options = {"across": "g", "reference": "b", "metrics": "recall", "weight": fe.counts("rows")}
    found = ask(of_rates(56, 70, 48, 80), "compare_groups", "y", "p", **options)
    expected = {"g": ["a"], "n": [70], "reference_n": [80], "diff": [0.2], "method": ["mover"]}
    assert_same(found, expected | {"diff_low": [0.0524], "diff_high": [0.3339]}, 1e-4)


def test_propublicas_false_positive_rates():
    people = pl.read_csv(shared_file("data/compas_two_years.csv"), infer_schema_length=None)
    options = {"across": "race", "reference": "Caucasian", "metrics": ["fpr", "fnr"]}
    found = people.eval.compare_groups("two_year_recid", "decile_score", threshold=5, **options)
    fpr, fnr = found.filter(race="African-American").rows(named=True)
    rates = [row[name] for row in (fpr, fnr) for name in ("value", "reference_value")]
    assert rates == pytest.approx([0.4485, 0.2345, 0.2799, 0.4772], abs=5e-5)
    # Wald's interval is close, on 1,795 and 1,488 people who did not reoffend.
    reach = 1.96 * np.sqrt(0.4485 * 0.5515 / 1795 + 0.2345 * 0.7655 / 1488)
    assert [fpr["diff_low"], fpr["diff_high"]] == pytest.approx(
        [0.214 - reach, 0.214 + reach], abs=1e-3
    )
    assert fpr["ratio_low"] < 1.91 < fpr["ratio_high"]


def test_the_ratios_ends_are_where_the_scaled_difference_reaches_zero():
    row = FRAME.eval.compare_groups("y", "p", across="h", reference=1, metrics="brier")
    (b, b_low, b_high), (a, a_low, a_high) = FRAME.eval.brier("y", "p", by="h", ci=0.95)[
        :, -3:
    ].rows()
    low = optimize.brentq(lambda r: a - r * b - np.hypot(a - a_low, r * (b_high - b)), 0, 9)
    high = optimize.brentq(lambda r: a - r * b + np.hypot(a_high - a, r * (b - b_low)), 0, 9)
    assert row.select("ratio", "ratio_low", "ratio_high").row(0) == pytest.approx(
        (a / b, low, high)
    )


def test_the_test_and_both_intervals_agree():
    options = {"across": pl.col("user") % 20, "metrics": SEVERAL, "adjust": "bh"}
    found = FRAME.eval.compare_groups("y", "p", **options)
    differs = (found["diff_low"] > 0) | (found["diff_high"] < 0)
    assert 0 < differs.sum() < len(found)
    assert (differs == (found["p_value"] < 0.05)).mean() > 0.95
    assert (differs == ((found["ratio_low"] > 1) | (found["ratio_high"] < 1))).all()
    assert found.filter(pl.col("ratio").is_null())["metric"].unique().to_list() == ["mcc"]
    expected = stats.false_discovery_control(found["p_value"])
    assert found["p_adjusted"].to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize("options", [{}, {"cluster": "user"}, {"weight": "v", "pooled": False}])
def test_p_values_do_not_depend_on_ci(options):
    options = {"across": "g", "metrics": ["recall", "roc_auc", "log_loss", "ks"], **options}
    low, high = (FRAME.eval.compare_groups("y", "p", ci=ci, **options) for ci in (0.5, 0.999))
    assert low["p_value"].to_list() == pytest.approx(high["p_value"].to_list())


TABLES = [(5, 30, 12, 5970), (1, 30, 12, 5970), (0, 300, 60, 3000), (56, 70, 48, 80)]
TABLES += [(10, 10, 0, 10), (3, 5, 1, 4), (1, 2, 0, 2), (30, 30, 95, 100), (5100, 10**4, 500, 1000)]


@QUICK_ENGINES
def test_proportions_get_the_mid_p_of_fishers_test(ask):
    frame = pl.concat(of_rates(*table).with_columns(t=k) for k, table in enumerate(TABLES))
    options = {"across": "g", "reference": "b", "metrics": "recall", "weight": fe.counts("rows")}
    found = ask(frame, "compare_groups", "y", "p", by="t", **options)
    for (k, n, other_k, other_n), p in zip(TABLES, found["p_value"], strict=True):
        null = stats.hypergeom(n + other_n, k + other_k, n)
        beyond = null.sf(k) if k / n > other_k / other_n else null.cdf(k - 1)
        assert p == pytest.approx(2 * beyond + null.pmf(k), rel=0.12)


def test_the_classic_p_value_is_read_off_the_interval():
    options = {"across": "g", "reference": "b", "metrics": "recall", "weight": fe.counts("rows")}
    found = of_rates(56, 70, 48, 80).eval.compare_groups("y", "p", interval="classic", **options)
    error = (0.2 - 0.0524) / 1.96  # from Newcombe's lower bound
    assert found["p_value"].item() == pytest.approx(2 * stats.norm.sf(0.2 / error), rel=0.01)


@pytest.mark.parametrize("reference", [None, [0, 1, 2, 40]])
@pytest.mark.parametrize("weight", [None, "v"])
def test_unpooled_is_the_weighted_mean_of_the_levels(reference, weight, kind):
    """Level 40 has one class, and so no AUC."""
    frame = FRAME.with_columns(g=pl.when(pl.col("p") < 0.2, y=0).then(40).otherwise("k"))
    frame = frame.with_columns(g=pl.when(pl.col("user") < 9).then(3).otherwise("g"))
    options = {"across": "g", "reference": reference, "weight": weight, "metrics": "roc_auc"}
    found = call(frame, kind, "compare_groups", "y", "p", pooled=False, **options)
    levels = [frame.filter(g=g).with_columns(w=weight or 1) for g in range(4)]
    values = [sk.roc_auc_score(f["y"], f["p"], sample_weight=f["w"]) for f in levels]
    weights = np.array([f["w"].sum() for f in levels])
    expected = [np.average(values, weights=weights * (np.arange(4) != g)) for g in found["g"]]
    assert found["reference_value"] == pytest.approx(expected)


def test_the_unpooled_interval_combines_the_levels_variances():
    own = FRAME.eval.roc_auc("y", "p", by="g", ci=0.95)
    found = FRAME.eval.compare_groups("y", "p", across="g", metrics="roc_auc", pooled=False)
    slopes = np.append(-1, own["n"][1:] / own["n"][1:].sum())
    expected = np.linalg.norm(slopes * (own["roc_auc"] - own["roc_auc_low"]).to_numpy())
    assert (found["diff_high"] - found["diff"])[0] == pytest.approx(expected)


@pytest.mark.parametrize("options", [{}, {"cluster": "user"}, {"per": "user"}])
def test_with_one_reference_level_pooling_changes_nothing(options):
    options = {"across": "g", "reference": "west", "metrics": ["recall", "log_loss"], **options}
    found = (FRAME.eval.compare_groups("y", "p", pooled=p, **options) for p in (False, True))
    assert_same(*map(columns_of, found))


@pytest.mark.parametrize("pooled", [True, False])
def test_few_clusters_in_every_level_get_the_paired_t(pooled):
    scores = 0.5 + RNG.normal(0, 0.01, 8) + RNG.normal([[0.003], [0], [0]], 0.002, (3, 8))
    frame = pl.DataFrame({"p": scores.ravel(), "day": [*range(8)] * 3, "g": np.arange(24) // 8})
    options = {"across": "g", "metrics": "mean_score", "cluster": "day", "pooled": pooled}
    found = frame.eval.compare_groups(None, "p", **options).row(0, named=True)
    expected = stats.ttest_rel(scores[0], scores[1:].mean(0))
    ends = expected.confidence_interval()
    assert (found["diff_low"], found["diff_high"]) == pytest.approx(ends, abs=1e-4)
    assert found["p_value"] == pytest.approx(expected.pvalue, rel=0.1)


@pytest.mark.parametrize(
    ("given", "tolerance"),
    [
        ({}, 1e-9),
        ({"by": fe.rollup("h"), "score": ["p", "q"]}, 1e-9),
        ({"weight": fe.counts("w"), "prevalence": 0.1}, 1e-9),
        ({"weight": "v", "metrics": ["recall", "precision", "mcc", "roc_auc"]}, 1e-9),
        ({"weight": "v", "metrics": ["log_loss", "brier_skill"]}, 1e-4),
        ({"cluster": "user", "metrics": ["f1", "roc_auc", "brier"], "by": "h"}, 1e-9),
        ({"label": "k", "prediction": "guess", "metrics": ["f1", "fpr"], "average": None}, 1e-9),
        ({"label": "k", "prediction": "guess", "metrics": ["accuracy", "mcc"]}, 1e-9),
        (
            {"label": {0: "y", 1: pl.col("k") == 0}, "score": {0: "p", 1: "q"}, "metrics": "f1"},
            1e-9,
        ),
        ({"label": None, "metrics": None}, 1e-9),
        ({"resamples": 20, "metrics": ["f1", "recall"]}, 1e-9),
    ],
)
def test_the_rest_is_the_other_levels_pooled(given, tolerance):
    options = {"label": "y", "across": "g", "metrics": SEVERAL, **given}
    options |= {} if "prediction" in options else {"score": options.get("score", "p")}
    with mock.patch.object(across, "_ROWS_AT_ONCE", 500):
        rest = shuffled(FRAME).eval.compare_groups(**options).filter(g="south")
    pooled = FRAME.eval.compare_groups(reference=["north", "west"], **options)
    assert pooled["diff_low"].is_not_null().all()
    assert_same(columns_of(rest), columns_of(pooled.drop("p_adjusted")), tolerance)


def test_values_are_scikit_learns_on_each_side(kind):
    options = {"across": "g", "by": "h", "metrics": "roc_auc", "weight": "v"}
    found = call(FRAME, kind, "compare_groups", "y", "p", **options)
    assert list(found)[:4] == ["h", "g", "metric", "n"]
    for name, is_own in (("value", True), ("reference_value", False)):
        pairs = zip(found["h"], found["g"], strict=True)
        sides = [FRAME.filter((pl.col("g") == g) == is_own, h=h) for h, g in pairs]
        expected = [sk.roc_auc_score(f["y"], f["p"], sample_weight=f["v"]) for f in sides]
        assert found[name] == pytest.approx(expected)


def test_counts_and_losses_read_no_row_twice_and_ranking_has_a_limit():
    options = {"across": "user", "weight": "v", "prevalence": 0.2}
    with mock.patch.object(across, "MAX_REST_ROWS", 0):
        FRAME.eval.compare_groups("y", "p", metrics=["f1", "mcc", "log_loss"], **options)
        FRAME.eval.compare_groups("k", prediction="guess", across="user", metrics="accuracy")
        FRAME.eval.compare_groups("y", "p", metrics="roc_auc", reference=0, **options)
        FRAME.eval.compare_groups("y", "p", metrics="roc_auc", cluster="k", pooled=False, **options)
        with pytest.raises(fe.EvalError, match="Name a reference"):
            FRAME.eval.compare_groups("y", "p", metrics="roc_auc", **options)


def test_a_heavy_level_costs_its_rest_no_digits():
    frame = FRAME.with_columns(v=pl.when(g="west").then(1e18).otherwise(1.0))
    found = frame.eval.compare_groups("y", "p", across="g", metrics="brier", weight="v")
    rest = frame.filter(pl.col("g") != "west")
    assert found["reference_value"][-1] == pytest.approx(sk.brier_score_loss(rest["y"], rest["p"]))


def test_clusters_that_span_levels_narrow_the_interval_as_pairing_does():
    own = RNG.normal(0, 1, 300)
    before, after = (stats.norm.cdf(own + RNG.normal(shift, 0.2, 300)) for shift in (0, 0.05))
    frame = pl.DataFrame({"p": [*before, *after], "user": [*range(300)] * 2})
    frame = frame.with_columns(month=pl.int_range(600) // 300)
    options = {"across": "month", "reference": 0, "metrics": "mean_score"}
    found = frame.eval.compare_groups(None, "p", cluster="user", **options)
    expected = stats.ttest_rel(after, before).confidence_interval()
    assert found.select("diff_low", "diff_high").row(0) == pytest.approx(expected, abs=2e-3)


def test_a_small_level_that_missed_the_rare_large_losses_is_not_better():
    losses = np.where(np.arange(10_000) % 100 == 99, 5, RNG.uniform(0.01, 0.02, 10_000))
    frame = pl.DataFrame(
        {"y": np.arange(10_000) % 2, "p": np.exp(-losses), "g": np.arange(10_000) < 90}
    )
    frame = frame.with_columns(p=pl.when(y=1).then("p").otherwise(1 - pl.col("p")))
    found = frame.eval.compare_groups("y", "p", across="g", metrics="log_loss").filter("g")
    assert found["p_value"].item() > 0.05  # 90 random rows hold no large loss 40% of the time


def test_bootstrap_draws_are_not_differenced():
    twice = pl.concat([FRAME.with_columns(copy=k) for k in (0, 1)])
    options = {"metrics": "f1", "resamples": 200}
    found = twice.eval.compare_groups("y", "p", across="copy", reference=0, **options)
    alone = FRAME.eval.metrics("y", "p", ci=0.95, **options)
    width = (alone["f1_high"] - alone["f1_low"]).item()
    assert (found["diff_high"] - found["diff_low"]).item() == pytest.approx(
        2**0.5 * width, rel=0.02
    )
    assert found["method"].item() == "bootstrap"


ODD = pl.DataFrame(
    {
        "y": [0, 1, 0, 1, 1, 1, 0, 0, 1],
        "p": [0.1, 0.8, 0.6, 0.4, 0.9, 0.2, None, 0.3, 0.7],
        "g": ["it's", "it's", "it's", "it's", "ones", "ones", "empty", None, None],
        "h": [1, 1, 1, 1, 1, 1, 1, 2, 2],
    }
)


def test_empty_and_one_class_levels_get_nulls_and_null_is_a_level(ask):
    options = {"across": "g", "metrics": "fpr", "missing": "drop", "by": "h", "reference": "it's"}
    found = ask(ODD, "compare_groups", "y", "p", **options)
    expected = {"g": ["empty", "ones", None], "n": [0, 2, 2], "reference_n": [4, 4, 0]}
    expected |= {"value": [None, None, 0.0], "reference_value": [0.5, 0.5, None]}
    assert_same(found, expected | {"p_adjusted": [None] * 3, "n_dropped": [1, 0, 0]})


@QUICK_ENGINES
def test_an_unknown_reference_lists_the_levels(ask):
    with pytest.raises(Exception, match=r"Unknown reference 'east'.*north.*south.*west"):
        ask(FRAME, "compare_groups", "y", "p", across="g", reference="east", metrics="recall")


DAYS = FRAME.with_columns(day=pl.date(2024, 1, "h"), flag=pl.col("h") == 1, half=pl.col("h") / 2)
DAYS = DAYS.with_columns(time=pl.col("day").cast(pl.Datetime), gap=pl.when(h=2).then("g"))


@pytest.mark.parametrize(
    ("column", "reference"),
    [
        ("day", date(2024, 1, 1)),
        ("day", "2024-01-01"),
        ("time", datetime(2024, 1, 1)),
        ("time", pd.Timestamp("2024-01-01")),
        ("time", "2024-01-01"),
        ("flag", True),
        ("half", 0.5),
        ("h", np.int64(1)),
        ("h", range(1, 2)),
        ("gap", [None]),
        (["h", "flag"], (1, True)),
        (["h", "g"], [(1, "north"), (1, "south"), (1, "west")]),
    ],
)
def test_a_reference_is_given_as_people_write_it(column, reference, duckdb):
    options = {"across": column, "reference": reference, "metrics": "recall"}
    found = [call(DAYS, kind, "compare_groups", "y", "p", **options) for kind in ("lazy", "pandas")]
    found.append(columns_of(duckdb.call(DAYS, "compare_groups", "y", "p", **options)))
    assert {size for one in found for size in one["reference_n"]} == {len(FRAME.filter(h=1))}


@pytest.mark.parametrize("zone", ["Europe/Paris", "UTC", "Asia/Tokyo"])
def test_a_reference_with_a_time_zone_is_an_instant(zone, duckdb):
    hours = FRAME.with_columns(hour=pl.datetime(2024, 1, 1, "h", time_zone="Europe/Paris"))
    first = pd.Timestamp("2024-01-01 01:00", tz="Europe/Paris").tz_convert(zone)
    options = {"reference": first, "across": "hour", "metrics": "recall"}
    found = [
        hours.eval.compare_groups("y", "p", **options),
        duckdb.call(hours, "compare_groups", "y", "p", **options),
    ]
    assert {size for one in found for size in one["reference_n"]} == {len(FRAME.filter(h=1))}


def test_periods_and_group_bys():
    frame = pd.DataFrame(DAYS.select("y", "p", "g", "time").to_dict(as_series=False))
    options = {"metrics": "recall", "reference": "2024-01-01"}
    expected = DAYS.eval.compare_groups("y", "p", across="day", by="g", **options)["diff"].to_list()
    for levels in (frame["time"].dt.to_period("D"), pd.Grouper(key="time", freq="D")):
        found = frame.groupby("g").eval.compare_groups("y", "p", across=levels, **options)
        assert found["diff"].tolist() == expected
    found = DAYS.lazy().group_by("g").eval.compare_groups("y", "p", across="day", **options)
    assert found.collect()["diff"].to_list() == expected


def test_each_level_takes_its_groups_threshold():
    table = pl.DataFrame({"h": [1, 2], "threshold": [0.3, 0.6]})
    joined = FRAME.join(table, on="h")
    for by in ("h", fe.rollup("h")):
        options = {"across": "g", "by": by, "metrics": "precision"}
        found = FRAME.eval.compare_groups("y", "p", threshold=table, **options)
        expected = joined.eval.compare_groups("y", "p", threshold="threshold", **options)
        assert_same(columns_of(found), columns_of(expected))


def test_no_rows_give_no_levels(kind):
    assert call(FRAME.clear(), kind, "compare_groups", "y", "p", across="h")["n"] == []


@pytest.mark.parametrize(
    "options",
    [
        {"score": ["p", "q"], "by": fe.rollup("h"), "weight": "v", "metrics": ["recall", "brier"]},
        {"score": "p", "weight": fe.counts("w"), "metrics": ["roc_auc", "log_loss"]},
        {"score": "p", "cluster": "user", "by": "h", "metrics": "precision"},
        {"score": "p", "cluster": "user", "by": "h", "metrics": "roc_auc", "pooled": False},
        {"score": "p", "cluster": "user", "metrics": "fpr", "pooled": False}
        | {"reference": ["north", "west"]},
        {"label": "k", "prediction": "guess", "metrics": "recall", "average": None}
        | {"reference": ["north"], "cluster": "user"},
    ],
)
def test_duckdb_agrees(options, duckdb):
    options = {"label": "y", "across": "g", **options}
    expected = call(FRAME, "lazy", "compare_groups", **options)
    assert_same(columns_of(duckdb.call(FRAME, "compare_groups", **options)), expected, 1e-5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"across": []}, "needs a column"),
        ({"across": fe.rollup("g")}, "no subtotals"),
        ({"across": "g", "by": "g"}, "both by and across"),
        ({"across": "g", "reference": []}, "must be a level"),
        ({"across": ["g", "h"], "reference": "north"}, "a tuple of 2 values"),
        ({"across": "h", "reference": "one"}, "Unknown reference 'one'"),
        ({"across": "h", "reference": 1.5}, "Unknown reference 1.5"),
        ({"across": "g", "pooled": "no"}, "pooled must be True or False"),
        ({"across": "g", "metrics": []}, "needs a metric"),
        ({"across": pl.col("g").alias("value")}, "two columns named 'value'"),
    ],
)
def test_bad_arguments(options, words):
    with pytest.raises(fe.EvalError, match=words):
        FRAME.eval.compare_groups("y", "p", **options)


@pytest.mark.parametrize("method", ["compare_groups", "gaps"])
@pytest.mark.parametrize("cluster", [None, "user"])
def test_models_on_different_scales(method, cluster):
    frame = FRAME.with_columns(z=(pl.col("p") / (1 - pl.col("p"))).log())
    options = {"across": "g", "metrics": ["recall", "brier"], "cluster": cluster}
    found = getattr(frame.eval, method)("y", ["p", fe.logits("z")], **options)
    plain, logits = (columns_of(found.filter(model=name).drop("model")) for name in "pz")
    assert_same(logits, plain)


@pytest.mark.parametrize("cluster", [None, "user"])
def test_a_metric_with_no_interval_keeps_its_values(cluster, kind):
    options = {"across": "h", "metrics": "mce", "cluster": cluster}
    found = call(FRAME, kind, "compare_groups", "y", "p", **options)
    values = FRAME.eval.metrics("y", "p", by="h", metrics="mce")["mce"].to_list()
    expected = {"value": values, "reference_value": values[::-1]}
    assert_same(found, expected | {name: [None] * 2 for name in ("diff_low", "p_value", "method")})


def test_clusters_that_all_have_one_value_correlate_with_nothing():
    hits = {"even": [2, 2, 2, 2], "uneven": [1, 5, 8, 10]}
    rows = [(g, u, k < h) for g, v in hits.items() for u, h in enumerate(v) for k in range(11)]
    frame = pl.DataFrame(rows, schema=["g", "user", "ok"], orient="row")
    apart = frame.with_columns(user=pl.concat_str("g", "user"))
    options = {"correct": "ok", "across": "g", "reference": "uneven", "cluster": "user"}
    expected = apart.eval.compare_groups(**options)["p_value"].item()
    for seed in range(6):
        found = frame.sample(fraction=1, shuffle=True, seed=seed).eval.compare_groups(**options)
        assert found["p_value"].item() == pytest.approx(expected)
