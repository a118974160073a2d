"""Write an export's folder, and compare its graph with the model that it came from."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
import torch

from hf_bert_repro.batch import Arrays
from hf_bert_repro.checkpoint.scope import SCORE, Scope
from hf_bert_repro.checkpoint.sentence_encoder import SentenceEncoder
from hf_bert_repro.checkpoint.trained_length import input_limit
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.outputs import file_digest
from hf_bert_repro.locate import GRAPH_FILES
from hf_bert_repro.model.bert_repro_configuration import Variant
from hf_bert_repro.tokenization.template import Template
from hf_bert_repro.tokenization.tokenizer import WordPieces, save_tokenizer

from .bert import build_graph
from .record import ExportRecord, SentenceRecord
from .session import Session
from .tokenizer import describe_tokenizer

if TYPE_CHECKING:
    from transformers import PreTrainedModel

_PROVENANCE = ("run.json", "recipe.yaml")  # the card tells from these how the source was trained, and its licence
_PROBE_ROWS, _PROBE_LENGTH = 32, 32


def to_onnx(
    model: PreTrainedModel,
    *,
    int8: bool,
    sentence: SentenceEncoder | None = None,
    scope: Scope | None = None,
    opening: int | None = None,
) -> bytes:
    """Return the content of an ONNX file, for any of the classes in `model/`."""
    if Variant.of(model.config) or getattr(model.config, "is_decoder", False):
        raise UserError("This model reads from left to right or has a BiLSTM. Only plain BERT can be exported.")
    weights = {name: value.numpy() for name, value in model.state_dict().items()}
    return build_graph(
        weights, model.config, type(model).__name__, int8=int8, sentence=sentence, scope=scope, opening=opening
    )


def write_export(
    folder: Path,
    model: PreTrainedModel,
    tokenizer: WordPieces,
    source: Path,
    *,
    int8: bool,
    sentence: SentenceEncoder | None,
    scope: Scope | None,
) -> ExportRecord:
    precision: Literal["fp32", "int8"] = "int8" if int8 else "fp32"
    (graph := folder / GRAPH_FILES[precision]).parent.mkdir()
    graph.write_bytes(to_onnx(model, int8=int8, sentence=sentence, scope=scope, opening=Template.of(tokenizer).opening))
    # Every key is written, since the reader has no class to supply defaults. The model's code does not go along.
    config = json.loads(model.config.to_json_string(use_diff=False)) | {"architectures": [type(model).__name__]}
    config = {key: value for key, value in config.items() if key not in ("auto_map", "_name_or_path")}
    # transformers.js would otherwise ask for the int8 file in a browser, and for the fp32 one in Node.js.
    config["transformers.js_config"] = {"dtype": "q8" if int8 else "fp32"}
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")
    save_tokenizer(tokenizer, folder, sentence.input.max_length if sentence else input_limit(model.config))
    for name in _PROVENANCE:
        if (source / name).is_file():
            shutil.copyfile(source / name, folder / name)
    record = ExportRecord(precision=precision, sha256=file_digest(graph), tokenizer=describe_tokenizer(tokenizer))
    if sentence:
        record.sentence = SentenceRecord(input=sentence.input, width=sentence.width(model.config.hidden_size))
    record.save(folder)
    return record


def probe_rows(model: PreTrainedModel, sentence: SentenceEncoder | None) -> Arrays:
    """Return a batch of seeded random token ids, in rows of many lengths that use both segments."""
    config, chance = model.config, np.random.default_rng(0)
    unpooled = sentence.skipped if sentence else 0  # even the shortest row must reach past these
    length = min(_PROBE_LENGTH + 2 * unpooled, config.max_position_embeddings)
    shape = (_PROBE_ROWS // 2, 2) if type(model).__name__ == "BertForMultipleChoice" else (_PROBE_ROWS,)
    lengths, columns = chance.integers(length // 2, length + 1, (*shape, 1)), np.arange(length)
    return {
        "input_ids": chance.integers(config.vocab_size, size=(*shape, length)),
        "attention_mask": (columns < lengths).astype(np.int64),
        "token_type_ids": (columns >= lengths // 2).astype(np.int64) % config.type_vocab_size,
    }


@torch.no_grad()
def source_outputs(model: PreTrainedModel, rows: Arrays) -> list[np.ndarray]:
    return [value.numpy() for value in model(**{name: torch.from_numpy(rows[name]) for name in rows}).to_tuple()]


def as_single_texts(rows: Arrays, tokenizer: WordPieces) -> Arrays:
    """Return the rows with [CLS] first and one segment, for which a graph may take another way."""
    ids = rows["input_ids"].copy()
    ids[..., 0] = Template.of(tokenizer).opening
    return {**rows, "input_ids": ids, "token_type_ids": np.zeros_like(ids)}


def output_error(model: PreTrainedModel, session: Session, rows: Arrays, sentence: SentenceEncoder | None) -> float:
    """Return the largest error of any output at a real token, relative to the largest output if that is above 1."""
    errors, outputs = [], source_outputs(model, rows)
    if sentence:
        texts = zip(outputs[0], rows["attention_mask"].sum(axis=1), strict=True)
        outputs.append(np.stack([sentence.vector(states[:length]) for states, length in texts]))
    own = {name: values for name, values in session(rows).items() if name != SCORE}
    for (name, found), expected in zip(own.items(), outputs, strict=True):
        real = rows["attention_mask"] == 1 if "sequence_length" in session.shapes[name] else ...
        errors.append(np.abs(found - expected)[real].max() / max(np.abs(expected[real]).max(), 1))
    return float(np.max(errors))
