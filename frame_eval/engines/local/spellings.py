"""The warning for text keys that are probably one key in two spellings."""

import inspect
import unicodedata
import warnings
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from frame_eval.errors import EvalWarning, listing
from frame_eval.request.source import TEXT

# Up to this many values, a Python loop is quicker than starting Polars' string functions.
_FEW = 1000
_PACKAGE = Path(__file__).parents[2]


def check_key_column(name: str, values: pl.Series) -> None:
    check_key(name, (values if len(values) <= _FEW else _suspects(values)).to_list())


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
            return warn(message)
    return None


def check_unlisted(table: str, name: str, unlisted: pl.Series, listed: pl.Series) -> None:
    """Warns if a key that a saved table lacks is in that table under another spelling."""
    if not (len(unlisted) and all(isinstance(s.dtype, TEXT) for s in (unlisted, listed))):
        return
    ours, theirs = (s.alias("").cast(pl.String).drop_nulls().unique() for s in (unlisted, listed))
    variants = ours.filter(_folded(ours).is_in(_folded(theirs).implode())).sort()
    if len(variants):
        saved = theirs.filter(_folded(theirs) == _folded(variants)[0]).sort()
        warn(
            f"The key {listing([name])} holds {listing(variants[:1])} in the frame and"
            f" {listing(saved[:1])} in the {table}, which differ only in letter case, outer spaces"
            " or Unicode form. They do not match: if they are one, clean the column."
        )


def warn(message: str) -> None:
    warnings.warn(message, EvalWarning, stacklevel=_stacklevel())


def _suspects(values: pl.Series) -> pl.Series:
    """The distinct values that differ from another only in case, outer spaces or Unicode form."""
    distinct = values.alias("").unique().cast(pl.String)
    hashes = _folded(distinct).hash()
    if hashes.n_unique() == len(hashes):  # several times quicker than finding the twins
        return distinct.clear()
    return distinct.filter(hashes.is_duplicated()).sort()


def _folded(text: pl.Series) -> pl.Series:
    if (text.str.len_bytes() > text.str.len_chars()).any():  # ASCII has one form only
        text = text.str.normalize("NFKD")
    return text.str.strip_chars().str.to_uppercase()


def _stacklevel() -> int:
    frame, depth = inspect.currentframe(), 0
    while frame is not None and Path(frame.f_code.co_filename).is_relative_to(_PACKAGE):
        frame, depth = frame.f_back, depth + 1
    return depth
