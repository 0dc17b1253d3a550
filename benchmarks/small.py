"""AUC of a few thousand rows, where the time is the fixed cost of a call.

The contenders take turns in one process, so that noise falls on them alike, and a time is the
median of many calls. A call runs from the frame to the result, so a peer builds its expression.
"""

import os
import random
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl

import frame_eval as fe
from benchmarks.contenders import AUC, Run, ordered
from benchmarks.data import Shape
from benchmarks.harness import Timing, at_least, at_most, print_row, print_table_head, verdict

REPEATS = 300
WARM_UP = 10
MOST_FILES = MOST_DEPTH = 25
PACKAGE = str(Path(fe.__file__).parent) + os.sep


def frame_eval(frame: Any, label: str, score: str, by: list[str]) -> Any:
    return frame.eval.roc_auc(label, score, by=by or None)


def polarbearings(frame: pl.DataFrame, label: str, score: str, by: list[str]) -> pl.DataFrame:
    import polarbearings as pb

    return _aggregated(frame, pb.roc_auc(label, score), by)


def polars_ds(frame: pl.DataFrame, label: str, score: str, by: list[str]) -> pl.DataFrame:
    import polars_ds as pds

    return _aggregated(frame, pds.query_roc_auc(label, score), by)


def scikit_learn(frame: pd.DataFrame, label: str, score: str, by: list[str]) -> float:
    from sklearn.metrics import roc_auc_score

    return roc_auc_score(frame[label], frame[score])


def on_arrays(columns: dict[str, Any], label: str, score: str, by: list[str]) -> float:
    return fe.score("roc_auc", columns[label], columns[score])


def _aggregated(frame: pl.DataFrame, auc: pl.Expr, by: list[str]) -> pl.DataFrame:
    return frame.group_by(by).agg(roc_auc=auc) if by else frame.select(roc_auc=auc)


# The data, whether it is in pandas, and the target as a multiple of the best peer's speed.
WORKLOADS = {
    "1,000 rows": (Shape(rows=1000), False, 1),
    "1,000 rows, 10 groups": (Shape(rows=1000, groups=10), False, 1),
    "10,000 rows": (Shape(rows=10_000), False, 1),
    "10,000 rows, 10 groups": (Shape(rows=10_000, groups=10), False, 1),
    "1,000 rows, pandas": (Shape(rows=1000), True, 3),
}
ARRAYS = "1,000 rows, `fe.score` on arrays"
FOOTPRINT = "a repeated `roc_auc(by=)`"


def run(only: str) -> None:
    print_table_head(
        "workload", "ms", "uncached ms", "best peer", "its ms", "ratio", "target", "values"
    )
    for name, workload in WORKLOADS.items():
        if only in name:
            print_row(name, *_race(*workload))
    if only in ARRAYS:
        columns = {column.name: column.to_numpy() for column in Shape(rows=1000).make()}
        turns = [(columns, "y", "p", [])] * (WARM_UP + REPEATS)
        timings = _interleaved(
            {"ours": (on_arrays, turns), "scikit_learn": (scikit_learn, turns)}, []
        )
        ours, theirs = timings.pop("ours"), timings["scikit_learn"].seconds
        times = f"{ours.seconds * 1000:.3g}", "", "scikit_learn", f"{theirs * 1000:.3g}"
        ratio = theirs / ours.seconds
        print_row(ARRAYS, *times, f"{ratio:.2f}x", at_least(4, ratio), verdict(ours, timings, 1e-9))
    if only in FOOTPRINT:
        frame = Shape(rows=1000, groups=10).make()
        files, depth = footprint(lambda: frame.eval.roc_auc("y", "p", by="g"))
        print_table_head("call", "files entered", "target", "depth", "target")
        targets = at_most(MOST_FILES, files), at_most(MOST_DEPTH, depth)
        files_target, depth_target = (target.replace("x", "") for target in targets)
        print_row(FOOTPRINT, files, files_target, depth, depth_target)


def _race(shape: Shape, is_pandas: bool, target: float) -> list[str]:
    def made(label: str, score: str) -> tuple[Any, str, str, list[str]]:
        frame = data.rename({"y": label, "p": score})
        if is_pandas:
            return pd.DataFrame({s.name: s.to_numpy() for s in frame}), label, score, shape.by
        return frame, label, score, shape.by

    data, turns = shape.make(), range(WARM_UP + REPEATS)
    same = [made("y", "p")] * len(turns)
    # No cache has seen these names, in this workload or another, so each call is planned afresh.
    renamed = [made(f"y {shape} {is_pandas} {turn}", f"p {turn}") for turn in turns]
    peers = [scikit_learn] if is_pandas else [polarbearings, polars_ds]
    contenders = {call.__name__: (call, same) for call in [frame_eval, *peers]}
    timings = _interleaved(contenders | {"uncached": (frame_eval, renamed)}, shape.by)
    ours, uncached = timings.pop("frame_eval"), timings.pop("uncached")
    best = min(timings, key=lambda name: timings[name].seconds)
    ratio = timings[best].seconds / ours.seconds
    return [
        f"{ours.seconds * 1000:.3g}",
        f"{uncached.seconds * 1000:.3g}",
        best,
        f"{timings[best].seconds * 1000:.3g}",
        f"{ratio:.2f}x",
        at_least(target, ratio),
        verdict(ours, timings | {"uncached": uncached}, 1e-9),
    ]


def _interleaved(
    contenders: dict[str, tuple[Callable[..., Any], list[Any]]], by: list[str]
) -> dict[str, Timing]:
    """Each contender is a function, and its arguments for every turn."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    results, order = {}, list(contenders)
    for turn in range(WARM_UP + REPEATS):
        # A call is slowed by what the one before it left in the processor's cache.
        random.Random(turn).shuffle(order)
        for name in order:
            call, arguments = contenders[name]
            start = time.perf_counter()
            results[name] = call(*arguments[turn])
            times[name].append(time.perf_counter() - start)
    return {
        name: Timing(statistics.median(times[name][WARM_UP:]), values=_values(results[name], by))
        for name in contenders
    }


def _values(result: Any, by: list[str]) -> Any:
    if isinstance(result, pl.DataFrame):
        return ordered(result, by, AUC)()
    return result[AUC].to_numpy() if isinstance(result, pd.DataFrame) else [[result]]


def footprint(call: Run) -> tuple[int, int]:
    """How many of the package's files a second call enters, and its most frames on the stack."""
    files, depths = set(), [0]

    def note(frame: Any, event: str, _: Any) -> None:
        if event == "call" and frame.f_code.co_filename.startswith(PACKAGE):
            files.add(frame.f_code.co_filename)
            stack = traceback.walk_stack(frame)
            depths.append(sum(f.f_code.co_filename.startswith(PACKAGE) for f, _ in stack))

    call()
    sys.setprofile(note)
    try:
        call()
    finally:
        sys.setprofile(None)
    return len(files), max(depths)
