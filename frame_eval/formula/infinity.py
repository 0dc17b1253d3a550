"""Where an engine must turn NaN into null, which NumPy need not: there they are one."""

import math

from frame_eval.formula.columns import ROW_THRESHOLD, THRESHOLD
from frame_eval.formula.operations import FLAGS
from frame_eval.formula.term import Term, walk


def may_be_infinite(term: Term) -> bool:
    """Then inf - inf or 0 * inf can give NaN."""
    return any(
        part is THRESHOLD
        or part is ROW_THRESHOLD
        or part.op in ("exp", "pow")
        or (part.op != "clip" and any(arg.value in (math.inf, -math.inf) for arg in part.args))
        for part in walk([term], FLAGS)
        if not part.is_flag  # it is 0 or 1, whatever it compares
    )
