"""A mapping from each model's name to its threshold."""

import polars as pl
import pytest
from frames import assert_same, columns_of, predictions
from sklearn.metrics import f1_score

import frame_eval as fe

DATA = predictions()
THRESHOLDS = {"q": 0.3, "p": 0.6}
on_one_sql_engine = pytest.mark.parametrize("ask", ["lazy", "pandas", "duckdb"], indirect=True)


@pytest.mark.parametrize("beside", ["brier", "ece", "roc_auc"])
@on_one_sql_engine
def test_each_model_has_its_own_threshold(ask, beside):
    options = {"metrics": ["f1", beside], "threshold": THRESHOLDS, "by": fe.rollup("h")}
    groups = DATA.filter(h=1), DATA.filter(h=2), DATA
    f1 = [f1_score(g["y"], g[name] >= THRESHOLDS[name]) for g in groups for name in "pq"]
    assert_same(ask(DATA, "metrics", "y", ["p", "q"], **options), {"f1": f1})


@on_one_sql_engine
def test_compare_equals_that_of_the_decisions_on_any_scale(ask):
    data = DATA.with_columns(points=(1000 * (1 - pl.col("q"))).round())
    scores = fe.models({"old": "p", 2: fe.lower_is_positive("points")})
    options = {"metrics": ["recall", "f1"]}
    found = ask(data, "compare", "y", scores, threshold={"old": 0.6, 2: 700}, **options)
    decided = fe.models({"old": pl.col("p") >= 0.6, 2: pl.col("points") <= 700})
    expected = data.eval.compare(pl.col("y") == 1, prediction=decided, **options)
    assert_same(found, columns_of(expected))


@on_one_sql_engine
def test_a_threshold_is_rounded_as_float32_scores_are(ask):
    data = pl.DataFrame({"y": [1], "p": pl.Series([0.7], dtype=pl.Float32), "q": [0.7]})
    found = ask(data, "recall", "y", ["p", "q"], threshold={"p": 0.7, "q": 0.71})
    assert found["recall"] == [1, 0]


def test_a_mapping_must_name_every_model():
    with pytest.raises(fe.EvalError, match="no value for the model 'q'"):
        DATA.eval.f1("y", ["p", "q"], threshold={"p": 0.5, "Q": 0.5})
    with pytest.raises(fe.EvalError, match="Each threshold must be a number"):
        DATA.eval.f1("y", ["p", "q"], threshold={"p": 0.5, "q": None})
    assert DATA.eval.f1("y", "q", threshold=THRESHOLDS).equals(
        DATA.eval.f1("y", "q", threshold=0.3)
    )
