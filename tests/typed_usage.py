"""A user's script, which strict mypy must accept with the right frame types. It also runs."""

from typing import assert_type

import pandas as pd
import polars as pl

import frame_eval as fe

data = {"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9], "g": [1, 2, 1, 2]}
eager, pandas = pl.DataFrame(data), pd.DataFrame(data)
profit = fe.metrics.from_counts("profit", lambda c: 10 * c.tp - 3 * c.fp)

assert_type(
    fe.evaluate(eager).metrics("y", "p", metrics=[profit, fe.metrics.fbeta(2), "f1"]), pl.DataFrame
)
assert_type(fe.evaluate(eager.lazy()).roc("y", "p", by=fe.rollup("g")), pl.LazyFrame)
assert_type(fe.evaluate(eager.group_by("g")).f1("y", "p", threshold=0.3), pl.DataFrame)
assert_type(fe.evaluate(pandas).roc_auc("y", "p", by="g", ci=0.95), pd.DataFrame)
assert_type(fe.evaluate(pandas.groupby("g")).calibration("y", "p"), pd.DataFrame)
assert_type(fe.score("roc_auc", data["y"], data["p"]), float)
assert_type(fe.evaluate(pl.col("p")).roc_auc("y"), pl.Expr)
