"""Looking up each problem's fit in a calibration table, falling back on the nearest subtotal."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from frame_eval.engines.local.problems import Problems
from frame_eval.engines.local.read.saved import match_key, match_rows
from frame_eval.engines.local.spellings import check_unlisted, warn
from frame_eval.errors import EvalError, listing
from frame_eval.formula.operations import Array
from frame_eval.request.saved import CalibrationTable

_TABLE = "calibration table"


@dataclass(frozen=True, eq=False)
class Fits:
    """Slot s has columns `first[s]` to `last[s]` of `values`: a line, or ascending knots."""

    values: Array
    first: Array
    last: Array


class FitFinder:
    def __init__(
        self, table: CalibrationTable, key_values: Sequence[pl.Series], classes: pl.Series
    ) -> None:
        self._table, self._classes = table, classes
        self._keys = dict(zip(table.keys, key_values, strict=True))

    def find(self, model: str, problems: Problems, is_needed: Array) -> Fits:
        """`is_needed` says which slots must have a fit."""
        table = self._table
        of_model = table.is_of(model)
        first, sizes = np.zeros((2, problems.slots), np.int64)
        values = np.empty((2, 0))
        for grouping_set in sorted(np.unique(table.grouping_id).tolist(), key=int.bit_count):
            rows = np.flatnonzero((table.grouping_id == grouping_set) & of_model)
            slot_codes, codes, count = self._match(grouping_set, rows, problems)
            order = np.lexsort((*table.fits[::-1, rows], codes))
            rows, codes = rows[order], codes[order]
            self._require_one_fit(rows, codes)
            rows, codes = rows[table.has_fit[rows]], codes[table.has_fit[rows]]
            size, is_new = np.bincount(codes, minlength=count), sizes == 0
            first[is_new] = values.shape[1] + (size.cumsum() - size)[slot_codes[is_new]]
            sizes[is_new] = size[slot_codes[is_new]]
            values = np.concatenate([values, table.fits[:, rows]], axis=1)
        if (lacking := np.flatnonzero(is_needed & (sizes == 0))).size:
            raise self._no_fit(model, problems, lacking)
        self._warn_of_unlisted_keys(of_model, np.unique(problems.group_of_slot[is_needed]))
        return Fits(values, first, first + sizes - 1)

    def _match(
        self, grouping_set: int, rows: Array, problems: Problems
    ) -> tuple[Array, Array, int]:
        table, pairs = self._table, []
        for bit, (key, values) in enumerate(reversed(self._keys.items())):
            if not grouping_set >> bit & 1:
                ours, theirs = match_key(_TABLE, key.name, values, table.keys[key].gather(rows))
                pairs.append((ours[problems.group_of_slot], theirs))
        if table.class_label is not None:
            labels = table.class_label.gather(rows)
            ours, theirs = match_key(_TABLE, "class_label", self._classes, labels)
            pairs.append((ours[problems.class_of_slot], theirs))
        return match_rows(pairs, problems.slots, len(rows))

    def _warn_of_unlisted_keys(self, of_model: Array, groups: Array) -> None:
        """A new group takes a subtotal's fit by design. A misspelt or derived key must not."""
        table = self._table
        for bit, (key, values) in enumerate(reversed(self._keys.items())):
            saved = table.keys[key].filter(of_model & (table.grouping_id >> bit & 1 == 0))
            if not len(saved):
                continue
            values = values.alias("").gather(groups).unique(maintain_order=True)
            unlisted = values.filter(~np.isin(*match_key(_TABLE, key.name, values, saved)))
            check_unlisted(_TABLE, key.name, unlisted, saved)
            # One unknown value is most likely a new segment, but one day may stand for its month.
            if len(unlisted) > max(len(values) / 2, 0 if values.dtype.is_temporal() else 1):
                warn(
                    f"The calibration table lacks {len(unlisted):,} of the frame's {len(values):,}"
                    f" value(s) of {key.name!r}, such as {listing(unlisted[:1])}, so they take a"
                    f" subtotal's fit. It has {listing(saved[:1])}. If the key was derived, such"
                    " as a month from a date, derive it in this frame too."
                )

    def _require_one_fit(self, rows: Array, codes: Array) -> None:
        table, is_second = self._table, np.diff(codes) == 0
        if table.has_knots:  # the knots of one fit have one n, and none is null
            is_second &= (np.abs(np.diff(table.n[rows])) > 0) | ~table.has_fit[rows[1:]]
        if is_second.any() or (table.has_knots and _are_mixed(codes, *table.fits[:, rows])):
            raise EvalError(
                "The calibration table has several fits for one group. Keep one, or put the column"
                " that tells them apart before method."
            )

    def _no_fit(self, model: str, problems: Problems, slots: Array) -> EvalError:
        group, member = int(problems.group_of_slot[slots[0]]), int(problems.class_of_slot[slots[0]])
        named = [(key.name, values[group]) for key, values in self._keys.items()]
        if self._table.model is not None:
            named.append(("model", model))
        if self._table.class_label is not None:
            named.append(("class_label", self._classes[member]))
        which = ", ".join(f"{name}={listing([value])}" for name, value in named) or "these rows"
        others = f", nor for {len(slots) - 1:,} more group(s)" if len(slots) > 1 else ""
        return EvalError(
            f"The calibration table has no fit for {which}{others}. A group has none if it is new,"
            " has under min_class_count rows of a class, if its classes separate, or if its best"
            " temperature is negative. Fit with by=fe.rollup(...) to fall back on a subtotal, or on"
            " more rows."
        )


def _are_mixed(group: Array, score: Array, probability: Array) -> bool:
    """Whether a group's sorted knots cannot be one isotonic fit.

    They cannot if they both rise and fall, or if every score has several. A few scores may tie
    because a file rounded them.
    """
    is_same = np.diff(group) == 0
    is_tie = is_same & (score[1:] == score[:-1])
    change = np.diff(probability) * (is_same & ~is_tie)
    rising, falling = group[1:][change > 1e-9], group[1:][change < -1e-9]
    is_alone = np.ones(len(group), bool)
    is_alone[1:] &= ~is_tie
    is_alone[:-1] &= ~is_tie
    return bool(np.isin(rising, falling).any() or not np.isin(group, group[is_alone]).all())
