import json
import pickle

import pytest

from hf_bert_repro import prepare
from hf_bert_repro.corpus.documents import find_sources
from hf_bert_repro.corpus.store import MANIFEST
from hf_bert_repro.errors import UserError
from hf_bert_repro.recipe.corpus import CorpusSettings
from tests.support.documents import SCAN, paragraph, printed, write_pdf, write_word
from tests.support.files import documents_of

SENTENCES = ["The tide came in.", "The boats rose."]


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "texts").mkdir()
    write_word(path / "a.docx", paragraph(" ".join(SENTENCES)))
    (path / "b.html").write_text("<style>p {}</style><p>The <b>tide</b> came in.<p>The boats rose.")
    (path / "c.md").write_text("The *tide* came in. The\nboats rose.\n")
    write_pdf(path / "d.pdf", printed("The tide came in. The boats", "rose."))
    return path


def find(*corpus, **settings):
    return find_sources(corpus, CorpusSettings(**settings))


def test_every_format_gives_the_same_sentences_with_no_warning(folder, capsys, monkeypatch):
    for sources in (find(folder), find(*sorted(folder.iterdir())), find(f"{folder}/*")):
        assert documents_of(*sources) == [SENTENCES] * 4
        assert [source.layout for source in sources] == ["word", "html", "markdown", "pdf"]
    assert capsys.readouterr().err == ""
    monkeypatch.setattr("hf_bert_repro.corpus.documents._KEPT_TEXT", 0)
    unkept = pickle.loads(pickle.dumps(find(folder)))
    assert documents_of(*unkept) == [SENTENCES] * 4
    assert [each.fingerprint() for each in unkept] == [each.fingerprint() for each in sources]


def test_every_unreadable_document_is_named_and_counted(folder, capsys):
    scans = [write_pdf(folder / f"scan-{number}.pdf", SCAN) for number in range(5)]
    locked = write_pdf(folder / "locked.pdf", printed("Secret."), password="a")
    half = write_pdf(folder / "half.pdf", printed(*SENTENCES), SCAN)
    (cut := folder / "cut.docx").write_bytes((folder / "a.docx").read_bytes()[:-40])
    for corpus in ([folder], sorted(folder.iterdir())):  # the shell turns texts/* into the second
        assert documents_of(*find(*corpus)) == [SENTENCES] * 5
        report = capsys.readouterr().err
        assert "8 files could not be read" in report
        assert all(f"{path} has no readable text: its pages are scanned" in report for path in scans)
        assert f"{locked} is encrypted" in report
        assert f"{cut} is damaged" in report
        assert f"{half} has unreadable pages, 1 of 2" in report
    with pytest.raises(UserError, match=r"scan-0\.pdf has no readable text.*OCR"):
        find(scans[0])
    with pytest.raises(UserError, match=r"holds no text(?s:.*)scan-0(?s:.*)locked"):
        find(scans[0], locked)


def test_the_files_that_a_browser_saves_beside_a_page_are_skipped(folder, capsys):
    (folder / "b_files").mkdir()
    (folder / "b_files/app.js.download").write_text("function start() { return 1 }")
    assert len(find(folder)) == 4
    assert "b_files holds the scripts and pictures" in capsys.readouterr().err


def test_a_named_layout_applies_to_markdowns_own_lines(folder):
    assert documents_of(*find(folder / "c.md", layout="sentence-lines")) == [["The *tide* came in. The", "boats rose."]]


def test_a_corpus_that_was_prepared_without_extraction_keeps_its_text(folder, tmp_path, monkeypatch):
    (folder / "d.pdf").unlink()
    (folder / "e.txt").write_text("It rained all day. We stayed in.\n\n" * 30)
    with monkeypatch.context() as patch:
        patch.setattr("hf_bert_repro.pretraining.prepared_corpus.earlier_ingredients", lambda folder: {})
        prepare(folder, output=tmp_path / "old")
    manifest = json.loads((tmp_path / "old" / MANIFEST).read_text())
    assert (manifest["names"], manifest["plan"].pop("extracts")) == (["c.md", "e.txt"], None)
    (tmp_path / "old" / MANIFEST).write_text(json.dumps(manifest))

    for name in ("old", "new", "new"):
        prepare(folder, output=tmp_path / name)
    assert json.loads((tmp_path / "old" / MANIFEST).read_text()) == manifest
    assert json.loads((tmp_path / "new" / MANIFEST).read_text())["names"] == ["a.docx", "b.html", "c.md", "e.txt"]
