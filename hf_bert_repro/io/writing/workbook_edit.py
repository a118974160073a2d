"""Reorder a sheet's rows and give a column a drop-down list, leaving every other part of the workbook as it is."""

import posixpath
import re
from collections.abc import Collection, Sequence
from itertools import count
from pathlib import Path
from typing import IO
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from openpyxl.packaging.relationship import get_rels_path
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.cell_range import MultiCellRange
from openpyxl.xml.constants import ARC_CONTENT_TYPES, REL_NS, SHEET_MAIN_NS, WORKSHEET_TYPE

from hf_bert_repro.console import notice

from .formulas import RowMoves
from .sheet_rows import Changes, SheetEdit, attribute, element, with_moved_ref, without
from .sheet_xml import cell_xml
from .workbook_parts import linked_parts, sheet_part

# A list that is written into the rule itself holds 255 characters and splits at commas, so it has a hidden sheet.
CHOICES_SHEET = "bert-repro classes"

_CHAIN_ENTRY = re.compile(r"<[^<>]*calcChain[^<>]*/>")
_NOTE_ROW = re.compile(r"(?<=:Row>)\d+(?=</\w+:Row>)")  # counted from 0
_RULES, _RULE = element("dataValidations"), element("dataValidation")
# The schema puts these elements of a sheet before its rules.
_BEFORE_RULES = (
    "sheetData|sheetCalcPr|sheetProtection|protectedRanges|scenarios|autoFilter|sortState|dataConsolidate|"
    "customSheetViews|mergeCells|phoneticPr|conditionalFormatting"
)


class WorkbookEdit:
    """Changes to the sheet `title` of a workbook, which are held in memory until they are saved."""

    def __init__(self, workbook: IO[bytes], title: str) -> None:
        self._source, self._title = ZipFile(workbook), title
        (self._book,) = linked_parts(self._source, "", "officeDocument").values()
        self._sheet = sheet_part(self._source, title)
        self._changed: dict[str, str | None] = {}  # None for a part that is left out

    def move_rows(self, moves: RowMoves, changes: Changes, shown: Collection[int]) -> None:
        frozen = 0
        for part in linked_parts(self._source, self._book, "worksheet").values():
            on_sheet, xml = part == self._sheet, self._text(part)
            if on_sheet or (moves.numbers and "!" in xml):
                edit = SheetEdit(moves, on_sheet=on_sheet)
                self._changed[part] = edit.apply(xml, changes, shown) if on_sheet else edit.apply(xml, {})
                frozen += edit.frozen
        if frozen:
            notice(f"Formulas that depend on the order of the rows, and are replaced by their results: {frozen:,}.")
        for kind in ("comments", "threadedComment"):
            for part in linked_parts(self._source, self._sheet, kind).values():
                self._changed[part] = with_moved_ref(self._text(part), moves)
        for part in linked_parts(self._source, self._sheet, "vmlDrawing").values():
            self._changed[part] = _NOTE_ROW.sub(lambda row: str(moves[int(row[0]) + 1] - 1), self._text(part))
        # The order of calculation names cells by their old places, and Excel makes it again.
        for part in linked_parts(self._source, self._book, "calcChain").values():
            self._changed[part] = None
            for name in (ARC_CONTENT_TYPES, get_rels_path(self._book)):
                self._changed[name] = _CHAIN_ENTRY.sub("", self._text(name))

    def add_drop_down(self, column: int, rows: range, choices: Sequence[str]) -> None:
        """Offer `choices` in these cells, unless the user has a rule of their own there. Other values stay allowed."""
        xml, letter = self._text(self._sheet), get_column_letter(column)
        cells = f"{letter}{rows[0]}:{letter}{rows[-1]}"
        data_end = list(re.finditer(r"</(\w+:|)sheetData>", xml))[-1]
        prefix, head, tail = data_end[1], xml[: data_end.start()], xml[data_end.start() :]
        theirs = [rule for rule in _RULE.finditer(tail) if CHOICES_SHEET not in rule[0]]
        if any(span.min_col <= column <= span.max_col for rule in theirs for span in _ruled_cells(rule)):
            return
        ours = (
            f'<{prefix}dataValidation type="list" errorStyle="warning" allowBlank="1" showErrorMessage="1" '
            f'error="This is not one of the classes. Keep it only if it is a new one." sqref="{cells}">'
            f"<{prefix}formula1>'{CHOICES_SHEET}'!$A$1:$A${len(choices)}</{prefix}formula1></{prefix}dataValidation>"
        )
        rules, attributes = [*(rule[0] for rule in theirs if rule[1] == prefix), ours], ""
        if old := next((each for each in _RULES.finditer(tail) if each[1] == prefix), None):
            (start, end), attributes = old.span(), without(old[2], "count")
        else:
            ends = re.finditer(rf"</{prefix}(?:{_BEFORE_RULES})>|<{prefix}(?:{_BEFORE_RULES})\b[^<>]*/>", tail)
            start = end = list(ends)[-1].end()
        block = f'<{prefix}dataValidations count="{len(rules)}"{attributes}>{"".join(rules)}</{prefix}dataValidations>'
        self._changed[self._sheet] = head + tail[:start] + block + tail[end:]
        listed = "".join(
            f'<row r="{number}">{cell_xml("", f"A{number}", choice, None, {})}</row>'
            for number, choice in enumerate(choices, 1)
        )
        sheet = f'<worksheet xmlns="{SHEET_MAIN_NS}"><sheetData>{listed}</sheetData></worksheet>'
        self._changed[self._choices_part()] = sheet

    def save(self, path: Path) -> None:
        with ZipFile(path, "w", ZIP_DEFLATED) as output:
            for name in dict.fromkeys([*self._source.namelist(), *self._changed]):
                if name not in self._changed:
                    output.writestr(ZipInfo(name), self._source.read(name), ZIP_DEFLATED)
                elif (text := self._changed[name]) is not None:
                    output.writestr(ZipInfo(name), text.encode(errors="surrogateescape"), ZIP_DEFLATED)

    def _text(self, part: str) -> str:
        return self._changed.get(part) or self._source.read(part).decode(errors="surrogateescape")

    def _choices_part(self) -> str:
        """Return the part that holds the hidden sheet, which is added to the workbook if it is not there yet."""
        sheets = list(element("sheet").finditer(book := self._text(self._book)))
        if any(attribute(sheet[2], "name") == CHOICES_SHEET for sheet in sheets):
            return sheet_part(self._source, CHOICES_SHEET)
        names = (f"worksheets/classes{number}.xml" for number in count(1))
        folder, last, links = posixpath.dirname(self._book), sheets[-1], get_rels_path(self._book)
        target = next(name for name in names if posixpath.join(folder, name) not in self._source.namelist())
        part, number = posixpath.join(folder, target), max(int(attribute(each[2], "sheetId")) for each in sheets) + 1
        entry = (
            f'<{last[1]}sheet xmlns:r="{REL_NS}" name="{escape(CHOICES_SHEET)}" sheetId="{number}" state="hidden" '
            f'r:id="rIdClasses{number}"/>'
        )
        self._changed[self._book] = book[: last.end()] + entry + book[last.end() :]
        self._append(links, f'Relationship Id="rIdClasses{number}" Type="{REL_NS}/worksheet" Target="{target}"')
        self._append(ARC_CONTENT_TYPES, f'Override PartName="/{part}" ContentType="{WORKSHEET_TYPE}"')
        return part

    def _append(self, part: str, entry: str) -> None:
        """Add an empty element at the end of a part's root."""
        body, _, closing = self._text(part).rpartition("</")
        self._changed[part] = f"{body}<{closing[: closing.find(':') + 1]}{entry}/></{closing}"


def _ruled_cells(rule: re.Match[str]) -> MultiCellRange:
    """Return the cells of a rule. The newer kind, which reads another sheet, has them in an element."""
    inner = element("sqref").search(rule[3] or "")
    return MultiCellRange(inner[3] if inner else attribute(rule[2], "sqref"))
