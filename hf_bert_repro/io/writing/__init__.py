"""Write rows as CSV, TSV, Excel, Parquet or JSON Lines. Text stays text, and memory stays flat."""

import csv
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.outputs import replacing_output

from .parquet import write_parquet
from .spool import Rows, as_text
from .workbook import check_sheet, write_workbook


def _write_delimited(path: Path, spool: Rows, separator: str) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        writer.writerow(spool.columns)
        writer.writerows([as_text(row.get(column)) for column in spool.columns] for row in spool)


def _write_lines(path: Path, spool: Rows) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False, default=as_text) + "\n" for row in spool)


WRITERS: dict[str, Callable[[Path, Rows], None]] = {
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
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


def write_table(target: Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] = ()) -> int:
    """Write `rows` in the format that `target` ends in, whole or not at all, and return their number.

    The columns are `columns`, then the rows' other keys as they first appear. In a cell of text, a list or a mapping
    is JSON.
    """
    check_table(target)
    # The system's temporary folder may be in memory.
    with replacing_output(target) as draft, TemporaryFile(dir=target.parent) as file:
        spool = Rows(file, rows, columns)
        check_table(target, spool)
        WRITERS[target.suffix.lower()](draft, spool)
    return spool.count
