"""Matching a frame's keys to those of a saved table, which a CSV file may have changed."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from frame_eval.engines.local.codes import Groups
from frame_eval.engines.local.problems import Problems
from frame_eval.engines.local.read.classes import are_chosen, comparable
from frame_eval.engines.local.spellings import check_unlisted
from frame_eval.errors import EvalError, listing
from frame_eval.formula.operations import Array
from frame_eval.request.keys import Keys
from frame_eval.request.source import TEXT, Column
from frame_eval.request.threshold import ThresholdTable

_TABLE = "threshold table"
# What pandas' read_csv turns into a null unless told otherwise.
_READ_AS_NULL = [
    *("", "NA", "N/A", "n/a", "<NA>", "#N/A", "#NA", "#N/A N/A", "None", "NULL", "null"),
    *("NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
]


def match_key(table: str, name: str, ours: pl.Series, theirs: pl.Series) -> tuple[Array, Array]:
    """Integer codes for the frame's values (ours) and the table's (theirs), equal on a match.

    `table` is the table's name in messages, such as "threshold table".
    """
    try:
        if isinstance(ours.dtype, TEXT):
            _require_no_lost_key(table, name, ours.cast(pl.String), theirs)
        read, saved = _in_one_dtype(ours, theirs)
    except pl.exceptions.PolarsError:
        raise EvalError(
            f"{name!r} is {theirs.dtype} in the {table}, such as {listing(theirs.head(2))},"
            f" and {ours.dtype} in the frame. Cast the table's column to match."
        ) from None
    is_new = read.is_null() & ours.is_not_null()
    if read.dtype.is_float() and not any(s.has_nulls() and s.is_nan().any() for s in (read, saved)):
        read, saved = read.fill_nan(None), saved.fill_nan(None)  # pandas conflates them
    codes = Groups.of([pl.concat([read, saved])], len(read) + len(saved)).codes
    frame_codes, table_codes = np.split(codes, [len(read)])
    # Text that does not parse as the table's dtype is a new key, and must not match null.
    frame_codes = np.where(is_new.to_numpy(), -1, frame_codes)
    if isinstance(ours.dtype, TEXT) and not isinstance(theirs.dtype, TEXT):
        is_listed = np.isin(frame_codes, table_codes)
        matched = pl.DataFrame({"text": ours, "code": frame_codes}).filter(is_listed)
        ambiguous = matched.unique().filter(pl.col("code").is_duplicated()).sort("code", "text")
        if len(ambiguous):
            raise EvalError(
                f"{name!r} is {theirs.dtype} in the {table}, which cannot tell the frame's"
                f" {listing(ambiguous['text'].head(2))} apart. Read the table's column as text."
            )
    return frame_codes, table_codes


def match_rows(
    keys: Sequence[tuple[Array, Array]], ours: int, theirs: int
) -> tuple[Array, Array, int]:
    """Combine the keys' codes into one code per row of each side. Also gives the code count."""
    both = Groups.of([pl.Series(np.concatenate(pair)) for pair in keys], ours + theirs)
    return both.codes[:ours], both.codes[ours:], both.count


def _require_no_lost_key(table: str, name: str, ours: pl.Series, theirs: pl.Series) -> None:
    if not theirs.has_nulls():
        return
    at_risk = set(ours.filter(ours.is_in(_READ_AS_NULL)).unique())
    if at_risk and (lost := at_risk - set(theirs.cast(pl.String))):
        raise EvalError(
            f"The {table} has a null {name!r} and no row for {listing(sorted(lost))}, which a CSV"
            " reader may have taken for null. Read it with pandas' keep_default_na=False, save it"
            " as Parquet, or add the row."
        )


def _in_one_dtype(ours: pl.Series, theirs: pl.Series) -> tuple[pl.Series, pl.Series]:
    if isinstance(ours.dtype, TEXT) and not isinstance(theirs.dtype, TEXT) and theirs.count():
        return _parsed(ours, theirs.dtype, strict=False), theirs
    if isinstance(theirs.dtype, TEXT) and not isinstance(ours.dtype, TEXT):
        return ours, _parsed(theirs, ours.dtype, strict=True)
    if ours.dtype.is_temporal() or ours.dtype in (pl.Float16, pl.Float32):
        return ours, theirs.cast(ours.dtype)
    return comparable(ours, theirs)


def _parsed(text: pl.Series, dtype: pl.DataType, strict: bool) -> pl.Series:
    text = text.cast(pl.String).str.strip_chars()  # as a CSV reader does before it parses
    if not text.count():
        return text.cast(dtype)
    if dtype == pl.Boolean:
        return text.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)
    if isinstance(dtype, pl.Datetime):
        return text.str.to_datetime(time_zone=dtype.time_zone, strict=strict).cast(dtype)
    if dtype in (pl.Date, pl.Time):
        return text.str.strptime(dtype, strict=strict)  # type: ignore[arg-type]
    return text.cast(dtype, strict=strict)


def has_grouping_set(table: ThresholdTable, keys: Keys, grouping_set: frozenset[Column]) -> bool:
    return _in_grouping_set(table, keys, grouping_set).any()


def _in_grouping_set(
    table: ThresholdTable, keys: Keys, grouping_set: frozenset[Column]
) -> pl.Series:
    ids = pl.zeros(len(table.thresholds), pl.Int64, eager=True)
    ids = ids if table.grouping_id is None else table.grouping_id
    return ids == keys.grouping_id(grouping_set, list(table.keys))


def look_up(
    table: ThresholdTable,
    model: str,
    keys: Keys,
    grouping_set: frozenset[Column],
    key_values: Sequence[pl.Series],
    problems: Problems,
    classes: pl.Series,
) -> Array:
    """Each slot's threshold, or NaN where the table has none."""
    applies = _in_grouping_set(table, keys, grouping_set)
    if table.model is not None:
        applies &= table.model == model

    pairs = []
    for key, values in zip(keys.columns, key_values, strict=True):
        if key in table.keys and key in grouping_set:
            saved = table.keys[key].filter(applies)
            ours, theirs = match_key(_TABLE, key.name, values, saved)
            check_unlisted(_TABLE, key.name, values.filter(~np.isin(ours, theirs)), saved)
            pairs.append((ours[problems.group_of_slot], theirs))
    if table.class_label is not None:
        ours, theirs = match_key(_TABLE, "class_label", classes, table.class_label.filter(applies))
        is_needed = are_chosen(problems.examples.layout, classes)
        absent = classes.filter(is_needed & ~np.isin(ours, theirs))
        if table.is_mapping and len(absent):
            raise EvalError(f"threshold has no value for the class {listing(absent)}. Add it.")
        pairs.append((ours[problems.class_of_slot], theirs))

    thresholds = table.thresholds.filter(applies).to_numpy()
    slot_codes, table_codes, count = match_rows(pairs, problems.slots, len(thresholds))
    if len(np.unique(table_codes)) < len(table_codes):
        raise EvalError(
            "The threshold table has several rows for one group. Keep one, or add the column that"
            " tells them apart to by."
        )
    by_code = np.full(count, np.nan)
    by_code[table_codes] = thresholds
    return np.asarray(by_code[slot_codes])
