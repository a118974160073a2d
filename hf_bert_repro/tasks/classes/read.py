"""Read a row's class or classes: a name, GLUE's number for one, a list, several columns, or a mark for each class."""

import re
from collections.abc import Callable, Sequence
from itertools import groupby, islice
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.places import Place
from hf_bert_repro.io.tables import Row, Table
from hf_bert_repro.io.tables.base import is_filled
from hf_bert_repro.tasks.data.label_columns import have_one_stem, label_columns
from hf_bert_repro.tasks.data.label_types import type_of_names
from hf_bert_repro.tasks.data.reading import Reading, name_of
from hf_bert_repro.tasks.data.repeated_texts import settle_repeated_texts
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.data.texts import LabelOf
from hf_bert_repro.tasks.formats.cells import structure_of
from hf_bert_repro.tasks.formats.marks import is_mark, read_marks, spellings_in
from hf_bert_repro.tasks.labels import glue_label

_FLAG_VALUES = {"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}
_BARE_LIST = re.compile(r"\s*(?:\[([^][]*)\]|\{([^{}:]*)\})\s*")  # as Java, Spark and PostgreSQL print one
_SAMPLE_ROWS = 1000
_MOST_ANSWERS = 4  # such as yes, no, partly and unknown
_LEAST_CHANCE = 0.001
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


def find_classes(table: Table, reading: Reading, texts: list[str]) -> LabelOf:
    columns = label_columns(
        table, reading, texts, suits=lambda name: name != "ner_tags" and not any(map(_holds_spans, table.sample(name)))
    )
    if not columns:
        return None
    reading.found.used["label_columns"] = columns
    if len(columns) > 1 and _are_marks(table, columns):
        reading.found.label_order = columns
        return read_marks(table, columns)
    reading.found.typed_labels = _may_be_typed(table, columns)
    if len(columns) > 1:
        _refuse_unknown_marks(table, columns)
        return _columns_reader(table, reading, columns)
    reading.found.label_order = table.class_names.get(columns[0]) or []
    return (_benchmark_reader if reading.options.task.labels else _cell_reader)(table, reading, columns[0])


def settle_classes(split: Split) -> None:
    _settle_label_count(split)
    if split.task.labels or not split.golds:
        return
    if split.found.typed_labels and (label_type := type_of_names(split.label_counts())):
        split.found.used["label_type"] = label_type
    settle_repeated_texts(split)


def _settle_label_count(split: Split) -> None:
    """Make the split multi-label if any row has other than one label, and otherwise unwrap the lists of one.

    Tools write a list whether or not it can hold more.
    """
    examples = split.examples
    sizes = {len(gold) for gold in split.golds if isinstance(gold, tuple)}
    split.found.listed = bool(sizes)
    if sizes - {1} or (sizes and (split.options.given.label_separator or len(examples) == 1)):  # one row shows nothing
        split.make_multi_label()
        return
    for example in examples:
        example.label = example.label[0] if isinstance(example.label, tuple) else example.label
    # pandas writes 1.0 for 1 wherever a column has a gap, so joined files have both.
    whole = {name: match[1] for name in set(split.golds) if (match := _WHOLE_NUMBER.fullmatch(name))}
    if not set(whole.values()).isdisjoint(split.golds):
        for number, example in enumerate(examples, 1):
            if example.label in whole:
                what = "Labels such as 1.0 beside labels such as 1, which are read as the same"
                split.found.note("respelled_labels", what, f"{split.location}, example {number}")
                example.label = whole[example.label]


def _are_marks(table: Table, columns: list[str]) -> bool:
    """Return whether the columns are named after labels, and do not hold names. A stray cell is reported later."""
    cells = [cell for column in columns for cell in table.filled(column)]
    spellings = [found for column in columns if (found := spellings_in(table, column))]
    if all(map(is_mark, cells)) or (len(spellings) > 1 and len(frozenset().union(*spellings)) == 1):
        return True
    return not have_one_stem(columns) and sum(map(is_mark, cells)) >= len(cells) / 2


def _refuse_unknown_marks(table: Table, columns: list[str]) -> None:
    """Refuse columns that share a few answers which we cannot read as yes and no. Those are not names of labels."""
    spellings = [spellings_in(table, column) for column in columns]
    values = sorted(frozenset().union(*spellings))
    if len(values) > _MOST_ANSWERS or sum(map(len, spellings)) == len(values):
        return
    rows = [
        [str(row.values[column]) for column in columns if is_filled(row.values[column])]
        for row in islice(table, _SAMPLE_ROWS)
    ]
    repeat = sum(len(set(cells)) < len(cells) for cells in rows) > len(rows) / 4
    signs = [len(values) == 2, repeat, not have_one_stem(columns)]
    if sum(signs) > 1:
        raise UserError(
            f"The columns {', '.join(columns)} of {table.name} share the values {', '.join(map(repr, values))}, and it "
            "is not clear which means yes. Write 1 for yes and 0 for no or, if the values are the classes, name a "
            "single column with --label-column."
        )


def _may_be_typed(table: Table, columns: list[str]) -> bool:
    """Return whether pandas would read digits in these columns as numbers, as it does in a CSV file or a sheet."""
    if table.describe().get("format") in ("csv", "tsv", "spreadsheet"):
        return True
    cells = [cell for column in columns for cell in table.sample(column)]
    return not any(isinstance(each, str) for cell in cells for each in (cell if isinstance(cell, list) else [cell]))


def _columns_reader(table: Table, reading: Reading, columns: list[str]) -> Callable[[Row], tuple[str, ...] | None]:
    readers = {column: _cell_reader(table, reading, column) for column in columns}

    def classes_of(row: Row) -> tuple[str, ...] | None:
        found = [read(row) for column, read in readers.items() if is_filled(row.values[column])]
        lists = [[each] if isinstance(each, str) else each for each in found if each is not None]
        return tuple(dict.fromkeys(name for names in lists for name in names)) if lists else None

    return classes_of


def _bare_list_separator(table: Table, column: str) -> str | None:
    """Return what stands between the names, if every cell is a list without quotes, as in [account, billing]."""
    cells = table.filled(column)
    if not all(isinstance(cell, str) and _BARE_LIST.fullmatch(cell) for cell in cells):
        return None
    if not any(isinstance(structure_of(cell), str) for cell in cells):
        return None
    return next((mark for mark in ",;|，、" if any(mark in str(cell) for _, cell in table.cells(column))), None)


def _not_reached(table: Table, column: str) -> list[Place]:
    """Return where the rows lie that nobody has labelled yet, in a column whose blank cell may also mean no labels.

    They are the longest run of blank cells, if blanks are so rare elsewhere that chance would not make such a run.
    """
    longest: list[Place] = []
    rows = blanks = 0
    for is_blank, run in groupby(table, lambda row: row.values[column] in (None, "")):
        places = [row.where for row in run]
        rows += len(places)
        if is_blank:
            blanks, longest = blanks + len(places), max(longest, places, key=len)
    share = (blanks - len(longest) + 1) / (rows - len(longest) + 2)
    return longest if rows * share ** len(longest) < _LEAST_CHANCE else []


def _benchmark_reader(table: Table, reading: Reading, column: str) -> Callable[[Row], str | None]:
    task, class_names = reading.options.task, table.class_names.get(column)

    def class_of(row: Row) -> str | None:
        name = name_of(row.values[column], row.where, class_names)
        if name_of(row.values[column], row.where) in ("-1", "-"):  # the annotators did not agree, or it is a test row
            table.unlabelled.add(row.where)
        if name is None or row.where in table.unlabelled:
            return None
        if (label := glue_label(task, name)) is None:
            raise UserError(f"{row.where}: {name[:60]!r} is not a label of {task.name} ({', '.join(task.labels)}).")
        return label

    return class_of


def _cell_reader(table: Table, reading: Reading, column: str) -> Callable[[Row], str | tuple[str, ...] | None]:
    class_names = table.class_names.get(column)
    is_doccano = table.describe().get("format") == "csv" and column == "label" and "Comments" in table.columns
    separator = (
        reading.options.given.label_separator or reading.options.known.label_separator or ("#" if is_doccano else "")
    )
    if not separator and reading.options.given.combine:
        separator = _bare_list_separator(table, column) or ""
    if separator:
        reading.found.used["label_separator"] = separator

    def parsed(value: Any) -> Any:
        found = structure_of(value)
        if not (separator and isinstance(found, str)):
            return found
        if match := _BARE_LIST.fullmatch(found):
            return [name.strip(" '\"") for name in (match[1] or match[2] or "").split(separator)]
        return found.split(separator)

    # Where [] is the way to write no labels, a blank cell is one that has not been filled in.
    bracketed = bool(separator) and all(_BARE_LIST.fullmatch(str(cell)) for cell in table.filled(column))
    bracketed = bracketed and any(isinstance(structure_of(cell), str) for cell in table.filled(column))
    cells = list(map(parsed, table.filled(column)))
    listed = bool(cells) and all(isinstance(cell, list) for cell in cells)
    by_name = bool(cells) and all(isinstance(cell, dict) and "choices" not in cell for cell in cells)
    # Lists of class numbers would differ in length, or hold a number above 1.
    width = len(cells[0]) if listed and len({len(cell) for cell in cells}) == 1 else 0
    by_place = width > 1 and all(_flag(each) is not None for cell in cells for each in cell)
    places = [str(place) for place in range(width)]
    if by_place:
        reading.found.label_order = places
    if listed and reading.options.given.combine:
        table.unlabelled.update(_not_reached(table, column))

    def classes_of(row: Row) -> str | tuple[str, ...] | None:
        cell = row.values[column]
        if row.where in table.unlabelled or (bracketed and not is_filled(cell)):
            return None
        if isinstance(value := parsed(cell), dict) and isinstance(value.get("choices"), list):  # Label Studio's
            value = value["choices"]
        elif by_name and isinstance(value, dict):  # spaCy's, where one name alone is a yes or a no
            chosen = _chosen(row, list(value), list(value.values()))
            return chosen or (f"not {next(iter(value))}",) if len(value) == 1 else chosen
        elif by_place:
            if not isinstance(value, list) or len(value) != width:
                raise UserError(f"{row.where}: {column} should be a list of {width} zeros and ones, as in other rows.")
            return _chosen(row, places, value)
        elif listed and cell in (None, ""):
            reading.found.note(
                "missing_labels", "Rows with no list of labels, which are read as having none", row.where
            )
            return ()
        elif not listed and not separator:
            value = cell  # one class may be named [1]
        if _holds_spans(value):
            raise UserError(f"{row.where}: {column} holds spans of the text, not classes. Use the task ner.")
        if not isinstance(value, list):
            if class_names and isinstance(value, int) and value < 0:
                table.unlabelled.add(row.where)
            return name_of(value, row.where, class_names)
        names = (each.get("label", each) if isinstance(each, dict) else each for each in value)
        return tuple(dict.fromkeys(filter(None, (name_of(each, row.where, class_names) for each in names))))

    return classes_of


def _holds_spans(cell: Any) -> bool:
    first = cell[0] if isinstance(cell := structure_of(cell), list) and cell else None
    if isinstance(first, dict):
        return "start" in first or "start_offset" in first
    return isinstance(first, list) and len(first) > 2 and isinstance(first[0], int)


def _flag(value: Any) -> bool | None:
    return _FLAG_VALUES.get(str(value).strip().lower())


def _chosen(row: Row, names: Sequence[str], values: Sequence[Any]) -> tuple[str, ...]:
    for name, value in zip(names, values, strict=True):
        if _flag(value) is None:
            raise UserError(f"{row.where}: {name} should be 0 or 1, but is {repr(value)[:60]}.")
    return tuple(name for name, value in zip(names, values, strict=True) if _flag(value))
