"""Find the title, the header and the rows in the grid of cells that a text file or a spreadsheet holds."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.encoding import NoText
from hf_bert_repro.io.notices import tell_once
from hf_bert_repro.io.places import Place

from .base import Row, Table
from .names import COMMON, FAMILIAR, fold
from .numbers import possible_values

Cells = list[str]

SAMPLE_ROWS = 500
_MAX_TITLE_ROWS = 20
_TOTALS = {"total", "totals", "grandtotal", "sum", "average", "mean", "合计", "合計", "总计", "總計"}


def filled(cells: Cells) -> int:
    return sum(1 for cell in cells if cell.strip())


def named_header(rows: Sequence[Cells]) -> int | None:
    """Return the index of a row that has a common column name in it and only a title or notes above it, or None."""
    widest_above = 0
    for index, cells in enumerate(rows[:_MAX_TITLE_ROWS]):
        count = filled(cells)
        names = {place: fold(cell) for place, cell in enumerate(cells) if len(cell) < 20}
        common = [place for place, name in names.items() if name in COMMON]
        several = len(common) > 1 or len(FAMILIAR.intersection(names.values())) > 1
        # Only the common name itself can be a label in disguise: `text,spam` is a header, though `spam` comes again.
        if count > widest_above and (several or (common and not _recurs(cells, rows[index + 1 :], common))):
            # A title such as "Review" may stand above the real header.
            lower = named_header(rows[index + 1 : index + 4]) if count == 1 else None
            return index + 1 + lower if lower is not None and filled(rows[index + 1 + lower]) > 1 else index
        widest_above = max(widest_above, count) if count else 0  # an empty row ends a block of notes
    return None


def _survey_header(rows: Sequence[Cells]) -> range:
    """Return the rows of a survey tool's header, which has the questions' wording or their ids under the names."""
    used = [index for index, cells in enumerate(rows[:_MAX_TITLE_ROWS]) if filled(cells)]
    for index in used[1:]:
        if any(cell.startswith('{"ImportId":') for cell in rows[index]):
            return range(max(index - 2, used[0]), index + 1)
    for index in used[1:]:
        pairs = zip(rows[index - 1], rows[index], strict=False)
        if ("ResponseId", "Response ID") in pairs or "Open-Ended Response" in rows[index]:
            return range(index - 1, index + 1) if filled(rows[index - 1]) > 1 and index in used[:3] else range(0)
    return range(0)


def _guess_header(rows: Sequence[Cells]) -> int | None:
    """Return the index of a header that has no common name in it, or None if the data starts at once."""
    counts = [filled(cells) for cells in rows]
    usual = Counter(count for count in counts if count).most_common(1)[0][0]
    index = next(index for index, count in enumerate(counts) if count > usual / 2)
    return index if _looks_like_names(rows[index], rows[index + 1 :]) else None


def _recurs(cells: Cells, below: Sequence[Cells], places: Sequence[int]) -> bool:
    """Return whether a cell in one of these places comes again in its column, as labels do and names do not."""
    return any(row[i : i + 1] == [cells[i]] and cells[i].strip() for row in below if row != cells for i in places)


def _looks_like_names(cells: Cells, below: Sequence[Cells]) -> bool:
    if [cell for cell in cells if cell] == [str(number) for number in range(max(2, filled(cells)))]:
        return True  # what pandas writes for columns without names
    if _recurs(cells, below, range(len(cells))) or any(map(possible_values, cells)):
        return False
    for index, cell in enumerate(cells):
        column = [row[index] for row in below[:50] if index < len(row) and row[index].strip()]
        if cell.strip() and column and all(map(possible_values, column)):
            return True
    return not any(len(cell) > 40 or len(cell.split()) > 4 or cell.endswith(tuple(".!?。！？")) for cell in cells)


class GridTable(Table):
    """A table in a grid of text cells. Titles, empty rows and repeats of the header are skipped, and counted."""

    unit = "line"
    width_remedy = "Give the column a name, or clear the cell."

    def __init__(self, name: str) -> None:
        super().__init__(name)
        sample = list(islice(self._grid(), SAMPLE_ROWS))
        rows = [cells for _, cells in sample]
        if not any(map(filled, rows)):
            raise NoText(name, "has only empty rows", "Check that it was saved in full.")
        survey = _survey_header(rows)
        index = survey[0] if survey else named_header(rows)
        is_guessed = index is None and (index := _guess_header(rows)) is not None
        self.has_header = index is not None
        self._subheadings = len(survey[1:])
        self._start = 0 if index is None else index + 1 + self._subheadings
        self._header = None if index is None else rows[index]
        self.header_number = None if index is None else sample[index][0]
        place = f"{self.unit} {sample[index or 0][0]}"
        if is_guessed:  # a short first text looks the same, and would otherwise be lost without a word
            where = f"{name}, {place} ({', '.join(self._header or ())[:80]})"
            message = f"{where} is read as the header. If it is data, add a row of column names above it."
            tell_once(name, "a guessed header", message)
        self._skipped = {"title": sum(1 for cells in rows[: index or 0] if filled(cells))}
        if self._skipped["title"]:
            tell_once(name, "a title", f"{name}: the header is {place}; the rest above is skipped.")
        if self._subheadings:
            self._skipped["survey header"] = self._subheadings
            places = " and ".join(f"{self.unit} {sample[each][0]}" for each in survey[1:])
            tell_once(name, "a survey's header", f"{name}: skipping {places} as part of a survey's header.")

        body = [cells for cells in rows[self._start :] if filled(cells)]
        names = self._header or [""] * Counter(map(len, body)).most_common(1)[0][0]
        used = [i for i, name in enumerate(names) if name.strip() or any(i < len(r) and r[i].strip() for r in body)]
        # Empty columns at the edges are dropped. One in between stays, because its place identifies the others.
        self._span = slice(used[0], used[-1] + 1) if used else slice(0, len(names))
        self.columns = [" ".join(name.split()) or str(place) for place, name in enumerate(names[self._span], 1)]
        if twice := [column for column, count in Counter(self.columns).items() if count > 1]:
            raise UserError(f"{name}, {place} names two columns {twice[0]!r}. Rename or remove one of them.")
        self.subheadings = [dict(zip(self.columns, rows[each][self._span], strict=False)) for each in survey[1:]]

    @abstractmethod
    def _grid(self) -> Iterator[tuple[int, Cells]]:
        """Yield every row with its number in the file."""

    def all_rows(self) -> Iterator[tuple[int, Cells]]:
        """Yield the number and the cells of every row, including titles, the header and empty rows."""
        return self._grid()

    def __iter__(self) -> Iterator[Row]:
        skipped: Counter[str] = Counter()
        span, width = self._span, len(self.columns)
        inside: Cells = []
        after_gap = self._subheadings
        for number, cells in islice(self._grid(), self._start, None):
            repeated = cells == self._header and width > 1  # a lone cell that equals its column's name is a text
            if repeated or not any(map(str.strip, cells)):
                skipped["repeated header" if repeated else "empty"] += 1
                after_gap += 1
                continue
            where, inside = Place(f"{self.name}, {self.unit} {number}", after_gap, number), cells[span]
            if len(inside) < width or (len(cells) > width and filled(cells) > filled(inside)):
                raise UserError(
                    f"{where} has {len(cells)} {'cell' if len(cells) == 1 else 'cells'}, but the table has {width} "
                    f"{'column' if width == 1 else 'columns'} ({', '.join(self.columns)}). {self.width_remedy}"
                )
            yield Row(where, dict(zip(self.columns, inside, strict=True)))
            after_gap = 0
        self._skipped.update(skipped)
        words = [fold(cell).rstrip(":：") for cell in inside if cell.strip() and not possible_values(cell)]
        if len(words) == 1 and words[0] in _TOTALS:  # "total" can also be a real text, so the row stays
            tell_once(self.name, "totals", f"{where} looks like a row of totals, but is read as data. Remove it if so.")

    def describe(self) -> dict[str, Any]:
        return {"header": self.has_header, "rows_skipped": {kind: n for kind, n in self._skipped.items() if n}}
