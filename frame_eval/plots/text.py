"""Formatting values and names for display."""

import datetime
import math
import re
import textwrap
from collections import Counter
from collections.abc import Iterable

UNDEFINED = "n/a"
LONGEST_NAME = 44

_METRIC_NAMES = {
    "roc_auc": "ROC AUC",
    "brier": "Brier score",
    "fpr": "False positive rate",
    "fnr": "False negative rate",
    **{name: name.upper() for name in ("auc", "ap", "ece", "mce", "eer", "ks", "mcc", "npv")},
    **{name: name.upper() for name in ("ppv", "tpr", "tnr", "tp", "fp", "fn", "tn")},
}
# A zero-width space after these keeps them text. Altair pastes data into a <script> as it is, and
# Vega reads the text "if", or the name of a member of every JavaScript object, as code.
_UNSAFE = re.compile(
    r"<(?=[/!])|^(if|constructor|valueOf|to(Locale)?String|hasOwnProperty|isPrototypeOf"
    r"|propertyIsEnumerable|__\w+__)$"
)


def display(value: object) -> str:
    if value is None:
        return "(missing)"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value) or "(empty)"


def metric_name(name: str) -> str:
    """`roc_auc` reads "ROC AUC", and `cost_1_5` reads "Cost (1, 5)"."""
    stem, *arguments = re.split(r"_(?=[\d.]+(?:_[\d.]+)*$)", name)
    words = _METRIC_NAMES.get(stem, stem[:1].upper() + stem[1:].replace("_", " "))
    return f"{words} ({', '.join(arguments)})" if arguments else words


def number(value: float | None) -> str:
    if value is None:
        return UNDEFINED
    if isinstance(value, int):
        return f"{value:,}"
    # Rare events have tiny losses, which must not all read 0.000.
    return f"{value:.1e}" if 0 < abs(value) < 1e-4 else f"{value:.{3 + (0 < abs(value) < 0.005)}f}"


def percent(share: float | None) -> str:
    """Format a share with enough digits that it never rounds to 0% or 100%."""
    if share is None:
        return UNDEFINED
    nearest_end = min(share, 1 - share)
    digits = max(1, -math.floor(math.log10(nearest_end)) - 1) if nearest_end > 0 else 0
    return f"{share:.{digits}%}"


def in_sentence(metric: str) -> str:
    """A metric's name, without the capital that only a heading gives it."""
    name = metric_name(metric)
    keeps_capital = name.startswith("Brier") or not name[1:2].islower()
    return name if keeps_capital else metric[0] + name[1:]


def for_chart(text: str, longest: int = LONGEST_NAME) -> str:
    """Make text safe to draw. Long text is cut in the middle, as names often differ at the end."""
    # SVG cannot hold control characters, and Vega cannot quote Unicode's line breaks.
    text = re.sub(r"[\x00-\x1f\ufffe\uffff\u2028\u2029]", " ", text)
    if len(text) > longest:
        tail = longest // 3
        text = f"{text[: longest - tail - 1].rstrip()}…{text[-tail:].lstrip()}"
    return _UNSAFE.sub("\\g<0>\u200b", text)


def lines(text: str, width: int) -> list[str]:
    """Wrap text for a chart, to about three lines at most."""
    wrapped = textwrap.wrap(for_chart(text, 3 * width), width, break_on_hyphens=False)
    return [for_chart(line, width) for line in wrapped]


def distinct(names: Iterable[str]) -> list[str]:
    """Number repeated names, which a chart would otherwise merge."""
    seen: Counter[str] = Counter()
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return numbered
