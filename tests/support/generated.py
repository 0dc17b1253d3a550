"""Hypothesis strategies for small frames full of ties, signs, infinities and neighbours."""

import math

import numpy as np
import polars as pl
from hypothesis import strategies as st


def around(x):
    return [math.nextafter(x, -math.inf), x, math.nextafter(x, math.inf)]


EDGES = [0.0, -0.0, 5e-324, 1.0, 0.1, 0.7, *around(0.3), *around(0.5), math.nextafter(1, 0)]
PROBABILITIES = st.one_of(st.sampled_from(EDGES), st.floats(0, 1))
POSITIVE = st.one_of(PROBABILITIES, st.sampled_from([math.inf, 1e300, *around(40.0)]))
REALS = st.one_of(POSITIVE, POSITIVE.map(lambda x: -x), st.floats(allow_nan=False))
WEIGHTS = st.sampled_from([0, 1, 1, 2, 3])


@st.composite
def frames(draw, scores=PROBABILITIES, weights=WEIGHTS):
    """Columns y, p, w and g, with one group or several."""
    groups = st.integers(0, draw(st.sampled_from([0, 2, 6])))
    size = draw(st.sampled_from([0, 1, 3, 9, 20, 40]))
    rows = draw(
        st.lists(
            st.tuples(st.integers(0, 1), scores, weights, groups), min_size=size, max_size=size
        )
    )
    schema = {"y": pl.Int64, "p": pl.Float64, "w": pl.Float64, "g": pl.Int64}
    return pl.DataFrame(rows, schema, orient="row")


@st.composite
def repetitive_frames(draw, scores=PROBABILITIES):
    """Columns y, p and g: many copies of a few rows, among some that stand alone."""
    row = st.tuples(st.integers(0, 1), scores, st.integers(0, draw(st.sampled_from([0, 1]))))
    common = draw(st.lists(st.tuples(row, st.integers(40, 80)), min_size=1, max_size=4))
    rows = [one for one, copies in common for _ in range(copies)] + draw(st.lists(row, max_size=5))
    return shuffled(
        pl.DataFrame(rows, {"y": pl.Int64, "p": pl.Float64, "g": pl.Int64}, orient="row")
    )


def rows_by_group(frame, weighted):
    """Each group's rows as (label, score, weight), in the order of the keys."""
    frame = frame if weighted else frame.with_columns(w=1)
    return [
        part.select("y", "p", "w").rows()
        for _, part in frame.sort("g").group_by("g", maintain_order=True)
    ]


def shuffled(frame, seed=1):
    return frame[np.random.default_rng(seed).permutation(frame.height)]
