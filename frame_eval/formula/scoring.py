"""What a model's scores mean. A case's `SCORE` always ranks the most positive highest."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from frame_eval.formula.term import Operand, Term, apply, as_term, rewrite

# Beyond this, exp nears the limits of Float64, and PostgreSQL raises an error past them.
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
        """Convert a case's score, or a threshold of the sweep, to a probability."""
        return self.if_logits(sigmoid(score), score)

    def own(self, score: Term) -> Term:
        """Convert a score or a threshold between ranking order and the user's units."""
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
    """Negate descending thresholds for `lower_is_positive`, and keep them descending."""
    return [0 - threshold for threshold in reversed(falling)]


def for_model(term: Term, model: int, *, is_baseline: bool = False) -> Term:
    """Resolve the `by_model` branches for one model. A bootstrap resolves its own as it runs."""

    def change(part: Term) -> Term:
        if part.op != "by_model" or part.value.of_baseline != is_baseline:
            return part
        return part.args[0] if model in part.value.models else part.args[1]

    return rewrite(term, change, () if is_baseline else {"resampled"})
