"""No setting of an engine changes a value."""

import datetime

import polars as pl
import pytest
from bad_data import fails_with
from databases import assert_as_on_polars, check, on_relation, on_table
from samples import CALLS

import frame_eval as fe

ODD_DUCKDB = {
    "default_order": "'desc'",
    "default_null_order": "'nulls_first'",
    "default_collation": "'nocase'",
    "integer_division": "true",
    "ieee_floating_point_ops": "false",
    "preserve_insertion_order": "false",
}
# In the order of their bytes, these are B, a, b.
CASED = pl.DataFrame(
    {"g": list("abBabB"), "y": [0, 0, 1, 1, 1, 0], "p": [0.1, 0.2, 0.3, 0.9, 0.6, 0.8]}
)

# On Polars, which gives the expected table, such keys bring a warning.
in_two_spellings = pytest.mark.filterwarnings("ignore::frame_eval.EvalWarning")


@pytest.mark.parametrize(
    "name", ["every metric, weighted", "roc", "weighted quantile bins", "a square matrix"]
)
def test_odd_settings_on_duckdb(duckdb, name):
    data, method, label, score, options = CALLS[name]
    with duckdb.settings(ODD_DUCKDB):
        check(duckdb, data(), method, label, score, **options)


@in_two_spellings
def test_duckdbs_default_collation_merges_no_keys(duckdb):
    with duckdb.settings(ODD_DUCKDB):
        check(duckdb, CASED, "roc_auc", "y", "p", by="g")
        check(duckdb, CASED, "roc_auc", "y", "p", by=fe.rollup("g"))


@pytest.mark.parametrize("how", [on_relation, on_table])
def test_duckdbs_default_collation_merges_no_labels(duckdb, how):
    data = CASED.filter(pl.col("g") != "a")
    with duckdb.settings(ODD_DUCKDB), fails_with("several ways"):
        how(duckdb, data, "g", "p", pos_label="b", metrics="f1")


@in_two_spellings
def test_a_columns_collation_merges_no_keys(engine):
    frame = engine.load(CASED)
    if engine.dialect == "spark":
        frame = frame.selectExpr("g COLLATE UTF8_LCASE AS g", "y", "p")
    else:
        frame = frame.project("g COLLATE NOCASE AS g, y, p")
    found = engine.host(frame).collect(fe.evaluate(frame).brier("y", "p", by="g"))
    assert_as_on_polars(found, CASED, "brier", "y", "p", by="g")


def test_a_time_zone_merges_no_keys(engine):
    # In New York both instants read 01:30.
    times = [datetime.datetime(2023, 11, 5, hour, 30, tzinfo=datetime.UTC) for hour in (6, 5)]
    data = pl.DataFrame({"at": times, "y": [0, 1], "p": [0.5, 0.75]})
    zone = {
        "duckdb": {"TimeZone": "'America/New_York'"},
        "spark": {"spark.sql.session.timeZone": "America/New_York"},
    }
    with engine.settings(zone[engine.dialect]):
        assert engine.call(data, "brier", "y", "p", by="at")["brier"].to_list() == [1 / 16, 1 / 4]


def test_spark_without_ansi_mode_takes_no_text_as_scores(spark):
    data = pl.DataFrame({"y": [0, 1], "p": ["0,1", "0.9"]})
    with spark.settings({"spark.sql.ansi.enabled": "false"}), fails_with("'0,1'", "not numbers"):
        spark.query(data, "y", "p", metrics="brier")


def test_gaps_names_the_two_hours_of_a_clock_change_apart(engine):
    times = [datetime.datetime(2023, 11, 5, hour, 30, tzinfo=datetime.UTC) for hour in (5, 6)]
    data = pl.DataFrame({"at": times, "y": [1, 1], "p": [0.25, 0.75]})
    setting = "TimeZone" if engine.dialect == "duckdb" else "spark.sql.session.timeZone"
    zone = "'America/New_York'" if engine.dialect == "duckdb" else "America/New_York"
    with engine.settings({setting: zone}):
        found = engine.call(data, "gaps", "y", "p", across="at", metrics="recall")
    assert found["lowest"].item().startswith("2023-11-05 01:30:00-04")
    assert found["highest"].item().startswith("2023-11-05 01:30:00-05")
