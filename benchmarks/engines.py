"""Exact AUC and AP inside DuckDB and Spark, from Parquet; and Spark's fixed cost on few rows."""

import math
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import polars as pl
from polars.testing import assert_frame_equal

import frame_eval as fe
from benchmarks.data import Shape
from benchmarks.harness import agree, at_most, print_row, print_table_head, seconds

METRICS = ["roc_auc", "average_precision"]
ROWS_PER_FILE = 5_000_000
MEMORY = {"spark.driver.memory": "6g", "spark.executor.memory": "2g"}
FLIGHTS = str(Path(__file__).parents[1] / "examples" / "flights.parquet")
MODELS = ["p_schedule", "p_weather"]
# Each call, and the most that it may take as a multiple of the first.
INTERVALS: dict[str, tuple[Callable[[Any], Any], float | None]] = {
    "`metrics`": (lambda e: e.metrics("late", "p_weather"), None),
    "`metrics(ci=0.95)`": (lambda e: e.metrics("late", "p_weather", ci=0.95), 3),
    "`compare`": (lambda e: e.compare("late", MODELS), 8),
    "`compare_groups`": (lambda e: e.compare_groups("late", "p_weather", across="origin"), 6),
}


def run(only: str) -> None:
    """`only` picks the cases whose names hold it: "duckdb", "spark" or "cluster" for large
    tables, and "intervals" or "outputs" for Spark on the flights.
    """
    for name, measure in {"intervals": _intervals, "outputs": _outputs}.items():
        if only in name:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                pool.submit(_on_flights, measure).result()
    cases = {
        "duckdb": (_duckdb, 200_000_000, 100),
        "spark": (_spark, 20_000_000, 1),
        "cluster": (_cluster, 2_000_000, 1),
    }
    if any(only in name for name in cases):
        print_table_head("engine", "rows", "groups", "call", "seconds", "notes")
    for name, (measure, rows, groups) in cases.items():
        if only not in name:
            continue
        with tempfile.TemporaryDirectory() as folder:
            data = Path(folder, "data")
            expected = _write(data, rows, groups)
            # A fresh process has a peak memory, and a JVM, of its own.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                engine, found = pool.submit(measure, data).result()
        for call, elapsed, values, notes in found:
            if elapsed < math.inf:  # a stopped call has no values
                wanted = expected[:, : len(values[0])]
                assert agree(wanted, values, 1e-9), f"{call} on {engine} differs from Polars"
            print_row(engine, f"{rows:,}", groups, call, seconds(elapsed), notes)


def _write(data: Path, rows: int, groups: int) -> Any:
    """Write the predictions, and return their metrics on Polars."""
    data.mkdir()
    shape = Shape(min(rows, ROWS_PER_FILE), groups)
    for seed in range(rows // shape.rows):
        shape.make(seed).write_parquet(data / f"{seed}.parquet", compression="snappy")
    result = fe.evaluate(pl.scan_parquet(data)).metrics("y", "p", metrics=METRICS, by=shape.by)
    return result.select(METRICS).collect().to_numpy()


def _timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    values = call()
    return time.perf_counter() - start, values


def _duckdb(data: Path) -> tuple[str, list[Any]]:
    import duckdb

    settings = {"memory_limit": "2GB", "temp_directory": str(data.with_name("spill"))}
    database = duckdb.connect(config=settings)
    database.execute("SET enable_progress_bar = false")
    rows = database.read_parquet(f"{data}/*.parquet")
    result = fe.evaluate(rows).metrics("y", "p", metrics=METRICS, by="g")
    elapsed, values = _timed(result.select(*METRICS).fetchall)
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    notes = f"the process peaks at {peak / 1e9:.1f} GB"
    return "DuckDB, 2 GB limit", [("AUC and AP", elapsed, values, notes)]


def _session(master: str, data: Path, memory: Mapping[str, str] = MEMORY) -> Any:
    from pyspark.sql import SparkSession

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        **memory,
        "spark.local.dir": str(data.with_name("spill")),
        "spark.log.level": "ERROR",
        "spark.sql.warehouse.dir": str(data.with_name("warehouse")),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    return SparkSession.builder.master(master).config(map=settings).getOrCreate()


def _ours(session: Any, frame: Any) -> tuple[Any, ...]:
    def call() -> list[Any]:
        result = fe.evaluate(frame).metrics("y", "p", metrics=METRICS)
        return list(map(tuple, result.select(METRICS).collect()))

    session.sparkContext.setJobGroup("ours", "AUC and AP")
    elapsed, values = _timed(call)
    return "AUC and AP", elapsed, values, _spread(session.sparkContext)


def _spread(context: Any) -> str:
    """The sizes of the tasks that read a shuffle."""
    context._jsc.sc().listenerBus().waitUntilEmpty()
    tracker, store = context.statusTracker(), context._jsc.sc().statusStore()
    jobs = map(tracker.getJobInfo, tracker.getJobIdsForGroup("ours"))
    stages = [store.taskList(stage, 0, 10_000) for job in jobs for stage in job.stageIds]
    tasks = [tasks.apply(k) for tasks in stages for k in range(tasks.size())]
    read = [task.taskMetrics().get().shuffleReadMetrics().recordsRead() for task in tasks]
    executors = len({task.executorId() for task in tasks})
    return f"{executors} executor(s); the largest task reads {max(read):,} shuffled rows"


def _spark(data: Path) -> tuple[str, list[Any]]:
    from pyspark.ml.evaluation import BinaryClassificationEvaluator

    with _session("local[2]", data) as session:
        evaluator = BinaryClassificationEvaluator(rawPredictionCol="p", labelCol="y", numBins=0)
        frame = session.read.parquet(str(data))
        few = frame.limit(10_000)  # warms the JVM for both
        evaluator.evaluate(few)
        fe.evaluate(few).metrics("y", "p", metrics=METRICS).collect()
        ours = _ours(session, frame)
        cap = 2 * ours[1]  # by then it has lost
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(_timed, lambda: evaluator.evaluate(frame))
            if wait([running], cap).done:
                elapsed, auc = running.result()
                values, notes = [[auc]], "AUC only"
            else:
                session.sparkContext.cancelAllJobs()
                elapsed, values, notes = math.inf, [[]], f"AUC only; stopped after {cap:.0f} s"
    theirs = "`BinaryClassificationEvaluator(numBins=0)`", elapsed, values, notes
    return "Spark `local[2]`", [ours, theirs]


def _cluster(data: Path) -> tuple[str, list[Any]]:
    import pyspark

    # The workers write under Spark's home, so they get one of their own.
    home = data.with_name("home")
    home.mkdir()
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(Path(pyspark.__path__[0], name))
    os.environ |= {"SPARK_HOME": str(home), "SPARK_SCALA_VERSION": "2.13"}
    with _session("local-cluster[2,1,2048]", data) as session:
        ours = _ours(session, session.read.parquet(str(data)))
    return "Spark `local-cluster`", [ours]


def _on_flights(measure: Callable[[Any, Any], None]) -> None:
    """With Spark's default memory and SQL settings."""
    with (
        tempfile.TemporaryDirectory() as folder,
        _session("local[2]", Path(folder, "data"), {}) as s,
    ):
        measure(fe.evaluate(s.read.parquet(FLIGHTS)), fe.evaluate(pl.read_parquet(FLIGHTS)))


def _intervals(spark: Any, local: Any) -> None:
    """Every call runs once to warm the JVM, and is then timed."""
    for call, _ in INTERVALS.values():
        call(spark).collect()
    print_table_head("on Spark, 40,000 flights", "seconds", "times `metrics`", "target")
    first = None
    for name, (call, most) in INTERVALS.items():
        elapsed, rows = _timed(lambda call=call: call(spark).collect())
        expected = call(local)
        _assert_same(pl.DataFrame(list(map(tuple, rows)), expected.schema, orient="row"), expected)
        first = first or elapsed
        ratio = elapsed / first
        print_row(name, seconds(elapsed), f"{ratio:.1f}x", at_most(most, ratio) if most else "")


def _outputs(spark: Any, local: Any) -> None:
    """Each is run once, after one query has warmed the JVM."""
    spark.metrics("late", "p_weather", ci=0.95).collect()
    print_table_head("on Spark, 40,000 flights", "seconds")

    def gate(frame: Any) -> Any:
        return frame.gate("late", MODELS, margin={"roc_auc": 0.01}, by="origin").table

    elapsed, table = _timed(lambda: gate(spark))
    _assert_same(table, gate(local))
    print_row("`gate` on AUC, by airport", seconds(elapsed))
    print_row("`plot.roc`", seconds(_timed(lambda: spark.plot.roc("late", MODELS).to_dict())[0]))
    elapsed, tables = _timed(lambda: spark.report("late", "p_weather").tables)
    _assert_same(tables["overall"], local.report("late", "p_weather").tables["overall"])
    print_row("`report`", seconds(elapsed))


def _assert_same(found: pl.DataFrame, expected: pl.DataFrame) -> None:
    assert_frame_equal(found, expected, rel_tol=1e-9, abs_tol=1e-9)
