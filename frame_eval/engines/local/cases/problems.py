"""A model's examples as binary problems. A class is one more group."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from frame_eval import threads
from frame_eval.engines.local.cases.codes import compact
from frame_eval.engines.local.cases.examples import Examples
from frame_eval.errors import EvalError
from frame_eval.formula.as_numpy import Array, join
from frame_eval.formula.classes import View
from frame_eval.formula.columns import ACTUAL, CLASS, LABEL, PREDICTED, SCORE
from frame_eval.formula.term import Term

MAX_CELLS = 50_000_000
_PER_GROUP = (View.POOLED, View.TOP, View.TRUTH, View.RANK, View.EXAMPLES)


def require_few_cells(what: str, cells: int) -> None:
    if cells > MAX_CELLS:
        raise EvalError(
            f"This call needs {cells:,} cells ({what}), past the limit of {MAX_CELLS:,}. Use fewer"
            " groups or classes, and check that neither is really a column of identifiers."
        )


@dataclass(frozen=True, eq=False)
class Cases:
    """Binary problems, numbered from 0 by `group`. Some may have no rows."""

    columns: dict[Term, Array]
    group: Array
    groups: int
    # Where each problem's results belong among all the problems of a view.
    slots: Array
    precision: Any = np.float64
    thresholds: Array | None = None


@dataclass(frozen=True, eq=False)
class Problems:
    """One slot for each class of each group, ordered by group and then by class."""

    examples: Examples
    # The group of every row of the frame, and of every example.
    frame_group: Array
    group: Array
    groups: int
    classes: int
    group_of_slot: Array
    class_of_slot: Array
    # The slot of each long row; or of each actual label, and then of each predicted one.
    slot: Array | None = None
    thresholds: Array | None = None

    @classmethod
    def of(
        cls, examples: Examples, frame_group: Array, groups: int, classes: int, every_class: bool
    ) -> Self:
        """Without `every_class`, long rows and predicted labels get only the slots they use."""
        group = frame_group if examples.rows is None else frame_group[examples.rows]
        slot = None
        if CLASS in examples.columns:
            slot = group * np.int64(classes) + examples.columns[CLASS]
        elif PREDICTED in examples.columns and not every_class:
            both = examples.columns[ACTUAL], examples.columns[PREDICTED]
            slot = np.concatenate([group * np.int64(classes) + member for member in both])
        if slot is not None and not every_class:
            slot, used = compact(slot, groups * classes)
        else:
            if classes > 1 and not examples.scores:
                require_few_cells(f"{groups:,} groups x {classes:,} classes", groups * classes)
            used = np.arange(groups * classes)
        owner, member = np.divmod(used, max(classes, 1)) if classes != 1 else (used, used * 0)
        return cls(examples, frame_group, group, groups, classes, owner, member, slot)

    @property
    def slots(self) -> int:
        return len(self.group_of_slot)

    def size(self, view: View, per_class: bool) -> int:
        return self.slots if per_class and view not in _PER_GROUP else self.groups

    def blocks(self, view: View, per_class: bool = True) -> list[Callable[[], Cases]]:
        """The view's cases, in blocks of whole problems that are built when called."""
        examples = self.examples
        if view is View.DROPPED:
            return [partial(self._dropped, per_class)]
        if view is View.CHOICES:
            return [self._choices]
        if view in _PER_GROUP:
            return [partial(self._per_group, view)]
        if not examples.scores:
            slot = self.group if self.slot is None else self.slot
            return [partial(self._cases, self._shared(), slot, np.arange(self.slots), True)]
        alike = len(set(examples.precisions)) == 1
        at_once = max(threads.CHUNK_ROWS // max(len(self.group), 1), 1) if alike else 1
        spans = threads.chunks(self.classes, at_once)
        return [partial(self._stacked, range(s.start, s.stop), view) for s in spans]

    def predicted(self) -> Array:
        """Each example's predicted class: the one with the top score, the first on a tie."""
        if PREDICTED in self.examples.columns:
            return self.examples.columns[PREDICTED]
        return self._top()[0]

    def _shared(self, *also: Term) -> dict[Term, Array]:
        """The columns that an example's cases share, whatever their class."""
        classes = {ACTUAL, PREDICTED, CLASS}.difference(also)
        return {term: v for term, v in self.examples.columns.items() if term not in classes}

    def _cases(
        self, columns: dict[Term, Array], group: Array, slots: Array, per_class: bool = False
    ) -> Cases:
        precisions = set(self.examples.precisions)
        precision = precisions.pop() if len(precisions) == 1 else np.float64
        thresholds = self.thresholds[slots] if per_class and self.thresholds is not None else None
        return Cases(columns, group, len(slots), slots, precision, thresholds)

    def _stacked(self, classes: range, view: View) -> Cases:
        examples = self.examples
        shared = self._shared(ACTUAL) if view is View.BALANCED else self._shared()
        columns = {term: join([values] * len(classes)) for term, values in shared.items()}
        columns[SCORE] = join([examples.scores[k] for k in classes]).astype(float, copy=False)
        columns[LABEL] = join(
            [
                examples.labels[k] if examples.labels else examples.columns[ACTUAL] == k
                for k in classes
            ]
        )
        if view is View.POOLED:
            group = np.broadcast_to(np.int32(0), len(columns[SCORE]))
            group = join([self.group] * len(classes)) if self.groups > 1 else group
            return self._cases(columns, group, np.arange(self.groups))
        group = join(
            [self.group + i * self.groups if i else self.group for i in range(len(classes))]
        )
        slots = np.add.outer(np.array(classes), np.arange(self.groups) * self.classes).ravel()
        cases = self._cases(columns, group, slots, True)
        return replace(cases, precision=examples.precisions[classes[0]])

    def _per_group(self, view: View) -> Cases:
        columns = self._shared()
        if view is View.POOLED and self.examples.scores:
            return self._stacked(range(self.classes), view)
        if view is View.TOP:
            predicted, columns[SCORE] = self._top()
            columns[LABEL] = predicted == self.examples.columns[ACTUAL]
        elif view in (View.TRUTH, View.RANK):
            columns[SCORE] = self._true_scores() if view is View.TRUTH else self._true_ranks()
            columns[LABEL] = np.ones(len(self.group), bool)
        elif SCORE not in columns:
            columns[SCORE] = np.broadcast_to(0.0, len(self.group))  # resamples sort every view
        return self._cases(columns, self.group, np.arange(self.groups))

    def _choices(self) -> Cases:
        """A positive case for each example's class, and a false positive for each mistake."""
        actual, predicted = self.examples.columns[ACTUAL], self.predicted()
        wrong = np.flatnonzero(actual != predicted)
        columns = {term: join([v, v[wrong]]) for term, v in self._shared().items()}
        columns[LABEL] = np.arange(len(actual) + len(wrong)) < len(actual)
        columns[SCORE] = join([actual == predicted, np.ones(len(wrong))]).astype(float)
        first = self.group * np.int64(self.classes)
        own, chosen = (
            (first + actual, first + predicted) if self.slot is None else np.split(self.slot, 2)
        )
        slot = join([own, chosen[wrong]])
        return self._cases(columns, slot, np.arange(self.slots))

    def _dropped(self, per_class: bool) -> Cases:
        dropped = self.examples.dropped
        assert dropped is not None
        group = self.frame_group if dropped.rows is None else self.frame_group[dropped.rows]
        if per_class and CLASS in dropped.columns:
            member = dropped.columns[CLASS]
            slot = (group * np.int64(self.classes) + member)[member >= 0]
            return self._cases({}, slot, np.arange(self.slots))
        return self._cases(dropped.columns, group, np.arange(self.groups))

    def _top(self) -> tuple[Array, Array]:
        best, top = np.zeros(len(self.group), np.int32), np.full(len(self.group), -np.inf)
        for k, scores in enumerate(self.examples.scores):
            np.copyto(best, k, where=scores > top)
            np.maximum(top, scores, out=top)
        return best, top

    def _true_scores(self) -> Array:
        truth = np.zeros(len(self.group))
        for k, scores in enumerate(self.examples.scores):
            np.copyto(truth, scores, where=self.examples.columns[ACTUAL] == k)
        return truth

    def _true_ranks(self) -> Array:
        truth, ranks = self._true_scores(), np.zeros(len(self.group))
        for k, scores in enumerate(self.examples.scores):
            ranks += (scores > truth) | ((scores == truth) & (self.examples.columns[ACTUAL] > k))
        return ranks
