"""From a model's raw output to a report, on handwritten digits: `python logits.py [path]`."""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

import frame_eval as fe

path = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
path = path / "digits.html" if path.is_dir() else path
pl.Config(float_precision=3, tbl_formatting="ASCII_MARKDOWN", tbl_cols=12)

pixels, digit = load_digits(return_X_y=True)
train, test = slice(0, 1000), slice(1000, None)
logits = {}
fits = {"logistic": LogisticRegression(max_iter=500), "lda": LinearDiscriminantAnalysis()}
for name, model in fits.items():
    model.fit(pixels[train] / 16, digit[train])
    logits[name] = model.decision_function(pixels[test] / 16).astype(np.float32)

# As an evaluation loop leaves them: ids, with -100 where an example has no label.
ids = np.where(np.arange(len(digit)) % 20 == 0, -100, digit)[test]
output = pl.DataFrame({"digit": ids, **logits})
words = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
reading = {"classes": dict(enumerate(words)), "ignore": -100}
models = [fe.logits("logistic"), fe.logits("lda")]

print("About as accurate, but log loss shows which one is sure of its mistakes")
print(output.eval.metrics("digit", models, metrics=["accuracy", "log_loss", "ece"], **reading))

print("\nThe hardest digits")
by_class = output.eval.average_precision("digit", models[0], average=None, **reading)
print(by_class.sort("average_precision").head(3))

output.eval.report("digit", models, **reading).save(path)
print(f"Wrote {path}")
