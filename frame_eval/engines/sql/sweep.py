"""The sweep: aggregate by group and score, then take cumulative sums."""

from collections.abc import Collection, Sequence

from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.as_sql import SqlTranslator, edge
from frame_eval.engines.sql.cases import CaseCte
from frame_eval.engines.sql.nodes import Columns, Node
from frame_eval.engines.sql.table import CteBuilder, Table, joined
from frame_eval.formula.binary import Binary
from frame_eval.formula.columns import (
    LABEL,
    SCORE,
    THRESHOLD,
    WEIGHT,
    accumulate,
    keeps_weightless,
    summands,
)
from frame_eval.formula.scoring import mirrored
from frame_eval.formula.term import Term

RANGE = "score_range"
_RANGES_PER_LOGIT = 256


def range_of(score: Node) -> Node:
    """The number of the score's range, which is monotonic in the score.

    It needs no pass over the data. Probabilities are bucketed by their logit, which separates those
    near 0 or 1 and lies within (-750, 40). Other scores are bucketed by their logarithm.
    """
    one, rest = n.double(1), n.sub(n.double(1), score)
    above, below = (n.call("ln", n.call("least", x, n.double(1e300))) for x in (score, rest))
    tails = [
        (n.le(one, score), n.add(n.double(40), above)),
        (n.le(score, n.double(0)), n.sub(n.double(-750), below)),
    ]
    stretched = n.case_when(tails, n.call("ln", n.div(score, rest)))
    # A NaN has no range, and is left for the checks to report.
    return n.try_cast(n.mul(stretched, n.double(_RANGES_PER_LOGIT)), "int")


class SplitTable(Table):
    """A table with a `RANGE` column. No window over its rows spans more than one range."""

    def __init__(self, ctes: CteBuilder, name: str, keys: Sequence[str]) -> None:
        super().__init__(ctes, name, keys)
        # Maps each column of range totals to the CTE that it aggregates. None is this table.
        self._across: dict[str, str | None] = {}

    def over_group(self, op: str, value: Node) -> Node:
        return self.across(op, n.call(op, value))

    def running(self, op: str, value: Node, *, descending: bool, inclusive: bool = True) -> Node:
        in_range = self.within(op, value, descending=descending, inclusive=inclusive)
        others = self.across(op, n.call(op, value), descending=descending)
        if op == "sum":
            return n.add(n.or_zero(in_range), n.or_zero(others))
        return n.call("greatest", in_range, others)

    def within(self, op: str, value: Node, *, descending: bool, inclusive: bool = True) -> Node:
        """A running total that starts afresh in each range."""
        order, keys = n.ranked(n.column(self.order), descending=descending), [*self.keys, RANGE]
        window = n.window(n.call(op, value), keys, order, inclusive=inclusive)
        return self.define(f"{op}_in_range", window)

    def across(
        self, op: str, total: Node, *, descending: bool | None = None, source: str | None = None
    ) -> Node:
        """Merges `total`, an aggregate of each range, over all ranges or those before this one."""
        order = None if descending is None else n.ranked(n.column(RANGE), descending=descending)
        window = n.window(n.call(op, total), self.keys, order, inclusive=False)
        merged = self.define(f"{op}_of_ranges", window, needs_join=True)
        self._across[merged.name] = source
        return merged

    def _widened(self, values: Columns) -> Node:
        if self._across.keys().isdisjoint(values):
            return super()._widened(values)
        (source,) = {self._across[name] or self._name for name in values}
        keys = [*self.keys, RANGE]
        totals = n.select({**n.columns(keys), **values}, source, group_by=keys)
        return joined(self._name, self.ctes.add("ranges", totals), values, keys)


# For each sum at a score: its cumulative sums at or above the score, and below it.
_RUNNING = {"pos": ("tp", "fn"), "neg": ("fp", "tn")}


def sweep(cases: CaseCte, parts: Collection[Term]) -> str:
    """A CTE with a row for each score that holds any weight, and the columns among `parts`."""
    ctes, keys, translate = cases.ctes, cases.keys, cases.translator()
    sums, extra = _sums(cases, translate, parts), {}
    score, source = translate(SCORE), translate.table.flush()  # a summand may have added columns
    if cases.is_weighted and not keeps_weightless(parts):
        has_weight = n.is_distinct(translate(WEIGHT), n.double(0))
        source = ctes.filter("weighty", source, has_weight)
    if splits := ctes.dialect.splits_sweep:
        source = ctes.add("ranged", n.select({RANGE: range_of(score)}, source, star=True))
        extra[RANGE] = n.call("min", n.column(RANGE))
    ties = Table(ctes, source, keys).aggregate("ties", sums | extra, ["score"])

    table = (SplitTable if splits else Table)(ctes, ties, keys)
    if isinstance(table, SplitTable):
        # The offsets come from the cases, so that the ties are found only once.
        cells = _split_cells(table, source, sums, cases.is_weighted)
    else:
        cells = _cells(table, sums, cases.is_weighted)
    threshold = n.add(score, n.double(0))  # -0.0 becomes 0.0
    values = {"threshold": threshold, **n.columns(["score", *sums, *extra]), **cells}
    return table.select("sweep", values)


def over_sweep(cases: CaseCte, cte: str, parts: Collection[Term]) -> SqlTranslator:
    """A translator over the CTE that `sweep` returned."""
    kind = SplitTable if cases.ctes.dialect.splits_sweep else Table
    return SqlTranslator(kind(cases.ctes, cte, cases.keys), _columns(parts))


def sweep_at(
    cases: CaseCte, parts: Collection[Term], slots: str, thresholds: Sequence[float], is_lower: Node
) -> SqlTranslator:
    """The sweep at fixed, descending thresholds. It counts the cases between them, with no sort."""
    ctes, keys, translate = cases.ctes, cases.keys, cases.translator()

    def gap_among(cuts: Sequence[float]) -> Node:
        return n.leading_true([n.lt(translate(SCORE), edge(t, cases.is_float32)) for t in cuts])

    lowered = mirrored(thresholds)
    passed = n.when(is_lower, gap_among(lowered), gap_among(thresholds))
    # An unretrieved case lies below every threshold.
    passed = n.when(n.is_null(translate(SCORE)), n.integer(len(thresholds)), passed)
    gap = translate.table.column_for("gap", passed)
    sums = _sums(cases, translate, parts)
    counted = translate.table.aggregate("gaps", sums, [gap])
    rows = [
        {gap: n.integer(k), "threshold": n.double(t), "lowered": n.double(lowered[k])}
        for k, t in enumerate(thresholds)
    ]
    listed = ctes.add("thresholds", n.values_table(rows))

    gap_keys, zero, threshold = n.columns([*keys, gap]), n.double(0), n.column("threshold")
    observed = n.select({**gap_keys, "threshold": n.NULL, **n.columns(sums)}, counted)
    signed = n.when(is_lower, n.column("lowered"), threshold)
    empty = n.select(gap_keys | {"threshold": signed} | dict.fromkeys(sums, zero), slots)
    every_gap = ctes.add("every_gap", n.union_all([observed, n.joined(empty, listed)]))
    merged = {"threshold": n.call("max", n.column("threshold"))}
    merged |= {name: n.call("sum", n.column(name)) for name in sums}
    gaps = Table(ctes, every_gap, keys).aggregate("merged_gaps", merged, [gap])

    # The last gap holds the scores below every threshold. It is counted, then dropped.
    ranked = n.select({"score": n.sub(zero, n.column(gap))}, gaps, star=True)
    table = Table(ctes, ctes.add("ranked_gaps", ranked), keys)
    values = n.columns(["score", *merged]) | _cells(table, sums, cases.is_weighted)
    name = table.select("sweep", values, n.is_not_null(threshold))
    return SqlTranslator(Table(ctes, name, keys), _columns(parts))


def _suffixes(parts: Collection[Term]) -> dict[Term | None, str]:
    """The suffix of each summand's column names. The weight's columns have none."""
    return {None: "", **{summand: f"_{k}_sum" for k, summand in enumerate(summands(parts), 1)}}


def _columns(parts: Collection[Term]) -> dict[Term, Node]:
    suffixes = _suffixes(parts).items()
    names = {t: t.value.cell + suffix for summand, suffix in suffixes for t in accumulate(summand)}
    return {term: n.column(name) for term, name in {THRESHOLD: "threshold", **names}.items()}


def _sums(cases: CaseCte, translate: SqlTranslator, parts: Collection[Term]) -> dict[str, Node]:
    sums, binary = {}, Binary(cases.is_weighted)
    for summand, suffix in _suffixes(parts).items():
        for name, flag in (("pos", LABEL), ("neg", ~LABEL)):
            total = binary.total(flag) if summand is None else (summand * flag).sum()
            sums[name + suffix] = translate.aggregate(total)
    return sums


def _running(sum_name: str) -> list[str]:
    return [cell + sum_name[3:] for cell in _RUNNING[sum_name[:3]]]


def _cells(table: Table, sums: dict[str, Node], is_weighted: bool) -> dict[str, Node]:
    cells = {}
    for sum_name in sums:
        (above, below), weight = _running(sum_name), n.column(sum_name)
        cells[above] = table.running("sum", weight, descending=True)
        # All but counts are summed from the bottom, since subtracting would lose precision.
        if is_weighted or sum_name not in _RUNNING:
            lower = table.running("sum", weight, descending=False, inclusive=False)
            cells[below] = n.or_zero(lower)
        else:
            cells[below] = n.sub(table.over_group("sum", weight), cells[above])
    return cells


def _split_cells(
    table: SplitTable, ranged: str, sums: dict[str, Node], is_weighted: bool
) -> dict[str, Node]:
    def from_end(sum_name: str, *, descending: bool) -> Node:
        weight = n.column(sum_name)
        in_range = table.within("sum", weight, descending=descending, inclusive=descending)
        others = table.across("sum", sums[sum_name], descending=descending, source=ranged)
        return n.add(n.or_zero(others), n.or_zero(in_range))

    cells = {}
    for sum_name in sums:
        above, below = _running(sum_name)
        cells[above] = from_end(sum_name, descending=True)
        if is_weighted or sum_name not in _RUNNING:
            cells[below] = from_end(sum_name, descending=False)
        else:
            cells[below] = n.sub(table.across("sum", sums[sum_name], source=ranged), cells[above])
    return cells
