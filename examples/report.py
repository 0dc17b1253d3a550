"""A one-page report on two flight-delay models: `python report.py [path]`."""

import sys
from pathlib import Path

import polars as pl

import frame_eval as fe

path = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
path = path / "report.html" if path.is_dir() else path

flights = pl.read_parquet(Path(__file__).with_name("flights.parquet"))
models = fe.models({"Schedule only": "p_schedule", "With weather": "p_weather"})
flights.eval.report("late", models, by="carrier", time="date", threshold=0.3).save(path)
print(f"Wrote {path}")
