"""Calibration and gains tables, and fitting and applying a calibration."""

from collections.abc import Iterable
from typing import Any, Literal, Unpack

import pandas as pd
import polars as pl

from frame_eval.errors import EvalError
from frame_eval.formula.bins import Binning
from frame_eval.hosts.methods.base import Frame, Methods
from frame_eval.hosts.pandas_values import frame_to_polars
from frame_eval.inference.calibrate import calibrate
from frame_eval.inference.fit_calibration import fit_calibration
from frame_eval.queries.bins import calibration, gains
from frame_eval.queries.query import require_per_class
from frame_eval.request.options import CalibrationOptions, Restated, takes_options
from frame_eval.uncertainty.options import Uncertainty


class Calibration(Methods[Frame]):
    @takes_options
    def calibration(
        self,
        label: Any,
        score: Any,
        *,
        bins: int | Iterable[float] = 10,
        strategy: Literal["uniform", "quantile", "isotonic"] = "uniform",
        top_label: bool = False,
        **options: Unpack[CalibrationOptions],
    ) -> Frame:
        """The reliability table: the mean score and the observed rate in each non-empty bin.

        `bins` is a count or a list of edges, and a bin is (lower, upper]. With one label among
        several classes, `top_label` gives one curve: the top probability against being right.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.calibration("y", "p", bins=2).rows()
        [(0, 0.0, 0.5, 2, 0.25, 0.5), (1, 0.5, 1.0, 2, 0.75, 0.5)]
        """
        require_per_class("calibration", options)
        binning, ci = Binning.parse(bins, strategy), Uncertainty.if_asked(options)
        return self._run(calibration, label, score, options, binning, ci, top_label)

    @takes_options
    def gains(
        self,
        label: Any,
        score: Any,
        *,
        bins: int | Iterable[float] = 10,
        **options: Unpack[CalibrationOptions],
    ) -> Frame:
        """The gains table: each band's event rate, lift and cumulative capture, the top band first.

        `bins` is a count of bands of equal weight, or a list of edges. Ties never split.

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "points": [510, 620, 680, 740]})
        >>> df.eval.gains("y", "points", bins=2).select("band", "min_score", "lift").rows()
        [(1, 680.0, 2.0), (2, 510.0, 0.0)]
        """
        require_per_class("gains", options)
        binning, ci = Binning.of_any_score(bins), Uncertainty.if_asked(options)
        return self._run(gains, label, score, options, binning, ci)

    @takes_options
    def fit_calibration(
        self,
        label: Any,
        score: Any,
        *,
        method: Literal["platt", "intercept", "temperature", "isotonic"] = "platt",
        min_class_count: int = 10,
        **options: Unpack[Restated],
    ) -> Frame:
        """Each group's map from scores to probabilities, as a plain table for `calibrate`.

        A group gets nulls if a class has under `min_class_count` rows, or the classes separate.

        >>> df = pl.DataFrame({"y": [0, 0, 0, 1] * 10, "p": [0.5] * 40})
        >>> table = df.eval.fit_calibration("y", "p", method="intercept")
        >>> table.with_columns(pl.col("intercept").round(2)).row(0)
        ('intercept', 40, -1.1, 1.0)
        """
        require_per_class("fit_calibration", options)
        return self._run(fit_calibration, label, score, options, method, min_class_count)

    def calibrate(
        self,
        score: Any,
        table: pd.DataFrame | pl.DataFrame | pl.LazyFrame,
        *,
        name: str | None = None,
        classes: Iterable[Any] | None = None,
        class_col: Any = None,
    ) -> Frame:
        """This frame, with the column `<score>_calibrated`, or `name`. A missing score gives null.

        `table` is from `fit_calibration`, and its keys are columns of this frame. A group with no
        fit takes that of its nearest subtotal. `classes` and `class_col` are as they were there.

        >>> df = pl.DataFrame({"y": [0, 0, 0, 1] * 10, "p": [0.5] * 40})
        >>> table = df.eval.fit_calibration("y", "p", method="isotonic")
        >>> df.eval.calibrate("p", table).row(0, named=True)
        {'y': 0, 'p': 0.5, 'p_calibrated': 0.25}
        """
        if isinstance(table, pd.DataFrame):
            table = frame_to_polars(table)
        if not isinstance(table, pl.DataFrame | pl.LazyFrame):
            raise EvalError(
                "table is the pandas or Polars frame that fit_calibration gave, not"
                f" {type(table).__name__}. Read a saved one first."
            )
        host, options = self._new_host(), {"classes": classes, "class_col": class_col}
        result: Frame = host.run(host.compile(calibrate(host, score, table, name, options)))
        return result
