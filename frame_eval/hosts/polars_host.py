"""Polars frames and group-bys."""

from typing import Any

import polars as pl

from frame_eval.errors import EvalError, unknown
from frame_eval.hosts.host import ALREADY_GROUPED
from frame_eval.queries.query import Query
from frame_eval.queries.result import answer, answer_lazily
from frame_eval.request.source import Column, telling_values

_PREFIX = "__eval_"


class PolarsFrame:
    def __init__(self, frame: pl.DataFrame | pl.LazyFrame) -> None:
        self._frame = frame
        self._schema = frame.collect_schema()
        self._places = {name: place for place, name in enumerate(self._schema)}
        self._selected: dict[Column, pl.Expr] = {}
        self._named: dict[str, Column] = {}
        self._computed: list[tuple[pl.Expr, list[Column]]] = []

    def columns(self, reference: Any) -> list[Column]:
        if isinstance(reference, pl.Expr):
            return self._of_expression(reference)
        if isinstance(reference, pl.Series):
            return self._of_expression(pl.lit(reference))
        if not isinstance(reference, str) or reference not in self._places:
            raise unknown("column", reference, self._places)
        if reference not in self._named:
            expr = self._reference(reference)
            self._named[reference] = self._add(reference, expr, self._schema[reference])
        return [self._named[reference]]

    def keys(self, by: list[Any]) -> list[Column]:
        return [column for reference in by for column in self.columns(reference)]

    def fields(self, column: Column) -> dict[str, Column]:
        assert isinstance(column.dtype, pl.Struct)
        struct = self._selected[column].struct
        return {
            field.name: self._add(f"{column.name}.{field.name}", struct[place], field.dtype)
            for place, field in enumerate(column.dtype.fields)
        }

    def is_name(self, reference: Any) -> bool:
        return False

    def sample(self, column: Column) -> list[Any]:
        if isinstance(self._frame, pl.LazyFrame):
            return []
        return telling_values(self._frame.select(self._selected[column]).to_series())

    def run(self, query: Query) -> pl.DataFrame | pl.LazyFrame:
        rows = self._frame.select(self._expressions())
        return answer(query, rows) if isinstance(rows, pl.DataFrame) else answer_lazily(query, rows)

    def collect(self, result: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame:
        return result if isinstance(result, pl.DataFrame) else result.collect()

    def _reference(self, name: str) -> pl.Expr:
        # By position, since Polars reads a name such as "*" or "^x$" as a pattern.
        return pl.nth(self._places[name])

    def _expressions(self) -> list[pl.Expr]:
        return [expr.alias(column.id) for column, expr in self._selected.items()]

    def _add(self, name: str, expr: pl.Expr, dtype: Any) -> Column:
        column = Column(name, f"{_PREFIX}{len(self._selected)}", dtype)
        self._selected[column] = expr
        return column

    def _of_expression(self, expr: pl.Expr) -> list[Column]:
        for earlier, columns in self._computed:
            if earlier.meta.eq(expr):
                return columns
        try:
            schema = pl.LazyFrame(schema=self._schema).select(expr).collect_schema()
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
        self._key_schema = grouped.agg().collect_schema()
        if self._is_lazy:
            lists = grouped.agg(pl.all().name.prefix(_PREFIX)).collect_schema()
            listed: dict[str, Any] = {n: d for n, d in lists.items() if n not in self._key_schema}
            inner = {name.removeprefix(_PREFIX): dtype.inner for name, dtype in listed.items()}
            super().__init__(pl.LazyFrame(schema={**self._key_schema, **inner}))
        else:
            super().__init__(grouped.df)

    def keys(self, by: list[Any]) -> list[Column]:
        if by:
            raise EvalError(ALREADY_GROUPED)
        return [Column(name, f"key_{i}", d) for i, (name, d) in enumerate(self._key_schema.items())]

    def run(self, query: Query) -> pl.DataFrame | pl.LazyFrame:
        keys = query.request.keys.columns
        lists = self._grouped.agg(self._expressions())
        ids = [column.id for column in (*keys, *self._selected)]
        rows = lists.select(pl.nth(place).alias(name) for place, name in enumerate(ids))
        return answer_lazily(query, rows, True) if self._is_lazy else answer(query, rows, True)

    def _reference(self, name: str) -> pl.Expr:
        # The order of a lazy group-by's columns is unknown, so match the name as a pattern.
        is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
        return pl.col(f"^{pl.escape_regex(name)}$" if is_pattern else name)
