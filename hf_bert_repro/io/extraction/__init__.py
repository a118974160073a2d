"""Read PDF, Word, HTML and Markdown files as text. Each library is imported when its format is first met."""

import re
from pathlib import Path

from hf_bert_repro.io.files import format_suffix, open_bytes

from .base import Extracted as Extracted
from .base import Unreadable as Unreadable
from .base import failing_alone as failing_alone

_FORMATS = {
    ".pdf": "pdf",
    **dict.fromkeys([".docx", ".docm", ".dotx", ".doc"], "word"),
    **dict.fromkeys([".html", ".htm", ".xhtml"], "html"),
    **dict.fromkeys([".md", ".markdown"], "markdown"),
}
# A file with one of these names is data, even if its first text is a web page.
_DATA_SUFFIXES = (".txt", ".csv", ".tsv", ".tab", ".json", ".jsonl", ".ndjson")
_PDF_OPENING = re.compile(rb"%PDF-\d")
_HTML_OPENING = re.compile(rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype html|html[\s>])", re.IGNORECASE)


def document_format(path: Path) -> str | None:
    """Return `pdf`, `word`, `html` or `markdown`, or None for a file of any other kind."""
    if not path.is_file():
        return None
    named = _FORMATS.get(suffix := format_suffix(path))
    with open_bytes(path) as file:
        opening = file.read(1024)
    if _PDF_OPENING.match(opening):
        return "pdf"
    # Web applications export HTML as .doc. As .pdf or .docx, it is the error page of a download that failed.
    if (suffix == ".doc" or not named) and suffix not in _DATA_SUFFIXES and _HTML_OPENING.match(opening):
        return "html"
    return named


def extract(path: Path, file_format: str, encoding: str | None = None) -> Extracted:
    """Return the text of a file in this format, or raise `NoText` with the reason why it has none."""
    with failing_alone(path):
        found = _read(path, file_format, encoding)
    if not found.text.strip():
        if found.problem:
            raise Unreadable(path, found.problem, "")
        raise Unreadable(path, "has no visible text", "If it holds only pictures, run OCR on them first.")
    return found


def _read(path: Path, file_format: str, encoding: str | None) -> Extracted:
    if file_format == "pdf":
        from .pdf import read_pdf

        return read_pdf(path)
    if file_format == "word":
        from .word import read_word

        return read_word(path)
    if file_format == "html":
        from .html import read_html

        return read_html(path, encoding)
    from .markdown import read_markdown

    return read_markdown(path, encoding)
