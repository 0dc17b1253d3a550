"""What intervals and tests cost, as a multiple of the time of the values alone."""

import numpy as np
import polars as pl

import frame_eval as fe
from benchmarks.contenders import FIVE, Run
from benchmarks.data import Shape
from benchmarks.harness import at_most, print_row, print_table_head, seconds, timed

ROWS = 1_000_000
# Each call's method and options, and its limit.
CALLS = {
    "`ci=0.95`": ("metrics", {"ci": 0.95}, 5),
    "`ci=0.95`, 10,000 clusters": ("metrics", {"ci": 0.95, "cluster": "user"}, 12),
    "`compare`": ("compare", {}, 20),
}


def five_metrics(method: str, options: dict[str, object], rows: int = ROWS) -> Run:
    rng = np.random.default_rng(1)
    frame = Shape(rows, groups=100).make()
    frame = frame.with_columns(
        user=rng.integers(10_000, size=rows), q=pl.col("p") * rng.uniform(0.8, 1, rows)
    )
    call, score = getattr(fe.evaluate(frame), method), ["p", "q"] if method == "compare" else "p"
    return lambda: call("y", score, by="g", metrics=FIVE, **options).null_count().row(0)


def run(only: str) -> None:
    print_table_head(
        "five metrics, a million rows in 100 groups",
        "seconds",
        "times the values",
        "limit",
        "bytes a row",
        "at 4 million rows",
    )
    values = timed(five_metrics, "metrics", {})
    print_row("the values", seconds(values.seconds), "1", "", f"{values.peak / ROWS:.0f}", "")
    for name, (method, options, limit) in CALLS.items():
        if only in name:
            found, larger = (timed(five_metrics, method, options, n) for n in (ROWS, 4 * ROWS))
            assert not any(found.values), "every group must have its interval"
            ratio = found.seconds / values.seconds
            print_row(
                name,
                seconds(found.seconds),
                f"{ratio:.1f}",
                at_most(limit, ratio),
                f"{found.peak / ROWS:.0f}",
                f"{larger.peak / ROWS / 4:.0f}",
            )
