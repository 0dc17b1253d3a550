"""The columns that an engine supplies. Every formula is made from these and `ONE`."""

from frame_eval.formula.term import Rows, column

# A case is one row of one binary problem.
LABEL = column("label", Rows.CASES, flag=True)
SCORE = column("score", Rows.CASES)
WEIGHT = column("weight", Rows.CASES)
ROW_THRESHOLD = column("row_threshold", Rows.CASES)
# Cases with one unit are resampled together: an example's classes, or a cluster's rows.
UNIT = column("unit", Rows.CASES)
# Classes, as positions in the frame's list of them.
ACTUAL = column("actual", Rows.CASES)
PREDICTED = column("predicted", Rows.CASES)
CLASS = column("class", Rows.CASES)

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
