"""What the engines' frames promise beyond values: laziness, spread work, and no extra imports."""

import functools
import gc
import re
import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
import polars as pl
import pytest
from frames import predictions

import frame_eval as fe


def run_python(code):
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(code)], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


def test_the_base_install_needs_no_engine():
    printed = run_python("""
        import sys
        import frame_eval as fe
        print({"sqlglot", "duckdb", "pyspark"} & set(sys.modules))
        sys.modules["sqlglot"] = None
        try:
            fe.to_sql("t", "y", "p")
        except ImportError as error:
            print(error)
    """)
    assert printed.startswith("set()")
    assert 'pip install "frame_eval[sql]"' in printed


def test_duckdb_needs_no_pyarrow(duckdb):
    printed = run_python("""
        import sys
        sys.modules["pyarrow"] = None
        import duckdb
        import frame_eval as fe
        from frame_eval.hosts.duckdb_host import DuckDBRelation
        rows = duckdb.sql("FROM (VALUES (0, 0.1), (1, 0.9)) AS t(y, p)")
        print(DuckDBRelation(rows).collect(fe.evaluate(rows).roc_auc("y", "p")).rows())
    """)
    assert printed == "[(2, 1, 1.0)]"


def test_a_relation_is_read_only_when_its_result_is(duckdb):
    database = duckdb.connection
    database.execute("CREATE TABLE growing (y INT, p DOUBLE)")
    first = fe.evaluate(database.table("growing")).roc_auc("y", "p")
    second = fe.evaluate(database.table("growing").filter("y = 1")).roc_auc("y", "p")
    database.execute("INSERT INTO growing VALUES (0, 0.1), (1, 0.9)")
    assert (first.fetchall(), second.fetchall()) == ([(2, 1, 1.0)], [(1, 1, None)])


def test_every_metric_sees_the_same_sample(duckdb):
    rows = "SELECT range % 2 AS y, range AS p FROM range(100000) USING SAMPLE 10% (bernoulli)"
    swept = fe.metrics.from_sweep("swept", lambda s: s.pos.sum())
    result = fe.evaluate(duckdb.connection.sql(rows)).metrics("y", "p", metrics=[swept])
    [(_, counted, swept)] = result.fetchall()
    assert counted == swept


def test_enums_sort_in_their_declared_order(duckdb):
    words = duckdb.connection.sql("FROM (VALUES ('late', 0.9), ('on time', 0.1)) AS t(y, p)")
    rows = words.select("y::ENUM('on time', 'late') AS y, p")
    result = fe.evaluate(rows).confusion("y", "p", pos_label="late", by=fe.rollup("y"))
    found = duckdb.host(rows).collect(result)
    assert found.dtypes[0] == found.schema["actual"] == pl.Enum(["on time", "late"])
    assert found["y"].to_list()[::4] == ["on time", "late", None]
    assert found["predicted"].to_list()[:2] == ["on time", "late"]


def test_a_plot_draws_the_thinned_curve(engine):
    pytest.importorskip("altair")
    data = predictions(200)

    def points(frame):
        datasets = fe.evaluate(frame).plot.roc("y", "p", max_points=8).to_dict()["datasets"]
        return sorted(row["tpr"] for rows in datasets.values() for row in rows if "tpr" in row)

    assert len(points(data)) >= 8
    assert points(engine.load(data)) == pytest.approx(points(data))


def test_spark_starts_no_job_and_keeps_the_users_cache(spark):
    context = spark.connection.sparkContext
    frame = spark.load(predictions(10).select("p", "y")).cache()
    context.setJobGroup("lazy", "no job")
    fe.evaluate(frame).roc_auc("y", "p")
    context._jsc.sc().listenerBus().waitUntilEmpty()  # the tracker hears of a job late
    assert not context.statusTracker().getJobIdsForGroup("lazy")
    assert frame.storageLevel.useMemory


@pytest.fixture
def eight_tasks(spark):
    settings = spark.connection.conf
    settings.set("spark.sql.shuffle.partitions", "8")
    settings.set("spark.sql.adaptive.coalescePartitions.enabled", "false")
    yield
    settings.set("spark.sql.shuffle.partitions", "2")
    settings.unset("spark.sql.adaptive.coalescePartitions.enabled")


@pytest.mark.usefixtures("eight_tasks")
def test_one_group_spreads_over_sparks_tasks(spark):
    rows, rng = 20_000, np.random.default_rng(0)
    data = pl.DataFrame({"y": rng.integers(0, 2, rows), "p": rng.beta(2, 5, rows)})
    result = fe.evaluate(spark.load(data)).metrics("y", "p", metrics=["auc", "interpolated_ap"])
    context = spark.connection.sparkContext
    context.setJobGroup("spread", "one group")
    assert result.collect()[0]["auc"] == pytest.approx(data.eval.roc_auc("y", "p")["roc_auc"][0])

    plan = result._jdf.queryExecution().optimizedPlan().toString()
    over_scores = re.findall(r"windowspecdefinition\(([^(]*)score#", plan)
    assert over_scores
    assert all("score_range" in partition for partition in over_scores)
    assert "Python" not in plan

    context._jsc.sc().listenerBus().waitUntilEmpty()
    tracker, store = context.statusTracker(), context._jsc.sc().statusStore()
    jobs = map(tracker.getJobInfo, tracker.getJobIdsForGroup("spread"))
    stages = [store.taskList(stage, 0, 100) for job in jobs for stage in job.stageIds]
    tasks = [tasks.apply(k) for tasks in stages for k in range(tasks.size())]
    read = [task.taskMetrics().get().shuffleReadMetrics().recordsRead() for task in tasks]
    assert sum(read) > rows
    assert max(read) < rows / 5


def renamed(engine, names):
    """A label, a perfect score and a backward one."""
    frame = engine.load(pl.DataFrame({"y": [0, 1], "a": [0.0, 1.0], "b": [1.0, 0.0]}))
    if engine.dialect == "spark":
        return frame.toDF(*names)
    return frame.project(", ".join(f'#{k + 1} AS "{name}"' for k, name in enumerate(names)))


def test_columns_that_differ_only_in_case_are_told_apart(engine):
    frame = renamed(engine, ["y", "score", "Score"])
    result = fe.evaluate(frame).brier("y", ["Score", "score"])
    assert engine.host(frame).collect(result)["brier"].to_list() == [1, 0]


def test_a_name_that_two_columns_share_is_refused(engine):
    with pytest.raises(fe.EvalError, match="2 columns named 'p'"):
        fe.evaluate(renamed(engine, ["y", "p", "p"])).brier("y", "p")


def test_a_key_cannot_differ_from_a_result_column_only_in_case(engine):
    with pytest.raises(fe.EvalError, match="'Model' and 'model'"):
        fe.evaluate(renamed(engine, ["y", "p", "Model"])).brier("y", ["p"], by="Model")


@pytest.mark.parametrize("on", ["id", "l.id = r.id"])
def test_a_join_may_repeat_the_columns_not_in_use(duckdb, on):
    left = duckdb.connection.sql("FROM (VALUES (7, 0, 5), (8, 1, 5)) t(id, y, x)").set_alias("l")
    right = duckdb.connection.sql("FROM (VALUES (7, 5, 0), (8, 5, 1)) t(id, x, p)").set_alias("r")
    assert fe.evaluate(left.join(right, on)).brier("y", "p").fetchall() == [(2, 1, 0)]


def test_a_spark_ml_vector_is_told_how_to_convert(spark):
    from pyspark.ml.linalg import Vectors

    frame = spark.connection.createDataFrame([(0, Vectors.dense(0.9, 0.1))], ["y", "probability"])
    with pytest.raises(fe.EvalError, match=r"vector_to_array\('probability'\)"):
        fe.evaluate(frame).roc_auc("y", "probability")


@pytest.fixture
def stored(duckdb, tmp_path):
    """Opens a database file that holds the table `t`."""
    from duckdb import connect

    with connect(tmp_path / "stored.db") as database:
        database.execute("CREATE TABLE t AS FROM (VALUES (0, 0.1), (1, 0.9)) AS t(y, p)")
    return functools.partial(connect, tmp_path / "stored.db")


def test_nothing_is_left_in_a_database(stored):
    with stored() as database:
        result = fe.evaluate(database.table("t")).roc_auc("y", "p")
        assert database.sql("FROM duckdb_views() WHERE NOT internal").fetchall() == []
        assert result.fetchall() == [(2, 1, 1.0)]


def test_a_read_only_database(stored):
    from duckdb import __version__

    with stored(read_only=True) as database:
        assert database.sql(fe.to_sql("t", "y", "p", metrics="auc")).fetchall() == [(2, 1, 1.0)]
        evaluator = fe.evaluate(database.table("t"))
        if __version__.startswith(("1.4.", "1.5.0")):
            with pytest.raises(fe.EvalError, match="ATTACH"):
                evaluator.roc_auc("y", "p")
        else:
            assert evaluator.roc_auc("y", "p").fetchall() == [(2, 1, 1.0)]


def test_a_result_outlives_its_input_and_can_be_an_input(duckdb):
    def grouped():
        rows = duckdb.connection.from_df(pd.DataFrame({"y": [0, 1], "p": [0.0, 0.5]}))
        return fe.evaluate(rows).brier("y", "p", by="y")

    result = fe.evaluate(grouped()).roc_auc("y", "brier")
    gc.collect()
    assert result.fetchall() == [(2, 1, 1.0)]


@pytest.mark.parametrize("setting", ["enable_external_access", "python_enable_replacements"])
def test_duckdb_without_replacement_scans(stored, setting):
    with stored() as database:
        database.register("frame", pd.DataFrame({"y": [0, 1], "p": [0.1, 0.9]}))
        database.execute(f"SET {setting} = false")
        for rows in (database.table("t"), database.sql("FROM frame")):
            result = fe.evaluate(rows).accuracy("y", "p", by="y")
            assert result.fetchall() == [(0, 1, 0, 1.0), (1, 1, 1, 1.0)]
        assert database.sql("FROM duckdb_views() WHERE view_name ^@ 'frame_eval'").fetchall() == []


def test_no_table_stands_in_for_a_relation(stored):
    with stored() as database:
        database.execute("CREATE TABLE frame_eval_rows AS SELECT 1 AS x")
        assert fe.evaluate(database.table("t")).roc_auc("y", "p").fetchall() == [(2, 1, 1.0)]


@pytest.mark.parametrize("digits", ["38, 37", "38, 30", "38, 23", "38, 22", "4, 3"])
def test_decimal_scores_of_any_scale(duckdb, digits):
    rows = duckdb.connection.sql("FROM (VALUES (0, 0.1), (1, 0.7)) t(y, p)")
    scored = fe.evaluate(rows.select(f"y, p::DECIMAL({digits}) AS p"))
    found = scored.metrics("y", "p", metrics=["auc", "recall"], threshold=0.7)
    assert found.fetchall() == [(2, 1, 1.0, 1.0)]


@pytest.mark.parametrize(
    "key",
    [
        "to_json(x)",
        "[to_json(x)]",
        "[x]",
        "[x]::VARCHAR[1]",
        "row(1, x)",
        "map([x], [1])",
        """{'a "b': [{c: x, d: 'u'::ENUM('u'), e: 1.5}]}""",
    ],
)
def test_text_within_a_key_is_compared_byte_by_byte(duckdb, key):
    values = "(VALUES ('a', 0, 0.0), ('A', 1, 0.5)) t(x, y, p)"
    with duckdb.settings({"default_collation": "'nocase'"}):
        rows = duckdb.connection.sql(f"SELECT {key} AS k, y, p FROM {values}")
        first, second = rows.select("k").fetchall()
        found = fe.evaluate(rows).brier("y", "p", by="k").fetchall()
    assert found == [(*second, 1, 1, 0.25), (*first, 1, 0, 0.0)]
