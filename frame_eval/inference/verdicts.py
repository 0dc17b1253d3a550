"""From the intervals and tests of `gate` to its verdicts, and their text. Any engine gives them."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from frame_eval.engines.local.facade import adjusted
from frame_eval.queries.gate import EVIDENCE

_MAX_LINES = 10


@dataclass(frozen=True, eq=False, repr=False)
class GateResult:
    """What `gate` found. It is true if the gate passed, and prints as a few lines for a log.

    `table` has a verdict for each segment, model and limit. `passed` says that every row of the
    whole frame passes, and that no segment fails.

    >>> df = pl.DataFrame({"right": [True] * 9 + [False]})
    >>> result = df.eval.gate(correct="right", at_least={"accuracy": 0.8})
    >>> result.passed, result.table["verdict"].item()
    (False, 'inconclusive')
    """

    table: Any
    passed: bool
    _text: str

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self._text

    def raise_if_failed(self) -> None:
        """Raise `AssertionError` with the result's text, unless the gate passed."""
        __tracebackhide__ = True  # pytest then points at the caller
        if not self.passed:
            raise AssertionError(self._text)


def judge(found: pl.DataFrame, confidence: float) -> GateResult:
    """`found` is the result of the gate's query."""
    columns, first = found.get_columns(), found.columns.index("model")
    # A key may have any name, so the keys are kept out of the expressions.
    keys, rows = columns[: max(first - 1, 0)], pl.DataFrame(columns[first:])
    is_whole = columns[first - 1] == 2 ** len(keys) - 1 if keys else pl.lit(True)
    rows = _with_verdicts(rows.with_columns(is_whole=is_whole), 1 - confidence)

    whole, verdict = pl.col("is_whole"), pl.col("verdict")
    rows = rows.with_row_index("position")
    causes = rows.filter((verdict == "fail") | (whole & (verdict != "pass")))
    passed = rows["is_whole"].any() and causes.is_empty()
    shown = rows.filter(whole) if passed else causes.sort(~whole, "p_value", maintain_order=True)
    lines = ["Gate passed." if passed else "Gate failed."]
    for row in shown.head(_MAX_LINES).to_dicts():
        grouping_id = columns[first - 1][row["position"]] if keys else 0
        segment = [
            f"{key.name} = {'null' if (value := key[row['position']]) is None else value}"
            for bit, key in zip(reversed(range(len(keys))), keys, strict=True)
            if not grouping_id >> bit & 1
        ]
        lines.append(_describe(row, ", ".join(segment) or "all rows", confidence))
    if len(shown) > _MAX_LINES:
        lines.append(f"{len(shown) - _MAX_LINES:,} more in .table.")
    public = rows.drop("position", "is_whole", *EVIDENCE)
    table = pl.DataFrame({column.name: column for column in (*columns[:first], *public)})
    return GateResult(table, passed, "\n".join(lines))


def _with_verdicts(rows: pl.DataFrame, alpha: float) -> pl.DataFrame:
    # A frame of one class is broken test data. A segment of one class can still show harm.
    is_testable = ~pl.col("is_whole") | (pl.col("has_two_classes") == 1)
    rows = rows.with_columns(pl.when(is_testable).then(pl.col("low", "high", "p_value")))
    value, limit, low, high, p_value = map(pl.col, ("value", "limit", "low", "high", "p_value"))
    estimate = pl.when(rule="margin").then(value - pl.col("baseline_value")).otherwise(value)
    is_floor = pl.col("is_floor") == 1
    is_bad = pl.when(is_floor).then(estimate < limit).otherwise(estimate > limit)
    # A row on the good side counts among the tests, but is no evidence of harm.
    harm = rows.select(pl.when(is_bad | p_value.is_null()).then(p_value).otherwise(1.0)).to_series()
    return rows.with_columns(
        verdict=pl.when(pl.when(is_floor).then(low > limit).otherwise(high < limit))
        .then(pl.lit("pass"))
        .when(adjusted(harm, "holm") < alpha)
        .then(pl.lit("fail"))
        .otherwise(pl.lit("inconclusive"))
    )


def _describe(row: dict[str, Any], segment: str, confidence: float) -> str:
    of_class = f" of class {row['class_label']}" if "class_label" in row else ""
    subject = f"{row['verdict']}: {row['model']} on {segment} (n = {row['n']:,})"
    value, old = row["value"], row["baseline_value"]
    if value is None or (row["rule"] == "margin" and old is None):
        return f"{subject}: {row['metric']}{of_class} is undefined."
    found = f"{row['metric']}{of_class} is {value:.4g}"
    if row["rule"] == "margin":
        found += f", {value - old:+.3g} from the baseline"
    if row["low"] is None or row["high"] is None:
        cause = (
            "few rows or clusters, or models that agree" if row["has_two_classes"] else "one class"
        )
        return f"{subject}: {found}, with no interval ({cause})."
    ends = f"{100 * confidence:g}% interval {row['low']:.3g} to {row['high']:.3g}"
    side = "above" if row["is_floor"] else "below"
    return f"{subject}: {found} ({ends}; must lie {side} {row['limit']:g})."
