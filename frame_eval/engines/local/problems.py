"""A model's examples as binary problems, one for each class of each group, and their cases."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from frame_eval import threads
from frame_eval.engines.local.batch import Batch, GroupIds, Grouping, Segments, grouping_of
from frame_eval.engines.local.codes import compact, pair_codes
from frame_eval.engines.local.program import CHOSEN, GRADES, GROUP, THRESHOLDS, CasePlan
from frame_eval.engines.local.read.classes import are_chosen
from frame_eval.engines.local.read.examples import Examples
from frame_eval.errors import EvalError
from frame_eval.formula.classes import Binarization, Scope
from frame_eval.formula.columns import ACTUAL, CLASS, GRADE, INVALID, PREDICTED, SCORE
from frame_eval.formula.operations import Array, join
from frame_eval.formula.steps import DEFAULT_INPUTS, Values
from frame_eval.formula.term import Term
from frame_eval.request.classes import grades_of

# A few GB at the peak. The manual's table of limits gives the measurements.
MAX_CELLS = 10_000_000


def require_few_cells(factors: Sequence[tuple[int, str]], limit: int = MAX_CELLS) -> None:
    """The cells are the product of the factors, each a count and what it counts."""
    if (cells := math.prod(count for count, _ in factors)) > limit:
        product = " x ".join(f"{count:,} {what}" for count, what in factors if count > 1)
        raise EvalError(
            f"This call needs {cells:,} cells ({product}), past the limit of {limit:,}. Split it"
            " into smaller calls, and check that no key or label is really a column of identifiers."
        )


@dataclass(eq=False)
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
            owner, member = used, np.zeros(len(used), int)
        else:
            owner, member = np.divmod(used, max(classes, 1))
        return cls(examples, frame_group, group, groups, classes, owner, member, slot)

    @property
    def slots(self) -> int:
        return len(self.group_of_slot)

    def size(self, by_class: bool) -> int:
        return len(self.group_of_slot) if by_class else self.groups

    def side(self, scope: Scope) -> "Problems":
        side = self.baseline if scope.of_baseline else self
        assert side is not None
        return side

    def with_column(self, term: Term, values: Array) -> "Problems":
        return replace(self, examples=self.examples.with_column(term, values))

    def slot_of(self, member: Term, classes: Array | None = None) -> Array:
        """Each example's slot. `classes` are the values of `member`, unless that is a column."""
        if member in self.slot:
            return self.slot[member]
        classes = self.examples.columns.get(member) if classes is None else classes
        if classes is None:  # a binary frame
            return self.group
        return pair_codes(self.group, classes.astype(np.int64), self.classes)

    def regrouped(self, examples: Examples, group: Array, parent: Array) -> "Problems":
        """These examples in new groups, each with the thresholds of its `parent` group."""
        problems = Problems.of(examples, group, len(parent), self.classes, not self.slot)
        if self.thresholds is not None:
            problems.thresholds = self.thresholds[self._parent_slots(problems, parent)]
        return problems

    def by_unit(self, keys: Sequence[Term]) -> tuple["Problems", Array, Array]:
        """The problems with each value of `per` in a group as a group of its own.

        With them come the group that each new group came from, and likewise for the slots.
        """
        examples, unit = replace(self.examples, rows=None), self.examples.columns[keys[0]]
        for key in keys[1:]:
            width = int(examples.columns[key].max(initial=0)) + 1
            pairs = pair_codes(unit, examples.columns[key], width)
            unit = compact(pairs, (int(unit.max(initial=0)) + 1) * width)[0]
        width = int(unit.max(initial=-1)) + 1
        pairs = pair_codes(self.group, unit, width) if self.groups > 1 else unit
        unit, used = compact(pairs, self.groups * width)
        parent = used // max(width, 1)
        # A class that has no row in a unit of a long frame does not count there, and needs no slot.
        every_class = not self.slot and CLASS not in examples.columns
        units = Problems.of(examples, unit, len(used), self.classes, every_class)
        slots = self._parent_slots(units, parent)
        units.thresholds = None if self.thresholds is None else self.thresholds[slots]
        units.baseline = self.baseline and self.baseline.by_unit(keys)[0]
        return units, parent, slots

    def _parent_slots(self, parts: "Problems", parent: Array) -> Array:
        slots = pair_codes(parent[parts.group_of_slot], parts.class_of_slot, self.classes)
        if not self.slot:
            return slots
        return np.searchsorted(
            pair_codes(self.group_of_slot, self.class_of_slot, self.classes), slots
        )


def class_spans(plan: CasePlan, problems: Problems) -> Sequence[slice | None]:
    """The ranges of classes whose cases are made together. None is all the cases at once."""
    examples = problems.examples
    if any(term not in examples.shared for term in plan.shared_terms):
        _compute_shared(plan, problems)
    if not (plan.by_class and (plan.repeats_recipe or plan.recipes[0].member.op == "constant")):
        return [None]
    are_alike = len(set(examples.schema.precisions)) == 1
    at_once = max(threads.CHUNK_ROWS // max(len(problems.group), 1), 1) if are_alike else 1
    return threads.chunks(problems.classes, at_once)


def make_cases(plan: CasePlan, problems: Problems, span: slice | None) -> Batch:
    if plan.binarization is Binarization.DROPPED:
        return _dropped(problems, plan.by_class)
    examples, inputs = problems.examples, _inputs(plan, problems)
    precisions = examples.schema.precisions
    recipes = plan.recipes * problems.classes if plan.repeats_recipe else plan.recipes
    if span is None:
        positions, slots = range(len(recipes)), np.arange(problems.size(plan.by_class))
        precision = precisions[0] if len(set(precisions)) == 1 else np.float64
    else:
        positions = range(span.start, span.stop)
        slots = np.add.outer(positions, np.arange(problems.groups) * problems.classes).ravel()
        precision = precisions[span.start % len(precisions)]

    carried = {term: values for term, values in examples.columns.items() if term in plan.columns}
    parts, groups = [], []
    for k in positions:
        recipe, values = recipes[k], dict(inputs)
        if plan.repeats_recipe:
            values |= {CLASS: np.float64(k), GRADE: inputs[GRADES][k] if GRADES in inputs else None}
        outputs = recipe.block.run(values)
        rows = np.flatnonzero(outputs.pop()) if recipe.is_filtered else slice(None)
        columns = carried | dict(zip(recipe.columns, outputs, strict=True))
        member = columns.pop(CLASS, None)
        if span is not None:
            group = (
                problems.group + (k - span.start) * problems.groups
                if k > span.start
                else problems.group
            )
        else:
            group = problems.slot_of(recipe.member, member) if plan.by_class else problems.group
        parts.append({t: _column(t, v, len(group))[rows] for t, v in columns.items()})
        groups.append(group[rows])
    grouping: Grouping = Segments(np.array([0, sum(map(len, groups))]))
    if len(slots) != 1:
        grouping = GroupIds(join(groups), len(slots))
    columns = {term: join([part[term] for part in parts]) for term in parts[0]}
    return Batch(columns, grouping, slots, precision)


def _inputs(plan: CasePlan, problems: Problems) -> Values:
    examples, layout = problems.examples, problems.examples.layout
    inputs: Values = {**DEFAULT_INPUTS, **examples.columns, **examples.shared}
    if layout.only is not None:
        inputs[CHOSEN] = are_chosen(layout, examples.classes)
    if (
        plan.binarization is Binarization.DISTANCES
    ):  # a prediction that is no class is -1, and has no grade
        inputs[GRADES] = np.array([*grades_of(layout, examples.classes.to_list()), np.nan])
    if (
        plan.binarization in (Binarization.CELLS, Binarization.MATCHES)
        and problems.thresholds is not None
    ):
        inputs[THRESHOLDS] = problems.thresholds.reshape(-1, problems.classes)
        inputs[GROUP] = problems.group
    return inputs


def _compute_shared(plan: CasePlan, problems: Problems) -> None:
    columns = problems.examples.columns

    def of_rows(rows: slice) -> list[Array]:
        return plan.shared.run({**DEFAULT_INPUTS, **{t: v[rows] for t, v in columns.items()}})

    spans = threads.chunks(len(problems.group), max(threads.CHUNK_ROWS // 8, 1)) or [slice(0, 0)]
    parts = zip(*threads.parallel(of_rows, spans), strict=True)
    problems.examples.shared.update(zip(plan.shared_terms, map(join, parts), strict=True))


def _column(term: Term, values: Array, rows: int) -> Array:
    if term is SCORE or values.dtype == np.float32:
        values = values.astype(float, copy=False)
    return values if values.ndim else np.broadcast_to(values, rows)


def _dropped(problems: Problems, by_class: bool) -> Batch:
    dropped, size = problems.examples.dropped, problems.size(by_class)
    assert dropped is not None
    group = problems.frame_group if dropped.rows is None else problems.frame_group[dropped.rows]
    if by_class and CLASS in dropped.columns:
        known = np.flatnonzero(dropped.columns[CLASS] >= 0)
        dropped = dropped.take(known)
        group = pair_codes(group[known], dropped.columns[CLASS], problems.classes)
    return Batch(dropped.columns, grouping_of(group, size), np.arange(size))
