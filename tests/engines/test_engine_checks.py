"""No optimiser loses the checks, and what an engine cannot do is refused."""

import math

import polars as pl
import pytest
from bad_data import fails_with
from databases import check, check_sql

import frame_eval as fe

GOOD = {"y": [0, 1, 1], "p": [0.1, 0.6, 0.9], "w": [1.0, 1.0, 1.0], "g": ["a", "a", "b"]}
AUC = {"metrics": ["auc"]}


def data(**columns):
    return pl.DataFrame(GOOD | columns, strict=False)


def message_on_polars(frame, method, *args, **options):
    with pytest.raises(fe.EvalError) as raised:
        getattr(fe.evaluate(frame), method)(*args, **options)
    return str(raised.value)


@pytest.mark.parametrize("options", [{"metrics": "brier"}, {"by": "g", **AUC}])
def test_on_spark_our_message_comes_first(spark, options):
    # Where two stages fail at once, Spark puts a line or two before it.
    with pytest.raises(Exception, match=r"(?s)^.{0,400}'y' is missing \(null or NaN\) in 1 row"):
        spark.call(data(y=[0, None, 1]), "metrics", "y", "p", **options)


def test_sql_asks_for_the_positive_one_of_text_labels(database):
    with fails_with("'y' holds labels such as 'no', 'yes'"):
        database.query(data(y=["no", "yes", "no"]), "y", "p", metrics="brier")


@pytest.mark.parametrize(
    "use",
    ["SELECT COUNT(*) FROM ({}) AS r", "SELECT 1 FROM ({}) AS r WHERE n > 0 LIMIT 1"],
    ids=["count", "filter"],
)
def test_checks_fire_in_sql_that_reads_no_metric(database, use):
    table = f"pruned_{len(use)}"
    database.store(data(y=[0, None, 1]), table)
    with fails_with("'y' is missing (null or NaN) in 1 row(s)"):
        database.fetch(use.format(fe.to_sql(table, "y", "p", dialect=database.dialect, **AUC)))


@pytest.mark.parametrize("condition", ["g = 'a'", "g = 'nowhere'", "tpr > 2"])
def test_checks_fire_whatever_the_result_is_filtered_to(engine, condition):
    frame = engine.load(data(w=[1, 1, -1.5]))
    result = fe.evaluate(frame).roc("y", "p", by="g", weight="w").filter(condition).select("g")
    with fails_with("The weight 'w' holds -1.5"):
        engine.host(frame).collect(result)


def test_checks_fire_when_the_result_has_no_rows(engine):
    with fails_with("'y' is missing (null or NaN) in 1 row(s)"):
        engine.call(data(y=[0, None, 1], w=[0, 0, 0]), "pr", "y", "p", weight="w")


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
@pytest.mark.parametrize("scores", [[0, math.nan, 1], [1, math.nan, 1], [0, math.nan, 0]])
def test_nan_is_found_though_parquet_statistics_skip_it(duckdb, scores, dtype):
    frame = data(p=scores).cast({"p": dtype})
    with fails_with("'p' is missing (null or NaN) in 1 row(s)"):
        duckdb.call(frame, "metrics", "y", "p")
    assert check(duckdb, frame, "metrics", "y", "p", missing="drop")["n_dropped"].item() == 1
    assert check_sql(duckdb, frame, "y", "p", missing="drop")["n_dropped"].item() == 1


def test_dropped_rows_are_not_checked(engine):
    frame = data(y=[0, 1, 7], p=[0.1, 0.9, None], w=[1, 1, -1])
    found = engine.call(frame, "brier", "y", "p", weight="w", missing="drop")
    assert found.select("n", "n_dropped").row(0) == (2, 1)


@pytest.mark.parametrize(
    ("columns", "score", "options"),
    [
        ({"y": ["a", "b", "c"]}, {"a": "p", "b": "w"}, AUC),
        ({"y": ["a", "b", "a"], "w": [0.9, 0.4, 0.6]}, {"a": "p", "b": "w"}, {"metrics": "brier"}),
        ({"y": ["a", "b", "A"]}, None, {"prediction": "g", "metrics": "accuracy"}),
        ({"p": [0.0, 0.5, 1.0]}, None, {"prediction": "p", "metrics": "accuracy"}),
        ({"y": [-1, 1, 1], "w": [0, 1, 1]}, None, {"prediction": "w", "metrics": "f1"}),
    ],
    ids=["unknown class", "sums", "spelling", "scores as classes", "another negative"],
)
def test_bad_classes(engine, columns, score, options):
    with fails_with(message_on_polars(data(**columns), "metrics", "y", score, **options)):
        engine.call(data(**columns), "metrics", "y", score, **options)


REFUSED = {
    "the bootstrap": lambda e: e.average_precision("y", "p", ci=0.95, resamples=10),
    "ci= on these bins": lambda e: e.calibration("y", "p", weight="w", ci=0.95, resamples=10),
    "diff_low": lambda e: e.compare("y", ["p", "w"], metrics="f1", resamples=10),
    "slices": lambda e: e.slices("y", "p", over=["g"]),
    "isotonic": lambda e: e.calibration("y", "p", strategy="isotonic"),
    "brier_mcb": lambda e: e.metrics("y", "p", metrics=["brier_mcb"]),
    "roc_auc_ovo": lambda e: e.metrics("g", {"a": "p", "b": "w"}, metrics=["roc_auc_ovo"]),
    "threshold=": lambda e: e.f1("y", "p", threshold=pl.DataFrame({"threshold": [0.5]})),
    "'both'": lambda e: e.roc_auc("both", "both", classes=[2, 3]),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals(engine, name):
    frame = engine.load(data().with_columns(both=pl.concat_list("p", "w")))
    with pytest.raises(fe.EvalError, match=r"does not run on (DuckDB|Spark)") as raised:
        REFUSED[name](fe.evaluate(frame))
    assert name in str(raised.value)


@pytest.mark.parametrize(
    ("label", "score", "phrase"),
    [
        ("y", "pp", "Did you mean 'p'"),
        ("y", "g", "holds text, not numbers"),
        ("y", pl.col("p"), "given by name"),
    ],
)
def test_what_the_schema_shows_is_raised_at_the_call(engine, label, score, phrase):
    with pytest.raises(fe.EvalError, match=phrase):
        fe.evaluate(engine.load(data())).roc_auc(label, score)


@pytest.mark.parametrize("condition", ["true", "g = 'a'", "g = 'nowhere'", "f1 > 2"])
def test_checks_that_share_the_aggregate_cover_all_groups(duckdb, condition):
    # Each group alone has two labels at most.
    frame = data(y=[0, 1, -1])
    result = fe.evaluate(duckdb.load(frame)).f1("y", "p", by="g").filter(condition)
    with fails_with(message_on_polars(frame, "f1", "y", "p", by="g")):
        result.count("*").fetchall()
    assert "input_rows AS MATERIALIZED" not in fe.to_sql("t", "y", "p", metrics="f1", by="g")
