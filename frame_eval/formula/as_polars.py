"""Terms as Polars expressions."""

import math
import operator
from collections.abc import Callable, Mapping

import polars as pl

from frame_eval.formula.operations import AGGREGATES
from frame_eval.formula.term import NULL, Term

_MAX_OPERANDS = 8


def _greatest(*values: pl.Expr) -> pl.Expr:
    """Take the maximum in chunks, since Polars holds a copy of all its operands at once."""
    if len(values) > _MAX_OPERANDS:
        starts = range(0, len(values), _MAX_OPERANDS)
        return _greatest(*(pl.max_horizontal(values[k : k + _MAX_OPERANDS]) for k in starts))
    return pl.max_horizontal(values)


_OPERATIONS: dict[str, Callable[..., pl.Expr]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": lambda numerator, denominator: numerator / pl.when(denominator != 0).then(denominator),
    "pow": lambda base, power: base.pow(power).fill_nan(None),
    "abs": pl.Expr.abs,
    "sqrt": lambda value: pl.when(value >= 0).then(value).sqrt(),
    "log": lambda value: pl.when(value > 0).then(value).log(),
    "exp": pl.Expr.exp,
    "floor": pl.Expr.floor,
    "total": pl.sum_horizontal,
    "greatest": _greatest,
    "least": pl.min_horizontal,
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
    "ne": operator.ne,
    "fill_null": pl.Expr.fill_null,
}


class Translator:
    """Translates terms, given expressions for the columns and the scores' own float type."""

    def __init__(
        self, known: Mapping[Term, pl.Expr], precision: pl.DataType | pl.DataTypeExpr
    ) -> None:
        self.known = dict(known)
        self.precision = precision

    def __call__(self, term: Term) -> pl.Expr:
        if term not in self.known:
            self.known[term] = self.translate(term)
        return self.known[term]

    def number(self, term: Term) -> pl.Expr:
        return self.condition(term).cast(pl.Float64) if term.is_flag else self(term)

    def condition(self, term: Term) -> pl.Expr:
        if term.op in ("and", "or", "not", "is_missing"):  # these are never null
            return self(term)
        return self(term).fill_null(False) if term.is_flag else (self(term) != 0).fill_null(False)

    def translate(self, term: Term) -> pl.Expr:
        args = term.args
        match term.op:
            case "constant":
                return pl.lit(None if math.isnan(term.value) else term.value, pl.Float64)
            case "sum" if args[0].is_flag:
                return self(args[0]).sum().cast(pl.Float64)
            case op if op in AGGREGATES:
                aggregated: pl.Expr = getattr(self.number(args[0]), op)()
                return aggregated
            case "and":
                return self.condition(args[0]) & self.condition(args[1])
            case "or":
                return self.condition(args[0]) | self.condition(args[1])
            case "not":
                return ~self.condition(args[0])
            case "where":
                branch = pl.when(self.condition(args[0])).then(self.number(args[1]))
                return branch if args[2] is NULL else branch.otherwise(self.number(args[2]))
            case "clip":
                return self._clip(*args)
            case "at_score_precision":
                return self(args[0]).cast(self.precision).cast(pl.Float64)
            case "div" if args[1].op == "constant" and args[1].value:
                # Polars multiplies by a scalar's reciprocal, and 3 * (1 / 10) is not 0.3.
                # Clipping to the divisor makes a column of it.
                numerator, divisor = self.number(args[0]), args[1].value
                return numerator / numerator.clip(divisor, divisor)
        return _OPERATIONS[term.op](*map(self.number, args))

    def _clip(self, term: Term, *bounds: Term) -> pl.Expr:
        value = self.number(term)
        if all(bound.op == "constant" and bound is not NULL for bound in bounds):
            return value.clip(*map(self.number, bounds))
        # Polars' clip skips a null bound, and takes no column as the bound of one value.
        low, high = map(self.number, bounds)
        clipped = pl.min_horizontal(pl.max_horizontal(value, low), high)
        return pl.when(value.is_not_null() & low.is_not_null() & high.is_not_null()).then(clipped)
