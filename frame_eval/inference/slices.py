"""`slices`: where a metric is worse than on the remaining rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from frame_eval.engines.local import facade as engine
from frame_eval.engines.local.facade import Bootstrap, Data, Problems, Split, Table, evaluate
from frame_eval.errors import EvalError, number, whole_number
from frame_eval.formula.binary import Binary
from frame_eval.formula.classes import per_class
from frame_eval.formula.columns import LABEL, SCORE, UNIT, WEIGHT
from frame_eval.formula.operations import Array
from frame_eval.inference.slicing import Slicing, count_slicings, require_few_slices, slicings
from frame_eval.metrics.averaging import is_whole, trials_of
from frame_eval.metrics.registry import Metric
from frame_eval.queries.measures import Measures
from frame_eval.queries.query import Output, Query
from frame_eval.queries.shapes import Procedure
from frame_eval.request.layout import Kind
from frame_eval.request.request import Request
from frame_eval.request.wrappers import no_intervals
from frame_eval.uncertainty.contrasts import (
    ApproximateComparison,
    Comparison,
    Contrast,
    UnpooledComparison,
)
from frame_eval.uncertainty.methods import Method, interval_method
from frame_eval.uncertainty.options import Uncertainty
from frame_eval.uncertainty.ranking import AucInterval
from frame_eval.uncertainty.resampling import resampled, reweighted

_NUMBERS = ["value", "rest_value", "diff", "p_value", "p_adjusted"]


@dataclass(frozen=True)
class _LeaveOneSliceOut:
    """The complement of each slice, as a resample that draws every other slice once."""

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
    _require_testable(request, metric)
    depth = whole_number("depth", depth, 1)
    min_class_count = whole_number("min_class_count", min_class_count, 0)
    alpha = number("alpha", alpha, 0, 1, ends=False)
    require_few_slices(count_slicings(len(request.over), depth))
    search = _Search(request, metric, depth, min_class_count, alpha, options)
    outputs = [Output("slice", pl.String), Output("n", pl.Int64)]
    if request.average is None and not request.layout.is_graded:
        outputs.append(Output("n_pos", pl.Int64))
    outputs += [*(Output(name, pl.Float64) for name in _NUMBERS), Output("verdict", pl.String)]
    # The bootstrap draws each row on its own, so it needs counted rows written out.
    shape = Procedure(
        "slices", search.find, search.finish, not search.resamples, takes_unretrieved=True
    )
    return Query(request, shape, outputs, search.measures.requirements, request.average is None)


@dataclass(eq=False)
class _Search:
    request: Request
    metric: Metric
    depth: int
    min_class_count: int
    alpha: float
    options: Uncertainty

    def __post_init__(self) -> None:
        request, metric, options = self.request, self.metric, self.options
        self.measures = Measures(request, {"value": metric})
        self.value, self.reweighted = self.measures.terms["value"], reweighted(metric, request)
        self.method = interval_method(metric, request, options)
        is_exact = self.method is Method.WILSON and options.is_classic
        self.trials = trials_of(metric, request.classes, request.average) if is_exact else None
        has_formula = is_exact or self.method is Method.DELONG
        self.resamples = self.method is Method.BOOTSTRAP or (options.is_classic and not has_formula)

    @cached_property
    def _contrast(self) -> Contrast:
        arguments = self.metric, self.value, self.request, self.options
        # A pooled ranking metric also gains from the differences between the slices.
        if self.metric.family == "ranking" or self.metric.registered_as == "roc_auc_ovo":
            return UnpooledComparison(*arguments).contrast()
        exact = Comparison(*arguments)
        return (exact if exact.is_from_sums else ApproximateComparison(*arguments)).contrast()

    def find(self, problems: Problems, data: Data, bootstrap: Bootstrap) -> Table:
        request, columns = self.request, {c.name: data.rows[c] for c in self.request.over}
        counts = data.rows[request.weight] if request.weight and request.has_counts else None
        candidates = slicings(columns, counts, self.depth)
        splits = partial(map, partial(_split, problems), candidates)
        require_few_slices(sum(split.parts.groups for split in splits()))
        share = 1 / (len(candidates) + 1)
        overall = cache(partial(self._variance, problems, bootstrap, share))
        tests = [
            self._test(split, slicing.names, overall, bootstrap, share)
            for split, slicing in zip(splits(), candidates, strict=True)
        ]
        table = pl.concat(tests).sort("group", "p_value", nulls_last=True, maintain_order=True)
        return table["group"].to_numpy(), table.to_dict()

    def finish(self, result: dict[str, pl.Series]) -> dict[str, pl.Series]:
        # The size filter depends on the labels, so untested slices must count in the adjustment.
        tested = result["p_value"]
        p = engine.adjusted(tested if self.options.is_classic else tested.fill_null(1), "bh")
        p = p.set(tested.is_null(), None)
        verdict = (p <= self.alpha).replace_strict(
            {True: "worse", False: "no evidence"}, default="too small", return_dtype=pl.String
        )
        return result | {"p_adjusted": p, "verdict": verdict}

    def _test(
        self,
        split: Split,
        names: pl.Series,
        overall: Callable[[], Array],
        bootstrap: Bootstrap,
        share: float,
    ) -> pl.DataFrame:
        from scipy.special import ndtr

        group, level = split.group_of_part, split.level_of_part
        inside, total = self._counts(split.parts), self._counts(split.whole)[:, group]
        is_large = self._is_large(inside, total) & self._is_large(total - inside, total)
        sign = 1 if self.metric.higher_is_better else -1
        with np.errstate(invalid="ignore", divide="ignore"):
            if self.options.is_classic:
                (value,), rest = evaluate(split.parts, [self.value]), self._rests(split, len(names))
                if self.trials is not None:
                    p_value = self._exact_test(split.whole, split.parts, group)
                else:
                    pooled = inside.sum(0, keepdims=True) / total.sum(0)
                    shares = inside / total if self._needs_each_class else pooled
                    variance = self._of_diff(split, overall(), shares, is_large, bootstrap, share)
                    z = sign * (value - rest) / np.sqrt(variance)
                    p_value = np.where(value == rest, 0.5, ndtr(z))
            else:
                terms = self._contrast.value, self._contrast.reference_value, self._contrast.p_value
                by_class = self.request.average is None
                value, rest, p = engine.evaluate_levels(split, terms, by_class, bootstrap, share)
                p_value = np.where(sign * (rest - value) > 0, p / 2, 1 - p / 2)
        p_value = np.where(is_large & ~np.isnan(value - rest), p_value, np.nan)
        (rows,) = evaluate(split.parts, [self.request.row_count()])
        columns: dict[str, Any] = {"group": group, "slice": names.gather(level)}
        columns |= {"n": rows, "n_pos": inside[0], "verdict": columns["slice"]}
        columns |= zip(_NUMBERS, (value, rest, value - rest, p_value, p_value), strict=True)
        return pl.DataFrame(columns, nan_to_null=True)

    def _counts(self, problems: Problems) -> Array:
        """Row counts, with the classes on axis 0 and the groups on axis 1."""
        classes, rows = self.request.classes, self.request.binary.rows
        if classes.single_label:
            counts = [classes.total_of_positives(rows)]
        else:
            counts = [per_class(total) for total in rows.class_totals()]
        if self._needs_each_class and not is_whole(self.metric, classes, self.request.average):
            counts = [classes.chosen(count).fill_null(0) for count in counts]
        by_class = np.reshape(evaluate(problems, counts), (len(counts), -1, problems.classes))
        if not (classes.single_label or self._needs_each_class):
            return np.asarray(by_class.sum(axis=2))
        return np.concatenate(by_class.transpose(0, 2, 1))

    @property
    def _needs_each_class(self) -> bool:
        """Whether a slice needs every class: macro averages of different classes don't compare."""
        request, metric = self.request, self.metric
        if is_whole(metric, request.classes, request.average):
            return metric.macro_of is not None
        return request.average in (None, "macro")

    def _is_large(self, counts: Array, total: Array) -> Array:
        if self.request.layout.is_graded:  # its rows are all of one class
            return np.asarray(counts.sum(axis=0) >= self.min_class_count)
        if self.request.average is not None and self._needs_each_class:
            return np.asarray(((counts >= self.min_class_count) | (total == 0)).all(axis=0))
        # With two classes, this is the smaller one.
        return np.asarray(counts.sum(axis=0) - counts.max(axis=0) >= self.min_class_count)

    def _rests(self, split: Split, slices: int) -> Array:
        """The value on each slice's rest. The rows are sorted once for all of them."""
        slice_of_row = split.level_of_part[split.parts.group]
        masked = split.whole.with_column(UNIT, slice_of_row)
        (values,) = evaluate(masked, [self.reweighted], draws=_LeaveOneSliceOut(slices))
        return np.asarray(values[split.level_of_part, split.group_of_part])

    def _of_diff(
        self,
        split: Split,
        overall: Array,
        shares: Array,
        is_large: Array,
        bootstrap: Bootstrap,
        share: float,
    ) -> Array:
        """The classic variance of each difference. `shares` is the slice's part of each class."""
        group, level, largest = split.group_of_part, split.level_of_part, np.fmax.reduce(shares)
        # Floor a slice's variance at the group's, scaled to the slice's size.
        of_slice = self._variance(split.parts, bootstrap, share).clip(overall[group] / largest)
        # Approximate the variance of the rest by the group's, scaled to the size of the rest.
        of_rest = overall[group] / (1 - largest)
        # That holds while the rest is most of each class. Otherwise it is measured.
        for big in np.unique(level[is_large & (largest > 0.5)]):
            measured = self._variance(split.pooled(level != big), bootstrap, 0)[group]
            of_rest = np.where((level == big) & (largest > 0.5), measured, of_rest)
        return np.asarray(of_slice + of_rest)

    def _variance(self, problems: Problems, bootstrap: Bootstrap, share: float) -> Array:
        if self.method is Method.DELONG:
            auc = AucInterval(self.metric, self.request, self.options)
            return evaluate(problems, [auc.variance_and_quantile()[0]])[0]
        variance = resampled(self.reweighted, self.options).variance
        return evaluate(problems, [variance], bootstrap, share)[0]

    def _exact_test(self, whole: Problems, sliced: Problems, group: Array) -> Array:
        """The p-value of Fisher's exact test, one-sided."""
        from scipy.stats import hypergeom

        assert self.trials is not None
        rate = self.value if self.metric.higher_is_better else 1 - self.value
        terms = [(rate * self.trials + 0.5).floor(), self.trials]
        good, trials = evaluate(sliced, terms)
        all_good, all_trials = (values[group] for values in evaluate(whole, terms))
        return np.asarray(hypergeom.cdf(good, all_trials, all_good, trials))


def _split(problems: Problems, slicing: Slicing) -> Split:
    """Split each group into its slices, omitting those whose rows were all dropped."""
    rows, examples = problems.examples.rows, replace(problems.examples, rows=None, dropped=None)
    kept = replace(problems, examples=examples, frame_group=problems.group)
    codes = slicing.codes if rows is None else slicing.codes[rows]
    return Split.of(kept, codes, len(slicing.names))


def _require_testable(request: Request, metric: Metric) -> None:
    if request.layout.kind is not Kind.BINARY and request.layout.labels and request.average is None:
        raise EvalError(
            "slices judges several classes together. Pass an average, or search one class against"
            " the rest."
        )
    if not (request.layout.labels or request.layout.is_graded):
        raise EvalError("slices needs labels, and label is None. See compare_groups.")
    if request.layout.is_soft:
        raise no_intervals("The tests of slices")
    if not request.over:
        raise EvalError("slices needs over=: the columns whose values make the slices.")
    if metric.higher_is_better is None:
        raise EvalError(f"{metric.name} has no better or worse. Pass a metric that has.")
    if metric.biased or metric.needs_whole_rows or grows_with_rows(metric, request):
        raise EvalError(
            f"{metric.name} changes with the number of rows, so small slices would differ for that"
            " reason alone. Pass a rate, a ranking metric, log_loss or brier."
        )


def grows_with_rows(metric: Metric, request: Request) -> bool:
    """Whether scaling all weights changes the metric. Probing covers custom metrics too."""
    if metric.takes_classes:
        return False
    layout = replace(request.layout, kind=Kind.BINARY, only=None, is_soft=False)
    cases = {SCORE: np.linspace(0.05, 0.95, 7), LABEL: np.array([0, 1, 0, 0, 1, 0, 1], bool)}
    cases |= dict.fromkeys(metric.amounts, np.arange(1.0, 8))
    values = []
    for copies in (1e-3, 1e9):
        problems = engine.one_problem(layout, {**cases, WEIGHT: np.full(7, copies)})
        values += evaluate(problems, [per_class(metric.of(Binary(weighted=True)))])
    return not np.allclose(values[0], values[1], equal_nan=True)
