"""A plot's panels, and the one chart that they make."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import altair as alt

from frame_eval.plots import text
from frame_eval.plots.style import MUTED

Chart: TypeAlias = alt.LayerChart | alt.VConcatChart | alt.ConcatChart


@dataclass(frozen=True)
class Figure:
    """The report lays the panels out itself, to fit any screen."""

    title: str
    notes: Sequence[str]
    # Each panel's title and chart.
    panels: Sequence[tuple[str, Chart]]
    most_columns: int = 4
    # Whether the legends quote values, such as an AUC, so that each panel needs its own.
    has_own_legends: bool = False

    def titled_panels(self) -> list[Chart]:
        return [
            chart.properties(title=alt.Title(text.lines(title, 40), fontSize=12, anchor="middle"))
            if title
            else chart
            for title, chart in self.panels
        ]

    def chart(self) -> Chart:
        if len(self.panels) == 1:
            name, chart = self.panels[0]
            return chart.properties(title=self._title([*text.lines(name, 70), *self.notes], 70))
        count = len(self.panels)
        columns = min(count if count <= 3 else math.ceil(math.sqrt(count)), self.most_columns)
        grid = alt.concat(*self.titled_panels(), columns=columns, spacing=28)
        titled: Chart = grid.properties(title=self._title(self.notes, 50 * max(columns, 2)))
        return titled.resolve_scale(color="independent") if self.has_own_legends else titled

    def _title(self, notes: Sequence[str], width: int) -> alt.Title:
        return alt.Title(
            text.for_chart(self.title, 80),
            subtitle=[line for note in notes for line in textwrap.wrap(note, width)],
            subtitleColor=MUTED,
            anchor="start",
            fontSize=15,
            offset=12,
        )
