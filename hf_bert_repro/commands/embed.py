"""`embed`: a model's hidden states as vectors, for use as fixed features."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np

from hf_bert_repro.checkpoint.sentence_encoder import load_sentence_encoder
from hf_bert_repro.console import notice, warn
from hf_bert_repro.corpus.tokenizer import tokenizer_fingerprint
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import printable
from hf_bert_repro.io.tables import Data, local_origin
from hf_bert_repro.locate import StrPath, is_sentence_encoder
from hf_bert_repro.model import BertModel
from hf_bert_repro.progress import progress_bar
from hf_bert_repro.recipe.finetune import DataFlags
from hf_bert_repro.recipe.training import Precision
from hf_bert_repro.runs.folder import claim_file
from hf_bert_repro.runs.inference import BATCH_SIZE, Inference, in_chunks
from hf_bert_repro.runs.stored import StoredModel
from hf_bert_repro.runs.vector_journal import VectorJournal
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.documents import read_documents
from hf_bert_repro.tasks.examples import Prediction
from hf_bert_repro.tasks.features import Combine, FeatureHead, Pooling, SentenceHead, parts_of
from hf_bert_repro.tasks.inputs import Item, as_items, from_items, read_inputs
from hf_bert_repro.tasks.reading import Reading
from hf_bert_repro.tasks.vector_files import WRITERS, files_beside, whole_texts
from hf_bert_repro.training.runtime import Runtime

_CHUNK_VALUES = 25_000_000  # about 100 MB of hidden states at a time, if every character is a piece


class _Default(str):
    """A default that can be told from the same value given by the caller."""


_MEAN_UNLESS_STATED = cast(Pooling, _Default("mean"))


def embed(
    model: StrPath,
    texts: Item | Iterable[Item] | None = None,
    *,
    input: Data | None = None,
    output: StrPath | None = None,
    layers: int | Sequence[int] = (-1,),
    combine: Combine = "concat",
    pooling: Pooling = _MEAN_UNLESS_STATED,
    text_column: str | None = None,
    encoding: str | None = None,
    batch_size: int = BATCH_SIZE,
    max_length: int | None = None,
    allow_pickle: bool = False,
    precision: Precision = "fp32",
) -> Any:
    """Vectors for `texts`, or for `input`: a file, a table or a folder of documents. Layer 0 is the embeddings.

    With `mean` or `cls` pooling, returns an array with a row for each text. With `word` (its first piece) or `piece`,
    returns for each text its `tokens`, their character `offsets` and their `vectors`. With `output` (.npy, .parquet or
    .jsonl), streams them to that file instead and returns a summary, and the same call resumes if it was stopped.
    A model that sentence-transformers saved gives that library's vectors, unless `pooling` or other `layers` are given.
    """
    if (texts is None) == (input is None):
        raise UserError("Give either texts or --input FILE.")
    for flag, value, allowed in (("--pooling", pooling, get_args(Pooling)), ("--combine", combine, get_args(Combine))):
        if value not in allowed:
            raise UserError(f"{flag} takes {', '.join(allowed)}, but got {value!r}.")
    if output is not None and Path(output).suffix.lower() not in WRITERS:
        raise UserError(f"--output must end in one of {', '.join(WRITERS)}, but is {output}.")
    origin = None if input is None else local_origin(input)
    target = None if output is None else _claim(output, origin)
    task = TASKS["ner"]  # its inputs are plain text, or split words
    if input is None:
        examples = from_items(as_items(texts), task)
    else:
        reading = Reading(task, DataFlags(text_column, encoding=encoding).settings(), labelled=False)
        is_folder = isinstance(origin, Path) and origin.is_dir()
        examples = read_documents(cast(Path, origin), reading) if is_folder else read_inputs(input, reading)

    stored = StoredModel(model, allow_pickle)
    head = _head(stored, [layers] if isinstance(layers, int) else list(layers), combine, pooling, max_length)
    network = stored.network(BertModel)
    if pooling == "cls" and network.left_to_right:
        raise UserError(f"{model} reads from left to right, so [CLS] is the same for every text. Use --pooling mean.")
    inference = Inference(network, head, Runtime(precision=precision), batch_size)
    hidden_size, width = network.config.hidden_size, head.width(network.config.hidden_size)
    parts = (part for example in examples for part in parts_of(example))
    chunks = in_chunks(parts, _CHUNK_VALUES // max(width, hidden_size, 256))
    counts: Counter[str] = Counter(examples=0, vectors=0)

    def features(embedded: Iterable[Prediction]) -> Iterator[Prediction]:
        for feature in whole_texts(_counted(embedded, head.settings.max_length)):
            counts.update(examples=1, vectors=len(feature.get("vectors", [None])))
            yield feature

    if target is None:
        found = features(part for chunk in chunks for part in _embedded(inference, chunk))
        if head.by_token:
            return list(found)
        return np.array([each["vector"] for each in found], np.float32).reshape(-1, width)

    on_main, write = inference.runtime.on_main, WRITERS[target.suffix.lower()]
    identity = {"weights": stored.fingerprint(), "tokenizer": tokenizer_fingerprint(head.tokenizer)}
    identity |= {} if precision == "fp32" else {"precision": precision}
    journal = VectorJournal(target, identity | head.identity())
    with journal.folder.claimed(on_main):
        _fill(journal, inference, chunks)
        on_main(lambda: journal.finish(lambda path: write(path, features(journal.parts()), width, head.by_token)))
    return {"output": printable(target), **on_main(lambda: dict(counts)), "width": width}


def _claim(output: StrPath, origin: object) -> Path:
    if isinstance(origin, Path) and origin.resolve() in Path(output).expanduser().resolve().parents:
        raise UserError(f"{output} is inside {origin}, so it would be read as a document. Choose another --output.")
    target = claim_file(output, [origin])
    for path in files_beside(target):
        claim_file(path, [origin])
    return target


def _head(
    stored: StoredModel, layers: list[int], combine: Combine, pooling: Pooling, max_length: int | None
) -> FeatureHead:
    config, tokenizer = stored.config, stored.tokenizer()
    depth = config.num_hidden_layers
    if not layers or not all(-depth - 1 <= layer <= depth for layer in layers):
        raise UserError(f"--layers takes numbers from 0 (the embeddings) to {depth}, or from -1 (the last) backwards.")
    if not (isinstance(pooling, _Default) and layers in ([-1], [depth]) and is_sentence_encoder(stored.name)):
        return FeatureHead(tokenizer, stored.settings(None, max_length), layers, combine, pooling)
    stated = load_sentence_encoder(stored.name, config.hidden_size, allow_pickle=stored.allow_pickle)
    notice(f"Making sentence-transformers' vectors, with the {' and '.join(stated.poolings)} pooling that it states.")
    limit = min(stated.max_length or tokenizer.model_max_length, config.max_position_embeddings)
    return SentenceHead(tokenizer, stored.settings(None, limit if max_length is None else max_length), stated)


def _embedded(inference: Inference, chunk: Sequence[Any]) -> list[Prediction]:
    pairs = zip(chunk, inference.run(chunk), strict=True)
    return [{"id": part.id, "text": part.text, "start": part.start, **feature} for part, feature in pairs]


def _fill(journal: VectorJournal, inference: Inference, chunks: Iterable[list[Any]]) -> None:
    runtime, done = inference.runtime, 0
    with progress_bar("Embedding" if runtime.is_main else None, known_size=False) as show:
        for chunk in chunks:
            content = [(part.id, part.text, part.start, part.split_words) for part in chunk]
            if not runtime.on_main(partial(journal.has_next, content)):
                runtime.on_main(partial(journal.save, _embedded(inference, chunk)))
            done += sum(not part.start for part in chunk)
            show(0, f"text {done:,}" + f", character {chunk[-1].start:,}" * bool(chunk[-1].start))


def _counted(parts: Iterable[Prediction], max_length: int) -> Iterator[Prediction]:
    """Pass them on, and at the end say how many texts were not read in full."""
    truncated = 0
    for part in parts:
        truncated += part.get("truncated", 0)
        yield part
    if truncated:
        warn(
            f"Texts that were read only up to {max_length} tokens, as in sentence-transformers: {truncated:,}. "
            "With --pooling mean or cls, all of a text is read."
        )
