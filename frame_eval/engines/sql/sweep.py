"""The sweep: aggregate by group and score, then keep running sums."""

from collections.abc import Sequence

from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.as_sql import Translator, edge
from frame_eval.engines.sql.cases import Cases
from frame_eval.engines.sql.nodes import Node
from frame_eval.engines.sql.ranges import RANGE, SplitTable, range_of
from frame_eval.engines.sql.table import Table
from frame_eval.formula.binary import Binary
from frame_eval.formula.columns import FN, FP, LABEL, NEG, POS, SCORE, THRESHOLD, TN, TP, WEIGHT
from frame_eval.formula.term import Rows, Term, column

# How many cases have the score, whatever their weights.
CASE_COUNT = column("case_count", Rows.SWEEP)

_COLUMNS = {t: n.column(t.value) for t in (THRESHOLD, POS, NEG, TP, FP, FN, TN)}
# For each class: its weight at a score, at or above it, and below it.
_CLASSES = ("pos", "tp", "fn"), ("neg", "fp", "tn")


def sweep(cases: Cases, *, counts_cases: bool = False) -> Translator:
    """A row for each distinct score that holds any weight.

    With `counts_cases` it has `CASE_COUNT`, and the scores of no weight too, at a null threshold.
    """
    script, keys, translate = cases.script, cases.keys, cases.translator()
    score, source = translate(SCORE), cases.name
    if cases.is_weighted and not counts_cases:
        has_weight = n.differ(translate(WEIGHT), n.double(0))
        source = script.step("weighty", n.select({}, source, star=True, where=has_weight))
    weights = _class_weights(cases, translate)
    extra = {"case_count": n.count()} if counts_cases else {}
    splits = script.dialect.splits_sweep
    extra |= {RANGE: range_of(score)} if splits else {}
    ties = Table(script, source, keys).aggregate("ties", weights | extra, ["score"])

    table = Table(script, ties, keys)
    if splits:
        # The offsets come from the cases, so that the ties are found only once.
        ranged = script.step("ranged", n.select({RANGE: range_of(score)}, source, star=True))
        split = SplitTable(script, ties, keys)
        table, cells = split, _split_cells(split, ranged, weights, cases.is_weighted)
    else:
        cells = _cells(table, cases.is_weighted)
    threshold = n.add(score, n.double(0))  # -0.0 becomes 0.0
    if counts_cases:
        threshold = n.when(n.lt(n.double(0), n.add(_COLUMNS[POS], _COLUMNS[NEG])), threshold)
    values = {"threshold": threshold, **n.columns(["score", *weights, *extra]), **cells}
    name = table.select("sweep", values)
    known = {**_COLUMNS, CASE_COUNT: n.as_double(n.column("case_count"))}
    return Translator((SplitTable if splits else Table)(script, name, keys), known)


def sweep_at(cases: Cases, slots: str, falling: Sequence[float]) -> Translator:
    """A row for each slot and given threshold. Counting into their gaps needs no sort."""
    script, keys, translate = cases.script, cases.keys, cases.translator()
    above = [n.lt(translate(SCORE), edge(threshold, cases.is_float32)) for threshold in falling]
    gap = translate.table.define("gap", n.leading_true(above))
    counted = translate.table.aggregate("gaps", _class_weights(cases, translate), [gap.name])
    rows = [{gap.name: n.integer(k), "threshold": n.double(t)} for k, t in enumerate(falling)]
    given = script.step("thresholds", n.listed(rows))

    place, zero, threshold = n.columns([*keys, gap.name]), n.double(0), _COLUMNS[THRESHOLD]
    found = n.select({**place, "threshold": n.NULL, **n.columns(["pos", "neg"])}, counted)
    every = n.joined(
        n.select(place | {"threshold": threshold, "pos": zero, "neg": zero}, slots), given
    )
    both = Table(script, script.step("every_gap", n.stacked([found, every])), keys)
    merged = {name: n.call("max", n.column(name)) for name in ("threshold", "pos", "neg")}
    gaps = both.aggregate("merged_gaps", merged, [gap.name])

    # The last gap holds the scores below every threshold: it counts, but is no row.
    ranked = script.step("ranked_gaps", n.select({"score": n.sub(zero, gap)}, gaps, star=True))
    table = Table(script, ranked, keys)
    values = n.columns(["score", *merged]) | _cells(table, cases.is_weighted)
    name = table.select("sweep", values, n.is_present(threshold))
    return Translator(Table(script, name, keys), _COLUMNS)


def _class_weights(cases: Cases, translate: Translator) -> dict[str, Node]:
    problem = Binary(cases.is_weighted)
    flags: dict[str, Term] = {"pos": LABEL, "neg": ~LABEL}
    return {name: translate.aggregate(problem.total(flag)) for name, flag in flags.items()}


def _cells(table: Table, is_weighted: bool) -> dict[str, Node]:
    cells = {}
    for at, above, below in _CLASSES:
        weight = n.column(at)
        cells[above] = table.running("sum", weight, falling=True)
        if is_weighted:  # summed from the bottom, since a total less the top would lose digits
            cells[below] = n.or_zero(table.running("sum", weight, falling=False, inclusive=False))
        else:
            cells[below] = n.sub(table.overall("sum", weight), cells[above])
    return cells


def _split_cells(
    table: SplitTable, ranged: str, totals: dict[str, Node], is_weighted: bool
) -> dict[str, Node]:
    def from_end(at: str, *, falling: bool) -> Node:
        own = table.within("sum", n.column(at), falling=falling, inclusive=falling)
        others = table.across("sum", totals[at], falling=falling, source=ranged)
        return n.add(n.or_zero(others), n.or_zero(own))

    cells = {}
    for at, above, below in _CLASSES:
        cells[above] = from_end(at, falling=True)
        if is_weighted:
            cells[below] = from_end(at, falling=False)
        else:
            cells[below] = n.sub(table.across("sum", totals[at], source=ranged), cells[above])
    return cells
