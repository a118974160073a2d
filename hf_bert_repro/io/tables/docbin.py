"""spaCy's binary files. Only spaCy can read them, because they hold words and labels as its own hashes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hf_bert_repro.errors import UserError

from .base import NumberedTable


class DocBinTable(NumberedTable):
    format = "spacy"

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        try:
            from spacy.tokens import DocBin
            from spacy.vocab import Vocab
        except ImportError:
            raise UserError(f"Reading {path} needs spaCy. Run `pip install 'hf_bert_repro[spacy]'`.") from None
        try:
            self._documents = [_plain(doc) for doc in DocBin().from_disk(path).get_docs(Vocab())]
        except Exception as error:  # from zlib, msgpack, NumPy or spaCy
            raise UserError(f"{path} is not a whole DocBin file ({error}). Save or copy it again.") from None
        self.columns = ["text", *(name for name in ("ents", "cats") if any(row[name] for row in self._documents))]

    def _records(self, columns: list[str]) -> Iterator[dict[str, Any]]:
        return ({column: row[column] for column in columns} for row in self._documents)


def _plain(doc: Any) -> dict[str, Any]:
    spans = doc.ents or [span for group in doc.spans.values() for span in group]
    ents = [{"start": span.start_char, "end": span.end_char, "text": span.text, "label": span.label_} for span in spans]
    return {"text": doc.text, "ents": ents, "cats": doc.cats}
