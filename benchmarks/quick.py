"""The rows that have a floor, in under five minutes.

Each of the summaries races only the peer that leads it in a full run, and a slow call runs twice.
"""

from benchmarks import harness, jobs, paths, summaries
from benchmarks.contenders import (
    polarbearings_streaming,
    polars_ds,
    rapidstats,
    scikit_learn,
    scors,
)

# For AUC, and for the five.
LEADERS = {
    "no groups": (rapidstats, polars_ds),
    "100 groups": (scors, polars_ds),
    "10,000 groups": (scors, polarbearings_streaming),
    "1,000,000 groups": (polarbearings_streaming, polarbearings_streaming),
    "100 groups, text key": (scors, polars_ds),
    "100 groups, 1,000 distinct scores": (polars_ds, polars_ds),
    "100 groups, weights": (scors, scikit_learn),
    "100 groups, logits": (scors, None),
}
JOBS = (
    "pandas, AUC, 2 million rows in 1,000 groups",
    "AUC of 1,000 rows",
    "mAP, 100,000 rows x 100 classes",
)


def run(only: str) -> None:
    harness.LEAST_RUNS = 2
    summaries.race({name: peers for name, peers in LEADERS.items() if only in name})
    jobs.race(name for name in JOBS if only in name)
    paths.run(only)
