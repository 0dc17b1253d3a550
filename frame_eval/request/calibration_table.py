"""The calibration table, a stored format: what `fit_calibration` writes and `calibrate` reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from frame_eval.errors import EvalError, listing, one_of, unknown
from frame_eval.formula.as_numpy import Array
from frame_eval.request.request import Request
from frame_eval.request.source import Column
from frame_eval.request.threshold import ROW_NUMBERS

LINE, KNOT = ("intercept", "slope"), ("score", "probability")
# The two columns that hold each method's fit.
FIT_COLUMNS = {"platt": LINE, "intercept": LINE, "temperature": LINE, "isotonic": KNOT}


def leading_columns(names: Sequence[str]) -> list[str]:
    """The columns that say which rows a fit is for."""
    if "method" not in names:
        raise unknown("column of the calibration table", "method", names)
    return [name for name in names[: names.index("method")] if name not in ROW_NUMBERS]


@dataclass(frozen=True, eq=False)
class CalibrationTable:
    """Fits, and what each is for. The Series and arrays have a value for each row."""

    methods: frozenset[str]
    keys: dict[Column, pl.Series]
    grouping_id: Array
    model: pl.Series | None
    class_label: pl.Series | None
    n: Array
    # The method's two columns, as rows. They are NaN for a group with no fit.
    fits: Array

    @classmethod
    def parse(cls, table: pl.DataFrame, request: Request) -> Self:
        """The request's keys are those of the table."""
        columns = {values.name: values.alias("") for values in table}  # no name reads as a pattern
        keys = {key: columns.pop(key.name) for key in request.keys.columns}
        methods = frozenset(
            one_of("method in the calibration table", method, list(FIT_COLUMNS))
            for method in columns["method"].unique()
        )
        if "isotonic" in methods and len(methods) > 1:
            raise EvalError("The calibration table mixes isotonic with other methods. Split it.")
        names = KNOT if "isotonic" in methods else LINE
        fits = np.stack([_numbers(columns, name) if methods else np.empty(0) for name in names])
        _require_valid(names, fits)
        model = columns["model"].cast(pl.String) if "model" in columns else None
        if model is not None:
            for name in (m.name for m in request.layout.models if m.name not in model):
                raise unknown("model in the calibration table", name, model.unique().sort())
        ids, n = (
            _numbers(columns, name) if name in columns else np.zeros(len(table))
            for name in ("grouping_id", "n")
        )
        if not ((ids >= 0) & (ids < 2 ** len(keys))).all():
            raise EvalError(
                "The calibration table's grouping_id does not fit its keys. Keep the columns before"
                " method as fit_calibration wrote them."
            )
        return cls(methods, keys, ids.astype(np.int64), model, columns.get("class_label"), n, fits)

    @property
    def has_knots(self) -> bool:
        return "isotonic" in self.methods

    @property
    def has_fit(self) -> Array:
        found: Array = ~np.isnan(self.fits).any(axis=0)
        return found


def _numbers(columns: dict[str, pl.Series], name: str) -> Array:
    if name not in columns:
        raise unknown("column of the calibration table", name, columns)
    try:
        return columns[name].cast(pl.Float64).to_numpy()
    except pl.exceptions.PolarsError:
        found = listing(columns[name].drop_nulls().head(3))
        raise EvalError(f"The calibration table's {name} holds {found}, not numbers.") from None


def _require_valid(names: tuple[str, str], fits: Array) -> None:
    if names == KNOT and ((fits[1] < 0) | (fits[1] > 1)).any():
        raise EvalError("The calibration table has a probability outside [0, 1]. Fit it again.")
    if names == LINE and np.isinf(fits).any():
        raise EvalError("The calibration table has an infinite intercept or slope. Fit it again.")
