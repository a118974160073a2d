"""Write an audit's files: one page that needs no other file, script or network, and a CSV file for each table."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from hf_bert_repro.auditing.rows import ROWS_SHOWN
from hf_bert_repro.io.writing import write_csv
from hf_bert_repro.tasks.metrics.review import Section

PAGE_FILE = "audit.html"


def write_files(folder: Path, sections: Sequence[Section], **heading: Any) -> None:
    """Write the page and its CSV files. Any picture that a section names must be in `folder` already."""
    for section in sections:
        rows = map(_cells, section.rows) if section.file_rows is None else section.file_rows
        write_csv(folder / section.file, rows, section.file_columns)
    pictures = {path.name: b64encode(path.read_bytes()).decode() for path in folder.glob("*.png")}
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.tests["interval"] = lambda value: isinstance(value, tuple)
    templates.tests["paragraphs"] = lambda value: isinstance(value, list)
    page = templates.get_template("page.html.jinja").render(
        sections=sections, pictures=pictures, most=ROWS_SHOWN, **heading
    )
    (folder / PAGE_FILE).write_text(page, encoding="utf-8", errors="backslashreplace")


def _cells(row: dict[str, Any]) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for title, value in row.items():
        name = title.replace(" ", "_")
        if name.endswith("interval"):
            cells[f"{name}_low"], cells[f"{name}_high"] = value or (None, None)
        elif isinstance(value, list):
            cells[name] = "\n".join(" ".join(span.text for span in line) for line in value)
        else:
            cells[name] = value
    return cells
