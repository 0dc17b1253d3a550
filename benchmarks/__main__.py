"""Runs the suites and prints a Markdown table for each. Linux only: it reads /proc for memory."""

import argparse
import importlib

SUITES = [
    "summaries",
    "small",
    "jobs",
    "paths",
    "tricks",
    "intervals",
    "logits",
    "classes",
    "calibration",
    "groups",
    "explaining",
    "monitoring",
    "retrieval",
    "money",
    "report",
    "growth",
    "expressions",
]
# These run only when named.
OTHERS = ["quick", "engines"]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument(
    "suites", nargs="*", default=SUITES, help=f"by default {SUITES}; there are also {OTHERS}"
)
parser.add_argument("--only", default="", help="only the rows whose name holds this text")

if __name__ == "__main__":
    arguments = parser.parse_args()
    for suite in arguments.suites:
        importlib.import_module(f"benchmarks.{suite}").run(arguments.only)
