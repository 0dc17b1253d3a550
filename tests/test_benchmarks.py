"""The benchmarks' own checks of values and targets can fail."""

import runpy
from math import inf, nan

import pytest
from frames import ROOT

harness = runpy.run_path(str(ROOT / "benchmarks" / "harness.py"))
agree, verdict, Timing = harness["agree"], harness["verdict"], harness["Timing"]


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
