"""The wrappers that say what a column means: a scale of scores, a kind of label, or counts."""

import math
from dataclasses import dataclass
from typing import Any

from frame_eval.errors import EvalError, number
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


@dataclass(frozen=True, eq=False)
class Soft:
    """A column of shares within [0, 1]. Made by `soft`."""

    reference: Any


def soft(column: Any) -> Soft:
    """For `label=`: each row is positive with this share of its weight, and negative with the rest.

    >>> df = pl.DataFrame({"votes": [0.0, 0.25, 0.75, 1.0], "p": [0.1, 0.6, 0.4, 0.9]})
    >>> df.eval.recall(fe.soft("votes"), "p").to_dicts()
    [{'n': 4, 'n_pos': 2.0, 'recall': 0.625}]
    """
    return Soft(column)


@dataclass(frozen=True, eq=False)
class Graded:
    """A column of relevance grades. Made by `graded`."""

    reference: Any
    relevant: float


def graded(column: Any, relevant: float = 1) -> Graded:
    """For `label=`: relevance grades, 0 or more, which NDCG takes as gains.

    For every other metric, a row is positive if its grade is at least `relevant`.

    >>> df = pl.DataFrame({"grade": [1, 3, 0], "score": [0.9, 0.6, 0.2]})
    >>> label = fe.graded("grade", relevant=2)
    >>> df.eval.metrics(label, "score", metrics=["ndcg@1", "mrr"]).row(0)
    (3, 1, 0.3333333333333333, 0.5)
    """
    return Graded(column, number("relevant", relevant, 0, math.inf, ends=False))


def no_intervals(what: str) -> EvalError:
    return EvalError(
        f"{what} cannot be given with fe.soft: a share does not say how many draws it rests on."
        " Ask for values alone, or pass a label of 0 or 1."
    )


@dataclass(frozen=True, eq=False)
class Counts:
    """A column of whole numbers of identical rows. Made by `counts`."""

    reference: Any


def counts(column: Any) -> Counts:
    """For `weight=`: each row stands for this many identical rows, in intervals and tests too.

    >>> df = pl.DataFrame({"y": [0, 1, 1], "p": [0.2, 0.4, 0.9], "rows": [50, 3, 7]})
    >>> df.eval.recall("y", "p", weight=fe.counts("rows")).to_dicts()
    [{'n': 60, 'n_pos': 10, 'recall': 0.7}]
    """
    return Counts(column)


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Two columns that count each row's positive and negative examples. Made by `outcomes`."""

    positives: Any
    negatives: Any


def outcomes(positives: Any, negatives: Any) -> Outcomes:
    """For `label=`: each row stands for this many positive and this many negative examples.

    >>> df = pl.DataFrame({"p": [0.2, 0.9], "clicks": [3, 7], "views_only": [50, 1]})
    >>> df.eval.recall(fe.outcomes("clicks", "views_only"), "p").to_dicts()
    [{'n': 61, 'n_pos': 10, 'recall': 0.7}]
    """
    return Outcomes(positives, negatives)


@dataclass(frozen=True, eq=False)
class Folds:
    """The test sets of a cross-validation. Made by `folds`."""

    fold: Any
    repeat: Any
    test_share: float | None


def folds(fold: Any, repeat: Any = None, test_share: float | None = None) -> Folds:
    """For `per=`: the folds of a cross-validation, whose intervals allow for shared training rows.

    `repeat` is the column that numbers the repeats. For random splits in place of folds,
    `test_share` is the share of the rows in each test set.

    >>> df = pl.DataFrame({"fold": [1, 1, 2, 2], "old": [0, 1, 0, 0], "new": [1, 1, 1, 1]})
    >>> df.eval.compare(correct=["old", "new"], per=fe.folds("fold"))["diff", "method"].row(0)
    (0.75, 'corrected t')
    """
    if fold is None:
        raise EvalError("fe.folds needs the column that names each row's fold.")
    if test_share is not None:
        test_share = number("test_share", test_share, 0, 1, ends=False)
    return Folds(fold, repeat, test_share)
