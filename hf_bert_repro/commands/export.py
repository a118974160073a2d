"""`export` writes a model as ONNX, and checks the result against its source."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from hf_bert_repro.checkpoint.export.session import require_extra
from hf_bert_repro.checkpoint.filling import MOVING_FILE, filling
from hf_bert_repro.checkpoint.sentence_encoder import SentenceEncoder, load_sentence_encoder, other_modules
from hf_bert_repro.console import notice, warn
from hf_bert_repro.devices.choice import on_device
from hf_bert_repro.errors import RunFailed, UserError
from hf_bert_repro.hub.cards import write_card
from hf_bert_repro.inference.exported import ExportedModel
from hf_bert_repro.inference.model import Model
from hf_bert_repro.inference.running import Inference, match_head
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.inference.trained_rows import TrainedRows, trained_on, warn_of_lost_rows
from hf_bert_repro.io.files import printable
from hf_bert_repro.io.tables import Data
from hf_bert_repro.locate import EXPORT_FILE, StrPath, is_sentence_encoder, model_folder, refuse_setfit
from hf_bert_repro.model import BertModel
from hf_bert_repro.recipe.finetune import DataFlags
from hf_bert_repro.runs.folder import Owner, RunFolder
from hf_bert_repro.tasks.data.sources import find_sources
from hf_bert_repro.tasks.data.splits import Split, read_split
from hf_bert_repro.tasks.examples import Prediction
from hf_bert_repro.tasks.kind import kind_of
from hf_bert_repro.tasks.metrics.unseen import UnseenRows

T = TypeVar("T")

_OWNER = Owner("export", lock=".export.lock", marks=(MOVING_FILE,))
_ROUNDING = 1e-3  # the most by which an fp32 graph's outputs may differ
_NOTABLE_LOSS = 1.0  # points


@on_device
def export(
    model: StrPath,
    *,
    output: StrPath,
    int8: bool = False,
    data: Data | None = None,
    text_column: str | Sequence[str] | None = None,
    pair_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    label_separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    allow_pickle: bool = False,
    device: str | None = None,
) -> dict[str, Any]:
    """Write `model` to the new folder `output` as an ONNX graph, with its tokenizer, config and card.

    Needs the `export` extra. The folder is a model for `predict`, `evaluate` and `publish`; an encoder's is one for
    `embed`, and a sentence encoder's graph ends in its pooling. Returns its size and speed beside the source's and,
    with `data`, how often the two agree there and what each scores on the rows that it was not trained on.
    """
    require_extra("onnxruntime")
    from hf_bert_repro.checkpoint.export.writing import (
        as_single_texts,
        output_error,
        probe_rows,
        source_outputs,
        write_export,
    )

    given = DataFlags(text_column, pair_column, label_column, label_separator, encoding, sheet)
    if data is None and given.overrides():
        raise UserError("The flags about columns and encodings go with --data.")
    with RunFolder(output, _OWNER).claimed() as folder:
        refuse_setfit(model)
        source = StoredModel(model, allow_pickle)
        sentence, left_out = _modules(source)
        network = source.network(BertModel if sentence else None)
        split = None if data is None else _read(source, data, given)
        with filling(folder.path, last=EXPORT_FILE) as draft:
            weights = model_folder(model, allow_pickle=allow_pickle)
            record = write_export(
                draft, network, source.tokenizer(), weights, int8=int8, sentence=sentence, scope=source.scope
            )
            record.left_out = left_out
            if trained_rows := TrainedRows.load(model):
                trained_rows.save(draft)
            exported = ExportedModel(draft)
            session, pairs = exported.network(), probe_rows(network, sentence)
            rows = as_single_texts(pairs, source.tokenizer())
            error = float(np.max([output_error(network, session, each, sentence) for each in (pairs, rows)]))
            if not math.isfinite(error):
                raise RunFailed(f"{model} gives outputs that are not numbers, so it was not exported. It diverged.")
            if not int8 and error > _ROUNDING:
                raise RunFailed(
                    f"The graph's outputs differ from those of {model} by {error:.2g}. Nothing was written."
                )
            record.report = {
                "bytes": (draft / record.graph_file).stat().st_size,
                "source_bytes": 4 * network.num_parameters(),
                "output_error": float(f"{error:.2g}"),
            }
            if split is None:
                seconds = _timed(lambda: source_outputs(network, rows))[1], _timed(lambda: session(rows))[1]
                record.report |= _speeds(len(rows["input_ids"]), *seconds)
            else:
                record.report |= _compare(split, (source, network), (exported, session))
            record.save(draft)
            write_card(draft)
    if sentence:
        notice("The graph's output `sentence_embedding` holds the encoder's vectors, which `embed` gives too.")
        if int8:
            notice("int8 changes the vectors a little, so embed all the texts that are compared with the same model.")
    elif int8 and "score" not in record.report:
        notice("int8 changes some predictions. With labelled rows as --data, `export` reports what that costs.")
    return {"folder": printable(Path(folder.path)), "precision": record.precision, **record.report}


def _modules(source: StoredModel) -> tuple[SentenceEncoder | None, list[str]]:
    """Return the steps of a sentence encoder for the graph to end in, and the modules that the graph will lack."""
    cause = ""
    if source.task is None and is_sentence_encoder(source.name):
        try:
            tokenizer = source.tokenizer()
            return load_sentence_encoder(source.name, source.config, tokenizer, allow_pickle=source.allow_pickle), []
        except UserError as error:
            cause = f" {error}"
    if left_out := other_modules(source.name):
        warn(f"The export leaves out these modules of {source.name}: {', '.join(left_out)}.{cause}")
    return None, left_out


def _read(source: Model, data: Data, given: DataFlags) -> Split:
    if (task := source.task) is None:
        raise UserError(f"{source.name} is not fine-tuned, so --data has nothing to score. Leave it out.")
    if not (sources := find_sources(task, data, ("validation",), file_is="validation")):
        raise UserError(f"{data} has no validation data. Name a file as --data.")
    return read_split(task, *next(iter(sources.items())), given.settings(), source.settings(task).data)


def _compare(split: Split, *models: tuple[Model, Any]) -> dict[str, Any]:
    """Compare the source with the export. Speed and agreement are of all rows, and scores of the unseen ones."""
    (before, slow), (after, fast) = (_predict(split, model, network) for model, network in models)
    kind, count = kind_of(split.task), len(split.examples)
    report: dict[str, Any] = {**_speeds(count, slow, fast), "examples": count}
    pairs = list(zip(kind.predicted(before), kind.predicted(after), strict=True))
    if isinstance(pairs[0][0], float):
        report["largest_change"] = max(abs(old - new) for old, new in pairs)
    else:
        report["agreement"] = sum(old == new for old, new in pairs) / count
    if split.golds:
        warn_of_lost_rows(models[0][0].name)
        rows = UnseenRows(split, trained_on(models[0][0].name, split.examples))
        rows.report()
        metric, count = split.main_metric, len(rows.split.examples)
        old, new = (rows.split.score(rows.select(found))[metric] for found in (before, after))
        report |= {"metric": metric, "score": new, "source_score": old, "score_change": new - old}
        report |= {"examples": count, **rows.metrics()}
        if rows.shared and not rows.leaves_some_out:
            report["trained_on_all"] = True
        if (loss := (old - new) * kind.to_percent) > _NOTABLE_LOSS:
            warn(f"The export's {metric} is {loss:.1f} points lower on {count:,} examples. Without --int8 it is equal.")
    return report


def _predict(split: Split, model: Model, network: object) -> tuple[list[Prediction], float]:
    head = replace(model.head(), top_k=1)
    if split.golds:
        head = match_head(head, model.name, [split])
    head.check(split.examples[0])
    # On a GPU the source would otherwise run in bf16, and its own rounding would be reported as the export's.
    runtime = model.runtime() if isinstance(model, ExportedModel) else model.runtime("fp32")
    inference, examples = Inference(network, head, runtime), split.examples
    return _timed(lambda: inference.run(examples, head.encode(examples, truncate=split.task.truncates), "Checking"))


def _timed(work: Callable[[], T]) -> tuple[T, float]:
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def _speeds(count: int, slow: float, fast: float) -> dict[str, float]:
    return {
        "examples_per_second": round(count / fast, 1),
        "source_examples_per_second": round(count / slow, 1),
        "speedup": round(slow / fast, 2),
    }
