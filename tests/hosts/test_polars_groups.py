"""A Polars group-by may hold iterators, which we read more than once."""

import polars as pl
import pytest

import frame_eval as fe

FRAME = pl.DataFrame({"y": [0, 1], "p": [0.0, 0.5], "g": ["a", "b"], "t": [0, 0]})
GROUP_BYS = {
    "keys": lambda: FRAME.group_by(iter(["g"])),
    "having": lambda: FRAME.group_by("g").having(pl.len() > 0).having(pl.len() < 2),
    "dynamic": lambda: FRAME.group_by_dynamic("t", every="1i", group_by=iter(["g"])),
    "rolling": lambda: FRAME.rolling("t", period="1i", group_by=iter(["g"])),
}


@pytest.mark.parametrize("name", GROUP_BYS)
def test_a_group_by_of_an_iterator(name):
    evaluator = fe.evaluate(GROUP_BYS[name]())
    for _ in range(2):
        assert evaluator.brier("y", "p").select("g", "brier").rows() == [("a", 0), ("b", 0.25)]
