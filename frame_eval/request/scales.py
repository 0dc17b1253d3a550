"""The wrappers that say what a model's scores mean."""

from dataclasses import dataclass
from typing import Any

from frame_eval.errors import EvalError
from frame_eval.formula.scoring import Scale


@dataclass(frozen=True, eq=False, repr=False)
class Scaled:
    """One model's scores. Made by `logits` or `lower_is_positive`."""

    reference: Any
    scale: Scale

    def __post_init__(self) -> None:
        if isinstance(self.reference, Scaled):
            raise EvalError(f"{self!r} wraps a score twice. It is one or the other.")

    def __repr__(self) -> str:
        return f"fe.{self.scale.value}({self.reference!r})"


def logits(score: Any) -> Scaled:
    """For `score=`: logits. Probability metrics read their sigmoid, or an example's softmax.

    Thresholds are logits too, and the default is 0.

    >>> df = pl.DataFrame({"y": [0, 1, 1], "z": [40.0, 50.0, 0.0]})
    >>> df.eval.metrics("y", fe.logits("z"), metrics=["roc_auc", "recall"]).row(0)
    (3, 2, 0.5, 1.0)
    """
    return Scaled(score, Scale.LOGITS)


def lower_is_positive(score: Any) -> Scaled:
    """For `score=`: points, distances or p-values. A row is flagged when `score <= threshold`.

    >>> df = pl.DataFrame({"bad": [1, 1, 0], "points": [540, 610, 700]})
    >>> df.eval.recall("bad", fe.lower_is_positive("points"), threshold=600)["recall"].item()
    0.5
    """
    return Scaled(score, Scale.LOWER_IS_POSITIVE)


def unwrapped(argument: str, reference: Any) -> tuple[Any, Scale]:
    if not isinstance(reference, Scaled):
        return reference, Scale.PLAIN
    if argument != "score":
        raise EvalError(f"{reference!r} describes scores, and {argument} holds labels. Use score=.")
    return reference.reference, reference.scale
