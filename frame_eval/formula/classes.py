"""The inputs of multiclass and multilabel formulas, and the terms that link their problems."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from frame_eval.formula.binary import DEFAULT_THRESHOLD, Binary, Cells, unique_or_null
from frame_eval.formula.columns import EXAMPLE_CELLS, IS_CHOSEN, REPEAT, UNIT
from frame_eval.formula.term import NULL, Rows, Term, is_not_null, rewrite


class Binarization(Enum):
    """The ways to read a frame as binary problems."""

    ONE_VS_REST = "each class against the rest, by its own score; a binary frame has one class"
    BALANCED = "as ONE_VS_REST, with every true class reweighted to the same total"
    CHOICES = "each class by whether it was predicted, leaving out the true negatives"
    DECISIONS = "as CHOICES, with the true negatives: a case for every example and class"
    MICRO = "the cases of all the chosen classes as one problem"
    TOP = "each example's top score, positive where that class is the true one"
    TRUTH = "each example's score for its true class, always positive"
    RANK = "how many classes come before each example's true class, as the score"
    DISTANCES = "each class against the rest, scored by how many grades it is from the prediction"
    CELLS = "each multilabel example, with its own four cells over the chosen classes"
    MATCHES = "each multilabel example, positive where it is right on every class"
    EXAMPLES = "the frame's rows, with no label or score"
    DROPPED = "the rows left out for a missing value"
    UNITS = "a case for each unit, whose columns are made by `per_unit`"
    PER = "no cases, but a row for each value of `per`, whose columns are made by `per_value`"
    FOLDS = "as PER, with a row for each fold of a repeated cross-validation"
    REPEATS = "as PER, with a row for each repeat"


# The columns that tell the rows of these binarizations apart, where the examples have them.
PER_KEYS = {
    Binarization.PER: (UNIT, REPEAT),
    Binarization.FOLDS: (UNIT,),
    Binarization.REPEATS: (REPEAT,),
}


class Scope(NamedTuple):
    """The cases that a term is computed on: a binarization of the model or of its baseline."""

    binarization: Binarization
    of_baseline: bool = False


def per_class(term: Term, binarization: Binarization = Binarization.ONE_VS_REST) -> Term:
    """A binary problem's value, for every class of a group."""
    return Term("per_class", (term,), Rows.CLASSES, Scope(binarization))


def per_group(term: Term, binarization: Binarization) -> Term:
    """A binary problem's value, in a binarization that has one problem per group."""
    return Term("per_group", (term,), None, Scope(binarization))


def broadcast(term: Term) -> Term:
    """Broadcast a per-class or per-group value to the rows of its problem."""
    return term if term.op == "constant" else Term("broadcast", (term,), None)


def per_unit(term: Term, binarization: Binarization, *, by_class: bool) -> Term:
    """A column of `Binarization.UNITS`: a term's sum over each unit's cases in `binarization`.

    `by_class` says whether that binarization has a problem for each class, as under `per_class`.
    """
    in_problem = per_class(term, binarization) if by_class else per_group(term, binarization)
    return Term("per_unit", (in_problem,), Rows.CASES)


def per_value(term: Term) -> Term:
    """A column of `Binarization.PER`: a term over classes, as if `per` were one more key."""
    return Term("per_value", (term,), Rows.PER)


def by_scope(terms: Iterable[Term]) -> dict[tuple[Scope, bool], list[Term]]:
    """Group `per_class` and `per_group` terms by their scope and by whether they are per class."""
    grouped: dict[tuple[Scope, bool], list[Term]] = {}
    for term in terms:
        if term.op in ("per_class", "per_group"):
            grouped.setdefault((term.value, term.op == "per_class"), []).append(term)
    return grouped


def of_baseline(term: Term) -> Term:
    """The same term, computed on the baseline model."""

    shared = Binarization.UNITS, *PER_KEYS

    def change(part: Term) -> Term:
        if part.op == "by_model":
            return Term(part.op, part.args, part.rows, part.value._replace(of_baseline=True))
        if not isinstance(part.value, Scope) or part.value.binarization in shared:
            return part
        return Term(part.op, part.args, part.rows, Scope(part.value.binarization, True))

    return rewrite(term, change)


@dataclass(frozen=True, eq=False)
class Classes:
    """A problem with several classes, as formulas see it."""

    binary: Binary
    single_label: bool
    # Whether `only` keeps some classes out of averages.
    has_only: bool = False
    # Whether an example may be predicted as no class.
    has_invalid: bool = False

    @property
    def every(self) -> "Classes":
        """The same problem without `only`, for metrics that use all the classes."""
        return replace(self, has_only=False)

    @property
    def predicts_top_score(self) -> bool:
        """True for a single-label problem, unless a table gives each class a threshold."""
        return self.single_label and not self.binary.may_lack_threshold

    def chosen(self, value: Term) -> Term:
        """A value of each class, null for those that `only` leaves out."""
        return value.filter(IS_CHOSEN) if self.has_only else value

    def cells(self) -> Cells:
        """Every class's cells."""
        if not self.predicts_top_score:
            c = self.binary.cells()
            tp, fp, fn, tn, threshold = map(per_class, (c.tp, c.fp, c.fn, c.tn, c.threshold))
            return Cells(tp, fp, fn, tn, threshold, c.weighted, scoring=c.scoring)
        c = replace(self.binary, threshold=DEFAULT_THRESHOLD).cells()
        tp, fp, fn = (per_class(cell, Binarization.CHOICES) for cell in (c.tp, c.fp, c.fn))
        # Counting true negatives would take a case for every example and class.
        tn = (tp + fn).sum() - (tp + fn) - fp
        tn = tn.clip(0) if self.binary.amount is None else tn
        return Cells(tp, fp, fn, tn, NULL, c.weighted)

    def with_amounts(self, cells_of: Callable[["Classes"], Cells]) -> Cells:
        return self.binary.with_amounts(lambda binary: cells_of(replace(self, binary=binary)))

    def pooled(self) -> Cells:
        """The cells summed over the chosen classes, as micro averaging needs."""
        c = self.cells()
        tp, fp, fn, tn = (self.chosen(cell).sum().filter(self._have_cells()) for cell in c.four)
        threshold = c.threshold
        if threshold.rows is not None:
            threshold = unique_or_null(self.chosen(threshold))
        return replace(c.with_four((tp, fp, fn, tn)), threshold=threshold)

    def example_cells(self) -> Cells:
        """The cells of each case of `Binarization.CELLS`."""
        tp, fp, fn, tn = EXAMPLE_CELLS
        return Cells(tp, fp, fn, tn, self.binary.threshold, False, scoring=self.binary.scoring)

    def of_decisions(self, term: Term, binarization: Binarization) -> Term:
        """A per-group value that is null unless every chosen class has a threshold."""
        value = per_group(term, binarization)
        return value.filter(self._have_cells()) if self.binary.may_lack_threshold else value

    def _have_cells(self) -> Term:
        # A class with no threshold has no cells, and a sum that skipped it would be wrong.
        return self.chosen(~is_not_null(self.cells().tp)).sum() == 0

    def total_of_positives(self, binary: Binary) -> Term:
        binarization = Binarization.CHOICES if self.single_label else Binarization.ONE_VS_REST
        return per_class(binary.total(binary.label), binarization)

    def support(self) -> Term:
        return self.total_of_positives(self.binary)

    def macro(self, value: Term) -> Term:
        return value.filter(self.support() > 0).mean()
