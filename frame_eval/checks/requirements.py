"""What the metrics of a call demand of the data."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from frame_eval.errors import EvalError
from frame_eval.formula.scoring import Scale, Scoring
from frame_eval.formula.term import Term, walk
from frame_eval.metrics.registry import Metric


@dataclass(frozen=True)
class ScoreRange:
    low: float
    high: float
    # Completes "the column runs from a to b, and ...".
    reason: str
    # Whether the range is for the probability that a score stands for, not for its own units.
    of_probabilities: bool = False
    # The error for `fe.lower_is_positive` scores, if they are not allowed.
    refusal: str | None = None


@dataclass(frozen=True)
class InputRequirements:
    ranges: tuple[ScoreRange, ...] = ()
    # The name of the metric or method, if any, that needs each example's scores to sum to 1.
    sum_to_one: str | None = None
    # Whether the result depends on the labels. Only one that does not takes `label=None`.
    labels: bool = True
    # Whether a gain is 2^grade - 1, which a large grade would overflow.
    exponential_gain: bool = False


DEFAULT_THRESHOLD_RANGE = ScoreRange(
    0,
    1,
    "the default threshold of 0.5 is only for scores within [0, 1]. Pass threshold=, or wrap"
    " logits in fe.logits.",
    of_probabilities=True,
    refusal="fe.lower_is_positive has no default threshold. Pass threshold=, in the score's units.",
)


def probabilities_for(what: str) -> ScoreRange:
    reason = (
        f"{what} needs probabilities within [0, 1]. Wrap logits in fe.logits, convert other scores"
        " (divide percentages by 100; clip what is off only by rounding), or ask only for ranking"
        " metrics."
    )
    refusal = (
        f"{what} needs probabilities, and a score in fe.lower_is_positive is none. Ask for ranking"
        " metrics, or for count metrics with threshold=."
    )
    return ScoreRange(0, 1, reason, of_probabilities=True, refusal=refusal)


def require_met(ranges: Iterable[ScoreRange], scoring: Scoring) -> None:
    """Refuse `fe.lower_is_positive` where a range forbids it. This needs no data."""
    for allowed in ranges:
        if allowed.refusal is not None and Scale.LOWER_IS_POSITIVE in scoring.scales:
            raise EvalError(allowed.refusal)


def covered_by_edges(terms: Iterable[Term]) -> list[ScoreRange]:
    parts = walk(terms)
    of_sigmoids = {term.value for term in parts if term.op == "bin_among_exact"}
    edges = dict.fromkeys(t.value for t in parts if t.op in ("bin_among", "bin_among_exact"))
    reason = "the bins only cover {} to {}. Widen the outer edges."
    return [ScoreRange(e[0], e[-1], reason.format(e[0], e[-1]), e in of_sigmoids) for e in edges]


def requirements_for(
    metrics: Mapping[str, Metric], terms: Iterable[Term], default_threshold: bool
) -> InputRequirements:
    """`default_threshold` says whether count metrics would fall back on 0.5.

    Whether there are labels is left to each metric's own check.
    """
    ranges = []
    if names := [m.name for m in metrics.values() if m.family == "probability"]:
        ranges.append(probabilities_for(", ".join(names)))
    if default_threshold and any(m.reads_decisions for m in metrics.values()):
        both = [replace(r, reason=f"{r.reason} Count metrics need threshold=.") for r in ranges]
        ranges = both or [DEFAULT_THRESHOLD_RANGE]
    ranges += covered_by_edges(terms)
    exponential = any(m.arguments.get("exponential") for m in metrics.values())
    return InputRequirements(tuple(ranges), labels=False, exponential_gain=exponential)


def needs_every_score(what: str, way_out: str = "") -> EvalError:
    return EvalError(
        f'{what} needs a score in every row, and with missing="unretrieved" some have none.'
        f' {way_out}To judge the retrieved rows alone, pass missing="drop".'
    )


def require_no_score_needed(metric: Metric, single_label: bool) -> None:
    """Refuse missing="unretrieved" for a metric that needs every score.

    In a single-label problem, all but the ranking metrics compare the scores of all classes.
    """
    if metric.family == "probability" or (single_label and metric.family != "ranking"):
        raise needs_every_score(metric.name, "Ask for ranking metrics. ")
