"""Read Markdown as the text of the page that it renders to, with markdown-it."""

import html
import re
from pathlib import Path

from markdown_it import MarkdownIt

from .base import Extracted
from .characters import as_typed
from .html import html_text, read_markup

_PARSER = MarkdownIt("commonmark", {"maxNesting": 100}).enable(["table", "strikethrough"])
# Site generators and note-taking programs keep metadata at the top, as YAML or TOML.
_FRONT_MATTER = re.compile(r"(---|\+\+\+) *\n(?=[\w-]+ *[:=])(.*?\n)\1 *(\n|\Z)", re.DOTALL)
_TITLE = re.compile(r"""^title *[:=] *["']?(.*?)["']? *$""", re.MULTILINE)
# Inside a sentence, other angle brackets are words, as in List<String>. A <script> there would hide all that follows.
_FORMATTING = re.compile(
    r"<!--|</?(a|abbr|b|big|br|cite|code|del|details|div|em|font|i|img|ins|kbd|li|mark|ol|p|r[pt]|ruby|s|small|span"
    r"|strong|su[bp]|summary|tt|u|ul|var|wbr)[\s/>]"
)


def read_markdown(path: Path, encoding: str | None) -> Extracted:
    source, title = read_markup(path, encoding), ""
    if metadata := _FRONT_MATTER.match(source):
        source = source[metadata.end() :]
        if stated := _TITLE.search(metadata[2]):
            title = as_typed(stated[1])
    tokens = _PARSER.parse(source)
    for token in (child for block in tokens for child in block.children or ()):
        if token.type == "html_inline" and not _FORMATTING.match(token.content.lower()):
            token.content = html.escape(token.content)
    return Extracted(html_text(_PARSER.renderer.render(tokens, _PARSER.options, {})).text, title)
