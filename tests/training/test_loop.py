import math

import numpy as np
import pytest
import torch
import transformers

from hf_bert_repro import progress as display
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.errors import RunFailed, UserError
from hf_bert_repro.training.batches import initial_micro_batch_size
from hf_bert_repro.training.plan import Stage
from tests.support.training import (
    TWO_PHASES,
    Hungry,
    Rows,
    assert_identical,
    at_call,
    gpu_is_full,
    make_model,
    read_log,
    saved_steps,
    train,
)


@pytest.mark.parametrize("micro_batch_size", [None, 3, 1])
def test_any_accumulation_equals_a_textbook_loop_over_stock_bert(tmp_path, micro_batch_size):
    seen = []
    weights, _ = train(
        tmp_path, {"seen": seen}, steps=6, micro_batch_size=micro_batch_size, log_every=1, optimizer={"warmup": 0}
    )

    torch.manual_seed(0)
    ours = make_model()
    stock = transformers.BertForPreTraining(ours.config).train()
    stock.load_state_dict(ours.state_dict())
    exempt = {name for name, _ in stock.named_parameters() if "bias" in name or "LayerNorm" in name}
    groups = [{"params": [p], "weight_decay": 0.01 * (name not in exempt)} for name, p in stock.named_parameters()]
    optimizer = torch.optim.AdamW(groups, lr=3e-3, eps=1e-6)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 0, 6)
    losses, norms = [], []
    for epochs, rows in np.array(seen).reshape(6, 7, 2).transpose(0, 2, 1):
        batch = Rows().batch(rows, epochs, fixed_shape=False)
        loss = stock(
            **{key: batch[key] for key in ("input_ids", "attention_mask", "labels", "next_sentence_label")}
        ).loss
        loss.backward()
        losses.append(loss.item())
        norms.append(torch.nn.utils.clip_grad_norm_(stock.parameters(), 1.0).item())
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()

    assert max(norms) > 1, "the test should exercise clipping"
    assert [value for _, value in read_log(tmp_path)] == pytest.approx(losses, rel=1e-5)
    assert [value for _, value in read_log(tmp_path, "train/grad_norm")] == pytest.approx(norms, rel=1e-4)
    torch.testing.assert_close(weights, dict(stock.named_parameters()), rtol=0, atol=1e-5)


def test_each_epoch_shows_every_example_once_and_is_evaluated(tmp_path):
    seen = []
    train(tmp_path, {"seen": seen, "size": 21}, epochs=3, eval_every="epoch")
    assert sorted(seen) == [(epoch, row) for epoch in range(3) for row in range(21)]
    assert [step for step, _ in read_log(tmp_path, "eval/mlm_loss")] == [3, 6, 9]


@pytest.mark.parametrize(("every", "steps"), [(0, [12]), (5, [5, 10, 12]), (0.25, [3, 6, 9, 12])])
def test_evaluation_comes_when_asked_and_changes_nothing(tmp_path, every, steps):
    weights, metrics = train(tmp_path / "a", {"dropout": 0.1}, eval_every=every)
    logged = read_log(tmp_path / "a", "eval/mlm_loss")
    assert [step for step, _ in logged] == steps
    assert logged[-1][1] == metrics["mlm_loss"]
    assert_identical(weights, train(tmp_path / "b", {"dropout": 0.1, "evaluate": None})[0])


def test_phases_change_length_and_batch_and_start_a_new_epoch(tmp_path):
    seen = []
    train(tmp_path, {"seen": seen}, phases=TWO_PHASES, log_every=1)
    assert [length for _, length in read_log(tmp_path, "train/max_length")] == [12] * 6 + [20] * 6
    assert [epoch for epoch, _ in seen] == [0] * 23 + [1] * 19 + [2] * 23 + [3] * 7


def test_a_time_budget_ends_the_run_with_a_decayed_rate(tmp_path, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("hf_bert_repro.clock.now", lambda: clock[0])

    def take_a_second(call):
        clock[0] += 1

    train(tmp_path, {"before": take_a_second}, time_budget="20s", log_every=1, optimizer={"lr": 1e-3})
    rates = [rate for _, rate in read_log(tmp_path, "train/lr")]
    assert (len(rates), max(rates), rates[-1]) == (20, 1e-3, pytest.approx(1e-3 / 18))


def test_without_save_every_the_clock_decides(tmp_path, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("hf_bert_repro.clock.now", lambda: clock[0])
    train(tmp_path, {"before": lambda call: clock.__setitem__(0, call * 12.0)}, keep_checkpoints=9)
    assert saved_steps(tmp_path) == [5, 10, 12]


def test_one_seed_covers_weights_order_and_dropout(tmp_path):
    first = train(tmp_path / "a", {"dropout": 0.1}, seed=3, steps=2)[0]
    torch.rand(5)
    assert_identical(train(tmp_path / "b", {"dropout": 0.1}, seed=3, steps=2)[0], first)
    other = train(tmp_path / "c", {"dropout": 0.1}, seed=4, steps=2)[0]
    assert (other["cls.seq_relationship.weight"] - first["cls.seq_relationship.weight"]).abs().max() > 0.02


def test_each_step_draws_other_dropout(tmp_path):
    draws = []
    train(tmp_path, {"before": lambda call: draws.append(torch.rand(()).item())}, micro_batch_size=4)
    assert len(set(draws)) == 24


@pytest.mark.parametrize(("metric", "scores"), [("f1", [1.0, 3.0, math.nan, 2.0]), ("x_loss", [3.0, 1.0, 1.0, 2.0])])
def test_keep_best_ends_with_the_best_evaluations_weights(tmp_path, metric, scores):
    model, states = make_model(), []

    def evaluate(runtime):
        states.append({name: value.detach().clone() for name, value in model.named_parameters()})
        return {metric: scores[len(states) - 1]}

    job = {"model": model, "evaluate": evaluate, "best_metric": metric}
    weights, metrics = train(tmp_path, job, eval_every=3, keep_best=True)
    assert metrics == {metric: scores[1]}
    assert_identical(weights, states[1])


def test_keep_best_needs_an_evaluation(tmp_path):
    with pytest.raises(UserError, match="keep_best needs held-out data"):
        train(tmp_path, {"evaluate": None}, keep_best=True)


def cpu_is_full():
    torch.empty(2**60, dtype=torch.uint8)


@pytest.mark.parametrize("error", [gpu_is_full, cpu_is_full])
def test_running_out_of_memory_halves_the_micro_batch_and_keeps_the_global_one(tmp_path, capsys, error):
    objective = Hungry(2, error)
    weights, _ = train(tmp_path / "a", {"objective": objective, "dropout": 0.1})
    assert objective.failures == 2  # at 7 and at 4, and never again
    assert "Out of memory with 4 examples at a time; going on with 2" in capsys.readouterr().err
    assert_identical(weights, train(tmp_path / "b", {"dropout": 0.1}, micro_batch_size=2)[0])


def test_only_running_out_of_memory_is_retried(tmp_path):
    with pytest.raises(RunFailed, match="Out of memory with one example"):
        train(tmp_path / "a", {"objective": Hungry(0, gpu_is_full)})
    with pytest.raises(RuntimeError, match="shape"):
        train(tmp_path / "b", {"objective": Hungry(0, lambda: torch.ones(2).view(3))})


def test_a_large_batch_on_the_cpu_is_split_before_the_system_kills_the_process():
    base, tiny = transformers.BertConfig(), make_model().config
    assert 1 < initial_micro_batch_size(Runtime(), base, Stage(Rows(), 512, 256)) <= 8
    assert initial_micro_batch_size(Runtime(), tiny, Stage(Rows(), 128, 256)) == 256


@pytest.mark.parametrize(("precision", "dtype"), [("auto", None), ("bf16", torch.bfloat16), ("fp16", torch.float16)])
def test_mixed_precision_keeps_fp32_weights_and_tracks_fp32(tmp_path, precision, dtype):
    types = set()
    job = {
        "before": lambda call: types.add(torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None)
    }
    weights, metrics = train(tmp_path / "a", job, precision=precision)
    assert types == {dtype}
    assert {value.dtype for value in weights.values()} == {torch.float32}
    assert metrics == pytest.approx(train(tmp_path / "b", precision="fp32")[1], rel=0.02)


@pytest.mark.parametrize("name", ["adamw", "lamb", "muon"])
def test_an_fp16_overflow_skips_one_update_and_training_goes_on(tmp_path, name):
    train(tmp_path, {"before": at_call(3, lambda: 1e6)}, precision="fp16", log_every=1, optimizer={"name": name})
    norms = dict(read_log(tmp_path, "train/grad_norm"))
    assert norms[3] == 0
    assert 0.1 < norms[12] < 10, "the logged norm is unscaled"


def test_lamb_learns(tmp_path):
    train(tmp_path, steps=60, optimizer={"name": "lamb", "lr": 0.05})
    losses = read_log(tmp_path, "train/mlm_loss")
    assert losses[-1][1] < losses[0][1] - 0.3


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_loss_speed_and_time_left_on_stderr(tmp_path, capsys, monkeypatch, terminal):
    monkeypatch.setattr(display, "_SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr(display.stderr, "_force_terminal", terminal)
    monkeypatch.setattr(display.stderr, "is_interactive", terminal)
    monkeypatch.setattr(display.stderr, "_width", 120)
    monkeypatch.setenv("TERM", "xterm")
    train(tmp_path, {"before": lambda call: display._bars.refresh()}, steps=3)
    out, err = capsys.readouterr()
    assert out == ""
    assert all(part in err for part in ("step 2  loss 4.", "tokens/s", "left"))


def test_an_objective_that_compares_rows_never_gets_part_of_a_batch(tmp_path, monkeypatch):
    def whole(most):
        objective = Hungry(most, gpu_is_full)
        objective.splittable = False
        return objective

    monkeypatch.setattr("hf_bert_repro.training.batches._ACTIVATION_BYTES", 1)
    train(tmp_path / "a", {"objective": (objective := whole(7))}, steps=3)
    assert objective.calls == 3
    with pytest.raises(UserError, match="needs each batch whole"):
        train(tmp_path / "b", {"objective": whole(7)}, micro_batch_size=2)
    with pytest.raises(RunFailed, match="cannot be split"):
        train(tmp_path / "c", {"objective": whole(3)})
