"""Cut a multilingual teacher's vocabulary, which is most of its weights, down to the user's scripts."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from torch import nn

from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.tokenization.tokenizer import WordPieces
from hf_bert_repro.tokenization.unigram_cut import useful_pieces, with_pieces

_MOST_TEXTS = 20_000  # that show which scripts and pieces are used


class CutModel(StoredModel):
    """A BERT with a Unigram tokenizer, which gives the outputs of the whole for text in the main scripts of `texts`."""

    def __init__(self, whole: StoredModel, texts: Sequence[str]) -> None:
        super().__init__(whole.name, whole.allow_pickle)
        self._kept = useful_pieces(whole.tokenizer(), texts[:_MOST_TEXTS])
        self._cut = with_pieces(whole.tokenizer(), self._kept)
        self._sizes = {"vocab_size": len(self._kept), "pad_token_id": self._cut.pad_token_id}
        self.config = deepcopy(whole.config)
        self.config.update(self._sizes)

    def tokenizer(self) -> WordPieces:
        return self._cut

    def network(self, cls: Any = None, **options: Any) -> Any:
        network = super().network(cls, **options)
        table = network.get_input_embeddings().weight.detach()
        network.set_input_embeddings(nn.Embedding.from_pretrained(table[self._kept], freeze=False))
        network.config.update(self._sizes)
        return network
