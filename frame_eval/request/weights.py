"""The `weight` argument."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Counts:
    """A column of whole numbers of identical rows. Made by `counts`."""

    reference: Any


def counts(column: Any) -> Counts:
    """For `weight=`: each row stands for this many identical rows, in intervals and tests too.

    >>> df = pl.DataFrame({"y": [0, 1, 1], "p": [0.2, 0.4, 0.9], "rows": [50, 3, 7]})
    >>> df.eval.recall("y", "p", weight=fe.counts("rows")).to_dicts()
    [{'n': 60, 'n_pos': 10, 'recall': 0.7}]
    """
    return Counts(column)
