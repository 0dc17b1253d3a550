"""The one exception, the one warning, and the phrases that their messages share."""

import math
import numbers
import re
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

Option = TypeVar("Option")

_LONGEST_MESSAGE, _LONGEST_VALUE = 990, 100
# What other libraries and fields call our names. Spelling alone would not lead to these.
_SYNONYMS = {
    "average_precision": ("pr_auc", "auc_pr", "auprc", "aupr", "map", "average_precision_score"),
    "roc_auc": ("auroc", "auc_roc", "roc", "roc_auc_score", "c_statistic"),
    "log_loss": ("cross_entropy", "ce", "nll"),
    "brier": ("brier_score", "brier_score_loss", "mse"),
    "accuracy": ("acc", "accuracy_score"),
    "error_rate": ("err", "error"),
    "precision": ("precision_score",),
    "recall": ("recall_score",),
    "f1": ("f1_score", "f_score", "f_measure", "dice"),
    "fbeta": ("f2", "fbeta_score"),
    "jaccard": ("iou", "jaccard_score"),
    "mcc": ("matthews_corrcoef",),
    "kappa": ("cohen_kappa", "cohen_kappa_score"),
    "weight": ("sample_weight",),
    "by": ("group_by",),
    "postgres": ("postgresql",),
}


class EvalError(ValueError):
    """Bad input. The message names the cause and the remedy."""

    def __init__(self, message: object = "") -> None:
        super().__init__(_shortened(str(message), _LONGEST_MESSAGE))


class EvalWarning(UserWarning):
    """Input that is legal, but probably a mistake."""


def _shortened(text: str, longest: int) -> str:
    """Cut in the middle, because a message starts with its cause and ends with the remedy."""
    kept = (longest - 5) // 2
    return text if len(text) <= longest else f"{text[:kept]} ... {text[-kept:]}"


def listing(values: Iterable[object], most: int = 8) -> str:
    items = list(values)
    shown = ", ".join(_shortened(repr(item), _LONGEST_VALUE) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def unknown(kind: str, name: object, valid: Iterable[object]) -> EvalError:
    """The error for a wrong name. It suggests a valid name only if exactly one is close."""
    choices = list(valid)
    suggestions = _suggestions(_normalized(name), choices)
    hint = f" Did you mean {listing(suggestions)}?" if len(suggestions) == 1 else ""
    rest = f"Choose from: {listing(choices, 20)}." if choices else "There is none to choose from."
    return EvalError(f"Unknown {kind} {listing([name])}.{hint} {rest}")


def _suggestions(typed: str, choices: list[object]) -> list[object]:
    return (
        [c for c in choices if typed == _normalized(c)]
        or [c for c in choices if typed in map(_normalized, _SYNONYMS.get(str(c), ()))]
        or [c for c in choices if _is_typo(typed, _normalized(c))]
    )


def _normalized(name: object) -> str:
    return re.sub(r"[\s_-]", "", str(name)).casefold()


def _is_typo(typed: str, name: str) -> bool:
    """Whether one letter was added, lost, changed or moved."""
    longest = max(len(typed), len(name))
    if abs(len(typed) - len(name)) > 1 or longest > _LONGEST_VALUE:
        return False
    if longest < 5:  # with another letter, a short name is another word: "mae" is not "mce"
        return set(typed) == set(name)
    deletions = [{s[:i] + s[i + 1 :] for i in range(len(s) + 1)} for s in (typed, name)]
    return not deletions[0].isdisjoint(deletions[1])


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
