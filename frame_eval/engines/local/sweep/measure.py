"""The sweep's interface: terms in, arrays out."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from frame_eval import threads
from frame_eval.engines.local.cases.problems import Cases, Problems
from frame_eval.engines.local.sweep.part import Part, pieces_of
from frame_eval.engines.local.sweep.piece import Piece
from frame_eval.engines.local.sweep.plan import Plan
from frame_eval.engines.local.sweep.repeats import merge_repeats
from frame_eval.engines.local.sweep.resample import Draws, Resampler
from frame_eval.engines.local.sweep.sort import SortedCases, sorted_parts
from frame_eval.formula.as_numpy import Array
from frame_eval.formula.classes import View
from frame_eval.formula.columns import ROW_THRESHOLD, UNIT
from frame_eval.formula.term import Term

Result = TypeVar("Result")

# A part with more chunks than this is split among the threads. Smaller parts get one thread each.
_LARGE_PART = 4


def measure(
    blocks: Sequence[Callable[[], Cases]],
    plan: Plan,
    problems: int,
    draws: Draws | None = None,
    share: float = 1,
) -> list[Array]:
    """The value of each of the plan's terms, for each problem.

    With `draws`, axis 0 has a value for each resample, and this call advances the progress bar by
    `share` of a whole bootstrap.
    """
    shape, terms = (problems,) if draws is None else (draws.resamples, problems), plan.terms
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

    for_each_part(blocks, plan, draws is not None, work)
    return results


def tabulate(
    problems: Problems,
    terms: Sequence[Term],
    keep: Term | None = None,
    origin: Sequence[Term] = (),
    view: View = View.OWN,
) -> tuple[Array, list[Array]]:
    """The rows of the terms' table where `keep` holds: their slots, and each term's values.

    A slot's rows stand together, by falling score. Any other view has a problem for each group.
    """

    def work(cases: Cases | SortedCases, plan: Plan) -> list[list[Array]]:
        wanted, kept = plan.terms[: len(terms)], None if keep is None else plan.terms[len(terms)]
        stretches = Part(cases, pieces_of(cases, plan), plan).per_row(wanted, kept, origin)
        return [[cases.slots[group], *columns] for group, *columns in stretches]

    own = problems.examples.own
    origin = own(origin)
    plan = Plan([*own(terms if keep is None else [*terms, keep]), *origin], {})
    found = for_each_part(problems.blocks(view, view is View.OWN), plan, False, work)
    stretches = [stretch for part in found for stretch in part]
    slots, *columns = threads.parallel(
        lambda c: np.concatenate([stretch[c] for stretch in stretches] or [np.empty(0, int)]),
        range(len(terms) + 1),
    )
    return slots, columns


def for_each_part(
    blocks: Sequence[Callable[[], Cases]],
    plan: Plan,
    resampled: bool,
    work: Callable[[Cases | SortedCases, Plan], Result],
) -> list[Result]:
    unused = {term for term in (ROW_THRESHOLD, UNIT) if term not in plan.parts}
    if resampled:
        unused.discard(UNIT)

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
