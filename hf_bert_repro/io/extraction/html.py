"""Read the text that a browser would show, with Lexbor's HTML5 parser."""

import re
from collections.abc import Iterator
from pathlib import Path

from selectolax.lexbor import LexborHTMLParser, LexborNode

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.encoding import known_encoding
from hf_bert_repro.io.files import TextFile, open_bytes

from .base import MAX_MARKUP, Extracted, check_size
from .characters import UNSPACED, as_typed

_UNSEEN = {
    *("script", "style", "template", "noscript", "title", "desc", "metadata", "iframe", "noembed", "noframes", "audio"),
    *("video", "canvas", "datalist", "rp", "rt", "annotation", "annotation-xml", "ix:header", "xml"),
}
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "caption", "center", "dd", "details", "dialog", "div", "dl", "dt"),
    *("fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hgroup"),
    *("hr", "legend", "li", "main", "menu", "nav", "ol", "option", "p", "pre", "section", "summary", "text", "ul"),
    *("br", "button", "textarea"),
}
_CELLS, _ROWS = ("td", "th"), ("tr", "table")
_HIDING_STYLE = re.compile(r"(?<![\w-])(display\s*:\s*none|visibility\s*:\s*hidden)", re.IGNORECASE)
_DISPLAY = re.compile(r"(?<![\w-])display\s*:\s*(inline|block|flex)", re.IGNORECASE)
# HTML5 ignores the slash in XHTML's <script/>, <title/> or <div/>, which would then swallow the rest of the page.
_SELF_CLOSED = re.compile(r"<(?!br\b)([a-z][\w:-]*)(\s[^<>]*)?/>", re.IGNORECASE)
_DECLARED_ENCODING = re.compile(rb"<meta\s[^>]*charset\s*=\s*[\"']?(?!utf)([\w-]+)", re.IGNORECASE)
# Pages that declare one of these use the larger code page, and browsers read them so.
_SUPERSETS = {"ascii": "cp1252", "iso8859-1": "cp1252", "gb2312": "gb18030", "gbk": "gb18030", "big5": "cp950"}
_SUPERSETS |= {"shift_jis": "cp932", "euc_kr": "cp949"}
_BREAK_IN_CHINESE = re.compile(f"(?<=[{UNSPACED}]) *\n\\s*(?=[{UNSPACED}])")


def read_html(path: Path, encoding: str | None) -> Extracted:
    """Read a page in the user's encoding, or else in the one that it declares, or else in the one that is detected."""
    return html_text(read_markup(path, encoding or _declared_encoding(path)))


def read_markup(path: Path, encoding: str | None) -> str:
    """Return the whole of a text file that is to be parsed."""
    blocks, size = [], 0
    for block in TextFile(path, encoding).blocks():
        blocks.append(block)
        check_size(path, size := size + len(block))
    return "".join(blocks)


def html_text(markup: str) -> Extracted:
    """Return a line for each block of visible text, and one for each row of a table, with tabs between its cells."""
    page = LexborHTMLParser(_SELF_CLOSED.sub(r"<\1\2></\1>", markup))
    lines = _Lines()
    if page.body is not None:
        lines.add_tree(page.body)
    title = page.css_first("head title")
    return Extracted(as_typed(lines.text()), as_typed(" ".join(title.text().split())) if title else "")


def _declared_encoding(path: Path) -> str | None:
    """Return the encoding that a page names, unless it is UTF-8: an editor that converts a page leaves the old name."""
    with open_bytes(path, unpack=True) as file:
        content = file.read(MAX_MARKUP)
    declared = _DECLARED_ENCODING.search(content, 0, 4096)
    if not declared or len(content.decode(errors="ignore").encode()) == len(content):
        return None
    try:
        name = known_encoding(declared[1].decode())
    except UserError:
        return None
    return _SUPERSETS.get(name, name)


class _Lines:
    """A collector of text, which keeps only the strongest break between two runs of it."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._run: list[str] = []  # the text since the last break
        self._break = ""
        self._is_new_cell = False  # blocks at the start of a cell do not end its row's line
        self._preformatted = 0

    def text(self) -> str:
        self._end_run()
        return "".join(self._parts)

    def add_tree(self, root: LexborNode) -> None:
        """Walk the tree with a stack, since real pages nest deeper than Python recurses."""
        stack: list[tuple[str, Iterator[LexborNode]]] = [("", root.iter(include_text=True))]
        while stack:
            role, children = stack[-1]
            if (node := next(children, None)) is None:
                stack.pop()
                self._mark(role, opens=False)
            elif node.is_text_node:
                self._add_text(node.text_content or "")
            elif node.is_element_node and (role := _role(node)) != "hidden":
                self._mark(role, opens=True)
                stack.append((role, node.iter(include_text=True)))

    def _add_text(self, text: str) -> None:
        first, *others = text.split("\n") if self._preformatted else [text]
        self._run.append(first)
        for line in others:
            self._mark("block", opens=True)
            self._run.append(line)

    def _mark(self, role: str, *, opens: bool) -> None:
        """Note the break that an element makes where it opens or closes."""
        if role == "inline":
            return
        self._end_run()
        if role == "pre":
            self._preformatted += 1 if opens else -1
        if role == "row":
            self._break, self._is_new_cell = "\n", True
        elif role == "cell":
            if not self._is_new_cell:
                self._break, self._is_new_cell = "\t", True
        elif not self._is_new_cell:
            self._break = "\n"

    def _end_run(self) -> None:
        text = " ".join(_BREAK_IN_CHINESE.sub("", "".join(self._run)).split())
        self._run.clear()
        if text:
            self._parts += [self._break if self._parts else "", text]
            self._break, self._is_new_cell = "", False


def _role(node: LexborNode) -> str:
    """Return how an element is laid out: as `hidden`, `inline`, `block`, `pre`, `row` or `cell`."""
    tag, attributes = node.tag, node.attributes
    style = attributes.get("style") or ""
    if tag in _UNSEEN or attributes.get("hidden", "until-found") != "until-found" or _HIDING_STYLE.search(style):
        return "hidden"
    if tag in _CELLS:
        return "cell"
    if tag in _ROWS:
        return "row"
    if tag == "pre":
        return "pre"
    if display := _DISPLAY.search(style):
        return "inline" if display[1].lower() == "inline" else "block"
    return "block" if tag in _BLOCKS else "inline"
