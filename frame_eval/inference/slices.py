"""`slices`: where a metric is worse than on the remaining rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from frame_eval.engines.local.adjust import adjusted
from frame_eval.engines.local.bootstrap import Bootstrap
from frame_eval.engines.local.cases.codes import compact
from frame_eval.engines.local.cases.data import Data
from frame_eval.engines.local.cases.examples import Examples
from frame_eval.engines.local.cases.problems import Problems
from frame_eval.engines.local.result import Found, each_problem, place
from frame_eval.engines.local.sweep.summarise import summarise
from frame_eval.errors import EvalError, number, whole_number
from frame_eval.formula.as_numpy import Array, Calculator
from frame_eval.formula.binary import Binary
from frame_eval.formula.classes import each
from frame_eval.formula.columns import LABEL, SCORE, UNIT, WEIGHT
from frame_eval.formula.term import Term, column
from frame_eval.inference.slicing import Slicing, count_slicings, require_few_slices, slicings
from frame_eval.metrics.averaging import trials_of
from frame_eval.metrics.registry import Metric
from frame_eval.queries.measures import Measures
from frame_eval.queries.query import Output, Query
from frame_eval.queries.shapes import Procedure
from frame_eval.request.layout import Kind
from frame_eval.request.request import Request
from frame_eval.request.soft import no_intervals
from frame_eval.uncertainty import groups
from frame_eval.uncertainty.intervals import interval
from frame_eval.uncertainty.methods import Method, interval_method
from frame_eval.uncertainty.of_rankings import OfAuc
from frame_eval.uncertainty.options import Uncertainty
from frame_eval.uncertainty.resampling import reweighted

_NUMBERS = ["value", "rest_value", "diff", "p_value", "p_adjusted"]


@dataclass(frozen=True)
class _LeaveOneSliceOut:
    """The rest of each slice, as a resample that draws every other slice once."""

    resamples: int

    def done(self, share: float, /) -> None:
        """It is quick, and has no progress bar."""

    def counts(self, resamples: slice, units: Array) -> Array:
        return np.not_equal.outer(np.arange(resamples.start, resamples.stop), units)


def slices(
    request: Request,
    metric: Metric,
    depth: int,
    min_class_count: int,
    alpha: float,
    options: Uncertainty,
) -> Query:
    search = _Search(request, metric, depth, min_class_count, alpha, options)
    outputs = [Output("slice", pl.String), Output("n", pl.Int64), Output("n_pos", pl.Int64)]
    outputs += [*(Output(name, pl.Float64) for name in _NUMBERS), Output("verdict", pl.String)]
    return Query(
        request, Procedure("slices", search.find, search.finish), outputs, search.measures.needs
    )


class _Search:
    def __init__(
        self,
        request: Request,
        metric: Metric,
        depth: int,
        min_class_count: int,
        alpha: float,
        options: Uncertainty,
    ) -> None:
        _require_testable(request, metric)
        self.request, self.metric, self.options = request, metric, options
        self.depth = whole_number("depth", depth, 1)
        self.min_class_count = whole_number("min_class_count", min_class_count, 0)
        self.alpha = number("alpha", alpha, 0, 1, ends=False)
        require_few_slices(count_slicings(len(request.over), self.depth))
        self.measures = Measures(request, {"value": metric})
        self.value, self.reweighted = self.measures.terms["value"], reweighted(metric, request)
        self.method = interval_method(metric, request, options)
        is_exact = self.method is Method.WILSON and options.is_classic
        self.trials = trials_of(metric, request.classes, request.average) if is_exact else None

    def find(self, query: Query, data: Data) -> Iterator[Found]:
        every = slicings({c.name: data.frame[c.id] for c in self.request.over}, self.depth)
        tables = len(query.models) * len(self.request.keys.levels)
        with Bootstrap(tables * (len(every) + 1)) as bootstrap:
            for model, level, problems in each_problem(query, data):
                require_few_slices(sum(len(_cells(problems, one)[2]) for one in every))
                overall = None if self.trials is not None else self._spread(problems, bootstrap)
                found = [self._test(problems, one, overall, bootstrap) for one in every]
                table = pl.concat(found).sort(
                    "group", "p_value", nulls_last=True, maintain_order=True
                )
                yield place(
                    query, model, level, problems, (table["group"].to_numpy(), table.to_dict())
                )

    def finish(self, result: dict[str, pl.Series]) -> dict[str, pl.Series]:
        # A slice is large enough partly by its outcome, so those that are not must count too.
        tested = result["p_value"]
        p = adjusted(tested if self.options.is_classic else tested.fill_null(1), "bh")
        p = p.set(tested.is_null(), None)
        verdict = (p <= self.alpha).replace_strict(
            {True: "worse", False: "no evidence"}, default="too small", return_dtype=pl.String
        )
        return result | {"p_adjusted": p, "verdict": verdict}

    def _test(
        self, whole: Problems, slicing: Slicing, overall: Array | None, bootstrap: Bootstrap
    ) -> pl.DataFrame:
        own, cell, used = _cells(whole, slicing)
        group, which = np.divmod(used, max(len(slicing.names), 1))
        sliced = _regrouped(whole, None, cell, group)
        (value,) = summarise(sliced, [self.value])
        masked = replace(whole.examples, columns={**whole.examples.columns, UNIT: own})
        leave_out = _LeaveOneSliceOut(len(slicing.names))
        rest = summarise(replace(whole, examples=masked), [self.reweighted], leave_out)[0][
            which, group
        ]
        inside = _class_counts(sliced)
        total = _class_counts(whole)[:, group]
        is_large = np.minimum(inside, total - inside).min(axis=0) >= self.min_class_count
        worse = (rest - value) * (1 if self.metric.higher_is_better else -1)
        with np.errstate(invalid="ignore", divide="ignore"):
            if overall is None:
                p_value = self._exact_test(whole, sliced, group)
            else:
                own_spread = self._spread(sliced, bootstrap)
                # The rest is much like the whole group, with fewer rows.
                of_rest = overall[:, group] * np.fmax(*(total / (total - inside)))
                # That holds while the rest is most of both classes. Otherwise it is measured.
                is_most = (2 * inside > total).any(axis=0)
                for big in np.unique(which[is_large & is_most]):
                    rows = np.flatnonzero(own != big)
                    others = _regrouped(whole, rows, whole.group, np.arange(whole.groups))
                    measured = self._spread(others, bootstrap, 0)[:, group]
                    of_rest = np.where((which == big) & is_most, measured, of_rest)
                if self.options.is_classic:
                    # A slice that happens to vary little is still no surer than its size allows.
                    floor = overall[0, group] * np.fmin(*(total / inside))
                    p_value = _one_sided(worse, np.maximum(own_spread[0], floor) + of_rest[0])
                else:
                    p_value = _two_sided((value, own_spread), (rest, of_rest), self.options.z) / 2
                    p_value = np.where(worse > 0, p_value, 1 - p_value)
        p_value = np.where(is_large & ~np.isnan(worse), p_value, np.nan)
        columns: dict[str, Any] = {"group": group, "slice": slicing.names.gather(which)}
        columns |= {"n": inside.sum(axis=0), "n_pos": inside[0], "verdict": columns["slice"]}
        columns |= zip(_NUMBERS, (value, rest, value - rest, p_value, p_value), strict=True)
        return pl.DataFrame(columns, nan_to_null=True)

    def _spread(self, problems: Problems, bootstrap: Bootstrap, share: float = 1) -> Array:
        """The squared reach of the interval below the value and above it; or else the variance."""
        if not self.options.is_classic:
            terms = [self.value, *interval(self.metric, self.request, self.options)]
            value, *ends = summarise(
                problems, terms, known=bootstrap.values(problems, terms, share)
            )
            return np.square([end - value for end in ends])
        if self.method is Method.DELONG:
            variance, _ = OfAuc(self.metric, self.request, self.options).variance_and_quantile()
            return np.array(summarise(problems, [variance]))
        return bootstrap.run(problems, [self.reweighted], self.options, share)[0][2:]

    def _exact_test(self, whole: Problems, sliced: Problems, group: Array) -> Array:
        """Fisher's test: the chance of a count this bad in trials drawn at random."""
        from scipy.stats import hypergeom

        assert self.trials is not None
        share = self.value if self.metric.higher_is_better else 1 - self.value
        terms = [(share * self.trials + 0.5).floor(), self.trials]
        good, trials = summarise(sliced, terms)
        all_good, all_trials = (values[group] for values in summarise(whole, terms))
        return np.asarray(hypergeom.cdf(good, all_trials, all_good, trials))


def _one_sided(worse: Array, variance: Array) -> Array:
    from scipy.special import ndtr

    return np.where(worse == 0, 0.5, ndtr(-worse / np.sqrt(variance)))


def _two_sided(own: tuple[Array, Array], rest: tuple[Array, Array], z: float) -> Array:
    known, sides = dict[Term, Array](), []
    for name, (value, (below, above)) in (("own", own), ("rest", rest)):
        sides.append(groups.Side(*(column(f"{name}_{part}", None) for part in groups.Side._fields)))
        known.update(
            zip(sides[-1], (value, value - np.sqrt(below), value + np.sqrt(above)), strict=True)
        )
    return Calculator(known, {})(groups.p_value(sides[0], sides[1], z))


def _cells(problems: Problems, slicing: Slicing) -> Sequence[Array]:
    """Each example's slice; its pair of group and slice, numbered; and those pairs."""
    rows, width = problems.examples.rows, len(slicing.names)
    own = slicing.codes if rows is None else slicing.codes[rows]
    return own, *compact(problems.group * np.int64(width) + own, problems.groups * width)


def _regrouped(problems: Problems, rows: Array | None, codes: Array, parent: Array) -> Problems:
    """Some of the examples in new groups, each with the threshold of its `parent` group."""
    examples = replace(problems.examples, rows=None)
    found = Problems.of(
        examples if rows is None else examples.take(rows),
        codes if rows is None else codes[rows],
        len(parent),
        1,
        True,
    )
    return (
        found
        if problems.thresholds is None
        else replace(found, thresholds=problems.thresholds[parent])
    )


def _class_counts(problems: Problems) -> Array:
    return np.array(summarise(problems, [each(LABEL.sum()), each((~LABEL).sum())]))


def _require_testable(request: Request, metric: Metric) -> None:
    if request.layout.kind is not Kind.BINARY:
        raise EvalError("slices takes a binary problem. Search one class against the rest.")
    if not request.layout.labels:
        raise EvalError("slices needs labels, and label is None. See compare_groups.")
    if request.layout.is_soft:
        raise no_intervals("The tests of slices")
    if not request.over:
        raise EvalError("slices needs over=: the columns whose values make the slices.")
    if metric.higher_is_better is None:
        raise EvalError(f"{metric.name} has no better or worse. Pass a metric that has.")
    if metric.biased or metric.needs_whole_rows or _grows_with_rows(metric, request):
        raise EvalError(
            f"{metric.name} changes with the number of rows, so small slices would differ for that"
            " reason alone. Pass a rate, a ranking metric, log_loss or brier."
        )


def _grows_with_rows(metric: Metric, request: Request) -> bool:
    """Found by trial, so that it holds for custom metrics too."""
    cases = {SCORE: np.linspace(0.05, 0.95, 7), LABEL: np.array([0, 1, 0, 0, 1, 0, 1], bool)}
    values = []
    for copies in (1e-3, 1e9):
        examples = Examples(request.layout, None, {**cases, WEIGHT: np.full(7, copies)})
        problems = Problems.of(examples, np.zeros(7, int), 1, 1, True)
        values += summarise(problems, [each(metric.of(Binary(weighted=True)))])
    return not np.allclose(values[0], values[1], equal_nan=True)
