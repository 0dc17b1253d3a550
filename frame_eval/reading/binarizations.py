"""The cases that each binarization makes of an example."""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace

from frame_eval.formula import columns as col
from frame_eval.formula.classes import Binarization
from frame_eval.formula.scoring import LARGEST_EXPONENT
from frame_eval.formula.term import UNITY, Term, any_of, apply, as_term, where
from frame_eval.request.layout import Kind, Layout


class Softmax:
    """The log-odds of each class's softmax probability, computed without overflow."""

    def __init__(self, logits: Sequence[Term]) -> None:
        self._top, second = apply("greatest", *logits), apply("second_greatest", *logits)
        # Summing relative to the second greatest logit avoids underflow when the top is far ahead.
        others = apply("total", *(_exp_below(logit, second) for logit in logits)) - 1
        lead = self._top - second
        # These are null where every other class has a logit of -inf.
        self._top_odds = (lead - others.log()).fill_null(math.inf)
        self._total = (1 + others * _exp_below(second, self._top)).fill_null(1)

    @property
    def shared(self) -> tuple[Term, ...]:
        """The subterms that the log-odds of all classes share."""
        return self._top, self._top_odds, self._total

    def log_odds(self, logit: Term) -> Term:
        rest = (self._total - _exp_below(logit, self._top)).clip(1)
        return where(logit == self._top, self._top_odds, logit - self._top - rest.log())


def _exp_below(logit: Term, ceiling: Term) -> Term:
    return (logit - ceiling).clip(-LARGEST_EXPONENT, 0).exp()


_TRUE = UNITY > 0
# The other binarizations only compare an example's scores, which needs no softmax.
_READS_PROBABILITIES = {Binarization.ONE_VS_REST, Binarization.BALANCED, Binarization.MICRO}
_READS_PROBABILITIES |= {Binarization.TOP, Binarization.TRUTH}


@dataclass(frozen=True, eq=False)
class Recipe:
    """How to make one binary case from each example. Columns not listed carry over unchanged."""

    columns: Mapping[Term, Term]
    only_if: Term | None = None
    # Whether it is applied once for each class, which its terms read as `CLASS`.
    for_every_class: bool = False
    # Costly subterms that are common to the recipes of all classes.
    shared: tuple[Term, ...] = ()


def recipes(binarization: Binarization, layout: Layout, columns: Container[Term]) -> list[Recipe]:
    """`columns` are those that the examples have."""
    plain = _recipes(binarization, layout, columns)
    if not (binarization in _READS_PROBABILITIES and any(map(layout.takes_softmax, layout.models))):
        return plain
    softmax = Softmax(_scores(layout))

    def in_log_odds(recipe: Recipe) -> Recipe:
        score = recipe.columns[col.SCORE]
        score = layout.scoring.if_logits(softmax.log_odds(score), score)
        return replace(recipe, columns={**recipe.columns, col.SCORE: score}, shared=softmax.shared)

    return list(map(in_log_odds, plain))


def _recipes(binarization: Binarization, layout: Layout, columns: Container[Term]) -> list[Recipe]:
    if layout.is_soft and binarization is Binarization.ONE_VS_REST:
        return [
            Recipe({col.LABEL: label, col.SHARE: share, col.WEIGHT: col.WEIGHT * share})
            for label, share in ((_TRUE, col.SHARE), (~_TRUE, 1 - col.SHARE))
        ]
    if binarization is Binarization.MICRO and layout.kind is Kind.LONG and layout.only is not None:
        return [Recipe({col.LABEL: col.LABEL, col.SCORE: col.SCORE}, only_if=col.OF_CHOSEN_CLASS)]
    is_binary = layout.kind in (Kind.BINARY, Kind.LONG)
    if is_binary or binarization in (Binarization.EXAMPLES, Binarization.DROPPED):
        return [Recipe({})]
    scores = _scores(layout)
    if binarization is Binarization.CHOICES:
        # A positive case for the example's class, and a false positive for a mistake.
        predicted = predicted_class(layout)
        is_wrong = predicted != col.ACTUAL
        is_wrong = is_wrong & ~col.NO_CLASS if col.NO_CLASS in columns else is_wrong
        return [
            Recipe({col.CLASS: col.ACTUAL, col.LABEL: _TRUE, col.SCORE: predicted == col.ACTUAL}),
            Recipe({col.CLASS: predicted, col.LABEL: ~_TRUE, col.SCORE: UNITY}, only_if=is_wrong),
        ]
    if binarization in (Binarization.DECISIONS, Binarization.DISTANCES):
        score = (col.GRADE - col.PREDICTED_GRADE).abs()
        if binarization is Binarization.DECISIONS:
            score = predicted_class(layout) == col.CLASS
        case = {col.LABEL: col.ACTUAL == col.CLASS, col.SCORE: score}
        return [Recipe(case, for_every_class=True)]
    if binarization is Binarization.TOP:
        is_right = predicted_class(layout) == col.ACTUAL
        return [Recipe({col.LABEL: is_right, col.SCORE: apply("greatest", *scores)})]
    if binarization in (Binarization.TRUTH, Binarization.RANK):
        truth = apply("pick", col.ACTUAL, *scores)
        score = truth if binarization is Binarization.TRUTH else _rank(truth, scores)
        return [Recipe({col.LABEL: _TRUE, col.SCORE: score})]
    only = layout.only if binarization in (Binarization.MICRO, Binarization.CELLS) else None
    by_class = {k: _one_vs_rest(k, columns) for k in sorted(only or range(len(scores)))}
    if binarization in (Binarization.CELLS, Binarization.MATCHES):
        return [_confusion_recipe(by_class, binarization)]
    return list(by_class.values())


def _confusion_recipe(by_class: Mapping[int, Recipe], binarization: Binarization) -> Recipe:
    """One case per example, with its confusion counts over all classes."""

    def count(label: bool, flagged: bool) -> Term:
        outcomes = []
        for k, recipe in by_class.items():
            truth, decision = recipe.columns[col.LABEL], col.flagged_of(k)
            outcome = (truth if label else ~truth) & (decision if flagged else ~decision)
            outcomes.append(outcome if recipe.only_if is None else outcome & recipe.only_if)
        return apply("total", *outcomes)

    cells = count(True, True), count(False, True), count(True, False), count(False, False)
    columns = {col.LABEL: cells[1] + cells[2] == 0, col.SCORE: UNITY}
    if binarization is Binarization.CELLS:
        columns |= dict(zip(col.EXAMPLE_CELLS, cells, strict=True))
    conditions = [recipe.only_if for recipe in by_class.values() if recipe.only_if is not None]
    return Recipe(columns, only_if=any_of(conditions) if conditions else None)


def _one_vs_rest(k: int, columns: Container[Term]) -> Recipe:
    label = col.label_of(k) if col.label_of(k) in columns else col.ACTUAL == k
    threshold = {col.ROW_THRESHOLD: col.threshold_of(k)} if col.threshold_of(k) in columns else {}
    known = col.known_of(k) if col.known_of(k) in columns else None
    case = {col.CLASS: as_term(k), col.SCORE: col.score_of(k), col.LABEL: label}
    if col.pending_of(k) in columns:
        case[col.IS_PENDING] = col.pending_of(k)
    return Recipe(case | threshold, only_if=known)


def predicted_class(layout: Layout) -> Term:
    """The prediction, or else the class with the top score: the first on a tie."""
    return col.PREDICTED if layout.predicted else apply("position_of_greatest", *_scores(layout))


def _scores(layout: Layout) -> list[Term]:
    return [col.score_of(k) for k in range(len(layout.models[0].columns))]


def _rank(truth: Term, scores: list[Term]) -> Term:
    """How many classes rank above the true one. On a tie, the earlier class ranks higher."""
    ahead = ((s > truth) | ((s == truth) & (col.ACTUAL > k)) for k, s in enumerate(scores))
    return apply("total", *ahead)
