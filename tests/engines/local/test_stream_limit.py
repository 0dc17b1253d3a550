"""A stream that Polars cannot count is refused."""

from unittest import mock

import polars as pl
import pytest

import frame_eval as fe
from frame_eval.engines.local import streaming


@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_the_limit_is_on_the_rows_of_one_group(missing):
    rows = pl.LazyFrame({"y": [0, 1] * 3, "p": [0.5] * 6, "g": [1, 1, 1, 2, 2, 2]})
    with mock.patch.object(streaming, "MAX_STREAMED_ROWS", 4):
        assert rows.eval.brier("y", "p", by="g", missing=missing).collect()["n"].sum() == 6
        with pytest.raises(fe.EvalError, match="Split it with by="):
            rows.eval.brier("y", "p", missing=missing).collect()
