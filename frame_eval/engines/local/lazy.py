"""A query as a step of a Polars plan."""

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
        claim_threads()
        return check_keys(query.keys, answer(query, frame, windows, tally))

    return (tally.plan(rows) if tally else rows).map_batches(
        step,
        schema=query.schema,
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )
