"""Other ways to call us, each against the plainest way to get the same numbers."""

import os
from collections.abc import Callable
from typing import Any

import frame_eval as fe
from benchmarks.contenders import AUC, Run, frame_eval, ordered
from benchmarks.data import Shape
from benchmarks.harness import at_most, print_row, print_table_head, seconds, timed, verdict

GROUPED, IN_POSTGRES = Shape(groups=100), Shape(1_000_000)
LONGEST_SQL = 3900
# The same numbers by hand, with no check of the data.
PLAIN = {
    "f1": "2 * sum(y * (p >= 0.5)::int) / (sum(y) + sum((p >= 0.5)::int))",
    "log_loss": "-avg(ln(CASE WHEN y = 1 THEN p ELSE 1 - p END))",
    "brier": "avg((p - y) * (p - y))",
}


def by_key() -> Run:
    return frame_eval(GROUPED, AUC)


def group_by() -> Run:
    frame = GROUPED.make()
    return lambda: ordered(fe.evaluate(frame.group_by("g")).roc_auc("y", "p"), ["g"], AUC)


def _in_duckdb() -> Any:
    import duckdb

    database = duckdb.connect()
    database.execute("SET enable_progress_bar = false")
    database.register("arrays", {s.name: s.to_numpy() for s in GROUPED.make()})
    database.execute("CREATE TABLE scored AS FROM arrays")
    return database


def duckdb_metrics() -> Run:
    rows = _in_duckdb().table("scored")
    return lambda: (
        fe.evaluate(rows).metrics("y", "p", metrics=list(PLAIN), by="g").select(*PLAIN).fetchall()
    )


def duckdb_aggregate() -> Run:
    database = _in_duckdb()
    query = f"SELECT {', '.join(PLAIN.values())} FROM scored GROUP BY g ORDER BY g"
    return lambda: database.sql(query).fetchall()


def _in_postgres(query: str) -> Run:
    import psycopg

    database = psycopg.connect(os.environ["FRAME_EVAL_POSTGRES"], autocommit=True)
    database.execute("CREATE TEMPORARY TABLE scored (y int, p double precision)")
    with database.cursor().copy("COPY scored FROM STDIN (FORMAT csv)") as copy:
        copy.write(IN_POSTGRES.make().write_csv(include_header=False))
    database.execute("ANALYZE scored")
    return lambda: database.execute(query.encode()).fetchall()[0][-1]


def postgres_brier() -> Run:
    return _in_postgres(fe.to_sql("scored", "y", "p", metrics=["brier"], dialect="postgres"))


def postgres_aggregate() -> Run:
    return _in_postgres(f"SELECT {PLAIN['brier']} FROM scored")


# Our call, the plain one, and the most that ours may take as a multiple of its time.
PATHS: dict[str, tuple[Callable[[], Run], Callable[[], Run], float]] = {
    '`group_by("g").eval.roc_auc`, against `by="g"`': (group_by, by_key, 1.2),
    "F1, log loss and Brier on DuckDB, 100 groups": (duckdb_metrics, duckdb_aggregate, 2.2),
    "Brier on PostgreSQL, a million rows": (postgres_brier, postgres_aggregate, 5),
}


def run(only: str) -> None:
    print_table_head("path", "seconds", "the plain way", "times as long", "target", "values")
    for name, (our_call, plain_call, most) in PATHS.items():
        if only not in name:
            continue
        if our_call is postgres_brier and not os.environ.get("FRAME_EVAL_POSTGRES"):
            print_row(name, "not run: FRAME_EVAL_POSTGRES is not set", "", "", f"{most}x", "")
            continue
        ours, plain = timed(our_call), timed(plain_call)
        ratio = ours.seconds / plain.seconds
        print_row(
            name,
            seconds(ours.seconds),
            seconds(plain.seconds),
            f"{ratio:.2f}x",
            at_most(most, ratio),
            verdict(ours, {plain_call.__name__: plain}, 1e-9),
        )
    if only in "`to_sql` for one AUC":
        _lengths()


def _lengths() -> None:
    print_table_head("`to_sql` for one AUC", "characters", "at most")
    for dialect in ("duckdb", "postgres", "spark"):
        length = len(fe.to_sql("scored", "y", "p", metrics=AUC, dialect=dialect))
        missed = " MISSED" if length > LONGEST_SQL else ""
        print_row(dialect, f"{length:,}", f"{LONGEST_SQL:,}{missed}")
