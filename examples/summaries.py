"""Monitoring a flight-delay model from stored daily summaries, without keeping any prediction."""

import tempfile
from datetime import date, timedelta
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
import polars as pl

import frame_eval as fe

pl.Config(float_precision=3, tbl_rows=16, tbl_formatting="ASCII_MARKDOWN")
flights = pl.read_parquet(Path(__file__).with_name("flights.parquet"))
flights = flights.filter(pl.col("date") >= date(2013, 10, 7))
batches = {day: rows for (day,), rows in flights.sort("date").group_by("date", maintain_order=True)}
KEYS, LABEL_DELAY = ["date", "carrier"], timedelta(days=9)
OUTCOMES, ROWS = fe.outcomes("n_pos", "n_neg"), fe.counts("n")

with tempfile.TemporaryDirectory() as folder:

    def store(day: date, label: str | None) -> None:
        """A file for each day, so summarizing a day again replaces it and counts nothing twice."""
        summary = batches[day].eval.summarize(label, "p_weather", by=KEYS)
        summary.write_parquet(f"{folder}/{day}.parquet")

    for today in batches:
        store(today, None)
        if today - LABEL_DELAY in batches:
            store(today - LABEL_DELAY, "late")
    history = pl.read_parquet(f"{folder}/*.parquet")

history = history.with_columns(week=pl.col("date").dt.truncate("1w"))
october = pl.date_range(date(2013, 10, 7), date(2013, 10, 28), "1w", eager=True).to_list()

print("The trend, as far as labels have arrived. A day's flights count as one draw.")
print(history.eval.roc_auc(OUTCOMES, "score", by="week", cluster="date", ci=0.95))

print("\nHave the scores drifted from October's? This needs no labels.")
drift = history.eval.drift("score", weight=ROWS, across="week", reference=october)
print(drift.select("week", "n", "mean_score", "psi", "psi_floor"))

print("\nFor the days without labels: what to expect, if the scores are calibrated.")
waiting = history.filter(pl.col("n_pos") + pl.col("n_neg") == 0)
expected = ["roc_auc", "log_loss"]
print(waiting.eval.metrics(fe.soft("score"), "score", weight=ROWS, by="week", metrics=expected))

print("\nWas it the mix of carriers, or the model?")
change = history.eval.explain_change(
    OUTCOMES, "score", across="week", reference=october, over="carrier", metric="log_loss"
)
print(change.select("week", "value", "diff", "mix", "within", "unmatched"))


def summarize_partition(rows: pd.DataFrame) -> pd.DataFrame:
    return fe.evaluate(rows).summarize("late", "p_weather", by="origin")


print("\nUnder Dask, each partition is one more batch.")
partitions = dd.from_pandas(flights.to_pandas(), npartitions=4)
summary = partitions.map_partitions(summarize_partition).compute()
print(summary.eval.roc_auc(OUTCOMES, "score", by="origin"))
