"""Read spaCy's binary files. That needs spaCy, because they hold words and labels as its own hashes."""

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
            raise UserError(f"Reading {path} needs spaCy. Run `pip install spacy`.") from None
        try:
            self._documents = [_plain(doc) for doc in DocBin().from_disk(path).get_docs(Vocab())]
        except Exception as error:  # from zlib, msgpack, NumPy or spaCy
            raise UserError(f"{path} is not a whole DocBin file ({error}). Save or copy it again.") from None
        self.columns = ["text"]
        if any(span["label"] != "-" for row in self._documents for span in row["ents"]):
            self.columns.append("ents")
        if any(row["cats"] for row in self._documents):
            self.columns.append("cats")

    def _records(self, columns: list[str]) -> Iterator[dict[str, Any]]:
        return ({column: row[column] for column in columns} for row in self._documents)


def _plain(doc: Any) -> dict[str, Any]:
    groups = [group for name, group in doc.spans.items() if not name.startswith("incorrect")]
    spans = doc.ents or [span for group in groups for span in group]
    ents = [{"start": span.start_char, "end": span.end_char, "text": span.text, "label": span.label_} for span in spans]
    if doc.ents or not groups:  # where a group holds the spans, no word has a mark
        unknown = (word for word in doc if not word.ent_iob and not word.is_space)
        ents += [{"start": word.idx, "end": word.idx + len(word), "label": "-"} for word in unknown]
    return {"text": doc.text, "ents": ents, "cats": doc.cats}
