"""Compiling terms of binary problems into passes over their cases."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from frame_eval.engines.local import kernels
from frame_eval.engines.local.batch import COPIES
from frame_eval.engines.local.program import Carry, Merge, Pass, Scan
from frame_eval.engines.local.regression import isotonic_blocks, logistic_fit
from frame_eval.engines.local.sweep import Ties, TiesAtThresholds, add_sweep
from frame_eval.formula.columns import LABEL, NEG, POS, SCORE, THRESHOLD, WEIGHT, keeps_weightless
from frame_eval.formula.operations import CROSSINGS, Kind
from frame_eval.formula.steps import Graph, Key, aggregate, constant
from frame_eval.formula.term import ONE, Rows, Term, is_not_null, vanishes_without, walk

_GROUPWISE = {
    "in_bin_below": kernels.in_bin_below,
    "isotonic_block": isotonic_blocks,
    "logistic_fit": logistic_fit,
    "coefficient": kernels.coefficient,
    "ideal_gain": kernels.ideal_gain,
}
_READ_OTHER_ROWS = (Kind.WINDOW, Kind.GROUPWISE)


def compile_aggregates(
    terms: Sequence[Term], partials: Mapping[Term, Term], *, resampled: bool = False
) -> Scan:
    """A scan that gives each term's value for each problem."""
    graph = _ScanGraph(terms, partials, resampled=resampled)
    return graph.scan([graph.value(term) for term in terms])


def compile_rows(
    terms: Sequence[Term],
    partials: Mapping[Term, Term],
    keep: Term | None = None,
    origin: Sequence[Term] = (),
    thresholds: Sequence[float] | None = None,
) -> Scan:
    """A scan that gives the rows of the terms' table where `keep` holds.

    With `origin`, each group starts with a row of those terms. With `thresholds`, the sweep has
    its rows there, and not at the distinct scores.
    """
    table = next(term.rows for term in terms if term.rows is not None)
    if thresholds is not None:
        keep = is_not_null(THRESHOLD) if keep is None else keep & is_not_null(THRESHOLD)
    conditions = [] if keep is None else [keep]
    graph = _ScanGraph([*terms, *conditions, *origin], partials, thresholds=thresholds)
    outputs = graph.rows(table, terms, keep)
    if origin:
        outputs += graph.variant(first_only=True).rows(table, origin, None)
    return graph.scan(outputs)._replace(table=table, has_origin=bool(origin))


class _ScanGraph(Graph):
    """Lowers aggregates, windows, bins and the sweep, and records what chunks must merge."""

    def __init__(
        self,
        terms: Sequence[Term],
        partials: Mapping[Term, Term],
        *,
        resampled: bool = False,
        thresholds: Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        self._parts = walk(terms, CROSSINGS)
        self._partials, self._resampled, self._thresholds = partials, resampled, thresholds
        sweeps = any(term.rows is Rows.SWEEP for term in self._parts)
        self._sorts = resampled or (sweeps and thresholds is None)
        self._keeps_weightless = resampled or keeps_weightless(self._parts)
        self._merges: dict[Key, Merge] = {}
        self._carries: dict[Key, Carry] = {}
        self._root, self._sparse, self._first_only = self, False, False

    def variant(self, *, sparse: bool = False, first_only: bool = False) -> "_ScanGraph":
        """A graph whose sweep has only the scores with a positive, or each group's first row."""
        other = self.fork()
        other._sparse, other._first_only = sparse, first_only
        return other

    def lower(self, term: Term) -> Key:
        kind = term.operation.kind
        if self is not self._root and term.rows is not Rows.SWEEP:
            return self._root.value(term)
        if self._first_only and (not term.args or kind in _READ_OTHER_ROWS):
            every_row = self._root.groups(term.rows), self._root.value(term)
            return self.call(kernels.at_first_rows, *every_row)
        if kind is Kind.AGGREGATE:
            return self._aggregate(term)
        if term in self._partials:
            return self._partials[term]
        if kind is Kind.WINDOW:
            return self._window(term)
        if kind is Kind.GROUPWISE:
            inputs = *self.parameters(term), self.groups(term.rows), *map(self.value, term.args)
            return self.call(_GROUPWISE[term.op], *inputs)  # type: ignore[arg-type]
        if term is THRESHOLD:
            return self.call(kernels.threshold, self._ties())
        if term.op == "column" and term.rows is Rows.SWEEP:
            return self._accumulated(*term.value)
        if term.op == "at_own_score":
            return self.call(Ties.at_own_score, self._ties(), self.value(term.args[0]), SCORE)
        return super().lower(term)

    def groups(self, table: object) -> Key:
        if isinstance(table, Term):
            return self.call(kernels.bins_by_group, self._bin_keys(table), Rows.CASES)
        if table is Rows.SWEEP and self._first_only:
            return self.call(kernels.first_rows, self._root.groups(table))
        return self.call(kernels.groups_of, self._ties()) if table is Rows.SWEEP else table

    def rows(self, table: object, terms: Sequence[Term], keep: Term | None) -> list[Key]:
        """Each kept row's group, and then the terms."""
        groups = self.groups(table)
        kept = self.constant(None) if keep is None else self.call(np.flatnonzero, self.value(keep))
        group = self.call(kernels.take_rows, groups, self.call(kernels.group_ids, groups), kept)
        columns = (self.on_rows(term, table) for term in terms)
        return [group, *(self.call(kernels.take_rows, groups, column, kept) for column in columns)]

    def scan(self, outputs: Sequence[Key]) -> Scan:
        inputs = dict.fromkeys([*(key for step in self.steps for key in step.inputs), *outputs])
        terms = [key for key in inputs if isinstance(key, Term)]
        columns = [term for term in terms if term.rows is Rows.CASES]
        columns += [SCORE, LABEL, WEIGHT] if self._sorts else []
        broadcasts = tuple(t for t in terms if t.rows is None)
        needs_whole_groups = self._thresholds is not None or any(
            term.operation.kind is Kind.GROUPWISE and isinstance(term.rows, Rows)
            for term in self._parts
        )
        passes = self._resampling_passes(outputs) if self._resampled else self._passes(outputs)
        return Scan(passes, frozenset(columns), broadcasts, self._sorts, not needs_whole_groups)

    def _passes(self, outputs: Sequence[Key]) -> tuple[Pass, ...]:
        """Each aggregate goes in the first pass after those of the aggregates that it reads."""
        depth: dict[Key, int] = {}
        for _, inputs, key, _ in self.steps:
            earliest = [depth.get(other, 0) + (other in self._merges) for other in inputs]
            if key in self._carries:
                earliest.append(depth[self._carries[key].total] + 1)
            depth[key] = max(earliest, default=0)
        waits = [depth[key] + 1 for key in self._merges] + [depth[key] for key in self._carries]
        stages = [
            (
                tuple(merge for merge in self._merges.values() if depth[merge.key] == k),
                tuple(carry for carry in self._carries.values() if depth[carry.total] == k),
            )
            for k in range(max(waits, default=0))
        ]
        *blocks, last = self.schedule([*([m.key for m in merges] for merges, _ in stages), outputs])
        passes, known = [], set[Key]()
        for block, (merges, carries) in zip(blocks, stages, strict=True):
            bins = [merge.bins for merge in merges if merge.bins is not None]
            restart = self.block([*block.outputs, *bins, *(c.total for c in carries)], known)
            passes.append(Pass(block, restart, merges, carries))
            known.update(block.outputs, (carry.key for carry in carries))
        return (*passes, Pass(last, self.block(outputs, known)))

    def _resampling_passes(self, outputs: Sequence[Key]) -> tuple[Pass, ...]:
        """Resamples differ only in weights. The first pass computes what they all share."""
        varying: set[Key] = {WEIGHT}
        read = list(outputs)
        for step in self.block(outputs).steps:
            if not varying.isdisjoint(step.inputs):
                varying.add(step.output)
                read += step.inputs
        shared = [key for key in read if type(key) is int and key not in varying]
        return tuple(Pass(block, block) for block in self.schedule([shared, outputs]))

    def _aggregate(self, term: Term) -> Key:
        operand, index = term.args[0], term.rows if isinstance(term.rows, Term) else None
        if operand is index:
            return self.call(kernels.bin_index, self._bin_keys(index))
        is_sparse = term.op == "sum" and index is None and self._sorts and _skips_negatives(operand)
        graph = self.variant(sparse=True) if is_sparse else self
        if index is None:
            groups, bins = graph.groups(operand.rows), None
        else:
            groups = self.call(kernels.groups_of, self._bins(index))
            bins = self.call(kernels.keys_of, self._bins(index))
        if term in self._partials:
            key = self.call(aggregate, self.constant(term.op), groups, self._partials[term])
        elif operand is ONE and term.op == "sum":
            key = self.call(kernels.count, groups, COPIES)
        else:
            values = graph.value(operand)
            if term.op == "sum" and operand.rows is Rows.CASES and self._sorts:
                values = self.call(kernels.times, values, COPIES)
            elif operand.rows is Rows.SWEEP and self._resampled and not is_sparse:
                values = self.call(kernels.where_drawn, values, self.value(POS), self.value(NEG))
            key = self.call(aggregate, self.constant(term.op), groups, values)
        if isinstance(operand.rows, Rows):  # the bins are merged already
            self._merges[key] = Merge(key, term.op, bins)
        return key

    def _bins(self, index: Term) -> Key:
        groups, is_sorted = self.groups(index.rows), self.constant(self._sorts)
        return self.call(kernels.Bins, groups, self.value(index), is_sorted)

    def _bin_keys(self, index: Term) -> Key:
        """The keys of the bins of all chunks."""
        own = self.call(kernels.keys_of, self._bins(index))
        key = self.call(np.asarray, own)
        self._merges[key] = Merge(key, "union", own)
        return key

    def _window(self, term: Term) -> Key:
        op, reverse = term.op.removeprefix("cum_"), term.value
        groups, values = self.groups(term.rows), self.value(term.args[0])
        total = self.call(aggregate, self.constant(op), groups, values)
        carry = self._carry(total, op, reverse) if term.rows is Rows.SWEEP else self.constant(None)
        options = self.constant(op), self.constant(reverse)
        return self.call(kernels.cumulative, *options, groups, values, carry)

    def _carry(self, total: Key, op: str, reverse: bool) -> int:
        """None for a whole batch. The executor supplies it for a chunk."""
        key = self.call(partial(constant, None), identity=(Carry, total, reverse))
        self._carries[key] = Carry(key, total, op, reverse)
        return key

    def _ties(self) -> Key:
        if self._thresholds is not None:
            thresholds = self.call(partial(constant, self._thresholds), identity=TiesAtThresholds)
            return self.call(TiesAtThresholds, Rows.CASES, SCORE, LABEL, thresholds, self.precision)
        weight = self.constant(None) if self._keeps_weightless else WEIGHT
        return self.call(Ties, Rows.CASES, SCORE, LABEL, weight, self.constant(self._sparse))

    def _accumulated(self, cell: str, summand: Term | None) -> Key:
        weight = WEIGHT if summand is None else self.value(summand)
        column = COPIES if summand is ONE else self.call(kernels.times, weight, COPIES)
        values, carry = add_sweep(self, self._ties(), column)[cell], self.constant(None)
        if cell not in ("pos", "neg"):
            flag = self.value(LABEL if cell in ("tp", "fn") else ~LABEL)
            total = self.call(kernels.total_where, column, flag)
            carry = self._carry(total, "sum", reverse=cell in ("fn", "tn"))
        return self.call(kernels.plus_carry, values, carry)


def _skips_negatives(term: Term) -> bool:
    """Whether a sweep term adds nothing at a score with no positive, and reads no other row."""

    def reads_other_rows(part: Term) -> bool:
        operands = (arg for arg in part.args if arg.rows is Rows.SWEEP)
        return part.operation.kind in _READ_OTHER_ROWS or any(map(reads_other_rows, operands))

    of_positives = (t for t in walk([term]) if getattr(t.value, "cell", None) == "pos")
    return any(vanishes_without(term, pos) for pos in of_positives) and not reads_other_rows(term)
