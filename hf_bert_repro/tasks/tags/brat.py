"""Read brat's standoff format, in which each text is a .txt file and its entities are in the .ann file beside it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import TextFile, printable
from hf_bert_repro.io.notices import tell_once
from hf_bert_repro.io.places import Place
from hf_bert_repro.io.tables import Origin, Row, Table

_ENTITY = re.compile(r"T\w*\s+(?P<type>\S+) (?P<places>\d+ \d+(?:;\d+ \d+)*)(?:\s(?P<text>.*))?")


def brat_files(source: Origin) -> list[Path]:
    """Return the .ann files that a file or a folder stands for."""
    if not isinstance(source, Path):
        return []
    return sorted(source.glob("[!.]*.ann")) if source.is_dir() else [source] if source.suffix == ".ann" else []


class BratTable(Table):
    """A table with a row for each text. Relations, events, attributes and notes are not entities, and are skipped."""

    def __init__(self, source: Origin, encoding: str | None) -> None:
        super().__init__(str(source))
        self._files, self._encoding = brat_files(source), encoding
        self.columns = ["id", "text", "entities"]

    def __iter__(self) -> Iterator[Row]:
        for file in self._files:
            if not (partner := file.with_suffix(".txt")).is_file():
                raise UserError(f"{file} is in brat's format, but its text, {partner.name}, is not beside it.")
            text = "\n".join(self._lines(partner))
            values = {"id": printable(file.stem), "text": text, "entities": list(self._entities(file, text))}
            yield Row(Place(printable(file)), values)

    def describe(self) -> dict[str, Any]:
        return {"format": "brat"}

    def _lines(self, file: Path) -> list[str]:
        blank = file.stat().st_size < 16 and not file.read_bytes().strip()
        return [] if blank else list(TextFile(file, self._encoding).lines())

    def _entities(self, file: Path, text: str) -> Iterator[dict[str, Any]]:
        for number, line in enumerate(self._lines(file), 1):
            if not line.startswith("T"):
                continue
            if not (match := _ENTITY.fullmatch(line)):
                raise UserError(f"{file}, line {number} is not an entity as brat writes it, such as `T1 PER 0 3 Ada`.")
            parts = [[int(offset) for offset in part.split()] for part in match["places"].split(";")]
            if len(parts) == 1:
                yield {"start": parts[0][0], "end": parts[0][1], "label": match["type"], "text": match["text"]}
            elif text[parts[0][0] : parts[-1][1]].split() == (match["text"] or "").split():  # it runs over a line end
                yield {"start": parts[0][0], "end": parts[-1][1], "label": match["type"]}
            else:
                tell_once(file, "entities with gaps", f"{file} has entities with gaps. Each part is read as an entity.")
                yield from ({"start": start, "end": end, "label": match["type"]} for start, end in parts)
