"""Dropping the columns that no later step reads, so that a step may offer all that it has."""

from sqlglot import exp

from frame_eval.engines.sql.nodes import Node


def drop_unused(last: Node, steps: list[Node]) -> list[Node]:
    """The steps, each without the columns whose names never come up after it."""
    read, kept = _names(last), []
    for step in reversed(steps):
        kept.append(_narrowed(step, read))
        read |= _names(kept[-1])
    return kept[::-1]


def _names(query: Node) -> set[str]:
    return {column.name for column in query.find_all(exp.Column)}


def _narrowed(step: Node, read: set[str]) -> Node:
    # The arms of a union match by position.
    if not isinstance(step, exp.Select):
        return step
    wanted = [value for value in step.expressions if _is_wanted(value, read)]
    return exp.Select(**{**step.args, "expressions": wanted or step.expressions})


def _is_wanted(value: Node, read: set[str]) -> bool:
    is_named = isinstance(value, exp.Alias | exp.Column) and not value.is_star
    if not is_named or value.alias_or_name in read:
        return True
    # This makes rows as well as a column.
    return any(call.name == "UNNEST" for call in value.find_all(exp.Anonymous))
