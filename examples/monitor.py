"""Watching two flight-delay models by week and carrier, straight from a Parquet file."""

from pathlib import Path

import polars as pl

import frame_eval as fe

pl.Config(
    float_precision=3,
    tbl_rows=12,
    tbl_cols=12,
    tbl_width_chars=120,
    tbl_formatting="ASCII_MARKDOWN",
)
flights = pl.scan_parquet(Path(__file__).with_name("flights.parquet"))
models = ["p_schedule", "p_weather"]
week = pl.col("date").dt.truncate("1w").alias("week")

print("Week by week: do the models still rank, and do they forecast the level of delay?")
weekly = flights.group_by(week).agg(
    pl.len().alias("flights"),
    pl.col(models).eval.roc_auc("late"),
    pl.col("late").mean().alias("share_late"),
    pl.col(models).eval.mean_score("late"),
)
print(weekly.sort("week").collect())

print("\nCarriers' weeks, of 100 flights or more, in which the weather model ranked worst")
auc = pl.col("p_weather").eval.roc_auc("late")
weak = flights.group_by(week, "carrier").having(pl.len() >= 100).agg(pl.len().alias("flights"), auc)
print(weak.sort("p_weather_roc_auc", nulls_last=True).head(8).collect())

print("\nEach carrier, and all of them together (grouping_id 1)")
print(
    flights.eval.metrics(
        "late", models, by=fe.rollup("carrier"), metrics=["roc_auc", "log_loss", "ece"]
    ).collect()
)
