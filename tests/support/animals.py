"""A frame of four classes, held in every layout."""

import numpy as np
import polars as pl

CLASSES = ["cat", "dog", "emu", "fox"]
SCORES = {name: name for name in CLASSES}
LABELS = {name: f"is_{name}" for name in CLASSES}


def animals(rows=120, seed=0, levels=1000):
    """Every class occurs. Few `levels` make many ties."""
    rng = np.random.default_rng(seed)
    actual = np.append(np.arange(4), rng.integers(4, size=rows - 4))
    raw = rng.integers(1, levels + 1, (rows, 4)) * (1 + np.eye(4)[actual])
    scores = raw / raw.sum(axis=1, keepdims=True)
    member = (np.eye(4)[actual] > 0) | (rng.random((rows, 4)) < 0.15)
    frame = pl.DataFrame(
        {
            "y": np.array(CLASSES)[actual],
            "guess": np.array(CLASSES)[scores.argmax(axis=1)],
            "tags": [[c for c, has in zip(CLASSES, row, strict=True) if has] for row in member],
            "w": rng.integers(1, 4, rows),
            "g": rng.integers(3, size=rows),
        }
        | dict(zip(CLASSES, scores.T, strict=True))
        | dict(zip(LABELS.values(), member.T, strict=True))
    )
    return frame.with_columns(probs=pl.concat_list(CLASSES), named=pl.struct(CLASSES))


def long_form(frame):
    parts = (frame.select("g", "w", y=LABELS[c], p=c, animal=pl.lit(c)) for c in CLASSES)
    return pl.concat(parts)
