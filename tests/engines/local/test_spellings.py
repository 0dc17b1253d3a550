"""Text keys in two spellings stay apart, with a warning."""

import polars as pl
import pytest
from frames import as_kind, columns_of

import frame_eval as fe

TWINS = [("EWR", " ewr"), ("caf\u00e9", "cafe\u0301"), ("Stra\u00dfe", "STRASSE"), ("a", "a\u00a0")]


def frame_of(keys, dtype=pl.String):
    return pl.DataFrame({"g": pl.Series(keys, dtype=dtype), "y": 1, "p": 0.5})


@pytest.mark.parametrize("twins", TWINS)
@pytest.mark.parametrize("others", [0, 2000])
def test_two_spellings_warn_and_stay_apart(twins, others, kind):
    frame = as_kind(frame_of([*twins, None, *map(str, range(others))]), kind)
    with pytest.warns(fe.EvalWarning, match=twins[0]) as caught:
        found = columns_of(frame.eval.brier("y", "p", by="g"))
    assert len(found["g"]) == others + 3
    assert len(caught) == 1
    assert kind == "lazy" or caught[0].filename == __file__


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["a", "A"])])
def test_a_group_by_warns_too(dtype, kind):
    frame = as_kind(frame_of(["a", "A"], dtype), kind)
    grouped = frame.groupby("g", observed=True) if kind == "pandas" else frame.group_by("g")
    with pytest.warns(fe.EvalWarning, match="'g'"):
        columns_of(grouped.eval.brier("y", "p"))


@pytest.mark.parametrize("others", [0, 2000])
def test_keys_that_differ_otherwise_do_not_warn(others, kind):
    keys = ["a b", "ab", "cafe", "caf\u00e9", None, *map(str, range(others))]
    found = as_kind(frame_of(keys), kind).eval.brier("y", ["p"], by=fe.rollup("g", "y"))
    assert len(columns_of(found)["g"]) == 2 * len(keys) + 1
