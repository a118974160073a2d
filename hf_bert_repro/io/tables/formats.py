"""Decide whether a file is a table, and in which format."""

import re
from collections.abc import Iterable

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import TextFile, format_suffix, open_bytes

from . import names
from .labelled import class_folders, is_fasttext
from .names import fold

_FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab"], "delimited"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "json"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], "spreadsheet"),
    **dict.fromkeys([".arrow", ".feather"], "arrow"),
    ".parquet": "parquet",
    ".spacy": "spacy",
}
_JSON_OPENING = re.compile(r'\s*(\[\s*)?\{\s*"(?:[^"\\]|\\.)*"\s*:')
_PREDICTED_TAGS = re.compile(r"entities|predicted\d*(entities|words)")  # columns that `predict` adds for a tagger
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def table_format(
    file: TextFile,
    text_column: str | None = None,
    label_columns: Iterable[str] = (),
    *,
    columnar: bool = False,
    by_header: bool = True,
) -> str | None:
    """Return a value of `_FORMATS`, `fasttext` or `folders`, or None for other text. The content outranks the name.

    Text of any name is a table under a header, which the columns that the user named help to recognise.
    `columnar` says that the other text would be words between tabs too, so that `.tsv` or one name proves nothing.
    """
    if file.path.exists() and not (file.path.is_file() or file.path.is_dir()):
        raise UserError(f"{file.path} is a pipe or a device, but it must be read more than once. Save it to a file.")
    if file.path.is_dir() and class_folders(file.path):
        return "folders"
    with open_bytes(file.path) as raw:
        signature, suffix = raw.read(8), format_suffix(file.path)
    named = _FORMATS.get(suffix)
    if signature.startswith(b"PAR1") and (named or not signature.decode("latin-1").isprintable()):
        return "parquet"
    if signature.startswith(_WORKBOOK_SIGNATURES) and named:
        return "spreadsheet"
    if named in ("arrow", "spacy"):
        return named
    lines = file.head(4096)
    opening = "\n".join(lines).lstrip()
    if _JSON_OPENING.match(opening) or (named == "json" and opening.startswith(("[", "{"))):
        return "json"
    if named in ("json", "parquet"):
        return named
    if is_fasttext(lines):
        return "fasttext"
    by_name = suffix == ".csv" if columnar else named  # many programs export tab-separated text under the name .xls
    return "delimited" if by_name or (by_header and _has_header(lines, text_column, label_columns, columnar)) else None


def _has_header(lines: list[str], text_column: str | None, label_columns: Iterable[str], columnar: bool) -> bool:
    """Return whether a column of text is named between tabs on the first line, or beside a label or an id."""
    texts = names.TEXTUAL.union(names.WORDS, [fold(text_column)] if text_column and not text_column.isdigit() else [])
    others = set(map(fold, (*names.LABELS, *names.TAGS, *names.IDS, *label_columns)))
    first = [fold(cell.strip('"')) for cell in lines[0].split("\t")]
    if not columnar and len(first) > 1 and texts.intersection(first):
        return True
    if any(map(_PREDICTED_TAGS.fullmatch, first[1:])):
        return True
    for line in lines[:10]:  # a title may stand above
        cells = re.split(r"[\t,;|]", line.replace('"', ""))
        # A sentence can list names too, and so can a table inside Markdown.
        is_prose = line.startswith("|") or line.endswith(".") or any(len(cell.split()) > 3 for cell in cells)
        if not is_prose and texts.intersection(map(fold, cells)) and others.intersection(map(fold, cells)):
            return True
    return False
