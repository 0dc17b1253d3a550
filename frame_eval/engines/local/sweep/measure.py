"""The sweep's interface: terms in, arrays out."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from frame_eval import threads
from frame_eval.engines.local.cases.problems import Cases, Problems
from frame_eval.engines.local.sweep.groupings import Runs
from frame_eval.engines.local.sweep.part import Part, Plan, pieces_of
from frame_eval.engines.local.sweep.piece import Piece
from frame_eval.engines.local.sweep.repeats import merge_repeats
from frame_eval.engines.local.sweep.resample import Draws, Resampler
from frame_eval.engines.local.sweep.sort import SortedCases, sorted_parts
from frame_eval.formula.as_numpy import Array, Calculator
from frame_eval.formula.classes import View
from frame_eval.formula.columns import ROW_THRESHOLD, UNIT
from frame_eval.formula.term import Rows, Term, walk

Result = TypeVar("Result")

# A part of more chunks than this is worth all the threads to itself.
_LARGE_PART = 4


def summarise(problems: Problems, terms: Sequence[Term], draws: Draws | None = None) -> list[Array]:
    """Terms over classes: a value for each slot, or for each group. Resamples lie on axis 0."""
    by_view: dict[tuple[View, bool], list[Term]] = defaultdict(list)
    for term in walk(terms):
        if term.op in ("each", "whole"):
            by_view[term.value, term.op == "each"].append(term)
    known: dict[Term, Array] = {}
    for (view, per_class), wanted in by_view.items():
        values = measure(
            problems, [term.args[0] for term in wanted], view, per_class, draws, 1 / len(by_view)
        )
        known.update(zip(wanted, values, strict=True))
    calculate = Calculator(known, {Rows.CLASSES: Runs.of(problems.group_of_slot, problems.groups)})
    return [calculate(term) for term in terms]


def measure(
    problems: Problems,
    terms: Sequence[Term],
    view: View = View.OWN,
    per_class: bool = True,
    draws: Draws | None = None,
    share: float = 1,
) -> list[Array]:
    """Terms of a binary problem, for each problem of a view. `share` is of the draws' work."""
    shape = (*([] if draws is None else [draws.resamples]), problems.size(view, per_class))
    results = [np.empty(shape) for _ in terms]

    def work(cases: Cases | SortedCases, plan: Plan) -> None:
        def store(pieces: list[Piece], resamples: Any = ...) -> None:
            part = Part(cases, pieces, plan)
            for result, term in zip(results, plan.terms, strict=True):
                result[resamples, cases.slots] = part.per_group(term)

        if draws is None:
            return store(pieces_of(cases, plan))
        assert isinstance(cases, SortedCases)
        resampler = Resampler(cases, plan, draws)

        def on_batch(resamples: slice) -> None:
            store([resampler.piece(resamples)], resamples)
            values = (resamples.stop - resamples.start) * len(cases.slots)
            draws.done(share * values / max(math.prod(shape), 1))

        threads.parallel(on_batch, resampler.batches)
        return None

    _for_each_part(problems.blocks(view, per_class), Plan(terms), draws is not None, work)
    return results


def tabulate(
    problems: Problems, terms: Sequence[Term], keep: Term | None = None
) -> tuple[Array, list[Array]]:
    """The rows of the terms' table where `keep` holds: their slots, and each term's values.

    A slot's rows stand together, by falling score.
    """

    def work(cases: Cases | SortedCases, plan: Plan) -> list[list[Array]]:
        wanted, kept = plan.terms[: len(terms)], None if keep is None else plan.terms[-1]
        stretches = Part(cases, pieces_of(cases, plan), plan).per_row(wanted, kept)
        return [[cases.slots[group], *columns] for group, *columns in stretches]

    plan = Plan([*terms, *([] if keep is None else [keep])])
    found = _for_each_part(problems.blocks(View.OWN), plan, False, work)
    stretches = [stretch for part in found for stretch in part]
    slots, *columns = threads.parallel(
        lambda c: np.concatenate([stretch[c] for stretch in stretches] or [np.empty(0, int)]),
        range(len(terms) + 1),
    )
    return slots, columns


def _for_each_part(
    blocks: Sequence[Callable[[], Cases]],
    plan: Plan,
    resampled: bool,
    work: Callable[[Cases | SortedCases, Plan], Result],
) -> list[Result]:
    unused = {term for term in (ROW_THRESHOLD, UNIT) if term not in plan.parts}
    unused -= {UNIT} if resampled else set()

    def on_block(block: Callable[[], Cases]) -> list[Result]:
        cases = block()
        cases = replace(cases, columns={t: v for t, v in cases.columns.items() if t not in unused})
        if not (plan.needs_order or resampled):
            return [work(cases, plan)]
        cases, own_plan = merge_repeats(cases, plan)
        sizes, parts = zip(*sorted_parts(cases), strict=True)

        def on_part(p: int) -> tuple[int, Result]:
            return p, work(parts[p](), own_plan)

        large = [p for p, size in enumerate(sizes) if size > _LARGE_PART * threads.CHUNK_ROWS]
        small = [p for p in range(len(parts)) if p not in large]
        done = dict([*map(on_part, large), *threads.parallel(on_part, small)])
        return [done[p] for p in range(len(parts))]

    return [result for results in threads.parallel(on_block, blocks) for result in results]
