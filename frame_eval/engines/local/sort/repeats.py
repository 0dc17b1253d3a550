"""Merging cases with the same score, group and label, so that few are left to sort."""

import numpy as np
import polars as pl

from frame_eval import threads
from frame_eval.engines.local.batch import COPIES, Batch
from frame_eval.engines.local.codes import Guesser, frequent_values
from frame_eval.engines.local.segments import grouping_of
from frame_eval.formula.columns import LABEL, SCORE
from frame_eval.formula.operations import Array

_LEAST_ROWS_PER_KIND = 8


def merge_repeats(batch: Batch) -> Batch:
    """Fewer cases, each with its number of `COPIES`; or the same, where that would not pay."""
    if batch.groups.rows <= threads.CHUNK_ROWS or batch.columns.keys() != {SCORE, LABEL}:
        return batch
    frequent = frequent_values(pl.Series(batch.columns[SCORE]))
    most_kinds = batch.groups.rows // _LEAST_ROWS_PER_KIND
    if frequent is None or len(frequent) * batch.groups.count * 2 > most_kinds:
        return batch
    return _counted(batch, frequent.to_numpy())


def _counted(batch: Batch, scores: Array) -> Batch:
    """One case for each of these scores, by group and label. Other cases stand alone."""
    score, label = batch.columns[SCORE], batch.columns[LABEL]
    guess, kinds = Guesser(scores), len(scores) * batch.groups.count * 2

    def count(rows: slice) -> tuple[Array, Array]:
        kind = guess(score[rows])
        missed = np.flatnonzero(scores[kind] != score[rows])
        if batch.groups.count > 1:
            kind *= batch.groups.count
            kind += batch.groups.group[rows]
        kind += kind
        kind += label[rows]
        kind[missed] = kinds
        return np.bincount(kind, minlength=kinds + 1)[:kinds], missed + rows.start

    spans = threads.chunks(len(score), max(threads.CHUNK_ROWS, 2 * kinds))
    counts, missed = zip(*threads.parallel(count, spans), strict=True)
    copies, singles = sum(counts[1:], counts[0]), np.concatenate(missed)
    met = np.flatnonzero(copies)
    position, group, is_positive = np.unravel_index(met, (len(scores), batch.groups.count, 2))
    columns = {
        SCORE: np.append(scores[position], score[singles]),
        LABEL: np.append(is_positive == 1, label[singles]),
        COPIES: np.append(copies[met], np.ones_like(singles)),
    }
    others = batch.groups.group[singles] if batch.groups.count > 1 else singles
    return batch._replace(
        columns=columns, groups=grouping_of(np.append(group, others), batch.groups.count)
    )
