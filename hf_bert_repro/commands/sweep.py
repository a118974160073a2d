"""`sweep` fine-tunes over a grid of settings and seeds, and compares models."""

import os
from collections.abc import Sequence
from typing import Any

from hf_bert_repro.devices.choice import on_device
from hf_bert_repro.experiments.sweep import run_sweep
from hf_bert_repro.experiments.sweep_plan import SweepJob
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.io.tables import Data
from hf_bert_repro.locate import StrPath
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.recipe.finetune import DataFlags
from hf_bert_repro.recipe.training import flag_overrides
from hf_bert_repro.tasks.training_data import TrainingFiles


@on_device
def sweep(
    tasks: str | Sequence[str],
    *,
    model: StrPath | Sequence[StrPath],
    output: StrPath,
    data: Data | None = None,
    train: Data | None = None,
    validation: Data | None = None,
    lr: Sequence[float] = (),
    batch_size: Sequence[int] = (),
    epochs: Sequence[float] = (),
    seeds: int = 3,
    max_length: int | None = None,
    recipe: StrPath | None = None,
    text_column: str | Sequence[str] | None = None,
    pair_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    label_separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    allow_pickle: bool = False,
    device: str | None = None,
    overrides: Overrides | None = None,
) -> dict[str, Any]:
    """Fine-tune each model on each task with every `lr`, `batch_size`, `epochs` and seed. The same call resumes.

    Empty lists stand for the paper's grid. The task `glue` means all nine, and a submission archive for each model.
    Each later model is compared with the first. Returns what `results.json` in `output` holds.
    """
    names = [model] if isinstance(model, str | os.PathLike) else model
    changes = flag_overrides(max_length=max_length, overrides=overrides)
    changes |= DataFlags(text_column, pair_column, label_column, label_separator, encoding, sheet).overrides()
    return run_sweep(
        SweepJob(TrainingFiles(data, train, validation), recipe, changes),
        [tasks] if isinstance(tasks, str) else tasks,
        [StoredModel(name, allow_pickle) for name in names],
        output,
        seeds=seeds,
        axes=(lr, batch_size, epochs),
    )
