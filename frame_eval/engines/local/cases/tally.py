"""Streaming: sums that need no order are taken in Polars, before any row is held in memory."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from frame_eval.checks.needs import Needs
from frame_eval.checks.rules import RowRules
from frame_eval.engines.local.cases.audit import audit, finding
from frame_eval.engines.local.cases.examples import Examples
from frame_eval.engines.local.cases.values import Reader
from frame_eval.formula.as_polars import Translator
from frame_eval.formula.columns import GROUP_THRESHOLD
from frame_eval.formula.term import AGGREGATES, ONE, Rows, Term, outer_aggregates, walk
from frame_eval.reading.examples import example_columns, is_kept
from frame_eval.request.layout import Kind, Model
from frame_eval.request.request import Request

_ROW_COUNT = ONE.sum()
_NOT_STREAMED = AGGREGATES | {"bin_among", "bin_among_exact"}
_NEED_ROWS = ("per_unit", "per_value", "resampled")


@dataclass(frozen=True, eq=False)
class Tally:
    """A frame of sums with a row for each group and bin, which stands in for the cases.

    Models usually have columns of their own in it. Models with bins are stacked instead, and have
    rows of their own: side by side they would need a row for every combination of their bins.
    """

    request: Request
    needs: Needs
    aggregates: list[Term]
    bin_indexes: list[Term]

    @classmethod
    def of(cls, request: Request, needs: Needs, terms: Iterable[Term]) -> "Tally | None":
        """The tally that gives these terms, if one can."""
        parts = walk(terms)
        aggregates = [t for t in parts if t.op in AGGREGATES and t.args[0].rows is Rows.CASES]
        per_case = walk(arg for term in aggregates for arg in term.args)
        if (
            request.layout.kind is not Kind.BINARY
            or request.layout.is_soft
            or any(t.rows is Rows.SWEEP or t.op in _NEED_ROWS for t in parts)
            or any(t.op in _NOT_STREAMED or t is GROUP_THRESHOLD for t in per_case)
            or request.layout.scoring.is_mixed
            or request.counts_invalid
        ):
            return None
        indexes = dict.fromkeys(term.args[1] for term in aggregates if len(term.args) == 2)
        summed = [term for term in aggregates if term.args[0] not in indexes]
        return cls(request, needs, summed, list(indexes))

    def plan(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        keys = [key.id for key in (*self.request.keys.columns, *self.request.across.columns)]
        if self._is_stacked:
            rows, keys = self._stack(rows), [*keys, "model"]
        bins: dict[str, pl.Expr] = {}
        # A sum of flags wraps silently at 2^32 rows, where `pl.len` raises and names the way out.
        sums = {"rows": pl.len()}
        for m, model in dict(map(self._as_tallied, self.request.layout.models)).items():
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
            for i, term in enumerate(self.aggregates):
                sums[f"sum_{m}_{i}"] = _aggregate(term, translate, kept)
            for i, term in enumerate(self._rules(model)[1]):
                sums[f"finding_{m}_{i}"] = finding(term, read)
            if kept is not None:
                sums[f"dropped_{m}"] = (~kept).sum()
        keys += bins
        return rows.with_columns(**bins).group_by(keys).agg(**sums) if keys else rows.select(**sums)

    def examples(self, tallied: pl.DataFrame, model: Model) -> Examples:
        rows = None
        if self._is_stacked:
            is_own = tallied["model"] == self.request.layout.models.index(model)
            tallied, rows = tallied.filter(is_own), is_own.arg_true().to_numpy()
        m, model = self._as_tallied(model)
        rules, findings = self._rules(model)
        merged = [getattr(pl.col(f"finding_{m}_{i}"), t.op)() for i, t in enumerate(findings)]
        found = dict(zip(findings, tallied.select(merged).row(0) if merged else (), strict=True))
        negative = audit(rules.rules, lambda terms: [found[t] for t in terms], rules.negative_label)

        def array(name: str) -> np.typing.NDArray[np.float64]:
            return tallied[name].cast(pl.Float64).to_numpy()

        columns = {term: array(f"sum_{m}_{i}") for i, term in enumerate(self.aggregates)}
        for i, index in enumerate(self.bin_indexes):
            # Only rows that were dropped have no bin, and they add nothing to any.
            columns[index] = np.nan_to_num(array(f"bin_{m}_{i}")).clip(0, 2**20)
        layout, dropped = self.request.layout, None
        if self.request.drops_rows:
            dropped = Examples(layout, rows, {_ROW_COUNT: array(f"dropped_{m}")})
        return Examples(layout, rows, columns, dropped=dropped, negative_label=negative)

    @property
    def _is_stacked(self) -> bool:
        return bool(self.bin_indexes) and len(self.request.layout.models) > 1

    def _as_tallied(self, model: Model) -> tuple[int, Model]:
        """The number in the names of the model's sums, and the model as those sums read it.

        Stacked models of one dtype share a column of scores, and so share their columns of sums.
        """
        models, score = self.request.layout.models, model.columns[0]
        if not self._is_stacked:
            return models.index(model), model
        m = [other.columns[0].dtype for other in models].index(score.dtype)
        return m, replace(model, columns=(replace(score, id=f"stacked_{m}"),))

    def _stack(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Each row once for each model, with its score in the column for that dtype.

        `unpivot` gives a batch's rows one model after another. That matters, since Polars 1 holds
        on to the rows when more than a few thousand keys take turns.
        """
        models = self.request.layout.models
        shared = [model.columns[0] for model in dict(map(self._as_tallied, models)).values()]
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

    def _rules(self, model: Model) -> tuple[RowRules, list[Term]]:
        """The rules, and their findings, which are taken in the same pass as the sums."""
        rules = RowRules.of_input(self.request, model, self.needs)
        return rules, outer_aggregates(t for r in rules.rules for t in (r.is_broken, *r.shown))


def _aggregate(term: Term, translate: Translator, kept: pl.Expr | None) -> pl.Expr:
    operand = term.args[0]
    if operand is ONE:
        return pl.len() if kept is None else kept.sum()
    counts = operand.is_flag and term.op == "sum"
    values = translate(operand) if counts else translate.number(operand)
    aggregated: pl.Expr = getattr(values if kept is None else pl.when(kept).then(values), term.op)()
    return aggregated
