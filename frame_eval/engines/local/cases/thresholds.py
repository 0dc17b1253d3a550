"""Looking each problem up in a table of thresholds."""

import numpy as np
import polars as pl

from frame_eval.engines.local.cases.classes import comparable
from frame_eval.engines.local.cases.codes import positions
from frame_eval.engines.local.cases.groups import Groups
from frame_eval.engines.local.cases.problems import Problems
from frame_eval.errors import EvalError, listing
from frame_eval.formula.as_numpy import Array
from frame_eval.request.keys import Keys
from frame_eval.request.source import TEXT, Column
from frame_eval.request.threshold import ThresholdTable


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
    ids = pl.zeros(len(table.thresholds), pl.Int64, eager=True)
    ids = ids if table.grouping_id is None else table.grouping_id
    applies = ids == keys.grouping_id(level, list(table.keys))
    if table.model is not None:
        applies &= table.model == model

    pairs = []
    for key, values in zip(keys.columns, groups.keys, strict=True):
        if key in table.keys and key in level:
            values = values if key.values is None else key.values().gather(values)
            ours, theirs = _as_saved(key.name, values, table.keys[key].filter(applies))
            pairs.append((ours.gather(problems.group_of_slot), theirs))
    if table.class_label is not None:
        ours, theirs = _as_saved("class_label", classes, table.class_label.filter(applies))
        if table.is_mapping and (absent := classes.filter(positions(ours, theirs) < 0)).len():
            raise EvalError(f"threshold has no value for the class {listing(absent)}. Add it.")
        pairs.append((ours.gather(problems.class_of_slot), theirs))

    thresholds = table.thresholds.filter(applies).to_numpy()
    both = Groups.of([pl.concat(pair) for pair in pairs], problems.slots + len(thresholds))
    wanted, listed = np.split(both.codes, [problems.slots])
    if len(np.unique(listed)) < len(listed):
        raise EvalError(
            "The threshold table has several rows for one group. Keep one, or add the column that"
            " tells them apart to by."
        )
    found = np.full(both.count, np.nan)
    found[listed] = thresholds
    return found.take(wanted)


def _as_saved(name: str, ours: pl.Series, theirs: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Both in one dtype, given that a CSV file may have changed the table's."""
    try:
        if isinstance(ours.dtype, TEXT) and not isinstance(theirs.dtype, TEXT) and theirs.count():
            read_back = _parsed(ours, theirs.dtype, strict=False)
            if read_back.n_unique() == ours.n_unique() and read_back.count() == ours.count():
                return read_back, theirs
        elif isinstance(theirs.dtype, TEXT) and not isinstance(ours.dtype, TEXT):
            return ours, _parsed(theirs, ours.dtype, strict=True)
        elif ours.dtype.is_temporal() or ours.dtype in (pl.Float16, pl.Float32):
            return ours, theirs.cast(ours.dtype)
        return comparable(ours, theirs)
    except pl.exceptions.PolarsError:
        raise EvalError(
            f"{name!r} is {theirs.dtype} in the threshold table, such as {listing(theirs.head(2))},"
            f" and {ours.dtype} in the frame. Cast the table's column to match."
        ) from None


def _parsed(text: pl.Series, dtype: pl.DataType, strict: bool) -> pl.Series:
    text = text.cast(pl.String)
    if not text.count():
        return text.cast(dtype)
    if dtype == pl.Boolean:
        return text.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)
    if isinstance(dtype, pl.Datetime):
        return text.str.to_datetime(time_zone=dtype.time_zone, strict=strict).cast(dtype)
    if dtype in (pl.Date, pl.Time):
        return text.str.strptime(dtype, strict=strict)  # type: ignore[arg-type]
    return text.cast(dtype, strict=strict)
