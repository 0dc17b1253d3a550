"""Streaming: sums that need no order are taken in Polars, before any row is held in memory."""

from dataclasses import replace

import numpy as np
import polars as pl

from frame_eval.checks.rules import RowRules
from frame_eval.engines.local.program import ExampleSchema
from frame_eval.engines.local.read.columns import Input, Reader, statistic
from frame_eval.engines.local.read.examples import Examples
from frame_eval.engines.local.read.validate import Checks
from frame_eval.errors import EvalError
from frame_eval.formula.as_polars import Translator
from frame_eval.formula.columns import GROUP_THRESHOLD, SCORE
from frame_eval.formula.operations import AGGREGATES, CROSSINGS
from frame_eval.formula.steps import DEFAULT_INPUTS, Graph
from frame_eval.formula.term import ONE, Rows, Term, column, outer_aggregates, walk
from frame_eval.queries.query import Query, local_needs
from frame_eval.queries.shapes import PerScore
from frame_eval.reading.examples import example_columns, is_kept
from frame_eval.request.layout import Kind, Model
from frame_eval.request.threshold import PerModel

MAX_STREAMED_ROWS = 2**32
_ROWS = pl.col("one").sum()


class PartialAggregates:
    """A frame of sums with a row for each group and bin, which stands in for the cases.

    Models usually have columns of their own in it. Models with bins are stacked instead, and have
    rows of their own: side by side they would need a row for every combination of their bins.
    """

    def __init__(self, query: Query, aggregates: list[Term]) -> None:
        self.request, self.requirements = query.request, query.requirements
        self.rounded = query.shape.rounded if isinstance(query.shape, PerScore) else None
        indexes = dict.fromkeys(term.args[1] for term in aggregates if len(term.args) == 2)
        self.bin_indexes = list(indexes)
        self.aggregates = [term for term in aggregates if term.args[0] not in indexes]
        terms = [*self.aggregates, *self.bin_indexes]
        self.partials = {term: column(f"partial_{k}", Rows.CASES) for k, term in enumerate(terms)}

    @classmethod
    def of(cls, query: Query) -> "PartialAggregates | None":
        """None if the query needs more of the rows than such sums."""
        request, layout, parts = query.request, query.request.layout, walk(query.every_term)
        aggregates = [t for t in parts if t.op in AGGREGATES and t.args[0].rows is Rows.CASES]
        per_case = walk(arg for term in aggregates for arg in term.args)
        if (
            layout.kind is not Kind.BINARY
            or layout.is_soft
            or layout.scoring.is_mixed
            or query.baseline is not None
            # Models with bins are stacked, and would then share one threshold.
            or (isinstance(request.threshold, PerModel) and any(t.args[1:] for t in aggregates))
            or request.has_counts
            or request.counts_invalid
            or request.cluster is not None
            or any(local_needs(query))
            or any(term.rows is Rows.SWEEP for term in parts)
            or any(term.op in CROSSINGS and not term.operation.streams for term in parts)
            or any(t is GROUP_THRESHOLD or not t.operation.streams for t in per_case)
        ):
            return None
        return cls(query, aggregates)

    def plan(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        keys = [key.id for key in (*self.request.keys.columns, *self.request.across.columns)]
        if self.is_stacked:
            rows, keys = self._stack(rows), [*keys, "model"]
        bins: dict[str, pl.Expr] = {}
        # Polars counts in 32 bits: past that a sum of flags wraps, and `pl.len` may panic.
        rows, sums = rows.with_columns(one=pl.lit(1, pl.UInt64)), {"rows": _ROWS}
        for m, model in dict(map(self.as_aggregated, self.request.layout.models)).items():
            read, dtype = Reader(), model.columns[0].dtype
            columns = {
                name: read(term) if name.is_flag else read.number(term)
                for name, term in example_columns(self.request, model).items()
            }
            condition = is_kept(self.request, [model])
            kept = None if condition is None else read(condition)
            translate = Translator(columns, dtype if dtype.is_float() else pl.Float64())
            for i, index in enumerate(self.bin_indexes):
                bins[f"bin_{m}_{i}"] = translate(index).cast(pl.Int32, strict=False)
            if self.rounded is not None:
                bins[f"score_{m}"] = _in_numpy(self.rounded, columns[SCORE])
            for i, term in enumerate(self.aggregates):
                sums[f"sum_{m}_{i}"] = _aggregate(term, translate, kept)
            for i, term in enumerate(self.rules(model)[1]):
                sums[f"statistic_{m}_{i}"] = statistic(term, read)
            if kept is not None:
                sums[f"dropped_{m}"] = (~kept).sum()
        keys += bins
        return rows.with_columns(**bins).group_by(keys).agg(**sums) if keys else rows.select(**sums)

    @property
    def is_stacked(self) -> bool:
        has_bins = bool(self.bin_indexes) or self.rounded is not None
        return has_bins and len(self.request.layout.models) > 1

    def as_aggregated(self, model: Model) -> tuple[int, Model]:
        """The number in the names of the model's sums, and the model as those sums read it.

        Stacked models of one dtype share a column of scores, and so share their columns of sums.
        """
        models, score = self.request.layout.models, model.columns[0]
        if not self.is_stacked:
            return models.index(model), model
        m = [other.columns[0].dtype for other in models].index(score.dtype)
        return m, replace(model, columns=(replace(score, id=f"stacked_{m}"),))

    def _stack(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Each row once for each model, with its score in the column for that dtype.

        `unpivot` gives a batch's rows one model after another. That matters, since Polars 1 holds
        on to the rows when more than a few thousand keys take turns.
        """
        models = self.request.layout.models
        shared = [model.columns[0] for model in dict(map(self.as_aggregated, models)).values()]
        entries = {}
        for m, model in enumerate(models):
            own = model.columns[0]
            scores = [
                (own.expr if c.dtype == own.dtype else pl.lit(None, c.dtype)).alias(c.id)
                for c in shared
            ]
            entries[own.id] = pl.struct(scores, model=pl.lit(m, pl.UInt32))
        others = pl.selectors.exclude(list(entries))
        return rows.with_columns(**entries).unpivot(list(entries), index=others).unnest("value")

    def rules(self, model: Model) -> tuple[RowRules, list[Term]]:
        """The rules, and their statistics, which are taken in the same pass as the sums."""
        rules = RowRules.of_input(self.request, model, self.requirements)
        return rules, outer_aggregates(t for r in rules.rules for t in (r.is_broken, *r.shown))


class PartialReader:
    """Reads one model's partial aggregates as its examples."""

    def __init__(self, partial: PartialAggregates, model: Model) -> None:
        self._partial, layout = partial, partial.request.layout
        self._position = layout.models.index(model)
        self._number, aggregated = partial.as_aggregated(model)
        rules, self._statistics = partial.rules(aggregated)
        self._checks, self._negative_label = Checks(rules.rules), rules.negative_label
        own, columns = layout.of_model(model), frozenset(partial.partials.values())
        self.schemas = [ExampleSchema(own, columns, [np.float64], partials=partial.partials)]

    def read(self, rows: Input, classes: pl.Series) -> list[Examples]:
        partial, m, sums, positions = self._partial, self._number, rows.frame(), None
        if (sums["rows"] >= MAX_STREAMED_ROWS).any():
            raise EvalError(
                "A group has 2^32 rows or more, which is past what Polars counts. Split it with"
                " by=, use DuckDB or Spark, or summarize each batch and concatenate the results."
            )
        if partial.is_stacked:
            is_own = sums["model"] == self._position
            sums, positions = sums.filter(is_own), is_own.arg_true().to_numpy()
        merged = [
            getattr(pl.col(f"statistic_{m}_{i}"), t.op)() for i, t in enumerate(self._statistics)
        ]
        statistics = dict(
            zip(self._statistics, sums.select(merged).row(0) if merged else (), strict=True)
        )
        values = self._checks.validate(statistics, lambda terms: [statistics[t] for t in terms])

        def array(name: str) -> np.typing.NDArray[np.float64]:
            return sums[name].cast(pl.Float64).to_numpy()

        arrays = [array(f"sum_{m}_{i}") for i in range(len(partial.aggregates))]
        # Only rows that were dropped have no bin, and they add nothing to any.
        bins = (array(f"bin_{m}_{i}") for i in range(len(partial.bin_indexes)))
        arrays += [np.nan_to_num(index).clip(0, 2**20) for index in bins]
        columns, dropped = dict(zip(partial.partials.values(), arrays, strict=True)), None
        if partial.request.drops_rows and ONE.sum() in partial.partials:
            counts = {partial.partials[ONE.sum()]: array(f"dropped_{m}")}
            dropped = Examples(self.schemas[0], positions, counts, classes)
        negative = None if self._negative_label is None else values[self._negative_label]
        return [Examples(self.schemas[0], positions, columns, classes, dropped, negative)]


def _aggregate(term: Term, translate: Translator, kept: pl.Expr | None) -> pl.Expr:
    operand = term.args[0]
    if operand is ONE:
        return _ROWS if kept is None else kept.sum()
    counts = operand.is_flag and term.op == "sum"
    values = translate(operand) if counts else translate.number(operand)
    aggregated: pl.Expr = getattr(values if kept is None else pl.when(kept).then(values), term.op)()
    return aggregated


def _in_numpy(term: Term, score: pl.Expr) -> pl.Expr:
    """A term of the score, batch by batch. Polars has no streaming search among edges."""
    block = Graph().compile([term])

    def run(batch: pl.Series) -> pl.Series:
        return pl.Series(block.run({**DEFAULT_INPUTS, SCORE: batch.to_numpy()})[0])

    return score.map_batches(run, pl.Float64, is_elementwise=True)
