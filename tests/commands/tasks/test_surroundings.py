"""Terminals, file modes, hostile YAML and folders that are nearly a model."""

import json
import os
import sys
from pathlib import Path

import pytest
import yaml

import hf_bert_repro
from hf_bert_repro import UserError
from hf_bert_repro.console import notice
from hf_bert_repro.locate import read_settings
from hf_bert_repro.recipe.base import parse_assignments, read_recipe
from tests.support import tasks
from tests.support.models import make_model_folder

needs_full_device = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


def test_escapes_are_shown_as_text_and_files_share_one_mode(base, cli, tmp_path):
    labels = ["\x1b[2Jup", "\x9b31m\u202edown\x07"]
    rows = [row | {"label": labels[row["label"] == "down"]} for row in tasks.reviews(20)]
    data, output = tasks.write_jsonl(tmp_path / "rows.jsonl", rows), tmp_path / "model"
    before = os.umask(0o027)
    try:
        results = [cli("finetune", "classify", "--model", base, "--train", data, "--steps", 1, "--output", output)]
    finally:
        os.umask(before)
    results += [cli("predict", "--model", output, "good"), cli("inspect", "classify", "no\x1b[2Jfile.csv")]
    assert [code for code, _, _ in results] == [0, 0, 2]
    assert not set("\x1b\x9b\u202e\x07") & set("".join(out + err for _, out, err in results))
    assert sorted(json.loads(results[1][1])["probabilities"]) == labels
    files = [path for path in output.rglob("*") if path.is_file() and path.suffix != ".lock"]
    assert {path.stat().st_mode & 0o777 for path in files} == {0o640}


@needs_full_device
def test_standard_output_on_a_full_disk_is_an_error(cli, monkeypatch):
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        code, _, err = cli("--version")
    assert code == 1
    assert "Could not write to standard output (No space left on device)" in err


@needs_full_device
def test_a_notice_that_cannot_be_written_ends_nothing(monkeypatch):
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", full)
        notice("Step 1")
        assert os.path.samestat(os.fstat(full.fileno()), Path(os.devnull).stat())


@pytest.mark.parametrize("level", ["[{}]", "{{<<: [{}]}}"])
def test_aliases_that_multiply_are_refused(tmp_path, level):
    levels = ["&a0 {x: y}", *(f"&a{n + 1} " + level.format(",".join([f"*a{n}"] * 9)) for n in range(9))]
    seed = f"[{', '.join(levels)}]"
    (path := tmp_path / "recipe.yaml").write_text(f"training: {{seed: {seed}}}")
    for read in (
        lambda: read_recipe(path, "finetune"),
        lambda: read_settings(path),
        lambda: parse_assignments([f"a={seed}"]),
    ):
        with pytest.raises(UserError, match="limit of 1,000,000 characters"):
            read()
    path.write_text("training: {steps: &n 5, save_every: *n}")
    assert read_recipe(path, "finetune") == yaml.safe_load(path.read_text())


def test_a_licence_that_the_hub_lacks_is_refused(base, cli):
    code, _, err = cli("publish", base, "user/name", "--license", "apache2", "--dry-run")
    assert code == 2
    assert "Did you mean apache-2.0?" in err


def test_googles_name_for_the_configuration_is_read(tmp_path):
    expected = hf_bert_repro.predict(make_model_folder(tmp_path), "a [MASK]")
    (tmp_path / "config.json").rename(tmp_path / "bert_config.json")
    assert hf_bert_repro.predict(tmp_path, "a [MASK]") == expected
    (tmp_path / "model.safetensors").rename(tmp_path / "bert_model.ckpt.index")
    with pytest.raises(UserError, match="bert-repro convert"):
        hf_bert_repro.predict(tmp_path, "a [MASK]")


def test_an_adapter_is_named_with_its_base(tmp_path):
    (tmp_path / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": "some/bert"}))
    with pytest.raises(UserError, match=r"PEFT adapter.*some/bert.*merge_and_unload"):
        hf_bert_repro.predict(tmp_path, "a")


def test_a_model_with_one_output_is_sent_to_regress_and_can_learn_classes(tmp_path):
    folder = make_model_folder(tmp_path / "base", hf_bert_repro.BertForSequenceClassification, num_labels=1)
    with pytest.raises(UserError, match=r"one output.*`evaluate regress`"):
        hf_bert_repro.evaluate("classify", model=folder, data=tasks.reviews(8))
    trained = tasks.fit(tmp_path, "classify", folder, tasks.reviews(8), steps=1).folder
    assert hf_bert_repro.predict(trained, ["good"])[0]["probabilities"].keys() == {"up", "down"}
