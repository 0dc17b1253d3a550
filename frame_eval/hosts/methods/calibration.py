"""Whether scores come true."""

from collections.abc import Iterable
from typing import Any, Literal, Unpack

from frame_eval.formula.bins import Binning
from frame_eval.hosts.methods.base import Frame, Methods
from frame_eval.queries.calibration import calibration
from frame_eval.queries.query import require_per_class
from frame_eval.request.options import (
    CalibrationOptions,
    takes_options,
)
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
        **options: Unpack[CalibrationOptions],
    ) -> Frame:
        """The reliability table: the mean score and the observed rate in each non-empty bin.

        `bins` is a count or a list of edges, and a bin is (lower, upper].

        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> df.eval.calibration("y", "p", bins=2).rows()
        [(0, 0.0, 0.5, 2, 0.25, 0.5), (1, 0.5, 1.0, 2, 0.75, 0.5)]
        """
        require_per_class("calibration", options)
        binning, ci = Binning.parse(bins, strategy), Uncertainty.if_asked(options)
        return self._run(label, score, options, lambda r: calibration(r, binning, ci))
