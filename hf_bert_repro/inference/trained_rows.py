"""Record the rows that a model was trained on, as digests. The file stays in the folder and is never published."""

import json
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, field_serializer

from hf_bert_repro.console import warn
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.disk import write_text
from hf_bert_repro.io.files import digest
from hf_bert_repro.locate import StrPath
from hf_bert_repro.migrations.records import migrate_trained_rows
from hf_bert_repro.record import RunRecord
from hf_bert_repro.tasks.examples import Example

TRAINED_ROWS_FILE = "trained_rows.json"


class TrainedRows(BaseModel):
    """The digests of a model's training rows. They leave out labels, so a row is still known after a correction."""

    version: Literal[2] = 2
    digests: frozenset[str] = frozenset()  # of each row's key, which all of its copies share
    exact_digests: frozenset[str] = frozenset()  # of exact texts, from the version 1 files of earlier models

    @classmethod
    def of(cls, examples: Iterable[Example]) -> Self:
        return cls(digests=frozenset(_digest(example.key) for example in examples))

    @classmethod
    def load(cls, model: StrPath) -> Self | None:
        """Return None for a model that has no record, such as one from the Hub or from another tool."""
        folder = Path(model).expanduser()
        if folder.resolve().parent.name == "checkpoints":  # a checkpoint goes by the record of its run
            folder = folder if (folder / TRAINED_ROWS_FILE).is_file() else folder.resolve().parent.parent
        if not (path := folder / TRAINED_ROWS_FILE).is_file():
            return None
        try:
            return cls.model_validate(migrate_trained_rows(json.loads(path.read_bytes())))
        except (ValueError, KeyError, AttributeError):
            remedy = "Upgrade, or repeat the command that made the model."
            raise UserError(f"{path} is damaged, or comes from a newer release. {remedy}") from None

    def save(self, folder: Path) -> None:
        write_text(folder / TRAINED_ROWS_FILE, self.model_dump_json() + "\n")

    def joined(self, *others: "TrainedRows | None") -> "TrainedRows":
        """Return these rows and those of the models that this one came from."""
        records = [self, *(other for other in others if other is not None)]
        return TrainedRows(
            digests=frozenset().union(*(record.digests for record in records)),
            exact_digests=frozenset().union(*(record.exact_digests for record in records)),
        )

    def holds(self, example: Example) -> bool:
        if _digest(example.key) in self.digests:
            return True
        return bool(self.exact_digests) and _digest(example.content) in self.exact_digests

    @field_serializer("digests", "exact_digests")
    def _in_order(self, digests: frozenset[str]) -> list[str]:
        return sorted(digests)


def trained_on(model: StrPath, examples: Sequence[Example]) -> list[bool] | None:
    """Return whether the model, or one that it came from, was trained on each example. None means unknown."""
    rows = TrainedRows.load(model)
    return None if rows is None else list(map(rows.holds, examples))


def warn_of_lost_rows(model: StrPath) -> None:
    """Warn if a model that was fine-tuned here has no record of its rows. Other models never had one."""
    folder, record = Path(model).expanduser(), None
    with suppress(UserError):  # the file may be another tool's
        record = RunRecord.load(folder)
    if record and record.task != "pretrain" and not (folder / TRAINED_ROWS_FILE).is_file():
        warn(f"{model} has no record of the rows that it was trained on, so any of them would flatter a score.")


def _digest(value: Hashable) -> str:
    return digest(value)[:16]
