"""Terms of the user's columns. Plain numbers go straight to NumPy, and the rest through Polars."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import polars as pl

from frame_eval import threads
from frame_eval.engines.local.codes import NUMPY_INTEGERS
from frame_eval.formula.as_polars import Translator
from frame_eval.formula.operations import AGGREGATES, Array, join, round_to
from frame_eval.formula.steps import DEFAULT_INPUTS, Block, Graph, Key
from frame_eval.formula.term import NULL, Rows, Term, walk
from frame_eval.request.labels import comparable
from frame_eval.request.source import SEQUENCE, Column

_PRECISIONS: dict[Any, type[np.floating[Any]]] = {pl.Float16: np.float16, pl.Float32: np.float32}
_PLAIN_DTYPES = {pl.Float64, pl.Float32, pl.Boolean, *NUMPY_INTEGERS}
_ONE_BYTE, _ZERO_BYTE = pl.lit(1, pl.UInt8), pl.lit(0, pl.UInt8)


class Input:
    """The columns that a request reads, by their ids. A DataFrame is slow to build for few rows."""

    def __init__(
        self,
        columns: dict[str, pl.Series],
        keys: Mapping[str, Callable[[], pl.Series]] | None = None,
    ) -> None:
        """Where a host passes a key as codes, `keys` gives the value behind each code."""
        self.columns, self.keys = columns, keys or {}
        self.height = len(next(iter(columns.values()), ()))

    def __getitem__(self, column: Column) -> pl.Series:
        return self.columns[column.id]

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame(list(self.columns.values()))

    def take(self, rows: Array | slice) -> Self:
        return type(self)(self.frame()[rows].to_dict(), self.keys)

    def decoded(self, key: Column, codes: pl.Series) -> pl.Series:
        """A key's values, as the user's frame has them."""
        return self.keys[key.id]().gather(codes) if key.id in self.keys else codes


class Selection:
    """Some terms, compiled to give an array each."""

    def __init__(self, terms: Iterable[Term]) -> None:
        self._flags, self._whole, self._others = list[Term](), list[Term](), list[Term]()
        for term in terms:
            if not _is_plain(term):
                self._others.append(term)
            elif term.is_flag and term.rows is not None:
                # These go a chunk at a time, since a column of several chunks is copied to be read.
                self._flags.append(term)
            else:
                self._whole.append(term)
        graph = _InputGraph()
        self._flag_block = graph.compile(self._flags)
        self._whole_block = graph.compile(self._whole)

    def arrays(self, rows: Input, classes: pl.Series | None = None) -> dict[Term, Array]:
        chunks = zip(*_by_chunk(self._flag_block, rows), strict=True)
        arrays = dict(zip(self._flags, map(join, chunks), strict=True))
        whole = self._whole_block.run({**DEFAULT_INPUTS, **rows.columns})
        for term, values in zip(self._whole, whole, strict=True):
            arrays[term] = values if values.ndim else np.broadcast_to(values, rows.height)
        if self._others:
            read = Reader(classes)
            named = [_expression(term, read).alias(str(k)) for k, term in enumerate(self._others)]
            for term, series in zip(self._others, threads.select(rows.frame(), named), strict=True):
                arrays[term] = series.to_numpy().view(bool) if term.is_flag else series.to_numpy()
        return arrays


class Statistics:
    """Some counts, minima and maxima, compiled to give a Python value each. None is null."""

    def __init__(self, aggregates: Sequence[Term]) -> None:
        self._plain = [term for term in aggregates if _is_plain(term.args[0])]
        self._others = [term for term in aggregates if not _is_plain(term.args[0])]
        self._block = _InputGraph().compile(self._plain)

    def values(self, rows: Input, classes: pl.Series | None = None) -> dict[Term, Any]:
        first, *others = _by_chunk(self._block, rows)
        values = dict(zip(self._plain, first, strict=True))
        for term, *parts in zip(self._plain, first, *others, strict=True) if others else ():
            present = [part for part in parts if part is not None]
            values[term] = _MERGES[term.op](present) if present else None
        if self._others:
            values.update(
                zip(self._others, find(rows.frame(), Reader(classes), self._others), strict=True)
            )
        return values


_MERGES: dict[str, Callable[[list[Any]], Any]] = {"sum": sum, "min": min, "max": max}


def find(frame: pl.DataFrame, translate: Translator, aggregates: Sequence[Term]) -> Sequence[Any]:
    """Some aggregates of a frame, computed by Polars."""
    columns = [statistic(term, translate).alias(str(i)) for i, term in enumerate(aggregates)]
    # Streaming is faster on a long frame, but too slow to start for a short one.
    if frame.height > threads.CHUNK_ROWS:
        return frame.lazy().select(columns).collect(engine="streaming").row(0)
    return threads.select(frame, columns).row(0) if columns else ()


def statistic(aggregate: Term, translate: Translator) -> pl.Expr:
    """The aggregate in its operand's own type, so a count is a whole number."""
    expression: pl.Expr = getattr(translate(aggregate.args[0]), aggregate.op)()
    return expression


def _by_chunk(block: Block, rows: Input) -> list[list[Any]]:
    def run(columns: Mapping[Any, pl.Series]) -> list[Any]:
        return block.run({**DEFAULT_INPUTS, **columns})

    if rows.height <= threads.CHUNK_ROWS or not block.outputs:
        return [run(rows.columns)]
    return threads.parallel(
        lambda span: run({key: series[span] for key, series in rows.columns.items()}),
        threads.chunks(rows.height),
    )


def _is_plain(term: Term) -> bool:
    """Whether NumPy can compute the term: row by row, from columns of numbers or flags."""

    def holds(part: Term) -> bool:
        if part.op == "literal":  # NumPy holds nullable integers as floats
            return isinstance(part.value[0], int | float) and abs(part.value[0]) < 2**53
        if part.op in ("number", "is_missing", "flag", "exact", "label"):
            dtype = part.value.dtype
            return type(dtype) in _PLAIN_DTYPES and not (part.op == "label" and dtype == pl.Boolean)
        return part.operation.numpy is not None or part.op in ("constant", "rounded_as")

    return all(map(holds, walk([term])))


class _InputGraph(Graph):
    """Its inputs are the user's columns as Series, under their ids."""

    def __init__(self) -> None:
        super().__init__(shares_casts=False)

    def lower(self, term: Term) -> Key:
        if term.op in AGGREGATES:
            return self._statistic(term.op, term.args[0])
        if term.op == "literal":
            return self.constant(term.value[0])
        if term.op == "rounded_as":
            return self.constant(round_to(precision_of(term.args[0].value), term.value)[()])
        if term.op in _LEAVES:
            return self.call(_LEAVES[term.op], term.value.id)
        return super().lower(term)

    def _statistic(self, op: str, operand: Term) -> Key:
        if operand.op == "is_missing" and not operand.value.dtype.is_float():
            return self.call(pl.Series.null_count, operand.value.id)
        if op == "sum":
            return self.call(np.count_nonzero, self.value(operand))
        if operand.op == "exact":  # NumPy would hold nullable integers as floats
            return self.call(getattr(pl.Series, op), operand.value.id)
        if operand.op == "where" and operand.args[2] is NULL:
            values = self.call(distinct_where, *map(self.value, operand.args[:2]))
        else:
            values = self.value(operand)
        return self.call(extreme, self.constant(op), values)


def distinct_where(mask: Array, values: Array) -> Array:
    """The values under a mask; one alone where all are equal, as negative labels should be."""
    if not len(values):
        return values
    first = mask.argmax()
    if np.count_nonzero((values != values[first]) & mask):
        return values[mask]  # this is several times slower
    return values[first : first + int(mask[first])]


def extreme(op: str, values: Array) -> Any:
    if len(values) > 1:
        values = (np.fmin if op == "min" else np.fmax).reduce(values)
    value = values.item() if values.size else None
    return value if value == value else None


def read_numbers(series: pl.Series) -> Array:
    """Float32 is widened only when its cases are made, which may be one class at a time."""
    return (series if series.dtype.is_float() else series.cast(pl.Float64)).to_numpy()


def read_flags(series: pl.Series) -> Array:
    return (series.fill_null(False) if series.has_nulls() else series).to_numpy()


def find_missing(series: pl.Series) -> Array:
    if series.dtype.is_float():
        return np.isnan(series.to_numpy())
    return series.is_null().to_numpy() if series.has_nulls() else np.zeros(len(series), bool)


_LEAVES: dict[str, Callable[[pl.Series], Array]] = {
    "number": read_numbers,
    "flag": read_flags,
    "is_missing": find_missing,
    "label": pl.Series.to_numpy,
    "exact": pl.Series.to_numpy,
}


def _expression(term: Term, read: "Reader") -> pl.Expr:
    # Polars holds a bit for each flag. This spreads them to bytes ten times faster than a cast.
    return pl.when(read(term)).then(_ONE_BYTE).otherwise(_ZERO_BYTE) if term.is_flag else read(term)


class Reader(Translator):
    """Terms of the user's columns as Polars expressions."""

    def __init__(self, classes: pl.Series | None = None) -> None:
        super().__init__({}, pl.Float64())
        self._classes = classes

    def translate(self, term: Term) -> pl.Expr:
        column = term.value
        match term.op:
            case "literal":
                return pl.lit(term.value[0])
            case "rounded_as":
                return pl.lit(float(round_to(precision_of(term.args[0].value), term.value)))
            case "flag" | "exact" if term.rows is Rows.INPUT:
                return _typed(column)
            case "number" if column.dtype == pl.Float64:
                return _typed(column)
            case "number":
                return _typed(column).cast(pl.Float64)
            case "text":
                return _typed(column).cast(pl.String)
            case "label":
                return _typed(column).cast(pl.String) if column.is_text else _typed(column)
            case "is_missing" if column.dtype.is_float():
                return _typed(column).is_nan().fill_null(True)
            case "is_missing":
                return _typed(column).is_null()
            case "is_a_class":
                assert self._classes is not None
                classes = comparable(column.dtype, self._classes)
                return pl.col(column.id).cast(classes.dtype).is_in(classes.implode())
            case "eq" if term.args[1].op == "literal" and _is_untyped(term.args[0]):
                return pl.col(term.args[0].value.id).cast(pl.Boolean)
        return super().translate(term)


def _is_untyped(term: Term) -> bool:
    return term.rows is Rows.INPUT and term.value.dtype == pl.Null


def _typed(column: Column) -> pl.Expr:
    """A column of nothing but nulls has no type to compare by."""
    return column.expr.cast(pl.Int8) if column.dtype == pl.Null else column.expr


def precision_of(column: Column) -> type[np.floating[Any]]:
    dtype = column.dtype.inner if isinstance(column.dtype, SEQUENCE) else column.dtype
    return _PRECISIONS.get(dtype, np.float64)
