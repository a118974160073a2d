import numpy as np
import pytest
import torch

from hf_bert_repro import BertConfig, BertForPreTraining
from hf_bert_repro.recipe.training import OptimizerSettings
from hf_bert_repro.training.optimizers import clip_gradients, make_optimizer, set_learning_rate
from tests.support.training import make_model, train


def test_default_adam_is_fused_and_corrects_its_bias():
    """Without the correction the first step is (1 - 0.9) / √(1 - 0.999), or 3.2, times the rate."""
    layer = torch.nn.Linear(3, 3)
    before = layer.bias.detach().clone()
    layer.bias.grad = torch.full((3,), 0.5)
    optimizer = make_optimizer(layer, OptimizerSettings(lr=0.01))
    optimizer.step()
    torch.testing.assert_close(before - layer.bias, torch.full((3,), 0.01))
    assert optimizer.defaults["fused"]


def test_google_s_adam_has_no_correction():
    torch.manual_seed(0)
    layer = torch.nn.Linear(4, 3, bias=False)
    optimizer = make_optimizer(layer, OptimizerSettings(lr=0.05, weight_decay=0.1, bias_correction=False))
    x, m, v = layer.weight.detach().double().numpy(), 0, 0
    for _ in range(5):
        layer.weight.grad = torch.randn(3, 4)
        g = layer.weight.grad.double().numpy()
        optimizer.step()
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        x = x - 0.05 * (m / (np.sqrt(v) + 1e-6) + 0.1 * x)
    np.testing.assert_allclose(layer.weight.detach(), x, atol=1e-5)


@pytest.mark.parametrize("name", ["adamw", "lamb"])
def test_biases_and_layer_norm_do_not_decay(name):
    model = make_model()
    for parameter in model.parameters():
        torch.nn.init.ones_(parameter).grad = torch.zeros_like(parameter)
    make_optimizer(model, OptimizerSettings(name=name, lr=0.1, weight_decay=0.1)).step()
    for key, parameter in model.named_parameters():
        assert bool((parameter == 1).all()) == ("bias" in key or "LayerNorm" in key), key


@pytest.mark.parametrize("name", ["adamw", "muon"])
def test_the_pooler_and_the_next_sentence_head_take_their_share_of_the_rate(name):
    model = BertForPreTraining(BertConfig(vocab_size=9, hidden_size=12, num_hidden_layers=1, intermediate_size=8))
    for parameter in model.parameters():
        torch.nn.init.zeros_(parameter).grad = torch.ones_like(parameter)
    set_learning_rate(optimizer := make_optimizer(model, OptimizerSettings(name=name, pooler_share=0.1)), 0.5)
    optimizer.step()
    for key, parameter in model.named_parameters():
        if "encoder" not in key:
            step = 0.05 if key.startswith(("bert.pooler", "cls.seq_relationship")) else 0.5
            torch.testing.assert_close(parameter, torch.full_like(parameter, -step))


def test_lamb_follows_the_papers_algorithm():
    torch.manual_seed(0)
    layer = torch.nn.Linear(4, 3, bias=False)
    optimizer = make_optimizer(layer, OptimizerSettings(name="lamb", lr=0.05, betas=(0.8, 0.9), weight_decay=0.1))
    x, m, v = layer.weight.detach().double().numpy(), 0, 0
    for t in range(1, 6):
        layer.weight.grad = torch.randn(3, 4)
        g = layer.weight.grad.double().numpy()
        optimizer.step()
        m, v = 0.8 * m + 0.2 * g, 0.9 * v + 0.1 * g**2
        direction = m / (1 - 0.8**t) / (np.sqrt(v / (1 - 0.9**t)) + 1e-6) + 0.1 * x
        x = x - 0.05 * np.linalg.norm(x) / np.linalg.norm(direction) * direction
    np.testing.assert_allclose(layer.weight.detach(), x, atol=1e-6)


def test_lamb_moves_a_matrix_that_starts_at_zero():
    layer = torch.nn.Linear(2, 2, bias=False)
    torch.nn.init.zeros_(layer.weight).grad = torch.ones(2, 2)
    make_optimizer(layer, OptimizerSettings(name="lamb", lr=0.1)).step()
    torch.testing.assert_close(layer.weight.detach(), torch.full((2, 2), -0.1))


@pytest.mark.parametrize("limit", [0, 0.5, 1e6])
def test_clipping_equals_torchs(limit):
    torch.manual_seed(0)
    ours, theirs = ([torch.nn.Parameter(torch.zeros(shape)) for shape in [(300, 70), (9,), (2,)]] for _ in range(2))
    for mine, other in zip(ours[:2], theirs, strict=False):  # the third has no gradient
        mine.grad = torch.randn_like(mine)
        other.grad = mine.grad.clone()
    expected = torch.nn.utils.clip_grad_norm_(theirs, limit or float("inf"))
    torch.testing.assert_close(clip_gradients(ours, limit), expected)
    torch.testing.assert_close([each.grad for each in ours], [each.grad for each in theirs])


def test_embeddings_can_be_left_as_they_are(tmp_path):
    few, _ = train(tmp_path / "few", steps=1, optimizer={"train_embeddings": False})
    more, _ = train(tmp_path / "more", steps=2, optimizer={"train_embeddings": False})
    assert [name for name in few if torch.equal(few[name], more[name])] == ["bert.embeddings.word_embeddings.weight"]
