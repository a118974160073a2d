"""`evaluate` scores a model or a file of predictions. The second needs no torch, so torch is imported late."""

from collections.abc import Sequence
from dataclasses import replace

from hf_bert_repro.devices.choice import on_device
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.opening import open_model
from hf_bert_repro.inference.running import Inference, match_head
from hf_bert_repro.inference.trained_rows import trained_on, warn_of_lost_rows
from hf_bert_repro.io.outputs import replacing_output
from hf_bert_repro.io.tables import Data, local_origin
from hf_bert_repro.io.writing import WRITERS, check_table, choose_writer, write_table
from hf_bert_repro.locate import StrPath
from hf_bert_repro.prediction.resuming import resumable_predictions
from hf_bert_repro.recipe.finetune import DataFlags
from hf_bert_repro.recipe.training import Precision
from hf_bert_repro.runs.folder import claim_file
from hf_bert_repro.tasks.catalogue import find_task
from hf_bert_repro.tasks.data.joining import join_predictions, keeps_nesting, own_table
from hf_bert_repro.tasks.data.predictions import write_predictions
from hf_bert_repro.tasks.data.sources import find_split
from hf_bert_repro.tasks.data.splits import read_split
from hf_bert_repro.tasks.examples import Prediction
from hf_bert_repro.tasks.kind import kind_of
from hf_bert_repro.tasks.metrics.unseen import UnseenRows, score_unseen


@on_device
def evaluate(
    task: str,
    *,
    model: StrPath | None = None,
    predictions: Data | None = None,
    data: Data | None = None,
    split: str = "validation",
    output: StrPath | None = None,
    labels: Sequence[str] | None = None,
    null_threshold: float | None = None,
    text_column: str | Sequence[str] | None = None,
    pair_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    label_separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    batch_size: int = 32,
    max_length: int | None = None,
    allow_pickle: bool = False,
    precision: Precision = "auto",
    device: str | None = None,
) -> dict[str, float]:
    """Score `model`, or saved `predictions`, on `data`: a file, a table, or the `split` of a folder or a Hub data set.

    Labels are matched by name. `labels` renames the model's outputs, in order, if its names are not the data's.
    `output` keeps the model's predictions: beside the data's rows in .csv, .tsv, .xlsx or .parquet, as SQuAD's official
    file in .json, and otherwise as JSON Lines.
    With an `output`, the same call resumes an evaluation that was stopped.
    """
    if (model is None) == (predictions is None):
        raise UserError("Give either --model or --predictions.")
    if model is None and (output is not None or labels or null_threshold is not None):
        raise UserError("--output, --labels and --null-threshold go with --model, not with --predictions.")
    if model is None and precision != "auto":
        raise UserError("--precision goes with --model, not with --predictions.")
    if task == "pretrain":
        if model is None or data is None or output is not None:
            raise UserError("`evaluate pretrain` takes --model, and a corpus as --data. It has no predictions to keep.")
        if any((pair_column, label_column, label_separator, labels, null_threshold, split != "validation")):
            raise UserError("`evaluate pretrain` scores held-out documents, and takes no pairs, labels or --split.")
        from hf_bert_repro.pretraining.held_out import evaluate_pretraining

        return evaluate_pretraining(
            model, [data], allow_pickle, precision, encoding=encoding, text_column=text_column, max_length=max_length
        )
    spec = find_task(task)
    if null_threshold is not None and not spec.allows_no_answer:
        raise UserError("--null-threshold goes with the task squad_v2.")
    given = DataFlags(text_column, pair_column, label_column, label_separator, encoding, sheet).settings()
    sources = find_split(spec, data, split)
    if predictions is not None:
        first = read_split(spec, *next(iter(sources.items())), given).require_labels()  # a file predicts one split
        return first.score(first.read_predictions(local_origin(predictions)))
    assert model is not None
    target = None if output is None else claim_file(output, [path for paths in sources.values() for path in paths])

    stored = open_model(model, allow_pickle)
    runtime = stored.runtime(precision)
    settings = stored.settings(stored.task_like(spec), max_length, null_threshold=null_threshold)
    splits = [read_split(spec, name, paths, given, settings.data).require_labels() for name, paths in sources.items()]
    network, head = stored.finetuned(settings)
    head = match_head(head, model, splits, labels)
    as_table = target is not None and target.suffix.lower() in WRITERS and not keeps_nesting(target)
    head = replace(head, top_k=1 if target is None or as_table else None)
    inference = Inference(network, head, runtime, batch_size)
    rows = [head.encode_split(each) for each in splits]
    warn_of_lost_rows(model)
    counted = [UnseenRows(each, trained_on(model, each.examples)) for each in splits]
    if target is None:
        results = [inference.run(each.examples, own, "Evaluating") for each, own in zip(splits, rows, strict=True)]
        return _scores(counted, results)
    own, writer = [], None
    if as_table:
        own = splits[0].own_rows()
        check_table(target, own)
        if runtime.is_main:
            writer = choose_writer(target, own_table(splits[0].found.table, len(splits[0].examples)))
    identity = {"task": spec.name, "weights": stored.fingerprint()}
    if precision != "auto":
        identity["precision"] = precision
    with resumable_predictions(inference, splits, target, identity) as results:
        if runtime.is_main and as_table:
            columns = {name for row in own for name in row}
            write_table(target, join_predictions(own, map(head.cells, results[0]), columns), writer=writer)
        elif runtime.is_main:
            with replacing_output(target) as draft:
                kind_of(spec).writers().get(target.suffix.lower(), write_predictions)(
                    draft, splits[0].examples, results[0]
                )
    return _scores(counted, results)


def _scores(splits: Sequence[UnseenRows], predictions: Sequence[Sequence[Prediction]]) -> dict[str, float]:
    for rows in splits:
        rows.report()
    scores = score_unseen(splits, predictions)
    return scores | splits[0].metrics() if splits[0].shared else scores
