"""The commands under torchrun, `accelerate launch` and the shipped configurations, with gloo on loopback."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from accelerate.commands.config.config_args import load_config_from_file

import hf_bert_repro
from hf_bert_repro.locate import shipped
from hf_bert_repro.pretraining import held_out
from tests.support.commands import HEADS, VALIDATION_EXAMPLES, settings
from tests.support.processes import LOOPBACK, PATIENCE, command, free_port
from tests.support.training import assert_same_weights, private, read_log

CONFIGS = shipped("recipes/accelerate")
ACCELERATE = [sys.executable, "-m", "accelerate.commands.launch"]
ACCUMULATING = settings({"training.micro_batch_size": 2})


@pytest.fixture
def launch(tmp_path):
    """Start launchers side by side, wait for them, and return each one's (exit code, stdout, stderr)."""
    started = []

    def run(*command_lines, **variables):
        environment = {**os.environ, **LOOPBACK, "CUDA_VISIBLE_DEVICES": "", **variables}
        environment.pop("ACCELERATE_USE_CPU", None)  # the processes must find each other without it
        files = [(tmp_path / f"{n}.out", tmp_path / f"{n}.err") for n in range(len(command_lines))]
        for line, (out, err) in zip(command_lines, files, strict=True):
            with out.open("w") as stdout, err.open("w") as stderr:
                started.append(subprocess.Popen(list(map(str, line)), env=environment, stdout=stdout, stderr=stderr))
        codes = [process.wait(3 * PATIENCE) for process in started[-len(files) :]]
        return [(code, out.read_text(), err.read_text()) for code, (out, err) in zip(codes, files, strict=True)]

    yield run
    for process in started:
        if process.poll() is None:
            for member in [*psutil.Process(process.pid).children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    member.send_signal(signal.SIGKILL)


def assert_same_result(folder, alone):
    assert_same_weights(folder, alone, 1e-5)
    assert read_log(folder, "tokens") == read_log(alone, "tokens")
    assert dict(read_log(folder)) == pytest.approx(dict(read_log(alone)), rel=1e-4)
    scores = [json.loads((each / "metrics.json").read_text()) for each in (folder, alone)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)


def evaluation(arguments, model):
    """The `evaluate` command for what a training command made."""
    if arguments[0] == "pretrain":
        return ["evaluate", "pretrain", "--model", model, "--data", private(model) / "corpus"]
    return ["evaluate", arguments[1], "--model", model, "--data", arguments[arguments.index("--validation") + 1]]


def run_and_list_writes(folder, *command_lines):
    """Run commands, and return the paths under `folder` that this process created, opened for writing or renamed."""
    written = set()

    def watch(event, details):
        if event in ("os.mkdir", "os.rename") or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)):
            written.add(str(details[0]))

    sys.addaudithook(watch)
    for line in command_lines:
        command(*line)
    return {path for path in written if path.startswith(str(folder))}


@pytest.mark.parametrize(
    "head", [head if head in ("pretrain", "ner") else pytest.param(head, marks=pytest.mark.slow) for head in HEADS]
)
def test_two_processes_train_and_evaluate_as_one_does_and_only_one_writes(tmp_path, forks, succeed, commands, head):
    arguments, two, one = [*commands[head], "--steps", 8], tmp_path / "two", tmp_path / "one"
    lines = [*arguments, *ACCUMULATING, "--output", two], evaluation(arguments, two)
    main, other = forks.group(2, run_and_list_writes, two, *lines)
    succeed(*arguments, "--output", one)
    alone = json.loads(succeed(*evaluation(arguments, one)))

    assert str(two / "log.jsonl") in main.result()
    assert (other.result(), other.stdout, other.stderr) == (set(), "", "")
    assert_same_result(two, one)
    assert json.loads(main.stdout.splitlines()[-1]) == pytest.approx(alone, abs=1e-3)
    assert head == "pretrain" or alone["examples"] == VALIDATION_EXAMPLES


def evaluate_unseen(*line):
    """As on another machine, where the main process's temporary folder does not exist."""
    if os.environ["RANK"] != "0":
        held_out.is_store = lambda path: False
    command(*line)


def test_a_pretrained_model_is_evaluated_on_raw_text_by_machines_with_their_own_disks(
    tmp_path, forks, succeed, commands
):
    succeed(*commands["pretrain"], "--steps", 2, "--output", tmp_path)
    line = ["evaluate", "pretrain", "--model", tmp_path, "--data", commands["pretrain"][1]]
    main, other = forks.group(2, evaluate_unseen, *line)
    assert (main.wait(), other.wait()) == (0, 0), other.stderr
    assert json.loads(main.stdout) == pytest.approx(json.loads(succeed(*line)), abs=1e-5)


@pytest.mark.slow
def test_torchrun(tmp_path, launch, succeed, commands):
    arguments = [*commands["pretrain"], "--steps", 8]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2, "--master-port", free_port()]
    [(code, _, err)] = launch([*torchrun, "-m", "hf_bert_repro", *arguments, "--output", tmp_path / "two"])
    assert code == 0, err
    assert err.count("on 2 × ") == 1
    succeed(*arguments, "--output", tmp_path / "one")
    assert_same_result(tmp_path / "two", tmp_path / "one")


@pytest.mark.slow
@pytest.mark.parametrize("head", ["pretrain", "classify"])
def test_two_launchers_posing_as_two_machines(tmp_path, launch, succeed, commands, head):
    arguments = [*commands[head], "--steps", 8]
    launcher = [*ACCELERATE, "--config_file", CONFIGS / "multi-machine.yaml", "--num_processes", 2]
    launcher += ["--main_process_ip", "127.0.0.1", "--main_process_port", free_port()]
    program = ["-m", "hf_bert_repro", *arguments, *ACCUMULATING, "--output", tmp_path / "two"]
    results = launch(*([*launcher, "--machine_rank", rank, *program] for rank in (0, 1)))
    assert [code for code, _, _ in results] == [0, 0], results
    assert "on 2 × " in results[0][2]
    succeed(*arguments, "--output", tmp_path / "one")
    assert_same_result(tmp_path / "two", tmp_path / "one")


@pytest.mark.slow
def test_the_fsdp_recipe(tmp_path, launch, succeed, commands):
    arguments = [*commands["classify"], "--steps", 4]
    launcher = [*ACCELERATE, "--config_file", CONFIGS / "fsdp.yaml", "--main_process_port", free_port()]
    [(code, _, err)] = launch([*launcher, "-m", "hf_bert_repro", *arguments, "--output", tmp_path / "two"])
    assert code == 0, err
    assert "sharded" in err
    succeed(*arguments, "--output", tmp_path / "one")
    assert_same_result(tmp_path / "two", tmp_path / "one")


@pytest.mark.slow
def test_the_slurm_example_with_stand_ins_for_slurms_commands(tmp_path, launch, succeed, commands):
    model = tmp_path / "a model"
    succeed(*commands["classify"], "--steps", 2, "--output", model)
    scripts = {
        "scontrol": "printf '127.0.0.1\\nanother\\n'",
        "srun": '[ "$2" = --cpus-per-task=3 ] || exit 9; shift 2; SLURM_NODEID=1 "$@" & SLURM_NODEID=0 "$@" && wait $!',
    }
    for name, body in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
    slurm = {
        "SLURM_JOB_NODELIST": "two nodes",
        "SLURM_NNODES": "2",
        "SLURM_GPUS_ON_NODE": "1",
        "SLURM_CPUS_PER_TASK": "3",
    }
    line = evaluation(commands["classify"], model)
    [(code, out, err)] = launch(
        ["bash", CONFIGS / "slurm.sbatch", *line], PATH=path, MAIN_PORT=str(free_port()), **slurm
    )
    assert code == 0, err
    assert json.loads(out) == pytest.approx(json.loads(succeed(*line)), abs=1e-5)


@pytest.mark.slow
def test_accelerate_launch_with_cpu_says_that_it_started_one_process(tmp_path, launch, commands):
    program = ["-m", "hf_bert_repro", *commands["classify"], "--steps", 1, "--output", tmp_path / "run"]
    [(code, _, err)] = launch([*ACCELERATE, "--cpu", "--num_processes", 2, *program])
    assert code == 0, err
    assert "starts one process" in err


def test_accelerate_reads_every_shipped_configuration():
    configs = {path.stem: load_config_from_file(str(path)) for path in CONFIGS.glob("*.yaml")}
    assert {name: (each.distributed_type.value, each.num_machines) for name, each in configs.items()} == {
        "one-gpu": ("NO", 1),
        "multi-gpu": ("MULTI_GPU", 1),
        "fsdp": ("FSDP", 1),
        "multi-machine": ("MULTI_GPU", 2),
        "tpu": ("XLA", 1),
    }
    assert {each.mixed_precision for each in configs.values()} == {"no"}
    assert {each.gpu_ids for each in configs.values()} <= {None, "all"}, "others replace CUDA_VISIBLE_DEVICES"
    assert callable(getattr(hf_bert_repro, configs["tpu"].main_training_function))
