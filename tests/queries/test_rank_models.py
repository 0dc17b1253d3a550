"""`rank_models`, against scikit-learn's values and SciPy's tests."""

import itertools

import numpy as np
import polars as pl
import pytest
from frames import assert_same, call, predictions
from scipy import stats
from sklearn.metrics import brier_score_loss, roc_auc_score

import frame_eval as fe

DATA = predictions(900).with_columns(r=(pl.col("p") + pl.col("q")) / 2, copy="p", flat=0.5)
MODELS = ["q", "p", "flat", "r", "copy"]
COLUMNS = ["rank", "n", "value", "low", "high", "diff", "maybe_best"]


@pytest.mark.parametrize(
    ("metric", "function", "sign"), [("roc_auc", roc_auc_score, 1), ("brier", brier_score_loss, -1)]
)
def test_models_come_best_first_and_ties_share_a_rank(kind, metric, function, sign):
    found = call(DATA, kind, "rank_models", "y", MODELS, metric=metric, by=fe.rollup("h"))
    assert list(found) == ["h", "grouping_id", "model", *COLUMNS]
    rows = []
    for group in (DATA.filter(h=1), DATA.filter(h=2), DATA):
        values = np.array([function(group["y"], group[name]) for name in MODELS])
        ranks = stats.rankdata(-sign * values, "min")
        own = group.eval.metrics("y", MODELS, metrics={"x": metric}, ci=0.95)
        own = own.select("model", "n", low="x_low", high="x_high")
        own = own.with_columns(rank=ranks, value=values, diff=values - values[ranks.argmin()])
        rows.append(own.sort("rank", maintain_order=True))
    assert_same(found, pl.concat(rows).to_dict(as_series=False))


def test_maybe_best_is_the_one_sided_exact_test_against_every_rival():
    rng, names = np.random.default_rng(0), list("abcd")
    right = {name: rng.random(6000) < 0.8 - 0.05 * k for k, name in enumerate("bdac")}
    data = pl.DataFrame(right).with_columns(run=np.arange(6000) % 40)
    found = data.eval.rank_models(correct=names, by="run", ci=0.9).filter(~pl.col("maybe_best"))
    beaten = set()
    for (run,), rows in data.group_by("run"):
        for model, rival in itertools.permutations(names, 2):
            wins, differ = (rows[rival] & ~rows[model]).sum(), (rows[rival] ^ rows[model]).sum()
            if stats.binomtest(wins, differ, alternative="greater").pvalue < 0.1 / 3:
                beaten.add((run, model))
    assert 20 < len(beaten) < 100
    assert set(found.select("run", "model").rows()) == beaten


@pytest.mark.parametrize(
    "options",
    [
        {"cluster": "fold"},
        {"per": fe.folds("fold")},
        {"weight": "w"},
        {"weight": fe.counts("w")},
        {"threshold": {"p": 0.3, "q": 0.5, "z": 0.0}},
    ],
    ids=lambda options: next(iter(options)),
)
def test_it_agrees_with_compare_on_shared_rows_and_mixed_scales(options):
    row, r = pl.int_range(pl.len()), pl.col("r")
    data = DATA.with_columns(fold=row % 10, q=pl.when(row % 7 > 0).then("q"), z=(r / (1 - r)).log())
    scores, options = [fe.logits("z"), "p", "q"], {"by": "g", "missing": "drop", **options}
    metric = "f1" if "threshold" in options else "log_loss"
    found = data.eval.rank_models("y", scores, metric=metric, **options).sort("g", "model")
    tests = [data.eval.compare("y", scores, metrics=metric, baseline=b, **options) for b in "pqz"]
    is_worse = pl.col("diff") < 0 if metric == "f1" else pl.col("diff") > 0
    beaten = set(pl.concat(tests).filter(is_worse, pl.col("p_value") < 0.05)["g", "model"].rows())
    assert beaten
    assert set(found.filter(maybe_best=False)["g", "model"].rows()) == beaten
    values = data.eval.metrics("y", scores, metrics=metric, ci=0.95, **options).sort("g", "model")
    assert found["value"].to_list() == pytest.approx(values[metric].to_list())


def test_each_class_has_its_own_ranking(kind):
    data = DATA.with_columns(
        a=pl.lit("west"), b=pl.when(g="west").then(pl.lit("east")).otherwise("g")
    )
    options = {"prediction": ["a", "b"], "metric": "recall", "average": None}
    found = pl.DataFrame(call(data, kind, "rank_models", "g", **options))
    assert found.select("class_label", "model", "rank", "maybe_best").rows() == [
        ("east", "a", None, True),
        ("east", "b", None, True),
        *((c, *row) for c in ("north", "south") for row in (("b", 1, True), ("a", 2, False))),
        ("west", "a", 1, True),
        ("west", "b", 2, False),
    ]


def test_undefined_values_and_empty_frames(kind):
    data = DATA.with_columns(q=float("nan"))
    found = call(data, kind, "rank_models", "y", ["q", "p"], missing="drop")
    expected = {"model": ["p", "q"], "rank": [1, None], "diff": [0.0, None], "n": [900, 0]}
    assert_same(found, expected | {"maybe_best": [True, True]})
    assert call(DATA.clear(), kind, "rank_models", "y", ["q", "p"], by="g")["rank"] == []
    assert call(DATA.clear(), kind, "rank_models", "y", ["q", "p"])["rank"] == [None, None]


def test_a_group_by_and_a_key_named_like_a_column_of_compare():
    data = DATA.rename({"g": "method"})
    expected = data.eval.rank_models("y", ["q", "p"], by="method")
    assert data.group_by("method").eval.rank_models("y", ["q", "p"]).equals(expected)


def test_refusals(duckdb):
    with pytest.raises(fe.EvalError, match="first pivot"):
        DATA.eval.rank_models("y", "p")
    with pytest.raises(fe.EvalError, match="no better or worse direction"):
        DATA.eval.rank_models("y", MODELS, metric="mean_score")
    with pytest.raises(fe.EvalError, match=r"rank_models.*into Polars or pandas"):
        duckdb.call(DATA, "rank_models", "y", MODELS)
