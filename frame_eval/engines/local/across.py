"""Terms of the levels of `across`, and of their pairs, for one model in one grouping set."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from frame_eval.engines.local.batch import Segments, concatenated_ranges
from frame_eval.engines.local.bootstrap import Bootstrap
from frame_eval.engines.local.codes import compact, pair_codes
from frame_eval.engines.local.evaluate import aligned, tabulate_clusters
from frame_eval.engines.local.problems import Problems
from frame_eval.engines.local.program import LevelPlan, Operands
from frame_eval.engines.local.read.levels import Split
from frame_eval.errors import EvalError
from frame_eval.formula.levels import ARE_DISTINCT, IS_REFERENCE, LEVEL_NAME
from frame_eval.formula.operations import Array
from frame_eval.formula.steps import DEFAULT_INPUTS, Values
from frame_eval.formula.term import Rows, Term
from frame_eval.queries.shapes import (
    FEW_LEVELS,
    MAX_PAIRS,
    MAX_REST_ROWS,
    TOO_MANY_PAIRS,
    TOO_MANY_RESTS,
)

# The rests of several levels are computed together, up to about this many rows.
_ROWS_AT_ONCE = 2**21


class LevelTable:
    """A row for each slot and level, in that order. With an average, a slot is a group."""

    def __init__(
        self, plan: LevelPlan, split: Split, bootstrap: Bootstrap, share: float = 1
    ) -> None:
        """`share` is the part of a step of the bootstrap's progress bar that this table takes."""
        self._plan, self._split, self._bootstrap, self._share = plan, split, bootstrap, share
        self._classes = split.whole.classes if plan.by_class else 1
        part, member = np.divmod(np.arange(split.parts.groups * self._classes), self._classes)
        slot = split.group_of_part[part] * self._classes + member
        # Each row's place among the slots of the parts.
        self._place = np.argsort(slot, kind="stable")
        self.slot, self.level = slot[self._place], split.level_of_part[part][self._place]
        self.slots = split.whole.groups * self._classes
        self._levels = Segments.of(self.slot, self.slots)

    def per_level(self, is_reference: Array | None = None, *, limited: bool = True) -> list[Array]:
        """`is_reference` has a flag for each level. Without it, the reference is the rest.

        If `limited`, reading the rows of too many rests is refused.
        """
        plan, values, size = self._plan, self._own_values(), len(self.slot)
        values[IS_REFERENCE] = (
            np.ones(size, bool) if is_reference is None else is_reference[self.level]
        )
        values |= {term: np.zeros(size) for term in (*plan.reference.terms, *plan.products)}
        own_clusters = self._clusters(self._split.parts) if plan.products else pl.DataFrame()

        def add_products(op: str, both: pl.DataFrame) -> None:
            for k, term in enumerate(plan.products):
                if term.op == op:
                    products = (both[str(k)] * both[f"{k}_right"]).fill_nan(0).to_numpy()
                    values[term] += np.bincount(both["row"].to_numpy(), products, size)

        if any(term.op == "with_levels" for term in plan.products):
            add_products("with_levels", self._beside_others(own_clusters, values[IS_REFERENCE]))
        for reference, rows, slots, share in (
            self._references(is_reference, limited) if plan.reference.terms else ()
        ):
            for term, column in self._evaluate(plan.reference, reference, share).items():
                values[term][rows] = column[slots]
            if any(term.op == "with_reference" for term in plan.products):
                link = pl.DataFrame({"row": rows, "slot": self._place[rows], "other": slots})
                both = link.join(own_clusters, on="slot").join(
                    self._clusters(reference), left_on=["other", "unit"], right_on=["slot", "unit"]
                )
                add_products("with_reference", both)
        return [np.broadcast_to(column, size) for column in plan.finish.run(values)]

    def _beside_others(self, clusters: pl.DataFrame, is_reference: Array) -> pl.DataFrame:
        """Each level's clusters, with the cluster's totals over the other reference levels."""
        row = np.argsort(self._place)[clusters["slot"].to_numpy()]
        clusters = clusters.with_columns(row=row, slot=self.slot[row], counts=is_reference[row])
        own = pl.col(map(str, range(len(self._plan.products)))).fill_nan(0) * pl.col("counts")
        return clusters.with_columns((own.sum().over("slot", "unit") - own).name.suffix("_right"))

    def over_pairs(self, rank_of_name: Array) -> list[Array]:
        """The terms are aggregates over the pairs, and have a value for each slot."""
        levels = self._levels
        pairs = Segments.of_sizes(np.square(levels.sizes))
        if pairs.rows > MAX_PAIRS:
            raise EvalError(TOO_MANY_PAIRS)
        partners, starts = levels.sizes[self.slot], levels.offsets[self.slot]
        first, second = (
            np.arange(levels.rows).repeat(partners),
            concatenated_ranges(starts, partners),
        )
        values = self._own_values() | {"first": first, "second": second, Rows.PAIRS: pairs}
        values |= {LEVEL_NAME: rank_of_name[self.level], ARE_DISTINCT: first != second}
        if self._plan.products:
            products = self._cluster_products(partners.cumsum() - partners - starts, pairs.rows)
            values.update(zip(self._plan.products, products, strict=True))
        return [np.broadcast_to(column, self.slots) for column in self._plan.finish.run(values)]

    def _cluster_products(self, first_pair: Array, pairs: int) -> Iterator[Array]:
        """For each pair of levels, the sum over their common clusters of a term's product.

        That is a sparse levels x clusters matrix times its transpose. The pair of the rows i and j
        is at `first_pair[i] + j`.
        """
        from scipy.sparse import csr_array

        place, unit, *columns = map(pl.Series.to_numpy, self._clusters(self._split.parts))
        row, width = np.argsort(self._place)[place], int(unit.max(initial=0)) + 1
        cluster, used = compact(pair_codes(self.slot[row], unit, width), self.slots * width)
        for values in columns:
            matrix = csr_array((values, (row, cluster)), (len(self.slot), len(used)))
            gram = (matrix @ matrix.T).tocoo()
            yield np.bincount(first_pair[gram.row] + gram.col, gram.data, pairs)

    def _own_values(self) -> Values:
        share = 0.5 if self._plan.reference.terms else 1
        own = self._evaluate(self._plan.own, self._split.parts, share)
        in_order = {term: column[self._place] for term, column in own.items()}
        return {**DEFAULT_INPUTS, **in_order, Rows.LEVELS: self._levels}

    def _evaluate(self, operands: Operands, problems: Problems, share: float) -> dict[Term, Array]:
        pairs = zip(
            operands.terms,
            self._bootstrap.evaluate(operands.plan, problems, share * self._share),
            strict=True,
        )
        return {term: aligned(problems, self._plan.by_class, term.args[0], v) for term, v in pairs}

    def _clusters(self, problems: Problems) -> pl.DataFrame:
        assert self._plan.clusters is not None
        slot, unit, *columns = tabulate_clusters(self._plan.clusters, problems)
        named = {str(k): column for k, column in enumerate(columns)}
        return pl.DataFrame({"slot": slot.astype(np.int64), "unit": unit, **named})

    def _references(
        self, is_reference: Array | None, limited: bool
    ) -> Iterator[tuple[Problems, Array, Array, float]]:
        """Problems, the rows whose reference they hold, their slots there, and a share of work."""
        split = self._split
        if is_reference is not None:
            chosen = is_reference[split.level_of_part]
            yield split.pooled(chosen), np.arange(len(self.slot)), self.slot, 0.5
            return
        part, group = split.parts.group, split.group_of_part
        parts, groups = (
            Segments.of(part, len(group)),
            Segments.of(split.whole.group, split.whole.groups),
        )
        sizes = groups.sizes[group] - parts.sizes
        if limited and sizes.sum() > max(MAX_REST_ROWS, FEW_LEVELS * len(part)):
            raise EvalError(TOO_MANY_RESTS)
        order, row_of = np.argsort(part, kind="stable"), np.argsort(self._place)
        batch_of_part = sizes.cumsum() * split.whole.classes // _ROWS_AT_ONCE
        for batch in np.split(np.arange(len(group)), np.flatnonzero(np.diff(batch_of_part)) + 1):
            rows = concatenated_ranges(groups.offsets[group[batch]], sizes[batch])
            codes = np.repeat(np.arange(len(batch)), sizes[batch])
            # Step over the level's own rows.
            rows += (rows >= parts.offsets[batch][codes]) * parts.sizes[batch][codes]
            places = np.add.outer(batch * self._classes, np.arange(self._classes)).ravel()
            rests, share = (
                split.some(order[rows], codes, group[batch]),
                len(batch) / max(len(group), 1),
            )
            yield rests, row_of[places], np.arange(len(places)), share / 2
