"""Streaming: sums that need no order are taken in Polars, before any row is held in memory."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from frame_eval.engines.local.cases.audit import Audit, is_complete
from frame_eval.engines.local.cases.examples import Examples, case_columns
from frame_eval.engines.local.cases.needs import Needs
from frame_eval.engines.local.cases.values import polars_precision_of
from frame_eval.formula.as_polars import Translator
from frame_eval.formula.columns import GROUP_THRESHOLD
from frame_eval.formula.term import AGGREGATES, ONE, Rows, Term, walk
from frame_eval.request.layout import Kind, Model
from frame_eval.request.request import Request

_ROW_COUNT = ONE.sum()


@dataclass(frozen=True, eq=False)
class Tally:
    """A frame with a row per group and bin, which stands in for the cases."""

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
            or any(term.rows is Rows.SWEEP for term in parts)
            or any(t.op in (*AGGREGATES, "bin_among") or t is GROUP_THRESHOLD for t in per_case)
        ):
            return None
        indexes = dict.fromkeys(term.args[1] for term in aggregates if len(term.args) == 2)
        summed = [term for term in aggregates if term.args[0] not in indexes]
        return cls(request, needs, summed, list(indexes))

    def plan(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        bins: dict[str, pl.Expr] = {}
        sums: dict[str, pl.Expr] = {}
        for m, model in enumerate(self.request.layout.models):
            columns = case_columns(self.request, model)
            kept = self._kept(model)
            translate = Translator(columns, polars_precision_of(model.columns[0]))
            for i, index in enumerate(self.bin_indexes):
                bins[f"bin_{m}_{i}"] = translate(index).cast(pl.Int32, strict=False)
            for i, term in enumerate(self.aggregates):
                sums[f"sum_{m}_{i}"] = _aggregate(term, translate, kept)
            for i, probe in enumerate(Audit(self.request, model, self.needs.ranges, kept).probes):
                sums[f"probe_{m}_{i}"] = probe.of(probe.values)
            if kept is not None:
                sums[f"dropped_{m}"] = (~kept).sum()
        keys = [*(key.id for key in self.request.keys.columns), *bins]
        return rows.with_columns(**bins).group_by(keys).agg(**sums) if keys else rows.select(**sums)

    def examples(self, tallied: pl.DataFrame, model: Model) -> Examples:
        m = self.request.layout.models.index(model)
        audit = Audit(self.request, model, self.needs.ranges)
        merged = [probe.of(pl.col(f"probe_{m}_{i}")) for i, probe in enumerate(audit.probes)]
        negative = audit.judge(tallied.select(merged).row(0) if merged else ())

        def array(name: str) -> np.typing.NDArray[np.float64]:
            return tallied[name].cast(pl.Float64).to_numpy()

        columns = {term: array(f"sum_{m}_{i}") for i, term in enumerate(self.aggregates)}
        for i, index in enumerate(self.bin_indexes):
            # Only rows that were dropped have no bin, and they add nothing to any.
            columns[index] = np.nan_to_num(array(f"bin_{m}_{i}")).clip(0, 2**20)
        drops = self.request.drops_missing
        dropped = Examples(None, {_ROW_COUNT: array(f"dropped_{m}")}) if drops else None
        return Examples(None, columns, dropped=dropped, negative_label=negative)

    def _kept(self, model: Model) -> pl.Expr | None:
        return is_complete(self.request, [model]) if self.request.drops_missing else None


def _aggregate(term: Term, translate: Translator, kept: pl.Expr | None) -> pl.Expr:
    operand = term.args[0]
    if operand is ONE:
        return pl.len() if kept is None else kept.sum()
    counts = operand.is_flag and term.op == "sum"
    values = translate(operand) if counts else translate.number(operand)
    aggregated: pl.Expr = getattr(values if kept is None else pl.when(kept).then(values), term.op)()
    return aggregated
