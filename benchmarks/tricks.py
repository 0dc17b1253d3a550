"""What each trick for speed gains: a row that it moves, timed with it and without it by turns."""

import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.contenders import AUC, FIVE, Run, frame_eval
from benchmarks.data import Shape
from benchmarks.harness import agree, print_row, print_table_head, seconds
from benchmarks.jobs import small_auc
from benchmarks.summaries import WORKLOADS
from frame_eval.engines.local import batch, codes
from frame_eval.engines.local.compiler import scans
from frame_eval.engines.local.sort import keys, packing, parts
from frame_eval.hosts import cache

TURNS = 15


def _summary(workload: str, metrics: list[str]) -> tuple[str, Callable[[], Run]]:
    name = f"{workload}, {'AUC' if metrics == AUC else 'five'}"
    return name, partial(frame_eval, WORKLOADS[workload][0], metrics)


def _sorted_text_key() -> Run:
    frame = Shape(groups=100_000, keys="text").make().sort("g")
    return lambda: frame.eval.roc_auc("y", "p", by="g")["roc_auc"]


def _always(value: Any) -> Callable[..., Any]:
    return lambda *_, **__: value


class _Forgetful(OrderedDict):
    def get(self, _: object) -> None:
        return None


# Each trick's row, and the replacement that turns it off.
TRICKS: dict[str, tuple[tuple[str, Callable[[], Run]], tuple[Any, str, Any]]] = {
    "The fastest sort, not always Polars'": (
        _summary("no groups", AUC),
        (keys, "_fastest_sort", _always(keys._by_polars)),
    ),
    "The label shares the score's key": (
        _summary("100 groups", AUC),
        (packing, "_extremes", _always((-1e300, 1.0, False))),
    ),
    "So does that of a signed score": (
        _summary("100 groups, logits", AUC),
        (packing, "_exact_shrink", _always(0)),
    ),
    "Groups are dealt into buckets": (
        _summary("100 groups", AUC),
        (parts, "_bucket_bounds", lambda cases: np.array([0, cases.groups.count])),
    ),
    "Repeated scores are counted": (
        _summary("100 groups, 1,000 distinct scores", AUC),
        (parts, "frequent_values", _always(None)),
    ),
    "Text keys are guessed from a sample": (
        _summary("100 groups, text key", AUC),
        (codes, "frequent_values", _always(None)),
    ),
    "Runs of a key are numbered once": (
        ("100,000 groups, sorted text key, AUC", _sorted_text_key),
        (codes, "_comes_in_runs", _always(False)),
    ),
    "Scores with no positive are skipped": (
        _summary("100 groups", AUC),
        (scans, "_skips_negatives", _always(False)),
    ),
    "Long groups are summed one by one": (
        _summary("100 groups", FIVE),
        (batch, "_LONG_SEGMENTS_A_CHUNK", -1),
    ),
    "One large group is computed in pieces": (
        _summary("no groups", FIVE),
        (batch.Batch, "chunks", lambda cases, **_: [cases]),
    ),
    "A repeated call reuses its program": (
        ("AUC of 1,000 rows", small_auc),
        (cache, "_entries", _Forgetful()),
    ),
}


def run(only: str) -> None:
    print_table_head("trick", "row", "seconds", "without it", "gain", "values")
    for name, ((row, prepare), replacement) in TRICKS.items():
        if only not in name:
            continue
        call, times, values = prepare(), ([], []), [None, None]
        for is_off in [False, True] * TURNS:
            with patch.object(*replacement) if is_off else nullcontext():
                if replacement[0] is scans:  # a trick of the compiler shows only in a new program
                    cache._entries.clear()
                start = time.perf_counter()
                found = call()
                times[is_off].append(time.perf_counter() - start)
            values[is_off] = found() if callable(found) else found
        # A neighbour on the machine slows both calls of a turn alike.
        (on, off), gain = np.median(times, axis=1), np.median(np.divide(times[1], times[0]))
        same = "agree" if agree(*values, 1e-12) else "DIFFER"
        print_row(name, row, seconds(on), seconds(off), f"{gain:.2f}x", same)
