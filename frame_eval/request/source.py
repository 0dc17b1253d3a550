"""What a request needs to know of a frame, whichever library holds it."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import polars as pl

from frame_eval.errors import EvalError, listing
from frame_eval.request.wrappers import Scaled

TEXT = (pl.String, pl.Categorical, pl.Enum)
SEQUENCE = (pl.List, pl.Array)
ONE_VALUE_A_ROW = "Each expression or Series must give one value for each row of the frame."


@dataclass(frozen=True)
class Column:
    """A column that the call reads, without its data. Plans use `id`, so any `name` is safe."""

    name: str
    id: str
    dtype: pl.DataType = field(hash=False)  # an Enum's hash reads all its categories
    # Whether it was made from a list of labels, and is true where its class was listed.
    is_membership: bool = False
    # Whether it is an Enum whose order nobody declared, as pandas' astype("category") makes.
    is_alphabetical: bool = False

    def __str__(self) -> str:
        return repr(self.name)

    @property
    def expr(self) -> pl.Expr:
        return pl.col(self.id)

    @property
    def is_text(self) -> bool:
        return isinstance(self.dtype, TEXT)

    @property
    def is_packed(self) -> bool:
        return isinstance(self.dtype, SEQUENCE)


class Source(Protocol):
    def columns(self, reference: Any) -> list[Column]:
        """The columns that a name, Series or expression stands for."""

    def keys(self, by: list[Any]) -> list[Column]:
        """The group keys for these references, or a group-by's own."""

    def levels(self, across: list[Any]) -> list[Column]:
        """The columns of `across`, resolved in the same way as `keys`."""

    def fields(self, column: Column) -> dict[str, Column]:
        """A struct column's fields."""

    def is_name(self, reference: Any) -> bool:
        """Whether a tuple is one column's name rather than several."""

    def sample(self, column: Column) -> list[Any]:
        """A few distinct values for a message; none where that would read a lazy frame."""


def telling_values(values: pl.Series) -> list[Any]:
    """A few distinct values for a message. In text, those that are not numeric come first."""
    values = values.drop_nulls()
    if isinstance(values.dtype, TEXT):
        text = values.cast(pl.String)
        non_numeric = text.filter(text.cast(pl.Float64, strict=False).is_null())
        values = pl.concat([non_numeric.head(10_000), text.head(4)])
    return values.head(10_000).unique(maintain_order=True).head(4).to_list()


def one_column(source: Source, argument: str, reference: Any) -> Column:
    columns = source.columns(reference) if not isinstance(reference, list | dict | Scaled) else []
    if len(columns) != 1:
        raise EvalError(f"{argument} must be one column, not {reference!r}.")
    return columns[0]


def several(source: Source, reference: Any) -> list[Any] | None:
    """The items of a list of references, or None for a single reference."""
    is_list = isinstance(reference, list | tuple) and not source.is_name(reference)
    return list(reference) if is_list else None


def as_list(source: Source, reference: Any) -> list[Any]:
    items = several(source, reference)
    return items if items is not None else [] if reference is None else [reference]


def holding(source: Source, column: Column) -> str:
    """What a column holds, for a message."""
    kind, values = "text" if column.is_text else str(column.dtype), source.sample(column)
    return f"{column.name!r} holds {kind}" + (f", such as {listing(values)}" if values else "")


def is_number(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)


def require_numbers(source: Source, argument: str, column: Column) -> Column:
    dtype = column.dtype.inner if isinstance(column.dtype, SEQUENCE) else column.dtype
    if not is_number(dtype) or (column.is_packed and argument != "score"):  # type: ignore[arg-type]
        swapped = " Are label and score swapped? Predicted labels go in prediction=."
        raise EvalError(
            f"The {argument} column {holding(source, column)}, not numbers. Convert it to numbers"
            " first, minding decimal commas, % signs, and empty columns that were read as text."
            + (swapped if argument == "score" else "")
        )
    return column
