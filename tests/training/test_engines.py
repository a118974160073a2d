"""DDP and FSDP2 over gloo, against one process. The functions that are not tests run inside the processes."""

import os
from contextlib import suppress
from functools import partial

import pytest
import torch
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.errors import UserError
from hf_bert_repro.training.step import Stepper
from tests.support.commands import settings
from tests.support.processes import command
from tests.support.training import (
    Hungry,
    TwoTerms,
    assert_identical,
    assert_same_weights,
    at_call,
    gpu_is_full,
    make_model,
    read_log,
    train,
)
from tests.training.test_processes import MaskedTokensOnly, assert_close, rank

FSDP = {"ACCELERATE_USE_FSDP": "true", "FSDP_VERSION": "2", "FSDP_CPU_RAM_EFFICIENT_LOADING": "true"}
OPTIMIZERS = {
    "adamw": {"bias_correction": False, "train_embeddings": False, "lr": 1e-3},
    "muon": {"name": "muon"},
    "lamb": {"name": "lamb"},
}


class Crash(Exception):
    pass


class HeadOutside(MaskedTokensOnly):
    """Leaves the pooler unused, and calls a layer after the model has returned, as learning from a teacher does."""

    def losses(self, model, batch):
        return {"mlm": super().losses(model, batch)["mlm"] + model.extra(batch["rows"][:, None] / 9).square().sum()}


def train_variously(folder):
    results = {
        name: train(folder / name, steps=3, eval_every=2, keep_best=True, micro_batch_size=1, optimizer=optimizer)
        for name, optimizer in OPTIMIZERS.items()
    }
    torch.manual_seed(rank())
    model = make_model()
    model.extra = torch.nn.Linear(1, 2)
    job = {"model": model, "objective": HeadOutside(), "evaluate": None}
    results["awkward"] = train(folder / "awkward", job, steps=3, batch_size=2)
    results["full"] = train(folder / "full", {"objective": Hungry(1 if rank() else 99, gpu_is_full)}, steps=2)
    return results


def train_broken_and_whole(folder):
    step, options = Stepper.step, {"steps": 4, "save_every": 2, "optimizer": {"name": "muon"}}
    held = []

    def crashing(stepper, stage, progress, rate):
        if progress.step == 2:
            weight = stepper.model.bert.encoder.layer[0].intermediate.dense.weight
            tensors = weight, stepper.optimizer.state[weight]["exp_avg"]
            held.extend(len(each.to_local() if hasattr(each, "to_local") else each) for each in tensors)
            raise Crash
        return step(stepper, stage, progress, rate)

    Stepper.step = crashing
    for name, dropout in (("broken", 0.1), ("left", 0.0)):
        with suppress(Crash):
            train(folder / name, {"dropout": dropout}, **options)
    Stepper.step = step
    assert_identical(*(train(folder / name, {"dropout": 0.1}, **options)[0] for name in ("broken", "whole")))
    return held[:2]


def under(variables, folder):
    os.environ.update(variables)
    return train_variously(folder), train_broken_and_whole(folder)


@pytest.mark.parametrize(("variables", "rows"), [({}, [32, 32, 32]), (FSDP, [11, 11, 10])], ids=["ddp", "fsdp"])
def test_each_engine_equals_one_process_and_resumes_exactly(tmp_path, forks, variables, rows):
    children = forks.group(3, under, variables, tmp_path / "many")
    expected = train_variously(tmp_path / "one")
    for child, own in zip(children, rows, strict=True):
        results, held = child.result()
        assert held == [own, own]
        for name, (weights, metrics) in expected.items():
            assert_close(results[name][0], weights)
            assert results[name][1] == pytest.approx(metrics, rel=1e-5)
    assert [child.stderr for child in children[1:]] == ["", ""]
    options = {"steps": 4, "save_every": 2, "optimizer": {"name": "muon"}}
    assert_close(train(tmp_path / "many/left", **options)[0], train(tmp_path / "alone", **options)[0])


def run_commands(folder, commands, variables):
    os.environ.update(variables)
    corpus, model = commands["pretrain"][1], commands["classify"][3]
    files = commands["classify"][4:8]
    student = settings({"model.hidden_size": 16, "model.num_hidden_layers": 1, "model.num_attention_heads": 2})
    lines = {
        "taught": ["pretrain", corpus, "--teacher", model, "--recipe", "tiny", "--max-length", 16, *student],
        "swag": commands["swag"],
        "classify": commands["classify"],
        "distill": ["distill", "--teacher", folder / "classify", "--student", model, "--unlabelled", corpus, *files],
    }
    for name, line in lines.items():
        length = ["--set", "training.steps=3", "--set", "training.batch_size=5"]
        command(*line, *length, "--output", folder / name)
    return list(lines)


@pytest.mark.parametrize("variables", [pytest.param({}, marks=pytest.mark.slow), FSDP], ids=["ddp", "fsdp"])
def test_the_commands_give_one_processs_models(tmp_path, forks, commands, variables):
    children = forks.group(2, run_commands, tmp_path / "two", commands, variables)
    names = run_commands(tmp_path / "one", commands, {})
    assert [child.result() for child in children] == [names, names]
    for name in names:
        assert_same_weights(tmp_path / "two" / name, tmp_path / "one" / name, 1e-4)


def overflow_and_compile(folder, variables):
    os.environ.update(variables)
    torch.compile = partial(torch.compile, backend="eager")
    for name in OPTIMIZERS:
        job = {"before": at_call(3, lambda: 1e9 if rank() else 1)}
        train(folder / name, job, steps=4, precision="fp16", log_every=1, optimizer={"name": name})
    return train(folder / "compiled", steps=2, compile=True)[0]


@pytest.mark.slow
@pytest.mark.parametrize("variables", [{}, FSDP], ids=["ddp", "fsdp"])
def test_one_processs_fp16_overflow_is_skipped_by_all_and_compiling_changes_nothing(tmp_path, forks, variables):
    for child in forks.group(2, overflow_and_compile, tmp_path, variables):
        assert_close(child.result(), train(tmp_path / f"one-{child.pid}", steps=2)[0])
    for name in OPTIMIZERS:
        norms = [norm for _, norm in read_log(tmp_path / name, "train/grad_norm")]
        assert 0 in norms[1:3]
        assert 0.1 < norms[3] < 10


def watch_exchanges(folder):
    events, replicate = [], Runtime.replicate

    def exchange(group, bucket):
        events.append("exchange")
        return allreduce_hook(group, bucket)

    def watched(runtime, module):
        module.model.bert.embeddings.LayerNorm.weight.register_hook(lambda _: events.append("embeddings"))
        wrapped = replicate(runtime, module)
        wrapped.register_comm_hook(None, exchange)
        return wrapped

    Runtime.replicate = watched
    objective = TwoTerms(at_call(1, events.clear))
    job = {"model": make_model(intermediate_size=20_000), "objective": objective, "evaluate": None}
    train(folder, job, steps=1, batch_size=6, micro_batch_size=1)
    Runtime.replicate = replicate

    fails_early = TwoTerms(at_call(2, gpu_is_full) if rank() else None)  # in the forward pass of the last micro-batch
    return events, train(folder.with_name("early"), {"objective": fails_early}, steps=2, micro_batch_size=2)[0]


def test_ddp_exchanges_once_a_step_before_the_backward_pass_ends_and_survives_a_failed_forward_pass(tmp_path, forks):
    children = forks.group(2, watch_exchanges, tmp_path / "run")
    expected = train(tmp_path / "one", steps=2)[0]
    for events, weights in (child.result() for child in children):
        assert events == ["embeddings", "embeddings", "exchange", "embeddings", "exchange"]
        assert_close(weights, expected)


@pytest.mark.parametrize(
    ("variables", "name"),
    [
        ({"ACCELERATE_USE_DEEPSPEED": "true"}, "DeepSpeed"),
        ({"ACCELERATE_USE_MEGATRON_LM": "true"}, "Megatron-LM"),
        ({"ACCELERATE_USE_FSDP": "true"}, "FSDP1"),
        (FSDP | {"FSDP_OFFLOAD_PARAMS": "true"}, "offloading"),
    ],
)
def test_other_engines_are_refused_by_name(monkeypatch, variables, name):
    for variable in variables.items():
        monkeypatch.setenv(*variable)
    with pytest.raises(UserError, match=f"{name}.* is not supported"):
        Runtime()
