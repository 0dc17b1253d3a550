"""The benchmarks' own check of values can fail."""

import runpy
from math import nan

import pytest
from frames import ROOT

agree = runpy.run_path(str(ROOT / "benchmarks" / "harness.py"))["agree"]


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
