"""`fe.folds`: Nadeau and Bengio's corrected t, against its formula."""

import numpy as np
import polars as pl
import pytest
from frames import assert_same, columns_of, predictions
from scipy import stats
from sklearn.metrics import brier_score_loss, roc_auc_score

import frame_eval as fe

ROW = pl.int_range(pl.len())
DATA = predictions(1200).with_columns(fold=pl.format("Fold{}", ROW % 5), repeat=ROW // 400)
FOLDS = fe.folds("fold", "repeat")
on_one_sql_engine = pytest.mark.parametrize("ask", ["lazy", "pandas", "duckdb"], indirect=True)


def in_units(data, score, metric=roc_auc_score, keys=("repeat", "fold")):
    units = data.sort(keys).partition_by(keys)
    return np.array([metric(u["y"], u[score]) for u in units if u["y"].n_unique() == 2])


def corrected_t(values, ratio):
    error = np.sqrt((1 / len(values) + ratio) * values.var(ddof=1))
    t = stats.t(len(values) - 1, values.mean(), error)
    return *t.interval(0.95), 2 * min(t.cdf(0), t.sf(0))


def expected_comparison(groups, ratio, metric=roc_auc_score, keys=("repeat", "fold")):
    diffs = [in_units(g, "q", metric, keys) - in_units(g, "p", metric, keys) for g in groups]
    ends = zip(*(corrected_t(diff, ratio) for diff in diffs), strict=True)
    expected = dict(zip(["diff_low", "diff_high", "p_value"], ends, strict=True))
    return expected | {"method": ["corrected t"] * len(groups)}


@on_one_sql_engine
def test_compare_in_each_group_and_the_total(ask):
    shuffled = DATA.sample(fraction=1, shuffle=True, seed=0)
    found = ask(shuffled, "compare", "y", ["p", "q"], metrics="auc", per=FOLDS, by=fe.rollup("h"))
    assert_same(found, expected_comparison([DATA.filter(h=1), DATA.filter(h=2), DATA], 1 / 4))


def test_spark_with_a_threshold_for_each_model(spark):
    options = {"metrics": "accuracy", "per": FOLDS, "threshold": {"p": 0.5, "q": 0.3}}
    found = spark.call(DATA, "compare", "y", ["p", "q"], **options)
    assert_same(columns_of(found), columns_of(DATA.eval.compare("y", ["p", "q"], **options)))


@pytest.mark.parametrize(
    ("per", "keys", "ratio"),
    [
        (fe.folds("fold"), ["fold"], 1 / 4),
        (fe.folds("split", test_share=0.3), ["split"], 3 / 7),
        (fe.folds("fold", "repeat", test_share=0.3), ["split"], 3 / 7),
        (fe.folds("split", "repeat"), ["split"], 1 / 4),
    ],
    ids=["one repeat", "random splits", "repeated splits", "folds numbered through the repeats"],
)
@on_one_sql_engine
def test_the_ratio_of_test_to_training_rows(ask, per, keys, ratio):
    data = DATA.with_columns(split=5 * pl.col("repeat") + ROW % 5)
    found = ask(data, "compare", "y", ["p", "q"], metrics="brier", per=per)
    assert_same(found, expected_comparison([data], ratio, brier_score_loss, keys))


@on_one_sql_engine
def test_a_summary_skips_undefined_and_absent_units(ask):
    data = DATA.filter((pl.col("fold") != "Fold0") | (pl.col("y") == 0))
    data = data.remove(fold="Fold1", repeat=2)
    values = in_units(data, "p")
    low, high, _ = corrected_t(values, 1 / 4)
    expected = {"n_units": [14], "roc_auc_n": [11], "roc_auc_sd": [values.std(ddof=1)]}
    expected |= {"roc_auc": [values.mean()], "roc_auc_low": [low], "roc_auc_high": [high]}
    assert_same(ask(data, "roc_auc", "y", "p", per=FOLDS, ci=0.95), expected)


@on_one_sql_engine
def test_several_classes(ask):
    data = DATA.with_columns(guess=pl.when(w=0).then(pl.lit("west")).otherwise("g"))
    options = {"prediction": "guess", "per": FOLDS, "ci": 0.95}
    hits = data.group_by("repeat", "fold").agg(hit=(pl.col("g") == pl.col("guess")).mean())
    low = corrected_t(hits["hit"].to_numpy(), 1 / 4)[0]
    assert_same(ask(data, "accuracy", "g", **options), {"accuracy_low": [low]})
    hits = data.filter(g="north").group_by("repeat", "fold").agg((pl.col("w") > 0).mean())
    found = ask(data, "recall", "g", average=None, **options)
    assert found["recall_low"][0] == pytest.approx(corrected_t(hits["w"].to_numpy(), 1 / 4)[0])


@on_one_sql_engine
def test_one_fold_or_no_row_has_no_interval(ask):
    for data in (DATA.filter(fold="Fold0"), DATA.clear()):
        assert ask(data, "brier", "y", "p", per=FOLDS, ci=0.95)["brier_low"] == [None]


@pytest.mark.parametrize("pooled", [True, False])
def test_compare_groups_corrects_both_sides(pooled):
    options = {"metrics": "auc", "across": "h", "reference": 1, "pooled": pooled}
    found = DATA.eval.compare_groups("y", "p", per=FOLDS, **options)
    sides = [in_units(DATA.filter(h=h), "p") for h in (2, 1)]
    widened = [(v.mean(), v.std(ddof=1) * np.sqrt(1 + 15 / 4), 15) for v in sides]
    welch = stats.ttest_ind_from_stats(*widened[0], *widened[1], equal_var=False)
    assert found.select("p_value", "method").row(0) == (pytest.approx(welch.pvalue), "corrected t")


def test_bad_input():
    data = DATA.with_columns(repeat=pl.when(ROW > 0).then("repeat"))
    with pytest.raises(fe.EvalError, match="'repeat'"):
        data.eval.brier("y", "p", per=FOLDS)
    assert data.eval.brier("y", "p", per=FOLDS, missing="drop")["n_dropped"].item() == 1
    with pytest.raises(fe.EvalError, match="test_share must be"):
        fe.folds("fold", test_share=20)
    with pytest.raises(fe.EvalError, match="needs the column"):
        fe.folds(None, "repeat")
