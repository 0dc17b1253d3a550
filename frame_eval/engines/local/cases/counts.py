"""Rows that stand for several identical ones."""

import numpy as np
import polars as pl

from frame_eval.engines.local.cases.values import Reader
from frame_eval.errors import EvalError
from frame_eval.formula.as_numpy import Array
from frame_eval.reading.examples import is_absent
from frame_eval.request.request import Request

MAX_REPEATED_ROWS = 50_000_000


def counted_rows(
    frame: pl.DataFrame, request: Request, *, repeat: bool
) -> tuple[pl.DataFrame, Array | None]:
    """The frame without the rows that are counted no times, and where its rows stood before.

    With `repeat` each row is written out as often as it counts, for what must draw or cut rows.
    """
    if (absent := is_absent(request)) is None or request.weight is None:
        return frame, None
    copies = frame.select(Reader()(~absent)).to_series().to_numpy().astype(np.int64)
    if repeat:
        counts = frame[request.weight.id].cast(pl.Float64).to_numpy()
        # A count that is no whole number stays as it is, for the rules to refuse.
        is_whole = (counts > 0) & (counts < np.inf) & (counts == np.floor(counts))
        if (rows := counts[is_whole].sum()) > MAX_REPEATED_ROWS:
            raise EvalError(
                f"This call writes counted rows out, and {rows:,.0f} are past the limit of"
                f" {MAX_REPEATED_ROWS:,}. Ask for metrics whose intervals need no bootstrap."
            )
        copies[is_whole] = counts[is_whole]
        once = pl.when(pl.Series(is_whole)).then(pl.lit(1).cast(request.weight.dtype))
        frame = frame.with_columns(once.otherwise(request.weight.expr).alias(request.weight.id))
    elif copies.all():
        return frame, None
    origin = np.repeat(np.arange(frame.height), copies)
    return frame[origin], origin
