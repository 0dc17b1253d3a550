"""Terms as NumPy arrays. Null is NaN, and rows lie on the last axis, after any resamples."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from frame_eval.formula.ranks import summed_discounts
from frame_eval.formula.term import AGGREGATES, NORMAL, Term

Array: TypeAlias = NDArray[Any]


class Grouping(Protocol):
    """How a table's rows belong to groups."""

    @property
    def group(self) -> Array: ...

    def spread(self, per_group: Array) -> Array: ...

    def reduce(self, op: str, per_row: Array) -> Array: ...


def round_to(precision: type[np.floating[Any]], values: Any) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(values, precision).astype(np.float64, copy=False)


def join(arrays: Sequence[Array]) -> Array:
    """The arrays end to end. One alone is not copied."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _divide(top: Array, bottom: Array) -> Array:
    zero = bottom == 0
    return top / (np.where(zero, np.nan, bottom) if np.count_nonzero(zero) else bottom)


def _log(values: Array) -> Any:
    undefined = values <= 0
    return np.log(np.where(undefined, np.nan, values) if undefined.any() else values)


def _power(base: Array, power: Array) -> Array:
    # NumPy makes 1 of NaN ** 0, and of 1 ** NaN.
    return np.where(np.isnan(base) | np.isnan(power), np.nan, np.power(base, power))


def _position_of_greatest(columns: Iterator[Array]) -> Array:
    top = next(columns).astype(float)
    position = np.zeros(top.shape, np.int32)
    for k, values in enumerate(columns, 1):
        np.copyto(position, k, where=values > top)
        np.maximum(top, values, out=top)
    return position


def _second_greatest(columns: Iterator[Array]) -> Array:
    top = next(columns)
    second = np.full(top.shape, -np.inf, top.dtype)
    for values in columns:
        second, top = np.maximum(second, np.minimum(top, values)), np.maximum(top, values)
    return second


def _pick(columns: Iterator[Array]) -> Array:
    position = next(columns)
    picked = np.full(position.shape, np.nan)
    for k, values in enumerate(columns):
        np.copyto(picked, values, where=position == k)
    return picked


def _t_tail(t: Array, freedom: Array) -> Any:
    from scipy.special import ndtr, stdtr

    return 2 * np.where(freedom >= NORMAL, ndtr(-np.abs(t)), stdtr(freedom, -np.abs(t)))


def _t_quantile(probability: Array, freedom: Array) -> Any:
    from scipy.special import stdtrit

    return stdtrit(freedom, probability)


def _sign_test(wins: Array, losses: Array) -> Any:
    from scipy.stats import binom

    return np.minimum(2 * binom.cdf(np.minimum(wins, losses), wins + losses, 0.5), 1)


def _binomial_tail(successes: Array, trials: Array, chance: Array) -> Any:
    from scipy.stats import binom

    return binom.sf(successes - 1, trials, chance)


# These take any number of operands, and hold one of them at a time.
ACROSS: dict[str, Callable[[Iterator[Array]], Any]] = {
    "total": lambda columns: sum(columns, 0.0),
    "greatest": lambda columns: reduce(np.fmax, columns),
    "least": lambda columns: reduce(np.fmin, columns),
    "second_greatest": _second_greatest,
    "position_of_greatest": _position_of_greatest,
    "pick": _pick,
}
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "pow": _power,
    "abs": np.absolute,
    "sqrt": np.sqrt,
    "log": _log,
    "exp": np.exp,
    "floor": np.floor,
    "clip": np.clip,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": lambda a, b: (a < b) | (a > b),
    "t_tail": _t_tail,
    "t_quantile": _t_quantile,
    "sign_test": _sign_test,
    "binomial_tail": _binomial_tail,
    "fill_null": lambda values, fill: np.where(np.isnan(values), fill, values),
}
_LOGICAL: dict[str, Any] = {"and": np.logical_and, "or": np.logical_or, "not": np.logical_not}


class Calculator:
    """Computes terms from the values it knows, and remembers each result."""

    # Terms that are not worth remembering. Their memory is used again while it is still in cache.
    used_once: Container[Term] = frozenset()

    def __init__(
        self,
        known: Mapping[Term, Array],
        groupings: Mapping[Any, Grouping],
        precision: type[np.floating[Any]] = np.float64,
    ) -> None:
        self.known = dict(known)
        self.groupings = groupings
        self.precision = precision
        self._floats: dict[tuple[Term, object], Array] = {}

    def __call__(self, term: Term) -> Array:
        if term in self.known:
            return self.known[term]
        with np.errstate(all="ignore"):
            values = np.asarray(self.compute(term))
        if term not in self.used_once:
            self.known[term] = values
        return values

    def grouping(self, rows: object) -> Grouping:
        return self.groupings[rows]

    def compute(self, term: Term) -> Any:
        if term.op == "constant":
            return term.value
        if term.op in AGGREGATES:
            return self.grouping(term.args[0].rows).reduce(term.op, self(term.args[0]))
        if term.op in ACROSS:
            return ACROSS[term.op](self.on_rows(arg, term.rows) for arg in term.args)
        if term.op in _LOGICAL:
            return _LOGICAL[term.op](*(self._condition(arg, term.rows) for arg in term.args))
        if term.op == "where":
            branches = (self.on_rows(arg, term.rows) for arg in term.args[1:])
            return np.where(self._condition(term.args[0], term.rows), *branches)
        args = [self._as_floats(arg, term.rows) for arg in term.args]
        if term.op == "in_bin_below":  # a group's bins run from the highest down
            is_lowest = np.diff(self.grouping(term.rows).group, append=-1) != 0
            return np.where(is_lowest, np.nan, np.roll(args[0], -1))
        if term.op == "sum_from_top_bin":
            bins: Any = self.grouping(term.rows)
            return bins.accumulate("sum", np.where(np.isnan(args[0]), 0, args[0]))
        if term.op == "at_score_precision":
            return round_to(self.precision, args[0])
        if term.op == "edge_at":
            return np.take(term.value, args[0].astype(int), mode="clip")
        if term.op == "discounts_up_to":
            sums = summed_discounts(term.value).take(args[0].astype(int), mode="clip")
            return np.where(np.isnan(args[0]), np.nan, sums)
        if term.op == "bin_among_exact":
            return np.searchsorted(term.value[1:-1], args[0])
        if term.op == "bin_among":
            return np.searchsorted(round_to(self.precision, term.value[1:-1]), args[0])
        return _OPERATIONS[term.op](*args)

    def on_rows(self, term: Term, rows: object) -> Array:
        """A term's values, shaped to broadcast over a table."""
        values = self(term)
        if term.rows is rows or values.ndim == 0:
            return values
        return self.grouping(rows).spread(values)

    def _condition(self, term: Term, rows: object) -> Array:
        return self.on_rows(term if term.is_flag else term != 0, rows)

    def _as_floats(self, term: Term, rows: object) -> Array:
        """Casting flags and counts once is faster than letting each operation do it."""
        if (term, rows) in self._floats:
            return self._floats[term, rows]
        values = self.on_rows(term, rows).astype(float, copy=False)
        if term not in self.used_once:
            self._floats[term, rows] = values
        return values
