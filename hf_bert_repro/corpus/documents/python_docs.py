"""Supply the first-run corpus: the English prose in the running interpreter's documentation. It needs no download.

Docstrings are found in the source text by a pattern. Importing the modules would run them, and parsing them takes
seconds; the pattern misses only the few docstrings that are not in triple double quotes.
"""

import functools
import os
import platform
import re
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import digest

from .layouts import Documents, paragraphs
from .sources import Source

# These folders hold tests, third-party and generated code, and what some distributions package separately.
_LEFT_OUT = re.compile(
    r"tests?|(site|dist)-packages|encodings|pydoc_data|__pycache__|config-.*|lib-dynload"
    r"|idlelib|turtledemo|lib2to3|distutils|ensurepip"
)
_RULE = re.compile(r"[-=*~^+]{4,}")  # under a heading
_BEFORE_DOCSTRING = re.compile(r"(\A|:[ \t]*(#.*)?\n|^#.*\n)\s*[rR]?\Z", re.MULTILINE)
_WORD = re.compile(r"""["'(*`]*[A-Za-z][A-Za-z'’-]*["')*`]*[.,:;!?]?\)?""")


class PythonDocs(Source):
    def __init__(self) -> None:
        super().__init__(f"Python {platform.python_version()} documentation", "python-docs")

    @property
    def size(self) -> int:
        return sum(len(paragraph.encode()) + 1 for document in _collect() for paragraph in document)

    def fingerprint(self) -> str:
        return digest(_collect())

    def documents(self) -> Documents:
        return map(paragraphs, _collect())


@functools.cache
def _collect() -> list[list[str]]:
    """Return the paragraphs of each help topic and module. Each comes once, so that held-out text is really unseen."""
    seen: set[str] = set()
    documents = []
    for text in (*_topics(), *map(_docstrings, _modules())):
        fresh = [paragraph for paragraph in dict.fromkeys(_prose(text)) if paragraph not in seen]
        seen.update(fresh)
        if len(fresh) > 1:
            documents.append(fresh)
    if not documents:
        raise UserError("This Python was installed without its documentation and sources. Name a corpus to train on.")
    return documents


def _topics() -> list[str]:
    try:
        from pydoc_data.topics import topics  # one dictionary of strings
    except ImportError:
        return []
    return [topics[name] for name in sorted(topics)]


def _modules() -> Iterator[Path]:
    for folder, subfolders, names in os.walk(sysconfig.get_path("stdlib")):
        subfolders[:] = sorted(name for name in subfolders if not _LEFT_OUT.fullmatch(name))
        yield from (Path(folder, name) for name in sorted(names) if name.endswith(".py"))


def _docstrings(path: Path) -> str:
    parts = path.read_text(encoding="utf-8", errors="replace").split('"""')
    pairs = zip(parts[::2], parts[1::2], strict=False)
    return "\n\n".join(string for code, string in pairs if _BEFORE_DOCSTRING.search(code[-100:]))


def _prose(text: str) -> Iterator[str]:
    for block in re.split(r"\n\s*\n", text):
        words = _RULE.sub("", block).split()
        if len(words) >= 4 and ">>>" not in block and sum(map(bool, map(_WORD.fullmatch, words))) >= 0.75 * len(words):
            yield " ".join(words)
