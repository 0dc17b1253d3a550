"""Making a binarization's cases from the examples, by following its compiled recipes."""

from collections.abc import Sequence

import numpy as np

from frame_eval import threads
from frame_eval.engines.local.batch import Batch
from frame_eval.engines.local.codes import pair_codes
from frame_eval.engines.local.problems import Problems
from frame_eval.engines.local.program import CHOSEN, GRADES, GROUP, THRESHOLDS, CasePlan
from frame_eval.engines.local.read.classes import are_chosen
from frame_eval.engines.local.segments import GroupIds, Grouping, Segments, grouping_of
from frame_eval.formula.classes import Binarization
from frame_eval.formula.columns import CLASS, GRADE, SCORE
from frame_eval.formula.operations import Array, join
from frame_eval.formula.steps import DEFAULT_INPUTS, Values
from frame_eval.formula.term import Term
from frame_eval.request.classes import grades_of


def class_spans(plan: CasePlan, problems: Problems) -> Sequence[slice | None]:
    """The ranges of classes whose cases are made together. None is all the cases at once."""
    examples = problems.examples
    if any(term not in examples.shared for term in plan.shared_terms):
        _compute_shared(plan, problems)
    if not (plan.by_class and (plan.has_recipe_per_class or plan.repeats_recipe)):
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
