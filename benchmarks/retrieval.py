"""Five retrieval metrics on 100,000 queries of 100 results, against trec_eval's Python binding."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

import frame_eval as fe
from benchmarks.harness import at_least, print_row, print_table_head, seconds, timed, verdict

QUERIES, RESULTS, MISSED = 100_000, 100, 3
TARGET = 10
# By their names in trec_eval.
METRICS = {
    "map": fe.metrics.average_precision,
    "map_cut_10": fe.metrics.ap_at_k(10),
    "recall_10": fe.metrics.recall_at_k(10),
    "recip_rank": fe.metrics.reciprocal_rank,
    "ndcg_cut_10": fe.metrics.ndcg_at_k(10),
}
# Whether the queries have text for names, and whether the rows are shuffled.
WORKLOADS = {
    "numbered queries": (False, False),
    "named queries": (True, False),
    "named queries, shuffled rows": (True, True),
}


def run(only: str) -> None:
    print_table_head(
        "workload", "seconds", "trec_eval from the frame", "ratio", "target",
        "trec_eval from its dictionaries", "ratio", "values",
    )  # fmt: skip
    for name, shape in WORKLOADS.items():
        if only not in name:
            continue
        ours = timed(frame_eval, *shape)
        whole, alone = (timed(trec_eval, *shape, ready, cap=120) for ready in (False, True))
        ratio = whole.seconds / ours.seconds
        print_row(
            name,
            seconds(ours.seconds),
            seconds(whole.seconds),
            f"{ratio:.1f}x",
            at_least(TARGET, ratio),
            seconds(alone.seconds),
            f"{alone.seconds / ours.seconds:.1f}x",
            verdict(ours, {"trec_eval": whole}),
        )


def judged_run(are_named: bool, is_shuffled: bool) -> pl.DataFrame:
    """A tenth of each query's results are relevant, and so are a few that it did not retrieve."""
    rng, width = np.random.default_rng(0), RESULTS + MISSED
    query, document = np.divmod(np.arange(QUERIES * width), width)
    # A query's scores differ even as Float32, since trec_eval breaks ties by name.
    steps = rng.integers(1, 2**24 // width, (QUERIES, width)).cumsum(axis=1)
    score = rng.permuted(steps, axis=1).ravel() / 2**24
    is_missed = document >= RESULTS
    frame = pl.DataFrame(
        {
            "query": query,
            "document": document,
            "relevant": (is_missed | (rng.random(len(score)) < 0.4 * score)).astype(np.int64),
            "score": pl.Series(np.where(is_missed, np.nan, score), nan_to_null=True),
        }
    ).with_columns(document=pl.format("d{}", "document"))
    if are_named:
        frame = frame.with_columns(query=pl.format("q{}", "query"))
    return frame.sample(fraction=1, shuffle=True, seed=0) if is_shuffled else frame


def frame_eval(*shape: bool) -> Callable[[], Any]:
    frame, options = judged_run(*shape), {"metrics": METRICS, "missing": "unretrieved"}
    return lambda: frame.eval.metrics("relevant", "score", per="query", **options)[[*METRICS]].row(
        0
    )


def nested(rows: pl.DataFrame, value: str) -> dict[str, dict[str, Any]]:
    lists = rows.group_by("query").agg("document", value).iter_rows()
    return {str(query): dict(zip(ids, values, strict=True)) for query, ids, values in lists}


def trec_eval(are_named: bool, is_shuffled: bool, has_dictionaries: bool) -> Callable[[], Any]:
    import pytrec_eval

    frame = judged_run(are_named, is_shuffled)

    def dictionaries() -> tuple[Any, Any]:
        # It takes a result that was not judged for a negative, so it needs only the positives.
        return nested(frame.filter(relevant=1), "relevant"), nested(frame.drop_nulls(), "score")

    ready = dictionaries() if has_dictionaries else None

    def means() -> list[float]:
        judgements, results = ready or dictionaries()
        found = pytrec_eval.RelevanceEvaluator(judgements, set(METRICS)).evaluate(results)
        return [sum(values[name] for values in found.values()) / len(found) for name in METRICS]

    return means
