"""The calls whose outcomes `frozen` saves: products of methods, options and kinds of frame.

A call's name is `section/method/options/host`, with `/chunked` where it takes the paths of a
large frame. Options that do not go together stay in, since their refusal is an outcome too.
"""

import datetime
import inspect
import runpy
import zlib
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl

import frame_eval as fe

ROWS = 120
CLASSES = ["cat", "dog", "fox"]
FRAME_HOSTS = ["eager", "lazy", "streamed", "pandas"]


class Call(NamedTuple):
    run: Callable
    engine: str = "in-memory"
    chunk_rows: int | None = None


def generated():
    rng = np.random.default_rng(0)
    z = rng.normal(-0.4, 1.5, ROWS)
    p, q = (1 / (1 + np.exp(-x)) for x in (z, z + rng.normal(0, 1, ROWS)))
    animal = rng.integers(0, 3, ROWS)
    logits = rng.normal(size=(ROWS, 3)) + np.eye(3)[animal]
    probs = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    frame = pl.DataFrame(
        {
            "y": (rng.random(ROWS) < p).astype(np.int64),
            "p": p,
            "q": q,
            "z": z,
            "g": rng.choice(["north", "south", "west"], ROWS),
            "h": rng.integers(1, 3, ROWS),
            "w": rng.exponential(size=ROWS) * (rng.random(ROWS) > 0.05),
            "count": rng.integers(0, 4, ROWS),
            "user": rng.integers(0, 15, ROWS),
            "cut": rng.choice([0.3, 0.5, 0.7], ROWS),
            "time": np.sort(rng.integers(0, 60, ROWS)),
            "id": animal,
            "animal": np.array(CLASSES)[animal],
            "guess": np.array(CLASSES)[probs.argmax(axis=1)],
            "probs": probs.tolist(),
            "logits": logits.tolist(),
            "hot": (rng.random((ROWS, 3)) < probs).astype(int).tolist(),
        }
        | dict(zip(CLASSES, probs.T, strict=True))
    )

    def with_gaps(name, every):
        return pl.when(pl.int_range(pl.len()) % every > 0).then(name).alias(f"{name}_gaps")

    y, p = pl.col("y"), pl.col("p")
    frame = frame.with_columns(
        *(pl.col("hot").list.get(i).alias(f"is_{name}") for i, name in enumerate(CLASSES)),
        tags=pl.Series([[c for c, on in zip(CLASSES, h, strict=True) if on] for h in frame["hot"]]),
        said=pl.concat_list(pl.struct(label=pl.lit(name), score=name) for name in CLASSES),
        struct=pl.struct(CLASSES),
        tied=p.round(1),
        single=p.round(1).cast(pl.Float32),
        points=(p * 40).cast(pl.Int32) - 20,
        extreme=pl.col("z").round().replace([-3, 3], [-np.inf, np.inf]),
        flag=(p > 0.5).cast(pl.Int64),
        right=(p > 0.5) == y,
        right_q=(pl.col("q") > 0.5) == y,
        truth=y == 1,
        word=y.replace_strict({0: "no", 1: "yes"}),
        padded=pl.when(pl.col("user") == 3).then(-100).otherwise(y),
        by_group=pl.when(y == 0, g="south").then(-1).otherwise(y),
        level=pl.col("g").cast(pl.Enum(["west", "east", "north", "south"])),
        spelled=pl.when(h=1, g="west").then(pl.lit("West ")).otherwise("g"),
        day=pl.lit(datetime.date(2024, 1, 1)) + pl.duration(days="h"),
    )
    gaps = {"y": 11, "p": 7, "w": 13, "g": 9, "guess": 8, "cat": 7, "is_dog": 5, "animal": 17}
    return frame.with_columns(with_gaps(name, every) for name, every in gaps.items())


def as_pandas(frame):
    """Needs no pyarrow."""
    columns = {s.name: s.to_numpy() if s.dtype.is_numeric() else s.to_list() for s in frame}
    enums = {s.name: s.dtype.categories.to_list() for s in frame if s.dtype == pl.Enum}
    ordered = {name: pd.CategoricalDtype(values, ordered=True) for name, values in enums.items()}
    return pd.DataFrame(columns).astype(ordered)


def every_metric(*families, whole_rows=False):
    """The registered metrics, with their parameters set. Those for whole rows refuse weights."""
    values = {"beta": 2, "fp": 1, "fn": 5, "k": 2, "max_fpr": 0.3, "fpr": 0.25, "rate": 0.4}
    values |= {"precision": 0.6, "recall": 0.5, "p_target": 0.2}
    metrics = {}
    for name, family in fe.list_metrics().select("name", "family").rows():
        if (
            family in families
            and name not in UNFROZEN
            and (whole_rows or name not in FOR_WHOLE_ROWS)
        ):
            metric = getattr(fe.metrics, name)
            parameters = inspect.signature(metric).parameters
            metrics[name] = metric(**{p: values[p] for p in parameters if p in values})
    return metrics


DATA = generated()
# These came after the results were first frozen.
UNFROZEN = ("amount_recall", "mrr_at_k", "hit_rate_at_k")
FOR_WHOLE_ROWS = ("reciprocal_rank", "ndcg_at_k", "binomial_p")
COUNT, RANKING, PROBABILITY = (every_metric(name) for name in ("count", "ranking", "probability"))
WITH_OPTIONS = {
    "net_benefit": COUNT.pop("net_benefit"),  # apart, since it refuses most kinds of score
    "ap_11": fe.metrics.interpolated_ap(11),
    "pauc": fe.metrics.partial_auc(0.3, standardize=True),
    "ece_quantile": fe.metrics.ece(4, "quantile"),
    "ece_isotonic": fe.metrics.ece(strategy="isotonic"),
    "profit": fe.metrics.from_counts("profit", lambda c: 10 * c.tp - 3 * c.fp),
    "best": fe.metrics.from_sweep("best", lambda s: (10 * s.tp - 3 * s.fp).max().clip(0)),
    "mean_cut": fe.metrics.from_sweep("mean_cut", lambda s: s.threshold.mean()),
}
BINARY = every_metric("count", "ranking", "probability", whole_rows=True) | WITH_OPTIONS
FEW = ["roc_auc", "average_precision", "f1", "recall"]
BOOTSTRAP = {"ci": 0.9, "resamples": 20, "seed": 3}

# Each is a method and its options. The name of the method ends at the first space.
SUMMARIES = {
    "metrics count": {"metrics": COUNT},
    "metrics ranking": {"metrics": RANKING},
    "metrics probability": {"metrics": PROBABILITY},
    "metrics sums": {"metrics": ["net_benefit", "brier", "log_loss", "ece"]},
    "roc_auc": {},
}
TABLES = {
    "confusion": {"normalize": "actual"},
    "sweep": {"metrics": ["f1", "mcc"]},
    "sweep given": {"metrics": ["precision"], "thresholds": [0.1, 0.7, 0.5]},
    "roc": {},
    "pr": {"max_points": 7},
    "calibration": {"bins": 4},
    "gains": {"bins": 3},
    "choose_threshold": {"maximize": "recall", "at_least": {"precision": 0.6}},
}
TESTS = {
    "compare_groups": {"across": "g", "metrics": FEW},
    "compare_groups reference": {"across": "g", "reference": ["west"], "adjust": "bh"},
    "gaps": {"across": "g"},
    "slices": {"over": ["g", "cut"], "min_class_count": 3},
}
OTHER_METHODS = {
    "metrics default": {},
    "metrics with options": {"metrics": WITH_OPTIONS},
    "metrics whole rows": {"metrics": {name: BINARY[name] for name in FOR_WHOLE_ROWS}},
    "classification_report": {},
    "calibration quantile": {"bins": 4, "strategy": "quantile"},
    "calibration isotonic": {"strategy": "isotonic"},
    "calibration edges": {"bins": [0, 0.3, 0.7, 1]},
    "gains edges": {"bins": [0, 0.3, 0.7, 1]},
    "roc thinned": {"max_points": 5},
    "choose_threshold sure": {"minimize": "fpr", "at_least": {"recall": 0.5}, "confidence": 0.9},
}
FITS = {
    f"fit_calibration {method}": {"method": method, "min_class_count": 3}
    for method in ("platt", "intercept", "temperature", "isotonic")
}
SHORTCUTS = {
    name: {}
    for name in (
        *("average_precision", "mean_average_precision", "eer", "log_loss", "brier", "ece"),
        *("accuracy", "precision", "recall", "specificity", "f1"),
    )
}

READINGS = {
    "plain": {},
    "by": {"by": "g"},
    "weights": {"by": "h", "weight": "w"},
    "counts": {"by": "h", "weight": fe.counts("count"), "score": "tied"},
    "prevalence": {"by": "h", "prevalence": 0.1},
    "subtotals": {"by": fe.rollup("g_gaps", "h"), "score": ["p", "tied"]},
    "drop": {"label": "y_gaps", "score": ["p_gaps", "q"], "weight": "w_gaps", "missing": "drop"},
    "unretrieved": {"by": "h", "score": "p_gaps", "missing": "unretrieved"},
    "soft": {"by": "h", "label": fe.soft("q")},
    "logits": {"score": fe.logits("z"), "by": "h"},
    "mixed scales": {"score": ["p", fe.logits("z")], "weight": "w"},
    "lower": {"score": fe.lower_is_positive("points"), "by": "h"},
    "Float32": {"score": "single", "label": "truth"},
    "ignore": {"label": "padded", "ignore": -100, "by": "level"},
    "no label": {"label": None, "by": "h"},
}
RARER_READINGS = {
    "text label": {"label": "word", "pos_label": "no"},
    "infinities": {"score": "extreme", "by": "h", "threshold": 0},
    "threshold column": {"threshold": "cut", "by": "day"},
    "Float32 threshold": {"score": "single", "threshold": 0.7},
    "lower threshold": {"score": fe.lower_is_positive("points"), "threshold": 3},
    "prediction": {"score": None, "prediction": "flag"},
    "invalid": {"score": None, "prediction": "y_gaps", "invalid": "wrong"},
    "cube": {"by": fe.cube("level", "h"), "weight": "w"},
    "grouping sets": {"by": fe.grouping_sets(["g"], ["h"])},
    "one class": {"by": "y"},
    "small groups": {"by": ["user", "time"]},
    "spellings": {"by": "spelled"},
    "per": {"per": "user", "by": "h"},
}
INTERVALS = {
    "auto": {"ci": 0.95, "by": "h"},
    "auto weights": {"ci": 0.9, "weight": "w", "score": "tied"},
    "auto counts": {"ci": 0.9, "weight": fe.counts("count")},
    "auto prevalence": {"ci": 0.9, "prevalence": 0.2},
    "auto cluster": {"ci": 0.9, "cluster": "user", "by": fe.rollup("h")},
    "auto unretrieved": {"ci": 0.9, "score": "p_gaps", "missing": "unretrieved"},
    "classic": {"ci": 0.9, "interval": "classic"},
    "bootstrap": BOOTSTRAP | {"by": fe.rollup("h"), "weight": "w"},
    "bootstrap counts": BOOTSTRAP | {"weight": fe.counts("count"), "score": "tied"},
    "bootstrap cluster": BOOTSTRAP | {"cluster": "user", "by": "h"},
    "per": {"ci": 0.9, "per": "user"},
}

SCORES = {name: name for name in CLASSES}
LABELS = {name: f"is_{name}" for name in CLASSES}
LISTED = {"label": "animal", "classes": CLASSES}
MAIN_LAYOUTS = {
    "columns": {"label": "animal", "score": SCORES},
    "multilabel": {"label": LABELS, "score": SCORES},
    "long": {"class_col": "animal"},
    "predicted": LISTED | {"score": None, "prediction": "guess"},
}
OTHER_LAYOUTS = {
    "list": LISTED | {"score": "probs"},
    "struct": {"label": "animal", "score": "struct"},
    "pipeline": LISTED | {"score": "said"},
    "softmax": {"label": "id", "score": fe.logits("logits"), "classes": dict(enumerate(CLASSES))},
    "multi-hot": LISTED | {"label": "hot", "score": fe.logits("logits")},
    "label lists": LISTED | {"label": "tags", "score": "probs"},
    "mask": {"label": LABELS | {"dog": "is_dog_gaps"}, "score": SCORES, "missing": "mask"},
    "drop": {"label": "animal_gaps", "score": SCORES | {"cat": "cat_gaps"}, "missing": "drop"},
    "long unretrieved": {"class_col": "animal", "score": "p_gaps", "missing": "unretrieved"},
    "invalid": LISTED | {"score": None, "prediction": "guess_gaps", "invalid": "wrong"},
    "only": {"label": "animal", "score": SCORES, "only": ["fox", "cat"]},
    "ignore": {"label": "animal", "score": SCORES, "ignore": "dog"},
    "mixed scales": LISTED | {"score": ["probs", fe.logits("logits")]},
}
CLASS_METHODS = {
    "metrics default": {"by": "h"},
    "classification_report": {"ci": 0.9, "by": "h"},
    "confusion": {"by": fe.rollup("h"), "weight": "w"},
}


def without_extra_models(options):
    return {name: value for name, value in options.items() if name != "score"}


def evaluated(frame, host, method, options):
    source = {"eager": lambda: frame, "pandas": lambda: as_pandas(frame)}.get(host, frame.lazy)()
    return getattr(fe.evaluate(source), method)(**options)


def crossed(section, methods, variants, frame=DATA, hosts=None, run=evaluated):
    """Each method with each variant's options, on all of `hosts` or else on one kind of frame.

    Every AUC and a fifth of the other calls run again in chunks of a few rows.
    """
    for (method, own), (variant, options) in product(methods.items(), variants.items()):
        name = f"{section}/{method}/{variant}"
        arguments = {"label": "y", "score": "p"} | own | options
        method_name = method.partition(" ")[0]
        if method_name == "drift":
            del arguments["label"]
        for host in hosts or [one_of(FRAME_HOSTS, name)]:
            call = partial(run, frame, host, method_name)
            engine = "streaming" if host == "streamed" else "in-memory"
            yield f"{name}/{host}", Call(partial(call, arguments), engine)
            if one_of(range(5), f"{name}/{host}") == 0 or method == "roc_auc":
                in_chunks = partial(call, with_few_resamples(method_name, arguments))
                yield f"{name}/{host}/chunked", Call(in_chunks, engine, max(len(frame) // 7, 2))


def with_few_resamples(method, options):
    """The default of 1,000 takes many seconds in chunks of a few rows."""
    has_interval = "ci" in options or method in ("compare", "compare_groups", "gaps", "slices")
    if has_interval and method not in ("sweep", "roc", "pr") and "resamples" not in options:
        return {"interval": "auto", "resamples": 20} | options
    return options


def one_of(choices, name):
    """Picks by the name alone, so that adding a call changes no other."""
    return choices[zlib.crc32(name.encode()) % len(choices)]


def pick(options, *names):
    return {name: options[name] for name in names}


def binary_calls():
    common = pick(READINGS, "plain", "by", "weights")
    yield from crossed("binary", SUMMARIES, common, hosts=FRAME_HOSTS)
    yield from crossed("binary", SUMMARIES, {k: READINGS[k] for k in READINGS if k not in common})
    yield from crossed("binary", TABLES, READINGS)
    yield from crossed("binary", pick(SUMMARIES, "metrics count", "roc_auc"), RARER_READINGS)
    some = pick(READINGS, "weights", "counts", "subtotals")
    yield from crossed("binary", OTHER_METHODS | TESTS | FITS, some)
    yield from crossed("binary", SHORTCUTS, pick(READINGS, "by"))
    drift = {"drift": {"across": "g", "reference": "west", "bins": 4}}
    yield from crossed("binary", drift, some | pick(READINGS, "logits", "drop", "lower"))
    marks = {"correct": {"label": None, "score": None, "correct": ["right", "right_q"]}}
    tests = {"compare": {}, "metrics": {"ci": 0.9}} | pick(TESTS, "gaps", "slices")
    yield from crossed("binary", tests, marks)
    yield from crossed(
        "empty", SUMMARIES | TABLES | TESTS, pick(common, "plain", "weights"), DATA.clear()
    )


def interval_calls():
    yield from crossed("ci", {k: v for k, v in SUMMARIES.items() if k != "metrics sums"}, INTERVALS)
    some = pick(INTERVALS, "auto", "auto weights", "auto cluster", "classic", "bootstrap")
    yield from crossed("ci", pick(TABLES, "sweep given", "roc", "pr", "calibration", "gains"), some)
    yield from crossed("ci", pick(TESTS, "compare_groups", "gaps"), INTERVALS)
    resampled = {"cluster": {"cluster": "user"}, "bootstrap": {"resamples": 20, "seed": 3}}
    yield from crossed("ci", pick(TESTS, "slices"), resampled)
    compare = {"compare": {"score": ["q", "p"], "metrics": [*FEW, "accuracy", "ks"]}}
    paired = {name: without_extra_models(options) for name, options in INTERVALS.items()}
    yield from crossed("ci", compare, paired | pick(READINGS, "drop", "mixed scales", "subtotals"))


def class_calls():
    layouts = MAIN_LAYOUTS | OTHER_LAYOUTS
    yield from crossed("classes", CLASS_METHODS, layouts)
    for average in (None, "macro", "weighted", "micro", "samples"):
        options = {"average": average, "by": "h"}
        methods = {
            f"metrics count {average}": options | {"metrics": COUNT},
            f"metrics scores {average}": options | {"metrics": RANKING | PROBABILITY},
            f"f1 ci {average}": options | {"ci": 0.9, "weight": "w"},
        }
        yield from crossed("classes", methods, MAIN_LAYOUTS)
    methods = pick(TABLES, "roc", "sweep given", "calibration", "gains", "choose_threshold") | {
        "roc_auc ci": {"ci": 0.9, "cluster": "user"},
        "metrics bootstrap": BOOTSTRAP | {"metrics": FEW},
        "f1 per": {"per": "user", "ci": 0.9},
        "f1 thresholds": {"threshold": {"cat": 0.5, "dog": 0.4, "fox": 0.3}},
        "compare_groups": TESTS["compare_groups"],
    }
    yield from crossed("classes", methods, pick(layouts, "columns", "multilabel", "long"))
    methods = {
        "metrics one label": {"metrics": every_metric("multiclass", "ordinal"), "by": "h"},
        "metrics one label ci": {"metrics": every_metric("multiclass", "ordinal"), "ci": 0.9},
        "calibration top": {"top_label": True, "bins": 3},
    }
    yield from crossed("classes", methods, pick(layouts, "list", "softmax", "mixed scales"))
    methods = {"metrics multilabel": {"metrics": every_metric("multilabel"), "ci": 0.9}}
    yield from crossed("classes", methods, pick(layouts, "multilabel", "mask", "multi-hot"))
    yield from crossed("classes", {"compare": {"metrics": FEW}}, pick(layouts, "mixed scales"))
    yield from crossed("empty", CLASS_METHODS, MAIN_LAYOUTS, DATA.clear())


def with_own_table(frame, host, method, options):
    """Fits thresholds or a calibration, and applies that table to the same rows."""
    table = evaluated(frame, host, method, options)
    if method == "fit_calibration":
        given = {name: options[name] for name in ("score", "class_col") if name in options}
        result = evaluated(frame, host, "calibrate", given | {"table": table})
        is_pandas = host == "pandas"
        return result.drop(columns=frame.columns) if is_pandas else result.drop(frame.columns)
    given = {name: value for name, value in options.items() if name not in TABLES[method]}
    return evaluated(frame, host, "f1", given | {"threshold": table})


def table_calls():
    variants = pick(READINGS, "weights", "subtotals", "logits", "lower")
    variants |= pick(MAIN_LAYOUTS, "columns", "long")
    methods = pick(TABLES, "choose_threshold") | FITS
    yield from crossed("applied", methods, variants, run=with_own_table)


GROUPINGS = {
    "group_by": lambda frame: frame.group_by("g_gaps"),
    "lazy group_by": lambda frame: frame.lazy().group_by("g", odd=pl.col("user") % 2),
    "pandas groupby": lambda frame: as_pandas(frame).groupby(["level", "h"], observed=False),
    "dynamic": lambda frame: frame.group_by_dynamic("time", every="15i", period="30i"),
    "rolling": lambda frame: frame.head(30).lazy().rolling("time", period="5i", closed="left"),
}


def grouped(frame, host, method, options):
    return getattr(fe.evaluate(GROUPINGS[host](frame)), method)(**options)


def grouped_calls():
    methods = {"metrics": {"metrics": FEW, "ci": 0.9}, "brier": {}, "roc": {}, "confusion": {}}
    variants = {"plain": {}, "columns": MAIN_LAYOUTS["columns"]}
    yield from crossed("grouped", methods, variants, hosts=GROUPINGS, run=grouped)
    computed = {"computed": {"score": pl.col("p").rank(), "weight": pl.col("w") + 1}}
    hosts = ["group_by", "lazy group_by", "dynamic"]
    yield from crossed("grouped", {"roc_auc": {}}, computed, hosts=hosts, run=grouped)
    yield from crossed("binary", {"roc_auc": {}}, computed, hosts=["eager", "streamed"])


CONTEXTS = {
    "select": lambda frame, values: frame.select(values),
    "agg": lambda frame, values: frame.group_by("g").agg(values).sort("g"),
    "streamed": lambda frame, values: frame.lazy().group_by("g").agg(values).sort("g"),
    "over": lambda frame, values: frame.select(value.over("g") for value in values).head(9),
    "windows": lambda frame, values: (
        frame.head(30).rolling("time", period="5i", closed="left").agg(values)
    ),
}


def expressed(frame, host, _, options):
    """The metrics as expressions. `rows` filters each column within its group."""
    options = dict(options)
    metrics, rows, score = options.pop("metrics"), options.pop("rows", None), options.pop("score")
    score = pl.col(score)
    if rows is not None:
        columns = {name: options[name] for name in ("label", "weight") if name in options}
        options |= {name: pl.col(column).filter(rows) for name, column in columns.items()}
        score = score.filter(rows)
    values = [score.eval.metric(m, **options).name.prefix(f"{k} ") for k, m in metrics.items()]
    return CONTEXTS[host](frame, values)


def expression_calls():
    each = {name: {"metrics": {name: metric}} for name, metric in BINARY.items()}
    each["roc_auc_ovo"] = {"metrics": {"ovo": "roc_auc_ovo"}}
    variants = {"plain": {}, "weights": {"weight": "w", "score": "tied"}}
    yield from crossed("expression", each, variants, hosts=["agg"], run=expressed)
    families = {
        "count": {"metrics": pick(BINARY, "tp", "f1", "net_benefit")},
        "ranking": {"metrics": pick(BINARY, "roc_auc", "average_precision", "eer_threshold")},
        "probability": {"metrics": pick(BINARY, "brier", "log_loss", "ece")},
    }
    variants = {
        "empty groups": {"rows": pl.col("g") != "south"},
        "empty weighted groups": {"rows": pl.col("g") != "south", "weight": "w"},
        "one class": {"rows": pl.col("y") == 1},
        "no weight": {"weight": pl.col("w") * (pl.col("g") != "south")},
        "literal weight": {"weight": pl.lit(2.0)},
        "counts": {"weight": fe.counts("count")},
        "soft": {"label": fe.soft("q"), "weight": "w"},
        "drop": {"label": "y_gaps", "score": "p_gaps", "weight": "w_gaps", "missing": "drop"},
        "unretrieved": {"score": "p_gaps", "missing": "unretrieved"},
        "threshold column": {"threshold": "cut"},
        "threshold of the group": {"threshold": pl.col("p").median()},
        "negative label by group": {"label": "by_group"},
        "text label": {"label": "word", "pos_label": "no"},
        "Float32": {"score": "single", "threshold": 0.7, "label": "truth"},
    }
    any_score = {
        "integers": {"score": "points", "threshold": 0},
        "infinities": {"score": "extreme", "threshold": 0},
    }
    methods = pick(families, "count", "ranking")
    yield from crossed("expression", methods, any_score, hosts=["agg", "select"], run=expressed)
    yield from crossed("expression", families, variants, hosts=["agg", "select"], run=expressed)
    some = {"plain": {}} | pick(variants, "drop", "negative label by group")
    hosts = ["streamed", "over", "windows"]
    yield from crossed("expression", families, some, hosts=hosts, run=expressed)
    unlabelled = {"no label": {"metrics": pick(BINARY, "alert_rate", "mean_score"), "label": None}}
    yield from crossed("expression", unlabelled, {"plain": {}}, hosts=CONTEXTS, run=expressed)
    empty = {"no rows": {}}
    yield from crossed("expression", families, empty, DATA.clear(), CONTEXTS, expressed)


def bad_data_calls():
    table = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "support" / "bad_data.py"))
    dtypes = {
        "as given": {},
        "narrow": {pl.Float64: pl.Float32, pl.Int64: pl.Int8, pl.String: pl.Categorical},
        "other": {pl.Float64: pl.Decimal(12, 5), pl.Int64: pl.Float64},
    }
    for (fault, bad), (kind, casts) in product(table["BAD_DATA"].items(), dtypes.items()):
        frame = table["frame"](**bad.columns).cast(casts, strict=False)
        variant = {f"{fault}, {kind}": bad.options}
        metric = {"metrics": {"metrics": {"m": bad.metric or "f1"}}}
        yield from crossed("bad", metric, variant, frame, None if casts else FRAME_HOSTS)
        if not casts:
            # Of two bad groups, either may raise first, so these frames have one group.
            one_group, hosts = frame.with_columns(g=0), ["select", "agg"]
            yield from crossed("bad expression", metric, variant, one_group, hosts, expressed)
        if kind == "narrow" and not bad.metric:
            yield from crossed("bad", {"roc_auc": {"by": "g"}}, variant, frame)
    faults = {
        "negative label by group": {"label": "by_group", "by": "g"},
        "fractional counts": {"weight": fe.counts("w")},
        "shares past one": {"label": fe.soft("z")},
        "unknown class": {"label": "animal", "score": pick(SCORES, "cat", "dog")},
        "no sum of one": {"label": "animal", "score": SCORES | {"cat": "p"}},
        "short lists": {"label": "animal", "score": "probs", "classes": [*CLASSES, "owl"]},
        "null prediction": OTHER_LAYOUTS["invalid"] | {"invalid": "raise"},
        "null cluster": {"cluster": "g_gaps", "ci": 0.9},
        "unknown column": {"by": "G"},
        "unknown option": {"wieght": "w"},
    }
    yield from crossed("bad", {"metrics": {}}, faults, hosts=["eager", "streamed"])


def all_calls():
    """Every call, by name."""
    sections = [binary_calls, interval_calls, class_calls, table_calls, grouped_calls]
    sections += [expression_calls, bad_data_calls]
    named = {}
    for name, call in (pair for section in sections for pair in section()):
        assert name not in named, name
        named[name] = call
    return named
