"""Read a Word document with mammoth, which accepts tracked changes and reads text boxes and notes."""

import io
from pathlib import Path

import mammoth

from hf_bert_repro.io.files import open_bytes

from .base import Extracted, damaged
from .html import html_text


def read_word(path: Path) -> Extracted:
    with open_bytes(path, unpack=True) as file:
        content = file.read()
    try:
        markup = mammoth.convert_to_html(io.BytesIO(content), convert_image=lambda image: []).value
    except Exception:
        raise damaged(path, "Word") from None
    return html_text(markup)
