"""The pieces of SQL that every dialect writes alike, as sqlglot nodes.

Unlike sqlglot's own operators, these share their operands and keep the brackets of `a - (b - c)`.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from itertools import chain
from typing import TypeAlias

from sqlglot import exp

Node: TypeAlias = exp.Expr
Columns: TypeAlias = Mapping[str, Node]

NULL, TRUE, FALSE = exp.null(), exp.true(), exp.false()

_PRECEDENCE: list[tuple[type, ...]] = [
    (exp.Or,),
    (exp.And,),
    (exp.Not,),
    (exp.Predicate,),
    (exp.Add, exp.Sub),
    (exp.Mul, exp.Div),
]
_ATOM = len(_PRECEDENCE)


def column(name: str, table: str | None = None) -> Node:
    """A column with a generated name. Users' names go through `quoted`."""
    return exp.column(name, table)


def columns(names: Iterable[str]) -> dict[str, Node]:
    return {name: column(name) for name in names}


def quoted(name: str) -> exp.Identifier:
    return exp.Identifier(this=name, quoted=True)


def integer(value: int) -> Node:
    return exp.Literal.number(value)


def double(value: float) -> Node:
    """A float, or null for NaN. Without an exponent the engines would read a decimal."""
    if math.isnan(value):
        return as_double(NULL)
    if math.isinf(value):
        return as_double(exp.Literal.string("Infinity" if value > 0 else "-Infinity"))
    digits = repr(float(value)).removesuffix(".0")
    return exp.Literal(this=digits if "e" in digits else f"{digits}e0", is_string=False)


def cast(value: Node, to: str | exp.DataType) -> Node:
    return exp.Cast(this=value, to=exp.DataType.build(to))


def try_cast(value: Node, to: str | exp.DataType) -> Node:
    return exp.TryCast(this=value, to=exp.DataType.build(to), safe=True)


def as_double(value: Node) -> Node:
    return cast(value, "double")


def as_text(value: Node) -> Node:
    return value if _calls(value, "CONCAT", "REGEXP_REPLACE") else cast(value, "text")


def call(function: str, *arguments: Node) -> Node:
    return exp.Anonymous(this=function.upper(), expressions=list(arguments))


def _calls(value: Node, *functions: str) -> bool:
    return isinstance(value, exp.Anonymous) and value.name in functions


def concat(*values: Node) -> Node:
    """CONCAT of the values, with nested CONCAT calls flattened."""
    parts = (value.expressions if _calls(value, "CONCAT") else [value] for value in values)
    return call("concat", *chain.from_iterable(parts)) if values else exp.Literal.string("")


def followed_by(text: Node, more: Node) -> Node:
    """Unlike `concat`, it is null where the text is."""
    return exp.DPipe(this=text, expression=more)


def _binding(kind: type[Node]) -> int:
    return next((k for k, kinds in enumerate(_PRECEDENCE) if issubclass(kind, kinds)), _ATOM)


def _operand(value: Node, of: type[Node], *, chains: bool = False) -> Node:
    """Add parentheses unless the value binds tighter than `of` or, in a chain, as tightly."""
    inner, outer = _binding(type(value)), _binding(of)
    needs_none = inner >= outer if chains else inner > outer
    return value if needs_none else exp.Paren(this=value)


def _infix(kind: type[Node], *, chains: bool = False) -> Callable[[Node, Node], Node]:
    return lambda left, right: kind(
        this=_operand(left, kind, chains=chains), expression=_operand(right, kind)
    )


add, sub, mul, _over, _and, _or = (
    _infix(kind, chains=True) for kind in (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.And, exp.Or)
)
lt, le, gt, eq, ne = map(_infix, (exp.LT, exp.LTE, exp.GT, exp.EQ, exp.NEQ))
is_not_distinct, is_distinct = map(_infix, (exp.NullSafeEQ, exp.NullSafeNEQ))


def div(top: Node, bottom: Node) -> Node:
    """Null for x / 0, where one engine gives infinity and the others fail."""
    is_safe = isinstance(bottom, exp.Literal) and float(bottom.name) != 0
    return _over(top, bottom if is_safe else call("nullif", bottom, integer(0)))


def balanced(join: Callable[[Node, Node], Node], items: Sequence[Node]) -> Node:
    """Joined as a shallow tree: a chain of a thousand classes would pass the parsers' limits."""
    if len(items) <= 4:
        return reduce(join, items)
    half = len(items) // 2
    return join(balanced(join, items[:half]), balanced(join, items[half:]))


def all_of(*conditions: Node) -> Node:
    return balanced(_and, [c for c in conditions if c is not TRUE] or [TRUE])


def any_of(*conditions: Node) -> Node:
    return balanced(_or, conditions)


def negated(condition: Node) -> Node:
    return exp.Not(this=_operand(condition, exp.Not))


def is_null(value: Node) -> Node:
    return exp.Is(this=_operand(value, exp.Is), expression=NULL)


def is_not_null(value: Node) -> Node:
    return negated(is_null(value))


def is_in(value: Node, options: Iterable[Node]) -> Node:
    return exp.In(this=_operand(value, exp.In), expressions=list(options))


def case_when(branches: Iterable[tuple[Node, Node]], otherwise: Node | None = None) -> Node:
    ifs = [exp.If(this=condition, true=value) for condition, value in branches]
    return exp.Case(ifs=ifs, default=otherwise)


def when(condition: Node, value: Node, otherwise: Node | None = None) -> Node:
    if condition is TRUE:
        return value
    if condition is FALSE and otherwise is not None:
        return otherwise
    return case_when([(condition, value)], otherwise)


def pick(position: Node, values: Sequence[Node]) -> Node:
    """The value at a position, counted from 0."""
    ifs = [exp.If(this=integer(k), true=value) for k, value in enumerate(values)]
    return exp.Case(this=position, ifs=ifs)


def list_position(items: Node, value: Node) -> Node:
    """Null where the list lacks the value."""
    return call("nullif", call("array_position", items, value), integer(0))


def leading_true(conditions: Sequence[Node], start: int = 0) -> Node:
    """Count the true conditions by binary search. The true ones must come first."""
    if not conditions:
        return integer(start)
    half = len(conditions) // 2
    more = leading_true(conditions[half + 1 :], start + half + 1)
    return when(conditions[half], more, leading_true(conditions[:half], start))


def count(condition: Node = TRUE) -> Node:
    return call("count", exp.Star() if condition is TRUE else when(condition, integer(1)))


def or_zero(value: Node) -> Node:
    return call("coalesce", value, double(0))


def ordered(value: Node, *, descending: bool = False, nulls_last: bool = True) -> Node:
    """Spelled in full: sqlglot's `Ordered` leaves out defaults, which a setting can change."""
    spelled = f"{'DESC' if descending else 'ASC'} NULLS {'LAST' if nulls_last else 'FIRST'}"
    return exp.Opclass(this=value, expression=exp.var(spelled))


def ranked(score: Node, *, descending: bool) -> Node:
    """Order by score, with null (an unretrieved case) as the lowest."""
    return ordered(score, descending=descending, nulls_last=descending)


def window(
    function: Node, keys: Iterable[str], order: Node | None = None, *, inclusive: bool = True
) -> Node:
    """A window over the group or, given an order, over the rows up to the current one.

    No frame looks forward: Spark and PostgreSQL would sum such a frame afresh for every row.
    """
    partition = list(map(column, keys))
    if order is None:
        return exp.Window(this=function, partition_by=partition, over="OVER")
    rows = "UNBOUNDED PRECEDING" if inclusive else "BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
    frame = exp.var(f"ROWS {rows}")
    by = exp.Order(expressions=[order])
    return exp.Window(this=function, partition_by=partition, order=by, spec=frame, over="OVER")


def select(
    values: Columns,
    source: str | Node,
    *,
    star: bool = False,
    where: Node = TRUE,
    group_by: Iterable[str] = (),
) -> exp.Select:
    named = [
        value if value == column(name) else exp.Alias(this=value, alias=exp.to_identifier(name))
        for name, value in values.items()
    ]
    query = exp.Select(expressions=[exp.Star(), *named] if star else named).from_(
        exp.table_(source) if isinstance(source, str) else source, copy=False
    )
    if where is not TRUE:
        query.set("where", exp.Where(this=where))
    if keys := list(map(column, group_by)):
        query.set("group", exp.Group(expressions=keys))
    return query


def scalar(value: Node, source: str) -> Node:
    """A value from a table of one row."""
    return exp.Subquery(this=exp.Select(expressions=[value]).from_(exp.table_(source), copy=False))


def values_table(rows: Sequence[Columns]) -> exp.Select:
    """A table of constants."""
    alias = exp.TableAlias(
        this=exp.to_identifier("listed"), columns=list(map(exp.to_identifier, rows[0]))
    )
    tuples = [exp.Tuple(expressions=list(row.values())) for row in rows]
    return select({}, exp.Values(expressions=tuples, alias=alias), star=True)


def joined(query: exp.Select, table: str, on: Node = TRUE, side: str | None = None) -> exp.Select:
    query.append("joins", exp.Join(this=exp.table_(table), on=on, side=side))
    return query


def union_all(queries: Sequence[Node]) -> Node:
    return reduce(lambda a, b: exp.Union(this=a, expression=b, distinct=False), queries)
