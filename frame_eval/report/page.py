"""The page around the sections, and the charts on it."""

import functools
import json
from importlib.resources import files

import altair as alt
import vl_convert

from frame_eval.plots.figure import Chart, Figure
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
