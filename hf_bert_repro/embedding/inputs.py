"""Read the input of `embed` as whole texts or as passages, each of which says where it came from."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from hf_bert_repro.corpus.documents import find_sources
from hf_bert_repro.corpus.documents.sources import ExtractedSource, FileSource
from hf_bert_repro.embedding.documents import Document
from hf_bert_repro.embedding.passages import split_passages
from hf_bert_repro.embedding.pooling import FeatureHead, Part
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.extraction import document_format
from hf_bert_repro.io.files import printable
from hf_bert_repro.io.tables import Data, local_origin
from hf_bert_repro.recipe.corpus import CorpusSettings
from hf_bert_repro.tasks.data.inputs import read_inputs
from hf_bert_repro.tasks.data.reading import Reading
from hf_bert_repro.tasks.data.texts import read_texts
from hf_bert_repro.tasks.examples import Example, Text

Filed = tuple[str | None, Document]
"""A document comes after the name of its file, or after None if it was in memory."""


def input_texts(data: Data, reading: Reading) -> Iterator[Example]:
    """Stream the documents of a folder, the one text of a document's file, or the lines or rows of any other file."""
    origin = local_origin(data)
    if isinstance(origin, Path) and (origin.is_dir() or document_format(origin)):
        return _documents(origin, reading)
    return read_inputs(data, reading)


def _documents(path: Path, reading: Reading) -> Iterator[Text]:
    """Read the files that a corpus would take. A file is one document, but each row of a table is one too."""
    given, folder = reading.options.given, path if path.is_dir() else path.parent
    for source in find_sources([path], CorpusSettings(text_column=given.text_column, encoding=given.encoding)):
        assert isinstance(source, FileSource | ExtractedSource)
        name = printable(source.file.path.relative_to(folder).as_posix())
        if isinstance(source, ExtractedSource):
            yield Text(source.read(), id=name)
        elif source.column is None:
            yield Text("".join(source.file.blocks()), id=name)
        else:
            options = replace(reading.options, given=given.model_copy(update={"text_column": source.column}))
            for number, row in enumerate(read_texts(source.file.path, reading.branch(options)), 1):
                yield Text(row.text, id=f"{name}:{row.id or number}")


def as_documents(examples: Iterable[Example]) -> Iterator[Filed]:
    """Yield texts in memory as documents. One with no id gets its position."""
    for number, example in enumerate(examples):
        if example.text_pair is not None or example.words() is not None:
            raise UserError("Passages are cut from single texts, not from pairs or lists of words.")
        yield None, Document(example.id or str(number), example.text)


def passage_parts(documents: Iterable[Filed], head: FeatureHead) -> Iterator[Part]:
    """Yield each passage as a text of its own, which the head reads whole."""
    for file, document in documents:
        for passage in split_passages(document, head.vocabulary.splitter, head.settings.max_length - 2, head.prompt):
            row = {"file": file, "start": passage.start, "end": passage.end, "page": passage.page, "text": passage.text}
            yield Part(passage.with_title, id=document.id, passage=row)
