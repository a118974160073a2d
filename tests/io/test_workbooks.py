"""A workbook that is written back is the user's own, with more columns. Other libraries write and read it."""

import random
import re
import shutil
from zipfile import ZipFile

import openpyxl
import pytest
import xlsxwriter

from hf_bert_repro.io.tables import open_table
from hf_bert_repro.io.writing import choose_writer, write_table
from tests.support.files import write_xlsx

SHEET = "xl/worksheets/sheet1.xml"


def written_back(source, meanwhile=lambda: None, **options):
    table, target = open_table(source, **options), source.with_name("out.xlsx")
    writer = choose_writer(target, table)
    meanwhile()
    rows = [row.values | {"guess": "=" + next(iter(row.values.values())), "score": -0.5} for row in table]
    write_table(target, rows, table.columns, writer)
    if table.has_header:
        assert [row.values for row in open_table(target, **options)] == [row | {"score": "-0.5"} for row in rows]
    return target


def parts(path):
    with ZipFile(path) as book:
        return {name: book.read(name) for name in book.namelist()}


def rewrite(path, change):
    changed = {name: change(name, content) for name, content in parts(path).items()}
    with ZipFile(path, "w") as book:
        for name, content in changed.items():
            book.writestr(name, content)


@pytest.mark.parametrize("data_only", [False, True])
def test_cells_look_and_compute_as_they_did(cases, tmp_path, data_only):
    source = shutil.copy(cases / "formatted_cells.xlsx", tmp_path / "a.xlsx")
    target = written_back(source)
    old, new = (openpyxl.load_workbook(path, data_only=data_only).active for path in (source, target))
    for cell in (cell for row in old for cell in row):
        assert (new[cell.coordinate].value, new[cell.coordinate].number_format) == (cell.value, cell.number_format)
    assert [cell.value for cell in new[1][9:]] == ["guess", "score"]
    assert [(cell.value, cell.data_type) for cell in new[2][9:]] == [("=123456789012345", "s"), (-0.5, "n")]
    assert (new["G2"].value, new["J5"].value) == (1002 if data_only else "=C2*2", None)
    assert new.row_dimensions[7].hidden
    assert parts(target) | {SHEET: b""} == parts(source) | {SHEET: b""}


@pytest.mark.parametrize("as_table", [False, True])
def test_a_table_under_a_title_keeps_its_place_and_sorts_with_its_new_columns(tmp_path, as_table):
    with xlsxwriter.Workbook(source := tmp_path / "a.xlsx") as book:
        book.add_worksheet("Other").write_column(0, 0, ["text", "not this"])
        sheet, bold = book.add_worksheet("A & B"), book.add_format({"bold": True})
        sheet.merge_range("B2:H2", "Tickets of May", bold)
        if as_table:
            sheet.add_table("B4:C6", {"columns": [{"header": "text"}, {"header": "id"}]})
        else:
            sheet.autofilter("B4:C6")
        sheet.write_row("B4", ["text", "id"], bold)
        for row in (5, 6):
            sheet.write_formula(f"B{row}", f'="computed "&C{row}', None, f"computed {row}")
            sheet.write_number(f"C{row}", row)
            sheet.write_row(f"D{row}", [None] * 4, bold)
        sheet.add_sparkline("J1", {"range": "C5:C6"})
    target = written_back(source, meanwhile=lambda: source.write_text("saved again"), sheet="A & B")
    with pytest.warns(UserWarning, match="Sparkline Group"):  # so it is still there
        sheet = openpyxl.load_workbook(target)["A & B"]
    assert [cell.value for cell in sheet[6][1:6]] == ['="computed "&C6', 6, "=computed 6", -0.5, None]
    assert (sheet["D4"].font.bold, sheet["D5"].font.bold, sheet["F5"].font.bold) == (True, False, True)
    filtered = sheet.tables["Table1"].autoFilter if as_table else sheet.auto_filter
    assert filtered.ref == "B4:E6"
    if as_table:
        table = sheet.tables["Table1"]
        assert (table.ref, table.column_names) == ("B4:E6", ["text", "id", "guess", "score"])


def test_sheets_as_other_programs_spell_them(tmp_path):
    chance = random.Random(0)
    for number in range(12):
        pieces = ["a", "<&>", "北京", " b", "\n", "_x0041"]
        rows = [["text", "id"], *(["t" + "".join(chance.choices(pieces, k=3)), row] for row in range(5))]
        source = write_xlsx(tmp_path / "a.xlsx", {"data": rows})

        def respell(name, xml, number=number):
            if "worksheets/" in name and number % 2:
                xml = re.sub(rb' r="\w+"', b"", xml)
            if "worksheets/" in name and number % 3:
                xml = re.sub(rb"<(/?)", rb"<\1x:", xml).replace(b"xmlns=", b"xmlns:x=")
            return xml

        rewrite(source, respell)
        assert parts(written_back(source)).keys() == parts(source).keys()


def test_a_sheet_with_no_header_keeps_its_rows_in_place(tmp_path, capsys):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["It came late.", "It was broken."])
    rows = list(openpyxl.load_workbook(written_back(tmp_path / "a.xlsx")).active.values)
    assert rows == [("It came late.", "=It came late.", -0.5), ("It was broken.", "=It was broken.", -0.5)]
    assert "from B on, are: guess, score" in capsys.readouterr().err


def test_macros_are_left_out_of_a_plain_workbook(tmp_path):
    (macros := tmp_path / "vbaProject.bin").write_bytes(b"code")
    with xlsxwriter.Workbook(tmp_path / "a.xlsm") as book:
        book.add_worksheet().write_column(0, 0, ["text", "It came late."])
        book.add_vba_project(str(macros))
    found = parts(written_back(tmp_path / "a.xlsm"))
    assert not re.search(rb"vbaProject|macroEnabled", b" ".join([*map(str.encode, found), *found.values()]))
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").active["B1"].value == "guess"


def test_another_kind_of_workbook_gives_its_values_and_a_warning(tmp_path, capsys):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(f"<table:table-row>{cell.format(text)}</table:table-row>" for text in ("text", "It came late."))
    with ZipFile(tmp_path / "a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr("content.xml", f'<document><table:table table:name="data">{rows}</table:table></document>')
    written_back(tmp_path / "a.ods")
    assert "save that as .xlsx" in " ".join(capsys.readouterr().err.split())
