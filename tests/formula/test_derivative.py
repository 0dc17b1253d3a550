"""A formula's gradient against finite differences."""

import numpy as np
import polars as pl
import pytest
from frames import registered

import frame_eval as fe
from frame_eval.formula.binary import Binary
from frame_eval.formula.derivative import gradient
from frame_eval.formula.term import where
from frame_eval.metrics.registry import Metric

# A row for each of tp, fp, fn and tn, so that a row's weight is its cell.
WEIGHTS, STEP = np.array([7.0, 3.0, 2.0, 11.0]), 1e-5
CELLS = pl.DataFrame({"y": [1, 0, 1, 0], "p": [0.9, 0.8, 0.3, 0.1]})
FORMULAS = {
    "powers": lambda c: c.tp**1.5 + 2 ** (c.fp / c.fn) + c.fn ** (c.tn / 10),
    "functions": lambda c: (c.fp - c.tp).abs() * c.tn.log() + (c.fn / c.tp).exp().sqrt(),
    "clips": lambda c: c.tp.clip(0, c.fp) + c.fn.clip(c.tn, 99) * c.fp.clip(0, 99),
    "choices": lambda c: where(c.tp > c.fp, c.tn * c.tp, c.fn) + where(c.tp < 0, c.tn, c.fp),
    "fills": lambda c: (c.tp / c.fp).fill_null(c.tn) + c.fn.filter(c.tp < 0).fill_null(c.tn),
    "a branch not taken": lambda c: where(c.tp > 0, c.tp, (c.fp - c.tp).sqrt()),
    "a null that is filled": lambda c: (c.fp - c.tp).sqrt().fill_null(0) + c.tp,
    "steps": lambda c: (c.tp / 2).floor() * c.fp + (c.fn < c.tn),
}
METRICS = registered("count") | {k: fe.metrics.from_counts(k, f) for k, f in FORMULAS.items()}


def values(terms, weights):
    """Each term's value, with a row for each set of weights."""
    rows = pl.concat(CELLS.with_columns(g=k, w=w) for k, w in enumerate(weights))
    metrics = [
        Metric(f"m{k}", "probability", lambda _, t=t: t, -np.inf, np.inf)
        for k, t in enumerate(terms)
    ]
    found = rows.eval.metrics("y", "p", weight="w", by="g", metrics=metrics)
    return found.select(m.name for m in metrics).to_numpy()


@pytest.mark.parametrize("name", METRICS)
def test_the_chain_rule_gives_each_rows_slope(name):
    value = METRICS[name].of(Binary(weighted=True))
    slopes = gradient(value)
    up, down = (values([value, *slopes], WEIGHTS + d * np.eye(4)) for d in (STEP, -STEP))
    changes = (up - down) / (2 * STEP)
    anchored = [slope + 0 * value for slope in slopes.values()]  # a metric must read the rows
    (found,) = values(anchored, [WEIGHTS])
    assert changes[:, 1:] @ found == pytest.approx(changes[:, 0], rel=1e-6, abs=1e-8)
