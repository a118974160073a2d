"""`embed` gives a model's hidden states as vectors, for use as fixed features."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np

from hf_bert_repro.checkpoint.sentence_encoder import Role
from hf_bert_repro.console import warn
from hf_bert_repro.devices.choice import on_device
from hf_bert_repro.embedding.documents import list_documents, read_each
from hf_bert_repro.embedding.inputs import Filed, as_documents, input_texts, passage_parts
from hf_bert_repro.embedding.opening import Features, open_embedder, vector_identity
from hf_bert_repro.embedding.pooling import (
    BY_TOKEN,
    Combine,
    FeatureHead,
    Pooling,
    parts_of,
)
from hf_bert_repro.embedding.running import chunks_of, embed_parts
from hf_bert_repro.embedding.vector_files import WRITERS, files_beside, whole_texts
from hf_bert_repro.embedding.vector_journal import VectorJournal
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.model import Model
from hf_bert_repro.inference.running import BATCH_SIZE, Inference
from hf_bert_repro.io.files import printable
from hf_bert_repro.io.tables import Data, local_origin
from hf_bert_repro.locate import StrPath
from hf_bert_repro.progress import progress_bar
from hf_bert_repro.recipe.finetune import DataFlags, DataSettings
from hf_bert_repro.recipe.training import Precision
from hf_bert_repro.runs.folder import claim_file
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.data.inputs import Item, as_items, from_items
from hf_bert_repro.tasks.data.reading import Reading, ReadOptions
from hf_bert_repro.tasks.examples import Example, Prediction


@on_device
def embed(
    model: StrPath,
    texts: Item | Iterable[Item] | None = None,
    *,
    input: Data | None = None,
    output: StrPath | None = None,
    layers: int | Sequence[int] = (-1,),
    combine: Combine = "concat",
    pooling: Pooling | None = None,
    passages: bool = False,
    prompt: Role | None = None,
    text_column: str | Sequence[str] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    batch_size: int = BATCH_SIZE,
    max_length: int | None = None,
    allow_pickle: bool = False,
    precision: Precision = "fp32",
    device: str | None = None,
) -> Any:
    """Return vectors for `texts`, or for `input`: a file, a table or a folder of documents. Layer 0 is the embeddings.

    With `mean` or `cls` pooling, returns an array with a row for each text. With `word` (its first piece) or `piece`,
    returns for each text its `tokens`, their character `offsets` and their `vectors`. With `output` (.npy, .parquet or
    .jsonl), streams them to that file instead and returns a summary, and the same call resumes if it was stopped.
    With no `pooling` and no other `layers`, a model that sentence-transformers saved gives that library's vectors, and
    so does its export; any other model gives the mean. `max_length` defaults to the length that it was trained at.

    With `passages`, documents are cut into passages that the model reads whole, and each has its `id`, `text`, `file`,
    `start`, `end`, `page` and `vector`. `prompt` applies a sentence encoder's prompt for a `query` or a `document`;
    passages get the second.
    """
    if (texts is None) == (input is None):
        raise UserError("Give either texts or --input FILE.")
    if pooling not in (None, *get_args(Pooling)):
        raise UserError(f"--pooling takes {', '.join(get_args(Pooling))}, but got {pooling!r}.")
    if combine not in get_args(Combine):
        raise UserError(f"--combine takes {', '.join(get_args(Combine))}, but got {combine!r}.")
    if prompt not in (None, *get_args(Role)):
        raise UserError(f"--prompt takes {' or '.join(get_args(Role))}, but got {prompt!r}.")
    if passages and pooling in BY_TOKEN:
        raise UserError(f"--pooling {pooling} already gives offsets in the whole text. Leave out --passages.")
    if output is not None and Path(output).suffix.lower() not in WRITERS:
        raise UserError(f"--output must end in one of {', '.join(WRITERS)}, but is {output}.")
    origin = None if input is None else local_origin(input)
    target = None if output is None else _claim(output, origin, pooling in BY_TOKEN)
    task = TASKS["ner"]  # its inputs are plain text, or split words
    given = DataFlags(text_column, encoding=encoding, sheet=sheet).settings()
    examples: Iterable[Example] = ()
    if input is None:
        examples = from_items(as_items(texts), task)
    elif not passages:
        examples = input_texts(input, Reading(ReadOptions(task, given, labelled=False)))
    documents = _documents(input, given, target) if passages and input is not None else as_documents(examples)

    asked = Features([layers] if isinstance(layers, int) else list(layers), combine, pooling, max_length)
    opened, inference = open_embedder(model, allow_pickle, asked, precision, batch_size)
    head = cast(FeatureHead, inference.head)
    if role := prompt or ("document" if passages else None):
        inference = replace(inference, head=(head := head.for_role(role)))
    hidden_size, width = opened.config.hidden_size, head.width(opened.config.hidden_size)
    parts = passage_parts(documents, head) if passages else (part for each in examples for part in parts_of(each))
    chunks = chunks_of(parts, max(width, hidden_size))
    counts: Counter[str] = Counter(examples=0, vectors=0)

    def features(embedded: Iterable[Prediction]) -> Iterator[Prediction]:
        for feature in whole_texts(_counted(embedded, head.settings.max_length)):
            counts.update(examples=1, vectors=len(feature.get("vectors", [None])))
            yield feature

    if target is None:
        found = features(part for chunk in chunks for part in embed_parts(inference, chunk))
        if head.by_token or passages:
            return list(found)
        return np.array([each["vector"] for each in found], np.float32).reshape(-1, width)

    on_main, write = inference.runtime.on_main, WRITERS[target.suffix.lower()]
    first = list(islice(chunks, 1))
    journal_for = partial(_journal, target, opened, precision=precision)
    if first and max_length is None and not passages:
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


def _documents(data: Data, given: DataSettings, target: Path | None) -> Iterator[Filed]:
    if given.more_text_columns:
        raise UserError("The offsets of passages point into one column. Give --text-column once; a title is found.")
    sources = list_documents(data, text_column=given.text_column, encoding=given.encoding, sheet=given.sheet)
    if target and any(source.path and source.path.resolve() == target.resolve() for source in sources):
        raise UserError(f"{target} matches {data}, so it would be read as a document. Choose another --output.")
    return ((source.name if source.path else None, document) for source, document in read_each(sources))


def _journal(target: Path, model: Model, head: FeatureHead, precision: Precision) -> VectorJournal:
    return VectorJournal(target, vector_identity(model, head, precision))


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
    return [(part.id, part.text, part.passage or part.start, part.split_words) for part in chunk]


def _fill(journal: VectorJournal, inference: Inference, chunks: Iterable[list[Any]]) -> None:
    runtime, done = inference.runtime, 0
    with progress_bar("Embedding" if runtime.is_main else None, known_size=False) as show:
        for chunk in chunks:
            if not runtime.on_main(partial(journal.has_next, _content(chunk))):
                runtime.on_main(partial(journal.save, embed_parts(inference, chunk)))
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
            "With --passages, or with --pooling mean or cls, all of a text is read."
        )
