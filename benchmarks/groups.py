"""`compare_groups` with intervals, against fairlearn's bootstrap and our own point values."""

from collections.abc import Callable
from typing import Any

import frame_eval as fe
from benchmarks.data import Shape
from benchmarks.harness import (
    at_least,
    at_most,
    print_row,
    print_table_head,
    seconds,
    timed,
    verdict,
)
from frame_eval.queries.shapes import FEW_LEVELS

RATES = ["alert_rate", "recall", "fpr"]
AGAINST_PEER, AGAINST_POINTS, UNPOOLED = 100, 10, 5
# fairlearn takes minutes, so it is run once, on fewer rows.
PEER_ROWS, PEER_CAP = 100_000, 300.0


def compare_groups(
    shape: Shape, metrics: list[str], reference: int | None, pooled: bool = True
) -> Callable[[], Any]:
    frame = fe.evaluate(shape.make())
    options: dict[str, Any] = {"across": "g", "reference": reference, "metrics": metrics}
    return lambda: frame.compare_groups("y", "p", pooled=pooled, **options)["value"].to_numpy()


def point_values(shape: Shape, metrics: list[str], reference: int | None) -> Callable[[], Any]:
    frame, first = fe.evaluate(shape.make()), 0 if reference is None else 1
    return lambda: (
        frame.metrics("y", "p", by="g", metrics=metrics)[first:, metrics].to_numpy().ravel()
    )


def fairlearn(shape: Shape) -> Callable[[], Any]:
    from fairlearn import metrics as fl

    frame = shape.make()
    y, flagged, g = (s.to_numpy() for s in (frame["y"], (frame["p"] >= 0.5).cast(int), frame["g"]))
    rates = (fl.selection_rate, fl.true_positive_rate, fl.false_positive_rate)

    def bootstrapped() -> Any:
        found = fl.MetricFrame(
            metrics=dict(zip(RATES, rates, strict=True)),
            y_true=y,
            y_pred=flagged,
            sensitive_features=g,
            n_boot=100,
            ci_quantiles=[0.025, 0.975],
            random_state=0,
        )
        return found.by_group[RATES].to_numpy().ravel()

    return bootstrapped


def run(only: str) -> None:
    print_table_head(
        "10,000,000 rows", "seconds", "point values' seconds", "times as long", "target", "values"
    )
    for levels in (10, 1000):
        for metrics, reference in (
            (RATES, None),
            (RATES, 0),
            (["log_loss"], None),
            (["log_loss"], 0),
            (["roc_auc"], None),
            (["roc_auc"], 0),
        ):
            against = "the rest" if reference is None else "one level"
            name = f"{levels:,} levels, {', '.join(metrics)}, against {against}"
            if only in name:
                print_row(name, *_against_points(Shape(groups=levels), metrics, reference))
        if only in (name := f"{levels:,} levels, roc_auc, pooled=False"):
            ours = timed(compare_groups, Shape(groups=levels), ["roc_auc"], None, False, cap=60)
            points = timed(point_values, Shape(groups=levels), ["roc_auc"], None, cap=60)
            ratio, times = (
                ours.seconds / points.seconds,
                map(seconds, (ours.seconds, points.seconds)),
            )
            values = verdict(ours, {"metrics": points})
            print_row(name, *times, f"{ratio:.1f}x", at_most(UNPOOLED, ratio), values)
    print_table_head(f"{PEER_ROWS:,} rows", "seconds", "fairlearn's", "ratio", "target", "values")
    for levels in (10, 1000):
        if only in (name := f"{levels:,} levels, fairlearn"):
            shape = Shape(PEER_ROWS, levels)
            ours = timed(compare_groups, shape, RATES, None)
            theirs = timed(fairlearn, shape, cap=PEER_CAP)
            ratio = min(theirs.seconds, PEER_CAP) / ours.seconds
            target = at_least(AGAINST_PEER, ratio)
            shown = f"{'over ' if theirs.seconds > PEER_CAP else ''}{ratio:,.0f}x"
            times = seconds(ours.seconds), seconds(theirs.seconds)
            print_row(name, *times, shown, target, verdict(ours, {"fairlearn": theirs}))


def _against_points(shape: Shape, metrics: list[str], reference: int | None) -> list[str]:
    if reference is None and "roc_auc" in metrics and shape.groups > FEW_LEVELS:
        return ["refused", "", "", f"at most {AGAINST_POINTS}x MISSED", ""]
    ours, points = (
        timed(f, shape, metrics, reference, cap=60) for f in (compare_groups, point_values)
    )
    ratio = ours.seconds / points.seconds
    target = at_most(AGAINST_POINTS, ratio)
    times = seconds(ours.seconds), seconds(points.seconds)
    return [*times, f"{ratio:.1f}x", target, verdict(ours, {"metrics": points})]
