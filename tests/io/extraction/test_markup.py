import html
import random

import pytest

from hf_bert_repro.io.extraction import Unreadable, document_format, extract


def read(tmp_path, content, name="a.html", encoding=None):
    (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return extract(path, document_format(path), encoding)


def test_a_filing_gives_its_visible_text_in_whole_sentences(tmp_path):
    found = read(
        tmp_path,
        """<?xml version='1.0'?><html><head><title>Annual
        report</title><script src="a.js"/><style>p {color: red}</style></head><body>
        <ix:header><ix:hidden>0000320193</ix:hidden></ix:header><div style="DISPLAY: none"><p>P1Y</p></div>
        <nav>Contents</nav><p hidden>Draft</p><!-- a comment --><script>let a = "<p>b</p>"</script>
        <div><span>Sales were $</span><ix:nonFraction>391</ix:nonFraction><span>&#160;billion, up
            <b>2</b>% at R&amp;D.</span></div>
        <div style="display:inline">One</div><div style="display:inline">ness</div>
        <table><tr><td><div>Europe</div></td><td/><td><p>101</p></td><tr><th>Japan<td>25</table>
        <ul><li>First<li>Second<br/>line</ul><pre>a = 1\nb = 2</pre><p>保險\n  契約</p><footer>End</footer>""",
    )
    assert found.title == "Annual report"
    assert found.text.split("\n") == [
        *("Contents", "Sales were $391 billion, up 2% at R&D.", "Oneness", "Europe\t101", "Japan\t25", "First"),
        *("Second", "line", "a = 1", "b = 2", "保險契約", "End"),
    ]


def test_text_is_kept_at_any_depth(tmp_path):
    assert read(tmp_path, "<div><font>" * 1500 + "Deep." + "</font></div>" * 1500 + "After.").text == "Deep.\nAfter."


@pytest.mark.parametrize(
    ("declared", "saved_as", "text"),
    [
        ("big5", "big5", "保險契約"),
        ("gb2312", "gbk", "朱镕基"),
        ("iso-8859-1", "cp1252", "“Café”"),
        ("big5", "utf-8", "保險契約"),
        ("utf-8", "utf-16", "保險契約"),
        ("", "cp950", "本公司依約定給付身故保險金，並通知要保人與受益人。"),
    ],
)
def test_a_page_is_read_in_its_own_encoding(tmp_path, declared, saved_as, text):
    head = f'<meta charset="{declared}">' if declared else ""
    assert read(tmp_path, f"{head}<p>{text}</p>".encode(saved_as)).text == text


def test_a_page_is_known_by_its_content_unless_it_is_named_as_data(tmp_path):
    for name, expected in {"page": "html", "export.doc": "html", "a.txt": None, "a.pdf": "pdf"}.items():
        (tmp_path / name).write_text("<!DOCTYPE html><p>Hello</p>")
        assert document_format(tmp_path / name) == expected


def test_a_page_with_no_text_or_with_broken_bytes_is_refused(tmp_path):
    with pytest.raises(Unreadable, match="no visible text"):
        read(tmp_path, "<div id=app></div><script>start()</script>")
    with pytest.raises(Unreadable, match=r"a\.html .*line 1 is not valid utf-8"):
        read(tmp_path, "<p>保險契約給付".encode() + b"\xff</p>")


def test_markdown_loses_its_marks_and_keeps_its_words(tmp_path):
    source = (
        '---\r\ntitle: "Ferries"\r\ntags: [sea]\r\n---\r\n# Fares\r\n\r\nA **day** ticket, `pass_id`, is\r\n'
        "[sold here](https://example.org/a).\r\n![](map.png)\r\n\r\n- One\r\n  - Two\r\n\r\n"
        "| Port | Fare |\r\n|--|--|\r\n"
        "| Oslo | 40 |\r\n\r\n```py\r\nif a < b:\r\n    go()\r\n```\r\n<!-- to do -->\r\n"
    )
    found = read(tmp_path, source, "a.md")
    assert found.title == "Ferries"
    assert found.text.split("\n") == [
        *("Fares", "A day ticket, pass_id, is sold here.", "One", "Two", "Port\tFare", "Oslo\t40", "if a < b:", "go()"),
    ]


def test_angle_brackets_in_a_sentence_of_markdown_hide_nothing(tmp_path):
    source = "Put a List<String> in the <script> tag, <b>first</b>.\n\nThen run it."
    assert read(tmp_path, source, "a.md").text == "Put a List<String> in the <script> tag, first.\nThen run it."


@pytest.mark.parametrize("seed", range(20))
def test_any_nesting_gives_each_visible_word_once_and_in_order(tmp_path, seed):
    draw, visible = random.Random(seed), []
    shown = ["<div>{}</div>", "<span>{}</span>", "<ul><li>{}</li></ul>", "<table><tr><td>{}</td></tr></table>"]

    def markup(depth, is_seen):
        if depth == 0:
            word = draw.choice(["sea", "a<b", "R&D", "é"]) + str(len(visible))
            if is_seen:
                visible.append(word)
            return f" {html.escape(word)} "
        hides = depth < 4 and draw.random() < 0.2
        frame = "<div hidden>{}</div>" if hides else draw.choice(shown)
        return frame.format("".join(markup(draw.randrange(depth), is_seen and not hides) for _ in range(3)))

    assert read(tmp_path, markup(0, True) + markup(6, True)).text.split() == visible
