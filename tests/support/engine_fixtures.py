"""A connection to each engine, shared by all the tests."""

import os
import shutil
import sys
import warnings
from functools import partial

import pytest
from databases import DuckDB, Postgres, Spark, on_expressions, on_frame, on_relation, on_table
from frames import KINDS, call, columns_of


def installed(module, extra):
    reason = f'{module} is not installed: pip install "{extra}"'
    return pytest.importorskip(module, reason=reason)


@pytest.fixture(scope="session")
def duckdb(tmp_path_factory):
    installed("sqlglot", "frame_eval[duckdb]")
    with installed("duckdb", "frame_eval[duckdb]").connect(config={"threads": 2}) as connection:
        yield DuckDB(connection, tmp_path_factory.mktemp("duckdb"))


SPARK_SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.connect.grpc.binding.address": "127.0.0.1",
    "spark.connect.grpc.binding.port": "0",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
    "spark.sql.shuffle.partitions": "2",
    # Short queries would spend their time compiling.
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    # Spark describes and keeps each plan for its UI, even with the UI off.
    "spark.sql.ui.explainMode": "simple",
    "spark.sql.ui.retainedExecutions": "5",
    # Most of the time goes on planning, so leave the JVM's optimizing compiler on.
    "spark.driver.extraJavaOptions": "-XX:+UseSerialGC -Xms1g",
}


def require_spark():
    installed("sqlglot", "frame_eval[spark]")
    with warnings.catch_warnings(action="ignore"):  # PySpark's own, about pandas
        sql = installed("pyspark.sql", "frame_eval[spark]")
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        pytest.skip("Spark needs Java 17 or later")
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    return sql


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    sql, folder = require_spark(), tmp_path_factory.mktemp("spark")
    settings = SPARK_SETTINGS | {"spark.sql.warehouse.dir": str(folder / "warehouse")}
    session = sql.SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    yield Spark(session, folder)
    session.stop()


@pytest.fixture(scope="session")
def postgres():
    installed("sqlglot", "frame_eval[sql]")
    psycopg = installed("psycopg", "psycopg[binary]")
    if not (address := os.environ.get("FRAME_EVAL_POSTGRES")):
        pytest.skip("FRAME_EVAL_POSTGRES holds no connection string for a PostgreSQL server")
    with psycopg.connect(address, autocommit=True) as connection:
        yield Postgres(connection, None)


@pytest.fixture(params=["duckdb", "spark"])
def engine(request):
    """Each engine whose frames `fe.evaluate` takes."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["duckdb", "postgres", "spark"])
def database(request):
    """Each engine that `fe.to_sql` writes for."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=[*KINDS, "expressions", "duckdb", "spark", "duckdb-sql", "postgres-sql"])
def way(request):
    """The name of each way to compute a metric."""
    return request.param


@pytest.fixture
def measure(way, request):
    """`metrics` in that way, as a dict of lists. Give it the metrics as a mapping."""
    if way in KINDS:
        return partial(on_frame, way)
    if way == "expressions":
        return on_expressions
    connection = request.getfixturevalue(way.removesuffix("-sql"))
    return partial(on_table if way.endswith("-sql") else on_relation, connection)


@pytest.fixture(params=[*KINDS, "duckdb", "spark"])
def ask(request):
    """Calls any method, on each kind of frame that has methods. Gives a dict of lists."""
    if request.param in KINDS:
        return lambda data, *args, **options: call(data, request.param, *args, **options)
    engine = request.getfixturevalue(request.param)
    return lambda *args, **options: columns_of(engine.call(*args, **options))
