"""The report of `examples/report.py`, with its intervals and tests against `ci=None`."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

import frame_eval as fe
from benchmarks.harness import print_row, print_table_head, seconds, timed, under, verdict

TARGET = 1.5


def report(options: dict[str, Any], is_saved: bool) -> Callable[[], Any]:
    flights = fe.evaluate(pl.read_parquet(Path(__file__).parents[1] / "examples/flights.parquet"))
    models = fe.models({"Schedule only": "p_schedule", "With weather": "p_weather"})

    def made() -> Any:
        page = flights.report("late", models, by="carrier", time="date", threshold=0.3, **options)
        if is_saved:
            with TemporaryDirectory() as folder:
                page.save(Path(folder, "report.html"))
        return page.tables["overall"].select("roc_auc", "recall", "ece").to_numpy().ravel()

    return made


def run(only: str) -> None:
    print_table_head("report", "seconds", "with ci=None", "times as long", "target", "values")
    for name, is_saved in (("flights", False), ("flights, and saving it", True)):
        if only in name:
            full, bare = timed(report, {}, is_saved), timed(report, {"ci": None}, is_saved)
            ratio = full.seconds / bare.seconds
            target = under(TARGET, ratio)
            times = seconds(full.seconds), seconds(bare.seconds)
            print_row(name, *times, f"{ratio:.2f}x", target, verdict(full, {"ci=None": bare}))
