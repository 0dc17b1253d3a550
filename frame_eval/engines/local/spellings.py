"""The warning for text keys that are probably one key in two spellings."""

import inspect
import unicodedata
import warnings
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from frame_eval.errors import EvalWarning, listing
from frame_eval.request.source import Column

# Up to this many values, a Python loop is quicker than starting Polars' string functions.
_FEW = 1000
_PACKAGE = Path(__file__).parents[2]


def check_keys(keys: Iterable[Column], result: pl.DataFrame) -> pl.DataFrame:
    """The result, whose first columns are the keys."""
    for place, key in enumerate(keys):
        if key.is_text:
            values = result.to_series(place)
            check_key(key.name, (values if len(values) <= _FEW else _suspects(values)).to_list())
    return result


def check_key(name: str, values: Iterable[object]) -> None:
    first: dict[str, str] = {}
    for text in (value for value in values if isinstance(value, str)):
        # Upper case, unlike lower, also brings the German sharp s and "ss" together.
        earlier = first.setdefault(unicodedata.normalize("NFKD", text).strip().upper(), text)
        if earlier != text:
            message = (
                f"The key {listing([name])} holds {listing([earlier, text])}, which differ only in"
                " letter case, outer spaces or Unicode form. They stay separate groups: if they are"
                " one, clean the column."
            )
            return warnings.warn(message, EvalWarning, stacklevel=_levels_to_caller())
    return None


def _suspects(values: pl.Series) -> pl.Series:
    """The distinct values that have a twin, by the rule of `check_key`."""
    distinct = plain = values.alias("").unique().cast(pl.String)
    if (plain.str.len_bytes() > plain.str.len_chars()).any():  # ASCII has one form only
        plain = plain.str.normalize("NFKD")
    hashes = plain.str.strip_chars().str.to_uppercase().hash()
    if hashes.n_unique() == len(hashes):  # several times quicker than finding the twins
        return distinct.clear()
    return distinct.filter(hashes.is_duplicated()).sort()


def _levels_to_caller() -> int:
    frame, levels = inspect.currentframe(), 0
    while frame is not None and Path(frame.f_code.co_filename).is_relative_to(_PACKAGE):
        frame, levels = frame.f_back, levels + 1
    return levels
