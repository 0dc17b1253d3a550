"""How time and memory grow with rows, classes and resamples."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

import frame_eval as fe
from benchmarks import contenders, jobs
from benchmarks.contenders import AUC, Run
from benchmarks.data import Shape
from benchmarks.harness import print_row, print_table_head, timed

MODELS = [f"model_{m}" for m in range(12)]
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


def streamed_models(files: list[Path]) -> Run:
    plan = fe.evaluate(pl.scan_parquet(files)).ece("y", MODELS, by="g")
    return lambda: plan.collect(engine="streaming").height


def many_models(seed: int) -> pl.DataFrame:
    frame, rng = Shape(2_000_000, 100).make(seed), np.random.default_rng(seed)
    return frame.with_columns(**{name: rng.random(frame.height) for name in MODELS})


def cube_of_f1() -> Run:
    frame, rng = Shape(1_000_000).make(), np.random.default_rng(1)
    keys = {f"key_{k}": rng.integers(2, size=frame.height) for k in range(8)}
    frame = frame.with_columns(**keys)
    return lambda: fe.evaluate(frame).f1("y", "p", by=fe.cube(*keys)).height


def cube() -> tuple[str, str]:
    return f"{timed(cube_of_f1, cap=60).peak / 1e9:.2f} GB", "under 0.5 GB"


def streaming(
    call: Callable[[list[Path]], Run], make: Callable[[int], pl.DataFrame]
) -> tuple[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{seed}.parquet") for seed in range(10)]
        for seed, file in enumerate(files):
            make(seed).write_parquet(file, compression="lz4")
        small, large = (timed(call, files[:count], cap=120) for count in (1, 10))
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
    "peak memory from Parquet, F1 + log loss + ECE: 200 against 20 million rows": lambda: streaming(
        streamed, Shape(20_000_000, 100).make
    ),
    "peak memory from Parquet, ECE of 12 models: 20 against 2 million rows": lambda: streaming(
        streamed_models, many_models
    ),
    "memory above the input, F1 of a million rows in a cube of 8 two-valued keys": cube,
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
