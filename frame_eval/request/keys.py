"""Group keys and their subtotals, and the levels of `across` that split each group."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import compress, product
from typing import Any, Self

from frame_eval.errors import EvalError, listing
from frame_eval.request.labels import plain
from frame_eval.request.source import Column, Source, as_list, several

MAX_GROUPING_SETS = 4096
_MAX_KEYS = 63  # a bit each in grouping_id


@dataclass(frozen=True, eq=False)
class Subtotals:
    """Sets of keys to group by in turn. Made by `rollup`, `cube` and `grouping_sets`."""

    kind: str
    items: tuple[Any, ...]


def rollup(*keys: Any) -> Subtotals:
    """Group by all the keys, then by each shorter prefix of them, down to the total.

    >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9], "g": list("abab")})
    >>> df.eval.roc_auc("y", "p", by=fe.rollup("g")).select("g", "grouping_id").rows()
    [('a', 0), ('b', 0), (None, 1)]
    """
    return Subtotals("rollup", keys)


def cube(*keys: Any) -> Subtotals:
    """Group by every subset of the keys.

    >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9], "g": list("abab")})
    >>> df.eval.brier("y", "p", by=fe.cube("g", "y"))["grouping_id"].to_list()
    [0, 0, 1, 0, 0, 1, 2, 2, 3]
    """
    return Subtotals("cube", keys)


def grouping_sets(*lists: Any) -> Subtotals:
    """Group by each list of keys; an empty list is the total.

    >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9], "g": list("abab")})
    >>> df.eval.roc_auc("y", "p", by=fe.grouping_sets(["g"], []))["n"].to_list()
    [2, 2, 4]
    """
    if not lists:
        raise EvalError("grouping_sets needs at least one list of keys; [] is the total.")
    return Subtotals("sets", lists)


@dataclass(frozen=True)
class Keys:
    columns: tuple[Column, ...]
    # Each grouping set holds the keys that it groups by. Without subtotals there is one.
    grouping_sets: tuple[frozenset[Column], ...]
    has_subtotals: bool

    @classmethod
    def parse(cls, source: Source, by: Any) -> Self:
        items = as_list(source, by)
        if not any(isinstance(item, Subtotals) for item in items):
            columns = distinct_keys(source.keys(items))
            return cls(columns, (frozenset(columns),), False)
        crossed: list[list[Column]] = [[]]
        for item in items:
            sets = _expand(source, item)
            _require_few(len(crossed) * len(sets))
            crossed = [[*grouping_set, *more] for grouping_set in crossed for more in sets]
        columns = distinct_keys([key for grouping_set in crossed for key in grouping_set])
        if len(columns) > _MAX_KEYS:
            raise EvalError(f"Subtotals over {len(columns)} keys: the limit is {_MAX_KEYS}.")
        return cls(columns, tuple(map(frozenset, crossed)), True)

    def grouping_id(
        self, grouping_set: frozenset[Column], among: list[Column] | None = None
    ) -> int:
        """SQL's GROUPING: a bit for each key left out, the first key highest."""
        keys = self.columns if among is None else among
        return sum(2**bit for bit, key in enumerate(reversed(keys)) if key not in grouping_set)


def _expand(source: Source, item: Any) -> list[list[Column]]:
    if not isinstance(item, Subtotals):
        return [source.keys([item])]
    parts = [source.keys(as_list(source, part)) for part in item.items]
    if item.kind == "sets":
        return parts
    # A list within a rollup or cube is one composite key, as in SQL; a selector is not.
    units = [
        unit
        for part, keys in zip(item.items, parts, strict=True)
        for unit in ([[key] for key in keys] if several(source, part) is None else [keys])
    ]
    if item.kind == "rollup":
        subsets = [units[:length] for length in range(len(units), -1, -1)]
    else:
        _require_few(2 ** len(units))
        subsets = [list(compress(units, keep)) for keep in product((1, 0), repeat=len(units))]
    return [[key for unit in grouping_set for key in unit] for grouping_set in subsets]


def _require_few(sets: int) -> None:
    if sets > MAX_GROUPING_SETS:
        raise EvalError(
            f"by asks for {sets:,} grouping sets, and the limit is {MAX_GROUPING_SETS:,}."
            " List the ones you need with fe.grouping_sets."
        )


def distinct_keys(keys: list[Column]) -> tuple[Column, ...]:
    named: dict[str, Column] = {}
    for key in keys:
        if named.setdefault(key.name, key) is not key:
            raise EvalError(f"Two keys are both named {key.name!r}. Rename one.")
    return tuple(named.values())


@dataclass(frozen=True, eq=False)
class Across:
    columns: tuple[Column, ...] = ()
    # The levels pooled as the reference, each with a value per column. None means all other rows.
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
        return cls(columns, None if reference is None else _reference_levels(reference, columns))

    def unknown_level(self, level: tuple[Any, ...], levels: str) -> str:
        names = listing(column.name for column in self.columns)
        return f"Unknown reference {listing([shown(level)])}. The levels of {names} are: {levels}."


def shown(level: tuple[Any, ...]) -> Any:
    """A level as the user would write it."""
    return level[0] if len(level) == 1 else level


def _reference_levels(reference: Any, columns: tuple[Column, ...]) -> tuple[tuple[Any, ...], ...]:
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
