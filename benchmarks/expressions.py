"""One metric's expression in `group_by().agg`, beside polarbearings', on each engine."""

import polars as pl

import frame_eval as fe
from benchmarks.contenders import AUC, Run, aggregated, polarbearings
from benchmarks.data import Shape
from benchmarks.harness import agree, at_least, print_row, print_table_head, seconds, timed

METRICS = ["roc_auc", "average_precision", "log_loss", "f1"]
# The data, its metrics, and the target as a multiple of polarbearings' speed.
WORKLOADS = {
    "100 groups": (Shape(groups=100), METRICS, 1),
    "100,000 groups": (Shape(groups=100_000), METRICS, 1),
    "5 million rows, 100 groups": (Shape(5_000_000, groups=100), AUC, 2),
    "5 million rows, 20,000 groups": (Shape(5_000_000, groups=20_000), AUC, 2),
}
ENGINES = ["streaming", "in-memory"]


def frame_eval(shape: Shape, metrics: list[str], engine: str) -> Run:
    exprs = [fe.evaluate(pl.col("p")).metric(name, "y").alias(name) for name in metrics]
    return aggregated(shape, metrics, exprs, engine)


def run(only: str) -> None:
    print_table_head(
        "workload", "metric", "engine", "seconds", "polarbearings", "ratio", "target", "values"
    )
    for name, (shape, metrics, target) in WORKLOADS.items():
        for metric in metrics:
            for engine in ENGINES:
                if only in f"{name} {metric} {engine}":
                    print_row(name, metric, engine, *_race(shape, metric, engine, target))


def _race(shape: Shape, metric: str, engine: str, target: float) -> list[str]:
    ours, theirs = (
        timed(library, shape, [metric], engine) for library in (frame_eval, polarbearings)
    )
    ratio = theirs.seconds / ours.seconds
    compared = ours.values is not None and theirs.values is not None
    return [
        seconds(ours.seconds),
        seconds(theirs.seconds),
        f"{ratio:.2f}x",
        at_least(target, ratio),
        ("equal" if agree(ours.values, theirs.values) else "DIFFER")
        if compared
        else "not compared",
    ]
