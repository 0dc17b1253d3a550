"""Formats a statement in readable lines. Only the whitespace between tokens changes."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import sqlglot
from sqlglot import TokenType as T
from sqlglot import exp

_WIDTH = 100
_OPENING, _CLOSING = {T.L_PAREN, T.L_BRACKET, T.CASE}, {T.R_PAREN, T.R_BRACKET, T.END}
_CLAUSES = {T.SELECT, T.FROM, T.LEFT, T.WHERE, T.GROUP_BY, T.ORDER_BY, T.UNION}
# What a line may start with, from the loosest binding to the tightest. It may also follow a comma.
_KINDS = dict.fromkeys(_CLAUSES, 0) | {T.WHEN: 1, T.ELSE: 1, T.THEN: 2, T.DPIPE: 2, T.OR: 3}


class _Break(NamedTuple):
    """A place where a line may start. Those of the lowest rank are taken first."""

    rank: tuple[int, int]
    place: int


def in_lines(statement: exp.Select, dialect: str) -> str:
    """The statement as wrapped text. This removes the WITH clause from `statement`."""

    def lines(query: exp.Expr, indent: str) -> str:
        text = query.sql(dialect, copy=False)
        breaks = list(_breaks(text, dialect)) if len(indent + text) > _WIDTH else []
        return "\n".join(_wrapped(text, 0, len(text), breaks, indent))

    ctes = [
        f"{cte.alias} AS {'MATERIALIZED ' if cte.args.get('materialized') else ''}"
        f"(\n{lines(cte.this, '  ')}\n)"
        for cte in statement.ctes
    ]
    statement.set("with_", None)
    return f"WITH {', '.join(ctes)}\n{lines(statement, '')}"


def _breaks(text: str, dialect: str) -> Iterator[_Break]:
    depth = 0
    for before, token in pairwise(sqlglot.tokenize(text, dialect)):
        depth += (before.token_type in _OPENING) - (before.token_type in _CLOSING)
        kind = 1 if before.token_type is T.COMMA else _KINDS.get(token.token_type)
        # `CASE WHEN` and `DISTINCT FROM` stay together.
        if kind is not None and before.token_type not in (T.CASE, T.DISTINCT):
            yield _Break((depth, kind), before.end + 1)


def _wrapped(text: str, start: int, end: int, breaks: Sequence[_Break], indent: str) -> list[str]:
    """Parts that fit share a line. A longer one is broken further, and its rest is indented."""
    if not breaks or len(indent) + end - start <= _WIDTH:
        return [indent + text[start:end].strip()]
    lowest = min(breaks).rank
    cuts = [-1, *(k for k, one in enumerate(breaks) if one.rank == lowest), len(breaks)]
    places = [start, *(breaks[k].place for k in cuts[1:-1]), end]
    # Only a CTE's top-level clauses are not indented further.
    deeper = indent if lowest == (0, 0) else indent + "  "
    lines: list[str] = []
    is_open = False
    for (low, high), (first, last) in zip(pairwise(cuts), pairwise(places), strict=True):
        if is_open and len(lines[-1]) + last - first <= _WIDTH:
            lines[-1] += text[first:last]
        else:
            part_indent = deeper if lines else indent
            part_lines = _wrapped(text, first, last, breaks[low + 1 : high], part_indent)
            lines += part_lines
            is_open = len(part_lines) == 1
    return lines
