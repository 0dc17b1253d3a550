"""`compare`: challengers against a baseline, on the same rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from frame_eval.engines.local.cases.data import Data
from frame_eval.engines.local.cases.problems import Problems
from frame_eval.engines.local.sweep.groupings import Scattered
from frame_eval.engines.local.sweep.measure import summarise, tabulate
from frame_eval.errors import EvalError, one_of, unknown
from frame_eval.formula.as_numpy import Array
from frame_eval.formula.binary import Binary
from frame_eval.formula.columns import LABEL, UNIT
from frame_eval.formula.term import at_own_score, where
from frame_eval.inference.adjust import adjusted
from frame_eval.inference.bootstrap import Bootstrap, Uncertainty, with_width
from frame_eval.inference.closed_forms import variance_of
from frame_eval.metrics.ranking import negatives_beaten, positives_ahead
from frame_eval.metrics.registry import Metric
from frame_eval.queries.measures import Measures
from frame_eval.queries.query import Found, Query, Table
from frame_eval.request.request import Request

_NUMBERS = ["baseline_value", "value", "diff", "diff_low", "diff_high", "p_value", "p_adjusted"]


class Compare(Query):
    method = "compare"

    def __init__(
        self,
        request: Request,
        metrics: Mapping[str, Metric],
        baseline: Any,
        adjust: str | None,
        options: Uncertainty,
    ) -> None:
        names = [model.name for model in request.layout.models]
        if len(names) < 2 or not metrics:
            raise EvalError(
                "compare needs a metric and two or more models: a list of scores, or fe.models."
            )
        if baseline is not None and str(baseline) not in names:
            raise unknown("baseline", baseline, names)
        self.baseline = 0 if baseline is None else names.index(str(baseline))
        self.adjust, self.options = one_of("adjust", adjust, ["holm", "bh", None]), options
        self.measures = Measures(request, metrics)
        self.methods = {
            name: None if m.biased else "bootstrap" if variance_of(m, request) is None else "delong"
            for name, m in metrics.items()
        }
        columns = [("metric", pl.String), ("n", pl.Int64), *((n, pl.Float64) for n in _NUMBERS)]
        self.every_class, per_class = self.measures.every_class, request.average is None
        super().__init__(
            request, [*columns, ("method", pl.String)], self.measures.needs, per_class=per_class
        )

    def find(self, data: Data) -> Iterator[Found]:
        challengers = [m for m in range(len(self.request.layout.models)) if m != self.baseline]
        with self.options.bootstrap(len(challengers) * len(self.request.keys.levels)) as bootstrap:
            for model in challengers:
                pair = self.baseline, model
                examples = dict(zip(pair, data.examples(*pair), strict=True))
                for level in data.levels():
                    sides = [data.problems(examples[m], m, level, self.every_class) for m in pair]
                    yield self.place(model, level, sides[0], self._paired(sides, bootstrap))

    def finish(self, result: dict[str, pl.Series]) -> dict[str, pl.Series]:
        return result | {"p_adjusted": adjusted(result["p_value"], self.adjust)}

    def _paired(self, sides: Sequence[Problems], bootstrap: Bootstrap) -> Table:
        from scipy.special import ndtr

        measures, methods = self.measures, self.methods
        terms = [measures.over_rows(), *measures.terms.values()]
        (n, *old), (_, *new) = (
            [
                measures.on_rows(side, t, v)
                for t, v in zip(terms, summarise(side, terms), strict=True)
            ]
            for side in sides
        )
        resampled = [name for name, method in methods.items() if method == "bootstrap"]
        reweighted = [measures.term(measures.metrics[name], reweighted=True) for name in resampled]
        found = bootstrap.run(sides, reweighted, lambda a, b: bootstrap.spread(b - a))
        spreads = dict(zip(resampled, found, strict=True))
        with np.errstate(invalid="ignore", divide="ignore"):
            diff = np.subtract(new, old)
            for name, difference in zip(methods, diff, strict=True):
                if methods[name] == "delong":
                    variance = _paired_delong_variance(sides)
                    reach = self.options.z * np.sqrt(variance)
                    spreads[name] = np.array(
                        [*with_width(difference - reach, difference + reach), variance]
                    )
            nothing = np.full((3, len(n)), np.nan)
            low, high, variance = np.stack([spreads.get(name, nothing) for name in methods], axis=1)
            # Without an interval there is no test, except that models which never differ are equal.
            is_same = (diff == 0) & (variance == 0)
            p_value = np.where(low < high, 2 * ndtr(-np.abs(diff) / np.sqrt(variance)), np.nan)
        p_value = np.where(is_same, 1.0, p_value)
        numbers = old, new, diff, low, high, p_value, p_value
        columns: dict[str, Any] = {
            k: np.transpose(v).ravel() for k, v in zip(_NUMBERS, numbers, strict=True)
        }
        rows, metric = np.indices((len(n), len(methods))).reshape(2, -1)
        columns["metric"] = pl.Series(list(methods)).gather(metric)
        columns["method"] = pl.Series(list(methods.values()), dtype=pl.String).gather(metric)
        return rows, columns | {"n": n[rows]}


def _paired_delong_variance(sides: Sequence[Problems]) -> Array:
    """The variance of a difference of AUCs, from each case's change in placement."""
    slot, label, old = _placements(sides[0])
    change = _placements(sides[1])[2] - old
    strata = Scattered(slot * 2 + label, sides[0].slots * 2)
    count = strata.sizes
    deviation = change - strata.spread(strata.reduce("sum", change) / count)
    variance = strata.reduce("sum", deviation**2) / (count - 1) / count
    total: Array = variance[::2] + variance[1::2]
    return np.where(total < 1e-30, 0, total)


def _placements(problems: Problems) -> list[Array]:
    """For each case, in an order that every model shares: its slot, label and placement."""
    s, examples, count = Binary().sweep(), problems.examples, len(problems.group)
    of_positive, of_negative = negatives_beaten(s) / s.negatives, positives_ahead(s) / s.positives
    placement = where(LABEL, at_own_score(of_positive), at_own_score(of_negative))
    numbered = replace(examples, columns={**examples.columns, UNIT: np.arange(count)})
    slot, (row, label, value) = tabulate(
        replace(problems, examples=numbered), [UNIT, LABEL, placement]
    )
    case = row + count * problems.class_of_slot[slot] if examples.scores else row
    order = np.empty_like(case)
    order[case] = np.arange(len(case))
    return [values[order] for values in (slot, label, value)]
