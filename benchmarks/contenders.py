"""Each library's best way to AUC, or to the five metrics, for every group.

A contender returns a function to time. That returns another, untimed, which orders the values.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

import frame_eval as fe
from benchmarks.data import Shape

AUC = ["roc_auc"]
FIVE = ["roc_auc", "average_precision", "log_loss", "brier", "f1"]
Run = Callable[[], Any]


def ordered(result: pl.DataFrame, by: list[str], metrics: list[str]) -> Run:
    return lambda: (result.sort(by) if by else result).select(metrics).to_numpy()


def frame_eval(shape: Shape, metrics: list[str]) -> Run:
    frame, weight = shape.make(), "w" if shape.weights else None
    return lambda: ordered(
        fe.evaluate(frame).metrics("y", "p", by=shape.by, weight=weight, metrics=metrics),
        shape.by,
        metrics,
    )


def aggregated(shape: Shape, metrics: list[str], exprs: list[pl.Expr], engine: Any) -> Run:
    lazy = shape.make().lazy()
    plan = lazy.group_by(shape.by).agg(exprs) if shape.by else lazy.select(exprs)
    plan = plan.unnest(pl.selectors.struct())
    return lambda: ordered(plan.collect(engine=engine), shape.by, metrics)


def polarbearings(shape: Shape, metrics: list[str], engine: str = "in-memory") -> Run:
    import polarbearings as pb

    functions = pb.roc_auc, pb.average_precision, pb.log_loss, pb.brier_score, pb.f1_score
    by_name, weight = dict(zip(FIVE, functions, strict=True)), "w" if shape.weights else None
    exprs = [by_name[name]("y", "p", weight=weight).alias(name) for name in metrics]
    return aggregated(shape, metrics, exprs, engine)


def polarbearings_streaming(shape: Shape, metrics: list[str]) -> Run:
    return polarbearings(shape, metrics, "streaming")


def polars_ds(shape: Shape, metrics: list[str]) -> Run:
    import polars_ds as pds

    exprs = [pds.query_roc_auc("y", "p").alias("roc_auc")]
    if metrics == FIVE:
        names = ["precision", "recall", "f1", "average_precision", "roc_auc"]
        exprs = [
            pds.query_binary_metrics("y", "p").struct.rename_fields(names),
            pds.query_log_loss("y", "p").alias("log_loss"),
            pds.query_l2("y", "p").alias("brier"),
        ]
    return aggregated(shape, metrics, exprs, "in-memory")


def each_group(shape: Shape, metrics: list[str], functions: list[Callable[..., float]]) -> Run:
    """For libraries that take arrays. What one lacks is done in NumPy."""
    frame = shape.make()
    by_name = dict(zip(FIVE, functions, strict=True))
    warnings.simplefilter("ignore")

    def one(part: pl.DataFrame) -> list[float]:
        y, p = part["y"].to_numpy().astype(bool), part["p"].to_numpy()
        weight = part["w"].to_numpy() if shape.weights else None
        return [by_name[name](y, p, weight) for name in metrics]

    def run() -> Run:
        parts = frame.partition_by(shape.by, as_dict=True) if shape.by else {(): frame}
        values = {key: one(part) for key, part in parts.items()}
        return lambda: [values[key] for key in sorted(values)]

    return run


def _log_loss(y: Any, p: Any, w: Any) -> Any:
    return -np.average(np.log(np.where(y, p, 1 - p)), weights=w)


def _brier(y: Any, p: Any, w: Any) -> Any:
    return np.average((p - y) ** 2, weights=w)


def _f1(y: Any, p: Any, w: Any) -> Any:
    flagged = p >= 0.5
    return 2 * np.average(y & flagged, weights=w) / np.average(flagged + y.view("u1"), weights=w)


def rapidstats(shape: Shape, metrics: list[str]) -> Run:
    from rapidstats import metrics as rs

    return each_group(shape, metrics, [rs.roc_auc, rs.average_precision, _log_loss, _brier, _f1])


def scors(shape: Shape, metrics: list[str]) -> Run:
    import scors as sc

    functions = [
        lambda y, p, w: sc.roc_auc(y, p, weights=w),
        lambda y, p, w: sc.average_precision(y, p, weights=w),
    ]
    return each_group(shape, metrics, [*functions, _log_loss, _brier, _f1])


def scikit_learn(shape: Shape, metrics: list[str]) -> Run:
    from sklearn import metrics as sk

    functions = [
        lambda y, p, w: sk.roc_auc_score(y, p, sample_weight=w),
        lambda y, p, w: sk.average_precision_score(y, p, sample_weight=w),
        lambda y, p, w: sk.log_loss(y, p, sample_weight=w, labels=[False, True]),
        lambda y, p, w: sk.brier_score_loss(y, p, sample_weight=w),
        lambda y, p, w: sk.f1_score(y, p >= 0.5, sample_weight=w),
    ]
    return each_group(shape, metrics, functions)


PEERS = [polarbearings, polarbearings_streaming, polars_ds, rapidstats, scors, scikit_learn]
# These have only some of the five, and the rest is written here in NumPy.
LACK_LOSSES = [scors, rapidstats]


def can_do(peer: Any, shape: Shape) -> bool:
    if peer is polars_ds:
        return not shape.weights
    # A Python call for each of a million groups would only wait for the cap.
    return shape.groups < 1_000_000 or peer in (polarbearings, polarbearings_streaming)
