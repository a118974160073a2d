"""Turn the CORPUS arguments (files, folders, globs, Hub data sets and rows in memory) into sources of documents."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.encoding import NoText
from hf_bert_repro.io.extraction import Unreadable
from hf_bert_repro.io.files import printable
from hf_bert_repro.io.tables import Data, Origin
from hf_bert_repro.progress import progress_bar
from hf_bert_repro.recipe.corpus import CorpusSettings

from .listing import Listing, list_corpus
from .listing import corpus_parts as corpus_parts
from .opening import open_document, open_file, open_rows
from .python_docs import PythonDocs
from .reports import problem_lines, report_problems, report_skipped, skipped_lines
from .sources import Source

_MANY_FILES = 5
_KEPT_TEXT = 200_000_000  # so many bytes of extracted text stay in memory; later files are extracted for each pass


def find_sources(corpus: Sequence[Data], settings: CorpusSettings, *, extract: bool = True) -> list[Source]:
    """Return the sources in a fixed order, each file once. With no corpus, it is Python's own documentation.

    A named file that holds no text is an error. One that a folder or a glob brought along is skipped and reported, and
    so is a scanned, encrypted or damaged document among others. Work that began before PDF, Word, HTML and Markdown
    files were extracted resumes without `extract`, and so reads the same text as then.
    """
    if not corpus:
        return [PythonDocs()]
    opener = _Opener(settings, extract)
    sources = [source for each in list_corpus(corpus, extract=extract) for source in opener.open_all(each, len(corpus))]
    if not sources and opener.refusal:
        if len(opener.problems) == 1:
            raise opener.refusal
        raise UserError(f"The corpus holds no text to read.{problem_lines(opener.problems)}")
    report_problems(opener.problems)
    return sources


@dataclass
class _Opener:
    """An opener of sources, which keeps a record of the documents that could not be read."""

    settings: CorpusSettings
    extract: bool
    problems: dict[str, str] = field(default_factory=dict)  # by the file's name
    refusal: Unreadable | None = None  # the latest
    extracted: int = 0  # bytes

    def open_all(self, listing: Listing, arguments: int) -> list[Source]:
        sources, skipped, known = [], listing.skipped, len(self.problems)
        among_many = (arguments if skipped is None else len(listing.origins)) >= _MANY_FILES
        with progress_bar("Reading files" if len(listing.origins) > 1 else None) as show:
            for done, origin in enumerate(listing.origins, 1):
                try:
                    sources.append(self._open(listing.name, origin, among_many))
                except Unreadable as error:
                    self.refusal, self.problems[printable(str(origin))] = error, error.reason
                except NoText as error:
                    if skipped is None or not isinstance(origin, Path):
                        raise
                    skipped[error.reason].append(origin)
                show(done / len(listing.origins), f"{done:,} of {len(listing.origins):,}")
        if skipped is not None and not sources and not listing.overlaps and len(self.problems) == known:
            raise UserError(
                f"{listing.name} holds no text to read. Name text files, or a folder of them.{skipped_lines(skipped)}"
            )
        report_skipped(listing.name, skipped)
        return sources

    def _open(self, name: str, origin: Origin, among_many: bool) -> Source:
        if not isinstance(origin, Path):
            return open_rows(name, origin, self.settings)
        if not self.extract or (source := open_document(origin, self.settings)) is None:
            return open_file(origin, self.settings, among_many=among_many)
        if source.problem:
            self.problems[printable(origin)] = source.problem
        self.extracted += source.size
        if self.extracted > _KEPT_TEXT:
            source.text = None
        return source
