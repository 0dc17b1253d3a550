"""What a model's scores mean. A case's `SCORE` always ranks the most positive highest."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from frame_eval.formula.term import Operand, Term, apply, as_term, rewrite

# Beyond this the exponential leaves Float64, which PostgreSQL takes for an error.
LARGEST_EXPONENT = 700


class Scale(Enum):
    PLAIN = "plain"
    LOGITS = "logits"
    LOWER_IS_POSITIVE = "lower_is_positive"


class Among(NamedTuple):
    """The condition of a `by_model` term: that the model, or its baseline, is one of these."""

    models: tuple[int, ...]
    of_baseline: bool = False


@dataclass(frozen=True)
class Scoring:
    """The scale of each model of a call. Where they differ, a term branches on the model."""

    scales: tuple[Scale, ...] = (Scale.PLAIN,)

    @property
    def is_mixed(self) -> bool:
        return len(set(self.scales)) > 1

    def models_on(self, scale: Scale) -> tuple[int, ...]:
        return tuple(k for k, model_scale in enumerate(self.scales) if model_scale is scale)

    def if_logits(self, then: Operand, otherwise: Operand) -> Term:
        return self._branch(Scale.LOGITS, then, otherwise)

    def if_lower(self, then: Operand, otherwise: Operand) -> Term:
        return self._branch(Scale.LOWER_IS_POSITIVE, then, otherwise)

    def probability(self, score: Term) -> Term:
        """The probability that a case's score, or a threshold of the sweep, stands for."""
        return self.if_logits(sigmoid(score), score)

    def own(self, score: Term) -> Term:
        """From a case's score or a threshold of the sweep to the user's units, or back."""
        return self.if_lower(-score, score)

    def _branch(self, scale: Scale, then: Operand, otherwise: Operand) -> Term:
        models = self.models_on(scale)
        if 0 < len(models) < len(self.scales):
            return apply("by_model", then, otherwise, value=Among(models))
        return as_term(then if models else otherwise)


PLAIN = Scoring()


def sigmoid(logit: Term) -> Term:
    return 1 / (1 + (-logit).clip(-LARGEST_EXPONENT, LARGEST_EXPONENT).exp())


def mirrored(falling: Sequence[float]) -> list[float]:
    """Thresholds in the units of `lower_is_positive`, as its cases are ranked. They still fall."""
    return [0 - threshold for threshold in reversed(falling)]


def for_model(term: Term, model: int, *, is_baseline: bool = False) -> Term:
    """The term with this model's branches taken. A bootstrap takes its own when it runs."""

    def change(part: Term) -> Term:
        if part.op != "by_model" or part.value.of_baseline != is_baseline:
            return part
        return part.args[0] if model in part.value.models else part.args[1]

    return rewrite(term, change, () if is_baseline else {"resampled"})
