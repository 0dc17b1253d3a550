"""`summarize`: the error of rounding, time and memory, and reading 10 billion rows."""

import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

import frame_eval as fe
from benchmarks.harness import at_most, print_row, print_table_head, seconds, timed, verdict

ROWS = 10_000_000
OUTCOMES = fe.outcomes("n_pos", "n_neg")
# The mean of the true logit, and the factor by which the model exaggerates it.
MODELS = {"balanced": (0, 1), "rare events": (-8, 1), "overconfident": (-1, 5)}
TOLERANCES = {"roc_auc": 5e-5, "average_precision": 1e-3, "log_loss": 1e-5}
READINGS: dict[str, Callable[[Any], Any]] = {
    "metrics with intervals": lambda s: s.metrics(OUTCOMES, "score", by="day", ci=0.95),
    "roc": lambda s: s.roc(OUTCOMES, "score", ci=0.95),
    "drift": lambda s: s.drift("score", weight=fe.counts("n"), across="day", reference=0),
    "slices": lambda s: s.slices(OUTCOMES, "score", over="day"),
    "choose_threshold": lambda s: s.choose_threshold(OUTCOMES, "score", maximize="f1"),
    "fit_calibration": lambda s: s.fit_calibration(OUTCOMES, "score"),
    "report": lambda s: s.report(OUTCOMES, "score", by="day").tables["overall"],
}


def run(only: str) -> None:
    for name, table in TABLES.items():
        if only in name:
            table()


def _rows(rows: int, model: str = "balanced") -> pl.DataFrame:
    rng, (shift, sharpness) = np.random.default_rng(0), MODELS[model]
    logit = rng.normal(shift, 1.5, rows)
    label, day = rng.random(rows) < expit(logit), rng.integers(0, 10, rows)
    return pl.DataFrame({"y": label.astype(int), "p": expit(sharpness * logit), "day": day})


def _accuracy() -> None:
    print_table_head("a million rows", "summary rows", *(f"{m} error" for m in TOLERANCES))
    for model in MODELS:
        rows = _rows(1_000_000, model)
        summary = rows.eval.summarize("y", "p")
        exact = rows.eval.metrics("y", "p", metrics=list(TOLERANCES))
        rounded = summary.eval.metrics(OUTCOMES, "score", metrics=list(TOLERANCES))
        errors = {m: abs(exact[m].item() - rounded[m].item()) for m in TOLERANCES}
        cells = (f"{e:.1e}" + " MISSED" * (e > TOLERANCES[m]) for m, e in errors.items())
        print_row(model, f"{len(summary):,}", *cells)


def _speed() -> None:
    print_table_head("10 million rows", "seconds", "group_by", "ratio", "target", "values")
    plain = timed(_prepare_summary, "group_by")
    for way in ("eager", "lazy"):
        ours = timed(_prepare_summary, way)
        ratio, values = ours.seconds / plain.seconds, verdict(ours, {"group_by": plain})
        times = seconds(ours.seconds), seconds(plain.seconds)
        print_row(way, *times, f"{ratio:.2f}x", at_most(2, ratio), values)


def _prepare_summary(way: str) -> Callable[[], Any]:
    rows, p = _rows(ROWS), pl.col("p")
    scale = 10.0 ** (2 - pl.min_horizontal(p, 1 - p).log10().floor())
    counts = {"n": pl.len(), "n_pos": pl.col("y").sum(), "n_neg": (pl.col("y") == 0).sum()}
    ways = {
        "group_by": lambda: rows.group_by(score=(p * scale).round() / scale).agg(**counts),
        "eager": lambda: rows.eval.summarize("y", "p"),
        "lazy": lambda: rows.lazy().eval.summarize("y", "p").collect(engine="streaming"),
    }
    return lambda: ways[way]().select((pl.col("score") * pl.col("n_pos")).sum() / ROWS).row(0)


def _memory() -> None:
    print_table_head("rows in Parquet", "seconds", "peak MB")
    with tempfile.TemporaryDirectory() as folder:
        _rows(ROWS).write_parquet(path := f"{folder}/rows.parquet")
        for files in (1, 4):
            ours = timed(_prepare_scan, [path] * files, cap=60)
            print_row(f"{files * ROWS:,}", seconds(ours.seconds), f"{ours.peak / 1e6:.0f}")


def _prepare_scan(paths: list[str]) -> Callable[[], Any]:
    plan = pl.scan_parquet(paths).eval.summarize("y", "p")
    return lambda: plan.collect(engine="streaming").height


def _reading() -> None:
    print_table_head("one summary", "of 10 billion rows, seconds", "of a million", "ratio")
    for name in READINGS:
        large, small = (timed(_prepare_reading, name, factor).seconds for factor in (10_000, 1))
        print_row(name, seconds(large), seconds(small), f"{large / small:.2f}x")


def _prepare_reading(name: str, factor: int) -> Callable[[], Any]:
    summary = _rows(1_000_000).eval.summarize("y", "p", by="day")
    summary = summary.with_columns(pl.col("n", "n_pos", "n_neg") * factor)
    return lambda: READINGS[name](summary.eval).height


TABLES = {"accuracy": _accuracy, "speed": _speed, "memory": _memory, "reading": _reading}
