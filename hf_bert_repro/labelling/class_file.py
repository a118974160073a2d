"""Read `--classes`: a name on each line, a table of names and descriptions, or a list or a mapping."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from statistics import median

from hf_bert_repro.console import notice, some, warn, without_notices
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.encoding import NoText
from hf_bert_repro.io.files import TextFile, format_suffix, read_json
from hf_bert_repro.io.tables import Table, open_table, table_format
from hf_bert_repro.io.tables.grid import Cells, GridTable, filled
from hf_bert_repro.io.tables.memory import MemoryTable
from hf_bert_repro.io.tables.names import IDS, LABEL_WORDS, fold, words_of
from hf_bert_repro.labelling.classes import Classes, class_key
from hf_bert_repro.locate import StrPath
from hf_bert_repro.tasks.data.reading import name_of
from hf_bert_repro.tasks.examples import is_blank

ClassesArgument = StrPath | Iterable[str] | Mapping[str, str | None]
_Entry = tuple[str, str]  # a name and its description

MOST_CLASSES = 2000
_NAME_WORDS = LABEL_WORDS | {
    "classes",
    "categories",
    "intents",
    "topics",
    "code",
    "tag",
    "name",
    "names",
    "名称",
    "名稱",
}
_DESCRIPTION_WORDS = {
    "description",
    "descriptions",
    "desc",
    "definition",
    "meaning",
    "描述",
    "说明",
    "說明",
    "定义",
    "定義",
}
_BULLET = re.compile(r"(?:[-*•]|\d+[.)])\s+")
_DESCRIBED = re.compile(r"(.+?)(?::\s|：|\s[-–—=]\s)(.+)")
_FORM = "Write a name on each line, or a table of names and descriptions."


def read_classes(given: ClassesArgument, encoding: str | None = None) -> Classes:
    """Return the classes that the user gave. Refuse a list that is empty, repeats a name or has mostly codes."""
    if isinstance(given, str | os.PathLike):
        source, entries = str(given), _from_file(Path(given).expanduser(), encoding)
    else:
        source, entries = "`classes`", _from_values(given, "`classes`")
    classes = Classes(tuple(name for name, _ in entries), tuple(said for _, said in entries), source)
    _check(classes)
    described = sum(map(bool, classes.descriptions))
    count = f"{len(entries):,} classes" + (f", {described:,} with a description" if described else "")
    notice(f"{source} has {count}: {some(classes.names, 8)}.")
    return classes


def _check(classes: Classes) -> None:
    names, source = classes.names, classes.source
    if not names:
        raise UserError(f"{source} is empty: it names no classes. {_FORM}")
    if len(names) > MOST_CLASSES:
        raise UserError(f"{source} has more than the limit of {MOST_CLASSES:,} classes. Check that it is no data file.")
    if len(names) == 1:
        raise UserError(f"{source} names only one class, {names[0][:60]!r}, and it takes two to classify. {_FORM}")
    seen: dict[str, str] = {}
    for name in names:
        if (earlier := seen.get(class_key(name))) is not None:
            spelling = "" if earlier == name else f", the second time as {name!r}"
            raise UserError(f"{source} repeats the class {earlier!r}{spelling}. Name each class once.")
        seen[class_key(name)] = name
    if odd := some(list(map(repr, classes.meaningless()))):
        remedy = "Use words, or give a table with a description beside each name."
        if not classes.texts():
            raise UserError(f"Most names in {source} mean nothing to a model, which has to read them: {odd}. {remedy}")
        warn(f"These names in {source} may mean nothing to a model, which then needs labels for them: {odd}. {remedy}")


def _from_values(given: object, source: str) -> list[_Entry]:
    if hasattr(given, "columns"):  # a DataFrame
        return _from_table(open_table(MemoryTable(given)))
    if not isinstance(given, Iterable) or isinstance(given, str):
        raise UserError(f"{source} must be a file, a list of names, or a mapping from names to descriptions.")
    pairs = given.items() if isinstance(given, Mapping) else ((name, None) for name in given)
    entries = []
    for number, (name, description) in enumerate(islice(pairs, MOST_CLASSES + 1), 1):
        where = f"{source}, class {number}"
        if isinstance(name, tuple | list | dict) or isinstance(description, tuple | list | dict):
            raise UserError(f"{where} is not a text. Give a list of names, or a mapping from names to descriptions.")
        if (text := name_of(name, where)) is None:
            raise UserError(f"{where} has an empty name. Name it, or remove it.")
        entries.append((text, name_of(description, where) or ""))
    return entries


def _from_file(path: Path, encoding: str | None) -> list[_Entry]:
    if not path.is_file():
        raise UserError(f"There is no file {path}. --classes takes a file. {_FORM}")
    try:
        file_format = table_format(file := TextFile(path, encoding), by_header=False)
        if file_format is None:
            return _from_lines(file)
        if format_suffix(path) == ".json" and not _holds_records(value := read_json(path, encoding=encoding)):
            return _from_values(value, str(path))
        with without_notices():  # a data file's header is guessed by other rules than this file's
            return _from_table(open_table(path, encoding=encoding))
    except NoText as error:
        raise UserError(f"{path} {error.reason}, so it names no classes. {_FORM}") from None


def _holds_records(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(each, dict) for each in value)


def _from_lines(file: TextFile) -> list[_Entry]:
    lines = list(islice((line.strip() for line in file.lines() if not is_blank(line)), MOST_CLASSES + 2))
    if len(lines) > 1 and lines[0].endswith((":", "：")):  # a title, such as "Our classes:"
        lines = lines[1:]
    if all(map(_BULLET.match, lines)):
        lines = [_BULLET.sub("", line, count=1) for line in lines]
    if any("\t" in line for line in lines):
        return _from_rows([line.split("\t") for line in lines], file.path)
    if _is_header(lines[0].split(",")):
        with without_notices():
            return _from_table(open_table(file.path, encoding=file.encoding))
    rows = [list(match.groups()) if (match := _DESCRIBED.fullmatch(line)) else [line] for line in lines]
    # In names of two levels, as in "Billing: refunds", the first part recurs or the second is short.
    tails = [len(cells[1].encode()) for cells in rows if len(cells) > 1]
    if 2 * len(tails) > len(rows) and len({cells[0] for cells in rows}) == len(rows) and median(tails) >= 15:
        return _from_rows(rows, file.path)
    return [(line, "") for line in lines]


def _from_table(table: Table) -> list[_Entry]:
    if isinstance(table, GridTable):
        rows = (cells for _, cells in table.all_rows() if filled(cells))
        return _from_rows(list(islice(rows, MOST_CLASSES + 2)), table.name)
    records = islice(table, MOST_CLASSES + 1)
    return _entries(
        table.columns, [[name_of(v, row.where) or "" for v in row.values.values()] for row in records], table.name
    )


def _from_rows(rows: Sequence[Cells], source: object) -> list[_Entry]:
    """Return the entries of a grid that may have a header, and a title above that."""
    width = max(map(len, rows))
    used = [place for place in range(width) if any(place < len(cells) and cells[place].strip() for cells in rows)]
    rows = [[cells[place].strip() if place < len(cells) else "" for place in used] for cells in rows]
    for index, cells in enumerate(rows[:3]):
        if _is_header(cells):
            return _entries(cells, rows[index + 1 :], source)
        if filled(cells) > 1 or len(used) == 1:
            break
    # A header in other words shows itself by a single word above descriptions of several.
    sizes = [len(cells[-1].split()) for cells in rows]
    if len(used) > 1 and len(rows) > 2 and sizes[0] == 1 and min(sizes[1:]) > 2:
        return _entries(rows[0], rows[1:], source)
    return _entries([""] * len(used), rows, source)


def _is_header(cells: Cells) -> bool:
    return any(_is_named(cell, _NAME_WORDS) for cell in cells[:2]) or any(
        _is_named(cell, _NAME_WORDS | _DESCRIPTION_WORDS) for cell in cells[1:]
    )


def _is_named(cell: str, words: set[str]) -> bool:
    return bool(own := words_of(cell)) and words.issuperset(own)


def _entries(header: Cells, rows: Sequence[Cells], source: object) -> list[_Entry]:
    """Return each row's name, and as its description the other cells that hold words."""
    places = [place for place, cell in enumerate(header) if fold(cell) not in map(fold, IDS)]
    named = [place for place in places if _is_named(header[place], _NAME_WORDS)]
    unnamed = [place for place in places if not _is_named(header[place], _NAME_WORDS | _DESCRIPTION_WORDS)]
    column = next(iter(named or unnamed), 0)
    described = [place for place in places if place != column and place not in unnamed] or places
    entries = []
    for cells in rows:
        said = " ".join(cells[place] for place in described if place != column and any(map(str.isalpha, cells[place])))
        if not cells[column]:
            raise UserError(
                f"{source} has a row with no name: {' '.join(cells).strip()[:60]!r}. Name it, or remove it."
            )
        entries.append((str(cells[column]), said))
    return entries
