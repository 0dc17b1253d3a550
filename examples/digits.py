"""Per-class AP and mAP in each fold, for a weak classifier of scikit-learn's handwritten digits."""

import numpy as np
import polars as pl
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import frame_eval as fe

pl.Config(float_precision=3, tbl_rows=12, tbl_formatting="ASCII_MARKDOWN")
pixels, digit = load_digits(return_X_y=True)
fold = np.arange(len(digit)) * 5 // len(digit)
top_half = pixels[:, :32] / 16
probs = cross_val_predict(
    LogisticRegression(max_iter=500),
    top_half,
    digit,
    cv=PredefinedSplit(fold),
    method="predict_proba",
)
digits = pl.DataFrame({"fold": fold, "digit": digit, "probs": probs})

print("mAP in each fold, and over all rows")
print(digits.eval.mean_average_precision("digit", "probs", classes=range(10), by=fe.rollup("fold")))

print("\nAP of each digit, in each fold")
by_class = digits.eval.average_precision(
    "digit", "probs", classes=range(10), by="fold", average=None
)
print(by_class.pivot("fold", index="class_label", values="average_precision"))

print("\nThe commonest mistakes")
cells = digits.eval.confusion("digit", "probs", classes=range(10), normalize="actual")
print(cells.filter(pl.col("actual") != pl.col("predicted")).sort("count", descending=True).head(4))
