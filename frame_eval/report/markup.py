"""HTML elements, in which every plain string is escaped, and numbers as cards and tables."""

import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from frame_eval.plots import text
from frame_eval.plots.call import Call
from frame_eval.plots.panels import columns_of, dimensions_of, largest, matching, names_of, title_of
from frame_eval.plots.segments import SMALL_DEFINITION, is_small

Row = Mapping[str, Any]
MOST_LISTED = 50


class Html(str):
    """Markup that needs no further escaping."""


def joined(parts: Iterable[str]) -> Html:
    return Html("".join(part if isinstance(part, Html) else html.escape(part) for part in parts))


def tag(name: str, *children: str, kind: str = "") -> Html:
    """An element. `kind` is its class."""
    opening = f'{name} class="{html.escape(kind)}"' if kind else name
    return Html(f"<{opening}>{joined(children)}</{name}>")


def section(title: str, *children: str) -> Html:
    return tag("section", tag("h2", title), *children)


def notes(texts: Iterable[str]) -> Html:
    text = " ".join(texts).strip()
    return tag("p", text, kind="note") if text else Html()


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Html:
    """The first cell of each row names it."""
    head = tag("thead", tag("tr", *(tag("th", title) for title in header)))
    body = (tag("tr", tag("th", name), *(tag("td", c) for c in cells)) for name, *cells in rows)
    return tag("div", tag("table", head, tag("tbody", *body)), kind="scroll")


def interval(row: Row, column: str, write: Callable[[Any], str] = text.number) -> Html:
    low, high = row.get(f"{column}_low"), row.get(f"{column}_high")
    return Html() if low is None else tag("small", f"{write(low)} to {write(high)}")


def signed(row: Row) -> Html:
    """A row's difference, above its interval."""
    diff = row["diff"]
    return joined(["+" if diff and diff > 0 else "", text.number(diff), interval(row, "diff")])


def p_value(p: float | None) -> str:
    return "< 0.001" if p is not None and p < 0.001 else text.number(p)


def cards(row: Row, metrics: Sequence[str]) -> Html:
    contents = (
        (text.metric_name(m), tag("b", text.number(row[m])), interval(row, m)) for m in metrics
    )
    return tag("div", *(tag("div", *card, kind="card") for card in contents), kind="cards")


def listing(call: Call, summary: pl.DataFrame, metrics: Sequence[str]) -> Html:
    """A row for each segment or class and each model, with the small ones marked."""
    dimensions = dimensions_of(call, summary)
    listed = [dimension for dimension in dimensions if dimension.plural != "models"]
    selected, left_out = largest(summary, listed, MOST_LISTED)
    shown = matching(summary, selected, columns_of(listed))
    if "class_label" in shown.columns:  # keeps the rows of one class next to each other
        shown = shown.sort(pl.int_range(pl.len()).min().over("class_label"), maintain_order=True)
    small = is_small(shown)
    sizes = {c: t for c, t in (("n", "Rows"), ("n_pos", "Positives")) if c in shown.columns}
    has_models = len(listed) < len(dimensions)
    rows = []
    for name, marked, row in zip(names_of(listed, shown), small, shown.to_dicts(), strict=True):
        mark = tag("mark", "small") if marked else ""
        model = tag("small", row["model"]) if has_models else ""
        counts = (text.number(row[size]) for size in sizes)
        values = (joined([text.number(row[m]), interval(row, m)]) for m in metrics)
        rows.append([joined([name, mark, model]), *counts, *values])
    header = [title_of(listed), *sizes.values(), *map(text.metric_name, metrics)]
    remarks = [f"Small: {SMALL_DEFINITION}. Read those rows with care."] if small.any() else []
    return joined([table(header, rows), notes([*remarks, *left_out])])
