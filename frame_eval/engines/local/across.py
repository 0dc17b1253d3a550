"""Terms of the levels of `across`, and of their pairs, for one model at one level of grouping."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from frame_eval.engines.local.bootstrap import Bootstrap
from frame_eval.engines.local.cases.codes import compact, pair_codes
from frame_eval.engines.local.cases.levels import Split
from frame_eval.engines.local.cases.problems import Problems
from frame_eval.engines.local.sweep.groupings import Runs
from frame_eval.engines.local.sweep.summarise import of_units, on_rows, summarise
from frame_eval.errors import EvalError
from frame_eval.formula.as_numpy import Array, Calculator
from frame_eval.formula.levels import ARE_DISTINCT, LEVEL_NAME, operands
from frame_eval.formula.term import Rows, Term, walk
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
        self, split: Split, terms: Sequence[Term], per_class: bool, bootstrap: Bootstrap
    ) -> None:
        self._split, self._asked, self._per_class = split, terms, per_class
        self._terms = split.whole.examples.own(terms)
        self._bootstrap, problems = bootstrap, split.whole
        self._classes = problems.classes if per_class else 1
        part, member = np.divmod(np.arange(split.parts.groups * self._classes), self._classes)
        slot = split.group_of_part[part] * self._classes + member
        # Each row's place among the slots of the parts.
        self._place = np.argsort(slot, kind="stable")
        self.slot, self.level = slot[self._place], split.level_of_part[part][self._place]
        self.slots = problems.groups * self._classes
        self._runs = Runs.of(self.slot, self.slots)

    def per_level(self, is_reference: Array | None = None) -> dict[Term, Array]:
        """`is_reference` has a flag for each level. Without it, the reference is the rest."""
        terms, split = self._terms, self._split
        known = self._own()
        wanted, shared = operands(terms, "of_reference"), operands(terms, "with_reference")
        own_units = self._units(split.parts, shared)
        known |= {term: np.zeros(len(self.slot)) for term in (*wanted, *shared)}
        for reference, rows, slots, share in self._references(is_reference) if wanted else ():
            for term, values in self._values(reference, wanted, share).items():
                known[term][rows] = values[slots]
            if shared:
                link = pl.DataFrame({"row": rows, "slot": self._place[rows], "other": slots})
                both = link.join(own_units, on="slot").join(
                    self._units(reference, shared),
                    left_on=["other", "unit"],
                    right_on=["slot", "unit"],
                )
                _add_products(both, both["row"].to_numpy(), [known[term] for term in shared])
        calculate = Calculator(known, {Rows.LEVELS: self._runs})
        found = (np.broadcast_to(calculate(term), len(self.slot)) for term in terms)
        return dict(zip(self._asked, found, strict=True))

    def over_pairs(self, rank_of_name: Array) -> dict[Term, Array]:
        """The terms are aggregates over the pairs, and have a value for each slot."""
        terms, runs, rows = self._terms, self._runs, np.arange(len(self.slot))
        if np.square(runs.sizes).sum() > MAX_PAIRS:
            raise EvalError(TOO_MANY_PAIRS)
        partners, starts = runs.sizes[self.slot], runs.offsets[self.slot]
        sides = {"first": np.repeat(rows, partners), "second": _ranges(starts, partners)}
        own = {**self._own(), LEVEL_NAME: rank_of_name[self.level]}
        of_levels = Calculator(own, {Rows.LEVELS: runs})
        known = {ARE_DISTINCT: sides["first"] != sides["second"]}
        if shared := operands(terms, "with_second"):
            products = self._cluster_products(shared, partners.cumsum() - partners - starts)
            known |= dict(zip(shared, products, strict=True))
        pairs = Runs(np.append(0, np.square(runs.sizes).cumsum()))

        def on_pairs(term: Term) -> Array:
            """Each term has a calculator of its own, so that few arrays of pairs are held."""
            calculate = Calculator(known, {Rows.PAIRS: pairs})
            calculate.used_once = {t for t in walk([term], sides) if t.rows is Rows.PAIRS}
            for op, chosen in sides.items():
                for part, operand in operands([term], op).items():
                    values = of_levels.on_rows(operand, Rows.LEVELS)
                    calculate.known[part] = np.broadcast_to(values, len(rows))[chosen]
            return np.broadcast_to(calculate(term), runs.count)

        return dict(zip(self._asked, map(on_pairs, terms), strict=True))

    def _cluster_products(self, wanted: Mapping[Term, Term], first_pair: Array) -> Iterator[Array]:
        """For each pair of levels, the sum over their common clusters of a term's product.

        That is a sparse levels x clusters matrix times its transpose. The pair of the rows i and j
        is at `first_pair[i] + j`.
        """
        from scipy.sparse import csr_array

        place, unit, columns = of_units(self._split.parts, list(wanted.values()), self._per_class)
        row, width = np.argsort(self._place)[place], int(unit.max(initial=0)) + 1
        cluster, used = compact(pair_codes(self.slot[row], unit, width), self.slots * width)
        for values in columns:
            matrix = csr_array((values, (row, cluster)), (len(self.slot), len(used)))
            gram = (matrix @ matrix.T).tocoo()
            pairs = np.square(self._runs.sizes).sum()
            yield np.bincount(first_pair[gram.row] + gram.col, gram.data, pairs)

    def _own(self) -> dict[Term, Array]:
        terms = self._terms
        share = 0.5 if operands(terms, "of_reference") else 1
        found = self._values(self._split.parts, operands(terms, "of_level"), share)
        return {term: values[self._place] for term, values in found.items()}

    def _values(
        self, problems: Problems, wanted: Mapping[Term, Term], share: float
    ) -> dict[Term, Array]:
        terms, per_class = list(wanted.values()), self._per_class
        found = summarise(problems, terms, known=self._bootstrap.values(problems, terms, share))
        pairs = zip(wanted.items(), found, strict=True)
        return {name: on_rows(problems, per_class, term, v) for (name, term), v in pairs}

    def _units(self, problems: Problems, wanted: Mapping[Term, Term]) -> pl.DataFrame:
        if not wanted:
            return pl.DataFrame()
        slot, unit, values = of_units(problems, list(wanted.values()), self._per_class)
        columns = {"slot": slot.astype(np.int64), "unit": unit}
        return pl.DataFrame(columns | {str(k): v for k, v in enumerate(values)})

    def _references(
        self, is_reference: Array | None
    ) -> Iterator[tuple[Problems, Array, Array, float]]:
        """Problems, the rows whose reference they hold, their slots there, and a share of work."""
        split = self._split
        if is_reference is not None:
            chosen = is_reference[split.level_of_part]
            yield split.pooled(chosen), np.arange(len(self.slot)), self.slot, 0.5
            return
        part, group = split.parts.group, split.group_of_part
        parts, groups = Runs.of(part, len(group)), Runs.of(split.whole.group, split.whole.groups)
        sizes = groups.sizes[group] - parts.sizes
        if sizes.sum() > max(MAX_REST_ROWS, FEW_LEVELS * len(part)):
            raise EvalError(TOO_MANY_RESTS)
        order, row_of = np.argsort(part, kind="stable"), np.argsort(self._place)
        batch_of_part = sizes.cumsum() * split.whole.classes // _ROWS_AT_ONCE
        for batch in np.split(np.arange(len(group)), np.flatnonzero(np.diff(batch_of_part)) + 1):
            rows = _ranges(groups.offsets[group[batch]], sizes[batch])
            codes = np.repeat(np.arange(len(batch)), sizes[batch])
            # Step over the level's own rows.
            rows += (rows >= parts.offsets[batch][codes]) * parts.sizes[batch][codes]
            places = np.add.outer(batch * self._classes, np.arange(self._classes)).ravel()
            rests, share = (
                split.some(order[rows], codes, group[batch]),
                len(batch) / max(len(group), 1),
            )
            yield rests, row_of[places], np.arange(len(places)), share / 2


def _ranges(starts: Array, sizes: Array) -> Array:
    """Runs of whole numbers, end to end."""
    ranges: Array = np.arange(sizes.sum()) + np.repeat(starts - (sizes.cumsum() - sizes), sizes)
    return ranges


def _add_products(both: pl.DataFrame, places: Array, totals: Sequence[Array]) -> None:
    for k, total in enumerate(totals):
        products = (both[str(k)] * both[f"{k}_right"]).to_numpy()
        total += np.bincount(places, products, len(total))
