"""Read a folder of documents, as examples that say which file they came from."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from hf_bert_repro.corpus.documents import find_sources
from hf_bert_repro.corpus.documents.sources import FileSource
from hf_bert_repro.io.files import printable
from hf_bert_repro.recipe.corpus import CorpusSettings
from hf_bert_repro.tasks.data.reading import Reading
from hf_bert_repro.tasks.data.texts import read_texts
from hf_bert_repro.tasks.examples import Text


def read_documents(folder: Path, reading: Reading) -> Iterator[Text]:
    """Read the files that a corpus would take. A text file is one document, and so is each row of a table."""
    given = reading.options.given
    for source in find_sources([folder], CorpusSettings(text_column=given.text_column, encoding=given.encoding)):
        assert isinstance(source, FileSource)
        name = printable(source.file.path.relative_to(folder).as_posix())
        if source.column is None:
            yield Text("".join(source.file.blocks()), id=name)
            continue
        options = replace(reading.options, given=given.model_copy(update={"text_column": source.column}))
        for number, row in enumerate(read_texts(source.file.path, reading.branch(options)), 1):
            yield Text(row.text, id=f"{name}:{row.id or number}")
