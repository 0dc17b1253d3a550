"""The calibration table, a stored format: what `fit_calibration` writes and `calibrate` reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from frame_eval.errors import EvalError, one_of, unknown
from frame_eval.formula.operations import Array
from frame_eval.formula.scoring import LARGEST_EXPONENT
from frame_eval.request.request import Request
from frame_eval.request.saved import (
    ROW_NUMBERS,
    columns_of,
    describes_keys,
    misplaced_keys,
    numbers_in,
)
from frame_eval.request.source import Column

LINE, KNOT = ("intercept", "slope"), ("score", "probability")
# The two columns that hold each method's fit.
FIT_COLUMNS = {"platt": LINE, "intercept": LINE, "temperature": LINE, "isotonic": KNOT}
# Beyond these log-odds, a probability is within 2e-9 of 0 or 1.
_SATURATED = 20
_TABLE = "calibration table"


def is_cut_short(intercept: Array | float, slope: Array, logits: Array) -> Array:
    """Where it changes a probability that the format reads a logit beyond ±700 as ±700."""
    at_limit = intercept + slope * logits.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)
    is_beyond = np.isfinite(logits) & (np.abs(logits) > LARGEST_EXPONENT)
    found: Array = is_beyond & (at_limit * np.sign(slope) * np.sign(logits) < _SATURATED)
    return found


def logits_too_large(model: str) -> str:
    return (
        f"The logits {model!r} go beyond ±{LARGEST_EXPONENT}, where a calibration table stops"
        " telling them apart. Divide them by a constant, such as 1,000, both to fit and to"
        " calibrate."
    )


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
        columns = columns_of(table)
        keys = {key: columns.pop(key.name) for key in request.keys.columns}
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
            for name in (m.name for m in request.layout.models if m.name not in model):
                raise unknown("model in the calibration table", name, model.unique().sort())
        zeros = pl.zeros(len(columns["method"]), eager=True)
        ids, n = (
            numbers_in(_TABLE, columns, name) if name in columns else zeros
            for name in ("grouping_id", "n")
        )
        if not describes_keys(ids, list(keys.values())):
            raise misplaced_keys(_TABLE)
        levels = ids.cast(pl.Int64).to_numpy()
        return cls(methods, keys, levels, model, columns.get("class_label"), n.to_numpy(), fits)

    def is_of(self, model: str) -> Array:
        """Which rows serve this model."""
        if self.model is None:
            return np.ones(len(self.n), bool)
        return self.model.eq_missing(model).to_numpy()

    @property
    def has_knots(self) -> bool:
        return "isotonic" in self.methods

    @property
    def has_fit(self) -> Array:
        found: Array = ~np.isnan(self.fits).any(axis=0)
        return found


def _require_valid(names: tuple[str, str], fits: Array) -> None:
    if names == KNOT and ((fits[1] < 0) | (fits[1] > 1)).any():
        raise EvalError("The calibration table has a probability outside [0, 1]. Fit it again.")
    if names == LINE and np.isinf(fits).any():
        raise EvalError("The calibration table has an infinite intercept or slope. Fit it again.")
