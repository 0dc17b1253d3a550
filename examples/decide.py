"""From two flight-delay models to a decision: compare, set thresholds, and check them later."""

from pathlib import Path

import polars as pl

import frame_eval  # noqa: F401  (registers .eval)

pl.Config(
    float_precision=3,
    tbl_cols=14,
    tbl_width_chars=160,
    fmt_str_lengths=50,
    tbl_formatting="ASCII_MARKDOWN",
)
flights = pl.read_parquet(Path(__file__).with_name("flights.parquet"))
summer, autumn = (flights.filter(pl.col("date").dt.quarter() == q) for q in (3, 4))

# Flights of one day share its weather, so whole days are resampled.
print("Does knowing the weather help?")
print(
    summer.eval.compare(
        "late",
        ["p_schedule", "p_weather"],
        metrics=["roc_auc", "average_precision", "brier"],
        cluster="date",
    )
)

print("\nAt each airport, catch the most delays while half of all warnings come true")
thresholds = summer.eval.choose_threshold(
    "late", "p_weather", by="origin", maximize="recall", at_least={"precision": 0.5}
)
print(thresholds)

print("\nDoes that promise hold from October to December?")
print(
    autumn.eval.metrics(
        "late",
        "p_weather",
        by="origin",
        threshold=thresholds,
        metrics=["precision", "recall"],
        ci=0.95,
        cluster="date",
    )
)

print("\nWhere does the model rank worse than elsewhere?")
print(
    autumn.eval.slices("late", "p_weather", over=["carrier", "origin", "hour", "distance"]).head(5)
)
