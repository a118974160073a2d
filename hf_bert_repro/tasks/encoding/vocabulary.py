"""Wrap a model's tokenizer in the form that heads use. Nothing here changes it, so threads can share one."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass
from typing import Self

from tokenizers import AddedToken

from hf_bert_repro.tasks.encoding.legibility import Legibility
from hf_bert_repro.tasks.encoding.word_cache import WordCache
from hf_bert_repro.tokenization.encoder import Splitter
from hf_bert_repro.tokenization.template import Template
from hf_bert_repro.tokenization.tokenizer import WordPieces


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """A model's tokenizer, with a splitter that cuts text on its own copy and so never pads or truncates."""

    tokenizer: WordPieces
    splitter: Splitter
    words: WordCache
    template: Template
    legibility: Legibility
    # These are the ids of the tokens that the tokenizer has gained, and that the model must gain too.
    added_ids: range = range(0)

    @classmethod
    def of(cls, tokenizer: WordPieces, added_ids: range = range(0)) -> Self:
        splitter = Splitter(tokenizer)
        legibility = Legibility(splitter, tokenizer.unk_token_id)
        return cls(tokenizer, splitter, WordCache(splitter, tokenizer), Template.of(tokenizer), legibility, added_ids)

    @property
    def unknown(self) -> int:
        """Return the id that stands for a word with no pieces. A tokenizer of bytes may have no [UNK]."""
        return self.template.padding if self.tokenizer.unk_token_id is None else self.tokenizer.unk_token_id

    def with_tokens(self, tokens: Iterable[str]) -> Self:
        """Return a vocabulary whose tokenizer is a copy that also has these tokens."""
        tokenizer = deepcopy(self.tokenizer)
        tokenizer.add_tokens([AddedToken(token, normalized=False) for token in tokens])
        return self.of(tokenizer, range(len(self.tokenizer), len(tokenizer)))
