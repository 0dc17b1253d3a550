"""From out-of-fold predictions to a release: rank the models, and gate the best in a test.

Run it as a script, or run the gate alone with `pytest examples/release.py`.
"""

import polars as pl
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold, train_test_split
from sklearn.naive_bayes import GaussianNB

import frame_eval as fe

FOLDS, IN_PRODUCTION = 5, "logistic"
MODELS = {
    "logistic": LogisticRegression(),
    "naive_bayes": GaussianNB(),
    "quadratic": QuadraticDiscriminantAnalysis(),
}
X, y = make_classification(6000, 8, n_informative=6, n_redundant=0, flip_y=0.1, random_state=0)
X, X_held_out, y, y_held_out = train_test_split(X, y, test_size=0.5, random_state=0)


def out_of_fold_predictions() -> pl.DataFrame:
    """Long format: a row for each model, repeat and example."""
    splits = RepeatedStratifiedKFold(n_splits=FOLDS, n_repeats=3, random_state=0).split(X, y)
    parts = []
    for number, (train, test) in enumerate(splits):
        repeat, fold = divmod(number, FOLDS)
        for name, model in MODELS.items():
            p = model.fit(X[train], y[train]).predict_proba(X[test])[:, 1]
            keys = {"model": name, "repeat": repeat, "fold": fold, "row": test}
            parts.append(pl.DataFrame({**keys, "y": y[test], "p": p}))
    return pl.concat(parts)


def ranking() -> pl.DataFrame:
    # The pivot puts the models' scores for an example on one row, which pairs the tests.
    wide = out_of_fold_predictions().pivot("model", values="p")
    return wide.eval.rank_models("y", list(MODELS), per=fe.folds("fold", "repeat"))


def gate(challenger: str) -> fe.GateResult:
    """The winner looks too good on the rows that chose it, so it is judged on other rows."""
    names = {"old": IN_PRODUCTION, "new": challenger}
    scores = {
        k: MODELS[name].fit(X, y).predict_proba(X_held_out)[:, 1] for k, name in names.items()
    }
    held_out = pl.DataFrame({"y": y_held_out, "is_large": X_held_out[:, 0] > 1, **scores})
    return held_out.eval.gate(
        "y", ["old", "new"], margin={"roc_auc": 0.01}, at_least={"recall": 0.7}, by="is_large"
    )


def test_the_best_model_may_be_released() -> None:
    gate(ranking()["model"][0]).raise_if_failed()


if __name__ == "__main__":
    ranked = ranking()
    print(ranked)
    result = gate(ranked["model"][0])
    print(result)
    result.raise_if_failed()
