"""Read Markdown as the text of the page that it renders to, with markdown-it."""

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


def read_markdown(path: Path, encoding: str | None) -> Extracted:
    source, title = read_markup(path, encoding), ""
    if metadata := _FRONT_MATTER.match(source):
        source = source[metadata.end() :]
        if stated := _TITLE.search(metadata[2]):
            title = as_typed(stated[1])
    return Extracted(html_text(_PARSER.render(source)).text, title)
