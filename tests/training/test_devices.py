"""`--device`, and what stand-ins can show of other devices. test_xla_commands.py runs the commands on a real one."""

from inspect import signature

import pytest
import torch
from typer.main import get_command

import hf_bert_repro
from hf_bert_repro import UserError
from hf_bert_repro.cli.options import app
from hf_bert_repro.devices import runtime as runtime_module
from hf_bert_repro.devices.choice import chosen_device, using_device
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.training.loop import Job
from tests.support.training import Rows, TwoTerms, make_model, make_recipe

RUN_NO_MODEL = {"inspect", "prepare", "convert", "publish"}


@pytest.fixture
def two_gpus(monkeypatch):
    """Stand in for two V100s, and return the list of devices that are made current."""
    made_current = []
    answers = {"is_available": True, "device_count": 2, "is_bf16_supported": False, "get_device_name": "Tesla V100"}
    answers |= {"get_device_capability": (7, 0), "get_arch_list": ["sm_70", "sm_90a", "compute_120"]}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    monkeypatch.setattr(torch.cuda, "set_device", made_current.append)
    monkeypatch.setattr(torch, "set_float32_matmul_precision", lambda _: None)
    monkeypatch.setattr(runtime_module, "forbid_spilling", lambda _: None)
    monkeypatch.setattr(runtime_module, "can_compile_for_gpu", lambda: True)
    return made_current


def runtime_on(device):
    with using_device(device):
        return Runtime()


@pytest.mark.parametrize("name", sorted(get_command(app).commands.keys() - RUN_NO_MODEL))
def test_every_command_that_runs_a_model_takes_a_device(name):
    assert "--device" in [flag for each in get_command(app).commands[name].params for flag in each.opts]
    function = getattr(hf_bert_repro, name)
    assert signature(function).parameters["device"].default is None
    with pytest.raises(UserError, match="--device takes auto, cpu, cuda"):
        function(device="gpu")


def test_a_choice_lasts_for_its_call_and_reaches_inner_calls():
    with using_device(torch.device("cuda", 1)), using_device(None):
        assert chosen_device() == "cuda:1"
    assert chosen_device() == "auto"


def test_one_process_can_use_any_of_its_devices(two_gpus):
    found = [runtime_on(name) for name in ("cuda:1", "CPU", "cuda")]
    assert [f"{each.device} {each.precision}" for each in found] == ["cuda:1 fp16", "cpu fp32", "cuda:0 fp16"]
    assert two_gpus == [torch.device("cuda:1"), torch.device("cuda:0")]
    assert [each.rows_at_once(128, 1024) for each in found] == [128, 8, 128]


def test_a_device_that_cannot_be_used_is_refused_with_the_remedy(two_gpus, monkeypatch):
    with pytest.raises(UserError, match="numbered from 0 to 1"):
        runtime_on("cuda:2")
    with monkeypatch.context() as launcher:
        launcher.setenv("WORLD_SIZE", "2")
        with pytest.raises(UserError, match="Leave the number out"):
            runtime_on("cuda:1")
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_100", "sm_75"])
    with pytest.raises(UserError, match=r"no kernels for Tesla V100.*7\.5.*7\.0.*--device cpu"):
        runtime_on("cuda")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(UserError, match=r"finds no CUDA device.*--device cpu"):
        runtime_on("cuda")


class FullRows(Rows):
    def batch(self, rows, epochs, *, fixed_shape):
        batch = super().batch(rows, epochs, fixed_shape=fixed_shape)
        return batch | {"token_count": batch["input_ids"].numel()}


@pytest.mark.parametrize(
    ("rows", "settings", "compiles"),
    [
        (FullRows, {"steps": 100_000}, True),
        (FullRows, {"time_budget": "2h"}, True),
        (FullRows, {"steps": 2000}, False),
        (FullRows, {"time_budget": "5m"}, False),
        (FullRows, {"steps": 100_000, "time_limit": "40s"}, False),
        (Rows, {"steps": 100_000}, False),
        (Rows, {"steps": 10, "compile": True}, True),
    ],
)
def test_a_gpu_compiles_by_default_only_a_long_run_of_full_rows(two_gpus, rows, settings, compiles):
    runtime = runtime_on("cuda")
    Job(make_model(), TwoTerms(), lambda length: rows(23, length)).plan(make_recipe(**settings), runtime)
    assert runtime.compile == runtime.fixed_shape == compiles


@pytest.mark.parametrize(("held", "emptied"), [(30, 0), (60, 1)])
def test_the_cache_of_mps_is_emptied_once_it_is_large(monkeypatch, held, emptied):
    runtime, calls = runtime_on("cpu"), []
    runtime.device = torch.device("mps")
    sizes = {"driver_allocated_memory": held, "current_allocated_memory": 20, "recommended_max_memory": 100}
    for name, size in sizes.items():
        monkeypatch.setattr(torch.mps, name, lambda size=size: size)
    monkeypatch.setattr(torch.mps, "empty_cache", lambda: calls.append(None))
    runtime.end_graph()
    assert len(calls) == emptied
