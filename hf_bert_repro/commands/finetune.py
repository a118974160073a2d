"""`finetune`: from any BERT checkpoint and labelled data to a model folder with its scores and predictions."""

import time
from collections.abc import Sequence

from hf_bert_repro.console import notice
from hf_bert_repro.corpus.tokenizer import tokenizer_fingerprint
from hf_bert_repro.io.files import printable
from hf_bert_repro.io.tables import Data, data_name
from hf_bert_repro.locate import StrPath, public_name
from hf_bert_repro.objectives.supervised import Supervised
from hf_bert_repro.recipe.base import Overrides, chosen_settings
from hf_bert_repro.recipe.finetune import CONFIG_KEY, DataFlags
from hf_bert_repro.recipe.training import flag_overrides
from hf_bert_repro.runs.finetuning import (
    data_size,
    fitted_recipe,
    has_new_head,
    load_with_head,
    training_rows,
)
from hf_bert_repro.runs.head_start import fit_head, restore_pooling
from hf_bert_repro.runs.identity import run_key
from hf_bert_repro.runs.inference import Inference
from hf_bert_repro.runs.stored import StoredModel
from hf_bert_repro.runs.trained_rows import write_trained_rows
from hf_bert_repro.runs.training import RunResult, open_run
from hf_bert_repro.runs.validation import Validator
from hf_bert_repro.tasks.catalogue import find_task
from hf_bert_repro.tasks.head import Head, label_names
from hf_bert_repro.tasks.labels import listed
from hf_bert_repro.tasks.training_data import TrainingData, TrainingFiles, read_training_data
from hf_bert_repro.training.loop import Job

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
    spec, began = find_task(task), time.monotonic()
    base, files = StoredModel(model, allow_pickle), TrainingFiles(data, train, validation)
    settings = fitted_recipe(spec, recipe, changes, base.config)

    key = run_key([spec.name, model, data, train, validation, recipe], changes)
    with open_run(
        output,
        name=spec.name,
        training=settings.training,
        push_to_hub=push_to_hub,
        private=private,
        key=key,
        asked=chosen_settings(recipe, "finetune", changes),
    ) as run:
        settings = run.resumed(settings)
        read = read_training_data(spec, files, settings.data)
        tokenizer = base.tokenizer()
        head = read.head(tokenizer, settings, label_names(base.config))
        head.start_training(read.train)
        _announce(read, head)
        rows = training_rows(head, read, settings)
        settings = run.resumed(fitted_recipe(spec, recipe, changes, base.config, data_size(read, rows.values())))
        duration = f" for {settings.training.epochs:g} epochs" if settings.training.epochs else ""
        notice(f"Fine-tuning at a peak rate of {settings.optimizer.lr:g}{duration}.")
        network = load_with_head(base, head, spec, settings.variant)
        if settings.head.start == "fitted" and has_new_head(base, head, spec, network):
            restore_pooling(network, model, head)
            if not (run.earlier and run.earlier.finished):  # a stopped run may have to go back to its first step
                fit_head(network, head, rows[settings.training.max_length], run.runtime)
        validator = Validator(Inference(network, head, run.runtime, settings.training.batch_size), read)
        identity = {f"{split.name} data": split.fingerprint()[:16] for split in (read.train, *read.validation)}
        identity |= {"task": spec.name, "tokenizer": tokenizer_fingerprint(tokenizer)[:16]}
        job = Job(
            network,
            Supervised(head),
            rows.__getitem__,
            evaluate=(lambda _: validator.evaluate()) if read.validation else None,
            best_metric=read.validation[0].main_metric if read.validation else None,
            tokenizer=None if head.rescaled else tokenizer,  # a checkpoint in other units must not load as a model
            identity=identity | {"base model": base.fingerprint()},
            seconds_before=run.runtime.gather(time.monotonic() - began)[0] if settings.training.time_limit else 0,
        )
        metrics = run.train(job, settings)
        if not run.already_finished:
            if read.validation:
                if settings.training.keep_best:  # the weights may no longer be those that were evaluated last
                    validator.evaluate()
                metrics = validator.assess()
                run.runtime.on_main(lambda: validator.write(run.folder))
            run.runtime.on_main(lambda: write_trained_rows(run.folder, read.train.examples, model))
            head.finish_training(network)
            setattr(network.config, CONFIG_KEY, head.settings.model_dump(mode="json"))
        command = _command(spec.name, model, files)
        return run.finish(
            network, tokenizer, metrics, task=spec.name, base_model=model, data=read.record(), command=command
        )


def _announce(read: TrainingData, head: Head) -> None:
    columns = read.train.columns
    if columns.text_column and read.task.hub_id is None:
        texts = " and ".join(repr(name) for name in (columns.text_column, columns.pair_column) if name)
        notice(f"Reading text from column {texts}, and labels from {', '.join(map(repr, columns.label_columns))}.")
    if head.labels:
        notice(f"{len(head.labels)} labels{' (several may apply)' * head.multi_label}: {listed(head.labels)}.")
    held_out = any(split.sources is read.train.sources for split in read.validation)
    if held_out and len(read.train.examples) < _FEW_A_LABEL * len(head.labels):
        notice("With so few examples a label, holding some out costs accuracy. --set data.validation_share=0 uses all.")


def _command(task: str, model: StrPath, files: TrainingFiles) -> list[str]:
    """The arguments that repeat the run, with no local path in them."""
    named = {flag: name for flag, name in files._asdict().items() if name is not None}
    flags = [part for flag, name in named.items() for part in (f"--{flag}", data_name(name))]
    return ["finetune", task, "--model", *map(printable, [public_name(model), *flags]), "--recipe", "recipe.yaml"]
