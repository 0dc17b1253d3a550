"""The rows of a summary. NumPy rounds the scores, and Polars counts the cases of each."""

import polars as pl

from frame_eval import threads
from frame_eval.engines.local.batch import Batch
from frame_eval.engines.local.problems import Problems, class_spans, make_cases
from frame_eval.engines.local.program import SummaryPlan
from frame_eval.engines.local.spellings import warn
from frame_eval.formula.operations import Array
from frame_eval.formula.steps import DEFAULT_INPUTS

# The share of all pairs of rows that rounding may tie without a warning.
MAX_MERGED_PAIRS = 0.01
_COUNTS = ["n", "n_pos", "n_neg"]


def summary_table(plan: SummaryPlan, problems: Problems) -> tuple[Array, dict[str, pl.Series]]:
    spans = class_spans(plan.cases, problems)
    cases = pl.concat(_cases(plan, make_cases(plan.cases, problems, span)) for span in spans)
    totals = cases.group_by("slot", "score").agg(pl.col(_COUNTS).cast(pl.Int64).sum())
    ordered = totals.filter(pl.col("n") > 0).sort("slot", "score", descending=[False, True])
    table = ordered.collect(engine="streaming")
    if plan.digits is not None:
        _check_merged_pairs(table.lazy(), cases, problems, plan.digits)
    return table["slot"].to_numpy(), table.drop("slot").to_dict()


def _cases(plan: SummaryPlan, batch: Batch) -> pl.LazyFrame:
    slots = batch.slots[batch.groups.group] if len(batch.slots) != 1 else batch.slots[0]

    def of_chunk(rows: slice) -> pl.LazyFrame:
        inputs = {term: values[rows] for term, values in batch.columns.items()}
        columns = dict(zip(plan.names, plan.block.run({**DEFAULT_INPUTS, **inputs}), strict=True))
        columns["slot"] = slots[rows] if slots.ndim else slots
        constants = {name: pl.lit(value) for name, value in columns.items() if not value.ndim}
        arrays = {name: values for name, values in columns.items() if values.ndim}
        return pl.DataFrame(arrays).lazy().with_columns(**constants)

    chunks = threads.chunks(batch.groups.rows) or [slice(0, 0)]
    return pl.concat(threads.parallel(of_chunk, chunks))


def _check_merged_pairs(
    table: pl.LazyFrame, cases: pl.LazyFrame, problems: Problems, digits: int
) -> None:
    """Warn if rounding ties too many pairs of a class's cases, over all groups together."""
    class_index = pl.lit(pl.Series(problems.class_of_slot)).gather(pl.col("slot")).alias("class")

    def pairs(rows: pl.LazyFrame, *agree_on: str) -> float:
        sizes = rows.group_by(class_index, *agree_on).agg(pl.col("n").cast(pl.Float64).sum())
        return float(sizes.select((pl.col("n") * (pl.col("n") - 1)).sum()).collect().item())

    every, merged = pairs(table), pairs(table, "score")
    if merged > MAX_MERGED_PAIRS * every:  # only then is it worth reading the cases again
        merged -= pairs(cases.filter(pl.col("exact").is_not_nan()), "exact")
    if merged > MAX_MERGED_PAIRS * every:
        warn(
            f"Rounding to digits={digits} merges different scores in up to {merged / every:.1%} of"
            " all pairs of rows, which blurs their ranking. Pass more digits, or digits=None."
        )
