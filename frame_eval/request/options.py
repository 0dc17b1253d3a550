"""The keyword arguments of each method, for type checkers and for catching mistyped ones."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict

from frame_eval.errors import unknown


class Shared(TypedDict, total=False):
    by: Any
    weight: Any
    pos_label: Any
    missing: Literal["raise", "drop"]
    classes: Iterable[Any] | None
    class_col: Any
    average: Literal["auto", "macro", "weighted", "micro"] | None


class Restated(Shared, total=False):
    prevalence: float | None


class Predictions(Restated, total=False):
    prediction: Any
    threshold: Any


class Resampling(TypedDict, total=False):
    cluster: Any
    resamples: int
    seed: int
    progress: bool


class SummaryOptions(Predictions, Resampling, total=False):
    ci: float | None


class TestOptions(Predictions, Resampling, total=False):
    pass


class CalibrationOptions(Restated, Resampling, total=False):
    ci: float | None


def check_names(options: Mapping[str, Any], accepted: type, *also: str) -> None:
    valid = [*accepted.__annotations__, *also]
    for name in options:
        if name not in valid:
            raise unknown("option", name, valid)
