"""Read Label Studio's and doccano's flat exports, whose rows are not yet one labelled text each."""

from abc import abstractmethod
from collections.abc import Hashable, Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any

from hf_bert_repro.io.notices import tell_once
from hf_bert_repro.io.tables import Row, Table
from hf_bert_repro.io.tables.names import BOOKKEEPING, PROSE
from hf_bert_repro.tasks.examples import text_key
from hf_bert_repro.tasks.formats.cells import structure_of

_LONG_GAP = 20  # rows without a label; so many in a row were skipped, and not judged


def is_empty(cell: Any) -> bool:
    """Return whether a cell holds no label."""
    return cell is None or cell != cell or (isinstance(cell, str) and cell.strip() in ("", "[]")) or cell == []


def control_value(value: dict[str, Any]) -> Any:
    """Return the classes or the number that one of Label Studio's controls holds, or None for any other control."""
    if "choices" in value or "taxonomy" in value:
        return value.get("choices") or [" / ".join(path) for path in value.get("taxonomy", ())]
    return value.get("rating", value.get("number"))


def tell_of_disagreements(name: str, count: int, choice: str) -> None:
    if count:
        message = f"Annotations of one task differ in {name}. {choice} is read. Such tasks: {count:,}."
        tell_once(name, "annotations that differ", message)


class FlatExport(Table):
    tool: str

    def __init__(self, table: Table) -> None:
        super().__init__(table.name)
        self._table, self.columns = table, table.columns

    @staticmethod
    @abstractmethod
    def wrote(table: Table) -> bool: ...

    def describe(self) -> dict[str, Any]:
        return self._table.describe() | {"tool": self.tool}


class LabelStudioRows(FlatExport):
    """Label Studio's CSV or JSON-MIN export, with one row kept for each task.

    The file has a row for each annotation, and one with no annotation for a task that nobody did.
    """

    tool = "Label Studio"

    def __init__(self, table: Table) -> None:
        super().__init__(table)
        self._rows: dict[Hashable, Row] = {}
        text, id_column, differing = table.find(*PROSE), table.find("id"), set()
        self._annotation, self._updated = table.require("annotation_id"), table.find("updated_at")
        content = [column for column in table.columns if column not in (text, *map(table.find, BOOKKEEPING))]
        for row in table:
            row = Row(row.where, {column: _plain(cell) for column, cell in row.values.items()})
            # The text tells apart tasks of joined exports that have the same id.
            name = row.values[id_column] if id_column else None
            task = row.where if is_empty(name) else (str(name), text_key(str(row.values[text])) if text else "")
            kept = self._rows.setdefault(task, row)
            if self._is_annotated(row) and self._is_annotated(kept) and _labels(row, content) != _labels(kept, content):
                differing.add(task)
            self._rows[task] = max(row, kept, key=self._recency)
        self.unlabelled = {row.where for row in self._rows.values() if not self._is_annotated(row)}
        tell_of_disagreements(self.name, len(differing), "The latest")

    @staticmethod
    def wrote(table: Table) -> bool:
        return bool(table.find("annotation_id") and table.find("annotator"))

    def __iter__(self) -> Iterator[Row]:
        return iter(self._rows.values())

    def _is_annotated(self, row: Row) -> bool:
        return not is_empty(row.values[self._annotation])

    def _recency(self, row: Row) -> tuple[bool, str]:
        return self._is_annotated(row), str(row.values[self._updated] or "") if self._updated else ""


def _labels(row: Row, columns: list[str]) -> list[Any]:
    return [row.values[column] for column in columns]


def _plain(cell: Any) -> Any:
    """Return a rating, a number or a taxonomy as the full JSON export gives it, and any other cell as it is."""
    parts = structure_of(cell)
    if isinstance(parts, list) and len(parts) == 1 and isinstance(parts[0], dict) and "start" not in parts[0]:
        with suppress(TypeError):
            return cell if (value := control_value(parts[0])) is None else value
    return cell


class DoccanoRows(FlatExport):
    """A doccano export, in which the rows that nobody opened are marked as unlabelled.

    doccano exports every text, and writes the same for one that nobody opened as for one with nothing to mark.

    People work from the top, so the empty rows at the end were not done, and nor were those of a long gap. Where
    each labelled row has exactly one class, no empty row was.
    """

    tool = "doccano"

    def __init__(self, table: Table) -> None:
        super().__init__(table)
        columns: list[str] = [column for column in ("label", "labels", "entities", "cats") if column in table.columns]
        rows = [(row.where, [cell for cell in _labels(row, columns) if not is_empty(cell)]) for row in table]
        if not (labels := [cell for _, cells in rows for cell in cells]):
            return
        one_class = all(map(_is_one_class, labels)) and len(set(map(str, labels))) > 1
        kept = 0
        for is_gap, group in groupby(rows, lambda row: not row[1]):
            places = [where for where, _ in group] if is_gap else []
            if places and (one_class or places[-1] == rows[-1][0] or len(places) >= _LONG_GAP):
                self.unlabelled.update(places)
            else:
                kept += len(places)
        if kept > len(rows) / 4:
            message = (
                f"{self.name} has {kept:,} rows with no label among labelled ones, which are read as having nothing "
                "to mark. If nobody has looked at them, export only the approved rows from doccano."
            )
            tell_once(self.name, "rows with no label", message)

    @staticmethod
    def wrote(table: Table) -> bool:
        columns = set(table.columns)
        is_older = columns in ({"id", "data", "label"}, {"id", "text", "entities", "relations"})
        return is_older or {"id", "text", "Comments"} <= columns

    def __iter__(self) -> Iterator[Row]:
        return iter(self._table)


def _is_one_class(cell: Any) -> bool:
    if isinstance(cell, list):
        return len(cell) == 1 and isinstance(cell[0], str)
    return isinstance(cell, str) and "#" not in cell and not cell.startswith("[")
