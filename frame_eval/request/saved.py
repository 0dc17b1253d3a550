"""Reading the columns that the threshold table and the calibration table have in common."""

from collections.abc import Mapping, Sequence

import polars as pl

from frame_eval.errors import EvalError, listing, unknown

# What pandas' row numbers are named when they come back from a CSV file.
ROW_NUMBERS = ("", "Unnamed: 0")


def columns_of(table: pl.DataFrame) -> dict[str, pl.Series]:
    """The table's columns, without the empty rows that a spreadsheet leaves in a CSV file."""
    columns = {values.name: values.alias("") for values in table}  # no name reads as a pattern
    is_filled = pl.repeat(False, len(table), eager=True)
    for name, values in columns.items():
        if name not in ROW_NUMBERS:
            is_filled |= _blanks_as_nulls(values).is_not_null()
    return {name: values.filter(is_filled) for name, values in columns.items()}


def numbers_in(table: str, columns: Mapping[str, pl.Series], name: str) -> pl.Series:
    """`table` is what messages call it, such as "threshold table"."""
    if name not in columns:
        raise unknown(f"column of the {table}", name, columns)
    try:
        return _blanks_as_nulls(columns[name]).cast(pl.Float64)
    except pl.exceptions.PolarsError:
        found = listing(columns[name].drop_nulls().head(3))
        raise EvalError(f"The {table}'s {name} holds {found}, which are not numbers.") from None


def describes_keys(grouping_id: pl.Series, keys: Sequence[pl.Series]) -> bool:
    """Whether these keys, in this order, are the ones that the bits of `grouping_id` stand for."""
    if grouping_id.has_nulls() or not grouping_id.is_between(0, 2.0 ** len(keys), "left").all():
        return False
    # A key that subtotals leave out has one value in all of them: null, or a filler such as "All".
    ids = grouping_id.cast(pl.Int64)
    left_out = (key.filter(ids // 2**bit % 2 == 1) for bit, key in enumerate(reversed(keys)))
    return all(values.is_null().all() or values.n_unique() == 1 for values in left_out)


def misplaced_keys(table: str) -> EvalError:
    return EvalError(
        f"The {table}'s grouping_id does not fit its keys. Keep all the key columns, in the order"
        " in which they were written."
    )


def _blanks_as_nulls(values: pl.Series) -> pl.Series:
    return values.replace("", None) if values.dtype == pl.String else values
