"""`to_sql` knows no schema, and still gives what `metrics` gives on Polars."""

import math
from itertools import product

import polars as pl
import pytest
from databases import check_sql
from samples import CUSTOM, EVERY_METRIC, KEYS, binary

import frame_eval as fe

CALLS = {
    "every metric": ("y", "single", {"metrics": EVERY_METRIC, "by": KEYS, "threshold": 0.7}),
    "custom metrics": ("y", "tied", {"metrics": CUSTOM, "by": KEYS}),
    "every option": (
        "word",
        ["single", "holes"],
        {
            "by": fe.rollup(*KEYS),
            "weight": "w",
            "pos_label": "late",
            "threshold": "cut",
            "missing": "drop",
        },
    ),
}


# Spark is slow to plan the other calls, and its frames take it down the same paths.
@pytest.mark.parametrize(
    ("database", "name"),
    [*product(["duckdb", "postgres"], CALLS), ("spark", "every option")],
    indirect=["database"],
)
def test_call(database, name):
    label, score, options = CALLS[name]
    assert len(check_sql(database, binary(), label, score, **options))


def test_every_metric_weighted(postgres):
    check_sql(postgres, binary(), "y", "p", metrics=EVERY_METRIC, by=KEYS, weight="w")


@pytest.mark.parametrize(
    ("labels", "pos_label"),
    [([True, False, True], None), ([True, False, True], False), ([1.0, -1.0, -1.0], None)],
)
def test_types_of_labels(database, labels, pos_label):
    data = pl.DataFrame({"y": labels, "p": [0.2, 0.4, 0.9]})
    check_sql(database, data, "y", "p", metrics=["tp", "fp"], pos_label=pos_label)


@pytest.mark.parametrize("dtype", [pl.Int32, pl.Decimal(12, 0)])
def test_whole_numbers_neither_truncate_nor_overflow(database, dtype):
    columns = {"y": [1, 0, 1], "p": [3, 2, 1], "w": [2**31 - 1, 2**31 - 1, 7]}
    data = pl.DataFrame(columns).cast(dtype)
    check_sql(database, data, "y", "p", metrics=["auc", "mcc"], weight="w", threshold=2)


def test_extreme_scores(database):
    data = pl.DataFrame({"y": [1, 0, 1, 0, 1], "p": [math.inf, 0.0, -0.0, -math.inf, -math.inf]})
    gap = fe.metrics.from_sweep("gap", lambda s: (s.threshold - s.threshold).max())
    check_sql(database, data, "y", "p", metrics=["auc", "eer_threshold", gap])


def test_tiny_probabilities(database):
    data = pl.DataFrame({"y": [1, 0, 0], "p": [1.0, 1e-200, 0.0]})
    check_sql(database, data, "y", "p", metrics=["brier", "log_loss", "ece"])


@pytest.mark.parametrize(
    ("database", "by"),
    [*product(["duckdb", "postgres"], [None, "g", fe.rollup("g")]), ("spark", None)],
    indirect=["database"],
)
def test_no_rows(database, by):
    check_sql(database, binary().clear(), "y", "p", metrics=["auc", "f1"], by=by)


def test_odd_names_and_values(database):
    key, label, yes = 'a.b `c` "d" {0}', "it's; --", "${y} 'q' \\ %s"
    data = pl.DataFrame({key: ["x", "x"], label: [yes, "no"], "Select": [0.9, 0.1]})
    options = {"by": key, "pos_label": yes, "metrics": {"order by": "tp"}}
    check_sql(database, data, label, "Select", table="odd 'table", **options)


def test_a_table_named_like_a_step(database):
    check_sql(database, binary(), "y", "p", table="input_rows", metrics=["f1"])


def test_a_table_in_a_schema(duckdb):
    duckdb.store(binary(), "in_main")
    assert duckdb.fetch(fe.to_sql("memory.main.in_main", "y", "p"))["n"].item() == 300


def test_it_is_one_select(database):
    import sqlglot

    (statement,) = sqlglot.parse(
        fe.to_sql("t", "y", "p", dialect=database.dialect), database.dialect
    )
    assert isinstance(statement, sqlglot.exp.Select)


@pytest.mark.parametrize(
    ("table", "options", "phrase"),
    [
        ("t", {"dialect": "postgresql"}, "Did you mean 'postgres'"),
        ("a.b.c.d", {}, "table must be a name"),
        (None, {}, "table must be a name"),
        ("t", {"metrics": ["brier_dsc"], "dialect": "postgres"}, "brier_dsc.* on PostgreSQL"),
        ("t", {"by": "${x}", "dialect": "spark"}, "as a variable"),
        ("t", {"by": "N"}, "cannot tell the columns 'N' and 'n' apart"),
        ("t", {"by": "P", "dialect": "spark"}, "ignores case"),
        ("t", {"by": "é" * 32, "dialect": "postgres"}, "to 63 bytes"),
        ("t", {"metrics": {"m" * 64: "f1"}, "dialect": "postgres"}, "to 63 bytes"),
        ("t", {"by": "n"}, "two columns named 'n'"),
    ],
)
def test_bad_arguments(table, options, phrase):
    pytest.importorskip("sqlglot")
    with pytest.raises(fe.EvalError, match=phrase):
        fe.to_sql(table, "y", "p", **options)


def test_postgres_minds_case_and_takes_names_of_63_bytes(postgres):
    data = pl.DataFrame({"y": [0, 1], "p": [0.1, 0.9], "P": [0.8, 0.3], "N": 1})
    check_sql(postgres, data, "y", ["p", "P"], by="N", metrics={"m" * 63: "brier"})


def test_postgres_names_the_boolean_score_that_it_cannot_cast(postgres):
    data = pl.DataFrame({"y": [0, 1], "flagged": [False, True]})
    with pytest.raises(Exception, match=r"cannot cast type boolean.*\n.*flagged"):
        postgres.query(data, "y", "flagged", metrics="f1")


def test_more_columns_than_postgres_takes_are_refused():
    pytest.importorskip("sqlglot")
    scores = {k: f"p{k}" for k in range(600)}
    with pytest.raises(fe.EvalError, match="limit of 1,664"):
        fe.to_sql("t", "y", scores, metrics="auc", dialect="postgres")


def test_a_domain_over_real_meets_a_threshold_as_real_does(postgres):
    with postgres.connection.transaction(force_rollback=True):
        postgres.connection.execute("""
            CREATE DOMAIN pg_temp.share AS real;
            CREATE DOMAIN pg_temp.score AS pg_temp.share;
            CREATE TEMPORARY TABLE of_domain AS SELECT 1 AS y, 0.7::pg_temp.score AS p
        """)
        text = fe.to_sql("of_domain", "y", "p", metrics="recall", threshold=0.7, dialect="postgres")
        assert postgres.fetch(text)["recall"].item() == 1
