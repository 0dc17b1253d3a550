"""What `fe.logits` costs beside the same model's probabilities, in time and in memory."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

import frame_eval as fe
from benchmarks.harness import at_most, print_row, print_table_head, seconds, timed, verdict

ROWS, CLASSES = 100_000, 100
MOST_TIME, MOST_COPIES = 2, 1
WORKLOADS = {
    "accuracy": ["accuracy"],
    "log loss": ["log_loss"],
    "log loss and ECE": ["log_loss", "ece"],
    "Brier": ["brier"],
    "mAP": ["average_precision"],
    "the default metrics": None,
}


def run(only: str) -> None:
    print_table_head(
        "metrics", "logits, seconds", "probabilities", "ratio", "target",
        "extra Float64 copies", "target", "values",
    )  # fmt: skip
    for name, metrics in WORKLOADS.items():
        if only not in name:
            continue
        ours, plain = (timed(_prepare, metrics, as_logits) for as_logits in (True, False))
        ratio, copies = (
            ours.seconds / plain.seconds,
            (ours.peak - plain.peak) / (8 * ROWS * CLASSES),
        )
        print_row(
            name,
            seconds(ours.seconds),
            seconds(plain.seconds),
            f"{ratio:.2f}x",
            at_most(MOST_TIME, ratio),
            f"{copies:.2f}",
            f"{MOST_COPIES}" + ("" if copies <= MOST_COPIES else " MISSED"),
            verdict(ours, {"SciPy's softmax": plain}, 1e-5),
        )


def _prepare(metrics: list[str] | None, as_logits: bool) -> Callable[[], Any]:
    """Both frames hold Float32, as a network gives it."""
    from scipy.special import softmax

    rng = np.random.default_rng(0)
    label = rng.integers(0, CLASSES, ROWS)
    scores = rng.standard_normal((ROWS, CLASSES), np.float32)
    scores[np.arange(ROWS), label] += 3
    frame = pl.DataFrame({"y": label, "s": scores if as_logits else softmax(scores, axis=1)})
    score = fe.logits("s") if as_logits else "s"
    return lambda: frame.eval.metrics("y", score, classes=range(CLASSES), metrics=metrics).row(0)
