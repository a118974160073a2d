import random

import docx
import pytest

from hf_bert_repro.io.extraction import Unreadable, extract
from tests.support.documents import paragraph, run, write_word

OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(504)


def lines(tmp_path, *blocks, **parts):
    return extract(write_word(tmp_path / "a.docx", *blocks, **parts), "word").text.split("\n")


def test_changes_are_accepted_and_hidden_text_is_left_out(tmp_path):
    changed = paragraph(
        "Pay ",
        f"<w:moveFrom>{run('today ')}</w:moveFrom><w:del><w:r><w:delText>90</w:delText></w:r></w:del>",
        f"<w:ins>{run('3')}</w:ins>",
        f'<w:fldSimple w:instr="REF sum">{run("0 euros")}</w:fldSimple>',
        run(" or never", "<w:vanish/>"),
        f"<w:moveTo>{run(' today')}</w:moveTo><w:r><w:instrText>PAGE</w:instrText></w:r>",
        run(".", '<w:vanish w:val="0"/>'),
    )
    deleted_row = f"<w:tbl><w:tr><w:trPr><w:del/></w:trPr><w:tc>{paragraph('Gone')}</w:tc></w:tr></w:tbl>"
    assert lines(tmp_path, changed, deleted_row) == ["Pay 30 euros today."]


def test_boxes_notes_and_headers_come_once_and_comments_never(tmp_path):
    box = f"<w:txbxContent>{paragraph('In the box.')}</w:txbxContent>"
    equation = "<m:oMath><m:r><m:t>x=2</m:t></m:r></m:oMath>"
    shape = (
        f'<w:r><mc:AlternateContent><mc:Choice Requires="wps"><w:drawing><wps:txbx>{box}</wps:txbx></w:drawing>'
        f"</mc:Choice><mc:Fallback><w:pict><v:oval>{box}</v:oval></w:pict></mc:Fallback></mc:AlternateContent></w:r>"
    )
    assert lines(
        tmp_path,
        paragraph("A day", "<w:r><w:noBreakHyphen/></w:r>", "long ", shape, "trip."),
        f"<w:sdt><w:sdtContent>{paragraph('So ', equation)}</w:sdtContent></w:sdt>",
        header1=paragraph("Handbook"),
        header2=paragraph("Handbook"),
        footnotes=f"<w:footnote>{paragraph('A note.')}</w:footnote>",
        comments=f"<w:comment>{paragraph('Check this.')}</w:comment>",
    ) == ["Handbook", "A day-long trip.", "In the box.", "So x=2", "A note."]


def test_a_row_is_a_line_and_merged_cells_come_once(tmp_path):
    document = docx.Document()
    document.add_heading("Fares")
    table = document.add_table(3, 3)
    table.cell(0, 0).merge(table.cell(0, 2)).text = "Summer"
    table.cell(1, 0).merge(table.cell(2, 0)).text = "Oslo"
    table.cell(1, 1).text, table.cell(1, 2).text = "Adult", "40"
    table.cell(2, 1).add_table(1, 1).cell(0, 0).text = "Child"
    document.save(tmp_path / "a.docx")
    assert extract(tmp_path / "a.docx", "word").text == "Fares\nSummer\nOslo\tAdult\t40\nChild"


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (OLE + "EncryptedPackage".encode("utf-16-le"), "needs a password"),
        (OLE, "97-2003.*Save it as .docx"),
        (b"<html>Please sign in</html>", "damaged"),
        (b"", "damaged"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(tmp_path, content, reason):
    (tmp_path / "a.docx").write_bytes(content)
    with pytest.raises(Unreadable, match=reason):
        extract(tmp_path / "a.docx", "word")


def test_markup_past_the_limit_is_refused_before_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr("hf_bert_repro.io.extraction.base.MAX_MARKUP", 5000)
    with pytest.raises(Unreadable, match="limit of 5,000 bytes"):
        lines(tmp_path, paragraph("a" * 5000))


def test_a_damaged_file_gives_its_text_or_is_refused(tmp_path):
    whole, draw = write_word(tmp_path / "a.docx", paragraph("The tide came in.")).read_bytes(), random.Random(0)
    outcomes = set()
    for _ in range(60):
        place = draw.randrange(len(whole))
        (tmp_path / "a.docx").write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            outcomes.add(extract(tmp_path / "a.docx", "word").text)
        except Unreadable as error:
            outcomes.add(error.reason)
    assert outcomes == {"The tide came in.", "is damaged, or is not a Word file"}
