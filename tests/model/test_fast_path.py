"""What the fast path skips, and what it must never skip."""

import pytest
import torch
from torch import nn

from hf_bert_repro.model import BertConfig, BertModel
from hf_bert_repro.model.bert_repro_dropout import Dropout
from hf_bert_repro.model.bert_repro_layout import Layout
from tests.support.parity import HEADS, assert_same_gradients, inputs_for, twins


def rows_seen(model, batch):
    seen = {}
    for name, module in model.named_modules():
        if isinstance(module, nn.Linear):
            module.register_forward_hook(lambda _, inputs, __, name=name: seen.update({name: len(inputs[0])}))
    model(**batch)
    return seen


def test_only_what_is_read_is_computed(each_library):
    model, _ = twins("pretraining", num_hidden_layers=2)
    batch = inputs_for("pretraining", model.config.vocab_size, rows=32, length=40)
    real, targets = int(batch["attention_mask"].sum()), (batch["labels"] != -100).sum(1)
    seen = rows_seen(model.train(), batch)
    assert real <= seen["bert.encoder.layer.0.intermediate.dense"] <= 1.04 * real
    assert seen["bert.encoder.layer.1.attention.self.key"] == seen["bert.encoder.layer.0.intermediate.dense"]
    assert seen["bert.encoder.layer.1.intermediate.dense"] == 32 * (targets.max() + 1)
    assert targets.sum() <= seen["cls.predictions.decoder"] < targets.sum() + 8


def test_logits_are_dense_except_in_training_with_labels():
    model, _ = twins("masked-lm")
    batch = inputs_for("masked-lm", model.config.vocab_size)
    dense = (6, 17, model.config.vocab_size)
    assert model.eval()(**batch).logits.shape == dense
    assert model.train()(batch["input_ids"]).logits.shape == dense
    sparse = model(**batch)
    assert sparse.logits is None
    model.config.dense_logits = True
    assert model(**batch).logits.shape == dense
    torch.testing.assert_close(model(**batch).loss, sparse.loss)


@pytest.mark.parametrize("head", ["masked-lm", "tokens", "single-label"])
@pytest.mark.parametrize("training", [True, False])
def test_no_target_gives_zero_loss_and_zero_gradients(head, training):
    model, _ = twins(head)
    batch = inputs_for(head, model.config.vocab_size)
    batch["labels"].fill_(-100)
    batch["attention_mask"][0] = 0
    loss = model.train(training)(**batch).loss
    loss.backward()
    assert loss == 0
    assert all(parameter.grad.count_nonzero() == 0 for parameter in model.parameters())


def test_a_label_outside_the_vocabulary_is_an_error():
    model, _ = twins("masked-lm")
    batch = inputs_for("masked-lm", model.config.vocab_size)
    batch["labels"][0, 1] = -1
    with pytest.raises(IndexError):
        model(**batch)


@pytest.mark.parametrize("head", ["masked-lm", "tokens", "single-label", "multi-label", "regression", "choices"])
def test_micro_batches_add_up_to_the_whole_batch(head):
    model, _ = twins(head)
    batch = inputs_for(head, model.config.vocab_size)
    total = (batch["labels"] != -100).sum()
    parts = [{key: value[rows] for key, value in batch.items()} for rows in (slice(0, 1), slice(1, 6))]
    torch.testing.assert_close(sum(model(**p, num_items_in_batch=total).loss for p in parts), model(**batch).loss)


def test_a_replaced_linear_layer_is_called(each_library):
    class Doubled(nn.Linear):
        def forward(self, input):
            return 2 * super().forward(input)

    model, stock = twins("masked-lm")
    for each in (model, stock):
        for module in each.modules():
            if type(module) is nn.Linear:
                module.__class__ = Doubled
    assert_same_gradients(model, stock, inputs_for("masked-lm", model.config.vocab_size), tolerance=1e-4)


def test_frozen_embeddings(each_library):
    model, stock = twins("masked-lm")
    for each in (model, stock):
        each.get_input_embeddings().requires_grad_(False)
    assert_same_gradients(model, stock, inputs_for("masked-lm", model.config.vocab_size))


def test_second_derivatives(each_library):
    results = []
    pair = twins("tokens", hidden_act="gelu")
    batch = inputs_for("tokens", pair[0].config.vocab_size) | {"output_attentions": True}
    for each in pair:
        weight = each.bert.encoder.layer[0].intermediate.dense.weight
        (first,) = torch.autograd.grad(each(**batch).loss, weight, create_graph=True)
        results.append(torch.autograd.grad(first.square().sum(), weight))
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.filterwarnings("ignore:.*gradient_checkpointing_enable")
def test_checkpointing_replays_dropout(reentrant, bf16):
    model, _ = twins("pretraining", hidden_dropout_prob=0.3, attention_probs_dropout_prob=0.3, num_hidden_layers=2)
    batch = inputs_for("pretraining", model.config.vocab_size)
    calls = []
    model.bert.encoder.layer[0].intermediate.register_forward_hook(lambda *_: calls.append(1))

    def gradients():
        torch.manual_seed(1)
        model.zero_grad()
        with torch.autocast("cpu", enabled=bf16):
            loss = model(**batch).loss
        loss.backward()
        return [parameter.grad for parameter in model.parameters()]

    plain = gradients()
    model.gradient_checkpointing_enable({"use_reentrant": reentrant})
    torch.testing.assert_close(gradients(), plain)
    assert len(calls) == 3


def test_attention_with_dropout_is_the_same_attention(monkeypatch):
    monkeypatch.setattr(Dropout, "forward", lambda self, values: values)
    model, stock = twins("pretraining")
    for layer in model.bert.encoder.layer:
        layer.attention.self.dropout.p = 0.1
    assert_same_gradients(model, stock, inputs_for("pretraining", model.config.vocab_size))


@pytest.mark.parametrize("rate", [0.0, 0.1, 0.5, 1.0])
def test_dropout_has_its_rate_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    values = torch.ones(1001, 999, requires_grad=True)
    dropout = Dropout(rate)
    first, second = dropout(values), dropout(values)
    assert (first == 0).float().mean() == pytest.approx(rate, abs=2e-3)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(rate**2, abs=2e-3)
    assert first.mean().item() == pytest.approx(float(rate < 1), abs=4e-3)
    first.sum().backward()
    torch.testing.assert_close(values.grad, first.detach())
    assert dropout.eval()(values).equal(values)


@pytest.mark.parametrize("head", HEADS)
def test_bf16_autocast_stays_near_fp32(head):
    model, _ = twins(head)
    batch = inputs_for(head, model.config.vocab_size)
    expected = model(**batch)[0]
    with torch.autocast("cpu", torch.bfloat16):
        got = model(**batch)[0]
    got.mean().backward()
    torch.testing.assert_close(got.float(), expected, atol=0.15, rtol=0.05)


@pytest.mark.parametrize("head", HEADS)
def test_training_compiles_to_one_graph(head):
    torch.compiler.reset()
    model, _ = twins(head, num_hidden_layers=1)
    batch = inputs_for(head, model.config.vocab_size)
    expected = model(**batch)[0]
    torch.testing.assert_close(torch.compile(model, backend="eager", fullgraph=True)(**batch)[0], expected)


@pytest.mark.parametrize("seed", range(20))
def test_layout_round_trip(seed):
    torch.manual_seed(seed)
    rows, length = torch.randint(1, 40, (2,)).tolist()
    mask, grid = torch.rand(rows, length) < torch.rand(()), torch.randn(rows, length, 3)
    mask[:, 0] = True
    layout = Layout.covering(mask)
    assert layout.unpack(layout.pack(grid))[mask].equal(grid[mask])
    assert layout.select(layout.pack(grid), torch.zeros(rows, 1, dtype=torch.long)).equal(grid[:, 0])


def test_bad_inputs_and_relatives_of_bert_are_refused():
    model, _ = twins("encoder")
    with pytest.raises(ValueError, match="41 tokens; this model has 40"):
        model(torch.ones(1, 41, dtype=torch.long))
    with pytest.raises(ValueError, match="exactly one"):
        model()
    with pytest.raises(ValueError, match="relative_key"):
        BertModel(BertConfig(position_embedding_type="relative_key"))
    with pytest.raises(ValueError, match="add_cross_attention"):
        BertModel(BertConfig(add_cross_attention=True, is_decoder=True))


@pytest.mark.parametrize("rate", [0.0, 0.3])
def test_the_folded_last_layer_is_the_plain_one_with_less_work(rate):
    model, _ = twins("single-label", num_hidden_layers=1)
    attention, batch = (
        model.train().bert.encoder.layer[0].attention.self,
        inputs_for("single-label", model.config.vocab_size, rows=8, length=40),
    )
    attention.dropout.p = rate

    def step():
        torch.manual_seed(0)
        with torch.profiler.profile(with_flops=True) as profile:  # FlopCounterMode would hook every layer
            loss = model(**batch).loss
        return sum(event.flops for event in profile.events()), loss, torch.autograd.grad(loss, list(model.parameters()))

    folded = step()
    attention.key.register_forward_hook(lambda *_: None)  # a layer with a hook must be called
    plain = step()
    torch.testing.assert_close(folded[1:], plain[1:])
    assert folded[0] < 0.6 * plain[0]
