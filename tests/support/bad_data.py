"""The one table of bad data, which every engine must refuse in the same telling words."""

import contextlib
import datetime
import math
import re
from typing import NamedTuple

import polars as pl
import pytest

import frame_eval as fe

CLEAN = {"y": [0, 1, 0, 1], "p": [0.1, 0.6, 0.4, 0.9], "w": [1.0, 2.0, 1.0, 1.0], "g": list("aabb")}


def frame(**columns):
    return pl.DataFrame(CLEAN | columns, strict=False)


class Bad(NamedTuple):
    """The columns that differ from `CLEAN`, the options, and what the message must say."""

    columns: dict
    options: dict
    words: list
    # The metric that cannot take this data, where others can.
    metric: object = None
    # `to_sql` knows no types, so there the database refuses the column in its own words.
    is_of_type: bool = False


WEIGHTED, COST = {"weight": "w"}, fe.metrics.cost(1, "w")
BAD_DATA = {
    "null label": Bad({"y": [0, None, None, 1]}, {}, ["'y' is missing", "2 row", 'missing="drop"']),
    "NaN label": Bad({"y": [0, math.nan, 0, 1]}, {}, ["'y' is missing", "1 row"]),
    "NaN and null scores": Bad({"p": [math.nan, None, 0.4, 0.9]}, {}, ["'p' is missing", "2 row"]),
    "NaN weight": Bad({"w": [math.nan, 1, 1, 1]}, WEIGHTED, ["'w' is missing"]),
    "null threshold": Bad(
        {"t": [0.5, None, 0.5, 0.5]}, {"threshold": "t"}, ["'t' is missing"], "f1"
    ),
    "negative weight": Bad({"w": [1, -2.5, 1, 1]}, WEIGHTED, ["'w' holds -2.5", "negative"]),
    "infinite weight": Bad({"w": [1, math.inf, 1, 1]}, WEIGHTED, ["'w' holds", "infinite"]),
    "huge weights": Bad({"w": [1e101] * 4}, WEIGHTED, ["'w'", "past the limit", "Rescale"]),
    "null amount": Bad({"w": [1, None, 1, 1]}, {}, ["'w' is missing", 'missing="drop"'], COST),
    "infinite amount": Bad({"w": [1, -math.inf, 1, 1]}, {}, ["'w' runs from", "finite"], COST),
    "text amount": Bad({"w": ["$1"] * 4}, {}, ["amount column 'w'"], COST, is_of_type=True),
    "third label": Bad({"y": [0, 2, 3, 2]}, {"pos_label": 2}, ["0, 3", "besides pos_label=2"]),
    "third text label": Bad({"y": list("abcb")}, {"pos_label": "b"}, ["'a', 'c'", "besides"]),
    "unknown positive": Bad({"y": list("abab")}, {"pos_label": "c"}, ["'a', 'b'", "'c'"]),
    "no inferred positive": Bad({"y": [1, 2, 2, 1]}, {}, ["'y' holds labels", "2", "pos_label="]),
    "grades": Bad({"y": [0, 2, 1, 3]}, {}, ["'y' holds labels", "grade >= 2"]),
    "two negatives": Bad({"y": [0, 1, -1, 1]}, {}, ["'y' holds labels", "-1, 0"]),
    "two spellings": Bad(
        {"y": ["Yes", "yes ", "Yes", "Yes"]}, {"pos_label": "Yes"}, ["'yes '", "several ways"]
    ),
    "text labels": Bad({"y": list("abab")}, {}, ["'y' holds", "pos_label="]),
    "swapped": Bad({"y": CLEAN["p"], "p": CLEAN["y"]}, {}, ["continuous", "swapped"]),
    "huge integers": Bad({"p": [2**53 + 1, 0, 1, 0]}, {}, ["'p'", "beyond 2^53"]),
    "logits": Bad({"p": [-2.5, 1, 0, 3.5]}, {}, ["-2.5", "3.5", "needs probabilities"], "log_loss"),
    "just over one": Bad({"p": [0.1, 1.00001, 0, 1]}, {}, ["1.00001", "clip"], "log_loss"),
    "no default threshold": Bad({"p": [0.5, 0.5, 7.5, 0]}, {}, ["7.5", "Pass threshold="], "f1"),
    "scores outside the bins": Bad({}, {}, ["bins only cover"], fe.metrics.ece([0.2, 1])),
    "text scores": Bad({"p": ["73%"] * 4}, {}, ["'p' holds text", "not numbers"], is_of_type=True),
    "text weights": Bad({"w": ["1,5"] * 4}, WEIGHTED, ["'w' holds text"], is_of_type=True),
    "dates as scores": Bad(
        {"p": [datetime.date(2024, 1, 1)] * 4}, {}, ["'p' holds", "not numbers"], is_of_type=True
    ),
}


@contextlib.contextmanager
def fails_with(*words, error=Exception):
    """Our error, or an engine's that carries our message."""
    with pytest.raises(error) as raised:
        yield
    # An engine may go on to quote the SQL, which holds every message there is.
    text = str(raised.value)
    from_spark = re.search(r"\[USER_RAISED_EXCEPTION\] .*", text)
    message = from_spark[0] if from_spark else text.partition("\n")[0]
    for word in words:
        assert word in message
