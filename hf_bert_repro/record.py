"""Read and write `run.json`, the record of a finished run. Model cards are made from this alone."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from hf_bert_repro.errors import UserError

RECORD_FILE = "run.json"


def finite(metrics: Mapping[str, float]) -> dict[str, float]:
    """Return the metrics that JSON can hold, which leaves out NaN and the infinities."""
    return {name: value for name, value in metrics.items() if math.isfinite(value)}


class DataRecord(BaseModel):
    """The data of a run, described without its text."""

    names: list[str]  # Hub ids, or the last part of each local path
    hub_ids: list[str] = []
    languages: list[str] = []  # ISO 639-1 codes, where they are known
    counts: dict[str, int] = {}  # such as {"documents": 1664} or {"training examples": 3668}


class RunRecord(BaseModel):
    """The record of a finished run. It has no local path, credential or training text, so it can be published."""

    version: Literal[1] = 1
    task: str  # "pretrain", or a fine-tuning task
    base_model: str | None = None  # a Hub id, or a local folder's name
    base_model_on_hub: bool = False
    teacher: str | None = None  # named like `base_model`
    data: DataRecord
    metrics: dict[str, int | float]
    command: list[str]  # the arguments that repeat the run, given the folder's recipe.yaml
    parameters: int
    steps: int
    planned_steps: int | None = None  # the recipe's, if a time limit cut the run short
    collapsed: bool = False  # whether it predicts the same for every validation example
    examples: int
    tokens: int
    seconds: float
    hardware: str
    precision: str
    versions: dict[str, str]

    def save(self, folder: Path) -> None:
        (folder / RECORD_FILE).write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """Read a folder's record. Folders made by Trainer or `save_pretrained` have none."""
        path = folder / RECORD_FILE
        if not path.is_file():
            return None
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise UserError(f"{path} is damaged, or comes from a newer release of hf_bert_repro: {error}") from error

    @classmethod
    def require(cls, folder: Path) -> Self:
        """Read the record of a stage that has finished, and raise if it is missing."""
        if (record := cls.load(folder)) is None:
            raise UserError(f"{folder} has lost its {RECORD_FILE}. Choose another --output to start afresh.")
        return record
