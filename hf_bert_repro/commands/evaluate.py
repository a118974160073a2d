"""`evaluate` scores a model or a file of predictions, or compares two models. A file needs no torch to score."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from hf_bert_repro.console import notice, warn, warning_once, without_notices
from hf_bert_repro.devices.choice import on_device
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.model import Model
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
from hf_bert_repro.tasks.comparison import Change, Comparison
from hf_bert_repro.tasks.data.joining import Record, join_predictions, keeps_nesting, own_table
from hf_bert_repro.tasks.data.predictions import write_predictions
from hf_bert_repro.tasks.data.sources import find_split
from hf_bert_repro.tasks.data.splits import Split, read_split
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.examples import Prediction
from hf_bert_repro.tasks.kind import kind_of
from hf_bert_repro.tasks.metrics.unseen import UnseenRows, score_unseen


@on_device
def evaluate(
    task: str,
    *,
    model: StrPath | Sequence[StrPath] | None = None,
    predictions: Data | None = None,
    data: Data | None = None,
    split: str | None = None,
    documents: Data | Sequence[Data] | None = None,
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

    With two models, both are scored on the rows that neither was trained on, under `first/` and `second/`.
    `difference/` is the second's score minus the first's, with the main metric's 95% interval.
    `changed/` counts the rows whose prediction changed, and `output` gets those rows, with both predictions.

    `split` defaults to `validation`. For the task `search`, `data` is a folder in BEIR's layout, whose `split` defaults
    to `test`, or a table of queries and documents, which may name those of `documents`. Its files are TREC's runs.
    """
    models = [model] if isinstance(model, str | os.PathLike) else list(model or ())
    if bool(models) == (predictions is not None):
        raise UserError("Give either --model or --predictions.")
    if len(models) > 2:
        raise UserError(f"--model takes one model to score, or two to compare, but got {len(models)}.")
    if not models and (output is not None or labels or null_threshold is not None):
        raise UserError("--output, --labels and --null-threshold go with --model, not with --predictions.")
    if not models and precision != "auto":
        raise UserError("--precision goes with --model, not with --predictions.")
    if task == "search":
        if labels or label_separator or null_threshold is not None:
            raise UserError("`evaluate search` takes no --labels, --label-separator or --null-threshold.")
        from hf_bert_repro.retrieval.evaluation import evaluate_search
        from hf_bert_repro.retrieval.judgements import Columns

        return evaluate_search(
            models,
            data,
            predictions=predictions,
            documents=documents,
            split=split,
            output=output,
            columns=Columns.of(text_column, pair_column, label_column, encoding, sheet),
            batch_size=batch_size,
            max_length=max_length,
            precision=precision,
            allow_pickle=allow_pickle,
        )
    if documents is not None:
        raise UserError("--documents goes with the task search.")
    split = "validation" if split is None else split
    if task == "pretrain":
        if len(models) != 1 or data is None or output is not None:
            raise UserError("`evaluate pretrain` takes one --model and a corpus as --data. It keeps no predictions.")
        if any((pair_column, label_column, label_separator, labels, null_threshold, split != "validation")):
            raise UserError("`evaluate pretrain` scores held-out documents, and takes no pairs, labels or --split.")
        from hf_bert_repro.pretraining.held_out import evaluate_pretraining

        return evaluate_pretraining(
            models[0],
            [data],
            allow_pickle,
            precision,
            encoding=encoding,
            text_column=text_column,
            max_length=max_length,
        )
    spec = find_task(task)
    if null_threshold is not None and not spec.allows_no_answer:
        raise UserError("--null-threshold goes with the task squad_v2.")
    given = DataFlags(text_column, pair_column, label_column, label_separator, encoding, sheet).settings()
    sources = find_split(spec, data, split)
    if predictions is not None:
        whole = read_split(spec, *next(iter(sources.items())), given).require_labels()  # a file predicts one split
        return whole.score(whole.read_predictions(local_origin(predictions)))
    target = None if output is None else claim_file(output, [path for paths in sources.values() for path in paths])
    if target is not None and len(models) == 2:
        check_table(target)
    as_table = target is not None and target.suffix.lower() in WRITERS and not keeps_nesting(target)
    ranks_all = target is not None and not as_table and len(models) == 1

    def prepare(name: StrPath) -> _Evaluation:
        stored = open_model(name, allow_pickle)
        runtime = stored.runtime(precision)
        settings = stored.settings(stored.task_like(spec), max_length, null_threshold=null_threshold)
        splits = [read_split(spec, *source, given, settings.data).require_labels() for source in sources.items()]
        network, head = stored.finetuned(settings)
        head = replace(match_head(head, name, splits, labels), top_k=None if ranks_all else 1)
        inference = Inference(network, head, runtime, batch_size)
        rows = [head.encode_split(each) for each in splits]
        warn_of_lost_rows(name)
        return _Evaluation(stored, inference, splits, rows, precision)

    if len(models) == 1:
        return _evaluate(prepare(models[0]), target, as_table)
    with warning_once():
        first = prepare(models[0])
        with without_notices():  # the data has been described once
            second = prepare(models[1])
    return _compare(first, second, target)


@dataclass(frozen=True)
class _Evaluation:
    """A model with the data as it reads them, which may be from the columns that it was trained on."""

    model: Model
    inference: Inference
    splits: list[Split]
    rows: list[Encoded]
    precision: Precision

    @contextmanager
    def predictions(self, output: Path | None) -> Iterator[list[list[Prediction]]]:
        """Yield the predictions for each split. With an `output`, they are kept until the caller has written it."""
        if output is None:
            pairs = zip(self.splits, self.rows, strict=True)
            yield [self.inference.run(split.examples, rows, "Evaluating") for split, rows in pairs]
            return
        identity = {"task": self.splits[0].task.name, "weights": self.model.fingerprint()}
        if self.precision != "auto":
            identity["precision"] = self.precision
        with resumable_predictions(self.inference, self.splits, output, identity) as results:
            yield results


def _evaluate(evaluation: _Evaluation, target: Path | None, as_table: bool) -> dict[str, float]:
    inference, split = evaluation.inference, evaluation.splits[0]
    counted = [UnseenRows(each, trained_on(evaluation.model.name, each.examples)) for each in evaluation.splits]
    own, writer = [], None
    if target is not None and as_table:
        own = split.own_rows()
        check_table(target, own)
        if inference.runtime.is_main:
            writer = choose_writer(target, own_table(split.found.table, len(split.examples)))
    with evaluation.predictions(target) as results:
        if target is not None and writer is not None:
            columns = {name for row in own for name in row}
            write_table(target, join_predictions(own, map(inference.head.cells, results[0]), columns), writer=writer)
        elif target is not None and inference.runtime.is_main:
            write = kind_of(split.task).writers().get(target.suffix.lower(), write_predictions)
            with replacing_output(target) as draft:
                write(draft, split.examples, results[0])
    for rows in counted:
        rows.report()
    scores = score_unseen(counted, results)
    return scores | counted[0].metrics() if counted[0].shared else scores


def _compare(first: _Evaluation, second: _Evaluation, target: Path | None) -> dict[str, float]:
    names = [str(each.model.name) for each in (first, second)]
    if [split.golds for split in first.splits] != [split.golds for split in second.splits]:
        raise UserError(
            f"{names[0]} and {names[1]} take different labels from this data, so their scores cannot be compared. "
            "Name the columns with --text-column and --label-column. If one gives several labels a row, both must."
        )
    own = [] if target is None else first.splits[0].own_rows()
    # Each model's unfinished predictions need a place of their own.
    caches = [target and target.with_name(f"{target.name}.{which}") for which in ("first", "second")]
    metrics: dict[str, float] = {}
    with first.predictions(caches[0]) as before, second.predictions(caches[1]) as after:
        for number, split in enumerate(first.splits):
            rows = _unseen_by_both(first, second, number)
            places = rows.select(range(1, len(split.examples) + 1))
            comparison = Comparison(rows.split, rows.select(before[number]), rows.select(after[number]), places)
            comparison.report(*names)
            scores = comparison.metrics() | (rows.metrics() if rows.shared else {})
            metrics |= {f"{name}_mismatched" if number else name: value for name, value in scores.items()}
            if target is not None and not number and first.inference.runtime.is_main:
                _write_changes(target, own, comparison.changes)
    if target is None and metrics["changed/examples"]:
        notice("To see all the rows that changed, add --output changes.csv.")
    return metrics


def _unseen_by_both(first: _Evaluation, second: _Evaluation, number: int) -> UnseenRows:
    """Return the rows of one split that neither model was trained on, since any other would favour one of them."""
    records = [trained_on(each.model.name, each.splits[number].examples) for each in (first, second)]
    known = [record for record in records if record is not None]
    rows = UnseenRows(first.splits[number], list(map(any, zip(*known, strict=True))) if known else None)
    count = len(rows.whole.examples)
    if rows.leaves_some_out:
        warn(
            f"One model or both were trained on {rows.shared:,} of the {count:,} examples, "
            f"so they are compared on the other {count - rows.shared:,}."
        )
    elif rows.shared:
        warn(f"One model or both were trained on each of these {count:,} examples. Compare them on new ones.")
    return rows


def _write_changes(target: Path, own: Sequence[Record], changes: Sequence[Change]) -> None:
    columns = list({name: None for row in own for name in row})
    changed = (own[change.example - 1] for change in changes)
    if not changes:
        columns += [name for name in Change._fields if name not in columns]
    write_table(target, join_predictions(changed, (change._asdict() for change in changes), columns), columns)
