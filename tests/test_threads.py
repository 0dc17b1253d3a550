"""No hang and no crash, whichever thread or process makes the call."""

import os
import subprocess
import sys
import threading
from unittest import mock

import polars as pl
import pytest

from frame_eval import threads

START = """
import multiprocessing, threading
import numpy as np, polars as pl, frame_eval as fe
rng = np.random.default_rng(0)
df = pl.DataFrame({"y": rng.integers(2, size=600_000), "p": rng.random(600_000).round(3)})
"""


def output_of(script):
    done = subprocess.run(
        [sys.executable, "-c", START + script],
        capture_output=True,
        text=True,
        timeout=120,
        env={**os.environ, "POLARS_MAX_THREADS": "2"},
    )
    return done.stdout + done.stderr


def test_calls_on_all_of_polars_threads_at_once():
    assert "done" in output_of("""
rows = df.lazy().with_columns(q=1 - pl.col("p"))
for _ in range(5):
    plans = [f("y", {0: "q", 1: "p"}) for f in (rows.eval.roc_auc, rows.eval.average_precision)]
    pl.collect_all(plans, engine="in-memory")
print("done")
""")


def test_a_thread_that_outlives_the_main_one():
    assert "600000" in output_of("""
def job():
    threading.main_thread().join()
    print(df.eval.roc_auc("y", "p")["n"].item())
threading.Thread(target=job).start()
""")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_works_before_the_first_call_and_is_refused_after_it():
    before, after = output_of("""
import pandas as pd
def job():
    try:
        return pd.DataFrame({"y": [0, 1], "p": [1, 2]}).eval.roc_auc("y", "p")["roc_auc"].item()
    except fe.EvalError as error:
        return str(error)
for _ in range(2):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply_async(job).get(60), flush=True)
    job()
""").splitlines()[:2]
    assert before == "1.0"
    assert "spawn" in after


FORK_AFTER = """
import warnings
warnings.simplefilter("ignore", DeprecationWarning)
def job():
    try:
        return df.eval.f1("y", "p", by=pl.col("y").cast(str)).height
    except fe.EvalError:
        return "refused"
{}
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(job).get(60))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_is_refused_after_an_expression():
    script = FORK_AFTER.format('df.head(9).select(pl.col("p").eval.roc_auc("y"))')
    assert output_of(script).strip() == "refused"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_is_refused_after_duckdb(duckdb):
    call = """
import duckdb
rows = duckdb.sql("SELECT i % 3 AS y, i % 2 AS k FROM range(9) t(i)")
fe.evaluate(rows).f1("y", prediction="k", average="macro").fetchall()
"""
    assert output_of(FORK_AFTER.format(call)).strip() == "refused"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_works_after_to_sql(duckdb):
    call = 'fe.to_sql("t", "y", {"1": "b", "0": "a"})'
    assert output_of(FORK_AFTER.format(call)).strip() == "2"


def test_each_item_is_worked_on_once():
    seen = []
    with mock.patch.object(pl, "thread_pool_size", return_value=8):
        threads.parallel(seen.append, range(20_000))
    assert sorted(seen) == list(range(20_000))


def test_an_interrupt_stops_a_helpers_nested_work():
    caller, both_at_work, done = threading.current_thread(), threading.Barrier(2, timeout=30), []

    def step(item):
        if item == 0:
            both_at_work.wait()
            threads._thread.interrupted.wait(30)
        done.append(item)

    def work(_):
        if threading.current_thread() is not caller:
            return threads.parallel(step, range(100))
        both_at_work.wait()
        raise KeyboardInterrupt

    with mock.patch.object(pl, "thread_pool_size", return_value=2):
        with pytest.raises(KeyboardInterrupt):
            threads.parallel(work, range(2))
        assert threads.parallel(abs, [-1, -2]) == [1, 2]
    assert done == [0]
