"""Saves the outcome of many calls, and checks that a changed library still gives the same.

Save before a refactoring, and check after it, with the same versions of the dependencies.
"""

import argparse
import json
import math
import sys
import warnings
from pathlib import Path
from unittest import mock

import pandas as pd
import polars as pl

from frame_eval import threads

RELATIVE = 1e-9
# A value that should be 0 holds only rounding error, which no relative tolerance covers.
ABSOLUTE = 1e-14
# After our message Polars prints the expression that raised it, which a refactoring may change.
POLARS_CONTEXT = "\n\nThis error occurred in the following expression"


def outcome(call):
    """The result or the error, and the warnings, as they will be read back from the file."""
    record = {}
    with (
        warnings.catch_warnings(record=True) as caught,
        mock.patch.object(threads, "CHUNK_ROWS", call.chunk_rows or threads.CHUNK_ROWS),
    ):
        warnings.simplefilter("always")
        try:
            result = call.run()
            record["type"] = f"{type(result).__module__.partition('.')[0]} {type(result).__name__}"
            if isinstance(result, pl.LazyFrame):
                record["schema"] = str(result.collect_schema())
                result = result.collect(engine=call.engine)
            record |= contents(result)
        except (Exception, pl.exceptions.PanicException) as error:
            record["error"] = f"{type(error).__name__}: {error}".partition(POLARS_CONTEXT)[0]
    record["warnings"] = sorted(f"{w.category.__name__}: {w.message}" for w in caught)
    return json.loads(json.dumps(record, default=repr))


def contents(frame):
    is_pandas = isinstance(frame, pd.DataFrame)
    return {
        "columns": list(frame.columns),
        "dtypes": [repr(dtype) for dtype in frame.dtypes],
        "index": frame.index.to_list() if is_pandas else None,
        "values": [frame[name].to_list() for name in frame.columns],
    }


def same_cell(saved, now):
    if isinstance(saved, float) and isinstance(now, float):
        both_nan = math.isnan(saved) and math.isnan(now)
        return both_nan or math.isclose(saved, now, rel_tol=RELATIVE, abs_tol=ABSOLUTE)
    if isinstance(saved, list) and isinstance(now, list):
        return len(saved) == len(now) and all(map(same_cell, saved, now))
    return type(saved) is type(now) and saved == now


def first_difference(saved, now):
    """How two outcomes differ, or None."""
    if saved is None or now is None:
        return "not in the file" if saved is None else "no longer called"
    for part in ("error", "type", "columns", "dtypes", "schema", "warnings", "index"):
        if saved.get(part) != now.get(part):
            return f"{part}\n    was {saved.get(part)!r}\n    now {now.get(part)!r}"
    if "error" in saved:
        return None
    for name, old, new in zip(saved["columns"], saved["values"], now["values"], strict=True):
        if len(old) != len(new):
            return f"was {len(old)} rows, now {len(new)}"
        for row, cells in enumerate(zip(old, new, strict=True)):
            if not same_cell(*cells):
                return f"{name!r}, row {row}: was {cells[0]!r}, now {cells[1]!r}"
    return None


def save(file, calls):
    outcomes = {name: outcome(call) for name, call in calls.items()}
    file.write_text(json.dumps(outcomes))
    errors = sum("error" in record for record in outcomes.values())
    print(f"Saved {len(outcomes)} calls, of which {errors} raise an error.")


def check(file, calls, text=""):
    saved = json.loads(file.read_text())
    names = [name for name in saved | calls if text in name]
    differing = 0
    for name in names:
        now = outcome(calls[name]) if name in calls else None
        if difference := first_difference(saved.get(name), now):
            differing += 1
            print(f"{name}: {difference}", flush=True)
    print(f"{differing} of {len(names)} calls differ.")
    return bool(names) and not differing


if __name__ == "__main__":
    from benchmarks.frozen_calls import all_calls

    parser = argparse.ArgumentParser(prog="python -m benchmarks.frozen", description=__doc__)
    parser.add_argument("action", choices=["save", "check"])
    parser.add_argument("file", type=Path)
    parser.add_argument("-k", default="", help="check only the calls whose name holds this text")
    arguments = parser.parse_args()
    if arguments.action == "save":
        save(arguments.file, all_calls())
    else:
        sys.exit(0 if check(arguments.file, all_calls(), arguments.k) else 1)
