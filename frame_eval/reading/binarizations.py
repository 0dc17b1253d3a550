"""The cases that each binarization makes of an example."""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace

from frame_eval.formula.classes import Binarization
from frame_eval.formula.columns import (
    ACTUAL,
    CLASS,
    EXAMPLE_CELLS,
    GRADE,
    LABEL,
    NO_CLASS,
    OF_CHOSEN_CLASS,
    PREDICTED,
    PREDICTED_GRADE,
    ROW_THRESHOLD,
    SCORE,
    SHARE,
    WEIGHT,
    flagged_of,
    known_of,
    label_of,
    score_of,
    threshold_of,
)
from frame_eval.formula.scoring import LARGEST_EXPONENT
from frame_eval.formula.term import UNITY, Term, any_of, apply, as_term, where
from frame_eval.request.layout import Kind, Layout


class Softmax:
    def __init__(self, logits: Sequence[Term]) -> None:
        self._top, second = apply("greatest", *logits), apply("second_greatest", *logits)
        # The other classes are summed against the second, so however far the top leads they show.
        others = apply("total", *(_exp_below(logit, second) for logit in logits)) - 1
        lead = self._top - second
        # These are null where every other class has a logit of -inf.
        self._top_odds = (lead - others.log()).fill_null(math.inf)
        self._total = (1 + others * _exp_below(second, self._top)).fill_null(1)

    @property
    def shared(self) -> tuple[Term, ...]:
        """What the log-odds of every class read."""
        return self._top, self._top_odds, self._total

    def log_odds(self, logit: Term) -> Term:
        rest = (self._total - _exp_below(logit, self._top)).clip(1)
        return where(logit == self._top, self._top_odds, logit - self._top - rest.log())


def _exp_below(logit: Term, ceiling: Term) -> Term:
    return (logit - ceiling).clip(-LARGEST_EXPONENT, 0).exp()


_TRUE = UNITY > 0


@dataclass(frozen=True, eq=False)
class Recipe:
    """One case from each example, as terms of the example. Its other columns carry over."""

    columns: Mapping[Term, Term]
    only_if: Term | None = None
    # Whether it is followed once for each class, which its terms read as `CLASS`.
    for_every_class: bool = False
    # Parts of its terms that the recipes of all classes have, and that are costly.
    shared: tuple[Term, ...] = ()


def recipes(binarization: Binarization, layout: Layout, columns: Container[Term]) -> list[Recipe]:
    """`columns` are those that the examples have."""
    found = _recipes(binarization, layout, columns)
    # The other binarizations ask only which score is higher, and the logits say that exactly.
    reads_values = binarization in (
        Binarization.ONE_VS_REST,
        Binarization.BALANCED,
        Binarization.MICRO,
        Binarization.TOP,
        Binarization.TRUTH,
    )
    if not (reads_values and any(map(layout.takes_softmax, layout.models))):
        return found
    softmax = Softmax(_scores(layout))

    def in_log_odds(recipe: Recipe) -> Recipe:
        score = recipe.columns[SCORE]
        score = layout.scoring.if_logits(softmax.log_odds(score), score)
        return replace(recipe, columns={**recipe.columns, SCORE: score}, shared=softmax.shared)

    return list(map(in_log_odds, found))


def _recipes(binarization: Binarization, layout: Layout, columns: Container[Term]) -> list[Recipe]:
    if layout.is_soft and binarization is Binarization.ONE_VS_REST:
        return [
            Recipe({LABEL: label, SHARE: share, WEIGHT: WEIGHT * share})
            for label, share in ((_TRUE, SHARE), (~_TRUE, 1 - SHARE))
        ]
    if binarization is Binarization.MICRO and layout.kind is Kind.LONG and layout.only is not None:
        return [Recipe({LABEL: LABEL, SCORE: SCORE}, only_if=OF_CHOSEN_CLASS)]
    if binarization in (Binarization.EXAMPLES, Binarization.DROPPED) or layout.kind in (
        Kind.BINARY,
        Kind.LONG,
    ):
        return [Recipe({})]
    scores = _scores(layout)
    if binarization is Binarization.CHOICES:
        # A positive case for the example's class, and a false positive for a mistake.
        chosen = predicted_class(layout)
        is_alarm = (chosen != ACTUAL) & ~NO_CLASS if NO_CLASS in columns else chosen != ACTUAL
        return [
            Recipe({CLASS: ACTUAL, LABEL: _TRUE, SCORE: chosen == ACTUAL}),
            Recipe({CLASS: chosen, LABEL: ~_TRUE, SCORE: UNITY}, only_if=is_alarm),
        ]
    if binarization is Binarization.DECISIONS:
        decision = {LABEL: ACTUAL == CLASS, SCORE: predicted_class(layout) == CLASS}
        return [Recipe(decision, for_every_class=True)]
    if binarization is Binarization.DISTANCES:
        distance = {LABEL: ACTUAL == CLASS, SCORE: (GRADE - PREDICTED_GRADE).abs()}
        return [Recipe(distance, for_every_class=True)]
    if binarization is Binarization.TOP:
        is_right = predicted_class(layout) == ACTUAL
        return [Recipe({LABEL: is_right, SCORE: apply("greatest", *scores)})]
    if binarization in (Binarization.TRUTH, Binarization.RANK):
        truth = apply("pick", ACTUAL, *scores)
        return [
            Recipe(
                {
                    LABEL: _TRUE,
                    SCORE: truth if binarization is Binarization.TRUTH else _rank(truth, scores),
                }
            )
        ]
    only = layout.only if binarization in (Binarization.MICRO, Binarization.CELLS) else None
    own = {k: _of_class(k, columns) for k in sorted(only or range(len(scores)))}
    if binarization in (Binarization.CELLS, Binarization.MATCHES):
        return [_of_decisions(own, binarization)]
    return list(own.values())


def _of_decisions(own: Mapping[int, Recipe], binarization: Binarization) -> Recipe:
    """One case that counts how an example's own cases fall into the four cells."""

    def count(label: bool, flagged: bool) -> Term:
        outcomes = []
        for k, recipe in own.items():
            truth, decision = recipe.columns[LABEL], flagged_of(k)
            outcome = (truth if label else ~truth) & (decision if flagged else ~decision)
            outcomes.append(outcome if recipe.only_if is None else outcome & recipe.only_if)
        return apply("total", *outcomes)

    cells = count(True, True), count(False, True), count(True, False), count(False, False)
    columns = {LABEL: cells[1] + cells[2] == 0, SCORE: UNITY}
    if binarization is Binarization.CELLS:
        columns |= dict(zip(EXAMPLE_CELLS, cells, strict=True))
    conditions = [recipe.only_if for recipe in own.values() if recipe.only_if is not None]
    return Recipe(columns, only_if=any_of(conditions) if conditions else None)


def _of_class(k: int, columns: Container[Term]) -> Recipe:
    label = label_of(k) if label_of(k) in columns else ACTUAL == k
    own = {ROW_THRESHOLD: threshold_of(k)} if threshold_of(k) in columns else {}
    known = known_of(k) if known_of(k) in columns else None
    return Recipe({CLASS: as_term(k), SCORE: score_of(k), LABEL: label, **own}, only_if=known)


def predicted_class(layout: Layout) -> Term:
    """The prediction, or else the class with the top score: the first on a tie."""
    return PREDICTED if layout.predicted else apply("position_of_greatest", *_scores(layout))


def _scores(layout: Layout) -> list[Term]:
    return [score_of(k) for k in range(len(layout.models[0].columns))]


def _rank(truth: Term, scores: list[Term]) -> Term:
    """How many classes come before the true one."""
    ahead = ((s > truth) | ((s == truth) & (ACTUAL > k)) for k, s in enumerate(scores))
    return apply("total", *ahead)
