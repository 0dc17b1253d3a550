"""AUC and the five metrics, on every workload, against every peer."""

import math
from collections.abc import Mapping
from typing import Any

from benchmarks import contenders
from benchmarks.contenders import AUC, FIVE, LACK_LOSSES, PEERS, can_do
from benchmarks.data import Shape
from benchmarks.harness import (
    at_least,
    fastest,
    print_row,
    print_table_head,
    seconds,
    timed,
    verdict,
)

# Each workload's targets for AUC and for the five, as multiples of the best peer's speed.
WORKLOADS = {
    "no groups": (Shape(), 7, 12),
    "100 groups": (Shape(groups=100), 5, 8),
    "10,000 groups": (Shape(groups=10_000), 5, 14),
    "1,000,000 groups": (Shape(groups=1_000_000), 8, 17),
    "100 groups, text key": (Shape(groups=100, keys="text"), 4, 8),
    "100 groups, 1,000 distinct scores": (Shape(groups=100, scores="rounded"), 6, 8),
    "100 groups, weights": (Shape(groups=100, weights=True), 4, 20),
    "100 groups, logits": (Shape(groups=100, scores="logits"), 4, None),
    "100 groups, Float32": (Shape(groups=100, scores="float32"), 1, 1),
    "100 groups, 0.1% positive": (Shape(groups=100, positives=0.001), 1, 1),
    "100 groups, 50% positive": (Shape(groups=100, positives=0.5), 1, 1),
    "1,000 groups, skewed sizes": (Shape(groups=1000, keys="skewed"), 1, 1),
    "10,000 groups, two keys": (Shape(groups=10_000, keys="two"), 1, 1),
}


def run(only: str) -> None:
    race({name: (None, None) for name in WORKLOADS if only in name})


def race(leaders: Mapping[str, tuple[Any, Any]]) -> None:
    """For each workload, the peer to race for AUC and for the five. None stands for them all."""
    print_table_head(
        "workload", "metrics", "seconds", "bytes a row", "best peer", "its seconds",
        "ratio", "target", "against arrays", "values",
    )  # fmt: skip
    for name, peers in leaders.items():
        shape, *targets = WORKLOADS[name]
        for metrics, target, peer in zip((AUC, FIVE), targets, peers, strict=True):
            if target is not None:
                cells = _race(shape, metrics, [peer] if peer else PEERS, target)
                print_row(name, "AUC" if metrics == AUC else "five", *cells)


def _race(shape: Shape, metrics: list[str], rivals: list[Any], target: float) -> list[str]:
    ours = timed(contenders.frame_eval, shape, metrics)
    able = [peer for peer in rivals if can_do(peer, shape)]
    partial = [peer for peer in LACK_LOSSES if peer in able and metrics == FIVE]
    whole = [peer for peer in able if peer not in partial]
    best, best_seconds, tried = fastest(whole, shape, metrics, slack=2)
    _, with_numpy, also_tried = fastest(partial, shape, metrics, slack=2)
    ratio = best_seconds / ours.seconds
    return [
        seconds(ours.seconds),
        f"{ours.peak / shape.rows:.0f}",
        best,
        seconds(best_seconds),
        f"{ratio:.1f}x",
        at_least(target, ratio),
        f"{with_numpy / ours.seconds:.1f}x" if with_numpy < math.inf else "",
        verdict(ours, tried | also_tried),
    ]
