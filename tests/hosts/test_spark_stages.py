"""On Spark, NumPy finishes the intervals on executors that need nothing of this package."""

import math
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from bad_data import fails_with
from databases import check
from engine_fixtures import SPARK_SETTINGS, require_spark

import frame_eval as fe
from frame_eval.formula.operations import OPERATIONS
from frame_eval.hosts.spark_host import by_value

# Run after lines that make a `session`.
COMPARE = """
import polars as pl
from polars.testing import assert_frame_equal
import frame_eval as fe

rows = [(k % 2, k % 7 / 7, k % 3 / 3) for k in range(50)]
frame = session.sql(f"SELECT * FROM VALUES {str(rows)[1:-1]} AS t(y, a, b)")
local = pl.DataFrame(rows, ["y", "a", "b"], orient="row")
call = lambda data: fe.evaluate(data).compare("y", ["a", "b"], metrics="brier")
expected = call(local)
found = pl.DataFrame(list(map(tuple, call(frame).collect())), expected.schema, orient="row")
assert_frame_equal(found, expected, rel_tol=1e-9, abs_tol=0)
"""


def run_python(*parts, **environment):
    code = "\n".join(map(textwrap.dedent, parts))
    command, environment = [sys.executable, "-c", code], os.environ | environment
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-5000:]
    return done.stdout


def test_every_operation_is_pickled_by_value():
    require_spark()
    from pyspark import cloudpickle

    functions = [by_value(op.numpy) for op in OPERATIONS.values() if not op.local_only]
    pickled = cloudpickle.dumps([*functions, by_value(OPERATIONS["t_tail"].numpy)])
    printed = run_python(f"""
        import pickle, sys
        sys.modules["frame_eval"] = None
        print(pickle.loads({pickled!r})[-1](1.0, 1.0))
    """)
    assert float(printed) == pytest.approx(1 - 2 * math.atan(1) / math.pi)  # Cauchy's tail


def test_a_spark_cluster_whose_executors_lack_the_package(tmp_path):
    require_spark()
    import pyspark

    # The workers write under Spark's home, so they get one of their own.
    for name in ("bin", "jars", "python"):
        (tmp_path / name).symlink_to(Path(pyspark.__path__[0], name))
    (blocker := tmp_path / "blocker").mkdir()
    (blocker / "frame_eval.py").write_text("raise ImportError('not on the executors')")
    quick = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    settings = SPARK_SETTINGS | {
        "spark.executorEnv.PYTHONPATH": str(blocker),
        "spark.driver.extraJavaOptions": quick,
        "spark.executor.extraJavaOptions": quick,
        "spark.sql.warehouse.dir": str(tmp_path / "warehouse"),
    }
    start = f"""
        import pytest
        from pyspark.sql import SparkSession
        builder = SparkSession.builder.master("local-cluster[1,1,1024]")
        session = builder.config(map={settings!r}).getOrCreate()
        with pytest.raises(Exception, match="not on the executors"):
            session.sparkContext.parallelize([0], 1).foreach(lambda _: __import__("frame_eval"))
    """
    run_python(
        start, COMPARE, "session.stop()", SPARK_HOME=str(tmp_path), SPARK_SCALA_VERSION="2.13"
    )


def test_spark_connect(spark):
    pytest.importorskip("grpc", reason='needs "pyspark[connect]"')
    jvm, context = spark.connection._jvm, spark.connection.sparkContext
    service = getattr(jvm.org.apache.spark.sql.connect.service, "SparkConnectService$")
    server = getattr(service, "MODULE$")  # Scala's singleton object
    server.start(context._jsc.sc())
    start = f"""
        from pyspark.sql import SparkSession
        session = SparkSession.builder.remote("sc://127.0.0.1:{server.localPort()}").create()
    """
    bad_data = """
        import pytest
        with pytest.raises(Exception, match="'y' holds labels such as"):
            call(frame.withColumn("y", frame.y + 2)).filter("n < 0").count()
    """
    try:
        run_python(start, COMPARE, bad_data)
    finally:
        server.stop(jvm.scala.Option.empty(), jvm.scala.Option.empty())


def test_skewed_groups_in_several_batches(spark):
    rng = np.random.default_rng(0)
    level = np.concatenate([np.zeros(20_000, int), rng.integers(1, 30, 60)])
    score = rng.random(len(level))
    data = pl.DataFrame({"g": level, "y": rng.random(len(level)) < score, "p": score})
    with spark.settings({"spark.sql.execution.arrow.maxRecordsPerBatch": "7"}):
        check(spark, data, "compare_groups", "y", "p", across="g", metrics=["recall", "brier"])


def test_a_deep_formula_needs_no_spark_setting_and_no_python(spark):
    def formula(cells):
        value = cells.tp / (cells.tp + cells.fp)
        for _ in range(60):
            value = (value + 1).sqrt()
        return value

    data = pl.DataFrame({"y": [0, 1, 1], "p": [0.6, 0.7, 0.1]})
    metric = fe.metrics.from_counts("golden", formula)
    result = fe.evaluate(spark.load(data)).metrics("y", "p", metrics=metric)
    assert result.collect()[0]["golden"] == pytest.approx((1 + math.sqrt(5)) / 2)
    assert "MapInArrow" not in result._jdf.queryExecution().optimizedPlan().toString()


@pytest.mark.parametrize(("ci", "adaptive"), [(None, "true"), (None, "false"), (0.9, "true")])
def test_bad_data_fails_a_result_that_is_filtered_to_nothing(spark, ci, adaptive):
    frame = spark.load(pl.DataFrame({"y": [0, None], "p": [0.1, 0.2], "g": [1, 2]}))
    result = fe.evaluate(frame).recall("y", "p", by="g", ci=ci)
    with spark.settings({"spark.sql.adaptive.enabled": adaptive}), fails_with("'y' is missing"):
        result.filter("g = 7").limit(1).count()
