"""Running totals that spread: each range of scores is summed apart, then offset by the others."""

from collections.abc import Sequence

from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.nodes import Columns, Node
from frame_eval.engines.sql.table import Script, Table, joined

RANGE = "score_range"
_RANGES_PER_LOGIT = 256


def range_of(score: Node) -> Node:
    """A number that never falls as the score rises.

    It needs no pass over the data. Probabilities go by their logit, which parts those that crowd
    at 0 or 1, and lies within (-750, 40). Other scores go by their logarithm, on either side.
    """
    one, rest = n.double(1), n.sub(n.double(1), score)
    above, below = (n.call("ln", n.call("least", x, n.double(1e300))) for x in (score, rest))
    outside = [
        (n.le(one, score), n.add(n.double(40), above)),
        (n.le(score, n.double(0)), n.sub(n.double(-750), below)),
    ]
    stretched = n.first_of(outside, n.call("ln", n.div(score, rest)))
    # A NaN has no range, and is left for the checks to report.
    return n.try_cast(n.mul(stretched, n.double(_RANGES_PER_LOGIT)), "int")


class SplitTable(Table):
    """A table with a `RANGE` column. No window over its rows spans more than one range."""

    def __init__(self, script: Script, name: str, keys: Sequence[str]) -> None:
        super().__init__(script, name, keys)
        # The columns made from the ranges' totals, each with the step to total. None is this table.
        self._across: dict[str, str | None] = {}

    def overall(self, op: str, value: Node) -> Node:
        return self.across(op, n.call(op, value))

    def running(self, op: str, value: Node, *, falling: bool, inclusive: bool = True) -> Node:
        own = self.within(op, value, falling=falling, inclusive=inclusive)
        others = self.across(op, n.call(op, value), falling=falling)
        if op == "sum":
            return n.add(n.or_zero(own), n.or_zero(others))
        return n.call("greatest", own, others)

    def within(self, op: str, value: Node, *, falling: bool, inclusive: bool = True) -> Node:
        """A running total that starts afresh in each range."""
        order, keys = n.ranked(n.column(self.order), falling=falling), [*self.keys, RANGE]
        return self.define(
            f"{op}_in_range", n.window(n.call(op, value), keys, order, inclusive=inclusive)
        )

    def across(
        self, op: str, total: Node, *, falling: bool | None = None, source: str | None = None
    ) -> Node:
        """Merges `total`, an aggregate of each range, over all ranges or those before this one."""
        order = None if falling is None else n.ranked(n.column(RANGE), falling=falling)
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
        return joined(self._name, self.script.step("ranges", totals), values, keys)
