"""The folders of `adapt`, `distill` and `pretrain --teacher` open whole, whichever stage a release left them in."""

from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import save_file
from safetensors.torch import load_file

import hf_bert_repro
from tests.promises.comparing import CLOSE, ROUGHLY, assert_use_is_unchanged, files
from tests.promises.hooks import counting_steps
from tests.promises.recorded import each_entry, each_release, read_json
from tests.support.records import assert_holds

pytestmark = pytest.mark.usefixtures("stored")

LONG = 1234.0  # seconds, which no toy run takes


def backdate(path):
    """Make a teacher's saved work look slow, so that the run's total time shows whether it was used."""
    with safe_open(path, framework="numpy") as file:
        tensors, metadata = {name: file.get_tensor(name) for name in file.keys()}, file.metadata()  # noqa: SIM118
    if "seconds" in tensors:
        tensors["seconds"] = np.array([LONG])
    else:
        metadata["seconds"] = str(LONG)
    save_file(tensors, path, metadata)


def assert_same_weights(path, expected):
    torch.testing.assert_close(load_file(path), load_file(expected), atol=CLOSE, rtol=CLOSE)  # temperatures scale


@each_entry("expected.json", "staged")
def test_a_finished_folder_stays_as_it_is(release, name, case, run):
    before = files(name, "*.safetensors", "*.jsonl", "*.bin", "config.json", "metrics.json", "run.json")
    with counting_steps() as steps:
        assert_holds(run(case["command"]), case["printed"])
    assert steps == []
    assert before.items() <= files(name).items()


@each_entry("expected.json", "staged")
def test_its_model_is_used_as_before(release, name, case, run):
    assert_use_is_unchanged(name, case, run)


@each_entry("expected.json", "stopped-stages")
def test_a_stopped_run_does_only_what_is_left_and_ends_the_same(release, name, case, run):
    stopped_before_training = name in ("distill-in-labelling", "pretrain-in-reading")
    if stopped_before_training:
        [chunk] = Path(name).rglob("0.safetensors")
        backdate(chunk)

    with counting_steps() as steps:
        [scores] = run(case["command"])

    record = read_json(Path(name, "run.json"))
    assert len(steps) == case["steps left"]
    assert (record["seconds"] >= LONG) == stopped_before_training
    assert_holds(record["data"], case["data"])
    expected = {key: value for key, value in case["printed"][0].items() if not key.endswith("_per_second")}
    if name.startswith("adapt"):
        [teacher] = Path().glob(f"{name}*/**/teacher/model.safetensors")
        assert_same_weights(teacher, "adapted/stages/teacher/model.safetensors")  # the same command, never stopped
    if name in ("adapt-in-teacher", "adapt-in-student"):
        # The student's head is yet to be fitted, and that solver magnifies each processor's rounding.
        assert scores["train/accuracy"] == pytest.approx(expected.pop("train/accuracy"), abs=ROUGHLY)
    else:
        assert_same_weights(Path(name, "model.safetensors"), case["weights"])
    assert_holds(scores, expected, CLOSE)


@each_release("interface.json", "recipes")
def test_each_of_a_teachers_keys_takes_the_same_values(release, case):
    def complaint(key, value):
        """The recipe is checked before the corpus, which is absent, is looked for."""
        changes = {"model.hidden_size": 8, "training.max_length": 32, key: value}
        with pytest.raises(hf_bert_repro.UserError) as refusal:
            hf_bert_repro.pretrain("absent.txt", teacher="inputs/base", output="unused", overrides=changes)
        return str(refusal.value)

    assert "absent.txt" not in complaint("teacher.unheard_of", 1)
    for key, values in case["pretrain"]["keys"].items():
        for value in values if key.startswith("teacher.") else ():
            assert "absent.txt" in complaint(key, value), key
