"""This is the training core, in which `fit` trains a model on rows in memory and returns it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from transformers import PreTrainedModel

from hf_bert_repro.batch import Examples, Objective
from hf_bert_repro.console import notice, warn, without_notices
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.finetuning.folds import affordable_folds, keeping_time_for_folds
from hf_bert_repro.finetuning.head_initialisation import fit_head, restore_pooling
from hf_bert_repro.finetuning.preparation import data_size, has_new_head, load_with_head, training_rows
from hf_bert_repro.finetuning.validation import Validator
from hf_bert_repro.inference.encoder import in_memory
from hf_bert_repro.inference.loaded import LoadedModel
from hf_bert_repro.inference.running import Inference
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.inference.trained_rows import TrainedRows
from hf_bert_repro.objectives.supervised import Supervised
from hf_bert_repro.recipe.finetune import CONFIG_KEY, FinetuneRecipe
from hf_bert_repro.recipe.finetune_defaults import DataSize
from hf_bert_repro.runs.result import TrainedModel
from hf_bert_repro.runs.run import Run
from hf_bert_repro.tasks.encoding.decoder import Outputs
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.encoding.head import Head, label_names
from hf_bert_repro.tasks.labels import listed
from hf_bert_repro.tasks.training_data import Fold, TrainingData
from hf_bert_repro.training.checkpoints import host_weights, load_weights
from hf_bert_repro.training.loop import Job

RecipeFor = Callable[[DataSize | None], FinetuneRecipe]
"""Returns the settings for data of this size. None asks for a draft, with which the data can be encoded."""


@dataclass(frozen=True)
class EncodedTask:
    """A task in a model's own tokens: its head, its objective and its training examples."""

    head: Head
    objective: Objective
    examples: Callable[[int], Examples]  # by max_length
    recipe: FinetuneRecipe
    labelled: TrainedRows  # the rows whose real labels it learns
    head_rows: Encoded | None = None  # rows with labels, to which a new head can be fitted before the first step
    continues: bool = False  # whether the start has learnt this very task, if it has a head for it
    keeps_start: bool = False  # whether the starting weights are the result if they score better than the trained ones
    calibrate: Callable[[Inference], Head] | None = None  # for the trained network; enough held-out rows overrule it


Encoder = Callable[[StoredModel, TrainingData, RecipeFor], EncodedTask]


def encode_labels(start: StoredModel, data: TrainingData, recipe: RecipeFor) -> EncodedTask:
    """Encode the training rows with their own labels as the targets."""
    draft = recipe(None)
    head = data.head(start.tokenizer(), draft, label_names(start.config)).fitted_to_labels(data.train)
    if head.labels:
        notice(f"{len(head.labels)} labels{' (several may apply)' if head.multi_label else ''}: {listed(head.labels)}.")
    learnt = replace(data, train=data.learnt(data.train))
    head, rows = training_rows(head, learnt, draft)
    settings = recipe(data_size(learnt, rows.values()))
    if (length := settings.training.max_length) not in rows:  # a shorter default, which every row fits
        rows = {length: rows[head.settings.max_length]}
        head = head.with_settings(max_length=length)
    duration = f" for {settings.training.epochs:g} epochs" if settings.training.epochs else ""
    notice(f"Fine-tuning at a peak rate of {settings.optimizer.lr:g}{duration}.")
    labelled = TrainedRows.of(data.train.examples)
    return EncodedTask(head, Supervised(head), rows.__getitem__, settings, labelled, rows[length])


def fit(
    start: StoredModel,
    data: TrainingData,
    recipe: RecipeFor,
    *,
    encode: Encoder = encode_labels,
    inherited: TrainedRows | None = None,
    run: Run | None = None,
) -> TrainedModel:
    """Train a copy of `start` on `data`, score it on the validation rows that it has not seen, and return it.

    With few held-out rows, and `data.whole`, it is scored and calibrated on further folds too.
    `encode` says what the targets are. `inherited` has further rows that count as seen, such as those of a teacher.
    Nothing is read or written but `start`, unless `run` has a folder.
    """
    session = run or Run(Runtime(precision=recipe(None).training.precision))
    task = encode(start, data, lambda size: session.resumed(recipe(size).model_copy(update={"data": data.settings})))
    head, settings, runtime = task.head, task.recipe, session.runtime
    if finished := session.earlier_result(settings):
        return finished

    network = _starting_network(start, task, data, runtime)
    earlier = TrainedRows().joined(start.trained_rows(), inherited)
    seen = task.labelled.joined(earlier)
    inference = Inference(network, head, runtime, settings.training.batch_size)
    validator = Validator(inference, data, seen) if data.validation else None
    job = Job(
        network,
        task.objective,
        task.examples,
        evaluate=(lambda _: validator.evaluate()) if validator else None,
        best_metric=validator.scored.main_metric if validator else None,
        # A checkpoint in other units, or with other names for its weights, must not load as a model.
        tokenizer=head.tokenizer if start.is_bert and not head.rescaled else None,
    )
    with keeping_time_for_folds(data, settings, session):
        metrics, scorer = session.train(job, settings, seen), None
    if validator and settings.training.keep_best:  # the weights may no longer be those that were evaluated last
        validator.evaluate()
    is_undone = False
    if validator and task.keeps_start:
        is_undone = _undo_if_worse(network, _starting_network(start, task, data, runtime), validator)
    if task.calibrate and not is_undone:
        head = task.calibrate(inference)
        if validator:
            validator.rescore(head)
    if validator:
        scorer = _cross_validated(start, task, data, inference, validator, earlier, session)
        metrics, head = scorer.assess(), scorer.head
    head.fold_into(network)
    setattr(network.config, CONFIG_KEY, head.settings.model_dump(mode="json"))

    model, reports = in_memory(network, head.tokenizer, seen), None if data.model_labelled else scorer
    trained = session.result(
        model, metrics, settings, task=data.task.name, data=data.record(), base_model=start.name, reports=reports
    )
    trained.record.collapsed = scorer is not None and scorer.has_collapsed()
    return trained


def _starting_network(start: StoredModel, task: EncodedTask, data: TrainingData, runtime: Runtime) -> PreTrainedModel:
    head, settings = task.head, task.recipe
    torch.manual_seed(settings.training.seed)  # whatever an earlier stage drew, or skipped on resuming
    network, kept = load_with_head(start, head, data.task, settings.variant, continues=task.continues)
    if task.head_rows and settings.head.start == "fitted" and has_new_head(network, head, kept):
        # Trained outputs need the layers that they had, and only a folder can say that it holds a sentence encoder.
        if not kept and not isinstance(start, LoadedModel):
            restore_pooling(network, start.name, head)
        fit_head(network, head, kept, task.head_rows, runtime)
    return network


def _cross_validated(
    start: StoredModel,
    task: EncodedTask,
    data: TrainingData,
    inference: Inference,
    first: Validator,
    earlier: TrainedRows,
    run: Run,
) -> Validator:
    """Return a validator that has scored the rows of every affordable fold. `first` has scored the hold-out."""
    outputs = [first.outputs]
    for number, (fold, recipe) in enumerate(affordable_folds(data, inference.model, task.recipe, run), 1):
        outputs.append(_out_of_fold(start, replace(task, recipe=recipe), data, fold, run.part(f"fold-{number}")))
    if len(outputs) == 1:
        return first
    with without_notices():
        pooled = Validator(inference, data.pooled(len(outputs)), earlier)
    pooled.score([{name: [row for own in outputs for row in own[name]] for name in outputs[0]}])
    return pooled


def _out_of_fold(start: StoredModel, task: EncodedTask, data: TrainingData, fold: Fold, run: Run) -> Outputs:
    """Train another copy of `start` on a fold, with the task's own head, and return its outputs for the other rows."""
    head, training = task.head, task.recipe.training
    with without_notices():
        lengths = {length: head.with_settings(max_length=length) for length in training.lengths}
        rows = {length: own.encode_split(data.learnt(fold.train), training=True) for length, own in lengths.items()}
        network = _starting_network(start, replace(task, head_rows=rows[training.max_length]), data, run.runtime)
        run.train(Job(network, task.objective, rows.__getitem__), task.recipe)
        inference = Inference(network, head, run.runtime, training.batch_size)
        return inference.outputs(inference.head.encode_split(fold.held_out))


def _undo_if_worse(network: PreTrainedModel, untrained: PreTrainedModel, validator: Validator) -> bool:
    """Give `network` the weights that it began with, if those score better. `validator` has just scored it."""
    metric, trained = validator.scored.main_metric, {name: own.clone() for name, own in host_weights(network).items()}
    after = validator.metrics[metric]
    load_weights(network, host_weights(untrained))
    if validator.evaluate()[metric] > after:
        warn("Training made the student worse than it was, so it keeps the weights that it began with.")
        return True
    load_weights(network, trained)
    validator.evaluate()
    return False
