"""HTML, in which every plain string is escaped."""

import html
from collections.abc import Iterable, Sequence


class Html(str):
    """Markup that is safe as it stands."""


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
