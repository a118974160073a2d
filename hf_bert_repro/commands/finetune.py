"""`finetune` trains any BERT checkpoint on labelled data, and writes a model folder with scores and predictions."""

from collections.abc import Sequence

from hf_bert_repro import clock
from hf_bert_repro.console import notice
from hf_bert_repro.finetuning.assessment import explain
from hf_bert_repro.finetuning.preparation import fitted_recipe
from hf_bert_repro.finetuning.run import finetune_command, fit_in_folder
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.io.tables import Data
from hf_bert_repro.locate import StrPath
from hf_bert_repro.recipe.base import Overrides, chosen_settings
from hf_bert_repro.recipe.finetune import DataFlags
from hf_bert_repro.recipe.training import flag_overrides
from hf_bert_repro.runs.folder_run import Publication, open_run
from hf_bert_repro.runs.manifest import run_key
from hf_bert_repro.runs.result import RunResult
from hf_bert_repro.tasks.catalogue import find_task
from hf_bert_repro.tasks.training_data import TrainingData, TrainingFiles, read_training_data

_FEW_A_LABEL = 20


def finetune(
    task: str,
    *,
    model: StrPath,
    data: Data | None = None,
    train: Data | None = None,
    validation: Data | None = None,
    output: StrPath | None = None,
    recipe: StrPath | None = None,
    text_column: str | Sequence[str] | None = None,
    pair_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    label_separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    steps: int | None = None,
    epochs: float | None = None,
    time_budget: str | float | None = None,
    lr: float | None = None,
    batch_size: int | None = None,
    max_length: int | None = None,
    seed: int | None = None,
    save_every: int | None = None,
    keep_best: bool = False,
    report_to: Sequence[str] | None = None,
    push_to_hub: str | None = None,
    private: bool = False,
    public: bool = False,
    allow_pickle: bool = False,
    overrides: Overrides | None = None,
) -> RunResult:
    """Fine-tune `model` on `task`, and score it on the validation data. The same call resumes an unfinished run.

    `data` is a task's folder, one file or a Hub data set; a benchmark's default is its Hub data set. `train` and
    `validation` name files instead. With no validation data, a tenth of the training data is held out.
    A pandas DataFrame or Series, a `datasets.Dataset` or a list of mappings can stand for any file.
    """
    changes = flag_overrides(**locals())
    changes |= DataFlags(text_column, pair_column, label_column, label_separator, encoding, sheet).overrides()
    spec, began = find_task(task), clock.now()
    base, files = StoredModel(model, allow_pickle), TrainingFiles(data, train, validation)
    draft = fitted_recipe(spec, recipe, changes, base.config)
    with open_run(
        output,
        name=spec.name,
        training=draft.training,
        publication=Publication(push_to_hub, private, public),
        key=run_key([spec.name, model, data, train, validation, recipe], changes),
        asked=chosen_settings(recipe, "finetune", changes),
        began=began,
    ) as run:
        read = read_training_data(spec, files, run.data_settings(draft))
        _advise(read)
        trained = fit_in_folder(run, base, read, recipe, changes)
        if read.validation and trained.recipe is not None:  # a run that was already finished has said this
            explain(trained.metrics, read.validation[0])
            if trained.recipe.training.keep_best:
                notice("These rows also chose the step whose weights are kept, which flatters the score a little.")
        return run.finish(trained, command=finetune_command(spec.name, model, files))


def _advise(read: TrainingData) -> None:
    held_out = any(split.sources is read.train.sources for split in read.validation)
    if held_out and len(read.train.examples) < _FEW_A_LABEL * len(read.train.label_counts()):
        notice("With so few examples a label, holding some out costs accuracy. --set data.validation_share=0 uses all.")
