"""Polars' threads do not survive a fork, and a child that waits for them waits for ever."""

import os

from frame_eval.errors import EvalError

_started_in: int | None = None


def claim_threads() -> None:
    """Call before computing with Polars. Refuses in a fork of a process that has computed."""
    global _started_in
    _started_in = _started_in or os.getpid()
    if _started_in != os.getpid():
        raise EvalError(
            "This process was forked from one that had already used frame_eval, and Polars' threads"
            ' do not survive a fork. Start workers with multiprocessing.get_context("spawn").'
        )
