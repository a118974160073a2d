"""What only a CUDA device can show. Run with `make test-gpu`."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
import torch
from torch._dynamo.utils import counters
from torch.nn.attention import SDPBackend, sdpa_kernel

from hf_bert_repro.devices.runtime import Runtime
from tests.support.commands import HEADS, settings
from tests.support.processes import commands_elsewhere, free_port
from tests.support.training import read_log, saved_steps

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]

STEPS = ["--steps", "8"]
ADAMW = settings({"optimizer.name": "adamw"})  # on a GPU, Muon works in bf16 at any precision
FP32 = [*ADAMW, *settings({"training.precision": "fp32"})]


@pytest.fixture(scope="module")
def on_cpu(commands, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cpu")
    lines = [[*commands[head], *STEPS, *ADAMW, "--output", str(folder / head)] for head in HEADS]
    commands_elsewhere(lines, CUDA_VISIBLE_DEVICES="")
    return folder


def assert_same_losses(folder, expected, tolerance):
    assert dict(read_log(folder)) == pytest.approx(dict(read_log(expected)), rel=tolerance)


def test_precision_and_tf32_are_chosen_for_the_card():
    Runtime(precision="fp32")
    assert torch.get_float32_matmul_precision() == "highest"
    runtime = Runtime()
    assert runtime.precision == ("bf16" if torch.cuda.get_device_capability()[0] >= 8 else "fp16")
    assert torch.get_float32_matmul_precision() == "high"
    assert runtime.pin({"input_ids": torch.zeros(2)})["input_ids"].is_pinned()


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("auto", 0.03), ("fp16", 0.1)])
@pytest.mark.parametrize("head", HEADS)
def test_each_head_equals_the_cpu(tmp_path, succeed, commands, on_cpu, head, precision, tolerance):
    succeed(*commands[head], *STEPS, *ADAMW, *settings({"training.precision": precision}), "--output", tmp_path)
    assert_same_losses(tmp_path, on_cpu / head, tolerance)


def test_muon_stays_close_to_the_cpu(tmp_path, succeed, commands):
    arguments = [*commands["pretrain"], *STEPS, *settings({"optimizer.name": "muon"}), "--output"]
    commands_elsewhere([[*arguments, str(tmp_path / "cpu")]], CUDA_VISIBLE_DEVICES="")
    succeed(*arguments, tmp_path / "gpu")
    assert_same_losses(tmp_path / "gpu", tmp_path / "cpu", 0.03)


@pytest.mark.parametrize("precision", ["auto", "fp16"])
@pytest.mark.parametrize("head", HEADS)
def test_a_step_is_fused_and_never_waits(tmp_path, succeed, around_steps, commands_with_dropout, head, precision):
    fused = []

    @contextmanager
    def strictly(stepper, step):
        fused.append(stepper.optimizer.defaults["fused"])
        torch.cuda.set_sync_debug_mode("error" if step else "default")  # the first step sets up the loss scale
        try:
            with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION]):
                yield
        finally:
            torch.cuda.set_sync_debug_mode("default")

    around_steps(strictly)
    options = settings({"training.precision": precision, "training.micro_batch_size": 4})
    options += ADAMW if precision == "fp16" else []  # Muon and LAMB must ask the device whether fp16 overflowed
    succeed(*commands_with_dropout[head], *STEPS, *options, "--output", tmp_path)
    assert fused == [True] * 8


def test_compiled_training_has_one_graph_for_each_length(tmp_path, succeed, commands, on_cpu):
    torch.compiler.reset()
    counters.clear()
    succeed(*commands["pretrain"], *STEPS, *FP32, *settings({"training.compile": True}), "--output", tmp_path)
    assert (counters["stats"]["unique_graphs"], dict(counters["graph_break"])) == (2, {})
    assert_same_losses(tmp_path, on_cpu / "pretrain", 1e-3)


def test_resuming_with_dropout_follows_the_unbroken_run(tmp_path, cli, succeed, around_steps, commands_with_dropout):
    @contextmanager
    def interrupting(stepper, step):
        yield
        if step == 2:
            signal.raise_signal(signal.SIGTERM)

    arguments = [*commands_with_dropout["pretrain"], *STEPS, *FP32]
    succeed(*arguments, "--output", tmp_path / "whole")
    around_steps(interrupting)
    assert (cli(*arguments, "--output", tmp_path / "broken")[0], saved_steps(tmp_path / "broken")) == (75, [3])
    code, _, err = cli(*arguments, "--output", tmp_path / "broken")
    assert code == 0, err
    assert "Resuming after step 3" in err
    assert_same_losses(tmp_path / "broken", tmp_path / "whole", 1e-5)


def test_a_batch_that_does_not_fit_is_split(tmp_path, cli, succeed, commands):
    sizes = settings({"model.hidden_size": 256, "model.intermediate_size": 16384})
    arguments = [*commands["pretrain"], *FP32, *sizes, "--steps", 2, "--batch-size", 256]
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    succeed(*arguments, "--output", tmp_path / "roomy")
    limit = 0.8 * torch.cuda.max_memory_allocated() / torch.cuda.mem_get_info()[1]
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(limit)
    try:
        code, _, err = cli(*arguments, "--output", tmp_path / "tight")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert code == 0, err
    assert "Out of memory" in err
    assert_same_losses(tmp_path / "tight", tmp_path / "roomy", 1e-3)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
def test_two_gpus_equal_the_cpu(tmp_path, commands, on_cpu):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={free_port()}"]
    program = ["-m", "hf_bert_repro", *commands["pretrain"], *STEPS, *FP32, "--output", tmp_path]
    subprocess.run([*torchrun, *program], check=True, timeout=600)
    assert_same_losses(tmp_path, on_cpu / "pretrain", 1e-4)
