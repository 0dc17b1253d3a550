"""Looking each problem up in a table of thresholds."""

import numpy as np
import polars as pl

from frame_eval.engines.local.cases.groups import Groups
from frame_eval.engines.local.cases.of_classes import are_chosen
from frame_eval.engines.local.cases.problems import Problems
from frame_eval.engines.local.cases.saved import match_key, match_rows
from frame_eval.engines.local.spellings import check_unlisted
from frame_eval.errors import EvalError, listing
from frame_eval.formula.as_numpy import Array
from frame_eval.request.keys import Keys
from frame_eval.request.source import Column
from frame_eval.request.threshold import ThresholdTable

_TABLE = "threshold table"


def has_level(table: ThresholdTable, keys: Keys, level: frozenset[Column]) -> bool:
    return _at_level(table, keys, level).any()


def _at_level(table: ThresholdTable, keys: Keys, level: frozenset[Column]) -> pl.Series:
    ids = pl.zeros(len(table.thresholds), pl.Int64, eager=True)
    ids = ids if table.grouping_id is None else table.grouping_id
    return ids == keys.grouping_id(level, list(table.keys))


def look_up(
    table: ThresholdTable,
    model: str,
    keys: Keys,
    level: frozenset[Column],
    groups: Groups,
    problems: Problems,
    classes: pl.Series,
) -> Array:
    """Each slot's threshold, or NaN where the table has none."""
    applies = _at_level(table, keys, level)
    if table.model is not None:
        applies &= table.model == model

    pairs = []
    for key, values in zip(keys.columns, groups.keys, strict=True):
        if key in table.keys and key in level:
            values = values if key.values is None else key.values().gather(values)
            saved = table.keys[key].filter(applies)
            ours, theirs = match_key(_TABLE, key.name, values, saved)
            check_unlisted(_TABLE, key.name, values.filter(~np.isin(ours, theirs)), saved)
            pairs.append((ours[problems.group_of_slot], theirs))
    if table.class_label is not None:
        ours, theirs = match_key(_TABLE, "class_label", classes, table.class_label.filter(applies))
        is_needed = are_chosen(problems.examples.layout, classes)
        if (
            table.is_mapping
            and (absent := classes.filter(is_needed & ~np.isin(ours, theirs))).len()
        ):
            raise EvalError(f"threshold has no value for the class {listing(absent)}. Add it.")
        pairs.append((ours[problems.class_of_slot], theirs))

    thresholds = table.thresholds.filter(applies).to_numpy()
    wanted, listed, count = match_rows(pairs, problems.slots, len(thresholds))
    if len(np.unique(listed)) < len(listed):
        raise EvalError(
            "The threshold table has several rows for one group. Keep one, or add the column that"
            " tells them apart to by."
        )
    found = np.full(count, np.nan)
    found[listed] = thresholds
    return found.take(wanted)
