"""Which rows a model was trained on, as digests of their texts. The file stays in the folder and is never published."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.disk import write_text
from hf_bert_repro.locate import StrPath
from hf_bert_repro.tasks.examples import Example

_FILE = "trained_rows.json"


class _Record(BaseModel):
    version: Literal[1] = 1
    digests: list[str]


def row_digest(example: Example) -> str:
    """Of what the model was given, so that a row is still known after its label is corrected."""
    return hashlib.sha256(json.dumps(example.content).encode()).hexdigest()[:16]


def write_trained_rows(folder: Path, examples: Iterable[Example], base: StrPath) -> None:
    """Rows that the `base` model was fine-tuned on count too."""
    digests = set(map(row_digest, examples)) | (read_trained_rows(base) or set())
    write_text(folder / _FILE, _Record(digests=sorted(digests)).model_dump_json() + "\n")


def read_trained_rows(model: StrPath) -> set[str] | None:
    """None for a model from the Hub, from another tool or from the first release."""
    path = Path(model).expanduser() / _FILE
    try:
        return set(_Record.model_validate_json(path.read_bytes()).digests) if path.is_file() else None
    except ValidationError:
        raise UserError(f"{path} is damaged, or comes from a newer release. Upgrade, or delete it.") from None


def trained_on(model: StrPath, examples: Sequence[Example]) -> list[bool] | None:
    """Return whether the model, or one that it came from, was trained on each example. None means unknown."""
    digests = read_trained_rows(model)
    return None if digests is None else [row_digest(example) in digests for example in examples]
