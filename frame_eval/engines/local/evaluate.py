"""Running a plan on one model's problems: each stage's scan, and then the arithmetic over them."""

import math
import threading
from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np

from frame_eval import threads
from frame_eval.engines.local.batch import Batch, Segments, grouping_of
from frame_eval.engines.local.codes import compact, pair_codes
from frame_eval.engines.local.problems import Problems, class_spans, make_cases
from frame_eval.engines.local.program import (
    CaseStage,
    ClusterTable,
    PerStage,
    Plan,
    Scan,
    Stage,
    UnitStage,
)
from frame_eval.engines.local.read.classes import are_chosen
from frame_eval.engines.local.scan import Draws, map_parts, resample, run_scan
from frame_eval.formula.columns import CLASS, GROUP_THRESHOLD, IS_CHOSEN, UNIT
from frame_eval.formula.operations import Array, fill_null
from frame_eval.formula.steps import DEFAULT_INPUTS, Values
from frame_eval.formula.term import Rows, Term
from frame_eval.request.layout import Kind

Result = TypeVar("Result")
# The values of the operands of a stage's broadcast terms, by those terms.
Outer = Mapping[Term, Array]


def evaluate(
    plan: Plan, problems: Problems, draws: Draws | None = None, known: Outer | None = None
) -> list[Array]:
    """Each term's value for each slot, or for each group. Resamples lie on axis 0."""
    values: Values = {**DEFAULT_INPUTS, **(known or {})}
    if plan.reads_classes:
        values[Rows.CLASSES] = Segments.of(problems.group_of_slot, problems.groups)
    if (layout := problems.examples.layout).only is not None:
        values[IS_CHOSEN] = are_chosen(layout, problems.examples.classes)[problems.class_of_slot]
    for broadcasts, block, stage in plan.stages:
        outer = dict(zip(broadcasts, block.run(values), strict=True)) if broadcasts else {}
        results = _run_stage(stage, problems, outer, draws, 1 / len(plan.stages))
        values.update(zip(stage.terms, results, strict=True))
    return plan.finish.run(values)


def tabulate(stage: CaseStage, problems: Problems) -> tuple[Array, list[Array]]:
    """The rows of the sweep or of the bins: each one's slot, and each term's values.

    A slot's rows stand together, by falling score.
    """
    broadcasts = _broadcasts(stage.scan, problems, stage.cases.by_class, {})
    parts = _map_cases(stage, problems, lambda part: _rows(stage.scan, part, broadcasts))
    chunks = [chunk for part in parts for chunk in part]
    slots, *columns = threads.parallel(
        lambda k: np.concatenate([chunk[k] for chunk in chunks] or [np.empty(0, int)]),
        range(len(stage.terms) + 1),
    )
    return slots, columns


def tabulate_clusters(table: ClusterTable, problems: Problems) -> list[Array]:
    """For each cluster of each slot: the slot, the cluster, and the stage's terms."""
    (terms, plan), stage = table
    outer = dict(zip(terms, evaluate(plan, problems), strict=True))
    chunks = _rows(stage.scan, _units(stage, problems, outer), {})
    return list(map(np.concatenate, zip(*chunks, strict=True)))


def aligned(problems: Problems, by_class: bool, term: Term, values: Array) -> Array:
    """A term's values, one for each slot or for each group."""
    if by_class and term.rows is None and values.ndim:
        return values[..., problems.group_of_slot]
    if values.shape[-1:] == (problems.size(by_class),):
        return values
    return np.broadcast_to(values, (*values.shape[:-1], problems.size(by_class)))


def _run_stage(
    stage: Stage, problems: Problems, outer: Outer, draws: Draws | None, share: float
) -> list[Array]:
    """`share` is the part of a bootstrap's progress bar that this stage stands for."""
    if isinstance(stage, PerStage):
        return _over_units(stage, problems)
    if isinstance(stage, CaseStage):
        by_class, problems = stage.cases.by_class, problems.side(stage.scope)
    else:
        by_class = stage.by_class
    scan, size = stage.scan, problems.size(by_class)
    broadcasts = _broadcasts(scan, problems, by_class, outer)
    shape = (size,) if draws is None else (draws.resamples, size)
    results = [np.empty(shape) for _ in stage.terms]

    def measure(part: Batch) -> None:
        def store(resamples: slice, outputs: list[Array]) -> None:
            assert draws is not None
            for result, values in zip(results, outputs, strict=True):
                result[resamples, part.slots] = values
            stored = (resamples.stop - resamples.start) * len(part.slots)
            draws.done(share * stored / max(math.prod(shape), 1))

        if draws is not None:
            return resample(scan, part, broadcasts, draws, store)
        for result, values in zip(results, run_scan(scan, part, broadcasts)[0], strict=True):
            result[part.slots] = values
        return None

    if isinstance(stage, CaseStage):
        _map_cases(stage, problems, measure)
    else:
        measure(_units(stage, problems, outer))
    return results


def _map_cases(
    stage: CaseStage, problems: Problems, work: Callable[[Batch], Result]
) -> list[Result]:
    """`work` on each part of the stage's cases. Many classes are made a few at a time."""
    results = threads.parallel(
        lambda span: map_parts(stage.scan, make_cases(stage.cases, problems, span), work),
        class_spans(stage.cases, problems),
    )
    return [result for parts in results for result in parts]


def _broadcasts(scan: Scan, problems: Problems, by_class: bool, outer: Outer) -> dict[Term, Array]:
    return {
        term: problems.thresholds  # type: ignore[misc]
        if term is GROUP_THRESHOLD
        else aligned(problems, by_class, term.args[0], outer[term])
        for term in scan.broadcasts
    }


def _rows(scan: Scan, part: Batch, broadcasts: Outer) -> list[list[Array]]:
    """For each chunk of a part, its rows' slots and the scan's columns."""
    chunks = run_scan(scan, part, broadcasts)
    if scan.has_origin:
        width = len(chunks[0]) // 2
        table, origin = chunks[0][:width], chunks[0][width:]
        places = np.searchsorted(table[0], origin[0])
        first = [np.insert(rows, places, row) for rows, row in zip(table, origin, strict=True)]
        chunks = [first, *(chunk[:width] for chunk in chunks[1:])]
    return [[part.slots[group], *columns] for group, *columns in chunks]


def _over_units(stage: PerStage, problems: Problems) -> list[Array]:
    units, groups, slots = problems.by_unit(stage.keys)
    by_class, values = stage.by_class, dict(DEFAULT_INPUTS)
    for term, column in zip(stage.columns, evaluate(stage.plan, units), strict=True):
        values[term] = aligned(units, by_class, term.args[0], column)
    values[Rows.PER] = grouping_of(slots if by_class else groups, problems.size(by_class))
    return stage.block.run(values)


def _units(stage: UnitStage, problems: Problems, outer: Outer) -> Batch:
    """A case for each sampling unit of each group, or of each slot, with its sums as columns."""
    columns, layout = problems.examples.columns, problems.examples.layout
    is_long = stage.by_class and CLASS in columns
    owner = problems.slot_of(CLASS) if is_long else problems.group
    unit = cluster = np.arange(len(owner))
    if UNIT in columns:
        width = int(columns[UNIT].max(initial=0)) + 1
        unit, used = compact(
            pair_codes(owner, columns[UNIT], width), problems.size(is_long) * width
        )
        owner, cluster = np.divmod(used, width)
    # Where an example has a case of every class, each class has all of the group's units.
    classes = problems.classes if stage.by_class and not is_long else 1
    has_one_case = UNIT not in columns and layout.kind is Kind.BINARY and not layout.is_soft
    sums: dict[Term, Array] = {}
    for per_case in stage.sums:
        totals = [np.zeros((classes, len(owner))) for _ in per_case.terms]
        side = problems.side(per_case.scope).with_column(UNIT, unit)
        _add_up(per_case, side, outer, totals, has_one_case)
        sums.update(zip(per_case.terms, map(np.ravel, totals), strict=True))
    if UNIT in stage.scan.columns:
        sums[UNIT] = np.tile(cluster, classes)
    if classes > 1:
        owner = pair_codes(owner, np.arange(classes)[:, None], classes).ravel()
    size = problems.size(stage.by_class)
    return Batch(sums, grouping_of(owner, size), np.arange(size))


def _add_up(
    stage: CaseStage, problems: Problems, outer: Outer, totals: list[Array], has_one_case: bool
) -> None:
    """Add each case's values to its unit's totals. The scan's first column is the unit."""
    broadcasts = _broadcasts(stage.scan, problems, stage.cases.by_class, outer)
    locks, (classes, units) = [threading.Lock() for _ in totals], totals[0].shape

    def add(part: Batch) -> None:
        for group, place, *columns in run_scan(stage.scan, part, broadcasts):
            if classes > 1:
                place = place + problems.class_of_slot[part.slots[group]] * units
            for total, lock, values in zip(totals, locks, columns, strict=True):
                values = values.astype(float, copy=False)
                values = fill_null(values, 0) if np.isnan(values.sum()) else values
                if has_one_case:  # a plain write needs no lock, and lets other threads run
                    total[0][place] = values
                    continue
                with lock:
                    np.add.at(total.reshape(-1), place, values)

    _map_cases(stage, problems, add)
