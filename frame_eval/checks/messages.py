"""Error messages for bad data. Statistics are passed as text, so that SQL can fill them in."""

from collections.abc import Iterable

from frame_eval.errors import listing
from frame_eval.request.labels import UNWRAP

MAX_EXACT_INTEGER = 2**53
# Formulas multiply two sums of weights, and the product must stay within Float64.
WEIGHT_RANGE = (1e-100, 1e100)
# Hints that are appended to a message. Most name an argument that would accept the data.
IGNORE = " To leave out the rows with a label, such as padding, pass it as ignore=."
INVALID = ' To count such a prediction as an error, pass invalid="wrong".'
MASK = ' To leave out only that class of each such row, pass missing="mask".'
TOP_K = " A class that a list lacks is missing too: ask the pipeline for all, with top_k=None."
GRADES = " For grades, pass fe.graded(column) as the label, or a cut such as grade >= 2."
BAD_SHARE = "fe.soft takes shares within [0, 1]. Divide votes by their number."
BAD_AMOUNT = "amounts must be finite, and at most 1e100 in size."
BAD_GRADE = "fe.graded takes finite grades of 0 or more. Clip them, or pass a code as ignore=."
UNSCORED = " In a table from fe.summary_sql, they count rows with a bad score or a third label."
MAX_EXPONENTIAL_GRADE = 500
LARGE_GRADE = (
    f"a gain of 2^grade - 1 takes grades up to {MAX_EXPONENTIAL_GRADE}. Rescale them, or leave out"
    " exponential=True."
)
MAPPING = " With a mapping as classes, columns hold its keys and results show its values."


def missing(column: str, rows: str) -> str:
    return (
        f"{column!r} is missing (null or NaN) in {rows} row(s). Fill them in, or leave them out"
        ' with missing="drop".'
    )


def not_a_score(column: str, rows: str) -> str:
    return (
        f"{column!r} is missing (null or NaN) in {rows} row(s), and only a score can be"
        " unretrieved. Fill them in: a result that nobody judged is usually labelled negative."
    )


def too_many_labels(column: str, pos_label: object, values: str, more: str = "") -> str:
    if pos_label is None:
        return (
            f"{column!r} holds labels such as {values}. The positive one is inferred only for"
            " Booleans, {0, 1} and {-1, 1}: with two labels, name it with pos_label=. More classes"
            f" need a score for each, or classes= or average= beside prediction.{more}"
        )
    return (
        f"{column!r} holds {values} besides pos_label={pos_label!r}, and a binary problem has two"
        f" labels. Check pos_label and the labels' spelling, or give a score for each class.{more}"
    )


def two_vocabularies(column: str, labels: str, predictions: str) -> str:
    return (
        f"No prediction is a label that {column!r} holds. Its labels are such as {labels}, and the"
        f" predictions such as {predictions}. Map one onto the other, or list all in classes=."
    )


def continuous(column: str, values: str) -> str:
    return (
        f"{column!r} holds continuous values, such as {values}, where labels belong. Are label and"
        " score swapped? Scores go in score=, not in label= or prediction=. A label that is a"
        " share goes in fe.soft(...)."
    )


def spellings(column: str, values: str) -> str:
    return (
        f"{column!r} spells one label in several ways: {values}. Clean the column, or list the"
        " labels in classes= if they really differ."
    )


def unknown_class(column: str, classes: Iterable[object], values: str, more: str = "") -> str:
    return (
        f"{column!r} holds {values}, not among the classes ({listing(classes)}). Add the class,"
        f" or filter those rows out.{more}"
    )


def names_for_ids(column: str, rows: str) -> str:
    return (
        f"{column!r} holds the values of classes in {rows} row(s), which would all count as"
        f" invalid.{MAPPING} Map the predictions to the keys."
    )


def absent_class(column: str, label: object) -> str:
    return (
        f"only names {label!r}, which is no class of {column!r}. Check its spelling, or list all"
        " the classes in classes=."
    )


def bad_weight(column: str, value: str) -> str:
    return f"The weight {column!r} holds {value}. Weights cannot be negative or infinite."


def bad_count(column: str, value: str) -> str:
    return (
        f"fe.counts takes whole numbers of rows up to 2^53, and {column!r} holds {value}. For"
        " sampling weights, pass the column itself as weight=."
    )


def bad_outcome(columns: str, value: str) -> str:
    return (
        f"fe.outcomes takes whole numbers of rows from 0 to 2^53, and {columns!r} holds {value}."
        " Pass the counts of positives and of negatives, not rates or sums of weights."
    )


def extreme_weight(column: str, value: str) -> str:
    low, high = WEIGHT_RANGE
    return (
        f"The largest weight in {column!r} is {value}, past the limit of {low} to {high}. Rescale."
    )


def out_of_range(column: str, reason: str, low: str, high: str) -> str:
    return f"{column!r} runs from {low} to {high}, and {reason}"


def inexact_integer(column: str, value: str) -> str:
    return (
        f"{column!r} holds {value}. Integers beyond 2^53 would merge as floats: subtract an offset,"
        " or use their ranks."
    )


def not_summing_to_one(model: str, needed_by: str, rows: str, example: str) -> str:
    return (
        f"The class probabilities of {model!r} do not sum to 1 in {rows} row(s), such as"
        f" {example}, and {needed_by} needs them to. Normalise them, wrap logits in fe.logits, or"
        " pass average=None to judge each class alone."
    )


def no_softmax(model: str, rows: str) -> str:
    return (
        f"The greatest logit of {model!r} is infinite in {rows} row(s), which leaves no softmax."
        " Float16 may have overflowed: compute the logits in Float32."
    )


def wrong_length(column: str, classes: int, lengths: str, rows: str) -> str:
    return (
        f"{column!r} holds lists of length {lengths} in {rows} row(s), and classes names"
        f" {classes}. Every list needs one value for each class.{UNWRAP if classes == 2 else ''}"
    )


def unmatched_scores(column: str, classes: Iterable[object], rows: str) -> str:
    return (
        f"{column!r} names a class twice, or a label that is not among the classes"
        f" ({listing(classes)}), in {rows} row(s). List each class once."
    )


def not_right_or_wrong(column: str, values: str) -> str:
    return (
        f"correct takes Booleans, or 0 and 1, and {column!r} holds {values}. Compare it with the"
        " mark that counts as right."
    )
