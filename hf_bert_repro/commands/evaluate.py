"""`evaluate`: score a model, or a file of predictions. The second needs no torch, so torch is imported late."""

from collections.abc import Sequence
from pathlib import Path

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.disk import replacing
from hf_bert_repro.locate import StrPath
from hf_bert_repro.recipe.finetune import DataSettings, data_settings
from hf_bert_repro.runs.folder import claim_file
from hf_bert_repro.tasks.catalogue import Task, find_task
from hf_bert_repro.tasks.read.predictions import read_predictions
from hf_bert_repro.tasks.score import score, score_splits
from hf_bert_repro.tasks.sources import SPLITS, Sources, find_sources
from hf_bert_repro.tasks.splits import Split, read_split


def evaluate(
    task: str,
    *,
    model: StrPath | None = None,
    predictions: StrPath | None = None,
    data: StrPath | None = None,
    split: str = "validation",
    output: StrPath | None = None,
    labels: Sequence[str] | None = None,
    null_threshold: float | None = None,
    text_column: str | None = None,
    pair_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    label_separator: str | None = None,
    encoding: str | None = None,
    batch_size: int = 32,
    max_length: int | None = None,
    allow_pickle: bool = False,
) -> dict[str, float]:
    """Score `model`, or the file `predictions`, on `data`: one file, or the `split` of a folder or a Hub data set.

    Labels are matched by name. `labels` renames the model's outputs, in order, if its names are not the data's.
    `output` keeps the model's predictions: JSON Lines or, for SQuAD and a name that ends in .json, the official file.
    With an `output`, the same call resumes an evaluation that was stopped.
    """
    if (model is None) == (predictions is None):
        raise UserError("Give either --model or --predictions.")
    if model is None and (output is not None or labels or null_threshold is not None):
        raise UserError("--output, --labels and --null-threshold go with --model, not with --predictions.")
    if task == "pretrain":
        if model is None or data is None or output is not None:
            raise UserError("`evaluate pretrain` takes --model, and a corpus as --data. It has no predictions to keep.")
        if any((pair_column, label_column, label_separator, labels, null_threshold, split != "validation")):
            raise UserError("`evaluate pretrain` scores held-out documents, and takes no pairs, labels or --split.")
        from hf_bert_repro.runs.held_out import evaluate_pretraining

        return evaluate_pretraining(
            model, [data], allow_pickle=allow_pickle, encoding=encoding, text_column=text_column, max_length=max_length
        )
    spec = find_task(task)
    if null_threshold is not None and not spec.allows_no_answer:
        raise UserError("--null-threshold goes with the task squad_v2.")
    given = data_settings(
        text_column=text_column,
        pair_column=pair_column,
        label_column=label_column,
        label_separator=label_separator,
        encoding=encoding,
    )
    if split not in SPLITS:
        raise UserError(f"--split takes {', '.join(SPLITS)}, but got {split!r}.")
    if not (sources := find_sources(spec, data, (split,), file_is=split)):
        raise UserError(f"{data or spec.hub_id} has no {split} data. Name a file, or choose another --split.")
    if predictions is not None:
        [first] = _read(spec, dict([next(iter(sources.items()))]), given)  # a file predicts one split
        found = read_predictions(spec, Path(predictions).expanduser(), first.examples)
        return score(spec, first.examples, found)
    assert model is not None
    target = None if output is None else claim_file(output, [path for paths in sources.values() for path in paths])

    from hf_bert_repro.checkpoint.loading import load_config, saved_class, weights_fingerprint
    from hf_bert_repro.runs.inference import Inference, check_pairing, kind_of, load_finetuned, model_settings
    from hf_bert_repro.runs.journal import journal_path, predict_resumably
    from hf_bert_repro.tasks.labels import match_labels
    from hf_bert_repro.tasks.reports import write_official_answers, write_predictions
    from hf_bert_repro.tasks.training_data import encode_split
    from hf_bert_repro.training.runtime import Runtime

    runtime = Runtime()
    cls = saved_class(model, allow_pickle=allow_pickle)
    if kind_of(cls, load_config(model)) != spec.kind:
        raise UserError(f"{model} holds a {cls.__name__}, with no trained head for {spec.name}. Fine-tune it first.")
    settings = model_settings(model, spec.kind, max_length, null_threshold=null_threshold)
    splits = _read(spec, sources, given, settings.data)
    network, head = load_finetuned(model, cls, settings, allow_pickle=allow_pickle)
    check_pairing(head, splits[0].examples[0])
    if labels and len(labels) != len(head.labels):
        raise UserError(f"--labels has {len(labels)} names, but the model has {len(head.labels)} outputs.")
    if head.multi_label:
        for each in splits:
            each.make_multi_label()
    elif splits[0].multi_label:
        raise UserError(f"{splits[0].location} has several labels to a row, but {model} predicts one.")
    head.labels = match_labels(splits[0], labels or head.labels)
    if not spec.allows_no_answer:
        head.change_settings(null_threshold=None)
    elif settings.task.null_threshold is None:
        head.change_settings(null_threshold=0.0)
    inference = Inference(network, head, runtime, batch_size)
    rows = [encode_split(head, each) for each in splits]
    if target is None:
        results = [inference.run(each.examples, own, "Evaluating") for each, own in zip(splits, rows, strict=True)]
        return score_splits(spec, splits, results)
    identity = {"task": spec.name, "weights": weights_fingerprint(model, allow_pickle=allow_pickle)}
    results = [predict_resumably(inference, each, journal_path(target, each), identity) for each in splits]
    if runtime.is_main:
        official = spec.kind == "answers" and target.suffix.lower() == ".json"
        with replacing(target) as draft:
            (write_official_answers if official else write_predictions)(draft, splits[0].examples, results[0])
        for each in splits:
            journal_path(target, each).unlink(missing_ok=True)
    return score_splits(spec, splits, results)


def _read(task: Task, sources: Sources, given: DataSettings, known: DataSettings | None = None) -> list[Split]:
    splits = [read_split(task, name, paths, given, known) for name, paths in sources.items()]
    for split in splits:
        split.require_labels()
    return splits
