"""What the CPU can show of the GPU path: `torch.compile`, bf16, and a step that never asks for a tensor's value."""

from contextlib import contextmanager
from functools import partial

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.training.plan import Plan, Progress
from hf_bert_repro.training.step import Stepper
from tests.support.commands import HEADS, settings
from tests.support.training import make_job, make_recipe, read_log

COMPILED = settings({"training.compile": True})


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    yield
    torch.compiler.reset()


@pytest.mark.parametrize(
    "head", [head if head == "pretrain" else pytest.param(head, marks=pytest.mark.slow) for head in HEADS]
)
def test_one_whole_graph_for_each_length_and_the_eager_losses(tmp_path, monkeypatch, succeed, commands, head):
    counter = CompileCounterWithBackend("eager")
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=counter, fullgraph=True))
    succeed(*commands[head], "--steps", 16, "--output", tmp_path / "eager")
    succeed(*commands[head], "--steps", 16, *COMPILED, "--output", tmp_path / "compiled")
    assert counter.frame_count == (2 if head == "pretrain" else 1)
    assert dict(read_log(tmp_path / "compiled")) == pytest.approx(dict(read_log(tmp_path / "eager")), rel=1e-4)


@pytest.mark.slow
def test_the_default_compiler_gives_the_eager_losses(tmp_path, succeed, commands):
    arguments = [*commands["pretrain"], "--steps", 6, "--max-length", 16, *settings({"training.phases": []})]
    arguments += settings({"model.num_hidden_layers": 1})
    succeed(*arguments, "--output", tmp_path / "eager")
    succeed(*arguments, *COMPILED, "--output", tmp_path / "compiled")
    assert dict(read_log(tmp_path / "compiled")) == pytest.approx(dict(read_log(tmp_path / "eager")), rel=1e-4)


@pytest.mark.parametrize(
    "head", [head if head == "pretrain" else pytest.param(head, marks=pytest.mark.slow) for head in HEADS]
)
def test_bf16_stays_close_to_fp32(tmp_path, succeed, commands, head):
    for precision in ("fp32", "bf16"):
        succeed(
            *commands[head],
            "--steps",
            4,
            *settings({"training.precision": precision}),
            "--output",
            tmp_path / precision,
        )
    low, full = dict(read_log(tmp_path / "bf16")), dict(read_log(tmp_path / "fp32"))
    assert low != full
    assert low == pytest.approx(full, rel=0.02)


def test_a_ninth_shape_is_still_compiled(monkeypatch):
    runtime = Runtime()
    runtime.set_compile(True)
    counter = CompileCounterWithBackend("eager")
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=counter))
    with torch._dynamo.config.patch(recompile_limit=8):
        for rows in range(1, 11):
            runtime.compiled(torch.nn.Linear(2, 2))(torch.ones(rows, 2))
    assert counter.frame_count == 10


@contextmanager
def stepper_without_values(recipe):
    """Meta tensors have shapes and no values, so any attempt to read one, which would stall a GPU, raises."""
    runtime, job = Runtime(), make_job()
    runtime.device = torch.device("meta")
    stepper = Stepper(job.model, job.objective, recipe, runtime)
    yield stepper, Plan(recipe, job.examples).stages[0]
    stepper.close()


def test_a_step_reads_nothing_back_from_the_device():
    recipe = make_recipe(micro_batch_size=3, optimizer={"name": "lamb"})  # fused AdamW refuses the meta device
    with stepper_without_values(recipe) as (stepper, stage):
        results = [stepper.step(stage, Progress(step=step, position=7 * step), 1e-3) for step in range(2)]
    assert [(result.values.device.type, result.values.shape) for result in results] == [("meta", (3,))] * 2
