"""The terms to compute on some cases, and the order to compute them in."""

from collections import Counter
from collections.abc import Mapping, Sequence

from frame_eval.formula.as_numpy import Array
from frame_eval.formula.term import AGGREGATES, CROSSINGS, WINDOWS, Rows, Term, walk

_ROW_TABLES = frozenset({Rows.CASES, Rows.SWEEP})


class Plan:
    def __init__(self, terms: Sequence[Term], given: Mapping[Term, Array]) -> None:
        """`given` holds the terms that come from outside, with a value for each problem."""
        self.terms, self.given = terms, given
        self.parts = dict.fromkeys(walk(terms, CROSSINGS))
        self.needs_order = any(term.rows is Rows.SWEEP for term in self.parts)
        uses = Counter([*terms, *(arg for term in self.parts for arg in term.args)])
        self.used_once = {t for t, count in uses.items() if count == 1 and t.rows in _ROW_TABLES}
        # An aggregate that holds another must wait for it, so each takes one more pass.
        self.passes: list[list[Term]] = []
        depth: dict[Term, int] = {}
        for term in self.parts:
            depth[term] = max((depth.get(arg, 0) for arg in term.args), default=0)
            if (term.op in AGGREGATES or term.op in WINDOWS) and term.args[0].rows in _ROW_TABLES:
                self.passes.extend([] for _ in range(depth[term] + 1 - len(self.passes)))
                self.passes[depth[term]].append(term)
                depth[term] += 1
