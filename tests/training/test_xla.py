"""The XLA path, on torch_xla's CPU backend or on a TPU. Run with `make test-xla`."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
import torch
import transformers

from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.locate import shipped
from tests.support.commands import HEADS, VARIANTS, settings
from tests.support.processes import commands_elsewhere
from tests.support.training import assert_identical, assert_same_weights, make_model, read_log, train

metrics = pytest.importorskip("torch_xla.debug.metrics")
pytestmark = pytest.mark.xla

RUNS = [*HEADS, *VARIANTS]
STEPS = 12
FP32 = ["--steps", str(STEPS), *settings({"training.precision": "fp32"})]


def compilations():
    return (metrics.metric_data("CompileTime") or [0])[0]


def fallbacks():
    return [name for name in metrics.counter_names() if name.startswith("aten::")]


@pytest.fixture(scope="module")
def eager(commands, tmp_path_factory):
    """Each command's result without XLA."""
    folder = tmp_path_factory.mktemp("eager")
    lines = [[*commands[head], *FP32, "--output", str(folder / head)] for head in RUNS]
    commands_elsewhere(lines, USE_TORCH_XLA="0")
    assert "XLA" not in json.loads((folder / "pretrain/run.json").read_text())["hardware"]
    return folder


def assert_same_losses(folder, expected):
    assert dict(read_log(folder)) == pytest.approx(dict(read_log(expected)), rel=1e-4)
    assert_same_weights(folder, expected, 1e-4)


@pytest.mark.parametrize("head", RUNS)
def test_each_head_equals_eager_compiles_once_and_resumes(tmp_path, cli, around_steps, commands, eager, head):
    compiled_in, pretrains = [], commands[head][0] == "pretrain"

    @contextmanager
    def watch(stepper, step):
        assert stepper.model.device.type == "xla"
        if pretrains:
            assert stepper.model.get_output_embeddings().weight is stepper.model.get_input_embeddings().weight
        before = compilations()
        yield
        compiled_in.extend([step] * (compilations() - before))
        if step == 3:
            signal.raise_signal(signal.SIGTERM)

    around_steps(watch)
    metrics.clear_counters()
    assert cli(*commands[head], *FP32, "--output", tmp_path)[0] == 75
    code, _, err = cli(*commands[head], *FP32, "--output", tmp_path)
    assert code == 0, err
    assert "Resuming after step 4" in err

    # Step 0 also makes the optimiser's state, step 4 follows the resume, and pre-training changes its length half-way.
    assert compiled_in == [0, 1, 4, *([STEPS // 2] if pretrains else [])]
    assert fallbacks() == []
    assert_same_losses(tmp_path, eager / head)
    scores = [json.loads((folder / "metrics.json").read_text()) for folder in (tmp_path, eager / head)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)
    saved = transformers.AutoModel.from_pretrained(tmp_path, trust_remote_code=head in VARIANTS)
    assert not saved.embeddings.word_embeddings.weight.isnan().any()


@pytest.mark.parametrize(
    "options",
    [{"micro_batch_size": 3}, {"optimizer": {"name": "muon"}}, {"optimizer": {"name": "lamb"}, "precision": "bf16"}],
    ids=["parts", "muon", "lamb-bf16"],
)
def test_with_dropout_resuming_is_exact_and_nothing_compiles_again(tmp_path, capsys, options):
    class Crash(Exception):
        pass

    def crash(call):
        if call == 4:
            raise Crash

    options = {"steps": 6, "save_every": 1, "eval_every": 2, "keep_best": True, **options}
    metrics.clear_counters()
    expected, _ = train(tmp_path / "whole", {"dropout": 0.1}, **options)
    with pytest.raises(Crash):
        train(tmp_path / "broken", {"dropout": 0.1, "before": crash}, **options)
    assert_identical(train(tmp_path / "broken", {"dropout": 0.1}, **options)[0], expected)
    assert "Resuming after step" in capsys.readouterr().err
    assert {weight.dtype for weight in expected.values()} == {torch.float32}

    before = compilations()
    train(tmp_path / "other", {"dropout": 0.1}, **{**options, "steps": 15, "seed": 1})
    assert (compilations(), fallbacks()) == (before, [])


def test_moving_a_model_there_and_back_keeps_it_tied():
    runtime, model = Runtime(), make_model()
    count = len(list(model.parameters()))
    for device in (runtime.device, torch.device("cpu")):
        runtime.place(model, device=device)
        assert [parameter.device.type for parameter in model.parameters()] == [device.type] * count


def test_accelerates_tpu_launcher_finds_main_and_its_bf16_flag_leaves_the_weights_whole(tmp_path, commands, eager):
    launcher = [
        sys.executable,
        "-m",
        "accelerate.commands.launch",
        "--config_file",
        shipped("recipes/accelerate/tpu.yaml"),
    ]
    program = ["-m", "hf_bert_repro", *commands["classify"], *FP32, "--output", tmp_path]
    subprocess.run([*launcher, *program], env={**os.environ, "XLA_USE_BF16": "1"}, check=True, timeout=600)
    assert_same_losses(tmp_path, eager / "classify")
