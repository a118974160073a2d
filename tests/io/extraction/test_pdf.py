import gzip
import random
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

from hf_bert_repro.io.extraction import Unreadable, document_format, extract
from hf_bert_repro.io.extraction.pdf_lines import join_pages
from tests.support.documents import SCAN, printed, write_pdf

SENTENCE = "The harbour was closed for the whole of the winter."


def read(tmp_path, *pages, **options):
    return extract(write_pdf(tmp_path / "a.pdf", *pages, **options), "pdf")


def test_lines_become_paragraphs_and_only_the_typesetters_hyphens_go(tmp_path):
    page = printed(
        "Outlook",
        "Our long-term plan rests on the inter-",
        "national market, and on its long-",
        "term growth in the whole of the non-",
        "European world, as we told the Board of",
        "Trade.",
        "1. Revenue rose.",
        "2. Costs fell.",
    )
    assert read(tmp_path, page, printed("It is international.")).text.split("\n") == [
        "Outlook",
        "Our long-term plan rests on the international market, and on its long-term growth in the whole of the "
        "non-European world, as we told the Board of Trade.",
        "1. Revenue rose.",
        "2. Costs fell.",
        "It is international.",
    ]


def test_chinese_is_read_as_a_keyboard_types_it(tmp_path):
    page = printed(
        "給 付 \u2f45 式",
        "本公司依約定給付身故保險\uf90a，並通知要保",
        "人與受益人。\u2ed3期居\u2ea0的 \ufb01le 為 10²。",
    )
    assert (
        read(tmp_path, page).text
        == "給付方式\n本公司依約定給付身故保險金，並通知要保人與受益人。长期居民的 file 為 10²。"
    )


def test_a_sentence_runs_over_a_page_past_its_header_and_footer(tmp_path):
    found = read(
        tmp_path,
        printed("Report 2024", "Ships", "The harbour was closed for the whole of", "1"),
        printed("Report 2024", "the winter.", "It opened in May.", "2"),
        b"",
        printed("Report 2024", "Trains", "None ran.", "4"),
    )
    assert SENTENCE in found.text
    assert found.text.count("Report 2024") == 3
    assert [found.text[start:][:11] for start in found.page_starts[1::2]] == ["the winter.", "Report 2024"]
    assert (len(found.page_starts), found.problem) == (4, None)


def test_pages_that_cannot_be_read_are_counted_and_give_no_gibberish(tmp_path):
    found = read(tmp_path, printed(SENTENCE), SCAN, printed(SENTENCE, font="Unmapped"))
    assert found.text == SENTENCE
    assert found.problem == "has unreadable pages, 2 of 3: they are in a font with no character map or scanned"
    assert read(tmp_path, SCAN + b" " + printed(SENTENCE)).problem is None  # OCR has given it a text layer


@pytest.mark.parametrize(
    ("page", "password", "reason"),
    [
        (SCAN, None, "scanned"),
        (SCAN + b" " + printed("Scanned with an app"), None, "scanned"),
        (printed(SENTENCE, font="Unmapped"), None, "no character map"),
        (printed("本公司依約定給付身故保險金", font="Unmapped"), None, "no character map"),
        (printed(SENTENCE), "secret", "needs a password"),
        (b"", None, "no visible text"),
    ],
)
def test_a_file_with_nothing_readable_is_refused_with_the_cause(tmp_path, page, password, reason):
    with pytest.raises(Unreadable, match=f"a.pdf .*{reason}"):
        read(tmp_path, page, password=password)


def test_a_font_with_no_map_is_read_if_its_glyphs_are_numbered_as_ascii(tmp_path):
    assert read(tmp_path, printed(SENTENCE, font="Unmapped", as_ascii=True)).text == SENTENCE


def test_a_file_that_only_forbids_copying_is_read(tmp_path):
    assert read(tmp_path, printed(SENTENCE), password="").text == SENTENCE


def test_the_content_names_the_format_and_a_compressed_file_is_read(tmp_path):
    content = write_pdf(tmp_path / "download", printed(SENTENCE)).read_bytes()
    (tmp_path / "a.PDF.gz").write_bytes(gzip.compress(content))
    for path in tmp_path.iterdir():
        assert extract(path, document_format(path)).text == SENTENCE


def test_threads_can_read_at_once(tmp_path):
    paths = [write_pdf(tmp_path / f"{number}.pdf", printed(f"Ship {number}.")) for number in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda path: extract(path, "pdf").text, paths)) == [f"Ship {n}." for n in range(8)]


def test_a_damaged_file_is_read_or_refused_and_never_crashes(tmp_path):
    whole, draw, refused = write_pdf(tmp_path / "a.pdf", printed(SENTENCE)).read_bytes(), random.Random(0), 0
    for _ in range(30):
        start = len(whole) - draw.randrange(1500)
        (tmp_path / "a.pdf").write_bytes(whole[:start] + whole[start + draw.choice([1, 30, 10_000]) :])
        try:
            assert extract(tmp_path / "a.pdf", "pdf").text
        except Unreadable:
            refused += 1
    assert 0 < refused < 30


@pytest.mark.parametrize("seed", range(20))
def test_wrapped_paragraphs_lose_nothing_and_keep_their_sentences_whole(seed):
    draw, is_chinese = random.Random(seed), seed % 2
    words, space, stop = (
        ("保險 契約 給付 年 本公司", "", "。") if is_chinese else ("a sea of Norway harbours", " ", ".")
    )
    sentences = [space.join(draw.choices(words.split(), k=draw.randint(3, 40))) + stop for _ in range(12)]
    width = draw.randint(40, 90)
    lines = [line for at in range(0, 12, 3) for line in textwrap.wrap(space.join(sentences[at : at + 3]), width)]
    pages = ["\n".join(lines[at : at + 9]) for at in range(0, len(lines), 9)]
    text, starts = join_pages(pages)
    assert "".join(text.split()) == "".join("".join(pages).split())
    assert [sentence for sentence in sentences if sentence not in text] == []
    assert all(text.startswith(page.split("\n")[0], start) for page, start in zip(pages, starts, strict=True))
