"""Custom metrics, which users define with a formula."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from frame_eval.errors import EvalError
from frame_eval.formula.binary import Binary, Cells, Sweep
from frame_eval.formula.term import Term, as_term
from frame_eval.metrics.registry import Family, Metric


def from_counts(
    name: str, formula: Callable[[Cells], Term], *, higher_is_better: bool = True
) -> Metric:
    """A metric of the four cells. `formula` takes an object with `tp`, `fp`, `fn` and `tn`.

    >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
    >>> profit = fe.metrics.from_counts("profit", lambda c: 10 * c.tp - 3 * c.fp)
    >>> df.eval.metrics("y", "p", metrics=[profit])["profit"].item()
    7.0
    """
    return _custom(name, "count", formula, higher_is_better)


def from_sweep(
    name: str, formula: Callable[[Sweep], Term], *, higher_is_better: bool = True
) -> Metric:
    """A metric of all thresholds. `formula` also gets `threshold`, `pos` and `neg`.

    Each holds a value for every distinct score; end with `.sum()`, `.max()`, `.min()` or `.mean()`.
    No point flags nothing, since the first already flags the top score. Where flagging nothing may
    be best, add its value yourself: for a profit that is 0, so end with `.max().clip(0)`.

    >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
    >>> best = fe.metrics.from_sweep("best_profit", lambda s: (10 * s.tp - 3 * s.fp).max().clip(0))
    >>> df.eval.metrics("y", "p", metrics=[best])["best_profit"].item()
    17.0
    >>> df.filter(y=0).eval.metrics("y", "p", metrics=[best])["best_profit"].item()
    0.0
    """
    return _custom(name, "ranking", formula, higher_is_better)


def _in_own_units(formula: Callable[[Any], Term], cells: Cells) -> Term:
    return as_term(formula(replace(cells, threshold=cells.scoring.own(cells.threshold))))


def _custom(
    name: str, family: Family, formula: Callable[[Any], Term], higher_is_better: bool
) -> Metric:
    if not isinstance(name, str):
        raise EvalError(f"A metric's name comes first, and is text, not {name!r}.")

    in_own_units = partial(_in_own_units, formula)  # unlike a closure, it pickles
    in_own_units.__doc__ = None
    metric = Metric(name, family, in_own_units, -math.inf, math.inf, higher_is_better)
    try:
        term = metric.of(Binary())
    except (AttributeError, TypeError) as error:
        raise EvalError(
            f"The formula of {name!r} failed: {error}. It may use arithmetic, comparisons and the"
            " methods abs, sqrt, log, exp, floor, clip, filter, fill_null, sum, max, min and mean."
        ) from error
    if term.rows is not None:
        raise EvalError(
            f"The formula of {name!r} gives a value per threshold."
            " End it with .sum(), .max(), .min() or .mean()."
        )
    return metric
