"""What `report` returns."""

import html
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from frame_eval.errors import EvalError
from frame_eval.report.markup import Html
from frame_eval.report.page import document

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
        # A draft on the same file system can take the target's place in one step.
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
