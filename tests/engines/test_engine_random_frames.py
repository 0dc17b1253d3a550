"""Seeded random frames give the same table on every engine."""

import numpy as np
import polars as pl
from databases import on_expressions, on_frame
from frames import assert_same
from samples import EVERY_METRIC


def random_frame(seed):
    """Ties, nulls, Enum labels, and weights that may differ by twelve orders of magnitude."""
    rng = np.random.default_rng(seed)
    rows = rng.choice([1, 2, 5, 20, 60])

    def with_holes(values, hole=None):
        return pl.Series(values).scatter(np.flatnonzero(rng.random(rows) < 0.08), hole)

    is_late = rng.random(rows) < rng.choice([0.1, 0.5, 0.9])
    labels = with_holes(np.where(is_late, "late", "on time").tolist())
    scores = rng.random(rows).round(rng.choice([0, 1, 2, 15]))
    weights = 10 ** (rng.uniform(-1, 1, rows) * rng.choice([0.5, 6]))
    columns = {
        "seed": seed,
        "g": with_holes(rng.choice(["a", "b"], rows).tolist()),
        "y": labels.cast(pl.Enum(["on time", "late"])),
        "p": with_holes(with_holes(scores), np.nan),
        "w": with_holes(with_holes(weights, 0)),
    }
    return pl.DataFrame(columns)


# Each frame is a group, so that one query tries them all.
FRAMES = pl.concat(map(random_frame, range(30))).sample(fraction=1, shuffle=True, seed=0)


def assert_as_eager(measure, frame, **options):
    found = measure(frame, "y", "p", pos_label="late", **options)
    assert set(options["metrics"]) <= set(found)
    assert_same(on_frame("polars", frame, "y", "p", pos_label="late", **options), found)


def test_every_metric_weighted(measure):
    complete = FRAMES.fill_nan(None).drop_nulls(["y", "p", "w"])
    metrics = dict(EVERY_METRIC)
    if measure is on_expressions:
        del metrics["ece_floor"]  # with weights, it is refused there
    assert_as_eager(measure, complete, metrics=metrics, by=["seed", "g"], weight="w")


def test_missing_rows_in_metrics_that_stream(measure):
    metrics = {name: name for name in ("tp", "mcc", "log_loss", "ece")}
    assert_as_eager(measure, FRAMES, metrics=metrics, by="seed", threshold=0.3, missing="drop")
