"""`summary_sql` gives the table of `summarize`, bit for bit, on real engines."""

import math
import sqlite3
from contextlib import closing
from functools import partial

import polars as pl
import pytest
from engine_fixtures import installed
from frames import predictions
from samples import awkward_probabilities

import frame_eval as fe

sqlglot = installed("sqlglot", "frame_eval[sql]")
pytestmark = pytest.mark.filterwarnings("ignore:Rounding to")
TABLE = "summary input"


def on_sqlite(data, write, folder):
    with closing(sqlite3.connect(":memory:")) as connection:
        names = ", ".join('"' + name.replace('"', '""') + '"' for name in data.columns)
        connection.execute(f'CREATE TABLE "{TABLE}" ({names})')
        marks = ", ".join("?" * data.width)
        connection.executemany(f'INSERT INTO "{TABLE}" VALUES ({marks})', data.rows())
        return connection.execute(write([TABLE], dialect="sqlite")).fetchall()


def on_clickhouse(data, write, folder):
    chdb = installed("chdb", "chdb")
    data.write_parquet(path := folder / "rows.parquet")
    text = write(fe.raw_sql(f"file('{path}')"), dialect="clickhouse")
    return pl.read_parquet(chdb.query(text, "Parquet").bytes()).rows()


def on_datafusion(data, write, folder):
    context = installed("datafusion", "datafusion").SessionContext()
    data.write_parquet(path := folder / "rows.parquet")
    context.register_parquet("scored", path)
    return [
        tuple(row.values()) for row in context.sql(write("scored", dialect="postgres")).to_pylist()
    ]


def on_database(database, data, write, folder):
    database.store(data, table := f"summary of {len(list(folder.iterdir()))} {folder.name}")
    (folder / table).touch()
    return database.fetch(write([table], dialect=database.dialect)).rows()


@pytest.fixture(params=["duckdb", "postgres", "spark", "sqlite", "clickhouse", "datafusion"])
def summary(request, tmp_path):
    """The rows of `summary_sql` on each engine."""
    embedded = {"sqlite": on_sqlite, "clickhouse": on_clickhouse, "datafusion": on_datafusion}
    run = embedded.get(request.param) or partial(
        on_database, request.getfixturevalue(request.param)
    )

    def rows(data, label, score, **options):
        return run(data, partial(fe.summary_sql, label=label, score=score, **options), tmp_path)

    return rows


def test_rounding_and_totals_match_summarize(summary):
    p = awkward_probabilities()
    data = predictions(len(p)).with_columns(
        p=pl.Series(p),
        y=pl.when(pl.col("w") > 0).then("y"),
        g=pl.when(pl.col("h") == 1).then("g"),
        z=pl.Series([math.inf, -math.inf, 1e308, -0.0, *(40 * x - 20 for x in p[4:])]),
        single=pl.col("q").cast(pl.Float32),
    )
    data = data.with_columns(flag=pl.col("y") == 1, sign=2.0 * pl.col("y") - 1)
    for label, score, options in [
        ("y", "p", {"by": ["g", "h"]}),
        ("flag", "single", {"digits": 6}),
        ("sign", fe.logits("z"), {}),
        (None, "z", {"digits": None}),
    ]:
        expected = data.eval.summarize(label, score, **options).rows()
        assert summary(data, label, score, **options) == expected


def test_bad_rows_count_under_a_null_score_and_names_stay_text(summary):
    yes, key = "it's ${yes} \\' --", "the 'key'; --"
    data = pl.DataFrame(
        {
            key: ["a"] * 7,
            "y": [yes, "no", "maybe", yes, "no", yes, None],
            "k": [1, 0, 2, 1, 0, 1, None],
            "p": [0.5, 0.5, 0.5, 1.5, math.nan, None, 0.5],
        }
    )
    expected = [("a", 0.5, 3, 1, 1), ("a", None, 4, 2, 2)]
    assert summary(data, "y", "p", by=key, pos_label=yes) == expected
    assert summary(data, "k", "p", by=key) == expected


def test_a_third_label_is_refused_when_the_summary_is_read(duckdb):
    rows = fe.raw_sql("SELECT * FROM (VALUES (0, 0.2), (1, 0.7), (-1, 0.4)) AS t(y, p)")
    summary = duckdb.fetch(fe.summary_sql(rows, "y", "p"))
    with pytest.raises(fe.EvalError, match="'score' is missing"):
        summary.eval.roc_auc(fe.outcomes("n_pos", "n_neg"), "score")


@pytest.mark.parametrize("dialect", [d.value for d in sqlglot.Dialects if d.value])
def test_every_dialect_is_written(dialect):
    text = fe.summary_sql(fe.raw_sql("{{ ref('a') }}"), "y", "p", by="g", dialect=dialect)
    assert text.count("FROM {{ ref('a') }}") == 1


@pytest.mark.parametrize(
    "text",
    [
        "-- two rows\nSELECT 0 AS y, 0.25 AS p UNION ALL SELECT 1, 0.5 -- the end",
        "(VALUES (0, 0.25), (1, 0.5)) AS t(y, p)",
        "(SELECT 0 AS y, 0.25 AS p UNION ALL SELECT 1, 0.5)",
    ],
)
@pytest.mark.parametrize("name", ["duckdb", "postgres"])
def test_raw_sql(text, name, request):
    database, source = request.getfixturevalue(name), fe.raw_sql(text)
    found = database.fetch(fe.to_sql(source, "y", "p", metrics="roc_auc", dialect=name))
    assert found.rows() == [(2, 1, 1.0)]
    found = database.fetch(fe.summary_sql(source, "y", "p", dialect=name))
    assert found.rows() == [(0.5, 1, 1, 0), (0.25, 1, 0, 1)]


@pytest.mark.parametrize(
    ("score", "options", "message"),
    [
        (["p", "q"], {}, "one score"),
        ("p", {"by": fe.rollup("g")}, "plain keys"),
        ("p", {"by": "n"}, "two columns named 'n'"),
        ("p", {"dialect": "bigqery"}, "Did you mean 'bigquery'"),
    ],
)
def test_refusals(score, options, message):
    with pytest.raises(fe.EvalError, match=message):
        fe.summary_sql("scored", "y", score, **options)
