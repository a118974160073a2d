"""Write files for the readers to read, and read what the writers wrote."""

import csv
import json
import zipfile
from xml.sax.saxutils import escape

from pyarrow import parquet
from python_calamine import CalamineWorkbook

_OFFICE = "http://schemas.openxmlformats.org"
_RELATIONS = f"{_OFFICE}/officeDocument/2006/relationships"


def write_xlsx(path, sheets):
    """A minimal workbook from {sheet name: rows}. A cell is a str, a number or None."""

    def cell(row, column, value):
        place = f"{chr(65 + column)}{row}"
        if isinstance(value, str):
            return f'<c r="{place}" t="inlineStr"><is><t xml:space="preserve">{escape(value)}</t></is></c>'
        return "" if value is None else f'<c r="{place}"><v>{value}</v></c>'

    def relations(*links):
        items = (
            f'<Relationship Id="r{i}" Type="{_RELATIONS}/{kind}" Target="{to}"/>' for i, (kind, to) in enumerate(links)
        )
        return f'<Relationships xmlns="{_OFFICE}/package/2006/relationships">{"".join(items)}</Relationships>'

    spaces = f'xmlns="{_OFFICE}/spreadsheetml/2006/main" xmlns:r="{_RELATIONS}"'
    listed = "".join(f'<sheet name="{name}" sheetId="{i + 1}" r:id="r{i}"/>' for i, name in enumerate(sheets))
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("_rels/.rels", relations(("officeDocument", "xl/workbook.xml")))
        book.writestr("xl/workbook.xml", f"<workbook {spaces}><sheets>{listed}</sheets></workbook>")
        links = [("worksheet", f"worksheets/sheet{i}.xml") for i in range(len(sheets))]
        book.writestr("xl/_rels/workbook.xml.rels", relations(*links))
        for i, rows in enumerate(sheets.values()):
            body = "".join(
                f'<row r="{r}">{"".join(cell(r, c, value) for c, value in enumerate(row))}</row>'
                for r, row in enumerate(rows, 1)
            )
            book.writestr(
                f"xl/worksheets/sheet{i}.xml", f"<worksheet {spaces}><sheetData>{body}</sheetData></worksheet>"
            )
    return path


def documents_of(*sources):
    return [list(document) for source in sources for document in source.documents()]


def read_back(path):
    if path.suffix == ".parquet":
        return parquet.read_table(path).to_pylist()
    if path.suffix == ".xlsx":
        header, *rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()
        return [dict(zip(header, row, strict=True)) for row in rows]
    with path.open(encoding="utf-8-sig", newline="") as file:
        if path.suffix == ".jsonl":
            return list(map(json.loads, file))
        shown = (line.replace("\u2060", "") for line in file)  # the guard before a formula has no width
        return list(csv.DictReader(shown, delimiter="," if path.suffix == ".csv" else "\t"))
