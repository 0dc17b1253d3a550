"""Labels and predictions that cannot be compared are refused, on every engine."""

import polars as pl
import pytest
from bad_data import fails_with
from frames import call

import frame_eval as fe

TAGS = ["B", "I", "O"]
SETS, SEQUENCES = [["B", "I", "O"], ["I"]], [["B", "O", "O"], ["O"]]


@pytest.mark.parametrize(("y", "guess"), [(SEQUENCES, SETS), (SETS, SEQUENCES)])
@pytest.mark.parametrize("method", ["f1", "confusion"])
def test_token_sequences_are_not_read_as_sets(kind, method, y, guess):
    with fails_with("explode", error=fe.EvalError):
        call({"y": y, "guess": guess}, kind, method, "y", prediction="guess", classes=TAGS)


@pytest.mark.parametrize("method", ["accuracy", "confusion"])
def test_two_vocabularies(ask, method):
    data = pl.DataFrame({"y": ["neg", "pos"], "guess": ["LABEL_0", "LABEL_1"]})
    with fails_with("No prediction is a label", "'neg', 'pos'", "'LABEL_0', 'LABEL_1'"):
        ask(data, method, "y", prediction="guess")


def test_one_model_of_several_in_another_vocabulary(ask):
    data = pl.DataFrame({"y": list("abc"), "good": list("abb"), "coded": list("xyz")})
    with fails_with("No prediction is a label", "'x', 'z'"):
        ask(data, "accuracy", "y", prediction=["good", "coded"])


def test_a_model_may_be_wrong_every_time(ask):
    data = pl.DataFrame({"y": ["neg", "neg"], "guess": ["pos", "pos"]})
    assert ask(data, "accuracy", "y", prediction="guess")["accuracy"] == [0]


@pytest.mark.parametrize(
    ("method", "y", "guess"),
    [
        ("f1", [0, 1], ["0", "1"]),
        ("accuracy", [0, 1], ["0", "1"]),
        ("accuracy", ["0", "1"], [0, 1]),
    ],
)
def test_numbers_against_text(ask, method, y, guess):
    with fails_with("one type", error=fe.EvalError):
        ask(pl.DataFrame({"y": y, "guess": guess}), method, "y", prediction="guess")


@pytest.mark.parametrize("method", ["f1", "accuracy"])
def test_decimal_scores_are_no_predictions(ask, method):
    data = pl.DataFrame({"y": [0, 1], "p": [0.1, 0.9]}).cast({"p": pl.Decimal(2, 1)})
    with fails_with("'p' holds continuous values"):
        ask(data, method, "y", prediction="p")


def test_whole_decimals_are_predictions(ask):
    data = pl.DataFrame({"y": [0, 1], "p": [1, 1]}).cast({"p": pl.Decimal(2, 1)})
    assert ask(data, "accuracy", "y", prediction="p")["accuracy"] == [0.5]


def test_nullable_labels_beyond_2_to_the_53_stay_apart():
    large = 2**53
    frame = pl.DataFrame({"y": [large, large + 1, 0, None], "p": [0.9, 0.3, 0.2, 0.1]})
    found = frame.eval.roc_auc("y", "p", pos_label=large, ignore=large + 1, missing="drop")
    assert found.row(0) == (2, 1, 2, 1)
