"""What all queries share: their schema, and the walk over models and levels."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from frame_eval.engines.local.cases.data import Data, Level
from frame_eval.engines.local.cases.needs import Needs
from frame_eval.engines.local.cases.problems import Problems
from frame_eval.errors import EvalError
from frame_eval.formula.as_numpy import Array
from frame_eval.formula.term import Term
from frame_eval.request.layout import Kind
from frame_eval.request.request import Request

# Each row's slot (its group, where classes are averaged), and the query's own columns.
Table = tuple[Array, Mapping[str, Array | pl.Series]]


@dataclass(frozen=True, eq=False)
class Found:
    """One model's table at one level of grouping."""

    model: int
    level: Level
    group: Array
    class_index: Array | None
    columns: Mapping[str, Array | pl.Series]


class Query(ABC):
    # What the user called, for an engine that must refuse it.
    method = "this method"
    # Whether a class gets its rows even in a group that has no case of it.
    every_class = True

    def __init__(
        self,
        request: Request,
        columns: Sequence[tuple[str, Any]],
        needs: Needs,
        *,
        per_class: bool = True,
        streamable: Sequence[Term] | None = None,
    ) -> None:
        self.request, self.needs, self.per_class = request, needs, per_class
        self.declare(columns, streamable)

    def declare(
        self, columns: Sequence[tuple[str, Any]], streamable: Sequence[Term] | None
    ) -> None:
        """Set the query's own columns. `streamable` is its terms, if it needs nothing else."""
        request = self.request
        self.columns: dict[str, pl.DataType] = dict(columns)
        self.streamable = streamable
        layout, keys = request.layout, request.keys
        leading: list[tuple[str, Any]] = [(key.name, key.dtype) for key in keys.columns]
        leading += [("grouping_id", pl.Int64)] * keys.has_subtotals
        leading += [("model", pl.String)] * layout.names_models
        leading += [("class_label", layout.class_dtype)] * self.has_class_label
        self.schema: dict[str, pl.DataType] = {}
        for name, dtype in (*leading, *columns):
            if name in self.schema:
                raise EvalError(
                    f"The result would have two columns named {name!r}. Rename the key, or give"
                    " the metric another name with a mapping in metrics=."
                )
            self.schema[name] = dtype

    @property
    def has_class_label(self) -> bool:
        return self.per_class and self.request.layout.kind is not Kind.BINARY

    @property
    def tables(self) -> int:
        return len(self.request.layout.models) * len(self.request.keys.levels)

    @abstractmethod
    def find(self, data: Data) -> Iterator[Found]:
        """The tables, model by model and then level by level."""

    def each_problem(self, data: Data) -> Iterator[tuple[int, Level, Problems]]:
        for model in range(len(self.request.layout.models)):
            (examples,) = data.examples(model)
            for level in data.levels():
                yield model, level, data.problems(examples, model, level, self.every_class)

    def place(self, model: int, level: Level, problems: Problems, table: Table) -> Found:
        rows, columns = table
        if not self.has_class_label:
            return Found(model, level, rows, None, columns)
        group, member = problems.group_of_slot[rows], problems.class_of_slot[rows]
        return Found(model, level, group, member, columns)

    def finish(self, result: dict[str, pl.Series]) -> dict[str, pl.Series]:
        """A last step over the whole result."""
        return result


class TableQuery(Query):
    """A query that answers for each model and level on its own."""

    @abstractmethod
    def table(self, problems: Problems, data: Data) -> Table:
        """The rows for one model at one level. Those of one slot come in their final order."""

    def find(self, data: Data) -> Iterator[Found]:
        for model, level, problems in self.each_problem(data):
            yield self.place(model, level, problems, self.table(problems, data))


def require_per_class(method: str, options: Mapping[str, Any]) -> None:
    if options.get("average", "auto") not in ("auto", None):
        raise EvalError(f"{method} has rows for each class, and takes no average. Leave it out.")


def cell_dtype(request: Request) -> type[pl.DataType]:
    return pl.Int64 if request.counts_rows else pl.Float64
