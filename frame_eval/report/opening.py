"""The sentences that open a report. None claims more than a test or an interval shows."""

from collections.abc import Iterator, Sequence

import polars as pl

from frame_eval.formula.scoring import Scale
from frame_eval.metrics.registry import Metric, resolve_all
from frame_eval.plots import intervals, text
from frame_eval.plots.call import Call
from frame_eval.plots.text import in_sentence
from frame_eval.report.differences import UNCLEAR, VERDICTS, Differences, Outcome, Untested, verdict
from frame_eval.report.headline import Scope, nothing_flagged
from frame_eval.report.markup import Html, Row, joined, notes, section, tag

MOST_NAMED, MOST_WORSE = 4, 8
_CHANCE_AUC = 0.5


def basics(call: Call, scope: Scope, overall: pl.DataFrame) -> list[Row]:
    """A row for each model, with the metrics that the findings need added to the headline's."""
    names = ["roc_auc"] if scope.has_scores else []
    if scope.is_single_label or not scope.has_scores:
        names.append("accuracy")
    if scope.why_not_probabilities is None:
        names += ["ece", "ece_floor"]
    required = resolve_all(names)
    missing = {n: m for n, m in required.items() if not _is_same(scope.metrics.get(n), m)}
    if not missing:
        return list(overall.to_dicts())
    if call.request.average == "samples":  # which only count metrics have
        call = call.with_options(average="macro")
    more, _ = intervals.summary(call, missing, "basics")
    known = overall.drop([f"{n}_{end}" for n in missing for end in ("low", "high")], strict=False)
    return list(known.with_columns(more).to_dicts())


def _is_same(metric: Metric | None, other: Metric) -> bool:
    if metric is None:
        return False
    return (metric.formula, metric.arguments) == (other.formula, other.arguments)


def opening(
    call: Call,
    scope: Scope,
    models: Sequence[Row],
    compared: pl.DataFrame | None,
    by_segment: pl.DataFrame | None,
    outcomes: Sequence[Outcome],
) -> Html:
    if scope.has_scores:
        sentences = list(_ranking(call, models))
    else:
        sentences = [f"Accuracy is {_values(call, models, 'accuracy')}."]
    choice: list[str] = []
    if compared is not None:
        choice += _comparison(call, scope, models[0]["model"], compared)
    if by_segment is not None:
        choice += _worse_segments(call, scope, models[0]["model"], by_segment)
    # The choice between the models leads, unless their scores are in doubt.
    is_sound = not scope.has_scores or all(_against_guessing(row) == "better" for row in models)
    sentences = choice + sentences if is_sound else sentences + choice
    if scope.flags_nothing:
        sentences.append(nothing_flagged(call))
    for outcome in outcomes:
        if isinstance(outcome, Untested):
            sentences.append(
                f"The {outcome.plural} were not tested for differences: {outcome.reason}."
            )
        elif outcome is not None:
            sentences.append(_levels(outcome, models))
    if scope.why_not_probabilities is None:
        sentences += _calibration(call, scope, models)
    return section("Findings", tag("ul", *(tag("li", s) for s in sentences)), notes(_method(call)))


def _method(call: Call) -> list[str]:
    confidence, cluster = call.confidence, call.request.cluster
    if confidence is None:
        return ["Nothing was tested, so any of this may be noise."]
    units = "Rows" if cluster is None else f"The values of {cluster.name}"
    return [
        f"Ranges are {intervals.caption(call)}s. A difference needs a p-value under"
        f" {1 - confidence:.2g}, adjusted for the number of tests in its section. Where none is"
        f" found, one may still exist. {units} are taken as independent."
    ]


def _ranking(call: Call, models: Sequence[Row]) -> Iterator[str]:
    """Findings on ROC AUC. Reversed scores come first, since they put the rest in doubt."""
    sentences = {
        "backwards": "ROC AUC is {}, clearly below the 0.5 of guessing: the order is reversed.",
        "below": "ROC AUC is {}, below the 0.5 of guessing, though that may be noise.",
        "unclear": "There is no evidence of ranking better than guessing: ROC AUC is {}.",
        "untested": "ROC AUC is {}, where guessing gives 0.5.",
        "better": "The scores rank better than guessing: ROC AUC is {}.",
        "undefined": "ROC AUC is undefined: it needs both positives and negatives.",
    }
    for kind, sentence in sentences.items():
        if rows := [row for row in models if _against_guessing(row) == kind]:
            finding = sentence.format(_values(call, rows, "roc_auc"))
            yield f"{finding} {_causes(call, rows)}" if kind in ("backwards", "below") else finding


def _against_guessing(row: Row) -> str:
    auc, low, high = row["roc_auc"], row.get("roc_auc_low"), row.get("roc_auc_high")
    if auc is None:
        return "undefined"
    if auc < _CHANCE_AUC:
        return "backwards" if high is not None and high < _CHANCE_AUC else "below"
    if low is None:
        return "untested"
    return "better" if low > _CHANCE_AUC else "unclear"


def _causes(call: Call, rows: Sequence[Row]) -> str:
    if call.has_classes:
        return (
            "Check that the scores are in the order of the classes, and that they are not"
            " distances or losses, where lower means more likely."
        )
    layout, named = call.request.layout, {row.get("model") for row in rows}
    scales = {m.scale for m in layout.models if m.name in named or not layout.names_models}
    if scales == {Scale.LOWER_IS_POSITIVE}:
        direction = "higher scores mean positive after all (drop fe.lower_is_positive)"
    else:
        direction = "lower scores mean positive (fe.lower_is_positive)"
    return (
        "The usual causes: the wrong label is taken as positive (pos_label), the score is that of"
        f" the other class, or {direction}."
    )


def _comparison(call: Call, scope: Scope, baseline: str, compared: pl.DataFrame) -> Iterator[str]:
    challengers = compared.drop_nulls("p_adjusted").partition_by("model")
    for part in challengers[:MOST_NAMED]:
        rows, model = part.to_dicts(), part["model"][0]
        by_verdict: dict[str, list[str]] = {word: [] for word in VERDICTS}
        for row in rows:
            metric = row["metric"]
            by_verdict[verdict(call, row, scope.metrics[metric])].append(in_sentence(metric))
        unclear = by_verdict.pop(UNCLEAR)
        claims = [(word, _listed(names)) for word, names in by_verdict.items() if names]
        if not claims:
            first = rows[0]
            yield (
                f"There is no evidence that “{model}” differs from “{baseline}” in"
                f" {_listed(unclear, 'or')}. The difference in {in_sentence(first['metric'])}"
                f" is {_with_range(first, 'diff')}."
            )
            continue
        (word, names), *others = claims
        sentence = f"“{model}” is {word} than “{baseline}” in {names}"
        sentence += "".join(f", but {word} in {names}" for word, names in others) + "."
        if unclear:
            sentence += f" There is no clear difference in {_listed(unclear, 'or')}."
        yield sentence
    if len(challengers) > MOST_NAMED:
        yield f"Models that are compared below, but not here: {len(challengers) - MOST_NAMED}."


def _worse_segments(call: Call, scope: Scope, baseline: str, tests: pl.DataFrame) -> Iterator[str]:
    tests = tests.drop_nulls("p_adjusted").sort("p_value", maintain_order=True)
    have_direction = [name for name, m in scope.metrics.items() if m.higher_is_better is not None]
    for model in (model.name for model in call.request.layout.models[1:]):
        own, is_ever_worse = tests.filter(model=model), False
        directed = [name for name in have_direction if name in own["metric"]]
        for name in directed:
            rows = own.filter(metric=name).to_dicts()
            if worse := [row for row in rows if verdict(call, row, scope.metrics[name]) == "worse"]:
                is_ever_worse, count = True, f"{len(worse):,} of {len(rows):,} segments"
                claim = f"“{model}” is worse than “{baseline}” in {in_sentence(name)} for {count}"
                named = _listed([_level(row, "baseline_value") for row in worse], most=MOST_WORSE)
                yield joined([tag("b", claim), f": {named}."])
        if directed and not is_ever_worse:
            yield (
                f"There is no evidence that “{model}” is worse than “{baseline}” in"
                f" {_listed(list(map(in_sentence, directed)), 'or')} for any segment."
            )


def _levels(outcome: Differences, models: Sequence[Row]) -> Html:
    metric, tested = in_sentence(outcome.metric), outcome.tested
    count, differ = tested["level"].n_unique(), tested.filter("differs")
    which = f"{count:,} {outcome.plural}"
    if outcome.untested:
        which += " that could be tested"
    if differ.is_empty():
        which = f"any of the {which}" if count > 1 else tested["level"][0]
        return joined([f"There is no evidence that {metric} in {which} differs from the rest."])
    sentence = f"In {differ['level'].n_unique():,} of the {which}, {metric} differs from the rest."
    if "model" not in differ.columns:
        return joined([f"{sentence} It is {_lower_and_higher(differ)}."])
    parts = differ.partition_by("model", as_dict=True)
    names = [row["model"] for row in models if (row["model"],) in parts][:MOST_NAMED]
    items = (tag("li", f"For “{name}” it is {_lower_and_higher(parts[name,])}.") for name in names)
    return joined([f"{sentence} This compares each model with itself.", tag("ul", *items)])


def _lower_and_higher(differ: pl.DataFrame) -> str:
    diff = pl.col("diff")
    sides = {"lower": differ.filter(diff < 0), "higher": differ.filter(diff > 0)}
    return "; and ".join(
        f"{word} in {_listed([_level(row) for row in rows.to_dicts()], most=2)}"
        for word, rows in sides.items()
        if len(rows)
    )


def _level(row: Row, against: str = "reference_value") -> str:
    value, other = text.number(row["value"]), text.number(row[against])
    return f"{row['level']} ({value} against {other})"


def _calibration(call: Call, scope: Scope, models: Sequence[Row]) -> Iterator[str]:
    """Findings on ECE. Its lower bound allows for noise, so one above 0 shows miscalibration."""
    scores = "the top class's probabilities" if scope.is_single_label else "the probabilities"
    for row in [row for row in models if row["ece"] is not None][:MOST_NAMED]:
        subject = f"{scores} of “{row['model']}”" if call.request.layout.names_models else scores
        if row.get("ece_low") is None:
            claim = f"The calibration of {subject} was not tested"
        elif row["ece_low"] > 0:
            claim = f"{subject[0].upper()}{subject[1:]} are miscalibrated beyond noise"
        else:
            claim = f"There is no evidence that {subject} are miscalibrated"
        floor = f", where noise alone would give {text.number(row['ece_floor'])}"
        floor = floor if call.request.cluster is None else ""  # it assumes independent rows
        yield f"{claim}: ECE is {_with_range(row, 'ece')}{floor}."


def _values(call: Call, rows: Sequence[Row], column: str) -> str:
    suffix = " for “{model}”" if call.request.layout.names_models else ""
    return _listed([_with_range(row, column) + suffix.format_map(row) for row in rows])


def _with_range(row: Row, column: str) -> str:
    value, low, high = row[column], row.get(f"{column}_low"), row.get(f"{column}_high")
    ends = "" if low is None else f" ({text.number(low)} to {text.number(high)})"
    return text.number(value) + ends


def _listed(items: Sequence[str], joint: str = "and", most: int = MOST_NAMED) -> str:
    if len(items) > most + 1:
        items = [*items[:most], f"{len(items) - most:,} more"]
    *first, last = items
    return f"{', '.join(first)} {joint} {last}" if first else last
