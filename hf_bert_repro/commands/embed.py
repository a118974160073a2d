"""`embed` gives a model's hidden states as vectors, for use as fixed features."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, cast, get_args

import numpy as np

from hf_bert_repro.checkpoint.sentence_encoder import load_sentence_encoder, other_modules
from hf_bert_repro.console import notice, warn
from hf_bert_repro.embedding.documents import read_documents
from hf_bert_repro.embedding.pooling import (
    BY_TOKEN,
    Combine,
    ExportedSentenceHead,
    FeatureHead,
    Pooling,
    StoredSentenceHead,
    parts_of,
)
from hf_bert_repro.embedding.vector_files import WRITERS, files_beside, whole_texts
from hf_bert_repro.embedding.vector_journal import VectorJournal
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.exported import ExportedModel
from hf_bert_repro.inference.model import Model
from hf_bert_repro.inference.running import BATCH_SIZE, Inference, in_chunks
from hf_bert_repro.io.files import printable
from hf_bert_repro.io.tables import Data, local_origin
from hf_bert_repro.locate import StrPath, is_export, is_sentence_encoder
from hf_bert_repro.progress import progress_bar
from hf_bert_repro.recipe.finetune import DataFlags, HeadSettings
from hf_bert_repro.recipe.training import Precision
from hf_bert_repro.runs.folder import claim_file
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.data.inputs import Item, as_items, from_items, read_inputs
from hf_bert_repro.tasks.data.reading import Reading, ReadOptions
from hf_bert_repro.tasks.encoding.vocabulary import Vocabulary
from hf_bert_repro.tasks.examples import Prediction
from hf_bert_repro.tokenization.tokenizer import tokenizer_fingerprint

_CHUNK_VALUES = 25_000_000  # about 100 MB of hidden states at a time, if every character is a piece


class _Features(NamedTuple):
    """The caller's choice of vectors. None leaves a setting to the model."""

    layers: list[int]
    combine: Combine
    pooling: Pooling | None
    max_length: int | None

    def settings(self, model: Model, stated_length: int | None = None) -> HeadSettings:
        return model.settings(None, stated_length if self.max_length is None else self.max_length)


def embed(
    model: StrPath,
    texts: Item | Iterable[Item] | None = None,
    *,
    input: Data | None = None,
    output: StrPath | None = None,
    layers: int | Sequence[int] = (-1,),
    combine: Combine = "concat",
    pooling: Pooling | None = None,
    text_column: str | Sequence[str] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    batch_size: int = BATCH_SIZE,
    max_length: int | None = None,
    allow_pickle: bool = False,
    precision: Precision = "fp32",
) -> Any:
    """Return vectors for `texts`, or for `input`: a file, a table or a folder of documents. Layer 0 is the embeddings.

    With `mean` or `cls` pooling, returns an array with a row for each text. With `word` (its first piece) or `piece`,
    returns for each text its `tokens`, their character `offsets` and their `vectors`. With `output` (.npy, .parquet or
    .jsonl), streams them to that file instead and returns a summary, and the same call resumes if it was stopped.
    With no `pooling` and no other `layers`, a model that sentence-transformers saved gives that library's vectors, and
    so does its export; any other model gives the mean. `max_length` defaults to the length that it was trained at.
    """
    if (texts is None) == (input is None):
        raise UserError("Give either texts or --input FILE.")
    if pooling not in (None, *get_args(Pooling)):
        raise UserError(f"--pooling takes {', '.join(get_args(Pooling))}, but got {pooling!r}.")
    if combine not in get_args(Combine):
        raise UserError(f"--combine takes {', '.join(get_args(Combine))}, but got {combine!r}.")
    if output is not None and Path(output).suffix.lower() not in WRITERS:
        raise UserError(f"--output must end in one of {', '.join(WRITERS)}, but is {output}.")
    origin = None if input is None else local_origin(input)
    target = None if output is None else _claim(output, origin, pooling in BY_TOKEN)
    task = TASKS["ner"]  # its inputs are plain text, or split words
    if input is None:
        examples = from_items(as_items(texts), task)
    else:
        reading = Reading(
            ReadOptions(task, DataFlags(text_column, encoding=encoding, sheet=sheet).settings(), labelled=False)
        )
        is_folder = isinstance(origin, Path) and origin.is_dir()
        examples = read_documents(cast(Path, origin), reading) if is_folder else read_inputs(input, reading)

    asked = _Features([layers] if isinstance(layers, int) else list(layers), combine, pooling, max_length)
    opened, inference = _inference(model, allow_pickle, asked, precision, batch_size)
    head = cast(FeatureHead, inference.head)
    hidden_size, width = opened.config.hidden_size, head.width(opened.config.hidden_size)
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
    first = list(islice(chunks, 1))
    journal_for = partial(_journal, target, opened, precision=precision)
    if first and max_length is None:
        head = _resumed_head(journal_for, head, opened, first[0])
    journal, inference = journal_for(head), replace(inference, head=head)
    with journal.cache.claimed(on_main):
        _fill(journal, inference, chain(first, chunks))
        on_main(lambda: journal.finish(lambda path: write(path, features(journal.parts()), width, head.by_token)))
    return {"output": printable(target), **on_main(lambda: dict(counts)), "width": width}


def _claim(output: StrPath, origin: object, by_token: bool) -> Path:
    if isinstance(origin, Path) and origin.resolve() in Path(output).expanduser().resolve().parents:
        raise UserError(f"{output} is inside {origin}, so it would be read as a document. Choose another --output.")
    target = claim_file(output, [origin])
    for path in files_beside(target, by_token=by_token):
        claim_file(path, [origin])
    return target


def _inference(
    name: StrPath, allow_pickle: bool, asked: _Features, precision: Precision, batch_size: int
) -> tuple[Model, Inference]:
    """Return the model, and what makes its vectors. An export is opened without torch."""
    if is_export(name):
        exported = ExportedModel(name)
        head, runtime = _exported_head(exported, asked), exported.runtime("auto" if precision == "fp32" else precision)
        return exported, Inference(exported.network(), head, runtime, batch_size)
    from hf_bert_repro.inference.stored import StoredModel
    from hf_bert_repro.model import BertModel

    stored = StoredModel(name, allow_pickle)
    head, network = _stored_head(stored, asked, allow_pickle), stored.network(BertModel)
    if asked.pooling == "cls" and network.left_to_right:
        raise UserError(f"{name} reads from left to right, so [CLS] is the same for every text. Use --pooling mean.")
    return stored, Inference(network, head, stored.runtime(precision), batch_size)


def _stored_head(model: Model, asked: _Features, allow_pickle: bool) -> FeatureHead:
    depth, tokenizer = model.config.num_hidden_layers, model.tokenizer()
    if not asked.layers or not all(-depth - 1 <= layer <= depth for layer in asked.layers):
        raise UserError(f"--layers takes numbers from 0 (the embeddings) to {depth}, or from -1 (the last) backwards.")
    if asked.pooling is None and asked.layers in ([-1], [depth]):
        if is_sentence_encoder(model.name):
            stated = load_sentence_encoder(model.name, model.config, tokenizer, allow_pickle=allow_pickle)
            poolings = " and ".join(stated.poolings)
            notice(f"Making sentence-transformers' vectors, with the {poolings} pooling that it states.")
            settings = asked.settings(model, stated.input.max_length)
            return StoredSentenceHead(Vocabulary.of(tokenizer), settings, reading=stated.input, stated=stated)
        if modules := other_modules(model.name):
            warn(f"These are the mean hidden states of {model.name}, without its other modules: {', '.join(modules)}.")
    return _feature_head(model, asked, tuple(asked.layers))


def _exported_head(model: ExportedModel, asked: _Features) -> FeatureHead:
    record, remedy = model.record, "Name the model that it came from"
    if model.architecture != "BertModel":
        raise UserError(f"{model.name} is an export of a {model.architecture}, which gives no vectors. {remedy}.")
    if asked.layers not in ([-1], [model.config.num_hidden_layers]):
        raise UserError(f"{model.name} is an export, which gives only its last layer. {remedy}, or leave out --layers.")
    if asked.pooling is None and record.sentence:
        settings = asked.settings(model, record.sentence.input.max_length)
        vocabulary = Vocabulary.of(model.tokenizer())
        return ExportedSentenceHead(vocabulary, settings, reading=record.sentence.input, record=record.sentence)
    if asked.pooling is None and record.left_out != []:
        if record.left_out is None:
            cause = f"from an earlier release, which left out any pooling that its source had. {remedy}, or redo it"
        else:
            cause = f"that left out these modules of its source: {', '.join(record.left_out)}. {remedy}"
        raise UserError(
            f"{model.name} is an export {cause}. For the graph's hidden states, pass --pooling mean or --pooling cls."
        )
    return _feature_head(model, asked, (-1,))


def _feature_head(model: Model, asked: _Features, layers: tuple[int, ...]) -> FeatureHead:
    vocabulary, pooling = Vocabulary.of(model.tokenizer()), asked.pooling or "mean"
    return FeatureHead(vocabulary, asked.settings(model), layers=layers, combine=asked.combine, pooling=pooling)


def _journal(target: Path, model: Model, head: FeatureHead, precision: Precision) -> VectorJournal:
    identity = {"weights": model.fingerprint()}
    if not isinstance(model, ExportedModel):  # an export's tokenizer is checked against its record
        identity["tokenizer"] = tokenizer_fingerprint(head.tokenizer)
    if precision != "fp32":
        identity["precision"] = precision
    return VectorJournal(target, identity | head.identity())


def _resumed_head(
    journal_for: Callable[[FeatureHead], VectorJournal], head: FeatureHead, model: Model, first: Sequence[Any]
) -> FeatureHead:
    """Return the head to go on with. Work that was begun at all the model's positions keeps that length."""
    journal, usual, positions = journal_for(head), head.settings.max_length, model.config.max_position_embeddings
    if usual == positions or not journal.cache.path.exists() or journal.began_with(_content(first)):
        return head
    longer = replace(head, settings=model.settings(None, positions))
    if not journal_for(longer).began_with(_content(first)):
        return head
    warn(
        f"The unfinished embedding goes on with windows of {positions} tokens, as it began. To begin again at the "
        f"model's own length, pass --max-length {usual}."
    )
    return longer


def _content(chunk: Sequence[Any]) -> list[tuple[Any, ...]]:
    return [(part.id, part.text, part.start, part.split_words) for part in chunk]


def _embedded(inference: Inference, chunk: Sequence[Any]) -> list[Prediction]:
    pairs = zip(chunk, inference.run(chunk), strict=True)
    return [{"id": part.id, "text": part.text, "start": part.start, **feature} for part, feature in pairs]


def _fill(journal: VectorJournal, inference: Inference, chunks: Iterable[list[Any]]) -> None:
    runtime, done = inference.runtime, 0
    with progress_bar("Embedding" if runtime.is_main else None, known_size=False) as show:
        for chunk in chunks:
            if not runtime.on_main(partial(journal.has_next, _content(chunk))):
                runtime.on_main(partial(journal.save, _embedded(inference, chunk)))
            done += sum(not part.start for part in chunk)
            show(0, f"text {done:,}, character {chunk[-1].start:,}" if chunk[-1].start else f"text {done:,}")


def _counted(parts: Iterable[Prediction], max_length: int) -> Iterator[Prediction]:
    """Pass the parts on, and at the end say how many texts were not read in full."""
    truncated = 0
    for part in parts:
        truncated += part.get("truncated", 0)
        yield part
    if truncated:
        warn(
            f"Texts that were read only up to {max_length} tokens, as in sentence-transformers: {truncated:,}. "
            "With --pooling mean or cls, all of a text is read."
        )
