"""The options of intervals and tests."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from frame_eval.errors import EvalError, number, one_of, whole_number

MAX_RESAMPLES = 1_000_000


@dataclass(frozen=True)
class Uncertainty:
    confidence: float
    resamples: int
    seed: int
    progress: bool
    is_classic: bool

    @classmethod
    def parse(cls, options: Mapping[str, Any], confidence: float | None = None) -> Self:
        style = one_of("interval", options.get("interval"), [None, "auto", "classic"])
        return cls(
            number("ci", options.get("ci") if confidence is None else confidence, 0, 1, ends=False),
            whole_number("resamples", options.get("resamples", 1000), 2, MAX_RESAMPLES),
            whole_number("seed", options.get("seed", 0), 0),
            bool(options.get("progress", True)),
            style == "classic" or (style is None and ("resamples" in options or "seed" in options)),
        )

    @classmethod
    def if_asked(cls, options: Mapping[str, Any]) -> Self | None:
        if options.get("ci") is not None:
            return cls.parse(options)
        for name in ("cluster", "interval"):
            if options.get(name) is not None:
                raise EvalError(f"{name} only changes intervals. Ask for them with ci=0.95.")
        return None

    @property
    def z(self) -> float:
        from scipy.special import ndtri

        return float(ndtri((1 + self.confidence) / 2))
