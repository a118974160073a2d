import json

import pandas as pd
import pytest

from hf_bert_repro.embedding.documents import Document, list_documents, read_documents
from hf_bert_repro.errors import UserError
from tests.support.documents import SCAN, printed, write_pdf


def test_a_row_keeps_its_id_and_its_text_apart_from_its_title(tmp_path):
    rows = [
        {"_id": "007", "title": "Tides", "text": "It came in."},
        {"_id": 8, "title": "Only a title", "text": ""},
        {"_id": "9", "title": None, "text": None},
    ]
    (tmp_path / "corpus.jsonl").write_text("\n".join(map(json.dumps, rows)))
    expected = [Document("007", "It came in.", "Tides"), Document("8", "Only a title"), Document("9", "")]
    for source in (tmp_path, tmp_path / "corpus.jsonl", rows, pd.DataFrame(rows)):
        assert list(read_documents(source)) == expected


def test_a_row_with_no_id_is_known_by_its_place(tmp_path):
    (path := tmp_path / "a.csv").write_text("title,abstract\nOn the tides of Oslo,They come in twice a day.\n")
    assert list(read_documents(path)) == [Document(f"{path}:1", "They come in twice a day.", "On the tides of Oslo")]
    assert list(read_documents([{"id": 4, "title": "Tides"}])) == [Document("4", "Tides")]
    texts = ["tides", "", "北京很冷", "a/b " * 2000, "Is it 5/6 * 2?"]
    for source in (texts, iter(texts), pd.Series(texts)):
        assert list(read_documents(source)) == [Document(str(number), text) for number, text in enumerate(texts)]


def test_a_mistyped_path_is_not_taken_for_a_text(tmp_path):
    (tmp_path / "a.txt").write_text("The tide.")
    for names in ([str(tmp_path / "b.txt")], [str(tmp_path / "a.txt"), "my annual reports"]):
        with pytest.raises(UserError, match="no file or folder"):
            list_documents(names)


def test_each_file_is_read_alone_and_only_when_asked(tmp_path, capsys):
    for name in ("a.pdf", "b.pdf", "c.txt"):
        (tmp_path / name).touch()
    report, scan, notes = list_documents(tmp_path)
    write_pdf(report.path, printed("Ships sailed."), b"", printed("Trains ran."))
    write_pdf(scan.path, SCAN)
    notes.path.write_bytes(b"One\r\n\r\nTwo\r\n")

    [document], problem = report.read()
    assert (document.id, problem) == (str(tmp_path / "a.pdf"), None)
    assert [document.page_at(document.text.index(word)) for word in ("Ships", "sailed", "Trains")] == [1, 1, 3]
    assert scan.read() == ([], "has no readable text: its pages are scanned")
    assert notes.read().documents == [Document(notes.name, notes.path.read_text())]
    assert len(list(read_documents(tmp_path))) == 2
    assert "1 file could not be read" in capsys.readouterr().err
    with pytest.raises(UserError, match=r"no text to read(?s:.*)b\.pdf"):
        list(read_documents(scan.path))


def test_one_bad_file_does_not_stop_the_others(tmp_path, capsys):
    (tmp_path / "a.txt").write_text("The tide came in.")
    (tmp_path / "b.txt").write_bytes("保險契約給付".encode() + b"\xff")
    (tmp_path / "c.csv").write_text("ask,reply\nWhen does the tide come in?,It comes in at noon.\n")
    for number in range(9):
        (tmp_path / f"photo-{number}.png").write_bytes(bytes(99))
    assert [document.text for document in read_documents(tmp_path)] == ["The tide came in."]
    report = capsys.readouterr().err
    assert all(part in report for part in ("11 files", "b.txt line 1 is not valid", "--text-column", "6 more like it"))
