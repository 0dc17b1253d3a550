"""`calibration`: a row for each bin that holds a case."""

from typing import Any

import numpy as np
import polars as pl

from frame_eval.engines.local.cases.data import Data
from frame_eval.engines.local.cases.needs import Needs, covered_by_edges, probabilities_for
from frame_eval.engines.local.cases.problems import Cases, Problems
from frame_eval.engines.local.sweep.measure import tabulate
from frame_eval.formula.as_numpy import Array
from frame_eval.formula.bins import Binning
from frame_eval.formula.classes import View
from frame_eval.formula.columns import NEG, POS, SCORE, THRESHOLD
from frame_eval.formula.term import ONE, aggregate
from frame_eval.queries.query import Table, TableQuery
from frame_eval.request.request import Request


class Calibration(TableQuery):
    every_class = False

    def __init__(self, request: Request, binning: Binning) -> None:
        self.binning = binning
        b = request.binary.bins(binning)
        has_edges = binning.strategy == "uniform"
        self.terms = {
            "bin": aggregate("max", b.index, b.index),
            "n": aggregate("sum", ONE if has_edges else POS + NEG, b.index),
            "weight_sum": b.weight,
            "mean_score": b.score_sum / b.weight,
            "observed": (b.pos / b.weight).clip(0, 1),
        }
        if not has_edges:
            self.terms["least"] = aggregate("min", THRESHOLD, b.index)
            self.terms["greatest"] = aggregate("max", THRESHOLD, b.index)
        names = ["bin", "lower", "upper", "n", "weight_sum", "mean_score", "observed"]
        columns: list[tuple[str, Any]] = [
            (name, pl.Int64 if name in ("bin", "n") else pl.Float64)
            for name in names
            if name != "weight_sum" or request.weight is not None
        ]
        needs = Needs((probabilities_for("calibration"), *covered_by_edges([b.index])))
        super().__init__(request, columns, needs, streamable=list(self.terms.values()))

    def table(self, problems: Problems, data: Data) -> Table:
        slots, values = tabulate(problems, list(self.terms.values()), self.terms["n"] > 0)
        order = np.lexsort((values[0], slots))
        slots, bins = (
            slots[order],
            {name: v[order] for name, v in zip(self.terms, values, strict=True)},
        )
        if edges := self.binning.edges:
            index = bins["bin"].astype(int)
            return slots, bins | {
                "lower": np.take(edges, index),
                "upper": np.take(edges, index + 1),
            }
        is_first = np.diff(slots, prepend=-1) != 0
        bins["upper"] = bins["greatest"]
        bins["lower"] = np.where(is_first, bins["least"], np.roll(bins["upper"], 1))
        bins["mean_score"] = bins["mean_score"].clip(bins["least"], bins["greatest"])
        if self.request.weight is not None:  # the sweep knows weights, and n counts rows
            rows = np.concatenate(
                [locate(b(), slots, bins["upper"]) for b in problems.blocks(View.OWN)]
            )
            bins["n"] = np.bincount(rows[rows >= 0], minlength=len(slots))
        return slots, bins


def locate(cases: Cases, slots: Array, greatest: Array) -> Array:
    """Each case's row among sorted bins with these top scores; -1 where its slot has no bin."""
    low = np.searchsorted(slots, cases.slots, "left")[cases.group]
    high = np.searchsorted(slots, cases.slots, "right")[cases.group] - 1
    has_bins = low <= high
    while (open_ := low < high).any():  # one binary search for all cases at once
        middle = (low + high) // 2
        above = open_ & (cases.columns[SCORE] > greatest.take(middle, mode="clip"))
        low, high = np.where(above, middle + 1, low), np.where(open_ & ~above, middle, high)
    return np.where(has_bins, low, -1)
