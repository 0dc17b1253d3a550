"""Every way of grouping in pandas gives pandas' groups, with each row in its own."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import frame_eval as fe

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "g": RNG.choice(np.array(["b", "a", "c", None]), 60),
        "h": RNG.integers(3, size=60),
        "t": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(80, size=60), "D"),
        "y": RNG.integers(2, size=60),
        "p": RNG.random(60),
    },
    index=RNG.integers(9, size=60),
).assign(t=lambda f: f["t"].mask(f["p"] < 0.1), loss=lambda f: (f["p"] - f["y"]) ** 2)
GROUPERS = {
    "key": (FRAME, {"key": "g"}),
    "level": (FRAME.set_index(["h", "g"], drop=False), {"level": "g"}),
    "only level": (FRAME.set_index("g"), {"level": 0}),
    "time": (FRAME, {"key": "t", "freq": "MS"}),
    "time level": (FRAME.set_index(["h", "t"], drop=False), {"level": "t", "freq": "MS"}),
}


def assert_groups(found, grouped):
    expected = grouped["loss"].mean().dropna()
    assert sorted(found["brier"]) == pytest.approx(sorted(expected))


@pytest.mark.parametrize("name", GROUPERS)
@pytest.mark.parametrize("sort", [False, True])
@pytest.mark.parametrize("dropna", [False, True])
@pytest.mark.parametrize("outer_dropna", [False, True])
def test_every_option_of_a_grouper(name, sort, dropna, outer_dropna):
    frame, options = GROUPERS[name]
    other = FRAME["h"].to_numpy()

    def grouper(sort=sort):
        return pd.Grouper(**options, sort=sort, dropna=dropna)

    def timed(found):
        # Under a freq pandas ignores dropna=False, and we keep the rows with no time.
        return found.dropna() if "freq" in options and not outer_dropna else found

    for score in ("p", frame["p"], frame["p"].to_numpy()):
        alone = frame.groupby(grouper(), dropna=outer_dropna)
        assert_groups(timed(alone.eval.brier("y", score)), alone)
        # Beside another key, pandas' own sorting grouper mixes the rows up.
        beside = frame.groupby([grouper(), other], dropna=outer_dropna)
        unsorted = frame.groupby([grouper(False), other], dropna=outer_dropna)
        assert_groups(timed(beside.eval.brier("y", score)), unsorted)
        by = frame.eval.brier("y", score, by=[grouper(), other])
        kept = frame.groupby([grouper(False), other])
        assert_groups(by.dropna(), kept)


def test_a_sorting_grouper_can_be_used_again():
    grouper = pd.Grouper(key="h", sort=True)
    for frame in (FRAME, FRAME.sort_values("h"), FRAME[::-1], FRAME.head(40)):
        found = frame.groupby(grouper).eval.brier("y", frame["p"].to_numpy())
        assert found["brier"].tolist() == pytest.approx(frame.groupby("h")["loss"].mean().tolist())


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_eval_can_be_copied_and_pickled(clone):
    method = clone(FRAME.eval)
    assert method("h + 1").tolist() == (FRAME["h"] + 1).tolist()
    assert method.brier("y", "p")["brier"].item() == pytest.approx(FRAME["loss"].mean())


def test_a_column_named_eval_is_still_a_column():
    grouped = FRAME.assign(eval=FRAME["loss"]).groupby("h")
    assert grouped.eval.mean().equals(grouped["loss"].mean())
    assert_groups(grouped.eval.brier("y", "p"), grouped)


def test_a_modin_frame_is_told_how_to_convert():
    frame = type("DataFrame", (), {"__module__": "modin.pandas.dataframe"})()
    with pytest.raises(fe.EvalError, match=r"modin\.to_pandas"):
        fe.evaluate(frame)


def test_a_group_by_keeps_its_order_when_its_grouper_is_used_again():
    grouper = pd.Grouper(key="h", sort=True)
    grouped, scores = FRAME.groupby(grouper), FRAME["p"].to_numpy()
    FRAME.assign(h=FRAME["y"]).groupby(grouper)
    assert_groups(grouped.eval.brier("y", scores), FRAME.groupby("h"))
    FRAME.head(40).groupby(grouper)
    with pytest.raises(fe.EvalError, match="used again"):
        grouped.eval.brier("y", scores)
    assert_groups(grouped.eval.brier("y", "p"), FRAME.groupby("h"))


PLAIN = FRAME.reset_index(drop=True)
NESTED = FRAME.set_index(["h", "g"])
KEYS = {
    "names": (FRAME, {"by": ["g", "h"]}),
    "level by name": (NESTED, {"by": ["h", "y"]}),
    "level": (NESTED, {"level": 1}),
    "levels": (NESTED, {"level": ["g", "h"]}),
    "mapped level": (NESTED, {"by": {0: "a", 1: "a", 2: "b"}, "level": "h"}),
    "function": (FRAME, {"by": lambda label: label % 2}),
    "dict": (FRAME, {"by": {0: "a", 1: "a", 2: "b"}}),
    "shorter series": (PLAIN, {"by": PLAIN["h"][50:5:-1]}),
    "array": (FRAME, {"by": FRAME["h"].to_numpy()}),
    "values": (FRAME, {"by": list("abc") * 20}),
    "lists": (FRAME, {"by": [list("abc") * 20, "h"]}),
    "categories": (FRAME, {"by": pd.Categorical(FRAME["g"], ["c", "z", "b", "a"])}),
    "bins": (FRAME, {"by": pd.cut(FRAME["p"], 3)}),
    "weeks": (FRAME, {"by": ["h", pd.Grouper(key="t", freq="W")]}),
}


@pytest.mark.parametrize("name", KEYS)
def test_every_kind_of_key(name):
    frame, arguments = KEYS[name]
    grouped = frame.groupby(**arguments, observed=True)
    expected = grouped["loss"].mean()
    for found in (grouped.eval.brier("y", "p"), grouped[["y", "p"]].eval.brier("y", "p")):
        keys = list(found.columns[: expected.index.nlevels])
        assert found.set_index(keys)["brier"].to_dict() == pytest.approx(expected.to_dict())
