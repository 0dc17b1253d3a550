"""The benchmarks' own checks of values and targets can fail."""

import runpy
import warnings
from math import inf, nan
from types import SimpleNamespace

import polars as pl
import pytest
from frames import ROOT

harness = runpy.run_path(str(ROOT / "benchmarks" / "harness.py"))
agree, verdict, Timing = harness["agree"], harness["verdict"], harness["Timing"]
frozen = runpy.run_path(str(ROOT / "benchmarks" / "frozen.py"))


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ([0.7, 0.2], [0.7, 0.2 + 1e-9], True),
        ([0.7, nan, nan], [0.7, nan, 0], True),
        ([0.7, 0.2], [0.7, 0.3], False),
        ([0.7, 0.2], [0.7, nan], False),
        ([0.7, nan], [0.7, 0.2], False),
        ([nan, nan], [nan, nan], False),
        ([0.7], [0.7, 0.7], False),
        ([], [], False),
        (None, 0.7, False),
    ],
)
def test_agree(ours, theirs, expected):
    assert agree(ours, theirs) == expected


@pytest.mark.parametrize(
    ("peers", "expected"),
    [
        ({}, "not compared"),
        ({"a": Timing(inf)}, "not compared"),
        ({"a": Timing(nan)}, "not compared, a fails"),
        ({"a": Timing(inf), "b": Timing(1, values=0.7)}, "agree"),
        ({"a": Timing(1, values=0.7), "b": Timing(1, values=0.6)}, "b DIFFERS"),
    ],
)
def test_only_a_peer_that_finished_can_agree(peers, expected):
    assert verdict(Timing(1, values=0.7), peers) == expected


@pytest.mark.parametrize(
    ("ratio", "as_floor", "as_limit"),
    [
        (6, "5x", "at most 5x MISSED"),
        (5, "5x", "at most 5x"),
        (4, "5x MISSED", "at most 5x"),
        (inf, "5x NOT MEASURED", "at most 5x NOT MEASURED"),
        (0, "5x NOT MEASURED", "at most 5x NOT MEASURED"),
        (nan, "5x NOT MEASURED", "at most 5x NOT MEASURED"),
    ],
)
def test_only_calls_that_finished_can_meet_a_target(ratio, as_floor, as_limit):
    assert harness["at_least"](5, ratio) == as_floor
    assert harness["at_most"](5, ratio) == as_limit


def test_a_ratio_on_a_strict_limit_misses_it():
    assert harness["under"](1.5, 1.4) == "under 1.5x"
    assert harness["under"](1.5, 1.5) == "under 1.5x MISSED"


def table(*values, name="auc", dtype=pl.Float64):
    return lambda: pl.DataFrame({name: values}, {name: dtype})


def failing(message):
    def run():
        raise ValueError(message)

    return run


def warning():
    warnings.warn("Two spellings", stacklevel=1)
    return table(0.5)()


@pytest.mark.parametrize(
    ("before", "after", "difference"),
    [
        (table(0.5, nan, None, inf), table(0.5 + 1e-12, nan, None, inf), None),
        (failing("Bad"), failing("Bad"), None),
        (table(0.5, 0.5), table(0.5, 0.5 + 1e-8), "'auc', row 1"),
        (table(None), table(nan), "was None, now nan"),
        (table(0.5), table(0.5, 0.5), "was 1 rows, now 2"),
        (table(0.5), table(0.5, name="ap"), "columns"),
        (table(0.5), table(0.5, dtype=pl.Float32), "dtypes"),
        (table(0.5), lambda: table(0.5)().lazy(), "type"),
        (table(0.5), warning, "Two spellings"),
        (table(0.5), failing("Bad"), "ValueError: Bad"),
        (failing("Bad\nrow 1"), failing("Bad\nrow 2"), "row 2"),
    ],
)
def test_a_snapshot_shows_each_kind_of_change(before, after, difference, tmp_path, capsys):
    saved, now = (
        {"call": SimpleNamespace(run=run, engine="in-memory", chunk_rows=None)}
        for run in (before, after)
    )
    frozen["save"](tmp_path / "snapshot", saved)
    assert frozen["check"](tmp_path / "snapshot", now) == (difference is None)
    assert (difference or "0 of 1 calls differ") in capsys.readouterr().out
