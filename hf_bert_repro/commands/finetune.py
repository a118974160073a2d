"""`finetune` trains any BERT checkpoint on labelled data, and writes a model folder with scores and predictions."""

from collections.abc import Sequence

from hf_bert_repro import clock
from hf_bert_repro.console import notice, warning_once
from hf_bert_repro.devices.choice import on_device
from hf_bert_repro.finetuning.all_labels import FINAL_SHARE, fit_all_labels
from hf_bert_repro.finetuning.assessment import FOLDS, explain
from hf_bert_repro.finetuning.preparation import fitted_recipe
from hf_bert_repro.finetuning.run import finetune_command, fit_in_folder
from hf_bert_repro.inference.scope import fit_scope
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
from hf_bert_repro.tasks.training_data import TrainingFiles, read_training_data


@on_device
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
    device: str | None = None,
    allow_pickle: bool = False,
    overrides: Overrides | None = None,
) -> RunResult:
    """Fine-tune `model` on `task`, and score it on the validation data. The same call resumes an unfinished run.

    `data` is a task's folder, one file or a Hub data set; a benchmark's default is its Hub data set. `train` and
    `validation` name files instead. With no validation data, some rows are held out for the score. Up to 5,000 rows
    are cross-validated, and the model then learns all of them.
    A pandas DataFrame or Series, a `datasets.Dataset` or a list of mappings can stand for any file.
    """
    changes = flag_overrides(**locals())
    changes |= DataFlags(text_column, pair_column, label_column, label_separator, encoding, sheet).overrides()
    spec, began = find_task(task), clock.now()
    base, files = StoredModel(model, allow_pickle), TrainingFiles(data, train, validation)
    draft = fitted_recipe(spec, recipe, changes, base.config)
    asked = chosen_settings(recipe, "finetune", changes)
    if "data.cross_validate" not in asked and not draft.training.keep_best:  # the best step needs held-out rows
        draft = draft.model_copy(update={"data": draft.data.model_copy(update={"cross_validate": True})})
    with (
        open_run(
            output,
            name=spec.name,
            training=draft.training,
            publication=Publication(push_to_hub, private, public),
            key=run_key([spec.name, model, data, train, validation, recipe], changes),
            asked=asked,
            began=began,
        ) as run,
        warning_once(),
    ):
        read = read_training_data(spec, files, run.data_settings(draft))
        if read.whole:
            run.reserved = FINAL_SHARE * (draft.training.time_budget or draft.training.time_limit or 0)
        trained = fit_in_folder(run, base, read, recipe, changes)
        if read.validation and trained.recipe is not None:  # a run that was already finished has said this
            if read.whole:
                trained = fit_all_labels(base, trained, read, run)
            explain(trained.metrics, read.pooled(int(trained.metrics.get(FOLDS, 1))).validation[0])
            if draft.training.keep_best:
                notice("These rows also chose the step whose weights are kept, which flatters the score a little.")
        if trained.recipe is not None:
            labelled, unseen = read.with_all_labels().train.examples, read.never_learnt
            trained.model.scope = fit_scope(trained.model, run.runtime, labelled=labelled, unseen=unseen)
        return run.finish(trained, command=finetune_command(spec.name, model, files))
