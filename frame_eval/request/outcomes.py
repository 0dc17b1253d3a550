"""`fe.outcomes`: each row is read as a positive row and a negative row, with `fe.counts`."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import polars as pl

from frame_eval.errors import EvalError
from frame_eval.request.source import Column, Source, one_column, require_numbers
from frame_eval.request.wrappers import Outcomes

# The label of the two rows. Like their count, it is not in the frame: the engine adds it.
OUTCOME = Column("outcome", "outcome_label", pl.Boolean())


class OutcomeColumns(NamedTuple):
    positives: Column
    negatives: Column

    @classmethod
    def parse(cls, source: Source, label: Outcomes, options: Mapping[str, Any]) -> Self:
        for name in ("weight", "pos_label", "ignore"):
            if options.get(name) is not None:
                raise EvalError(f"fe.outcomes already counts each label's rows. Leave {name} out.")
        columns = (one_column(source, "fe.outcomes", r) for r in (label.positives, label.negatives))
        return cls(*(require_numbers(source, "fe.outcomes", column) for column in columns))

    @property
    def rows(self) -> Column:
        return Column(
            f"{self.positives.name} or {self.negatives.name}", "outcome_rows", pl.Float64()
        )
