from functools import partial

import numpy as np
import pytest
import torch
import transformers

from hf_bert_repro.model import BertConfig, BertForMaskedLM, BertForPreTraining
from hf_bert_repro.pretraining.local_start import local_start
from hf_bert_repro.pretraining.word_vectors import count_pairs, starting_vectors
from hf_bert_repro.training.initialisation import add_word_embeddings, init_truncated_normal

PAIRS = count_pairs(np.random.default_rng(0).integers(500, size=20_000), 500)


def make(width=128, heads=2, layers=2, cls=BertForPreTraining, **settings):
    torch.manual_seed(0)
    sizes = {"hidden_size": width, "num_attention_heads": heads, "num_hidden_layers": layers}
    return cls(BertConfig(vocab_size=500, intermediate_size=4 * width, **sizes, **settings))


@pytest.mark.parametrize(
    ("width", "cls", "heads"),
    [
        (128, BertForMaskedLM, {(0, 0): 1, (0, 1): -1, (1, 0): 2, (1, 1): -2}),
        (128, BertForPreTraining, {(0, 0): 1, (1, 0): -1}),
        (256, BertForPreTraining, {(0, 0): 1, (0, 1): -1, (1, 0): 2, (1, 1): -2}),
    ],
)
def test_heads_start_on_their_neighbours_in_stock_bert(width, cls, heads, tmp_path):
    model, frequencies = make(width, width // 64, cls=cls), torch.randn(500).log_softmax(0)
    local_start(model, frequencies, partial(starting_vectors, PAIRS))
    model.save_pretrained(tmp_path)
    stock = transformers.BertForMaskedLM.from_pretrained(tmp_path, attn_implementation="eager")
    attentions = stock(torch.randint(5, 500, (2, 128)), output_attentions=True).attentions
    for (layer, head), offset in heads.items():
        assert attentions[layer][:, head].mean(0).diagonal(offset).mean() > 0.15  # uniform attention would give 0.008
    assert stock.cls.predictions.bias.equal(frequencies)


@pytest.mark.parametrize(("width", "layers"), [(128, 2), (256, 4), (256, 12)])
def test_shared_words_speak_for_is_next_from_the_start(width, layers):
    model = make(width, width // 64, layers).eval()
    local_start(model, torch.zeros(500), partial(starting_vectors, PAIRS))
    unrelated = torch.randint(5, 500, (16, 40))
    related = unrelated.clone()
    related[:, 20::3] = related[:, :20:3]
    segments = (torch.arange(40) >= 20).long().expand(16, -1)
    is_next = [model(ids, None, segments).seq_relationship_logits.softmax(1)[:, 0] for ids in (related, unrelated)]
    assert (is_next[0] > is_next[1]).float().mean() > 0.85


@pytest.mark.parametrize(("width", "heads"), [(8, 1), (16, 2), (32, 8), (64, 1)])
def test_the_local_start_fits_any_shape(width, heads):
    model = make(width, heads, max_position_embeddings=16)
    local_start(model, torch.zeros(500), partial(starting_vectors, PAIRS))
    assert model(torch.randint(500, (2, 16))).prediction_logits.isfinite().all()


def test_the_standard_start_is_cut_at_two_deviations():
    init_truncated_normal(model := make())
    weights = torch.cat([parameter.flatten() for parameter in model.parameters() if parameter.dim() == 2])
    assert weights.abs().max() <= 0.04
    assert weights.std().item() == pytest.approx(0.02 * 0.8796, rel=0.01)  # a normal's deviation after that cut


@pytest.mark.parametrize("tied", [True, False])
def test_added_words_start_from_their_pieces(tied):
    model = make(tie_word_embeddings=tied)
    model.cls.predictions.decoder.bias.data.normal_()
    add_word_embeddings(model, 502, {500: [7, 8], 501: [9, 10, 11]})
    decoder = model.get_output_embeddings()
    for table in (model.get_input_embeddings().weight, decoder.weight, decoder.bias):
        torch.testing.assert_close(table[500:], torch.stack([table[7:9].mean(0), table[9:12].mean(0)]))
