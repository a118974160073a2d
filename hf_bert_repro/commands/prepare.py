"""`prepare` tokenises a corpus once, into a store that any number of runs can read."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hf_bert_repro.corpus.documents import corpus_parts
from hf_bert_repro.errors import UserError
from hf_bert_repro.io.tables import Data
from hf_bert_repro.locate import StrPath
from hf_bert_repro.pretraining.inspection import corpus_settings
from hf_bert_repro.pretraining.prepared_corpus import ensure_store, open_prepared
from hf_bert_repro.recipe.base import Overrides
from hf_bert_repro.recipe.corpus import corpus_overrides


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
    settings = corpus_settings({**corpus_overrides(**locals()), **(overrides or {})})
    if settings.tokenizer is not None and settings.vocab_size is not None:
        raise UserError("--tokenizer takes a vocabulary and --vocab-size trains one. Give only one of them.")
    names = corpus_parts(corpus)
    if prepared := open_prepared(names):
        raise UserError(f"{prepared.path} is prepared already. Give it to `bert-repro pretrain` as it is.")
    store = ensure_store(names, settings, Path(output).expanduser())
    store.show()
    return store.summary()
