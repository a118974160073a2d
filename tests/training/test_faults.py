"""Real commands in real processes, with dropout on, and everything that can go wrong with them."""

import os
import random
import re
import resource
import shutil
import signal
import time
from collections import Counter
from itertools import count
from unittest.mock import patch

import pytest

from hf_bert_repro.corpus import shards
from hf_bert_repro.runs.output import ModelOutput
from hf_bert_repro.training.step import Stepper
from tests.support.commands import settings
from tests.support.models import make_tokenizer
from tests.support.processes import command
from tests.support.training import assert_identical, read_log, saved_steps, saved_weights

STEPS = 24


@pytest.fixture(scope="module", params=["pretrain", pytest.param("classify", marks=pytest.mark.slow)])
def arguments(request, commands_with_dropout):
    return [*commands_with_dropout[request.param], "--steps", STEPS, "--save-every", 2]


@pytest.fixture(scope="module")
def unbroken(arguments, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    command(*arguments, "--output", folder)
    return folder


def assert_same_run(folder, unbroken):
    assert_identical(saved_weights(folder), saved_weights(unbroken))
    assert read_log(folder) == read_log(unbroken)
    assert (folder / "metrics.json").read_text() == (unbroken / "metrics.json").read_text()
    assert sorted(os.listdir(folder)) == sorted(os.listdir(unbroken))  # noqa: PTH208


def command_with(fault, step, *arguments):
    """Run a command, and call `fault` just before step number `step`."""
    take_step = Stepper.step

    def faulty(stepper, stage, progress, rate):
        if progress.step + 1 == step:
            fault()
        return take_step(stepper, stage, progress, rate)

    Stepper.step = faulty
    command(*arguments)


def pause():
    print("paused", flush=True)
    signal.pause()


def fill_the_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))  # the log fits, and a checkpoint does not


def paused_at(forks, step, *arguments):
    child = forks.one(command_with, pause, step, *arguments)
    assert child.wait_until(lambda: "paused" in child.stdout), child.stderr
    time.sleep(0.05)
    return child


def test_stopping_signals_save_and_the_resumed_run_is_bit_identical(tmp_path, forks, arguments, unbroken):
    # Both are mid-epoch. In pre-training, the second process crosses from one phase to the next.
    for number, step in [(signal.SIGTERM, 5), (signal.SIGHUP, 9), (signal.SIGINT, 17)]:
        child = paused_at(forks, step, *arguments, "--output", tmp_path)
        child.send(number)
        assert child.wait() == 75
        assert f"Stopped after step {step}, which is saved. The run is unfinished" in child.stderr
        assert saved_steps(tmp_path)[-1] == step
        assert not (tmp_path / "model.safetensors").exists()
    resumed = forks.one(command, *arguments, "--output", tmp_path)
    resumed.result()
    assert "Resuming after step 17" in resumed.stderr
    assert_same_run(tmp_path, unbroken)


def test_a_log_that_was_cut_mid_line_is_whole_after_a_resume(tmp_path, forks, arguments, unbroken):
    child = paused_at(forks, STEPS - 2, *arguments, "--output", tmp_path)
    child.send(signal.SIGTERM)
    assert child.wait() == 75
    lines = len(read_log(tmp_path))
    os.truncate(log := tmp_path / "log.jsonl", log.stat().st_size - 10)
    command(*arguments, "--output", tmp_path)
    expected = read_log(unbroken)
    assert read_log(tmp_path) == expected[: lines - 1] + expected[lines:]


@pytest.fixture(scope="module")
def all_but_written(arguments, tmp_path_factory):
    """The folder of a run that was stopped after its last step, before it wrote its model."""
    folder = tmp_path_factory.mktemp("trained")
    with patch.object(ModelOutput, "complete", side_effect=LookupError), pytest.raises(LookupError):
        command(*arguments, "--output", folder)
    return folder


def test_a_checkpoint_can_be_tried_as_a_model(succeed, unbroken, all_but_written):
    answers = [
        succeed("predict", "--model", each, "The [MASK] runs.")
        for each in (unbroken, all_but_written / f"checkpoints/step-{STEPS}")
    ]
    finished, checkpoint = (re.sub(r', "scope_score".*', "", each) for each in answers)  # a scope is fitted at the end
    assert finished == checkpoint != ""


def test_two_runs_cannot_share_a_folder(tmp_path, forks, cli, arguments):
    first = paused_at(forks, 3, *arguments, "--output", tmp_path)
    code, _, err = cli(*arguments, "--output", tmp_path)
    assert code == 2
    assert "Another run is using" in err
    first.send(signal.SIGTERM)
    assert (first.wait(), saved_steps(tmp_path)) == (75, [2, 3])


def test_a_full_disk_and_then_a_truncated_checkpoint_cost_only_their_steps(tmp_path, forks, arguments, unbroken):
    full = forks.one(command_with, fill_the_disk, 9, *arguments, "--output", tmp_path)
    assert full.wait() == 1
    assert "Could not write" in full.stderr
    assert "Traceback" not in full.stderr
    assert sorted(path.name for path in (tmp_path / "checkpoints").iterdir() if path.is_dir()) == ["step-6", "step-8"]

    os.truncate(tmp_path / "checkpoints/step-8/optimizer.safetensors", 1000)
    resumed = forks.one(command, *arguments, "--output", tmp_path)
    resumed.result()
    assert "step-8 is damaged (optimizer.safetensors is cut short" in resumed.stderr
    assert "Resuming after step 6" in resumed.stderr
    assert_same_run(tmp_path, unbroken)


def command_on_a_full_disk(*arguments):
    fill_the_disk()
    command(*arguments)


def test_a_full_disk_at_the_very_end_loses_no_step(tmp_path, forks, cli, arguments, unbroken, all_but_written):
    folder = shutil.copytree(all_but_written, tmp_path / "run")
    full = forks.one(command_on_a_full_disk, *arguments, "--output", folder)
    assert full.wait() == 1
    assert "Could not write" in full.stderr
    assert not (folder / "model.safetensors").exists()
    assert f"Resuming after step {STEPS}" in cli(*arguments, "--output", folder)[2]
    assert_same_run(folder, unbroken)


def test_a_diverging_run_stops_and_keeps_its_last_checkpoint(tmp_path, forks, arguments):
    ruinous = ["--lr", 1e4, "--save-every", 1, *settings({"optimizer.weight_decay": 1})]  # × 10,000 a step
    child = forks.one(command, *arguments, *ruinous, "--output", tmp_path)
    assert child.wait() == 1
    kept = tmp_path / f"checkpoints/step-{saved_steps(tmp_path)[-1]}"
    assert "is not finite at step" in child.stderr
    assert f"{kept}, is kept" in child.stderr
    assert all(weight.isfinite().all() for weight in saved_weights(kept).values())
    assert not (tmp_path / "model.safetensors").exists()


def test_a_changed_recipe_data_or_tokenizer_is_refused(tmp_path, forks, cli, arguments):
    folder = tmp_path / "run"
    inputs = next(argument for argument in arguments if argument.endswith((".txt", ".csv"))).rpartition("/")[0]
    copy = shutil.copytree(inputs, tmp_path / "inputs")
    arguments = [str(argument).replace(inputs, str(copy)) for argument in [*arguments, "--output", folder]]
    if arguments[0] == "pretrain":
        arguments += ["--tokenizer", copy / "model"]
    stopped = paused_at(forks, 3, *arguments)
    stopped.send(signal.SIGTERM)
    assert stopped.wait() == 75

    def refusal(*more):
        code, _, err = cli(*arguments, *more)
        assert (code, saved_steps(folder)) == (2, [2, 3]), err
        shutil.copytree(inputs, copy, dirs_exist_ok=True)
        return err.partition("Error:")[2].splitlines()[1]

    assert refusal("--lr", 0.5) == "  optimizer.lr: was 0.001, is now 0.5"
    for file in (copy / "corpus.txt", copy / "classify-train.csv"):
        file.write_text(file.read_text().replace("cat", "dog", 1))
    assert ("text" if arguments[0] == "pretrain" else "data") in refusal()
    make_tokenizer(["other", "words"]).save_pretrained(copy / "model")
    assert "tokenizer" in refusal()
    assert "Resuming after step 3" in cli(*arguments)[2]


def command_in_small_shards(*arguments):
    shards.SHARD_BYTES = 4096
    command(*arguments, *(settings({"corpus.workers": 1}) if arguments[0] == "pretrain" else []))


def moment_of_death(folder):
    if (folder / "corpus/.preparing").exists():
        return "preparing"
    if STEPS in saved_steps(folder):
        return "finishing"
    return "saving" if (folder / "checkpoints/incomplete").exists() else "elsewhere"


@pytest.mark.slow
def test_kill_9_at_random_moments(tmp_path, forks, arguments):
    """BERT_REPRO_KILLS=50 holds it for longer. Each kill waits for some part of the run, then for a random time."""
    wanted, rng, deaths = int(os.environ.get("BERT_REPRO_KILLS", "8")), random.Random(0), Counter()
    aims = ["saving", "elsewhere", "finishing", *(["preparing"] if arguments[0] == "pretrain" else [])]
    forks.one(command_in_small_shards, *arguments, "--output", tmp_path / "unbroken").result()

    for attempt in count():
        folder = tmp_path / str(attempt)
        for aim in ["preparing", "preparing", "saving", "elsewhere", "saving", "elsewhere", "saving", "finishing"]:
            if aim not in aims:
                continue
            child = forks.one(command_in_small_shards, *arguments, "--output", folder)
            started = "Training for" if aim != "preparing" else ""
            child.wait_until(lambda: started in child.stderr and moment_of_death(folder) == aim)  # noqa: B023
            time.sleep(rng.uniform(0, {"saving": 0.01, "preparing": 0.04, "finishing": 0.5}.get(aim, 0.1)))
            child.send(signal.SIGKILL)
            assert child.wait() in (0, -signal.SIGKILL), child.stderr
            assert "damaged" not in child.stderr
            if child.wait():
                deaths[moment_of_death(folder)] += 1
        forks.one(command_in_small_shards, *arguments, "--output", folder).result()
        assert_same_run(folder, tmp_path / "unbroken")
        if deaths.total() >= wanted and deaths.keys() >= set(aims):
            break
        assert attempt < wanted, f"the kills keep missing: {deaths}"
    print(f"{deaths.total()} kills in {attempt + 1} runs of {arguments[0]}: {dict(deaths)}")
