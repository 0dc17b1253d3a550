"""A query as a step of a Polars plan."""

from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from frame_eval.engines.local.fork import claim_threads
from frame_eval.engines.local.result import answer, tally_for
from frame_eval.engines.local.spellings import check_keys
from frame_eval.queries.query import Query


def answer_lazily(query: Query, rows: pl.LazyFrame, windows: bool = False) -> pl.LazyFrame:
    """`rows` holds the request's columns, named by their ids.

    With `windows`, each of its rows is a whole group, and holds that group's values in lists.
    """
    tally = None if windows else tally_for(query)

    def step(frame: pl.DataFrame) -> pl.DataFrame:
        return check_keys(query.keys, answer(query, frame, windows, tally))

    return as_step(tally.plan(rows) if tally else rows, step, query.schema)


def as_step(
    rows: pl.LazyFrame, function: Callable[[pl.DataFrame], pl.DataFrame], schema: Mapping[str, Any]
) -> pl.LazyFrame:
    """The function of all the rows, which runs when the plan does."""

    def step(frame: pl.DataFrame) -> pl.DataFrame:
        claim_threads()
        return function(frame)

    return rows.map_batches(
        step,
        schema=schema,
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )
