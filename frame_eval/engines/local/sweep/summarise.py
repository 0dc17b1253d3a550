"""Terms over classes: each view's problems are measured, and their values combined."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from frame_eval.engines.local.cases.codes import compact, pair_codes
from frame_eval.engines.local.cases.of_classes import are_chosen
from frame_eval.engines.local.cases.problems import Cases, Problems
from frame_eval.engines.local.cases.units import by_unit
from frame_eval.engines.local.sweep.groupings import Runs, grouping_of
from frame_eval.engines.local.sweep.measure import for_each_part, measure
from frame_eval.engines.local.sweep.part import Part, pieces_of
from frame_eval.engines.local.sweep.plan import Plan
from frame_eval.engines.local.sweep.resample import Draws
from frame_eval.engines.local.sweep.sort import SortedCases
from frame_eval.formula.as_numpy import Array, Calculator
from frame_eval.formula.classes import Scope, View, by_scope
from frame_eval.formula.columns import CLASS, GROUP_THRESHOLD, IS_CHOSEN, UNIT
from frame_eval.formula.term import CROSSINGS, Rows, Term, walk
from frame_eval.request.layout import Kind


def summarise(
    problems: Problems,
    terms: Sequence[Term],
    draws: Draws | None = None,
    known: Mapping[Term, Array] | None = None,
) -> list[Array]:
    """A value for each slot, or for each group. Resamples lie on axis 0."""
    terms = problems.examples.own(terms)
    classes = Runs.of(problems.group_of_slot, problems.groups)
    calculate = Calculator(known or {}, {Rows.CLASSES: classes})
    if (layout := problems.examples.layout).only is not None:
        chosen = are_chosen(layout, problems.examples.classes)
        calculate.known[IS_CHOSEN] = chosen[problems.class_of_slot]
    # The units come last, since their columns may read any other value.
    parts = walk(terms, {"resampled", "per_value"})
    scopes = by_scope(t for t in parts if t.args and t.args[0].rows is None)
    for scope, per_class in sorted(scopes, key=lambda key: key[0].view is View.UNITS):
        wanted = scopes[scope, per_class]
        if scope.view is View.PER:
            calculate.known.update(_over_units(problems, wanted, per_class))
            continue
        plan = _plan(problems, scope, per_class, [term.args[0] for term in wanted], calculate)
        if scope.view is View.UNITS:
            blocks: Sequence[Callable[[], Cases]] = [
                partial(_units, problems, plan, per_class, calculate)
            ]
        else:
            blocks = _side(problems, scope).blocks(scope.view, per_class)
        values = measure(blocks, plan, problems.size(per_class), draws, 1 / len(scopes))
        calculate.known.update(zip(wanted, values, strict=True))
    return [calculate(term) for term in terms]


def of_units(
    problems: Problems, terms: Sequence[Term], per_class: bool
) -> tuple[Array, Array, list[Array]]:
    """For each cluster of each slot, or of each group: that slot, the cluster, and these terms."""
    sums = [term.args[0].args[0] for term in walk(terms, CROSSINGS) if term.op == "per_unit"]
    given = [term.args[0] for term in walk(sums, CROSSINGS) if term.op == "given"]
    outer = Calculator(dict(zip(given, summarise(problems, given), strict=True)), {})
    units = _units(problems, Plan([*terms, UNIT], {}), per_class, outer)
    calculate = Calculator(units.columns, {})
    return units.group, units.columns[UNIT], [calculate(term) for term in terms]


def on_rows(problems: Problems, per_class: bool, term: Term, values: Array) -> Array:
    """A term's values, one for each slot or for each group."""
    if per_class and term.rows is None and values.ndim:
        return values[..., problems.group_of_slot]
    return np.broadcast_to(values, (*values.shape[:-1], problems.size(per_class)))


def _over_units(problems: Problems, terms: list[Term], per_class: bool) -> dict[Term, Array]:
    """Terms of `View.PER`. Its columns are a summary in which every unit is a group."""
    divided, groups, slots = by_unit(problems)
    operands = [term.args[0] for term in terms]
    columns = [term for term in walk(operands, CROSSINGS) if term.op == "per_value"]
    found = summarise(divided, [term.args[0] for term in columns])
    known = {
        term: on_rows(divided, per_class, term.args[0], values)
        for term, values in zip(columns, found, strict=True)
    }
    units = grouping_of(slots if per_class else groups, problems.size(per_class))
    return dict(zip(terms, map(Calculator(known, {Rows.PER: units}), operands), strict=True))


def _side(problems: Problems, scope: Scope) -> Problems:
    side = problems.baseline if scope.of_baseline else problems
    assert side is not None
    return side


def _plan(
    problems: Problems, scope: Scope, per_class: bool, terms: list[Term], outer: Calculator
) -> Plan:
    given = {
        term: on_rows(problems, per_class, term.args[0], outer(term.args[0]))
        for term in walk(terms, CROSSINGS)
        if term.op == "given"
    }
    if per_class and (thresholds := _side(problems, scope).thresholds) is not None:
        given[GROUP_THRESHOLD] = thresholds
    return Plan(terms, given)


def _units(problems: Problems, plan: Plan, per_class: bool, outer: Calculator) -> Cases:
    """A case for each unit of each group, or of each slot, with the columns that the plan reads."""
    columns, is_long = problems.examples.columns, per_class and CLASS in problems.examples.columns
    owner = problems.slot_of(CLASS, problems.calculator([])) if is_long else problems.group
    unit = np.arange(len(owner))
    if UNIT in columns:
        width = int(columns[UNIT].max(initial=0)) + 1
        unit, used = compact(
            pair_codes(owner, columns[UNIT], width), problems.size(is_long) * width
        )
        owner, cluster = np.divmod(used, width)
    # Where an example has a case of every class, each class has all of the group's units.
    classes = problems.classes if per_class and not is_long else 1
    wanted = {term.args[0]: term for term in plan.parts if term.op == "per_unit"}
    sums = {term: np.zeros((classes, len(owner))) for term in wanted.values()}
    layout = problems.examples.layout
    has_one_case = UNIT not in columns and layout.kind is Kind.BINARY and not layout.is_soft
    for (scope, by_class), terms in by_scope(wanted).items():
        side = _side(problems, scope)
        side = replace(side, examples=side.examples.with_column(UNIT, unit))
        own = _plan(problems, scope, by_class, [UNIT, *(term.args[0] for term in terms)], outer)
        totals = [sums[wanted[term]] for term in terms]
        _add_up(side, scope.view, by_class, own, totals, has_one_case)
    if UNIT in plan.parts:
        sums[UNIT] = np.tile(cluster, classes)
    if classes > 1:
        owner = pair_codes(owner, np.arange(classes)[:, None], classes).ravel()
    size = problems.size(per_class)
    return Cases({term: v.ravel() for term, v in sums.items()}, owner, size, np.arange(size))


def _add_up(
    problems: Problems,
    view: View,
    by_class: bool,
    plan: Plan,
    sums: list[Array],
    has_one_case: bool,
) -> None:
    """Add each case's terms to its unit's sums. The plan's first term is the unit."""
    locks = [threading.Lock() for _ in sums]

    def work(cases: Cases | SortedCases, plan: Plan) -> None:
        for group, place, *columns in Part(cases, pieces_of(cases, plan), plan).per_row(
            plan.terms, None
        ):
            if len(sums[0]) > 1:
                place = place + problems.class_of_slot[cases.slots[group]] * sums[0].shape[1]
            for total, lock, values in zip(sums, locks, columns, strict=True):
                values = values.astype(float, copy=False)
                values = np.where(np.isnan(values), 0, values) if np.isnan(values.sum()) else values
                if has_one_case:  # a plain write needs no lock, and lets other threads run
                    total[0][place] = values
                    continue
                with lock:
                    np.add.at(total.reshape(-1), place, values)

    for_each_part(problems.blocks(view, by_class), plan, False, work)
