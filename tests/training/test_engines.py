"""DDP and FSDP2 over gloo, against one process. The functions that are not tests run inside the processes."""

import os
from contextlib import suppress

import pytest
import torch
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

from hf_bert_repro.errors import UserError
from hf_bert_repro.training.runtime import Runtime
from hf_bert_repro.training.step import Stepper
from tests.support.training import Hungry, TwoTerms, assert_identical, at_call, gpu_is_full, make_model, train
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
