"""Labels that are shares."""

from dataclasses import dataclass
from typing import Any

from frame_eval.errors import EvalError


@dataclass(frozen=True, eq=False)
class Soft:
    """A column of shares within [0, 1]. Made by `soft`."""

    reference: Any


def soft(column: Any) -> Soft:
    """For `label=`: each row is positive with this share of its weight, and negative with the rest.

    >>> df = pl.DataFrame({"votes": [0.0, 0.25, 0.75, 1.0], "p": [0.1, 0.6, 0.4, 0.9]})
    >>> df.eval.recall(fe.soft("votes"), "p").to_dicts()
    [{'n': 4, 'n_pos': 2.0, 'recall': 0.625}]
    """
    return Soft(column)


def no_intervals(what: str) -> EvalError:
    return EvalError(
        f"{what} cannot be given with fe.soft: a share does not say how many draws it rests on."
        " Ask for values alone, or pass a label of 0 or 1."
    )
