"""One metric's expression in `group_by().agg`, beside polarbearings', on each engine."""

import polars as pl

import frame_eval as fe
from benchmarks.contenders import Run, aggregated, polarbearings
from benchmarks.data import Shape
from benchmarks.harness import agree, at_least, print_row, print_table_head, seconds, timed

WORKLOADS = {"100 groups": Shape(groups=100), "100,000 groups": Shape(groups=100_000)}
METRICS = ["roc_auc", "average_precision", "log_loss", "f1"]
ENGINES = ["streaming", "in-memory"]


def frame_eval(shape: Shape, metrics: list[str], engine: str) -> Run:
    exprs = [fe.evaluate(pl.col("p")).metric(name, "y").alias(name) for name in metrics]
    return aggregated(shape, metrics, exprs, engine)


def run(only: str) -> None:
    print_table_head(
        "workload", "metric", "engine", "seconds", "polarbearings", "ratio", "target", "values"
    )
    for name, shape in WORKLOADS.items():
        for metric in METRICS:
            for engine in ENGINES:
                if only in f"{name} {metric} {engine}":
                    print_row(name, metric, engine, *_race(shape, metric, engine))


def _race(shape: Shape, metric: str, engine: str) -> list[str]:
    ours, theirs = (
        timed(library, shape, [metric], engine) for library in (frame_eval, polarbearings)
    )
    ratio = theirs.seconds / ours.seconds
    compared = ours.values is not None and theirs.values is not None
    return [
        seconds(ours.seconds),
        seconds(theirs.seconds),
        f"{ratio:.2f}x",
        at_least(1, ratio),
        ("equal" if agree(ours.values, theirs.values) else "DIFFER")
        if compared
        else "not compared",
    ]
