"""Stored tables: the column readers that both formats share, and the calibration table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from frame_eval.errors import EvalError, listing, one_of, unknown
from frame_eval.formula.operations import Array
from frame_eval.formula.scoring import LARGEST_EXPONENT
from frame_eval.request.keys import Keys
from frame_eval.request.layout import Layout
from frame_eval.request.source import Column

# The names that a pandas index has after a round trip through CSV.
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
        examples = listing(columns[name].drop_nulls().head(3))
        raise EvalError(f"The {table}'s {name} holds {examples}, which are not numbers.") from None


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


LINE, KNOT = ("intercept", "slope"), ("score", "probability")
# The two columns that hold each method's fit.
FIT_COLUMNS = {"platt": LINE, "intercept": LINE, "temperature": LINE, "isotonic": KNOT}
# Beyond these log-odds, a probability is within 2e-9 of 0 or 1.
_SATURATED = 20
_TABLE = "calibration table"


def is_cut_short(intercept: Array | float, slope: Array, logits: Array) -> Array:
    """Where the format's clipping of logits to ±700 changes a probability."""
    at_limit = intercept + slope * logits.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)
    is_beyond = np.isfinite(logits) & (np.abs(logits) > LARGEST_EXPONENT)
    return np.asarray(is_beyond & (at_limit * np.sign(slope) * np.sign(logits) < _SATURATED))


def logits_too_large(model: str) -> str:
    return (
        f"The logits {model!r} go beyond ±{LARGEST_EXPONENT}, where a calibration table stops"
        " telling them apart. Divide them by a constant, such as 1,000, both to fit and to"
        " calibrate."
    )


def leading_columns(names: Sequence[str]) -> list[str]:
    """The columns before `method`, which identify the group, model and class of a fit."""
    if "method" not in names:
        raise unknown("column of the calibration table", "method", names)
    return [name for name in names[: names.index("method")] if name not in ROW_NUMBERS]


@dataclass(frozen=True, eq=False)
class CalibrationTable:
    """A parsed calibration table. Each Series and array has one value per table row."""

    methods: frozenset[str]
    keys: dict[Column, pl.Series]
    grouping_id: Array
    model: pl.Series | None
    class_label: pl.Series | None
    n: Array
    # The method's two columns, as rows. They are NaN for a group with no fit.
    fits: Array

    @classmethod
    def parse(cls, table: pl.DataFrame, layout: Layout, by: Keys) -> Self:
        """`by` holds the frame's columns that match the table's keys."""
        columns = columns_of(table)
        keys = {key: columns.pop(key.name) for key in by.columns}
        methods = frozenset(
            one_of("method in the calibration table", method, list(FIT_COLUMNS))
            for method in columns["method"].unique()
        )
        if "isotonic" in methods and len(methods) > 1:
            raise EvalError("The calibration table mixes isotonic with other methods. Split it.")
        names = KNOT if "isotonic" in methods else LINE
        fits = np.stack([numbers_in(_TABLE, columns, name) if methods else [] for name in names])
        _require_valid(names, fits)
        model = columns["model"].cast(pl.String) if "model" in columns else None
        if model is not None:
            for name in (m.name for m in layout.models if m.name not in model):
                raise unknown("model in the calibration table", name, model.unique().sort())
        zeros = pl.zeros(len(columns["method"]), eager=True)
        ids, n = (
            numbers_in(_TABLE, columns, name) if name in columns else zeros
            for name in ("grouping_id", "n")
        )
        if not describes_keys(ids, list(keys.values())):
            raise misplaced_keys(_TABLE)
        grouping_id, class_label = ids.cast(pl.Int64).to_numpy(), columns.get("class_label")
        return cls(methods, keys, grouping_id, model, class_label, n.to_numpy(), fits)

    def is_of(self, model: str) -> Array:
        """Which rows apply to this model."""
        if self.model is None:
            return np.ones(len(self.n), bool)
        return self.model.eq_missing(model).to_numpy()

    @property
    def has_knots(self) -> bool:
        return "isotonic" in self.methods

    @property
    def has_fit(self) -> Array:
        return np.asarray(~np.isnan(self.fits).any(axis=0))


def _require_valid(names: tuple[str, str], fits: Array) -> None:
    if names == KNOT and ((fits[1] < 0) | (fits[1] > 1)).any():
        raise EvalError("The calibration table has a probability outside [0, 1]. Fit it again.")
    if names == LINE and np.isinf(fits).any():
        raise EvalError("The calibration table has an infinite intercept or slope. Fit it again.")
