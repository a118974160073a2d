"""Read and write `export.json`, which marks a folder as an export and says how to check it and tokenise for it."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError

from hf_bert_repro.checkpoint.sentence_encoder import SentenceInput
from hf_bert_repro.errors import UserError
from hf_bert_repro.locate import EXPORT_FILE, FIRST_GRAPH_FILE, GRAPH_FILES


class TokenizerRecord(BaseModel):
    """The facts that transformers knew about the tokenizer, beyond its tokenizer.json."""

    pieces: int
    is_fast: bool
    controls: dict[str, str | None]  # such as {"cls_token": "[CLS]"}
    gives_types: bool


class SentenceRecord(BaseModel):
    """The settings for getting a sentence encoder's vectors from the graph's output `sentence_embedding`."""

    input: SentenceInput
    width: int


class ExportRecord(BaseModel):
    version: Literal[1, 2] = 2
    precision: Literal["fp32", "int8"]
    sha256: str  # the graph's hash, since a changed weight would otherwise go unnoticed
    tokenizer: TokenizerRecord
    sentence: SentenceRecord | None = None
    left_out: list[str] | None = None  # the source's modules that the graph lacks; None if that was not recorded
    report: dict[str, Any] = {}

    @property
    def graph_file(self) -> str:
        return FIRST_GRAPH_FILE if self.version == 1 else GRAPH_FILES[self.precision]

    @property
    def mixes_rows(self) -> bool:
        """Return whether the graph scales a whole batch at once, so that a row's results depend on the other rows."""
        return self.version == 1 and self.precision == "int8"

    def save(self, folder: Path) -> None:
        (folder / EXPORT_FILE).write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            return cls.model_validate_json((folder / EXPORT_FILE).read_bytes())
        except (OSError, ValidationError):
            raise UserError(
                f"{folder / EXPORT_FILE} is missing, damaged, or from a newer release of hf_bert_repro. "
                "Upgrade, or make the folder again with `bert-repro export`."
            ) from None


def damaged(path: Path, how: str) -> UserError:
    return UserError(f"{path} {how}. Copy or download the folder again, or repeat `bert-repro export`.")
