"""The interface between the `.eval` methods and a dataframe library."""

from collections.abc import Container
from typing import Any, Protocol

import polars as pl

from frame_eval.queries.query import Query
from frame_eval.request.source import Source

ALREADY_GROUPED = "A group-by has its keys already. Use by= on the frame itself."


class Host(Source, Protocol):
    """Wraps a frame for one call, and records the columns that the request uses."""

    # Whether the local engine runs the query. It supports all of `queries.local_needs`.
    is_local: bool
    # Whether the rows come from a lazy plan, which can aggregate them as they stream.
    streams: bool

    @property
    def names(self) -> Container[Any]:
        """The names of all the frame's columns."""

    def may_vary(self, name: str) -> bool:
        """Whether a column holds several values. True where that would read a lazy frame."""

    def compile(self, query: Query) -> Any:
        """A program for `run`, with its `query`. It holds no data, and fits any like frame."""

    def run(self, program: Any) -> Any:
        """The result, as a frame of the host's kind."""

    def collect(self, result: Any) -> pl.DataFrame:
        """A result of `run`, computed and in Polars, for a chart to draw."""
