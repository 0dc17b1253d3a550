"""Synthetic predictions."""

from dataclasses import dataclass

import numpy as np
import polars as pl


@dataclass(frozen=True)
class Shape:
    rows: int = 10_000_000
    groups: int = 1
    positives: float = 0.2
    scores: str = "distinct"
    keys: str = "integer"
    weights: bool = False

    @property
    def by(self) -> list[str]:
        return [] if self.groups == 1 else ["g", "h"] if self.keys == "two" else ["g"]

    def make(self, seed: int = 0) -> pl.DataFrame:
        rng = np.random.default_rng(seed)
        y = (rng.random(self.rows) < self.positives).astype(np.int64)
        logit = rng.standard_normal(self.rows) + 1.2 * y - 1.5
        p = logit if self.scores == "logits" else 1 / (1 + np.exp(-logit))
        if self.scores == "rounded":
            p = (np.floor(p * 1000) + 0.5) / 1000
        frame = pl.DataFrame({"y": y, "p": p.astype(np.float32) if self.scores == "float32" else p})
        if self.weights:
            frame = frame.with_columns(w=rng.random(self.rows) + 0.5)
        if self.groups == 1:
            return frame
        g = rng.integers(self.groups, size=self.rows)
        if self.keys == "skewed":
            g = (rng.zipf(1.3, self.rows) - 1) % self.groups
        if self.keys == "two":
            return frame.with_columns(g=g // 100, h=g % 100)
        frame = frame.with_columns(g=g)
        return frame.with_columns(g=pl.format("segment_{}", "g")) if self.keys == "text" else frame
