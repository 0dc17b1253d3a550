"""Whether scores come true."""

from collections.abc import Iterable
from typing import Any, Literal, Unpack

from frame_eval.formula.bins import Binning
from frame_eval.hosts.methods.base import Frame, Methods
from frame_eval.queries.calibration import calibration
from frame_eval.queries.gains import gains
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
        return self._run(label, score, options, lambda r: gains(r, binning, ci))
