"""Fine-tune a model in a folder. `finetune`, `sweep` and the stages of `adapt` share this layer around `fit`."""

from functools import partial

from hf_bert_repro.finetuning.fit import Encoder, encode_labels, fit
from hf_bert_repro.finetuning.preparation import fitted_recipe
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.inference.trained_rows import TrainedRows
from hf_bert_repro.io.files import printable
from hf_bert_repro.locate import StrPath, public_name
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.runs.folder_run import FolderRun
from hf_bert_repro.runs.result import TrainedModel
from hf_bert_repro.tasks.training_data import TrainingData, TrainingFiles
from hf_bert_repro.tokenization.tokenizer import tokenizer_fingerprint


def fit_in_folder(
    run: FolderRun,
    start: StoredModel,
    data: TrainingData,
    recipe: StrPath | None,
    changes: Overrides,
    inherited: TrainedRows | None = None,
    encode: Encoder = encode_labels,
) -> TrainedModel:
    """Fine-tune, resume or reopen the run. `recipe` and `changes` go over the task's own settings."""
    run.inputs |= data.fingerprints() | start.inputs("base model")
    run.inputs |= {"task": data.task.name, "tokenizer": tokenizer_fingerprint(start.tokenizer())[:16]}
    settings = partial(fitted_recipe, data.task, recipe, changes, start.config)
    return fit(start, data, settings, encode=encode, inherited=inherited, run=run)


def finetune_command(task: str, model: StrPath, files: TrainingFiles) -> list[str]:
    """Return the arguments that repeat the run, with no local path in them."""
    return ["finetune", task, "--model", printable(public_name(model)), *files.flags(), "--recipe", "recipe.yaml"]
