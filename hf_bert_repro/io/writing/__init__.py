"""Write rows as CSV, TSV, Excel, Parquet or JSON Lines. Text stays text, and memory stays flat."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from hf_bert_repro.console import notice
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.formula_guard import guard
from hf_bert_repro.io.outputs import Replacing, replacing_output
from hf_bert_repro.io.tables import Table
from hf_bert_repro.io.tables.delimited import DelimitedTable
from hf_bert_repro.io.tables.spreadsheet import SpreadsheetTable

from .delimited import DelimitedWriter
from .parquet import write_parquet
from .spool import Rows, as_text
from .workbook import check_sheet, workbook_like, write_workbook

Writer = Callable[[Path, Rows], None]


def _write_lines(path: Path, spool: Rows) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False, default=as_text) + "\n" for row in spool)


WRITERS: dict[str, Writer] = {
    ".csv": DelimitedWriter(","),
    ".tsv": DelimitedWriter("\t"),
    ".xlsx": write_workbook,
    ".parquet": write_parquet,
    ".jsonl": _write_lines,
}
GRIDS = (".csv", ".tsv", ".xlsx")  # in which a row can be empty


def check_table(target: Path, rows: Iterable[Mapping[str, Any]] = ()) -> None:
    """Refuse a name that has no format, and rows that its format cannot hold. Call it before long work."""
    if target.suffix.lower() not in WRITERS:
        raise UserError(f"--output must end in one of {', '.join(WRITERS)}, but is {target}.")
    if target.suffix.lower() == ".xlsx":
        check_sheet(target, rows)


def choose_writer(target: Path, source: Table | None = None) -> Writer:
    """Return the writer for `target`. If it gets the rows of `source`, it keeps that file's conventions or workbook.

    Call it before long work, since the user may save the source again meanwhile.
    """
    writer = WRITERS[target.suffix.lower()]
    if isinstance(writer, DelimitedWriter) and isinstance(source, DelimitedTable):
        return writer.like(source)
    if writer is write_workbook and isinstance(source, SpreadsheetTable):
        return workbook_like(source)
    return writer


def write_table(
    target: Path,
    rows: Iterable[Mapping[str, Any]],
    columns: Sequence[str] = (),
    writer: Writer | None = None,
    replacing: Replacing = replacing_output,
) -> int:
    """Write `rows` as an output in the format that `target` ends in, whole or not at all, and return their number.

    The columns are `columns`, then the rows' other keys as they first appear. In a cell of text, a list or a mapping
    is JSON.
    """
    check_table(target)
    writer = writer or choose_writer(target)
    # The system's temporary folder may be in memory.
    with replacing(target) as draft, TemporaryFile(dir=target.parent) as file:
        spool = Rows(file, rows, columns)
        check_table(target, spool)
        writer(draft, spool)
        texts = (value for row in spool for value in row.values() if isinstance(value, str))
        if isinstance(writer, DelimitedWriter) and (guarded := sum(guard(text) != text for text in texts)):
            notice(
                f"Cells of {target} that Excel would run as formulas: {guarded:,}. They start with an invisible "
                "U+2060, which bert-repro takes off when it reads them. The other formats need no such guard."
            )
    return spool.count


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] = ()) -> None:
    """Write one of the files of a folder that is being drafted."""
    with TemporaryFile(dir=path.parent) as file:
        WRITERS[".csv"](path, Rows(file, rows, columns))
