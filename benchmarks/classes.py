"""The report, the metrics of whole examples and weighted kappa, against scikit-learn."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

import frame_eval as fe
from benchmarks.harness import print_row, print_table_head, seconds, timed, verdict

ROWS, GRADES, TAGS = 500_000, 6, 20
JOBS = ["classification_report", "quadratic_kappa", "hamming_loss", "exact_match", "samples F1"]


def make(job: str) -> tuple[Any, Any]:
    """The labels and the predictions, as arrays."""
    rng = np.random.default_rng(0)
    if job in JOBS[:2]:
        truth = rng.integers(GRADES, size=ROWS)
        return truth, (truth + rng.integers(-1, 2, ROWS)).clip(0, GRADES - 1)
    truth = rng.random((ROWS, TAGS)) < 0.2
    return truth, truth ^ (rng.random(truth.shape) < 0.05)


def ours(job: str) -> Callable[[], Any]:
    truth, guess = make(job)
    if truth.ndim == 1:
        frame = fe.evaluate(pl.DataFrame({"y": truth, "guess": guess}))
        if job == "classification_report":
            return lambda: frame.classification_report("y", prediction="guess")["f1"][:GRADES]
        return lambda: frame.metrics("y", prediction="guess", metrics=job)[0, -1]
    label, prediction = ({k: f"{side}{k}" for k in range(TAGS)} for side in "yg")
    names = [*label.values(), *prediction.values()]
    frame = fe.evaluate(pl.DataFrame(dict(zip(names, np.c_[truth, guess].T.copy(), strict=True))))
    metric = "f1" if job == "samples F1" else job
    return lambda: frame.metrics(label, prediction=prediction, metrics=metric, average="samples")[
        0, -1
    ]


def theirs(job: str) -> Callable[[], Any]:
    from sklearn import metrics as sk

    pair = make(job)

    def report() -> list[float]:
        found = sk.classification_report(*pair, output_dict=True)
        return [found[str(k)]["f1-score"] for k in range(GRADES)]

    return {
        "classification_report": report,
        "quadratic_kappa": lambda: sk.cohen_kappa_score(*pair, weights="quadratic"),
        "hamming_loss": lambda: sk.hamming_loss(*pair),
        "exact_match": lambda: sk.accuracy_score(*pair),
        "samples F1": lambda: sk.f1_score(*pair, average="samples", zero_division=np.nan),
    }[job]


def run(only: str) -> None:
    print_table_head("job", "seconds", "scikit-learn's", "theirs over ours", "values")
    for job in (job for job in JOBS if only in job):
        own, peer = timed(ours, job), timed(theirs, job)
        print_row(
            job, seconds(own.seconds), seconds(peer.seconds), f"{peer.seconds / own.seconds:.1f}x",
            verdict(own, {"scikit-learn": peer}),
        )  # fmt: skip
