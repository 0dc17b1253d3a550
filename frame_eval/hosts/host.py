"""What a library's frame must offer for the `.eval` methods to run on it."""

from typing import Any, Protocol

import polars as pl

from frame_eval.queries.query import Query
from frame_eval.request.source import Source

ALREADY_GROUPED = "A group-by has its keys already. Use by= on the frame itself."


class Host(Source, Protocol):
    """One call's view of a frame. It remembers the columns that the request asks for."""

    # Whether the local engine answers, which meets every need of `queries.local_needs`.
    is_local: bool
    # Whether the rows come from a lazy plan, which can aggregate them as they stream.
    streams: bool

    def compile(self, query: Query) -> Any:
        """What `run` takes. It holds no data, and serves any frame with the same columns."""

    def run(self, program: Any) -> Any:
        """The result, as a frame of the host's kind."""

    def collect(self, result: Any) -> pl.DataFrame:
        """A result of `run`, computed and in Polars, for a chart to draw."""
