"""`audit` finds what is wrong with a model, and with the labels that it is scored on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hf_bert_repro.auditing.confidence import review_confidences
from hf_bert_repro.auditing.page import PAGE_FILE, write_files
from hf_bert_repro.auditing.record import OWNER, AuditRecord, read_earlier, replacing_audit
from hf_bert_repro.auditing.rows import AuditedRows
from hf_bert_repro.auditing.scores import review_scores
from hf_bert_repro.console import notice, warn
from hf_bert_repro.devices.choice import on_device
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.opening import open_model
from hf_bert_repro.inference.running import BATCH_SIZE, Inference, match_head
from hf_bert_repro.inference.trained_rows import TrainedRows, trained_on
from hf_bert_repro.io.files import printable
from hf_bert_repro.io.tables import Data, data_name
from hf_bert_repro.locate import StrPath, public_name
from hf_bert_repro.recipe.finetune import DataFlags
from hf_bert_repro.runs.folder import RunFolder
from hf_bert_repro.tasks.catalogue import find_task
from hf_bert_repro.tasks.data.sources import find_split
from hf_bert_repro.tasks.data.splits import Split, read_split
from hf_bert_repro.tasks.kind import kind_of


@on_device
def audit(
    task: str,
    *,
    model: StrPath,
    data: Data,
    output: StrPath,
    train: Data | None = None,
    split: str = "validation",
    labels: Sequence[str] | None = None,
    text_column: str | Sequence[str] | None = None,
    pair_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    label_separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    batch_size: int = BATCH_SIZE,
    max_length: int | None = None,
    allow_pickle: bool = False,
    device: str | None = None,
) -> dict[str, float]:
    """Write audit.html and its CSV files into the folder `output`, and return the scores.

    `data`, `split` and `labels` are as in `evaluate`. The scores leave out rows that the model was trained on, and
    the labels of those rows are judged out of fold. `train` names the model's training data: the baselines learn from
    it, and it tells which rows the model has seen if the model's folder does not.
    """
    spec, stored = find_task(task), open_model(model, allow_pickle)
    given = DataFlags(text_column, pair_column, label_column, label_separator, encoding, sheet).settings()
    name, sources = next(iter(find_split(spec, data, split).items()))
    training_sources = [] if train is None else find_split(spec, train, "train")["train"]
    folder, runtime = RunFolder(output, OWNER), stored.runtime()
    for source in (*sources, *training_sources):
        if isinstance(source, Path) and folder.path.resolve() in source.resolve().parents:
            raise UserError(f"{source} is in {output}, where it could be overwritten. Choose another --output.")
    with folder.claimed(runtime.on_main):
        earlier = runtime.on_main(lambda: read_earlier(folder))
        settings = stored.settings(stored.task_like(spec), max_length)
        audited = read_split(spec, name, sources, given, settings.data, keep_places=True).require_labels()
        training = None
        if training_sources:
            training = read_split(spec, "train", training_sources, given, settings.data).require_labels()
        network, head = stored.finetuned(settings)
        head = match_head(head, model, [audited, *filter(None, [training])], labels)
        inference = Inference(network, head, runtime, batch_size)
        predictions = inference.run(audited.examples, head.encode_split(audited), "Evaluating")
        trained, unreadable = _trained(model, audited, training), head.unreadable(audited.examples)
        rows = AuditedRows(audited, predictions, trained, kind_of(spec).reviewer(audited), unreadable)
        names = {"model": printable(public_name(model)), "data": printable(data_name(data))}
        metrics = runtime.on_main(lambda: _write(folder, earlier, rows, training, list(head.labels), names))
    notice(f"The audit is in {folder.path / PAGE_FILE}.")
    return metrics


def _trained(model: StrPath, audited: Split, training: Split | None) -> list[bool] | None:
    """Return whether the model's record or its named training data has each row. None means that it is unknown."""
    trained = trained_on(model, audited.examples)
    if trained is None and training is not None:
        return list(map(TrainedRows.of(training.examples).holds, audited.examples))
    return trained


def _write(
    folder: RunFolder,
    earlier: AuditRecord,
    rows: AuditedRows,
    train: Split | None,
    labels: list[str],
    names: dict[str, Any],
) -> dict[str, float]:
    reviewer, split, found = rows.reviewer, rows.unseen.split, rows.unseen.select(rows.predictions)
    metrics, scores = review_scores(rows, train)
    pairs = [pair for both in zip(split.examples, found, strict=True) for pair in reviewer.confidences(*both)]
    facts, confidence = review_confidences(pairs, reviewer.unit)
    lists = {"suspects": rows.suspects(), "conflicts": rows.conflicts(), "errors": rows.errors()}
    if scope := rows.out_of_scope():
        facts, lists = facts | scope[0], lists | {"out_of_scope": scope[1]}
    metrics |= facts | {f"rows/{name}": len(section.file_rows or ()) for name, section in lists.items()}
    sections = [scores, *reviewer.sections(split.examples, found), *confidence, *lists.values()]

    count, trained, warnings = len(rows.predictions), len(rows.trained_examples()), []
    summary = f"{count:,} rows for the task {split.task.name}."
    if rows.trained is None:
        warnings.append(
            "The model does not record which rows it was trained on. Any that are here flatter its scores. "
            "Name its training data with --train."
        )
    elif trained == count:
        warnings.append("The model was trained on all of these rows, so its scores say little about new ones.")
    else:
        summary += f" The model was trained on {f'{trained:,}' if trained else 'none'} of them"
        summary += f", so it is scored on the other {count - trained:,}." if trained else "."
    notice(summary)
    for warning in warnings:
        warn(warning)

    with replacing_audit(folder, earlier, metrics) as draft:
        kind_of(split.task).write_reports(draft, "", split, found, labels)
        write_files(draft, sections, summary=summary, warnings=warnings, **names)
    return metrics
