"""The columns that an engine supplies. Every formula is made from these and `ONE`."""

import zlib
from collections.abc import Iterable
from typing import NamedTuple

from frame_eval.errors import EvalError
from frame_eval.formula.term import Rows, Term, apply, column, vanishes_without, walk

# A case is one row of one binary problem.
LABEL = column("label", Rows.CASES, flag=True)
SCORE = column("score", Rows.CASES)
WEIGHT = column("weight", Rows.CASES)
ROW_THRESHOLD = column("row_threshold", Rows.CASES)
# The cases of one unit were sampled together: an example's classes, or a cluster's rows.
UNIT = column("unit", Rows.CASES)
# In a repeated cross-validation, `UNIT` is the fold, and a unit is a fold of one repeat.
REPEAT = column("cv_repeat", Rows.CASES)
# With a soft label: the share of an example that is positive, or of its row that a case holds.
SHARE = column("share", Rows.CASES)
# With a graded label: the grade, from which `LABEL` is cut.
RELEVANCE = column("relevance", Rows.CASES)
# Whether the prediction was null, or no class.
INVALID = column("is_invalid", Rows.CASES, flag=True)
# An invalid prediction that stands for no class. In a binary problem, each stands for one.
NO_CLASS = column("is_no_class", Rows.CASES, flag=True)
# In a summary: whether the label has not arrived yet.
IS_PENDING = column("is_pending", Rows.CASES, flag=True)
IS_BINARY = column("is_binary", Rows.CASES, flag=True)
# The columns that are copied from an example to its cases, as amounts are too.
CARRIED = frozenset(
    {INVALID, IS_PENDING, LABEL, SCORE, WEIGHT, ROW_THRESHOLD, UNIT, REPEAT, SHARE, RELEVANCE}
)
# Classes, as positions in the frame's list of them.
ACTUAL = column("actual", Rows.CASES)
PREDICTED = column("predicted", Rows.CASES)
CLASS = column("class_key", Rows.CASES)
# Whether `only` names the class: for each class, and for each row of a long frame.
IS_CHOSEN = column("is_chosen", Rows.CLASSES, flag=True)
OF_CHOSEN_CLASS = column("of_chosen_class", Rows.CASES, flag=True)
# For ordered classes: the rank of a case's class, and of the predicted class.
GRADE = column("grade", Rows.CASES)
PREDICTED_GRADE = column("predicted_grade", Rows.CASES)
# How many of a multilabel example's classes are in each cell: tp, fp, fn and tn.
EXAMPLE_CELLS = tuple(column(f"example_{cell}", Rows.CASES) for cell in ("tp", "fp", "fn", "tn"))

GROUP_THRESHOLD = column("group_threshold", None)


class Amount(NamedTuple):
    """A column of the cases that a formula names, and the request reads from the user's frame."""

    name: str

    def __str__(self) -> str:
        """An identifier that is safe in SQL, whatever the name."""
        return f"amount_{zlib.crc32(ascii(self.name).encode()):08x}"


def amount_of(name: object) -> Term:
    if not isinstance(name, str):
        raise EvalError(
            f"An amount is given by its column's name, not as {type(name).__name__}. Add it to the"
            " frame first."
        )
    return Term("column", (), Rows.CASES, Amount(name))


def is_carried(term: Term) -> bool:
    return term in CARRIED or isinstance(term.value, Amount)


class Accumulated(NamedTuple):
    """A column of the sweep: a sum over the cases of one label."""

    # "pos" and "neg" are sums at the row's own score. "tp", "fp", "fn" and "tn" are cumulative.
    cell: str
    # The term of the cases that is summed. None is their weight, or 1 where they have none.
    summand: Term | None

    def __str__(self) -> str:
        return self.cell if self.summand is None else f"{self.cell}[{self.summand}]"


def accumulate(summand: Term | None = None) -> tuple[Term, ...]:
    """The sweep's tp, fp, fn, tn, pos and neg, as sums of any term of the cases."""
    cells = "tp", "fp", "fn", "tn", "pos", "neg"
    return tuple(Term("column", (), Rows.SWEEP, Accumulated(cell, summand)) for cell in cells)


def summands(parts: Iterable[Term]) -> list[Term]:
    """What the sweep accumulates for these terms, besides the weight."""
    columns = (term.value for term in parts if isinstance(term.value, Accumulated))
    return list(dict.fromkeys(c.summand for c in columns if c.summand is not None))


def amounts_in(term: Term) -> list[Term]:
    """The amounts that a term reads, directly or through the sweep."""
    return [p for p in walk([term, *summands(walk([term]))]) if isinstance(p.value, Amount)]


def keeps_weightless(parts: Iterable[Term]) -> bool:
    """Whether the sweep must keep scores of zero weight, because a summand is nonzero there."""
    return not all(vanishes_without(summand, WEIGHT) for summand in summands(parts))


# The sweep has a row per distinct score that holds any weight, highest first.
THRESHOLD = column("threshold", Rows.SWEEP)
TP, FP, FN, TN, POS, NEG = accumulate()
ISOTONIC_BLOCK = apply("isotonic_block", POS, NEG)


def score_of(position: int) -> Term:
    """An example's score for one class, in the layouts that have a column per class."""
    return column(f"score_of_{position}", Rows.CASES)


def label_of(position: int) -> Term:
    return column(f"label_of_{position}", Rows.CASES, flag=True)


def known_of(position: int) -> Term:
    """Whether an example has both a label and a score for one class."""
    return column(f"known_of_{position}", Rows.CASES, flag=True)


def pending_of(position: int) -> Term:
    return column(f"pending_of_{position}", Rows.CASES, flag=True)


def threshold_of(position: int) -> Term:
    return column(f"threshold_of_{position}", Rows.CASES)


def flagged_of(position: int) -> Term:
    """Whether an example's score for one class meets its threshold, as `Binary.flagged` says."""
    return column(f"flagged_of_{position}", Rows.CASES, flag=True)
