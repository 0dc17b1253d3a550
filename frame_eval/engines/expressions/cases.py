"""Each group's rows as a checked list of cases: the one place where an expression calls Python.

An expression is built before any dtype is known, so its columns are read and judged here. Polars
passes many groups at a time.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from frame_eval.checks.needs import Needs, ScoreRange
from frame_eval.checks.rules import RowRules
from frame_eval.engines.local.cases.audit import audit_rows
from frame_eval.engines.local.cases.values import Reader, precision_of
from frame_eval.engines.local.fork import claim_threads
from frame_eval.errors import EvalError
from frame_eval.formula.classes import View
from frame_eval.formula.term import Rows, Term, column, substitute
from frame_eval.reading import inputs
from frame_eval.reading.examples import example_columns, is_absent, is_kept, is_positive
from frame_eval.reading.views import Recipe, recipes
from frame_eval.request.request import Request
from frame_eval.request.source import Column, telling_values

# The width in bits of the float type that the scores came in.
SCORE_BITS = column("score_bits", Rows.CASES)
_DTYPES = {"label": pl.Boolean, "score_bits": pl.UInt8}
_GROUP = "group"


def checked_cases(
    arguments: Mapping[str, pl.Expr],
    options: Mapping[str, Any],
    wrappers: Mapping[str, Callable[[Any], Any]],
    ranges: Sequence[ScoreRange],
    columns: Sequence[Term],
) -> pl.Expr:
    """A list of structs of these columns. `arguments` are by name, the score first."""
    names = {
        key: expr.meta.output_name(raise_if_undetermined=False) for key, expr in arguments.items()
    }
    make = _CaseMaker(names, options, wrappers, ranges, columns)
    lists = [expr.implode() for expr in arguments.values()]
    return pl.map_batches(lists, make, make.dtype, is_elementwise=True)


@dataclass(frozen=True, eq=False)
class _CaseMaker:
    # None where a selector leaves the name open.
    names: Mapping[str, str | None]
    options: Mapping[str, Any]
    # What the user wrapped an argument in, such as `fe.counts`.
    wrappers: Mapping[str, Callable[[Any], Any]]
    ranges: Sequence[ScoreRange]
    columns: Sequence[Term]

    @property
    def dtype(self) -> pl.List:
        return pl.List(pl.Struct({c.value: _DTYPES.get(c.value, pl.Float64) for c in self.columns}))

    def __call__(self, lists: Sequence[pl.Series]) -> pl.Series:
        claim_threads()
        batch = _Batch(dict(zip(self.names, lists, strict=True)), self.names)
        options = {**self.options, **batch.given}
        options |= {name: wrap(options[name]) for name, wrap in self.wrappers.items()}
        request = Request.parse(batch, options.pop("label", None), options.pop("score"), options)
        model = request.layout.models[0]
        read = Reader()
        if (absent := is_absent(request)) is not None:
            batch.keep(read(~absent))
        if (kept := is_kept(request, [model])) is not None:
            batch.keep(read(kept))
        _judge(RowRules(request, model, Needs(tuple(self.ranges)), None), batch, request)
        columns = example_columns(request, model)
        first, *others = recipes(View.OWN, request.layout, columns)
        values = _follow(first, columns, read)
        if others:  # each row is written out once for each of its cases
            turn = batch.repeat(len(others) + 1)
        for k, recipe in enumerate(others, 1):
            own = _follow(recipe, columns, read)
            values = {t: pl.when(turn == k).then(own[t]).otherwise(v) for t, v in values.items()}
        values[SCORE_BITS] = pl.lit(np.finfo(precision_of(model.columns[0])).bits, pl.UInt8)
        cases = pl.struct(values[term].alias(term.value) for term in self.columns)
        return batch.in_lists(cases, self.dtype).alias(lists[0].name)


def _follow(recipe: Recipe, columns: Mapping[Term, Term], read: Reader) -> dict[Term, pl.Expr]:
    """The columns of a recipe's case, from the user's."""
    terms = {**columns, **{name: substitute(t, columns) for name, t in recipe.columns.items()}}
    return {name: read(term) if name.is_flag else read.number(term) for name, term in terms.items()}


class _Batch:
    """Several groups' rows, end to end. As a `Source`, its columns are their own references."""

    def __init__(self, lists: Mapping[str, pl.Series], names: Mapping[str, str | None]) -> None:
        self.sizes = lists["score"].list.len().fill_null(0).to_numpy()
        self.rows = pl.DataFrame({key: self._flat(key, values) for key, values in lists.items()})
        self.given = {
            key: Column(names[key] or lists[key].name, key, dtype)
            for key, dtype in self.rows.schema.items()
        }
        for key, given in self.given.items():
            if given.dtype.is_nested():
                raise EvalError(
                    f"The {key} column {given.name!r} holds {given.dtype}, and an expression takes"
                    " one value a row. For several classes, use the frame's .eval."
                )

    def columns(self, reference: Any) -> list[Column]:
        return [reference]

    def keys(self, by: list[Any]) -> list[Column]:
        return []

    def levels(self, across: list[Any]) -> list[Column]:
        return []

    def fields(self, column: Column) -> dict[str, Column]:
        return {}

    def is_name(self, reference: Any) -> bool:
        return False

    def sample(self, column: Column) -> list[Any]:
        return telling_values(self.rows[column.id])

    def group(self) -> pl.Series:
        numbers = np.repeat(np.arange(len(self.sizes), dtype=np.uint32), self.sizes)
        return pl.Series(_GROUP, numbers).set_sorted()

    def keep(self, condition: pl.Expr) -> None:
        kept = self.rows.select(condition).to_series()
        self.sizes = np.bincount(self.group().filter(kept), minlength=len(self.sizes))
        self.rows = self.rows.filter(kept)

    def repeat(self, times: int) -> pl.Expr:
        """Repeats each row. Returns which of its copies a row then is."""
        self.sizes = self.sizes * times
        self.rows = self.rows[np.repeat(np.arange(self.rows.height), times)]
        return pl.int_range(pl.len()) % times

    def in_lists(self, values: pl.Expr, dtype: pl.List) -> pl.Series:
        flat = self.rows.select(self.group(), values=values)
        lists = flat.group_by(_GROUP, maintain_order=True).agg("values")["values"]
        if (filled := self.sizes > 0).all():
            return lists
        empty = pl.Series([[]], dtype=dtype)
        return pl.concat([empty, lists]).gather(np.where(filled, filled.cumsum(), 0))

    def _flat(self, argument: str, lists: pl.Series) -> pl.Series:
        values = lists.explode(empty_as_null=False, keep_nulls=False)
        sizes = lists.list.len().fill_null(0).to_numpy()
        if np.array_equal(sizes, self.sizes):
            return values
        if argument != "label" and (sizes == 1).all():  # a literal, or an aggregate of the group
            return values.gather(self.group().clip(upper_bound=len(values) - 1))
        raise EvalError(
            f"The score and the {argument} have different numbers of rows. Give both the same"
            " .filter(...)."
        )


def _judge(rules: RowRules, batch: _Batch, request: Request) -> None:
    """Groups may differ in their negative label, so those that share one are judged together."""
    try:
        audit_rows(rules, batch.rows, Reader())
    except EvalError:
        if not request.layout.two_valued():
            raise
        label = request.layout.labels[0]
        others = Reader()(inputs.label(label).filter(~is_positive(label, request.pos_label)))
        if batch.rows.select(others.drop_nulls().n_unique()).item() < 2:
            raise
    else:
        return
    rows = batch.rows.with_columns(batch.group())
    for _, alike in rows.group_by(negative=others.min().over(_GROUP), maintain_order=True):
        audit_rows(rules, alike, Reader())
