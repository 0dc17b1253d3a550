"""Running a scan on a batch: sort it into parts, and take each part through the passes."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np

from frame_eval import threads
from frame_eval.engines.local.batch import COPIES, IDENTITY, REDUCERS, Batch, GroupIds
from frame_eval.engines.local.program import Carry, Merge, Scan
from frame_eval.engines.local.sort.parts import SortedParts, merge_repeats
from frame_eval.formula.columns import ACTUAL, UNIT, WEIGHT
from frame_eval.formula.operations import Array
from frame_eval.formula.steps import PRECISION, Block, Values
from frame_eval.formula.term import ONE, Rows, Term

Result = TypeVar("Result")

# A part with more chunks than this is split among the threads. Smaller parts get one thread each.
_LARGE_PART = 4
_DEFAULT_COLUMNS: Values = {ONE: np.float64(1), WEIGHT: None, COPIES: None}


class Draws(Protocol):
    """Resamples, as how many times each unit is drawn."""

    @property
    def resamples(self) -> int: ...

    def counts(self, resamples: slice, units: Array) -> Array: ...

    def done(self, share: float, /) -> object:
        """Called with the share of the work that has just ended, to show progress."""


def map_parts(scan: Scan, batch: Batch, work: Callable[[Batch], Result]) -> list[Result]:
    """`work` on each part of the batch, in group order. Parts are sorted if the scan needs it."""
    if not scan.sorts:
        return [work(batch)]
    parts = SortedParts(batch if scan.table is Rows.CASES else merge_repeats(batch))
    if len(parts.sizes) == 1:
        return [work(parts.sort(0))]
    is_large = [rows > _LARGE_PART * threads.CHUNK_ROWS for rows in parts.sizes]
    results = {p: work(parts.sort(p)) for p, large in enumerate(is_large) if large}
    small = [p for p, large in enumerate(is_large) if not large]
    results.update(zip(small, threads.parallel(lambda p: work(parts.sort(p)), small), strict=True))
    return [results[p] for p in range(len(is_large))]


def run_scan(scan: Scan, part: Batch, broadcasts: Mapping[Term, Array]) -> list[list[Array]]:
    """The scan's outputs: once for the part or, for rows, once for each of its chunks.

    `broadcasts` have a value for every problem of the call.
    """
    known: Values = {term: values[part.slots] for term, values in broadcasts.items()}
    part = _balanced(part)
    chunks = part.chunks(is_sorted=scan.sorts) if scan.splits else [part]
    if len(chunks) == 1:
        values = _inputs(chunks[0], known)
        for each_pass in scan.passes:
            outputs = each_pass.block.run(values)
        return [outputs]

    carried: list[Values] = [{} for _ in chunks]
    for _, restart, merges, carries in scan.passes:
        is_last = restart is scan.passes[-1].restart
        visited = range(1 if is_last and not isinstance(scan.table, Rows) else len(chunks))
        results = threads.parallel(
            partial(_run_on_copy, restart),
            [_inputs(chunks[k], known | carried[k]) for k in visited],
        )
        partials = dict(zip(restart.outputs, zip(*results, strict=True), strict=True))
        known |= {merge.key: _merged(merge, partials) for merge in merges}
        for carry in carries:
            _hand_on(carry, partials[carry.total], carried)
    return results


def resample(
    scan: Scan,
    part: Batch,
    broadcasts: Mapping[Term, Array],
    draws: Draws,
    store: Callable[[slice, list[Array]], None],
) -> None:
    """Reweight a sorted part, many resamples at a time, and `store` the outputs of each."""
    shared = _inputs(part, {term: values[part.slots] for term, values in broadcasts.items()})
    scan.passes[0].block.run(shared)

    def on_resamples(resamples: slice) -> None:
        weight = draws.counts(resamples, part.columns[UNIT])
        weight = weight * part.columns[WEIGHT] if WEIGHT in part.columns else weight
        drawn = _balanced(part._replace(columns={**part.columns, WEIGHT: weight}))
        store(resamples, scan.passes[1].block.run({**shared, WEIGHT: drawn.columns[WEIGHT]}))

    at_once = max(threads.CHUNK_ROWS // max(part.groups.rows, part.groups.count, 1), 1)
    threads.parallel(on_resamples, threads.chunks(draws.resamples, at_once))


def _run_on_copy(block: Block, inputs: Values) -> list[Any]:
    """The values that the block leaves behind are freed as soon as it ends."""
    return block.run(dict(inputs))


def _inputs(batch: Batch, known: Values) -> Values:
    return {
        **_DEFAULT_COLUMNS,
        **batch.columns,
        **known,
        Rows.CASES: batch.groups,
        PRECISION: batch.precision,
    }


def _merged(merge: Merge, partials: Mapping[Any, Sequence[Array]]) -> Any:
    if merge.bins is None:
        with np.errstate(invalid="ignore"):
            return REDUCERS[merge.op].reduce(partials[merge.key])
    keys, codes = np.unique(np.concatenate(partials[merge.bins]), return_inverse=True)
    if merge.op == "union":
        return keys
    return GroupIds(codes, len(keys)).reduce(merge.op, np.concatenate(partials[merge.key]))


def _hand_on(carry: Carry, totals: Sequence[Array], carried: list[Values]) -> None:
    """Tell each chunk the aggregate of the chunks that come before it, in the carry's direction."""
    so_far, order = IDENTITY[carry.op], range(len(totals))
    for k in reversed(order) if carry.reverse else order:
        carried[k][carry.key] = so_far
        so_far = REDUCERS[carry.op](so_far, totals[k])


def _balanced(part: Batch) -> Batch:
    """Where the cases know their example's class, every class of a group gets one total weight."""
    if ACTUAL not in part.columns:
        return part
    actual = part.columns[ACTUAL]
    weight = part.columns.get(WEIGHT, np.ones(len(actual)))
    strata = part.groups.group * (actual.max(initial=0) + 1) + actual
    _, stratum = np.unique(strata, return_inverse=True)
    totals = np.array([np.bincount(stratum, row)[stratum] for row in np.atleast_2d(weight)])
    shares = weight / np.where(totals > 0, totals, 1).reshape(weight.shape)
    return part._replace(columns={**part.columns, WEIGHT: shares})
