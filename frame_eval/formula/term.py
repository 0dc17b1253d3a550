"""Terms: engine-independent expression trees of arithmetic and aggregations.

Every engine follows three rules. An undefined result (x / 0, the root of a negative) is null.
Aggregates skip nulls, and an empty sum is 0. A comparison with a null is false.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Container, Iterable, Mapping
from enum import Enum
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

from frame_eval.errors import EvalError
from frame_eval.formula.operations import (
    AGGREGATES,
    CROSSINGS,
    FLAGS,
    OPERATIONS,
    SUPPLIED,
    Operation,
)


class Rows(Enum):
    """The tables over whose rows a term can vary."""

    INPUT = "input"
    CASES = "cases"
    SWEEP = "sweep"
    CLASSES = "classes"
    # A row for each value of `per` in a group.
    PER = "per"
    LEVELS = "levels"
    PAIRS = "pairs"

    __hash__ = object.__hash__  # Enum.__hash__ is written in Python, and is slow


Operand: TypeAlias = "Term | float"

_interned: WeakValueDictionary[object, Term] = WeakValueDictionary()


class Term:
    """One node of a formula.

    `rows` is its table; the bin index, for a value per bin; or None, for a value per group.
    Equal terms are one object, so what several metrics share is computed once.
    """

    __slots__ = ("__weakref__", "args", "op", "rows", "value")
    op: str
    args: tuple[Term, ...]
    rows: Rows | Term | None
    value: Any

    def __new__(
        cls, op: str, args: tuple[Term, ...], rows: Rows | Term | None, value: Any = None
    ) -> Term:
        # Numbers are keyed by their repr, since 1 == 1.0 == True and NaN != NaN.
        identity = repr(value) if isinstance(value, (float, int, tuple)) else value
        key = (op, *map(id, args), id(rows), identity)
        if (term := _interned.get(key)) is not None:
            return term
        term = super().__new__(cls)
        term.op, term.args, term.rows, term.value = op, args, rows, value
        return _interned.setdefault(key, term)

    def __reduce__(self) -> tuple[Any, ...]:
        return Term, (self.op, self.args, self.rows, self.value)

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return _format(self)[0]

    def __bool__(self) -> bool:
        raise EvalError("A formula cannot branch with if, and, or, min() or max(). Use & and |.")

    @property
    def operation(self) -> Operation:
        return OPERATIONS.get(self.op, SUPPLIED)

    @property
    def is_flag(self) -> bool:
        """Whether the term is true or false. In arithmetic it then counts as 1 or 0."""
        return self.op in FLAGS

    def __add__(self, other: Operand) -> Term:
        return apply("add", self, other)

    def __radd__(self, other: Operand) -> Term:
        return apply("add", other, self)

    def __sub__(self, other: Operand) -> Term:
        return apply("sub", self, other)

    def __rsub__(self, other: Operand) -> Term:
        return apply("sub", other, self)

    def __mul__(self, other: Operand) -> Term:
        if isinstance(other, Term) and (self is ONE or self is UNITY):
            return other
        return self if other is UNITY else apply("mul", self, other)

    def __rmul__(self, other: Operand) -> Term:
        return apply("mul", other, self)

    def __truediv__(self, other: Operand) -> Term:
        return self if other is UNITY else apply("div", self, other)

    def __rtruediv__(self, other: Operand) -> Term:
        return apply("div", other, self)

    def __pow__(self, other: Operand) -> Term:
        is_square = isinstance(other, int) and other == 2
        return self * self if is_square else apply("pow", self, other)

    def __rpow__(self, other: Operand) -> Term:
        return apply("pow", other, self)

    def __neg__(self) -> Term:
        return 0 - self

    def __lt__(self, other: Operand) -> Term:
        return apply("lt", self, other)

    def __le__(self, other: Operand) -> Term:
        return apply("le", self, other)

    def __gt__(self, other: Operand) -> Term:
        return apply("lt", other, self)

    def __ge__(self, other: Operand) -> Term:
        return apply("le", other, self)

    def __eq__(self, other: Operand) -> Term:  # type: ignore[override]
        return apply("eq", self, other)

    def __ne__(self, other: Operand) -> Term:  # type: ignore[override]
        return apply("ne", self, other)

    def __and__(self, other: Term) -> Term:
        return apply("and", self, other)

    def __or__(self, other: Term) -> Term:
        return apply("or", self, other)

    def __invert__(self) -> Term:
        return apply("not", self)

    def abs(self) -> Term:
        return apply("abs", self)

    __abs__ = abs
    pow = __pow__

    def sqrt(self) -> Term:
        return apply("sqrt", self)

    def log(self) -> Term:
        return apply("log", self)

    def exp(self) -> Term:
        return apply("exp", self)

    def floor(self) -> Term:
        return apply("floor", self)

    def clip(self, lower_bound: Operand = -math.inf, upper_bound: Operand = math.inf) -> Term:
        return apply("clip", self, lower_bound, upper_bound)

    def filter(self, condition: Term) -> Term:
        """This term where the condition holds, and null elsewhere."""
        return where(condition, self, NULL)

    def fill_null(self, value: Operand) -> Term:
        return apply("fill_null", self, value)

    def sum(self) -> Term:
        return aggregate("sum", self)

    def max(self) -> Term:
        return aggregate("max", self)

    def min(self) -> Term:
        return aggregate("min", self)

    def mean(self) -> Term:
        return self.sum() / is_not_null(self).sum()


def as_term(value: object) -> Term:
    if isinstance(value, Term):
        return value
    if isinstance(value, (int, float, numbers.Real)):  # the last is slow to test
        return Term("constant", (), None, float(value))
    raise EvalError(f"A formula works on its own argument and numbers, not {type(value).__name__}.")


def column(name: str, rows: Rows | None, *, flag: bool = False) -> Term:
    return Term("flag" if flag else "column", (), rows, name)


def apply(op: str, *operands: Operand, value: Any = None) -> Term:
    """A row-by-row operation. A value per group is repeated over the group's rows."""
    args = tuple(map(as_term, operands))
    tables = {arg.rows for arg in args if arg.rows is not None}
    assert len(tables) <= 1, "terms of two tables meet only once aggregated"
    return Term(op, args, tables.pop() if tables else None, value)


def aggregate(op: str, term: Term, within: Term | None = None) -> Term:
    """The sum, max or min in each group or, given a bin index, in each of its bins."""
    if term.rows is None:
        raise EvalError(f"A formula calls .{op}() on what is already one value per group.")
    return Term(op, (term,) if within is None else (term, within), within)


def where(condition: Term, then: Operand, otherwise: Operand) -> Term:
    return apply("where", condition, then, otherwise)


def stop_gradient(term: Term) -> Term:
    """The same value, treated as a constant by `gradient`."""
    return greatest(term)


def greatest(*values: Operand) -> Term:
    """The row-wise maximum, skipping nulls."""
    return apply("greatest", *values)


def least(*values: Operand) -> Term:
    return apply("least", *values)


def any_of(conditions: Iterable[Term]) -> Term:
    """Join conditions with OR, as a balanced tree, since there may be one per class."""
    items = list(conditions)
    half = len(items) // 2
    return any_of(items[:half]) | any_of(items[half:]) if half else items[0]


def is_not_null(term: Term) -> Term:
    return term == term


def zero_like(term: Term) -> Term:
    """Zero in each row of the term, and null where it is null. Adding it copies the nulls."""
    return 0 * term


def cum_sum(term: Term, *, reverse: bool = False) -> Term:
    """The cumulative sum over the sweep or the bins, from the highest score down. Null adds 0."""
    return apply("cum_sum", term, value=reverse)


def cum_max(term: Term, *, reverse: bool = False) -> Term:
    """The largest value at this threshold or a higher one; with `reverse`, or a lower one."""
    return apply("cum_max", term, value=reverse)


def in_bin_below(term: Term) -> Term:
    """A value per bin, taken from the next lower bin that holds a case. The lowest has null."""
    return apply("in_bin_below", term)


def at_own_score(term: Term) -> Term:
    """For each case, a sweep term's value at that case's score."""
    return Term("at_own_score", (term,), Rows.CASES)


def at_score_precision(term: Operand) -> Term:
    """Round to the scores' float type, so that a Float32 score of 0.7 meets a threshold of 0.7."""
    return apply("at_score_precision", term)


def walk(terms: Iterable[Term], stop_at: Container[str] = ()) -> list[Term]:
    """List the distinct subterms, operands first, without entering the operations in `stop_at`."""
    seen: dict[Term, None] = {}

    def visit(term: Term) -> None:
        if term not in seen:
            for arg in () if term.op in stop_at else term.args:
                visit(arg)
            seen[term] = None

    for term in terms:
        visit(term)
    return list(seen)


def outer_aggregates(terms: Iterable[Term]) -> list[Term]:
    """The aggregates in these terms that are not nested in another."""
    return [term for term in walk(terms, AGGREGATES | CROSSINGS) if term.op in AGGREGATES]


def rewrite(term: Term, change: Callable[[Term], Term], stop_at: Container[str] = ()) -> Term:
    """Rebuild the term bottom-up, applying `change` to each subterm."""
    new: dict[object, Term] = {}
    for part in walk([term], stop_at):
        args = part.args if part.op in stop_at else tuple(new[arg] for arg in part.args)
        new[part] = change(Term(part.op, args, new.get(part.rows, part.rows), part.value))
    return new[term]


def substitute(term: Term, parts: Mapping[Term, Term]) -> Term:
    """The term with some columns replaced. It may then belong to another table."""

    def change(part: Term) -> Term:
        if part.args and part.op not in AGGREGATES | CROSSINGS:
            return apply(part.op, *part.args, value=part.value)
        return parts.get(part, part)

    return rewrite(term, change)


def vanishes_without(term: Term, factor: Term) -> bool:
    """Whether the term is a product with this factor, and so is 0 or null where that is 0."""
    if term.op == "mul":
        return any(vanishes_without(arg, factor) for arg in term.args)
    return vanishes_without(term.args[0], factor) if term.op == "div" else term is factor


# Python's operators, each with its precedence.
_OPERATORS = {"lt": ("<", 0), "le": ("<=", 0), "eq": ("==", 0), "ne": ("!=", 0)}
_OPERATORS |= {"or": ("|", 1), "and": ("&", 2)}
_OPERATORS |= {"add": ("+", 3), "sub": ("-", 3), "mul": ("*", 4), "div": ("/", 4), "pow": ("**", 6)}


def _format(term: Term) -> tuple[str, int]:
    """Format the term as Python, and return the text with its operator precedence."""

    def operand(arg: Term, minimum: int) -> str:
        text, precedence = _format(arg)
        return text if precedence >= minimum else f"({text})"

    if term.op == "constant":
        return "null" if term is NULL else f"{term.value:.12g}", 5 if term.value < 0 else 7
    if term.op == "literal":
        return repr(term.value[0]), 7
    if not term.args:
        return str(term.value) if term.op in ("column", "flag") else f"{term.op}({term.value})", 7
    if term.op in _OPERATORS:
        symbol, precedence = _OPERATORS[term.op]
        chains = 0 < precedence < 6
        left = operand(term.args[0], precedence + 1 - chains)
        right = operand(term.args[1], precedence + 1)
        return f"{left} {symbol} {right}", precedence
    if term.op == "not":
        return f"~{operand(term.args[0], 5)}", 5
    if term.op == "where" and term.args[2] is NULL:
        return f"{operand(term.args[1], 7)}.filter({term.args[0]})", 7
    if term.op in ("cum_sum", "cum_max") and term.value:
        return f"{term.op}({term.args[0]}, reverse=True)", 7
    if hasattr(Term, term.op):
        return f"{operand(term.args[0], 7)}.{term.op}({', '.join(map(repr, term.args[1:]))})", 7
    return f"{term.op}({', '.join(map(repr, term.args))})", 7


NULL = as_term(math.nan)
# The number 1, and a column of ones. Products leave either out.
UNITY = as_term(1)
ONE = column("one", Rows.CASES)
