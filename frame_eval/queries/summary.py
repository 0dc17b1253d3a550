"""`summarize`: label counts for each rounded score. The rounding rule is part of format 1."""

import math
from dataclasses import replace

import polars as pl

from frame_eval.checks.requirements import InputRequirements, ScoreRange
from frame_eval.errors import EvalError, whole_number
from frame_eval.formula.columns import IS_PENDING, LABEL, SCORE, WEIGHT
from frame_eval.formula.scoring import Scale
from frame_eval.formula.term import ONE, Operand, Term, apply
from frame_eval.queries.query import Output, Query
from frame_eval.queries.shapes import Combined, PerRow, PerScore
from frame_eval.request.layout import Kind
from frame_eval.request.request import Request

# Float64 holds whole numbers of 15 digits exactly, and powers of ten up to 10^22.
MAX_DIGITS, MAX_DECIMALS = 15, 22
_OTHER_SCALES = "Wrap logits in fe.logits. For scores on any other scale, pass digits=None."


def rounded_probability(p: Term, digits: int) -> Term:
    """Round so that min(p, 1 - p) keeps `digits` significant digits.

    Comparisons find the decade, since engines differ in the last bit of a logarithm or a power.
    """
    decimals = range(MAX_DECIMALS, digits - 1, -1)
    edges = (0.0, *(float(f"1e{digits - k}") for k in decimals[:-1]), math.inf)
    nearer_end = p >= 0.5
    decade = apply("bin_among_exact", (p - nearer_end).abs(), value=edges)
    scale = apply("edge_at", decade, value=tuple(float(10**k) for k in decimals))
    return _nearest(p, scale, nearer_end)


def _nearest(score: Term, scale: Operand, origin: Operand = 0) -> Term:
    """The nearest multiple of 1 / scale, with halves rounded up.

    IEEE 754 defines each step exactly. Measuring from a nearby whole `origin` keeps the last
    digits. A score too large to have a digit of that size stays as it is.
    """
    offset = score.filter(score.abs() < 10.0**MAX_DIGITS / scale) - origin
    steps = (offset * scale + 0.5).floor() + origin * scale
    return (steps / scale).fill_null(score)


def summarize(request: Request, digits: int | None) -> Query:
    layout = request.layout
    if layout.is_soft or request.binary.is_sampled:
        raise EvalError(
            "A summary holds whole counts, so it takes neither sampling weights nor fe.soft. If a"
            " row stands for several, pass weight=fe.counts(...). Put a stratum of a sample in by."
        )
    if request.has_unretrieved or request.masks_missing:
        raise EvalError('summarize takes missing="raise" or "drop". It counts null labels in n.')
    ranges: tuple[ScoreRange, ...] = ()
    if digits is None:
        score = SCORE + 0.0  # turns -0.0 into 0.0
    else:
        digits = whole_number("digits", digits, 1, MAX_DIGITS)
        logit = _nearest(SCORE, float(10 ** (digits - 1)))
        score = layout.scoring.if_logits(logit, rounded_probability(SCORE, digits))
        reason = f"summarize rounds probabilities, within [0, 1]. {_OTHER_SCALES}"
        ranges = (ScoreRange(0, 1, reason, of_probabilities=True),)
    if layout.scoring.models_on(Scale.LOWER_IS_POSITIVE):
        if digits is not None:
            raise EvalError(f"A score in fe.lower_is_positive is no probability. {_OTHER_SCALES}")
        # The summary holds the scores in their own units, and is wrapped again when it is read.
        models = tuple(replace(model, scale=Scale.PLAIN) for model in layout.models)
        layout = replace(layout, models=models)

    rows = WEIGHT if request.has_counts else ONE
    is_labelled = ~IS_PENDING if layout.labels else SCORE < SCORE
    outputs = [
        Output("score", pl.Float64),
        Output("n", pl.Int64, rows.sum()),
        Output("n_pos", pl.Int64, (rows * (is_labelled & LABEL)).sum()),
        Output("n_neg", pl.Int64, (rows * (is_labelled & ~LABEL)).sum()),
    ]
    request = replace(request, layout=layout, has_pending_labels=True)
    requirements = InputRequirements(ranges, labels=False)
    return Query(request, PerScore(score, digits), outputs, requirements, every_class=False)


def summary_hint(query: Query) -> str:
    """For an engine's refusal: the advice to summarize, if a summary can answer the query."""
    request, layout = query.request, query.request.layout
    is_binary = layout.kind in (Kind.BINARY, Kind.LONG) and not (layout.predicted or layout.is_soft)
    needs_rows = query.baseline is not None or isinstance(query.shape, Combined | PerRow)
    if not is_binary or needs_rows or request.binary.is_sampled or request.has_unretrieved:
        return ""
    counts = 'fe.outcomes("n_pos", "n_neg")' if layout.labels else 'weight=fe.counts("n")'
    return (
        " Or call summarize here, with the other columns that you need in by, collect its small"
        f" result, and run this on that with {counts}."
    )
