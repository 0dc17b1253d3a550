"""The columns that an engine supplies. Every formula is made from these and `ONE`."""

from frame_eval.formula.term import Rows, Term, column

# A case is one row of one binary problem.
LABEL = column("label", Rows.CASES, flag=True)
SCORE = column("score", Rows.CASES)
WEIGHT = column("weight", Rows.CASES)
ROW_THRESHOLD = column("row_threshold", Rows.CASES)
# The cases of one unit were sampled together: an example's classes, or a cluster's rows.
UNIT = column("unit", Rows.CASES)
# With a soft label: the share of an example that is positive, or of its row that a case holds.
SHARE = column("share", Rows.CASES)
# Whether the prediction was null, or no class.
INVALID = column("is_invalid", Rows.CASES, flag=True)
# An invalid prediction that stands for no class. In a binary problem, each stands for one.
NO_CLASS = column("is_no_class", Rows.CASES, flag=True)
IS_BINARY = column("is_binary", Rows.CASES, flag=True)
# The columns that an example hands on to its cases.
CARRIED = frozenset({INVALID, LABEL, SCORE, WEIGHT, ROW_THRESHOLD, UNIT, SHARE})
# Classes, as positions in the frame's list of them.
ACTUAL = column("actual", Rows.CASES)
PREDICTED = column("predicted", Rows.CASES)
CLASS = column("class_key", Rows.CASES)
# Whether `only` names the class: for each class, and for each row of a long frame.
IS_CHOSEN = column("is_chosen", Rows.CLASSES, flag=True)
OF_CHOSEN_CLASS = column("of_chosen_class", Rows.CASES, flag=True)
# Where the classes have an order: the places in it of a case's class, and of the predicted one.
GRADE = column("grade", Rows.CASES)
PREDICTED_GRADE = column("predicted_grade", Rows.CASES)
# How many of a multilabel example's classes are in each cell: tp, fp, fn and tn.
EXAMPLE_CELLS = tuple(column(f"example_{cell}", Rows.CASES) for cell in ("tp", "fp", "fn", "tn"))

GROUP_THRESHOLD = column("group_threshold", None)

# The sweep has a row per distinct score that holds any weight, highest first.
THRESHOLD = column("threshold", Rows.SWEEP)
POS = column("pos", Rows.SWEEP)
NEG = column("neg", Rows.SWEEP)
TP = column("tp", Rows.SWEEP)
FP = column("fp", Rows.SWEEP)
FN = column("fn", Rows.SWEEP)
TN = column("tn", Rows.SWEEP)
ISOTONIC_BLOCK = column("isotonic_block", Rows.SWEEP)
# How many rows have the score. Where this is asked for, scores of no weight get a row too.
CASE_COUNT = column("case_count", Rows.SWEEP)
# How many of those cases are positive.
POSITIVE_COUNT = column("positive_count", Rows.SWEEP)
# Each of these again, with every weight squared. They give the effective size of weighted cells.
SQUARES = {term: column(f"{term.value}_squares", Rows.SWEEP) for term in (POS, NEG, TP, FP, FN, TN)}


def score_of(position: int) -> Term:
    """An example's score for one class, in the layouts that have a column per class."""
    return column(f"score_of_{position}", Rows.CASES)


def label_of(position: int) -> Term:
    return column(f"label_of_{position}", Rows.CASES, flag=True)


def known_of(position: int) -> Term:
    """Whether an example has both a label and a score for one class."""
    return column(f"known_of_{position}", Rows.CASES, flag=True)


def threshold_of(position: int) -> Term:
    return column(f"threshold_of_{position}", Rows.CASES)


def flagged_of(position: int) -> Term:
    """Whether an example's score for one class meets its threshold, as `Binary.flagged` says."""
    return column(f"flagged_of_{position}", Rows.CASES, flag=True)
