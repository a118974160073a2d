"""The ways in which a corpus file can hold its documents. docs/formats.md describes each."""

from typing import Literal

TextLayout = Literal[
    "auto",
    "sentence-lines",
    "paragraph-lines",
    "article-lines",
    "wrapped",
    "file",
    "wikiextractor",
    "wikitext",
    "table",
]
