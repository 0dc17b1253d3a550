"""What formulas over several classes receive: binary problems, seen in different views."""

from dataclasses import dataclass, replace
from enum import Enum

from frame_eval.formula.binary import DEFAULT_THRESHOLD, Binary, Cells
from frame_eval.formula.term import NULL, Rows, Term


class View(Enum):
    """The ways to read a frame as binary problems."""

    OWN = "each class against the rest, by its own score; a binary frame has one class"
    BALANCED = "as OWN, with every true class reweighted to the same total"
    CHOICES = "each class by whether it was predicted, leaving out the true negatives"
    POOLED = "the cases of all classes as one problem"
    TOP = "each example's top score, positive where that class is the true one"
    TRUTH = "each example's score for its true class, always positive"
    RANK = "how many classes come before each example's true class, as the score"
    EXAMPLES = "the frame's rows, with no label or score"
    DROPPED = "the rows left out for a missing value"


def each(term: Term, view: View = View.OWN) -> Term:
    """A binary problem's value, for every class of a group."""
    return Term("each", (term,), Rows.CLASSES, view)


def whole(term: Term, view: View) -> Term:
    """A binary problem's value, in a view that has one problem per group."""
    return Term("whole", (term,), None, view)


@dataclass(frozen=True, eq=False)
class Classes:
    binary: Binary
    single_label: bool

    def cells(self) -> Cells:
        """Every class's cells. With one label an example, the prediction is the top score."""
        if not self.single_label:
            c = self.binary.cells()
            return Cells(each(c.tp), each(c.fp), each(c.fn), each(c.tn), each(c.threshold))
        c = replace(self.binary, threshold=DEFAULT_THRESHOLD).cells()
        tp, fp, fn = (each(cell, View.CHOICES) for cell in (c.tp, c.fp, c.fn))
        # Counting true negatives would take a case for every example and class.
        tn = ((tp + fn).sum() - (tp + fn) - fp).clip(0)
        return Cells(tp, fp, fn, tn, NULL)

    def total_of_positives(self, binary: Binary) -> Term:
        return each(binary.total(binary.label), View.CHOICES if self.single_label else View.OWN)

    def support(self) -> Term:
        return self.total_of_positives(self.binary)

    def macro(self, value: Term) -> Term:
        return value.filter(self.support() > 0).mean()
