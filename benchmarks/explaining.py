"""`explain_change` over 100 segments, against the point values of its 12 levels."""

from collections.abc import Callable
from typing import Any

import numpy as np

import frame_eval as fe
from benchmarks.data import Shape
from benchmarks.groups import point_values
from benchmarks.harness import at_most, print_row, print_table_head, seconds, timed, verdict

SEGMENTS, AGAINST_POINTS = 100, 8


def explain_change(shape: Shape, metric: str, unmatched: bool) -> Callable[[], Any]:
    """With `unmatched`, each level has segments that the reference lacks, and lacks some too."""
    frame = shape.make()
    segment = np.random.default_rng(1).integers(SEGMENTS, size=len(frame))
    rows = fe.evaluate(frame.with_columns(segment=frame["g"] * int(unmatched) + segment))
    options: dict[str, Any] = {"across": "g", "reference": 0, "over": "segment", "metric": metric}
    return lambda: rows.explain_change("y", "p", **options)["value"].to_numpy()


def run(only: str) -> None:
    print_table_head(
        "10,000,000 rows", "seconds", "point values' seconds", "times as long", "target", "values"
    )
    shape = Shape(groups=12)
    for metric in ("roc_auc", "log_loss", "recall"):
        for unmatched in (False, True):
            if only in (name := f"{metric}, {'some' if unmatched else 'no'} unmatched segments"):
                ours = timed(explain_change, shape, metric, unmatched)
                points = timed(point_values, shape, [metric], 0)
                ratio = ours.seconds / points.seconds
                times = seconds(ours.seconds), seconds(points.seconds), f"{ratio:.1f}x"
                target = at_most(AGAINST_POINTS, ratio)
                print_row(name, *times, target, verdict(ours, {"metrics": points}))
