"""Timing a call in a fresh process, under a time cap, with its peak memory."""

import math
import multiprocessing
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

CAP_SECONDS = 15.0
SLOWEST_PEER_SECONDS = 120.0
LEAST_RUNS = 3


@dataclass(frozen=True)
class Timing:
    """The best time, the peak bytes above the input, and the values. Capped is inf; failed, NaN."""

    seconds: float
    peak: float = math.nan
    values: Any = None
    process_peak: float = math.nan


def timed(
    prepare: Callable[..., Callable[[], Any]], *args: Any, cap: float = CAP_SECONDS
) -> Timing:
    """Time the function that `prepare(*args)` returns. Preparing is not timed."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_child, args=(theirs, prepare, args, LEAST_RUNS))
    process.start()
    theirs.close()
    try:
        ours.recv()  # prepared
        if not ours.poll(cap):
            return Timing(math.inf)
        ours.recv()  # ran once
        return ours.recv()
    except EOFError:  # it raised, and has said why on stderr
        return Timing(math.nan)
    finally:
        process.kill()
        process.join()


def fastest(
    peers: list[Callable[..., Callable[[], Any]]], *args: Any, slack: float
) -> tuple[str, float, dict[str, Timing]]:
    """The best peer's name and time, and every peer's timing.

    A peer whose first run has taken `slack` times the best so far cannot win, and is stopped.
    """
    best, best_seconds, tried = "all capped", math.inf, {}
    for peer in peers:
        theirs = timed(peer, *args, cap=min(slack * best_seconds, SLOWEST_PEER_SECONDS))
        tried[peer.__name__] = theirs
        if theirs.seconds < best_seconds:
            best, best_seconds = peer.__name__, theirs.seconds
    return best, best_seconds, tried


def _child(
    pipe: Any, prepare: Callable[..., Callable[[], Any]], args: tuple[Any, ...], least_runs: int
) -> None:
    run = prepare(*args)
    # Polars gives freed memory back late. During the call, that would hide some of its peak.
    time.sleep(1)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _status("VmRSS")
    pipe.send(None)
    times: list[float] = []
    # A slow call gets warm runs too, or its cold one would stand against our best.
    while len(times) < 50 and sum(times) < (CAP_SECONDS if len(times) < least_runs else 1.5):
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            peak = _status("VmHWM") - before
            pipe.send(None)
    pipe.send(Timing(min(times), peak, result() if callable(result) else result, peak + before))


def _status(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def agree(ours: Any, theirs: Any, tolerance: float = 1e-6) -> bool:
    """Whether the values match. Where ours is undefined, a peer may give NaN, 0, 0.5 or 1."""
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    defined = ~np.isnan(ours)
    if ours.shape != theirs.shape or not defined.any():
        return False
    stand_ins = theirs[~defined]
    is_undefined = np.isnan(stand_ins) | np.isin(stand_ins, [0, 0.5, 1])
    return bool(is_undefined.all()) and np.allclose(ours[defined], theirs[defined], 0, tolerance)


def print_table_head(*columns: str) -> None:
    print()
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def seconds(value: float) -> str:
    return "capped" if value == math.inf else f"{value:.3g}"


def at_least(target: float, ratio: float) -> str:
    return _judged(f"{target}x", ratio, ratio >= target)


def at_most(limit: float, ratio: float) -> str:
    return _judged(f"at most {limit}x", ratio, ratio <= limit)


def under(limit: float, ratio: float) -> str:
    return _judged(f"under {limit}x", ratio, ratio < limit)


def _judged(target: str, ratio: float, is_met: bool) -> str:
    """A call that failed or was capped gives no ratio, and so meets no target."""
    if not 0 < ratio < math.inf:
        return f"{target} NOT MEASURED"
    return target if is_met else f"{target} MISSED"


def verdict(ours: Timing, peers: dict[str, Timing], tolerance: float = 1e-6) -> str:
    """What to print about the values. Only peers that finished can agree or differ."""
    finished = {name: peer.values for name, peer in peers.items() if peer.values is not None}
    if ours.values is None or not finished:
        notes = ["not compared"]
    else:
        others = [name for name in finished if not agree(ours.values, finished[name], tolerance)]
        notes = [f"{name} DIFFERS" for name in others] or ["agree"]
    failures = [f"{name} fails" for name, peer in peers.items() if math.isnan(peer.seconds)]
    return ", ".join(notes + failures)
