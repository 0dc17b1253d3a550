"""Polars frames and group-bys."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import polars as pl
from polars.dataframe.group_by import GroupBy

from frame_eval import threads
from frame_eval.engines.local.compiler.queries import Program, compile_query
from frame_eval.engines.local.execute import as_step, execute_lazily, execute_on_polars
from frame_eval.engines.local.read.columns import Input
from frame_eval.errors import EvalError, unknown
from frame_eval.hosts.host import ALREADY_GROUPED
from frame_eval.queries.query import Query, require_new_columns
from frame_eval.queries.shapes import PerRow
from frame_eval.request.source import ONE_VALUE_A_ROW, Column, telling_values
from frame_eval.threads import claim_threads

_PREFIX = "__eval_"


class PolarsFrame:
    is_local = True

    def __init__(self, frame: pl.DataFrame | pl.LazyFrame) -> None:
        if isinstance(frame, pl.DataFrame):
            claim_threads()
        self._frame, self.streams = frame, isinstance(frame, pl.LazyFrame)
        names = frame.columns if isinstance(frame, pl.DataFrame) else self._schema.names()
        self.names = self._places = dict(zip(names, range(len(names)), strict=True))
        # Each column in use: its name in the frame, or its expression.
        self._selected: dict[Column, str | pl.Expr] = {}
        self._named: dict[str, Column] = {}
        self._computed: list[tuple[pl.Expr, list[Column]]] = []

    @cached_property
    def _schema(self) -> pl.Schema:
        return self._frame.collect_schema()

    def columns(self, reference: Any) -> list[Column]:
        if isinstance(reference, pl.Expr):
            return self._of_expression(reference)
        if isinstance(reference, pl.Series):
            return self._of_expression(pl.lit(reference))
        if not isinstance(reference, str):
            kind = type(reference).__name__
            raise EvalError(f"On Polars a column is a name or an expression, not {kind}.")
        if reference not in self._places:
            raise unknown("column", reference, self._places)
        if reference not in self._named:
            frame = self._frame
            dtype = (
                frame.get_column(reference).dtype
                if isinstance(frame, pl.DataFrame)
                else self._schema[reference]
            )
            self._named[reference] = self._add(reference, reference, dtype)
        return [self._named[reference]]

    def keys(self, by: list[Any]) -> list[Column]:
        return self.levels(by)

    def levels(self, across: list[Any]) -> list[Column]:
        return [column for reference in across for column in self.columns(reference)]

    def fields(self, column: Column) -> dict[str, Column]:
        assert isinstance(column.dtype, pl.Struct)
        struct = self._expression(column).struct
        return {
            field.name: self._add(f"{column.name}.{field.name}", struct[place], field.dtype)
            for place, field in enumerate(column.dtype.fields)
        }

    def is_name(self, reference: Any) -> bool:
        return False

    def may_vary(self, name: str) -> bool:
        return isinstance(self._frame, pl.LazyFrame) or self._frame[name].n_unique() > 1

    def sample(self, column: Column) -> list[Any]:
        if isinstance(self._frame, pl.LazyFrame):
            return []
        return telling_values(self._frame.select(self._expression(column)).to_series())

    def compile(self, query: Query) -> Program:
        return compile_query(query, streams=self.streams)

    def run(self, program: Program) -> pl.DataFrame | pl.LazyFrame:
        frame, shape = self._frame, program.query.shape
        try:
            if isinstance(shape, PerRow):
                return _extended(
                    program.query, shape, frame.with_columns(self._expressions()), self._schema
                )
            if isinstance(frame, pl.LazyFrame):
                return execute_lazily(program, frame.select(self._expressions()))
            rows = self.rows()
        except pl.exceptions.ShapeError as error:
            raise EvalError(f"{ONE_VALUE_A_ROW} ({error})") from None
        return execute_on_polars(program, rows)

    def rows(self) -> Input:
        """The columns in use. If all were given by name, no Polars query is needed."""
        frame = self._frame
        assert isinstance(frame, pl.DataFrame)
        if len(self._named) < len(self._selected):
            return Input(threads.select(frame, self._expressions()).to_dict())
        return Input({c.id: frame.get_column(name).alias(c.id) for name, c in self._named.items()})

    def collect(self, result: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame:
        claim_threads()
        return result if isinstance(result, pl.DataFrame) else result.collect()

    def _reference(self, name: str) -> pl.Expr:
        # By position, since Polars reads a name such as "*" or "^x$" as a pattern.
        return pl.nth(self._places[name])

    def _schema_of(self, expr: pl.Expr) -> Mapping[str, Any]:
        return pl.LazyFrame(schema=self._schema).select(expr).collect_schema()

    def _expressions(self) -> list[pl.Expr]:
        return [self._expression(column).alias(column.id) for column in self._selected]

    def _expression(self, column: Column) -> pl.Expr:
        selected = self._selected[column]
        return self._reference(selected) if isinstance(selected, str) else selected

    def _add(self, name: str, expr: str | pl.Expr, dtype: Any) -> Column:
        if isinstance(dtype, pl.Object):
            raise EvalError(f"{name!r} holds Python objects. Convert it to numbers or text.")
        id_ = f"{_PREFIX}{len(self._selected)}"
        while id_ in self._places:  # `calibrate` keeps the frame's own columns beside these
            id_ += "_"
        column = Column(name, id_, dtype)
        self._selected[column] = expr
        return column

    def _of_expression(self, expr: pl.Expr) -> list[Column]:
        for earlier, columns in self._computed:
            if earlier.meta.eq(expr):
                return columns
        try:
            schema = self._schema_of(expr)
        except pl.exceptions.PolarsError as error:
            for name in expr.meta.root_names():
                self.columns(name)  # a mistyped column gets its own message
            raise EvalError(f"The expression {expr} cannot be a column: {error}") from None
        if expr.meta.is_column_selection():
            return [column for name in schema for column in self.columns(name)]
        parts = (
            [expr] if len(schema) == 1 else [pl.struct(expr).struct[i] for i in range(len(schema))]
        )
        columns = [self._add(n, part, schema[n]) for n, part in zip(schema, parts, strict=True)]
        self._computed.append((expr, columns))
        return columns


class PolarsGroupBy(PolarsFrame):
    """The host forms the groups, so they may overlap, as windows do, or be empty."""

    def __init__(self, grouped: Any) -> None:
        self._grouped = grouped
        # An eager group-by has its frame, and a lazy one only tells of it through `agg`.
        self._is_lazy = not hasattr(grouped, "df")
        if not self._is_lazy:
            claim_threads()
            vars(grouped).update({name: _reusable(v) for name, v in vars(grouped).items()})
        # Whether each row of a frame at hand is in the one group that its keys name.
        self._is_plain = isinstance(grouped, GroupBy) and not grouped.predicates
        plan = grouped
        if self._is_plain:  # its own `agg` would form the groups
            plan = grouped.df.lazy().group_by(*grouped.by, **grouped.named_by)
        self._key_schema = plan.agg().collect_schema()
        super().__init__(
            pl.LazyFrame(schema=self._source_schema()) if self._is_lazy else grouped.df
        )
        self.streams = False

    def keys(self, by: list[Any]) -> list[Column]:
        if by:
            raise EvalError(ALREADY_GROUPED)
        return [Column(name, f"key_{i}", d) for i, (name, d) in enumerate(self._key_schema.items())]

    def run(self, program: Program) -> pl.DataFrame | pl.LazyFrame:
        # An expression is computed within each group, so only Polars can form its groups.
        windows = bool(self._computed) or not self._is_plain
        found = self._lists() if windows else self._rows()
        ids = [column.id for column in (*program.query.request.keys.columns, *self._selected)]
        rows = found.select(pl.nth(place).alias(name) for place, name in enumerate(ids))
        if isinstance(rows, pl.LazyFrame):
            return execute_lazily(program, rows, windows=windows)
        return execute_on_polars(program, rows, windows=windows)

    def _rows(self) -> Any:
        own = {column.id: self._expression(column) for column in self._selected}
        return self._frame.select(*self._grouped.by, **self._grouped.named_by, **own)

    def _lists(self) -> Any:
        lists = self._grouped.agg(self._expressions())
        schema = lists.collect_schema()
        if any(schema[column.id] != pl.List(column.dtype) for column in self._selected):
            raise EvalError(ONE_VALUE_A_ROW)
        return lists

    def _reference(self, name: str) -> pl.Expr:
        # The order of a lazy group-by's columns is unknown, so match the name as a pattern.
        is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
        return pl.col(f"^{pl.escape_regex(name)}$" if is_pattern else name)

    def _schema_of(self, expr: pl.Expr) -> Mapping[str, Any]:
        if not self._is_lazy:
            return super()._schema_of(expr)
        lists = self._grouped.agg(expr.name.prefix(_PREFIX)).collect_schema()
        return {
            name.removeprefix(_PREFIX): getattr(dtype, "inner", dtype)
            for name, dtype in list(lists.items())[len(self._key_schema) :]
        }

    def _source_schema(self) -> dict[str, Any]:
        schema = dict(self._schema_of(pl.all()))
        # That leaves out the keys' names, under which the frame may hold something else.
        for name in self._key_schema:
            with suppress(pl.exceptions.ColumnNotFoundError):
                schema.update(self._schema_of(self._reference(name)))
        return schema


def _reusable(argument: Any) -> Any:
    """An eager group-by keeps its arguments as given, and an iterator can be read only once."""
    if isinstance(argument, tuple):
        return tuple(map(_reusable, argument))
    return list(argument) if isinstance(argument, Iterator) else argument


def _extended(
    query: Query, shape: PerRow, rows: pl.DataFrame | pl.LazyFrame, own: Mapping[str, Any]
) -> pl.DataFrame | pl.LazyFrame:
    """`rows` has the frame's `own` columns, and then the request's."""
    added = {name: dtype for name, dtype, _ in query.outputs}
    if shape.picks_rows:
        require_new_columns(query, own)

    def step(frame: pl.DataFrame) -> pl.DataFrame:
        columns = frame.to_dict()
        kept = {name: columns.pop(name) for name in own}
        found = shape.compute(Input(columns))
        if shape.picks_rows:
            kept, found = {name: values[found[0]] for name, values in kept.items()}, found[1:]
        return pl.DataFrame(kept | dict(zip(added, found, strict=True)))

    return as_step(rows, step, {**own, **added}) if isinstance(rows, pl.LazyFrame) else step(rows)
