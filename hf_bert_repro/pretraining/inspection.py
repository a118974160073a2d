"""Show how a corpus is read, without preparing it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from hf_bert_repro.corpus.documents import corpus_parts, find_sources
from hf_bert_repro.corpus.shards import shard_documents
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Data
from hf_bert_repro.pretraining.prepared_corpus import open_prepared
from hf_bert_repro.recipe.base import Overrides, read_section
from hf_bert_repro.recipe.corpus import CorpusSettings, corpus_overrides


def inspect_corpus(corpus: Data | Sequence[Data], *, rows: bool, **flags: str | None) -> Iterator[dict[str, Any]]:
    """Yield one summary of how a corpus is read or, with `rows`, each document as its sentences."""
    names = corpus_parts(corpus)
    if store := open_prepared(names):
        if rows:
            raise UserError(f"{store.path} holds token ids, not text. Use --rows on the files that it was made from.")
        yield store.summary()
        return
    sources = find_sources(names, corpus_settings(corpus_overrides(**flags)))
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


def corpus_settings(overrides: Overrides) -> CorpusSettings:
    return read_section(CorpusSettings, "corpus", overrides, "The corpus settings")
