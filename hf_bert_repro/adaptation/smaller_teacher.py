"""Cut a multilingual teacher's vocabulary, which is most of its weights, down to the user's scripts."""

from collections.abc import Sequence

from torch import nn

from hf_bert_repro.inference.loaded import LoadedModel
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.tasks.examples import Example
from hf_bert_repro.tokenization.unigram_cut import is_unigram, useful_pieces, with_pieces

_MOST_TEXTS = 20_000  # that show which scripts and pieces are used


def with_cut_vocabulary(model: StoredModel, examples: Sequence[Example]) -> LoadedModel | None:
    """Return a smaller model with the same outputs for text in these examples' main scripts, if there is one."""
    if not (model.is_bert and is_unigram(tokenizer := model.tokenizer())):
        return None
    kept, network = useful_pieces(tokenizer, [example.prose for example in examples[:_MOST_TEXTS]]), model.network()
    smaller, table = with_pieces(tokenizer, kept), network.get_input_embeddings().weight.detach()
    network.set_input_embeddings(nn.Embedding.from_pretrained(table[kept], freeze=False))
    network.config.update({"vocab_size": len(kept), "pad_token_id": smaller.pad_token_id})
    return LoadedModel(network, smaller, model.trained_rows())
