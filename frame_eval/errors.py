"""The one exception, and the phrases that its messages share."""

import difflib
import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

Option = TypeVar("Option")


class EvalError(ValueError):
    """Bad input. The message names the cause and the way out."""


def listing(values: Iterable[object], most: int = 8) -> str:
    items = list(values)
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def unknown(kind: str, name: object, valid: Iterable[object]) -> EvalError:
    """The error for a mistyped name, with the nearest valid one."""
    choices = list(valid)
    by_spelling = {str(choice).strip().casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).strip().casefold(), by_spelling, 1, cutoff=0.5)
    hint = f" Did you mean {by_spelling[nearest[0]]!r}?" if nearest else ""
    rest = f"Choose from: {listing(choices, 20)}." if choices else "There is none to choose from."
    return EvalError(f"Unknown {kind} {name!r}.{hint} {rest}")


def one_of(kind: str, value: Option, valid: Sequence[object]) -> Option:
    if not isinstance(value, str | None) or value not in valid:
        raise unknown(kind, value, valid)
    return value


def number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, ends: bool = True
) -> float:
    """`value` as a float from `low` to `high`; with `ends=False`, strictly between them."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        real = float(value)
        if low < real < high or (ends and real in (low, high)):
            return real
    span = f"[{low:g}, {high:g}]" if ends else f"({low:g}, {high:g})"
    raise EvalError(f"{name} must be a number in {span}, not {value!r}.")


def whole_number(name: str, value: Any, low: int, high: float = math.inf) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < low:
        raise EvalError(f"{name} must be a whole number of at least {low}, not {value!r}.")
    if int(value) > high:
        raise EvalError(f"{name}={value} is past the limit of {high:,}. Ask for fewer.")
    return int(value)
