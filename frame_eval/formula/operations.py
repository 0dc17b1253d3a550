"""The table of operations that terms are made of, with each one's NumPy function and derivative.

In NumPy, null is NaN, and rows lie on the last axis, after any resamples.
"""

import functools
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# From this many degrees of freedom on, Student's t is taken to be the normal distribution.
NORMAL = 1e9


class Kind(Enum):
    """How an operation reads its operands."""

    SUPPLIED = "a constant, a column, or anything else that the engine looks up"
    ARITHMETIC = "row by row, on floats"
    COMPARISON = "row by row, on operands of any type; it gives a flag"
    LOGICAL = "row by row, on flags; it gives a flag"
    SELECTION = "row by row, choosing among its operands"
    FOLD = "row by row, over any number of operands, which are combined two at a time"
    GROUPWISE = "a value for each row, which depends on the other rows of its group"
    WINDOW = "a cumulative sum or maximum over the sweep or the bins"
    AGGREGATE = "one value for each group, or for each bin"
    CROSSING = "its operand is computed on other cases than it is: see `classes`"


class Operation(NamedTuple):
    kind: Kind
    # None where the operation needs more of the engine than arrays.
    numpy: Callable[..., Any] | None = None
    # From the result and the operands, the partial derivative in each operand; None is zero.
    # An operation without one, such as a comparison or floor, is piecewise constant.
    derivative: Callable[..., Sequence[Any]] | None = None
    # `numpy` takes the scores' float type first, and then the term's `value`, where these say so.
    takes_precision: bool = False
    takes_value: bool = False
    # What it needs that SQL lacks, in words for the refusal.
    local_only: str | None = None
    # Whether Polars can compute it while a lazy frame streams.
    streams: bool = True


def round_to(precision: type[np.floating[Any]], values: Any) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(values, precision).astype(np.float64, copy=False)


def join(arrays: Sequence[Array]) -> Array:
    """Concatenate the arrays. One alone is not copied."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def divide(top: Array, bottom: Array) -> Any:
    zero = bottom == 0
    return top / (np.where(zero, np.nan, bottom) if np.count_nonzero(zero) else bottom)


def log(values: Array) -> Any:
    undefined = values <= 0
    return np.log(np.where(undefined, np.nan, values) if np.count_nonzero(undefined) else values)


def power(base: Array, exponent: Array) -> Array:
    # NumPy makes 1 of NaN ** 0, and of 1 ** NaN.
    return np.where(np.isnan(base) | np.isnan(exponent), np.nan, np.power(base, exponent))


def clip(values: Array, low: Array, high: Array) -> Array:
    return values.clip(low, high)


def not_equal(a: Array, b: Array) -> Array:
    return (a < b) | (a > b)


def fill_null(values: Array, fill: Array | float) -> Array:
    return np.where(np.isnan(values), fill, values)


def add_as_floats(a: Array, b: Array) -> Any:
    return np.add(a, b, dtype=float)


def position_of_greatest(first: Array, *others: Array) -> Array:
    top = first.astype(float)
    position = np.zeros(top.shape, np.int32)
    for k, values in enumerate(others, 1):
        np.copyto(position, k, where=values > top)
        np.maximum(top, values, out=top)
    return position


def second_greatest(top: Array, *others: Array) -> Array:
    second = np.full(top.shape, -np.inf, top.dtype)
    for values in others:
        second, top = np.maximum(second, np.minimum(top, values)), np.maximum(top, values)
    return second


def pick(position: Array, *columns: Array) -> Array:
    picked = np.full(position.shape, np.nan)
    for k, values in enumerate(columns):
        np.copyto(picked, values, where=position == k)
    return picked


def edge_at(edges: Sequence[float], position: Array) -> Any:
    return np.take(edges, position.astype(int), mode="clip")


def bin_among_exact(edges: Sequence[float], score: Array) -> Array:
    return np.searchsorted(edges[1:-1], score)


def bin_among(precision: Any, edges: Sequence[float], score: Array) -> Array:
    return np.searchsorted(round_to(precision, edges[1:-1]), score)


def discounts_up_to(k: int, rank: Array) -> Any:
    """The sum of NDCG's discounts up to each rank. It has no closed form, so it is looked up."""
    sums = _cumulative_discounts(k).take(rank.astype(int), mode="clip")
    return np.where(np.isnan(rank), np.nan, sums)


@functools.lru_cache(maxsize=8)
def _cumulative_discounts(k: int) -> Array:
    return np.append(0, np.cumsum(1 / np.log2(np.arange(2, k + 2))))


def t_tail(t: Array, dof: Array) -> Any:
    from scipy.special import ndtr, stdtr

    return 2 * np.where(dof >= NORMAL, ndtr(-np.abs(t)), stdtr(dof, -np.abs(t)))


def t_quantile(probability: Array, dof: Array) -> Any:
    from scipy.special import stdtrit

    return stdtrit(dof, probability)


def sign_test(wins: Array, losses: Array) -> Any:
    from scipy.stats import binom

    return np.minimum(2 * binom.cdf(np.minimum(wins, losses), wins + losses, 0.5), 1)


def binomial_tail(successes: Array, trials: Array, chance: Array) -> Any:
    from scipy.stats import binom

    return binom.sf(successes - 1, trials, chance)


_arithmetic = functools.partial(Operation, Kind.ARITHMETIC)

# An operation that is not listed is `Kind.SUPPLIED`. In a derivative, `a == a` is "a is not null".
OPERATIONS: dict[str, Operation] = {
    "add": _arithmetic(np.add, lambda result, a, b: [1, 1]),
    "sub": _arithmetic(np.subtract, lambda result, a, b: [1, -1]),
    "mul": _arithmetic(np.multiply, lambda result, a, b: [b, a]),
    "div": _arithmetic(divide, lambda result, a, b: [1 / b, -result / b]),
    "pow": _arithmetic(power, lambda result, a, b: [b * a ** (b - 1), result * a.log()]),
    "abs": _arithmetic(np.absolute, lambda result, a: [1 - 2 * (a < 0)]),
    "sqrt": _arithmetic(np.sqrt, lambda result, a: [0.5 / result]),
    "log": _arithmetic(log, lambda result, a: [1 / a]),
    "exp": _arithmetic(np.exp, lambda result, a: [result]),
    "floor": _arithmetic(np.floor),
    "clip": _arithmetic(clip, lambda result, a, low, high: [result == a, a < low, a > high]),
    "fill_null": _arithmetic(fill_null, lambda result, a, fill: [a == a, ~(a == a)]),
    "at_score_precision": _arithmetic(round_to, takes_precision=True),
    "edge_at": _arithmetic(edge_at, takes_value=True),
    "bin_among": _arithmetic(bin_among, takes_precision=True, takes_value=True, streams=False),
    "bin_among_exact": _arithmetic(bin_among_exact, takes_value=True, streams=False),
    "discounts_up_to": _arithmetic(
        discounts_up_to, takes_value=True, local_only="a table of discounts"
    ),
    "t_tail": _arithmetic(t_tail),
    "t_quantile": _arithmetic(t_quantile),
    "sign_test": _arithmetic(sign_test),
    "binomial_tail": _arithmetic(binomial_tail, local_only="the binomial distribution"),
    "lt": Operation(Kind.COMPARISON, np.less),
    "le": Operation(Kind.COMPARISON, np.less_equal),
    "eq": Operation(Kind.COMPARISON, np.equal),
    "ne": Operation(Kind.COMPARISON, not_equal),
    "and": Operation(Kind.LOGICAL, np.logical_and),
    "or": Operation(Kind.LOGICAL, np.logical_or),
    "not": Operation(Kind.LOGICAL, np.logical_not),
    "where": Operation(Kind.SELECTION, np.where, lambda result, test, a, b: [None, test, ~test]),
    "pick": Operation(Kind.SELECTION, pick),
    "second_greatest": Operation(Kind.SELECTION, second_greatest),
    "position_of_greatest": Operation(Kind.SELECTION, position_of_greatest),
    "total": Operation(Kind.FOLD, add_as_floats),
    "greatest": Operation(Kind.FOLD, np.fmax),
    "least": Operation(Kind.FOLD, np.fmin),
    "in_bin_below": Operation(Kind.GROUPWISE),
    "isotonic_block": Operation(Kind.GROUPWISE, local_only="isotonic regression"),
    "logistic_fit": Operation(Kind.GROUPWISE, takes_value=True, local_only="logistic regression"),
    "ideal_gain": Operation(Kind.GROUPWISE, takes_value=True, local_only="a sort by grade"),
    "coefficient": Operation(Kind.GROUPWISE, takes_value=True),
    "cum_sum": Operation(Kind.WINDOW),
    "cum_max": Operation(Kind.WINDOW),
    "sum": Operation(Kind.AGGREGATE, derivative=lambda result, a: [a == a], streams=False),
    "max": Operation(Kind.AGGREGATE, streams=False),
    "min": Operation(Kind.AGGREGATE, streams=False),
    "per_class": Operation(Kind.CROSSING),
    "per_group": Operation(Kind.CROSSING),
    "broadcast": Operation(Kind.CROSSING),
    "per_unit": Operation(Kind.CROSSING, streams=False),
    "per_value": Operation(Kind.CROSSING, streams=False),
    "resampled": Operation(Kind.CROSSING, local_only="the bootstrap", streams=False),
}
SUPPLIED = Operation(Kind.SUPPLIED)


def _of_kind(*kinds: Kind) -> frozenset[str]:
    return frozenset(name for name, operation in OPERATIONS.items() if operation.kind in kinds)


AGGREGATES = _of_kind(Kind.AGGREGATE)
CROSSINGS = _of_kind(Kind.CROSSING)
FLAGS = _of_kind(Kind.COMPARISON, Kind.LOGICAL) | {"flag", "is_missing", "is_a_class"}
