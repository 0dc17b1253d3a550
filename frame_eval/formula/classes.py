"""What formulas over several classes receive: binary problems, seen in different views."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from frame_eval.formula.binary import DEFAULT_THRESHOLD, Binary, Cells, sole
from frame_eval.formula.columns import EXAMPLE_CELLS, IS_CHOSEN
from frame_eval.formula.term import NULL, Rows, Term, defined, rewrite


class View(Enum):
    """The ways to read a frame as binary problems."""

    OWN = "each class against the rest, by its own score; a binary frame has one class"
    BALANCED = "as OWN, with every true class reweighted to the same total"
    CHOICES = "each class by whether it was predicted, leaving out the true negatives"
    DECISIONS = "as CHOICES, with the true negatives: a case for every example and class"
    POOLED = "the cases of all the chosen classes as one problem"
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


class Scope(NamedTuple):
    """Whose cases a term runs over: a view of the model, or of the baseline beside it."""

    view: View
    of_baseline: bool = False


def each(term: Term, view: View = View.OWN) -> Term:
    """A binary problem's value, for every class of a group."""
    return Term("each", (term,), Rows.CLASSES, Scope(view))


def whole(term: Term, view: View) -> Term:
    """A binary problem's value, in a view that has one problem per group."""
    return Term("whole", (term,), None, Scope(view))


def given(term: Term) -> Term:
    """The way back in: a value of the class or of the group, for use within its problem."""
    return term if term.op == "constant" else Term("given", (term,), None)


def per_unit(term: Term, view: View, *, by_class: bool) -> Term:
    """A column of `View.UNITS`: the sum of a term over each unit's cases in another view.

    `by_class` says whether that view has a problem for each class, as under `each`.
    """
    return Term("per_unit", ((each if by_class else whole)(term, view),), Rows.CASES)


def per_value(term: Term) -> Term:
    """A column of `View.PER`: a term over classes, as if `per` were one more key."""
    return Term("per_value", (term,), Rows.PER)


def by_scope(terms: Iterable[Term]) -> dict[tuple[Scope, bool], list[Term]]:
    """Those made by `each` or `whole`, by their scope and by whether it has a problem per class."""
    found: dict[tuple[Scope, bool], list[Term]] = {}
    for term in terms:
        if term.op in ("each", "whole"):
            found.setdefault((term.value, term.op == "each"), []).append(term)
    return found


def of_baseline(term: Term) -> Term:
    """The same term, of the baseline model."""

    def change(part: Term) -> Term:
        if part.op == "by_model":
            return Term(part.op, part.args, part.rows, part.value._replace(of_baseline=True))
        if not isinstance(part.value, Scope) or part.value.view in (View.UNITS, View.PER):
            return part
        return Term(part.op, part.args, part.rows, Scope(part.value.view, True))

    return rewrite(term, change)


@dataclass(frozen=True, eq=False)
class Classes:
    binary: Binary
    single_label: bool
    # Whether `only` keeps some classes out of averages.
    has_only: bool = False
    # Whether an example may be predicted as no class.
    has_invalid: bool = False

    @property
    def every(self) -> "Classes":
        """With every class chosen, as for a metric of the whole problem."""
        return replace(self, has_only=False)

    @property
    def predicts_top_score(self) -> bool:
        """True with one label an example, unless a table gives each class a threshold."""
        return self.single_label and not self.binary.may_lack_threshold

    def chosen(self, value: Term) -> Term:
        """A value of each class, null for those that `only` leaves out."""
        return value.filter(IS_CHOSEN) if self.has_only else value

    def cells(self) -> Cells:
        """Every class's cells."""
        if not self.predicts_top_score:
            c = self.binary.cells()
            tp, fp, fn, tn, threshold = map(each, (c.tp, c.fp, c.fn, c.tn, c.threshold))
            return Cells(tp, fp, fn, tn, threshold, c.weighted, scoring=c.scoring)
        c = replace(self.binary, threshold=DEFAULT_THRESHOLD).cells()
        tp, fp, fn = (each(cell, View.CHOICES) for cell in (c.tp, c.fp, c.fn))
        # Counting true negatives would take a case for every example and class.
        tn = ((tp + fn).sum() - (tp + fn) - fp).clip(0)
        return Cells(tp, fp, fn, tn, NULL, c.weighted)

    def pooled(self) -> Cells:
        """The chosen classes' cells, added up."""
        c = self.cells()
        tp, fp, fn, tn = (self.chosen(cell).sum().filter(self._have_cells()) for cell in c.four)
        threshold = c.threshold if c.threshold.rows is None else sole(self.chosen(c.threshold))
        return replace(c.with_four((tp, fp, fn, tn)), threshold=threshold)

    def example_cells(self) -> Cells:
        """The cells of each case of `View.CELLS`."""
        tp, fp, fn, tn = EXAMPLE_CELLS
        return Cells(tp, fp, fn, tn, self.binary.threshold, False, scoring=self.binary.scoring)

    def of_decisions(self, term: Term, view: View) -> Term:
        """A value in a view that needs every chosen class's threshold."""
        value = whole(term, view)
        return value.filter(self._have_cells()) if self.binary.may_lack_threshold else value

    def _have_cells(self) -> Term:
        # A class with no threshold has no cells, and a sum without it would pass for the total.
        return self.chosen(~defined(self.cells().tp)).sum() == 0

    def total_of_positives(self, binary: Binary) -> Term:
        return each(binary.total(binary.label), View.CHOICES if self.single_label else View.OWN)

    def support(self) -> Term:
        return self.total_of_positives(self.binary)

    def macro(self, value: Term) -> Term:
        return value.filter(self.support() > 0).mean()
