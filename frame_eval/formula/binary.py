"""The inputs of binary formulas: confusion cells, the sweep, or scores and their bins."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, TypeVar

from frame_eval.errors import EvalError
from frame_eval.formula.bins import Binning
from frame_eval.formula.columns import (
    FN,
    FP,
    GROUP_THRESHOLD,
    LABEL,
    SCORE,
    SHARE,
    THRESHOLD,
    TN,
    TP,
    WEIGHT,
    accumulate,
    amount_of,
)
from frame_eval.formula.scoring import PLAIN, Scoring
from frame_eval.formula.term import (
    ONE,
    UNITY,
    Term,
    aggregate,
    as_term,
    at_score_precision,
    greatest,
    is_not_null,
)

CELL_NAMES = ("tp", "fp", "fn", "tn")
DEFAULT_THRESHOLD = as_term(0.5)
# With `fe.graded`, the cases whose `RELEVANCE` can be above 0. Positives alone are faster to sweep.
Grading = Literal["positives", "all"] | None
AnyCells = TypeVar("AnyCells", bound="Cells")


@dataclass(frozen=True, eq=False)
class Cells:
    """The four cells of a confusion matrix, and the threshold that gave them."""

    tp: Term
    fp: Term
    fn: Term
    tn: Term
    # In ranking order, so higher is stricter. `scoring.own` converts it to the user's units.
    threshold: Term
    weighted: bool
    scoring: Scoring = field(default=PLAIN, kw_only=True)
    # Gives the same cells as sums of a term of the cases. `Binary.with_amounts` sets it.
    summing: Callable[[Term], Any] | None = field(default=None, kw_only=True, repr=False)

    def amounts(self, column: str) -> Self:
        """The same cells as sums of a column of the frame, times the weight."""
        return self.sums_of(amount_of(column))

    def sums_of(self, amount: Term) -> Self:
        if self.summing is None:
            raise EvalError(
                "This method or average takes no metric with amounts. Use metrics, sweep,"
                " choose_threshold, compare or compare_groups, with another average than samples."
            )
        sums: Self = self.summing(amount)
        return replace(sums, threshold=self.threshold)

    @property
    def positives(self) -> Term:
        return self.tp + self.fn

    @property
    def negatives(self) -> Term:
        return self.fp + self.tn

    @property
    def flagged(self) -> Term:
        return self.tp + self.fp

    @property
    def passed(self) -> Term:
        return self.fn + self.tn

    @property
    def n(self) -> Term:
        return self.positives + self.negatives

    @property
    def scale(self) -> Term:
        """The divisor for cells that are multiplied together, since tiny weights underflow.

        Counts are left as they are, which keeps their products exact.
        """
        return self.n if self.weighted else UNITY

    @property
    def four(self) -> tuple[Term, Term, Term, Term]:
        return self.tp, self.fp, self.fn, self.tn

    def with_four(self, cells: Iterable[Term]) -> "Cells":
        tp, fp, fn, tn = cells
        return Cells(tp, fp, fn, tn, self.threshold, self.weighted, scoring=self.scoring)

    def restated(self, prevalence: float | None) -> "Cells":
        """The cells reweighted to this prevalence."""
        if prevalence is None:
            return self
        up, down = _restate(prevalence, self.positives, self.negatives)
        return self.with_four((self.tp * up, self.fp * down, self.fn * up, self.tn * down))

    def flagging_nothing(self) -> "Cells":
        zero = as_term(0)
        cells = self.with_four((zero, zero, self.positives, self.negatives))
        return replace(cells, threshold=as_term(math.inf))


@dataclass(frozen=True, eq=False)
class Sweep(Cells):
    """The cells at every distinct score, with the weight of each class at that score."""

    pos: Term
    neg: Term
    # Unretrieved cases share a last row. No threshold flags them, so its threshold and its cells
    # are null. This is the sweep in which that row has its cells.
    complete: "Sweep | None" = None
    graded: Grading = None

    @property
    def ranked(self) -> "Sweep":
        """The sweep in which unretrieved cases tie for last place."""
        return self.complete or self

    def flagging_nothing(self) -> Cells:
        return Cells.flagging_nothing(self.ranked)


@dataclass(frozen=True, eq=False)
class Bins:
    """Each bin's weight, weight of positives, and weighted sum of scores."""

    index: Term
    weight: Term
    pos: Term
    score_sum: Term


@dataclass(frozen=True, eq=False)
class Binary:
    """A binary problem as formulas see it, with weights and prevalence already applied."""

    weighted: bool = False
    prevalence: float | None = None
    threshold: Term = DEFAULT_THRESHOLD
    # Whether a case's threshold may be null. Its problem then has no cells.
    may_lack_threshold: bool = False
    # Whether the weights count identical rows. Otherwise they are sampling weights.
    are_counts: bool = False
    # Totals are of this power of the sampling weights: 0, 1 or 2.
    power: int = 1
    # Whether a score may be null, for a case that was never retrieved.
    has_unretrieved: bool = False
    # Whether each row is two cases, a positive and a negative, which share its weight.
    soft: bool = False
    scoring: Scoring = PLAIN
    graded: Grading = None
    # A term of the cases that multiplies every total. `prevalence` is still a share of the weight.
    amount: Term | None = None

    label = LABEL

    @property
    def score(self) -> Term:
        """Each case's probability."""
        return self.scoring.probability(SCORE)

    @property
    def is_sampled(self) -> bool:
        """Whether the rows have sampling weights."""
        return self.weighted and not self.are_counts

    @property
    def raw(self) -> "Binary":
        """The problem at its observed prevalence."""
        return replace(self, prevalence=None)

    @property
    def rows(self) -> "Binary":
        """The problem whose totals count rows."""
        return replace(self.raw, weighted=self.weighted and self.are_counts)

    @property
    def squares(self) -> "Binary":
        """The problem whose totals add up each row's squared weight."""
        return replace(self.raw, power=2 if self.is_sampled else 1)

    @property
    def observations(self) -> "Binary":
        """The problem whose totals, and whose sweep, count the rows that have any weight."""
        return replace(self.raw, power=0 if self.is_sampled else 1)

    def row_count(self, within: Term | None = None) -> Term:
        """The number of rows in each group, or in each bin."""
        return self.whole_rows(self.rows.total(ONE, within))

    def whole_rows(self, rows: Term) -> Term:
        """Round a row count, since the shares of soft labels add up only approximately."""
        return (rows + 0.5).floor() if self.soft else rows

    def class_totals(self) -> tuple[Term, Term]:
        return self.total(LABEL), self.total(~LABEL)

    def row_weights(self) -> tuple[Term, Term]:
        """The assumed weights of one more positive row and of one more negative row."""
        weights = UNITY, UNITY
        if self.is_sampled:
            weights = row_weights(*(p.class_totals() for p in (self.rows, self.raw, self.squares)))
        if self.prevalence is None:
            return weights
        up, down = _restate(self.prevalence, *self.raw.class_totals())
        return weights[0] * up, weights[1] * down

    def total(self, term: Term, within: Term | None = None) -> Term:
        """The weighted sum of a term over each group's cases, or over each bin's."""
        term = term if self.amount is None else term * self.amount
        if self.prevalence is None:
            return self._sum(term, within)
        up, down = _restate(self.prevalence, self._sum(LABEL), self._sum(~LABEL))
        return up * self._sum(term * LABEL, within) + down * self._sum(term * ~LABEL, within)

    def mean(self, term: Term) -> Term:
        return self.total(term) / self.total(ONE)

    @property
    def flagged(self) -> Term:
        return at_score_precision(self.scoring.own(self.threshold)) <= SCORE

    def with_amounts(self, cells_of: Callable[["Binary"], AnyCells]) -> AnyCells:
        """`cells_of` this problem. Asked for amounts, they apply it again to sums of those."""
        return replace(cells_of(self), summing=lambda term: cells_of(replace(self, amount=term)))

    def cells(self) -> Cells:
        return self.with_amounts(Binary._cells)

    def sweep(self) -> Sweep:
        return self.with_amounts(Binary._sweep)

    def _cells(self) -> Cells:
        cutoff, flagged = self.scoring.own(self.threshold), self.flagged
        outcomes = LABEL & flagged, ~LABEL & flagged, LABEL & ~flagged, ~LABEL & ~flagged
        totals = [self.total(outcome) for outcome in outcomes]
        if self.threshold is GROUP_THRESHOLD:
            totals = [total.filter(is_not_null(GROUP_THRESHOLD)) for total in totals]
        elif self.may_lack_threshold:
            totals = [total.filter((~is_not_null(self.threshold)).sum() == 0) for total in totals]
        tp, fp, fn, tn = totals
        threshold = cutoff if cutoff.rows is None else unique_or_null(cutoff)
        return Cells(tp, fp, fn, tn, threshold, self.is_sampled, scoring=self.scoring)

    def _sweep(self) -> Sweep:
        s = replace(self.with_amounts(Binary._ranked), scoring=self.scoring, graded=self.graded)
        if not self.has_unretrieved:
            return s
        tp, fp, fn, tn = (cell.filter(is_not_null(THRESHOLD)) for cell in s.four)
        return replace(s, tp=tp, fp=fp, fn=fn, tn=tn, complete=s)

    def _ranked(self) -> Sweep:
        summand = None if self.power == 1 else self._powered(WEIGHT)
        if self.amount is not None:
            summand = self._powered(WEIGHT) * self.amount if self.weighted else self.amount
        tp, fp, fn, tn, pos, neg = accumulate(summand)
        if self.prevalence is not None:
            up, down = _restate(self.prevalence, TP + FN, FP + TN)
            tp, fn, pos = tp * up, fn * up, pos * up
            fp, tn, neg = fp * down, tn * down, neg * down
        return Sweep(tp, fp, fn, tn, THRESHOLD, self.is_sampled, pos, neg)

    def bins(self, binning: Binning, index: Term | None = None) -> Bins:
        """The totals of each bin. `index` overrides the binning's bin index."""
        s = self.sweep()
        index = binning.index(s) if index is None else index
        if binning.strategy == "uniform":
            score = binning.value(SCORE, self.scoring)
            return Bins(index, *(self.total(term, index) for term in (ONE, LABEL, score)))
        weight, score = s.pos + s.neg, binning.value(s.threshold, self.scoring)
        sums = (aggregate("sum", term, index) for term in (weight, s.pos, weight * score))
        return Bins(index, *sums)

    def bin_total(self, binning: Binning, term: Callable[[Term, Term], Term]) -> Term:
        """Each bin's weighted sum of a term, which is given a case's label and score."""
        s = self.sweep()
        index = binning.index(s)
        if binning.strategy == "uniform":
            return self.total(term(LABEL, binning.value(SCORE, self.scoring)), index)
        score = binning.value(s.threshold, self.scoring)
        at_score = s.pos * term(UNITY, score) + s.neg * term(as_term(0), score)
        return aggregate("sum", at_score, index)

    def _sum(self, term: Term, within: Term | None = None) -> Term:
        if self.weighted:
            term = term * WEIGHT
        elif self.soft:
            term = term * SHARE
        if self.power == 2 and self.soft:  # the weight holds the share, which is not to be squared
            term = term / SHARE
        return aggregate("sum", self._powered(term), within)

    def _powered(self, weighted: Term) -> Term:
        """Raise the weight, which is a factor of this term, to the problem's power."""
        return (weighted / WEIGHT.clip(1e-300), weighted, weighted * WEIGHT)[self.power]


def effective_size(total: Term, squares: Term) -> Term:
    """Kish's effective sample size. It is null if the squared weights underflow."""
    return total / (squares.filter(squares > 1e-290) / total)


def row_weights(
    rows: tuple[Term, Term], totals: tuple[Term, Term], squares: tuple[Term, Term]
) -> tuple[Term, Term]:
    """Each class's mean weight times Kish's design effect.

    A rare class underestimates the design effect, so both classes use the larger one. An empty
    class takes the other's weight.
    """
    sizes = map(effective_size, totals, squares)
    design_effect = greatest(*(n / size for n, size in zip(rows, sizes, strict=True)))
    up, down = (design_effect * total / count for total, count in zip(totals, rows, strict=True))
    return up.filter(up > 0).fill_null(down), down.filter(down > 0).fill_null(up)


def unique_or_null(term: Term) -> Term:
    """The value that all of a group's rows share, or null where they differ."""
    return term.max().filter(term.max() == term.min())


def _restate(prevalence: float, positives: Term, negatives: Term) -> tuple[Term, Term]:
    """The factors that reweight each class to the prevalence; null if a class is absent."""
    total = (positives + negatives).filter((positives > 0) & (negatives > 0))
    return prevalence * total / positives, (1 - prevalence) * total / negatives
