"""Keys, group-bys and subtotals."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from frames import as_kind, assert_same, call, columns_of, predictions, tiny_chunks
from generated import shuffled
from sklearn.metrics import brier_score_loss

import frame_eval as fe

HOURS = np.random.default_rng(0).integers(0, 24 * 40, 400)
FRAME = predictions().with_columns(
    t=pl.Series([dt.datetime(2024, 3, 1) + dt.timedelta(hours=int(h)) for h in HOURS]),
    g=pl.when(pl.col("g") != "west").then("g"),
)
PANDAS = as_kind(FRAME, "pandas")
PANDAS["t"] = PANDAS["t"].dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
BRIER = ((pl.col("p") - pl.col("y")) ** 2).mean().alias("brier")


@pytest.mark.parametrize(
    "key",
    [
        pl.col("t").dt.date(),
        pl.col("t").dt.truncate("1w").dt.replace_time_zone("Asia/Tokyo"),
        pl.col("g").cast(pl.Enum(["south", "unused", "north"])),
        pl.col("g").cast(pl.Categorical),
        (pl.col("h") * 10**17 - pl.col("w")),
        pl.col("w").cast(pl.UInt64) + pl.lit(2**63, pl.UInt64),
        (pl.col("w") * 80 - 120).cast(pl.Int8),
        pl.when(pl.col("w") > 0).then(pl.col("w") / 2).otherwise(float("nan")),
        pl.col("q") > 0.5,
        pl.struct("h", "w"),
        pl.lit(None),
    ],
    ids=str,
)
@pytest.mark.parametrize("also", [[], ["roc_auc"]], ids=["streamed", "sorted"])
def test_polars_keys_come_back_as_they_went_in(key, also):
    keys = [key.alias("key"), "h"]
    expected = FRAME.group_by(keys).agg(BRIER).sort("key", "h", nulls_last=True)
    with tiny_chunks(64):
        found = FRAME.lazy().eval.metrics("y", "p", by=keys, metrics=["brier", *also]).collect()
    assert found["key"].equals(expected["key"], check_dtypes=True)
    assert_same(found.to_dict(), {"brier": expected["brier"]})


PANDAS_KEYS = {
    "text with nulls": lambda: ["g"],
    "zoned times": lambda: [PANDAS["t"].dt.floor("D")],
    "cut": lambda: [pd.cut(PANDAS["q"], [0.1, 0.5, 0.9, 2, 3]), "h"],
    "ordered": lambda: [PANDAS["g"].astype(pd.CategoricalDtype(["south", "none", "north"], True))],
    "periods": lambda: [PANDAS["t"].dt.tz_localize(None).dt.to_period("M")],
    "grouper": lambda: [pd.Grouper(key="t", freq="W")],
    "grouper and key": lambda: ["g", pd.Grouper(key="t", freq="10D")],
    "plain grouper": lambda: [pd.Grouper(key="h")],
}


def by_pandas(keys, dropna):
    squared = PANDAS.assign(brier=(PANDAS["p"] - PANDAS["y"]) ** 2)
    means = squared.groupby(keys, dropna=dropna, observed=True)["brier"].mean().reset_index()
    # pandas 2.2 forgets that categories were ordered.
    return means.astype({key.name: key.dtype for key in keys if isinstance(key, pd.Series)})


@pytest.mark.parametrize("name", PANDAS_KEYS)
def test_pandas_keys_come_back_as_they_went_in(name):
    found = PANDAS.eval.brier("y", "p", by=PANDAS_KEYS[name]())
    pd.testing.assert_frame_equal(
        found.drop(columns=["n", "n_pos"]), by_pandas(PANDAS_KEYS[name](), False)
    )


@pytest.mark.parametrize(
    "options", [{"sort": False, "observed": True}, {"observed": False}], ids=str
)
@pytest.mark.parametrize("dropna", [True, False])
@pytest.mark.parametrize("name", PANDAS_KEYS)
def test_pandas_group_bys(name, dropna, options):
    keys = PANDAS_KEYS[name]()
    grouped = PANDAS.groupby(keys[0] if len(keys) == 1 else keys, dropna=dropna, **options)
    found = grouped.eval.brier("y", PANDAS["p"]).drop(columns=["n", "n_pos"])
    pd.testing.assert_frame_equal(found, by_pandas(PANDAS_KEYS[name](), dropna))


def test_pandas_groups_on_the_index():
    indexed, expected = PANDAS.set_index("t"), by_pandas([pd.Grouper(key="t", freq="W")], True)
    weekly = pd.Grouper(freq="W")
    for found in (
        indexed.eval.brier("y", "p", by=weekly),
        indexed.groupby(weekly).eval.brier("y", "p"),
    ):
        pd.testing.assert_frame_equal(found[["t", "brier"]], expected)
    by_level = PANDAS.set_index(["h", "w"]).groupby(level="w").eval.brier("y", "p")
    pd.testing.assert_frame_equal(by_level[["w", "brier"]], by_pandas(["w"], True))


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    "group",
    [
        lambda f: f.group_by("g", parity=pl.col("w") % 2),
        lambda f: f.group_by(pl.Series("tens", np.arange(400) % 10)),
        lambda f: f.group_by("g", "h").having(pl.len() > 65),
        lambda f: f.group_by_dynamic("t", every="1w", period="2w", group_by="h"),
        lambda f: f.group_by_dynamic("t", every="1w", include_boundaries=True),
        lambda f: f.rolling("t", period="5h", closed="left"),
    ],
    ids=["plain", "series", "having", "overlapping", "boundaries", "rolling"],
)
def test_polars_group_bys(group, lazy):
    frame = FRAME.sort("t")
    expected = group(frame).agg(BRIER, n=pl.len())
    expected = expected.sort(expected.columns[:-2], nulls_last=True, maintain_order=True)
    found = group(frame.lazy() if lazy else frame).eval.metrics("y", "p", metrics=["brier", "auc"])
    assert_same(columns_of(found), expected.to_dict(as_series=False))


@pytest.mark.parametrize("method", ["roc", "confusion", "calibration"])
def test_group_bys_have_the_frames_methods(method):
    odd = pl.DataFrame({"*": FRAME["y"], "^p$": FRAME["p"], "g": FRAME["g"]})
    expected = call(FRAME, "polars", method, "y", "p", by="g")
    for grouped in (odd.group_by("g"), odd.lazy().group_by("g")):
        assert_same(columns_of(getattr(grouped.eval, method)("*", "^p$")), expected)
    with pytest.raises(fe.EvalError, match="keys already"):
        getattr(FRAME.group_by("g").eval, method)("y", "p", by="h")


@pytest.mark.parametrize(
    ("by", "sql"),
    [
        (fe.rollup("g", "h"), "ROLLUP (g, h)"),
        (fe.cube("g", "h"), "CUBE (g, h)"),
        (fe.grouping_sets(["g"], "h", [], ["h", "g"]), "GROUPING SETS ((g), (h), (), (h, g))"),
        (["g", fe.rollup("h")], "g, ROLLUP (h)"),
    ],
)
@pytest.mark.parametrize("also", [[], ["roc_auc"]], ids=["streamed", "sorted"])
def test_subtotals_match_duckdb(by, sql, also, kind, tmp_path):
    duckdb = pytest.importorskip("duckdb")
    FRAME.write_parquet(tmp_path / "rows.parquet")
    query = f"""
        SELECT g, h, GROUPING(g, h) AS grouping_id, count(*) AS n, avg((p - y) ** 2) AS brier
        FROM rows GROUP BY {sql} ORDER BY g NULLS LAST, h NULLS LAST, grouping_id"""
    expected = duckdb.read_parquet(str(tmp_path / "rows.parquet")).query("rows", query)
    found = call(FRAME, kind, "metrics", "y", "p", by=by, metrics=["brier", *also])
    assert_same(
        found, dict(zip(expected.columns, zip(*expected.fetchall(), strict=True), strict=True))
    )


@pytest.mark.parametrize("method", ["metrics", "roc", "calibration"])
def test_a_total_is_computed_from_the_rows(method, kind):
    found = pl.DataFrame(call(shuffled(FRAME), kind, method, "y", ["p", "q"], by=fe.rollup("g")))
    assert_same(found.filter(grouping_id=1).to_dict(), call(FRAME, kind, method, "y", ["p", "q"]))
    assert_same(
        found.filter(grouping_id=0).to_dict(), call(FRAME, kind, method, "y", ["p", "q"], by="g")
    )


def test_a_subtotal_keeps_a_pandas_integer_key_whole():
    found = PANDAS.eval.brier("y", "p", by=fe.rollup("h"))
    assert (found["h"].dtype, found["h"].tolist()) == ("Int64", [1, 2, pd.NA])
    assert found["brier"].iloc[-1] == pytest.approx(brier_score_loss(PANDAS["y"], PANDAS["p"]))


def test_too_many_grouping_sets_are_refused_before_they_are_made():
    keys = [pl.col("h").alias(f"k{i}") for i in range(40)]
    with pytest.raises(fe.EvalError, match="limit is 4,096"):
        FRAME.lazy().eval.f1("y", "p", by=fe.cube(*keys))


@pytest.mark.parametrize("dropna", [True, False])
def test_a_lone_time_grouper_with_gaps_and_arrays_in_the_frames_order(dropna):
    frame, monthly = (
        PANDAS.assign(t=PANDAS["t"].mask(PANDAS["w"] == 0)),
        pd.Grouper(key="t", freq="MS"),
    )
    month = pl.when(pl.col("w") > 0).then(pl.Series(PANDAS["t"].dt.month.to_numpy()))
    expected = FRAME.group_by(month=month).agg(BRIER).sort("month", nulls_last=True)["brier"]
    found = frame.groupby(monthly, dropna=dropna).eval.brier("y", frame["p"].to_numpy())
    assert found["brier"].tolist() == pytest.approx(expected.to_list()[: 2 if dropna else 3])
    assert frame.eval.brier("y", "p", by=monthly)["brier"].tolist() == pytest.approx(
        expected.to_list()
    )


@pytest.mark.parametrize("lazy", [False, True])
def test_a_computed_key_does_not_stand_in_for_its_column(lazy):
    frame = FRAME.lazy() if lazy else FRAME
    expected = call(FRAME, "polars", "brier", "y", "p", by=pl.col("p") > 0.5)
    assert_same(columns_of(frame.group_by(pl.col("p") > 0.5).eval.brier("y", pl.nth(1))), expected)
    for grouped, options, words in [
        (frame.group_by(pl.col("w") > 1), {"label": "w"}, "pos_label"),
        (frame.group_by(k="h"), {"label": "k"}, "Unknown column"),
        (frame.group_by("h"), {"label": "y", "weight": pl.col("w").mean()}, "each row"),
        (frame.group_by("h"), {"label": pl.col("y").head(3)}, "each row"),
    ]:
        with pytest.raises(fe.EvalError, match=words):
            columns_of(grouped.eval.brier(score="p", **options))
