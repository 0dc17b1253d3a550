"""The `Report` that users get, and the HTML document that holds its sections and charts."""

import functools
import html
import json
import os
import shutil
import tempfile
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import altair as alt
import vl_convert

from frame_eval.errors import EvalError
from frame_eval.plots.style import Chart, Figure
from frame_eval.report.markup import Html, notes, tag

_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline';"
    " img-src data:"
)
# Legends go below, which keeps a chart narrow enough for a phone.
_CONFIG = {
    "legend": {"orient": "bottom", "direction": "vertical", "labelFontSize": 12, "offset": 8},
    "axis": {"labelFontSize": 11, "titleFontSize": 12, "titleFontWeight": "normal"},
}
_DRAW = f"""
for (const spec of document.querySelectorAll(".chart > script")) {{
  const options = {{renderer: "svg", actions: false, config: {json.dumps(_CONFIG)}}};
  vegaEmbed(spec.parentElement, JSON.parse(spec.textContent), options);
}}
"""


def figure(plot: Figure) -> Html:
    caption = tag("figcaption", tag("h3", plot.title), notes(plot.notes))
    panels = tag("div", *map(_chart, plot.titled_panels()), kind="panels")
    return tag("figure", caption, panels)


def document(title: str, body: Html) -> str:
    style = files(__package__).joinpath("page.css").read_text("utf-8")
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<link rel="icon" href="data:,">
{tag("title", title)}
<style>{style}</style>
</head>
<body>
<noscript>The charts need JavaScript: open this file in a browser.</noscript>
{body}
<script>{_script()}</script>
</body>
</html>
"""


def _chart(chart: Chart) -> Html:
    # The user's Altair settings may send data to files, and this page must hold its own.
    with alt.data_transformers.enable("default"), alt.theme.enable("default"):
        spec = chart.to_json(validate=False, indent=None).replace("<", "\\u003c")
    return tag("div", Html(f'<script type="application/json">{spec}</script>'), kind="chart")


@functools.cache
def _script() -> str:
    """Vega, and the lines that draw the charts with it. Bundling takes seconds."""
    return vl_convert.javascript_bundle(_DRAW, vl_version=alt.SCHEMA_VERSION.rpartition(".")[0])


_OTHER_FORMATS = ".pdf .png .jpg .jpeg .svg .doc .docx .pptx .xlsx .csv .json .md .ipynb"


@dataclass(frozen=True)
class Page:
    title: str
    body: Html


class Report:
    """A page to save, or to see in a notebook. `tables` holds the frames behind it, by name."""

    def __init__(self, page: Page, tables: dict[str, Any]) -> None:
        self._page, self.tables = page, tables

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file that opens with no network. If that fails, an earlier one stays.

        >>> import pathlib, tempfile
        >>> df = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.6, 0.4, 0.9]})
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     df.eval.report("y", "p").save(f"{folder}/report.html")
        ...     pathlib.Path(folder, "report.html").read_bytes()[:15]
        b'<!doctype html>'
        """
        if (suffix := Path(path).suffix.lower()) in _OTHER_FORMATS.split():
            raise EvalError(
                f"A report is an HTML page, not a {suffix} file. Save it as .html; a browser can"
                " print that to PDF. Its numbers are in .tables."
            )
        target = Path(path).expanduser().resolve()
        # A draft on the same file system can replace the target atomically.
        with tempfile.TemporaryDirectory(dir=target.parent.resolve(strict=True)) as folder:
            draft = Path(folder, "draft.html")
            draft.write_text(self._html(), encoding="utf-8")
            if target.is_file():
                shutil.copymode(target, draft)
            draft.replace(target)

    def __repr__(self) -> str:
        return f"<Report {self._page.title!r}, with tables {', '.join(self.tables)}>"

    def _repr_html_(self) -> str:
        # In a frame, the page's styles and scripts stay out of the notebook's.
        return (
            f'<iframe srcdoc="{html.escape(self._html())}" sandbox="allow-scripts" title="Report"'
            ' style="width: 100%; height: 800px; border: 0"></iframe>'
        )

    def _html(self) -> str:
        return document(self._page.title, self._page.body)
