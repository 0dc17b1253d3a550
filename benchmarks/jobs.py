"""Other jobs, each against the peers that can do it."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

import frame_eval as fe
from benchmarks.contenders import Run
from benchmarks.data import Shape
from benchmarks.harness import (
    at_least,
    fastest,
    print_row,
    print_table_head,
    seconds,
    timed,
    verdict,
)

GROUPED = Shape(groups=100)


def _pandas() -> pd.DataFrame:
    return pd.DataFrame({s.name: s.to_numpy() for s in Shape(2_000_000, 1000).make()})


def pandas_auc() -> Run:
    frame = _pandas()
    return lambda: fe.evaluate(frame).roc_auc("y", "p", by="g")["roc_auc"]


def groupby_apply() -> Run:
    from sklearn.metrics import roc_auc_score

    frame = _pandas()
    return lambda: frame.groupby("g")[["y", "p"]].apply(lambda g: roc_auc_score(g["y"], g["p"]))


def small_auc() -> Run:
    frame = Shape(1000).make()
    return lambda: fe.evaluate(frame).roc_auc("y", "p")["roc_auc"][0]


def roc_auc_score() -> Run:
    from sklearn import metrics

    y, p = (values.to_numpy() for values in Shape(1000).make())
    return lambda: metrics.roc_auc_score(y, p)


def _area(curve: pl.DataFrame) -> Run:
    """A check on a whole ROC table that does not depend on which collinear points it keeps."""
    trapezoids = pl.col("fpr").diff() * (pl.col("tpr") + pl.col("tpr").shift()) / 2
    return lambda: (
        curve.sort("g", "fpr", "tpr").group_by("g").agg(trapezoids.sum()).sort("g")["fpr"]
    )


def roc_table() -> Run:
    frame = GROUPED.make()
    return lambda: _area(fe.evaluate(frame).roc("y", "p", by="g"))


def polarbearings_roc() -> Run:
    from polarbearings import roc_curve

    frame = GROUPED.make()
    return lambda: _area(roc_curve(frame, "y", "p", by="g").collect(engine="in-memory"))


def sklearn_roc() -> Run:
    from sklearn.metrics import roc_curve

    frame = GROUPED.make()

    def one(part: pl.DataFrame) -> pl.DataFrame:
        fpr, tpr, _ = roc_curve(part["y"].to_numpy(), part["p"].to_numpy(), drop_intermediate=False)
        return pl.DataFrame({"g": part["g"][0], "fpr": fpr, "tpr": tpr})

    return lambda: _area(pl.concat(map(one, frame.partition_by("g"))))


def calibration_table() -> Run:
    frame = GROUPED.make()
    return lambda: fe.evaluate(frame).calibration("y", "p", by="g")["observed"]


def polarbearings_calibration() -> Run:
    from polarbearings import calibration_curve

    frame = GROUPED.make()
    plan = calibration_curve(frame, "y", "p", n_bins=10, by="g").sort("g", "bin")
    return lambda: plan.collect()["prob_true"]


def sklearn_calibration() -> Run:
    from sklearn.calibration import calibration_curve

    frame = GROUPED.make()

    def run() -> Any:
        parts = sorted(frame.partition_by("g", as_dict=True).items())
        return np.concatenate(
            [calibration_curve(p["y"], p["p"], n_bins=10, strategy="uniform")[0] for _, p in parts]
        )

    return run


def class_scores(rows: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    y, scores = rng.integers(classes, size=rows), rng.random((rows, classes))
    scores[np.arange(rows), y] += 0.5
    return y, scores / scores.sum(axis=1, keepdims=True)


def mean_ap(rows: int = 100_000, classes: int = 100) -> Run:
    y, scores = class_scores(rows, classes)
    frame = pl.DataFrame({"y": y, "p": scores})
    return lambda: fe.evaluate(frame).mean_average_precision("y", "p", classes=range(classes))[
        0, -1
    ]


def average_precision_score() -> Run:
    from sklearn import metrics

    y, scores = class_scores(100_000, 100)
    return lambda: metrics.average_precision_score(y, scores)


def ap_interval(resamples: int = 1000) -> Run:
    frame = fe.evaluate(Shape(100_000).make())
    return lambda: frame.average_precision("y", "p", ci=0.95, resamples=resamples).row(0)[-2:]


def rapidstats_interval(sampling: Any) -> Run:
    from rapidstats import Bootstrap

    y, p = Shape(100_000).make()
    return lambda: Bootstrap(1000, sampling_method=sampling, seed=0).average_precision(y, p)[::2]


def rapidstats_poisson() -> Run:
    return rapidstats_interval("poisson")


def rapidstats_multinomial() -> Run:
    return rapidstats_interval("multinomial")


# Our call, its peers, the target as a multiple of the best peer's speed, and the tolerance.
JOBS: dict[str, tuple[Callable[[], Run], list[Callable[[], Run]], float, float]] = {
    "pandas, AUC, 2 million rows in 1,000 groups": (pandas_auc, [groupby_apply], 40, 1e-9),
    "AUC of 1,000 rows": (small_auc, [roc_auc_score], 2, 1e-9),
    "`roc` table, 100 groups": (roc_table, [sklearn_roc, polarbearings_roc], 1, 1e-9),
    "`calibration` table, 100 groups": (
        calibration_table,
        [polarbearings_calibration, sklearn_calibration],
        1,
        1e-9,
    ),
    "mAP, 100,000 rows x 100 classes": (mean_ap, [average_precision_score], 10, 1e-9),
    # Two bootstraps agree only to their Monte Carlo error.
    "AP interval, 100,000 rows, 1,000 resamples": (
        ap_interval,
        [rapidstats_poisson, rapidstats_multinomial],
        5,
        2e-3,
    ),
}


def run(only: str) -> None:
    race(name for name in JOBS if only in name)


def race(names: Iterable[str]) -> None:
    print_table_head("job", "seconds", "best peer", "its seconds", "ratio", "target", "values")
    for name in names:
        our_call, peers, target, tolerance = JOBS[name]
        ours = timed(our_call)
        best, best_seconds, tried = fastest(peers, slack=1.5)
        ratio = best_seconds / ours.seconds
        print_row(
            name,
            seconds(ours.seconds),
            best,
            seconds(best_seconds),
            f"{ratio:.1f}x",
            at_least(target, ratio),
            verdict(ours, tried, tolerance),
        )
