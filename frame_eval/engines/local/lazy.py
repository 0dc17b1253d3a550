"""A query as a step of a Polars plan."""

import polars as pl

from frame_eval.engines.local.cases.tally import Tally
from frame_eval.engines.local.result import answer
from frame_eval.queries.query import Query


def answer_lazily(query: Query, rows: pl.LazyFrame, windows: bool = False) -> pl.LazyFrame:
    """`rows` holds the request's columns by id; with `windows`, in a list for each group."""
    terms = None if windows else query.streamable
    tally = None if terms is None else Tally.of(query.request, query.needs, terms)
    return (tally.plan(rows) if tally else rows).map_batches(
        lambda frame: answer(query, frame, windows, tally),
        schema=query.schema,
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )
