"""Per-segment metrics, an ROC and a calibration table for real flight-delay predictions."""

from pathlib import Path

import polars as pl

import frame_eval  # noqa: F401  (registers .eval)

pl.Config(
    float_precision=3,
    tbl_rows=12,
    tbl_cols=12,
    tbl_width_chars=120,
    tbl_formatting="ASCII_MARKDOWN",
)
flights = pl.read_parquet(Path(__file__).with_name("flights.parquet"))

print("Two models, at each airport")
print(
    flights.eval.metrics(
        "late",
        ["p_schedule", "p_weather"],
        by="origin",
        metrics=["roc_auc", "average_precision", "log_loss", "brier", "ece"],
    )
)

print("\nThe ROC of the model that knows the weather")
print(flights.eval.roc("late", "p_weather", max_points=8))

print("\nIs it calibrated?")
print(flights.eval.calibration("late", "p_weather"))
