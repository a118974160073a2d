"""Resuming, in this process. test_faults.py does the same to real ones."""

import json
import math
import pickle
import shutil
import signal
import time

import pytest
import torch
import transformers

from hf_bert_repro.errors import RunFailed, RunInterrupted, UserError
from tests.support.models import make_tokenizer
from tests.support.training import (
    TWO_PHASES,
    Rows,
    TwoTerms,
    assert_identical,
    at_call,
    make_model,
    read_log,
    saved_steps,
    saved_weights,
    train,
)


class Crash(Exception):
    pass


def crash():
    raise Crash


def crashed(folder, call, job=None, **settings):
    with pytest.raises(Crash):
        train(folder, {**(job or {}), "before": at_call(call, crash)}, **settings)
    return folder


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"optimizer": {"name": "lamb"}},
        {"optimizer": {"name": "muon", "pooler_share": 0.1}},
        {"optimizer": {"bias_correction": False}},
        {"precision": "fp16"},
        {"keep_best": True, "optimizer": {"lr": 0.5}},
    ],
)
def test_resuming_after_every_step_changes_nothing(tmp_path, more):
    settings = {"phases": TWO_PHASES, "steps": 8, "save_every": 1, "eval_every": 2, **more}
    expected, expected_metrics = train(tmp_path / "whole", {"dropout": 0.1}, **settings)
    for step in range(1, 8):
        crashed(tmp_path / "broken", 2, {"dropout": 0.1}, **settings)
        assert saved_steps(tmp_path / "broken")[-1] == step
    weights, metrics = train(tmp_path / "broken", {"dropout": 0.1}, **settings)
    assert_identical(weights, expected)
    assert metrics == expected_metrics
    for key in ("train/loss", "eval/mlm_loss", "tokens"):
        assert read_log(tmp_path / "broken", key) == read_log(tmp_path / "whole", key)


def test_steps_after_the_checkpoint_are_not_logged_twice(tmp_path):
    crashed(tmp_path, 8, save_every=5, log_every=1)
    seen = []
    train(tmp_path, {"seen": seen}, save_every=5, log_every=1)
    assert len(seen) == (12 - 5) * 7
    assert [step for step, _ in read_log(tmp_path)] == list(range(1, 13))
    assert saved_steps(tmp_path) == [10, 12]


def test_resuming_at_step_a_million_is_a_seek(tmp_path):
    settings = {"steps": 2_000_000, "save_every": 10}
    early = crashed(tmp_path / "early", 11, **settings)
    late = shutil.copytree(early, tmp_path / "late")
    state_file = (late / "checkpoints/step-10").rename(late / "checkpoints/step-1000000") / "state.json"
    state = json.loads(state_file.read_text())
    state["progress"].update(step=1_000_000, position=7_000_000)
    state_file.write_text(json.dumps(state))

    seen, seconds = {early: [], late: []}, {}
    for folder in (early, late):
        began = time.process_time()
        crashed(folder, 2, {"seen": seen[folder]}, **settings)
        seconds[folder] = time.process_time() - began
    assert len(seen[early]) == len(seen[late]) == 14
    assert seen[late][0][0] == 7_000_000 // 23
    assert seconds[late] < seconds[early] + 0.5


def test_a_time_budget_counts_the_time_before_the_resume(tmp_path, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("hf_bert_repro.clock.now", lambda: clock[0])

    def take_a_second(call):
        clock[0] += 1
        if clock[0] == 8:
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(RunInterrupted):
        train(tmp_path, {"before": take_a_second}, time_budget=12)
    clock[0] += 3600
    train(tmp_path, {"before": take_a_second}, time_budget=12)
    assert saved_steps(tmp_path) == [8, 12]


@pytest.mark.parametrize("evaluation", [1, 3])
def test_a_signal_cuts_an_evaluation_short_and_the_resumed_run_repeats_it(tmp_path, evaluation):
    model, batches = make_model(), []

    class Interrupting(TwoTerms):
        def outputs(self, model, batch):
            batches.append(batch)
            if len(batches) == 5 * (evaluation - 1) + 2:
                signal.raise_signal(signal.SIGINT)
            return super().outputs(model, batch)

    def evaluate(runtime):
        return {"rows": float(len(runtime.collect(model, Interrupting(), Rows(5), batch_size=1)["row"]))}

    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(RunInterrupted, match=f"after step {4 * evaluation}, which is saved"):
        train(tmp_path, {"model": model, "evaluate": evaluate}, eval_every=4)
    assert len(batches) % 5 == 2
    assert signal.getsignal(signal.SIGINT) is handler
    seen = []
    train(tmp_path, {"model": model, "evaluate": evaluate, "seen": seen}, eval_every=4)
    assert len(seen) == (12 - 4 * evaluation) * 7
    assert read_log(tmp_path, "eval/rows") == [(4, 5), (8, 5), (12, 5)]


def test_a_second_ctrl_c_does_not_wait(tmp_path, monkeypatch):
    def insist():
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)  # the launcher's echo of the first
        later = time.monotonic() + 2
        monkeypatch.setattr(time, "monotonic", lambda: later)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        raise Crash

    with pytest.raises(Crash):
        train(tmp_path, {"before": at_call(1, insist)})


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-9])


def zero_the_end(path):
    path.write_bytes(path.read_bytes()[:-400] + bytes(400))


@pytest.mark.parametrize("name", ["model.safetensors", "optimizer.safetensors", "state.json"])
@pytest.mark.parametrize("damage", [cut_short, zero_the_end, lambda path: path.unlink()])
def test_a_damaged_checkpoint_costs_only_the_steps_since_the_one_before(tmp_path, capsys, name, damage):
    expected, _ = train(tmp_path, steps=5, save_every=3)
    damage(tmp_path / "checkpoints/step-5" / name)
    seen = []
    assert_identical(train(tmp_path, {"seen": seen}, steps=5, save_every=3)[0], expected)
    assert len(seen) == 2 * 7
    assert f"step-5 is damaged ({name} is" in capsys.readouterr().err


def test_with_every_checkpoint_damaged_the_run_starts_again(tmp_path, capsys):
    expected, _ = train(tmp_path, steps=2)
    cut_short(tmp_path / "checkpoints/step-2/model.safetensors")
    assert_identical(train(tmp_path, steps=2)[0], expected)
    assert "Going back to the first step" in capsys.readouterr().err


@pytest.mark.parametrize("file", ["step-2/state.json", "bert-repro.json"])
def test_a_newer_format_is_refused_and_left_alone(tmp_path, file):
    train(tmp_path, steps=2)
    (tmp_path / "checkpoints" / file).write_text('{"version": 3}')
    with pytest.raises(UserError, match="newer release"):
        train(tmp_path, steps=2)
    assert saved_steps(tmp_path) == [2]


def test_checkpoints_hold_and_load_no_pickle(tmp_path, monkeypatch):
    crashed(tmp_path, 4, save_every=3, eval_every=1, keep_best=True)
    assert {path.suffix for path in (tmp_path / "checkpoints/step-3").iterdir()} == {".json", ".safetensors"}
    for module, name in [(pickle, "load"), (pickle, "loads"), (pickle, "Unpickler"), (torch, "load")]:
        monkeypatch.setattr(module, name, None)
    seen = []
    train(tmp_path, {"seen": seen}, save_every=3, eval_every=1, keep_best=True)
    assert len(seen) == 9 * 7


def test_a_checkpoint_is_a_model_folder(tmp_path):
    weights, _ = train(tmp_path, {"tokenizer": make_tokenizer()}, steps=1)
    folder = tmp_path / "checkpoints/step-1"
    stock, report = transformers.AutoModelForPreTraining.from_pretrained(folder, output_loading_info=True)
    assert not report["missing_keys"]
    assert_identical(dict(stock.named_parameters()), weights)
    assert transformers.AutoTokenizer.from_pretrained(folder).tokenize("ab") == ["a", "##b"]


@pytest.mark.parametrize("factor", [math.nan, math.inf, 1e38])
def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path, factor):
    with pytest.raises(RunFailed, match=r"not finite at step 6.*step-4, is kept") as failure:
        train(tmp_path, {"before": at_call(6, lambda: factor)}, save_every=2, keep_checkpoints=1, log_every=1)
    assert failure.value.exit_code == 1
    assert saved_steps(tmp_path) == [4]
    assert all(value.isfinite().all() for value in saved_weights(tmp_path / "checkpoints/step-4").values())
    assert [step for step, _ in read_log(tmp_path)] == [1, 2, 3, 4, 5]


def test_non_finite_weights_or_held_out_loss_never_pass_for_a_result(tmp_path):
    model = make_model()
    spoil = at_call(4, lambda: model.bert.embeddings.position_embeddings.weight.data[-1].fill_(math.inf).sum().isnan())
    with pytest.raises(RunFailed, match="weights is not finite at step 4"):
        train(tmp_path / "a", {"model": model, "before": spoil}, save_every=2)
    assert saved_steps(tmp_path / "a") == [2]
    with pytest.raises(RunFailed, match="held-out loss is not finite"):
        train(tmp_path / "b", {"evaluate": lambda runtime: {"mlm_loss": math.nan}}, steps=1)
