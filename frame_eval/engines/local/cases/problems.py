"""A model's examples as binary problems: one for each class of each group."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from frame_eval import threads
from frame_eval.engines.local.cases.codes import compact, pair_codes
from frame_eval.engines.local.cases.examples import Examples
from frame_eval.engines.local.cases.of_classes import columns_for, grades
from frame_eval.errors import EvalError
from frame_eval.formula.as_numpy import ACROSS, Array, Calculator, join
from frame_eval.formula.classes import View
from frame_eval.formula.columns import (
    ACTUAL,
    CARRIED,
    CLASS,
    GRADE,
    INVALID,
    PREDICTED,
    SCORE,
)
from frame_eval.formula.term import Term, as_term, substitute
from frame_eval.reading.views import Recipe, recipes

# A few GB at the peak. The limits in docs/methods.md give the measurements.
MAX_CELLS = 10_000_000


def require_few_cells(factors: Sequence[tuple[int, str]], limit: int = MAX_CELLS) -> None:
    """The cells are the product of the factors, each a count and what it counts."""
    if (cells := math.prod(count for count, _ in factors)) > limit:
        product = " x ".join(f"{count:,} {what}" for count, what in factors if count > 1)
        raise EvalError(
            f"This call needs {cells:,} cells ({product}), past the limit of {limit:,}. Split it"
            " into smaller calls, and check that no key or label is really a column of identifiers."
        )


class _Cheap:
    """The terms that read no more than a few columns, and so are not worth remembering."""

    def __contains__(self, term: object) -> bool:
        return isinstance(term, Term) and term.op not in ACROSS


@dataclass(frozen=True, eq=False)
class Cases:
    """Binary problems, numbered from 0 by `group`. Some may have no rows."""

    columns: dict[Term, Array]
    group: Array
    groups: int
    # Where each problem's results belong among all the problems of a view.
    slots: Array
    precision: Any = np.float64


@dataclass(frozen=True, eq=False)
class Problems:
    """The problems of one model. A slot is a problem's position in an array of results.

    Slots are ordered by group, and then by class.
    """

    examples: Examples
    # The group of every row of the frame, and of every example.
    frame_group: Array
    group: Array
    groups: int
    classes: int
    group_of_slot: Array
    class_of_slot: Array
    # For each column of classes, every example's slot. It is empty if every class has a slot.
    slot: dict[Term, Array] = field(default_factory=dict)
    thresholds: Array | None = None
    # The model that this one is paired with. It has the same rows and slots.
    baseline: "Problems | None" = None

    @classmethod
    def of(
        cls, examples: Examples, frame_group: Array, groups: int, classes: int, every_class: bool
    ) -> Self:
        """Without `every_class`, long rows and predicted labels get only the slots they use."""
        group = frame_group if examples.rows is None else frame_group[examples.rows]
        named = [CLASS] if CLASS in examples.columns else [ACTUAL, PREDICTED]
        slot, are_named = {}, named[-1] in examples.columns
        if are_named and not every_class:
            members = [examples.columns[term] for term in named]
            if INVALID in examples.columns:  # such a prediction has no class, and takes no slot
                members[-1] = np.where(members[-1] < 0, members[0], members[-1])
            keys = join([pair_codes(group, member, classes) for member in members])
            codes, used = compact(keys, groups * classes)
            slot = dict(zip(named, np.split(codes, len(named)), strict=True))
        else:
            if are_named:
                require_few_cells([(groups, "groups"), (classes, "classes")])
            used = np.arange(groups * classes)
        if classes == 1:  # the usual case, which needs no division
            owner, member = used, np.zeros_like(used)
        else:
            owner, member = np.divmod(used, max(classes, 1))
        return cls(examples, frame_group, group, groups, classes, owner, member, slot)

    @property
    def slots(self) -> int:
        return len(self.group_of_slot)

    def size(self, per_class: bool) -> int:
        return self.slots if per_class else self.groups

    def blocks(self, view: View, per_class: bool = True) -> list[Callable[[], Cases]]:
        """The view's cases, in blocks of whole problems that are built when called."""
        if view is View.DROPPED:
            return [partial(self._dropped, per_class)]
        added = columns_for(view, self.examples, self.group, self.thresholds)
        if not added:
            return self._blocks(view, per_class)
        examples = replace(self.examples, columns={**self.examples.columns, **added})
        return replace(self, examples=examples)._blocks(view, per_class)

    def _blocks(self, view: View, per_class: bool) -> list[Callable[[], Cases]]:
        found = recipes(view, self.examples.layout, self.examples.columns)
        if found[0].shared and not self.examples.shared:
            self._share(found[0].shared)
        if found[0].for_every_class:
            places = grades(self.examples) if view is View.DISTANCES else np.zeros(self.classes)
            found = [_for_class(found[0], k, places[k]) for k in range(self.classes)]
        if not (per_class and all(r.columns.get(CLASS, CLASS).op == "constant" for r in found)):
            return [partial(self._together, found, view, per_class)]
        alike = len(set(self.examples.precisions)) == 1
        at_once = max(threads.CHUNK_ROWS // max(len(self.group), 1), 1) if alike else 1
        return [
            partial(self._by_class, found, span, view)
            for span in threads.chunks(len(found), at_once)
        ]

    def calculator(self, terms: Sequence[Term]) -> Calculator:
        """Computes terms of the examples. It caches little, as each class may have its own."""
        calculate = Calculator(self.examples.columns | self.examples.shared, {})
        calculate.used_once = _Cheap() if terms else frozenset()
        return calculate

    def _share(self, terms: Sequence[Term]) -> None:
        """Computes what the recipes of all classes read, on threads."""

        def of_rows(rows: slice) -> list[Array]:
            calculate = Calculator({t: v[rows] for t, v in self.examples.columns.items()}, {})
            calculate.used_once = _Cheap()
            return list(map(calculate, terms))

        spans = threads.chunks(len(self.group), max(threads.CHUNK_ROWS // 8, 1)) or [slice(0, 0)]
        parts = zip(*threads.parallel(of_rows, spans), strict=True)
        self.examples.shared.update(zip(terms, map(join, parts), strict=True))

    def slot_of(self, member: Term, calculate: Calculator) -> Array:
        """Each example's slot, given a term for its class."""
        if member in self.slot:
            return self.slot[member]
        if member is CLASS and CLASS not in self.examples.columns:
            return self.group
        return pair_codes(self.group, calculate(member).astype(np.int64), self.classes)

    def _together(self, found: Sequence[Recipe], view: View, per_class: bool) -> Cases:
        """The cases of all the recipes, in one block."""

        def problem(recipe: Recipe, calculate: Calculator) -> Array:
            return (
                self.slot_of(recipe.columns.get(CLASS, CLASS), calculate)
                if per_class
                else self.group
            )

        precisions = set(self.examples.precisions)
        precision = precisions.pop() if len(precisions) == 1 else np.float64
        return self._cases(found, view, problem, np.arange(self.size(per_class)), precision)

    def _by_class(self, found: Sequence[Recipe], span: slice, view: View) -> Cases:
        """The cases of a range of classes, each of which has one recipe."""

        def problem(recipe: Recipe, _: Calculator) -> Array:
            before = int(recipe.columns[CLASS].value) - span.start
            return self.group + before * self.groups if before else self.group

        classes, precisions = np.arange(span.start, span.stop), self.examples.precisions
        slots = np.add.outer(classes, np.arange(self.groups) * self.classes).ravel()
        return self._cases(
            found[span], view, problem, slots, precisions[span.start % len(precisions)]
        )

    def _cases(
        self,
        found: Sequence[Recipe],
        view: View,
        problem: Callable[[Recipe, Calculator], Array],
        slots: Array,
        precision: Any,
    ) -> Cases:
        held = CARRIED | {ACTUAL} if view is View.BALANCED else CARRIED
        # A tally's columns are sums already, and are handed on as they are.
        carried = {term: term for term in self.examples.columns if term in held or term.args}
        terms = [term for recipe in found for term in recipe.columns.values()]
        calculate, parts, groups = self.calculator(terms), [], []
        for recipe in found:
            rows = (
                slice(None) if recipe.only_if is None else np.flatnonzero(calculate(recipe.only_if))
            )
            # Resampling sorts the cases by score, so a view that has no scores is given zeros.
            columns = {**carried, **recipe.columns}
            columns.setdefault(SCORE, as_term(0))
            parts.append(
                {
                    t: self._column(t, calculate(v))[rows]
                    for t, v in columns.items()
                    if t is not CLASS
                }
            )
            groups.append(problem(recipe, calculate)[rows])
        count = sum(map(len, groups))
        group = join(groups) if len(slots) > 1 else np.broadcast_to(np.int32(0), count)
        joined = {term: join([part[term] for part in parts]) for term in parts[0]}
        return Cases(joined, group, len(slots), slots, precision)

    def _column(self, term: Term, values: Array) -> Array:
        if term is SCORE or values.dtype == np.float32:
            values = values.astype(float, copy=False)
        return values if values.ndim else np.broadcast_to(values, len(self.group))

    def _dropped(self, per_class: bool) -> Cases:
        dropped = self.examples.dropped
        assert dropped is not None
        group = self.frame_group if dropped.rows is None else self.frame_group[dropped.rows]
        if per_class and CLASS in dropped.columns:
            known = np.flatnonzero(dropped.columns[CLASS] >= 0)
            dropped = dropped.take(known)
            group = pair_codes(group[known], dropped.columns[CLASS], self.classes)
        return Cases(dropped.columns, group, self.size(per_class), np.arange(self.size(per_class)))


def _for_class(recipe: Recipe, position: int, grade: float) -> Recipe:
    known = {CLASS: as_term(position), GRADE: as_term(grade)}
    return Recipe({k: substitute(v, known) for k, v in {CLASS: CLASS, **recipe.columns}.items()})
