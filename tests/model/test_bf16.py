"""The CPU's fast path under plain `torch.autocast`, and the products that are shaped for a GPU."""

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

from hf_bert_repro.model import BertConfig, BertForPreTraining
from hf_bert_repro.model import bert_repro_dropout as dropout
from hf_bert_repro.model import bert_repro_kernels as kernels
from hf_bert_repro.model import bert_repro_losses as losses
from tests.support.parity import assert_same_gradients, inputs_for, twins

needs_bf16 = pytest.mark.skipif(not kernels.ONEDNN_HAS_BF16, reason="oneDNN has no bf16 on this processor")


def gradient(model, batch, *, bf16):
    model.zero_grad()
    with torch.autocast("cpu", enabled=bf16):
        loss = model(**batch).loss
    loss.backward()
    named = sorted(model.named_parameters())
    return loss, torch.cat([each.grad.flatten() for _, each in named if each.grad is not None])


@pytest.mark.parametrize("head", ["pretraining", "masked-lm", "tokens", "single-label", "regression"])
def test_gradients_are_as_near_to_fp32_as_stocks_are(head, each_library):
    model, stock = twins(head, hidden_act="gelu")  # ReLU's gradient jumps where rounding changes a sign
    batch = inputs_for(head, model.config.vocab_size)
    loss, exact = gradient(stock, batch, bf16=False)
    got, ours = gradient(model, batch, bf16=True)
    assert got.dtype == ours.dtype == torch.float32
    assert got.item() == pytest.approx(loss.item(), rel=0.02)
    assert (ours - exact).norm() < 2 * (gradient(stock, batch, bf16=True)[1] - exact).norm()


@needs_bf16
@pytest.mark.parametrize(("scale", "offset", "in_product"), [(1, 0, True), (3, 500, True), (60, 0, False)])
def test_the_vocabulary_loss_holds_for_logits_of_any_size(scale, offset, in_product, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(losses, "CHUNK_VALUES", 1)
    if in_product:
        monkeypatch.setattr(losses, "_exponentiate", None)
    decoder, hidden = nn.Linear(32, 1000), (scale * torch.randn(50, 32)).bfloat16().float().requires_grad_()
    decoder.weight.data, decoder.bias.data = decoder.weight.data.bfloat16().float(), torch.randn(1000) + offset
    labels = torch.randint(1000, (50,)).masked_fill(torch.rand(50) < 0.2, -100)
    with torch.autocast("cpu"):
        got = losses.vocabulary_loss(decoder, hidden, labels)
    expected, leaves = functional.cross_entropy(decoder(hidden), labels), (hidden, *decoder.parameters())
    assert got.item() == pytest.approx(expected.item(), rel=2e-3)
    for ours, exact in zip(torch.autograd.grad(got, leaves), torch.autograd.grad(expected, leaves), strict=True):
        assert (ours - exact).norm() < (0.005 if in_product else 0.05) * exact.norm()


@needs_bf16
def test_dropout_is_independent_between_calls_and_follows_the_seed_alone(monkeypatch):
    monkeypatch.setattr(dropout, "_long_masks", {})
    layer, values = dropout.Dropout(0.1), torch.ones(1001, 999, dtype=torch.bfloat16)
    with torch.autocast("cpu"):
        with torch.inference_mode():
            torch.manual_seed(0)
            first, second = layer(values), layer(values)
        layer(values.requires_grad_()).sum().backward()
        layer(values.repeat(3, 1))
        torch.manual_seed(0)
        assert layer(values).equal(first)
    assert (first == 0).float().mean() == pytest.approx(0.1, abs=2e-3)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.01, abs=1e-3)
    assert values.grad.float().mean() == pytest.approx(1, abs=4e-3)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_model_held_in_16_bits_predicts_numbers_in_fp32(dtype):
    model, _ = twins("regression")
    model.classifier.bias.detach().fill_(61440)
    model.classifier.weight.detach().fill_(8192)
    model.to(dtype).eval()
    ids = inputs_for("regression", model.config.vocab_size)["input_ids"]
    encoded = model.bert(ids)
    expected = 61440 + 8192 * encoded.pooler_output.double().sum(1, keepdim=True)
    model.bert.forward = lambda *_, **__: encoded
    torch.testing.assert_close(model(ids).logits, expected.float().expand(-1, model.num_labels))


def test_a_hooked_layer_is_called():
    model, _ = twins("masked-lm")
    seen = []
    for module in (model.bert.encoder.layer[0].attention.self.value, model.cls.predictions.decoder):
        module.register_forward_hook(lambda *_: seen.append(1))
    gradient(model, inputs_for("masked-lm", model.config.vocab_size), bf16=True)
    assert len(seen) == 2


def test_the_products_of_other_devices_give_stocks_gradients(monkeypatch):
    monkeypatch.setattr(kernels, "runs_on_plain_cpu", lambda tensor: False)
    model, stock = twins("pretraining", num_hidden_layers=2, vocab_size=101)
    assert_same_gradients(model, stock, inputs_for("pretraining", model.config.vocab_size))


def test_on_another_device_a_step_has_aligned_products_and_reads_no_value():
    """A meta tensor has no values, so anything that would make a GPU wait for the host raises."""
    shapes = []

    class Products(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if function is torch.ops.aten.addmm.default:
                shapes.append(tuple(args[2].shape))
            return function(*args, **kwargs or {})

    with torch.device("meta"):
        model = BertForPreTraining(BertConfig(num_hidden_layers=2)).train()
        ids, positions = torch.zeros(8, 128, dtype=torch.long), torch.zeros(8, 20, dtype=torch.long)
    with Products():
        model(ids, torch.ones_like(ids), labels=ids, masked_positions=positions).loss.backward()
    assert shapes[0] == (768, 3 * 768)
    assert (768, 30528) in shapes
