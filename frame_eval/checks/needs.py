"""What the metrics of a call demand of the data."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from frame_eval.formula.term import Term, walk
from frame_eval.metrics.registry import Metric


@dataclass(frozen=True)
class ScoreRange:
    low: float
    high: float
    # Completes "the column runs from a to b, and ...".
    reason: str


@dataclass(frozen=True)
class Needs:
    ranges: tuple[ScoreRange, ...] = ()
    # What it is that needs each example's scores to sum to 1.
    sum_to_one: str | None = None
    # Whether the result depends on the labels. Only one that does not takes `label=None`.
    labels: bool = True


DEFAULT_THRESHOLD_RANGE = ScoreRange(
    0, 1, "the default threshold of 0.5 is only for scores within [0, 1]. Pass threshold=."
)


def probabilities_for(what: str) -> ScoreRange:
    way_out = (
        "Convert the scores (divide percentages by 100; clip what is off only by rounding), or ask"
        " only for ranking metrics."
    )
    return ScoreRange(0, 1, f"{what} needs probabilities within [0, 1]. {way_out}")


def covered_by_edges(terms: Iterable[Term]) -> list[ScoreRange]:
    edges = [term.value for term in walk(terms) if term.op == "bin_among"]
    return [
        ScoreRange(e[0], e[-1], f"the bins only cover {e[0]} to {e[-1]}. Widen the outer edges.")
        for e in edges
    ]


def ranges_for(
    metrics: Mapping[str, Metric], terms: Iterable[Term], default_threshold: bool
) -> tuple[ScoreRange, ...]:
    """`default_threshold` says whether count metrics would fall back on 0.5."""
    ranges = []
    if names := [m.name for m in metrics.values() if m.family == "probability"]:
        ranges.append(probabilities_for(", ".join(names)))
    if default_threshold and any(m.family == "count" for m in metrics.values()):
        both = [ScoreRange(0, 1, f"{r.reason} Count metrics need threshold=.") for r in ranges]
        ranges = both or [DEFAULT_THRESHOLD_RANGE]
    return (*ranges, *covered_by_edges(terms))
