"""Watching a flight-delay model week by week: first without labels, and again once they arrive."""

from datetime import date
from pathlib import Path

import polars as pl

import frame_eval as fe

pl.Config(
    float_precision=3,
    tbl_rows=16,
    tbl_cols=12,
    tbl_width_chars=120,
    tbl_formatting="ASCII_MARKDOWN",
)
flights = pl.scan_parquet(Path(__file__).with_name("flights.parquet"))
flights = flights.with_columns(week=pl.col("date").dt.truncate("1w"))
reference = pl.date_range(date(2013, 10, 7), date(2013, 10, 28), "1w", eager=True).to_list()

print("No labels yet. Which weeks' scores have moved from October's, beyond what noise gives?")
drift = flights.eval.drift("p_weather", across="week", reference=reference)
print(drift.select("week", "n", "mean_score", "psi", "psi_floor", "ks").collect())

print("\nThe labels arrive. Where is the loss higher than October's?")
# One day's flights are late together, so a day at an airport counts as one draw.
day_and_airport = pl.concat_str("date", "origin")
loss = flights.eval.compare_groups(
    "late",
    "p_weather",
    across="week",
    reference=reference,
    metrics="log_loss",
    cluster=day_and_airport,
).collect()
# Without labels, the model's own scores are all there is to expect a loss from.
expected = flights.eval.log_loss(fe.soft("p_weather"), "p_weather", by="week").collect()
print(
    loss.join(
        expected.select("week", expected="log_loss"), on="week", maintain_order="left"
    ).select("week", "expected", "value", "diff", "diff_low", "diff_high", "p_adjusted")
)

print("\nDo the carriers' late flights get an alert equally often?")
gaps = flights.eval.gaps("late", "p_weather", across="carrier", threshold=0.3, cluster="date")
print(gaps.collect())
