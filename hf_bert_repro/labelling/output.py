"""Write the user's table again, with the chosen rows first and a suggestion beside each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from hf_bert_repro.console import notice
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.outputs import Replacing
from hf_bert_repro.io.tables.base import is_filled
from hf_bert_repro.io.tables.delimited import DelimitedTable
from hf_bert_repro.io.tables.names import fold
from hf_bert_repro.io.tables.spreadsheet import SpreadsheetTable
from hf_bert_repro.io.writing import GRIDS, Writer, check_table, choose_writer, write_table
from hf_bert_repro.io.writing.delimited import DelimitedWriter
from hf_bert_repro.io.writing.spool import Rows
from hf_bert_repro.labelling.label_studio import TASKS_SUFFIX, is_task_file
from hf_bert_repro.labelling.rounds import Advice, Suggestion
from hf_bert_repro.labelling.sheet import LabelSheet
from hf_bert_repro.labelling.words import tags_of
from hf_bert_repro.tasks.data.joining import with_gaps
from hf_bert_repro.tasks.data.label_types import with_typed_labels
from hf_bert_repro.tasks.formats.flat_exports import LabelStudioRows


def check_writable(sheet: LabelSheet, target: Path, in_place: bool) -> None:
    """Refuse, before the work, an output that cannot hold the rows, or that would replace a file of another form."""
    table, suffix = sheet.table, target.suffix.lower()
    if suffix != TASKS_SUFFIX:
        check_table(target, sheet.rows)
    if not in_place:
        return
    facts = table.describe() if table else {}
    if suffix == TASKS_SUFFIX and not is_task_file(sheet):
        cause = "a .json output holds Label Studio's tasks, and this file does not"
    elif table is None:
        cause = "it does not have a row for each text"
    elif "tool" in facts and suffix != TASKS_SUFFIX:
        cause = f"it is an export of {facts['tool']}, and the output is a plain table"
    elif isinstance(table, SpreadsheetTable) and not table.has_header:
        cause = "its sheet has no header to name the new columns in"
    else:
        return
    raise UserError(f"{target} cannot be its own --output: {cause}. Choose another, such as labels.xlsx.")


@dataclass(frozen=True)
class TableOutput:
    """The sheet with a column of suggestions. `chosen` goes by the examples' numbers, in the order of choice."""

    sheet: LabelSheet
    chosen: Mapping[int, Suggestion]
    advice: Advice
    tagging: bool

    @cached_property
    def suggested(self) -> str:
        """Return the column for suggestions, as an earlier round or the user has spelt it."""
        if self.tagging:
            name = "suggested_tags" if self.sheet.has_words else "suggested_entities"
        else:
            name = "suggested_labels" if self.advice.multi_label else "suggested_label"
        return next((column for column in self.sheet.columns if fold(column) == fold(name)), name)

    @cached_property
    def cells(self) -> dict[int, Any]:
        """Return each chosen row's suggestion, by the row's number and in the form of the user's own labels."""
        sheet, cells = self.sheet, {}
        for number, (_, label, _) in self.chosen.items():
            if label is not None and sheet.has_words:
                label = tags_of(sheet.examples[number], label, by_word=self.advice.by_word)
            elif isinstance(label, list) and sheet.settings.label_separator:
                label = sheet.settings.label_separator.join(label)
            elif not self.tagging:
                label = with_typed_labels({"label": label}, sheet.settings)["label"]
            cells[sheet.row_numbers[number]] = label
        return cells

    @property
    def choices(self) -> Sequence[str]:
        """Return the entries of a workbook's drop-down list, which suits only a cell that takes one class."""
        return () if self.tagging or self.advice.multi_label else self.advice.names

    @cached_property
    def order(self) -> list[int]:
        return [*self.cells, *(number for number in range(len(self.sheet.rows)) if number not in self.cells)]

    @cached_property
    def names(self) -> dict[str, str]:
        """Return the name in the output of each column that is written, in their order."""
        sheet, table = self.sheet, self.sheet.table
        names = {column: column for column in (*sheet.columns, *sheet.label_columns, self.suggested)}
        if isinstance(table, LabelStudioRows):  # a label on a row with no annotation's id would not be read
            del names[table.require("annotation_id")]
        if table and not table.has_header:
            names |= {column: f"column {column}" for column in sheet.columns}
            names |= dict(zip(sheet.text_columns, ("tokens" if sheet.has_words else "text", "text_pair"), strict=False))
            if (label := sheet.label_columns[0]) in sheet.columns and len(sheet.label_columns) == 1:
                names[label] = "label"
        return names

    def write(self, target: Path, replacing: Replacing) -> None:
        table, suffix = self.sheet.table, target.suffix.lower()
        if table and not table.has_header:
            notice(f"{self.sheet.name} has no header, so {target} gets one: {', '.join(self.names.values())}.")
        writer, order = choose_writer(target, table if table and table.has_header else None), self.order
        if suffix == ".xlsx":
            writer, order = self._workbook_writer(writer)
        elif isinstance(writer, DelimitedWriter) and isinstance(table, DelimitedTable) and table.header_number:
            above = takewhile(lambda row: row[0] != table.header_number, table.all_rows())
            writer = replace(writer, title=tuple(cells for _, cells in above))
        rows = map(self._row, order)
        in_grid = with_gaps(table, rows) if table and suffix in GRIDS else rows
        write_table(target, in_grid, list(self.names.values()), writer, replacing)

    def _row(self, number: int) -> dict[str, Any]:
        row = self.sheet.rows[number] | self._changes(number)
        if self.tagging and not self.sheet.has_words and row.get(label := self.sheet.label_columns[-1]) is None:
            row[label] = ""  # in JSON, a null can also mean that the text has no entities
        dropped = [column for column in self.sheet.columns if column not in self.names]
        cells = {name: row.pop(column, None) for column, name in self.names.items()}
        return cells | {key: value for key, value in row.items() if key not in dropped}

    def _changes(self, number: int) -> dict[str, Any]:
        """Return a row's new suggestion. An old one stays beside a label, and is cleared if the row was passed over."""
        row = self.sheet.rows[number]
        if number in self.cells:
            return {self.suggested: self.cells[number]}
        is_stale = is_filled(row.get(self.suggested)) and not any(
            is_filled(row.get(c)) for c in self.sheet.label_columns
        )
        return {self.suggested: None} if is_stale else {}

    def _workbook_writer(self, plain: Writer) -> tuple[Writer, list[int]]:
        """Return the writer, and the order in which it takes the rows. It moves those of the user's workbook itself."""
        from hf_bert_repro.io.writing.formulas import RowMoves
        from hf_bert_repro.io.writing.workbook_edit import WorkbookEdit
        from hf_bert_repro.io.writing.workbook_parts import NEW_SHEET, WorkbookCopy, write_new_workbook

        table, label = self.sheet.table, self.names[self.sheet.label_columns[-1]]

        def write_new(path: Path, rows: Rows) -> None:
            with TemporaryFile() as draft:
                write_new_workbook(draft, rows)
                edit = WorkbookEdit(draft, NEW_SHEET)
                if self.choices:
                    edit.add_drop_down(rows.columns.index(label) + 1, range(2, rows.count + 2), self.choices)
                edit.save(path)

        if not (isinstance(plain, WorkbookCopy) and isinstance(table, SpreadsheetTable)):
            return write_new, self.order

        def write_copy(path: Path, rows: Rows) -> None:
            numbers, title = [row.where.number for row in table], table.describe()["sheet"]
            with TemporaryFile() as draft:
                places = {name: table.column_number(name) for name in table.columns} | plain.write(draft, rows)
                changes = {
                    number: {places[self.suggested]: change[self.suggested]}
                    for row, number in enumerate(numbers)
                    if (change := self._changes(row))
                }
                moves = RowMoves(title, {numbers[old]: numbers[new] for new, old in enumerate(self.order)})
                edit = WorkbookEdit(draft, title)
                edit.move_rows(moves, changes, shown={numbers[row] for row in self.cells})
                if self.choices:
                    edit.add_drop_down(places[label], range(numbers[0], numbers[-1] + 1), self.choices)
                edit.save(path)

        return write_copy, list(range(len(self.sheet.rows)))
