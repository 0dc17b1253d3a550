"""Running one call on each kind of frame, and comparing what comes back."""

import contextlib
import math
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest

import frame_eval as fe
from frame_eval import threads
from frame_eval.metrics.registry import REGISTRY

KINDS = ["polars", "lazy", "pandas"]
ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"

# Values for the parameters of any metric, by the parameter's name.
ARGUMENTS = {
    "beta": 2,
    "fp": 1,
    "fn": 5,
    "max_fpr": 0.3,
    "fpr": 0.25,
    "precision": 0.6,
    "recall": 0.5,
    "k": 2,
    "rate": 0.4,
    "p_target": 0.2,
    "c_miss": 3,
    "c_fa": 2,
}


def registered(*families, weighable=True):
    """Every registered metric of these families that takes weights, or that does not, by name.

    `amount_recall` is left to the tests of amounts, since it needs a column of its own.
    """
    return {
        name: m(**{p: ARGUMENTS[p] for p in m.parameters.parameters if p in ARGUMENTS})
        for name, m in REGISTRY.items()
        if m.family in families and m.needs_whole_rows != weighable and name != "amount_recall"
    }


def binary_metrics():
    return registered("count", "ranking", "probability")


def weighing_copies(metrics):
    """Those for which a weight is so many copies. Noise depends on how rows were sampled."""
    return {name: metric for name, metric in metrics.items() if name != "ece_floor"}


def as_kind(frame, kind):
    """A Polars frame, or a dict of columns, as that kind of frame. Needs no pyarrow."""
    frame = pl.DataFrame(frame, strict=False) if isinstance(frame, dict) else frame
    if kind == "pandas":
        return pd.DataFrame(
            {s.name: s.to_numpy() if s.dtype.is_numeric() else s.to_list() for s in frame}
        )
    return frame.lazy() if kind == "lazy" else frame


def columns_of(result):
    """Any result as a dict of lists, with None for undefined."""
    if isinstance(result, pd.DataFrame):
        return {n: [None if pd.isna(v) else v for v in s.tolist()] for n, s in result.items()}
    if isinstance(result, pl.LazyFrame):
        promised, result = result.collect_schema(), result.collect()
        assert result.schema == promised
    return result.to_dict(as_series=False)


def call(frame, kind, method, *args, **options):
    return columns_of(getattr(fe.evaluate(as_kind(frame, kind)), method)(*args, **options))


def assert_same(found, expected, tolerance=1e-9):
    """Every expected column is found, whole and in order."""
    for name, values in expected.items():
        assert len(found[name]) == len(values), name
        for got, wanted in zip(found[name], values, strict=True):
            if isinstance(wanted, float) and math.isfinite(wanted) and got is not None:
                assert got == pytest.approx(wanted, rel=tolerance, abs=tolerance), name
            else:
                assert got == wanted, name


@contextlib.contextmanager
def tiny_chunks(rows=4):
    """Makes a few rows take the paths of millions: partitions, pieces and threads."""
    with mock.patch.object(threads, "CHUNK_ROWS", rows):
        yield


def predictions(rows=400, seed=0):
    """Two models' calibrated scores, a text key, an integer key and whole weights."""
    rng = np.random.default_rng(seed)
    signal = rng.normal(-0.7, 1.5, rows)
    p, q = (1 / (1 + np.exp(-x)) for x in (signal, signal + rng.normal(0, 1, rows)))
    return pl.DataFrame(
        {
            "y": (rng.random(rows) < p).astype(np.int64),
            "p": p,
            "q": q,
            "g": rng.choice(["north", "south", "west"], rows),
            "h": rng.integers(1, 3, rows),
            "w": rng.integers(0, 4, rows),
        }
    )


def shared_file(name):
    if not (SHARED / name).exists():
        pytest.skip(f"{name} is third-party material, kept outside the repository in ../shared")
    return SHARED / name
