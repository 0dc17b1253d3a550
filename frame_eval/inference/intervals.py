"""`ci=` on summaries and on calibration bins."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from frame_eval.engines.local.cases.data import Data
from frame_eval.engines.local.cases.examples import Examples
from frame_eval.engines.local.cases.problems import Problems
from frame_eval.errors import EvalError
from frame_eval.formula.as_numpy import Array
from frame_eval.formula.binary import Binary
from frame_eval.formula.bins import Binning
from frame_eval.formula.classes import View, each
from frame_eval.formula.columns import LABEL, SCORE
from frame_eval.formula.term import Term, aggregate
from frame_eval.inference.bootstrap import Bootstrap, Uncertainty, rows_are_independent, with_width
from frame_eval.inference.closed_forms import trials_of, variance_of, wilson
from frame_eval.metrics.registry import Metric
from frame_eval.queries.calibration import Calibration, locate
from frame_eval.queries.query import Found
from frame_eval.queries.summary import Summary
from frame_eval.request.request import Request


def _with_ends(columns: Mapping[str, Any], names: Sequence[str]) -> list[tuple[str, Any]]:
    """The columns, with `_low` and `_high` after each of those named."""
    return [
        (name + suffix, pl.Float64 if suffix else dtype)
        for name, dtype in columns.items()
        for suffix in (("", "_low", "_high") if name in names else ("",))
    ]


class SummaryWithIntervals(Summary):
    method = "ci="

    def __init__(
        self, request: Request, metrics: Mapping[str, Metric], options: Uncertainty
    ) -> None:
        super().__init__(request, metrics)
        self.options = options
        self.resampled: dict[str, Term] = {}
        for name, metric in metrics.items():
            if (ends := self._closed_form(metric, self.terms[name])) is not None:
                self.terms[f"{name}_low"], self.terms[f"{name}_high"] = map(metric.in_range, ends)
            elif not metric.biased:
                self.resampled[name] = self.measures.term(metric, reweighted=True)
        streamable = None if self.resampled else list(self.terms.values())
        self.declare(_with_ends(self.columns, list(metrics)), streamable)

    def find(self, data: Data) -> Iterator[Found]:
        with self.options.bootstrap(self.tables) as bootstrap:
            for model, level, problems in self.each_problem(data):
                rows, found = self.table(problems, data)
                spreads = bootstrap.run([problems], list(self.resampled.values()), bootstrap.spread)
                columns: dict[str, Any] = dict(found)
                for name, (low, high, _) in zip(self.resampled, spreads, strict=True):
                    columns[f"{name}_low"], columns[f"{name}_high"] = low, high
                for name in self.measures.metrics:
                    ends = f"{name}_low", f"{name}_high"
                    values = [
                        np.where(np.isnan(columns[name]), np.nan, columns.get(end, np.nan))
                        for end in ends
                    ]
                    columns.update(zip(ends, with_width(*values), strict=True))
                yield self.place(model, level, problems, (rows, columns))

    def _closed_form(self, metric: Metric, value: Term) -> tuple[Term, Term] | None:
        if (trials := trials_of(metric, self.request)) is not None:
            return wilson(value, trials, self.options.z)
        if (variance := variance_of(metric, self.request)) is not None:
            reach = self.options.z * variance.sqrt()
            return value - reach, value + reach
        return None


class CalibrationWithIntervals(Calibration):
    method = "ci="

    def __init__(self, request: Request, binning: Binning, options: Uncertainty) -> None:
        if request.prevalence is not None:
            raise EvalError(
                "Calibration bins have no interval at another prevalence. Drop one of the two."
            )
        super().__init__(request, binning)
        self.options, self.is_resampled = options, not rows_are_independent(request)
        if not self.is_resampled:
            ends = wilson(self.terms["observed"], self.terms["n"], options.z)
            self.terms["observed_low"], self.terms["observed_high"] = ends
        elif "greatest" not in self.terms:
            self.terms["greatest"] = aggregate("max", SCORE, self.terms["n"].args[1])
        streamable = None if self.is_resampled else list(self.terms.values())
        self.declare(_with_ends(self.columns, ["observed"]), streamable)

    def find(self, data: Data) -> Iterator[Found]:
        with self.options.bootstrap(self.tables) as bootstrap:
            for model, level, problems in self.each_problem(data):
                slots, found = self.table(problems, data)
                bins: dict[str, Any] = dict(found)
                if self.is_resampled:
                    ends = _resample_bins(bootstrap, problems, slots, bins["greatest"])
                    bins["observed_low"], bins["observed_high"] = ends
                yield self.place(model, level, problems, (slots, bins))


def _resample_bins(
    bootstrap: Bootstrap, problems: Problems, slots: Array, greatest: Array
) -> Array:
    """The bins stay as they are, and each is resampled as a group."""
    ends = np.full((2, len(slots)), np.nan)
    observed = each(Binary(weighted=True).mean(LABEL))
    blocks = problems.blocks(View.OWN)
    for block in blocks:
        cases = block()
        rows = locate(cases, slots, greatest)
        used, group = np.unique(rows[rows >= 0], return_inverse=True)
        examples = replace(Examples(None, cases.columns).take(np.flatnonzero(rows >= 0)), rows=None)
        binned = Problems.of(examples, group, len(used), 1, True)
        (spread,) = bootstrap.run([binned], [observed], bootstrap.spread, 1 / len(blocks))
        ends[:, used] = spread[:2]
    return ends
