"""`across` and `reference`: the levels that a group's rows fall into, and the yardstick."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from frame_eval.errors import EvalError, listing
from frame_eval.request.keys import Keys, Subtotals, distinct_keys
from frame_eval.request.labels import plain
from frame_eval.request.source import Column, Source, as_list


@dataclass(frozen=True, eq=False)
class Across:
    columns: tuple[Column, ...] = ()
    # The levels that are pooled, each with a value for every column. None is all the other rows.
    reference: tuple[tuple[Any, ...], ...] | None = None

    @classmethod
    def parse(cls, source: Source, options: Mapping[str, Any], keys: Keys) -> Self:
        if "across" not in options:
            return cls()
        items = as_list(source, options["across"])
        if any(isinstance(item, Subtotals) for item in items):
            raise EvalError("across takes no subtotals, since levels must not overlap. Use by.")
        columns = distinct_keys(source.levels(items))
        if not columns:
            raise EvalError("across needs a column, whose values are the levels to compare.")
        if shared := [c.name for c in columns if c.name in {key.name for key in keys.columns}]:
            raise EvalError(
                f"{listing(shared)} is in both by and across, so a group has one level of it."
                " Leave it out of one."
            )
        reference = options.get("reference")
        return cls(columns, None if reference is None else _levels(reference, columns))

    def unknown_level(self, level: tuple[Any, ...], levels: str) -> str:
        names = listing(column.name for column in self.columns)
        return f"Unknown reference {listing([shown(level)])}. The levels of {names} are: {levels}."


def shown(level: tuple[Any, ...]) -> Any:
    """A level as the user would write it."""
    return level[0] if len(level) == 1 else level


def _levels(reference: Any, columns: tuple[Column, ...]) -> tuple[tuple[Any, ...], ...]:
    def is_several(value: Any) -> bool:
        return isinstance(value, Iterable) and not isinstance(value, str | bytes)

    width = len(columns)
    items = list(reference) if is_several(reference) else [reference]
    if width > 1 and isinstance(reference, tuple) and not any(map(is_several, items)):
        items = [reference]
    levels = [tuple(item) if is_several(item) else (item,) for item in items]
    if not levels or any(len(level) != width for level in levels):
        one = "a value" if width == 1 else f"a tuple of {width} values"
        raise EvalError(
            f"reference must be a level, which is {one} of {listing(c.name for c in columns)}, or a"
            f" list of levels. It is {listing([reference])}."
        )
    return tuple(tuple(map(plain, level)) for level in levels)
