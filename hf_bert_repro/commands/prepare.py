"""`bert-repro prepare`: tokenise a corpus once, into a store that any number of runs can read."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hf_bert_repro.corpus.documents import corpus_parts, find_sources
from hf_bert_repro.corpus.shards import shard_documents
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Data
from hf_bert_repro.locate import StrPath
from hf_bert_repro.recipe.base import Overrides, read_section
from hf_bert_repro.recipe.corpus import CorpusSettings, corpus_overrides
from hf_bert_repro.runs.corpus import ensure_store, open_prepared


def prepare(
    corpus: Data | Sequence[Data],
    *,
    output: StrPath,
    tokenizer: StrPath | None = None,
    vocab_size: int | None = None,
    cased: bool | None = None,
    layout: str | None = None,
    text_column: str | None = None,
    encoding: str | None = None,
    add_words: StrPath | None = None,
    overrides: Overrides | None = None,
) -> dict[str, Any]:
    """Tokenise files, folders, globs, Hub data sets or tables in memory into the folder `output`, and return a summary.

    Without `tokenizer`, a WordPiece vocabulary is trained. `add_words` is a file with one word a line, or "auto".
    `overrides` sets any `corpus.*` recipe field. The same call resumes unfinished work, and reuses finished work.
    """
    settings = _settings({**corpus_overrides(**locals()), **(overrides or {})})
    if settings.tokenizer is not None and settings.vocab_size is not None:
        raise UserError("--tokenizer takes a vocabulary and --vocab-size trains one. Give only one of them.")
    names = corpus_parts(corpus)
    if prepared := open_prepared(names):
        raise UserError(f"{prepared.path} is prepared already. Give it to `bert-repro pretrain` as it is.")
    store = ensure_store(names, settings, Path(output).expanduser())
    store.show()
    return store.summary()


def inspect_corpus(corpus: Data | Sequence[Data], *, rows: bool, **flags: str | None) -> Iterator[dict[str, Any]]:
    """Yield one summary of how a corpus is read or, with `rows`, each document as its sentences."""
    names = corpus_parts(corpus)
    if store := open_prepared(names):
        if rows:
            raise UserError(f"{store.path} holds token ids, not text. Use --rows on the files that it was made from.")
        yield store.summary()
        return
    sources = find_sources(names, _settings(corpus_overrides(**flags)))
    if rows:
        yield from ({"sentences": sentences} for sentences in map(list, shard_documents(sources)) if sentences)
        return
    totals = dict.fromkeys(("documents", "empty_documents", "sentences", "characters"), 0)
    for document in shard_documents(sources):
        before = totals["sentences"]
        for sentence in document:
            totals["sentences"] += 1
            totals["characters"] += len(sentence)
        totals["documents" if totals["sentences"] > before else "empty_documents"] += 1
    yield {"files": len(sources), "layouts": dict(Counter(source.layout for source in sources)), **totals}


def _settings(overrides: Overrides) -> CorpusSettings:
    return read_section(CorpusSettings, "corpus", overrides, "The corpus settings")
