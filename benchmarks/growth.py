"""How time and memory grow with rows, classes and resamples."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

import frame_eval as fe
from benchmarks import contenders, jobs
from benchmarks.contenders import AUC, Run
from benchmarks.data import Shape
from benchmarks.harness import print_row, print_table_head, timed

IMPORT_TIME = """
import time, pandas, polars
start = time.perf_counter()
import frame_eval
print(time.perf_counter() - start)
"""


def streamed(files: list[Path]) -> Run:
    plan = fe.evaluate(pl.scan_parquet(files)).metrics(
        "y", "p", by="g", metrics=["f1", "log_loss", "ece"]
    )
    return lambda: plan.collect(engine="streaming").height


def with_delong() -> Run:
    frame = Shape().make()
    return lambda: fe.evaluate(frame).roc_auc("y", "p", ci=0.95).height


def streaming() -> tuple[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{seed}.parquet") for seed in range(10)]
        for seed, file in enumerate(files):
            Shape(20_000_000, 100).make(seed).write_parquet(file, compression="lz4")
        small, large = (timed(streamed, files[:count], cap=120) for count in (1, 10))
    whole = f"{small.process_peak / 1e6:.0f} and {large.process_peak / 1e6:.0f} MB"
    own = f"{small.peak / 1e6:.0f} and {large.peak / 1e6:.0f} MB above the idle process"
    return f"{large.process_peak / small.process_peak:.2f}x ({whole}; {own})", "at most 1.5x"


def rows(groups: int) -> tuple[str, str]:
    small, large = (
        timed(contenders.frame_eval, Shape(n, groups), AUC).seconds for n in (10**7, 10**8)
    )
    return f"{large / small:.1f}x ({large:.2f} s)", "at most 13x"


def many_classes() -> tuple[str, str]:
    found = timed(jobs.mean_ap, 50_000, 1000)
    return f"{found.peak / 1e9:.2f} GB, in {found.seconds:.2f} s", "at most 2 GB"


def resamples() -> tuple[str, str]:
    few, many = (timed(jobs.ap_interval, count, cap=60).peak / 1e6 for count in (1000, 5000))
    return f"{few:.0f} MB, {many:.0f} MB", "no growth"


def delong() -> tuple[str, str]:
    ratio = timed(with_delong).seconds / timed(contenders.frame_eval, Shape(), AUC).seconds
    return f"{ratio:.1f}x", "at most 3x"


def importing() -> tuple[str, str]:
    with tempfile.TemporaryDirectory() as cache:  # with bytecode, as an installed package has
        settings = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        command = [sys.executable, "-c", IMPORT_TIME]
        best = min(float(subprocess.check_output(command, env=settings)) for _ in range(6))
    return f"{best * 1000:.0f} ms", "at most 50 ms"


CHECKS = {
    "peak memory from Parquet, F1 + log loss + ECE: 200 against 20 million rows": streaming,
    "AUC time, no groups: 100 against 10 million rows": lambda: rows(1),
    "AUC time, 100 groups: 100 against 10 million rows": lambda: rows(100),
    "memory above the input, mAP of 50,000 rows x 1,000 classes": many_classes,
    "memory of an AP interval, 1,000 and 5,000 resamples": resamples,
    "AUC with DeLong's interval against AUC alone": delong,
    "`import frame_eval`, after Polars and pandas": importing,
}


def run(only: str) -> None:
    print_table_head("check", "found", "target")
    for name, check in CHECKS.items():
        if only in name:
            print_row(name, *check())
