"""Translates terms to SQL expressions over one table."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from frame_eval.engines.sql import distributions
from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.dialects import NAN
from frame_eval.engines.sql.nodes import Node
from frame_eval.engines.sql.table import Table
from frame_eval.formula.columns import LABEL, ROW_THRESHOLD, THRESHOLD
from frame_eval.formula.operations import AGGREGATES, FLAGS, round_to
from frame_eval.formula.term import NULL, ONE, Term, apply, as_term, greatest, walk, where

# The key column that identifies the model.
MODEL = "model_number"
_ARITHMETIC = {"add": n.add, "sub": n.sub, "mul": n.mul, "div": n.div}
_OPERATIONS: dict[str, Callable[..., Node]] = {
    "lt": n.lt,
    "le": n.le,
    "eq": n.eq,
    "ne": n.ne,
    "total": lambda *values: n.balanced(n.add, values),
    "pick": lambda position, *values: n.pick(position, values),
    "folded": lambda text: n.call("lower", n.call("trim", text)),
    "fill_null": partial(n.call, "coalesce"),
    **{name: partial(n.call, name) for name in ("greatest", "least", "abs", "exp")},
}
# An expression with more nodes than this becomes a column, so that it is written only once.
_LARGE, _LARGE_TO_REPEAT = 120, 16
# Beyond these, Float32 rounds to zero or infinity. DuckDB and PostgreSQL refuse such a cast.
_FLOAT32_LIMITS = 2.0**-150, 2.0**128 - 2.0**103


@dataclass(frozen=True, eq=False)
class Totals:
    """A CTE with at most one row for each problem, and the column of each term that it holds."""

    name: str
    columns: Mapping[Term, str]

    def nodes(self) -> dict[Term, Node]:
        return {term: n.column(name) for term, name in self.columns.items()}

    def aggregates(self) -> dict[Term, Node]:
        return {term: aggregated(term, node) for term, node in self.nodes().items()}


class SqlTranslator:
    """Translates terms. `known` maps the terms that are available so far to their SQL."""

    def __init__(
        self, table: Table, known: Mapping[Term, Node], is_float32: Node = n.FALSE
    ) -> None:
        self.table, self.known = table, {ONE: n.double(1), **known}
        self._is_float32, self._dialect = is_float32, table.ctes.dialect
        self._repeated: set[Term] = set()

    def __call__(self, term: Term) -> Node:
        if term not in self.known:
            self.known[term] = self._column_if_large(self._translate(term), _LARGE)
        elif term not in self._repeated:
            self._repeated.add(term)
            self.known[term] = self._column_if_large(self.known[term], _LARGE_TO_REPEAT)
        return self.known[term]

    def _column_if_large(self, value: Node, most_nodes: int) -> Node:
        is_large = sum(1 for _ in value.walk()) > most_nodes
        return self.table.define("term", value) if is_large else value

    def number(self, term: Term) -> Node:
        return self._dialect.one_if(self(term)) if term.is_flag else self(term)

    def condition(self, term: Term) -> Node:
        """True where the term holds. Elsewhere it is false or null."""
        return self(term) if term.is_flag else n.ne(self(term), n.double(0))

    def aggregate(self, term: Term) -> Node:
        """An aggregate term, for a GROUP BY. As in SQL, the sum of nothing is null."""
        operand = term.args[0]
        if term.op == "sum" and (operand is ONE or operand.is_flag):
            counted = n.count() if operand is ONE else self._dialect.count_if(self(operand))
            return n.as_double(counted)
        return n.call(term.op, self.number(operand))

    def totals(self, hint: str, aggregates: Iterable[Term], also_by: Sequence[str] = ()) -> Totals:
        """A CTE of these aggregates, grouped by the table's keys and `also_by`."""
        names = {term: self.table.ctes.new_column(term.op) for term in aggregates}
        values = {name: self.aggregate(term) for term, name in names.items()}
        return Totals(self.table.aggregate(hint, values, also_by), names)

    def join(self, totals: Totals, on: Sequence[str]) -> None:
        self.table.join(totals.name, list(totals.columns.values()), on)

    def _as_column(self, term: Term) -> Node:
        """The term as a column, for an operand that the SQL mentions more than once."""
        value = self.number(term)
        return value if term.op == "constant" else self.table.define("term", value)

    def _translate(self, term: Term) -> Node:
        args, zero = term.args, n.double(0)
        match term.op:
            case "constant":
                return n.double(term.value)
            case op if op in AGGREGATES:
                return aggregated(term, self.table.over_group(op, self.number(args[0])))
            case "cum_sum" | "cum_max":
                op, reverse = term.op.removeprefix("cum_"), term.value
                total = self.table.running(op, self.number(args[0]), descending=not reverse)
                return n.or_zero(total) if op == "sum" else total
            case "greatest" | "least" if len(args) == 1:
                return self.number(args[0])
            case "in_bin_below":
                return self.table.previous(self.number(args[0]))
            case "literal":
                return self._dialect.literal(term.value[0])
            case "position_of_greatest":
                top = self._as_column(apply("greatest", *args))
                return n.case_when((n.eq(self(s), top), n.integer(k)) for k, s in enumerate(args))
            case "second_greatest":
                first = greatest(*args)
                below = greatest(*(arg.filter(arg < first) for arg in args))
                return self(where(apply("total", *(a == first for a in args)) > 1, first, below))
            case "by_model":
                return n.when(is_model_among(term.value.models), *map(self.number, args))
            case "edge_at":
                position = n.cast(self(args[0]), "int")
                return n.as_double(n.pick(position, list(map(n.double, term.value))))
            case "t_tail":
                return distributions.t_tail(self._dialect, *map(self._as_column, args))
            case "t_quantile":
                return distributions.t_quantile(args[0].value, self._as_column(args[1]))
            case "sign_test":
                return self(distributions.sign_test(*args))
            case "ways_up_to":
                return distributions.ways_up_to(self._dialect, *map(self._as_column, args))
            case "eq" if args[0] is args[1]:
                return n.is_not_null(self(args[0]))
            case "and":
                return n.all_of(*map(self.condition, args))
            case "or":
                return n.any_of(*map(self.condition, args))
            case "not" if args[0] is LABEL or args[0].op == "is_missing":  # these are never null
                return n.negated(self(args[0]))
            case "not" if args[0].op == "eq" and args[0].args[0] is args[0].args[1]:
                return n.is_null(self(args[0].args[0]))
            case "not":
                return n.negated(self._dialect.is_true(self.condition(args[0])))
            case "where":
                otherwise = None if args[2] is NULL else self.number(args[2])
                return n.when(self.condition(args[0]), self.number(args[1]), otherwise)
            case "mul" if args[0] is args[1]:
                return self._dialect.square(self._as_column(args[0]))
            case op if op in _ARITHMETIC:
                return _nan_as_null(term, _ARITHMETIC[op](*map(self.number, args)))
            case "sqrt":
                value = self._as_column(args[0])
                return n.call("sqrt", n.when(n.le(zero, value), value))
            case "log" if args[0].op == "clip" and _are_rising(as_term(0), *args[0].args[1:]):
                return n.call("ln", self(args[0]))
            case "log":
                value = self._as_column(args[0])
                return n.call("ln", n.when(n.lt(zero, value), value))
            case "floor":
                return self._dialect.floor(self._as_column(args[0]))
            case "pow":
                return self._power(*map(self._as_column, args))
            case "clip":
                return self._clip(*args)
            case "at_score_precision":
                return self._at_score_precision(args[0])
            case "bin_among" | "bin_among_exact":
                is_float32 = self._is_float32 if term.op == "bin_among" else n.FALSE
                inner = [edge(value, is_float32) for value in term.value[1:-1]]
                return n.leading_true([n.lt(value, self(args[0])) for value in inner])
        return _OPERATIONS[term.op](*map(self.number, args))

    def _power(self, base: Node, power: Node) -> Node:
        zero = n.double(0)
        is_pole = n.all_of(n.eq(base, zero), n.lt(power, zero))
        is_real = n.any_of(n.le(zero, base), n.eq(power, self._dialect.floor(power)))
        result = n.call("power", n.when(n.all_of(is_real, n.negated(is_pole)), base), power)
        return n.when(is_pole, n.double(math.inf), result)

    def _clip(self, term: Term, low: Term, high: Term) -> Node:
        # LEAST and GREATEST would skip a null, where a clip must keep it.
        bounds = [
            (bound, within, is_beyond)
            for bound, within, is_beyond, open_end in (
                (low, "greatest", n.lt, -math.inf),
                (high, "least", n.gt, math.inf),
            )
            if not (bound.op == "constant" and bound.value == open_end)
        ]
        if not bounds:
            return self.number(term)
        value = self._as_column(term)
        if _are_rising(low, high):  # comparisons are several times as fast
            return n.case_when(
                ((beyond(value, self(b)), self(b)) for b, _, beyond in bounds), value
            )
        present = [n.is_not_null(value)]
        for bound, within, _ in bounds:
            value = n.call(within, value, self._as_column(bound))
            if bound.op != "constant":
                present.append(n.is_not_null(self._as_column(bound)))
        return n.when(n.all_of(*present), value)

    def _at_score_precision(self, term: Term) -> Node:
        if term.op == "constant":
            return edge(term.value, self._is_float32)
        if self._is_float32 is n.FALSE:
            return self(term)
        value, (tiny, huge) = self._as_column(term), map(n.double, _FLOAT32_LIMITS)
        beyond = [
            (n.le(n.call("abs", value), tiny), n.double(0)),
            (n.le(huge, n.call("abs", value)), n.mul(value, n.double(math.inf))),
        ]
        rounded = n.case_when(beyond, n.as_double(n.cast(value, "float")))
        return n.when(self._is_float32, rounded, value)


def _are_rising(*terms: Term) -> bool:
    """Whether the terms are constants, each greater than the one before."""
    are_constants = all(term.op == "constant" for term in terms)
    return are_constants and all(a.value < b.value for a, b in pairwise(terms))


def is_model_among(models: Sequence[int]) -> Node:
    return n.is_in(n.column(MODEL), map(n.integer, models))


def edge(value: float, is_float32: Node) -> Node:
    """A threshold or bin edge, rounded to Float32 where the scores are Float32."""
    rounded = float(round_to(np.float32, value))
    if rounded == value:
        return n.double(value)
    return n.when(is_float32, n.double(rounded), n.double(value))


def aggregated(term: Term, value: Node) -> Node:
    """Adapt SQL's aggregate to the formulas' convention: an empty sum is 0, and NaN is null."""
    return _nan_as_null(term, n.or_zero(value)) if term.op == "sum" else value


def _nan_as_null(term: Term, value: Node) -> Node:
    """Arithmetic on infinities can give NaN, which SQL sorts above every number."""
    return n.call("nullif", value, NAN) if may_be_infinite(term) else value


def may_be_infinite(term: Term) -> bool:
    """Whether the term can involve an infinity, so that inf - inf or 0 * inf can give NaN."""
    return any(
        part is THRESHOLD
        or part is ROW_THRESHOLD
        or part.op in ("exp", "pow")
        or (part.op != "clip" and any(arg.value in (math.inf, -math.inf) for arg in part.args))
        for part in walk([term], FLAGS)
        if not part.is_flag  # it is 0 or 1, whatever it compares
    )
