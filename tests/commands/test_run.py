"""The output folder of a training command."""

import json
import math

import pytest
import torch
import transformers
import yaml
from matplotlib.image import imread
from safetensors.torch import save_file

from hf_bert_repro.errors import UserError
from hf_bert_repro.record import RunRecord
from hf_bert_repro.runs import folder_run as _run
from hf_bert_repro.runs.folder_run import open_run
from hf_bert_repro.training.curves import draw_curves
from tests.support.training import Rows, assert_identical, make_recipe, saved_steps, saved_weights, train

TRAINING = make_recipe().training


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"}


def test_a_finished_folder_is_a_model_folder_and_repeating_the_run_changes_nothing(tmp_path):
    seen = []
    weights, metrics = train(tmp_path, {"seen": seen}, finish=True, save_every=5)
    names = {path.name for path in tmp_path.iterdir()}
    assert {"README.md", "recipe.yaml", "metrics.json", "log.jsonl", "curves.png", "tokenizer.json"} <= names
    assert_identical(dict(transformers.AutoModelForPreTraining.from_pretrained(tmp_path).named_parameters()), weights)
    assert json.loads((tmp_path / "metrics.json").read_text()) == metrics
    assert yaml.safe_load((tmp_path / "recipe.yaml").read_text())["training"]["steps"] == 12
    record = RunRecord.load(tmp_path)
    tokens = sum(4 + row * 7 % (Rows().max_length - 3) for _, row in seen)
    assert (record.steps, record.examples, record.tokens, record.precision) == (12, 84, tokens, "fp32")
    assert saved_steps(tmp_path) == []

    before, seen = contents(tmp_path), []
    again, same_metrics = train(tmp_path, {"seen": seen}, finish=True, save_every=5)
    assert (seen, same_metrics, contents(tmp_path)) == ([], metrics, before)
    assert_identical(again, weights)

    train(tmp_path, finish=True, save_every=5, card={"license": "mit"})
    assert "license: mit" in (tmp_path / "README.md").read_text()


@pytest.mark.parametrize("cut", [False, True])
@pytest.mark.parametrize(
    ("name", "retrained"),
    [("model.safetensors", True), ("config.json", True), ("metrics.json", False), ("run.json", False)],
)
def test_what_a_finished_run_has_lost_is_made_again(tmp_path, name, retrained, cut):
    train(tmp_path, finish=True, steps=3)
    before, seen = (tmp_path / name).read_bytes(), []
    (tmp_path / name).write_bytes(before[:-9]) if cut else (tmp_path / name).unlink()
    train(tmp_path, {"seen": seen}, finish=True, steps=3)
    assert ((tmp_path / name).read_bytes(), bool(seen), saved_steps(tmp_path)) == (before, retrained, [])


def test_weights_that_somebody_replaced_are_not_trained_over(tmp_path):
    train(tmp_path, finish=True, steps=1)
    save_file({"mine": torch.ones(1)}, tmp_path / "model.safetensors")
    (tmp_path / "config.json").unlink()
    with pytest.raises(UserError, match="has been changed since"):
        train(tmp_path, finish=True, steps=1)
    assert list(saved_weights(tmp_path)) == ["mine"]


def test_an_undefined_score_is_null_in_json(tmp_path):
    train(tmp_path, {"evaluate": lambda runtime: {"pearson": math.nan}}, finish=True, steps=1)
    assert json.loads((tmp_path / "metrics.json").read_text()) == {"pearson": None}
    assert "NaN" not in (tmp_path / "log.jsonl").read_text()
    assert RunRecord.load(tmp_path).metrics == {}


@pytest.mark.parametrize(
    "name", ["thesis.txt", "config.json", "checkpoints/step-5/model.pt", "checkpoints", ".git/HEAD"]
)
def test_other_work_is_never_touched(tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(UserError, match=f"already holds other work \\({name.split('/')[0]}"):
        train(tmp_path)
    with pytest.raises(UserError, match="is a file"):
        train(tmp_path / name)
    with pytest.raises(UserError, match="Cannot use"):
        train(tmp_path / name / "below")
    assert sorted(tmp_path.rglob("*")) == before


def test_a_changed_recipe_or_identity_is_refused_with_the_difference(tmp_path):
    train(tmp_path, {"inputs": {"corpus": "aaa", "tokenizer": "bbb"}}, steps=2)
    before = contents(tmp_path)
    with pytest.raises(UserError) as refusal:
        train(tmp_path, {"inputs": {"corpus": "ccc", "tokenizer": "bbb"}}, steps=3, optimizer={"lr": 0.5})
    assert str(refusal.value).splitlines()[1:-1] == [
        "  training.steps: was 2, is now 3",
        "  optimizer.lr: was 0.003, is now 0.5",
        "  corpus: was aaa, is now ccc",
    ]
    assert contents(tmp_path) == before
    harmless = {"micro_batch_size": 2, "save_every": 1, "log_every": 3, "eval_every": 1, "precision": "bf16"}
    train(tmp_path, {"inputs": {"corpus": "aaa", "tokenizer": "bbb"}}, steps=2, **harmless)


def test_a_run_from_before_a_key_existed_resumes(tmp_path):
    expected, _ = train(tmp_path, steps=2)
    claim = json.loads((tmp_path / "checkpoints/bert-repro.json").read_text())
    del claim["recipe"]["optimizer"]["decay"]
    (tmp_path / "checkpoints/bert-repro.json").write_text(json.dumps(claim))
    seen = []
    assert_identical(train(tmp_path, {"seen": seen}, steps=2)[0], expected)
    assert seen == []


def test_bad_input_before_the_first_step_leaves_the_folder_free(tmp_path):
    def fail(folder, leave=None):
        with open_run(folder, name="test", training=TRAINING):
            if leave:
                (folder / leave).mkdir()
            raise UserError("bad corpus")

    with pytest.raises(UserError, match="bad corpus"):
        fail(tmp_path / "a")
    assert not (tmp_path / "a").exists()
    with pytest.raises(UserError, match="bad corpus"):
        fail(tmp_path / "b", leave="corpus")
    with pytest.raises(UserError, match="no training examples"):
        train(tmp_path / "b", {"size": 0}, steps=9)

    (tmp_path / "b/config.json").write_text("a model that somebody has put here since")
    with pytest.raises(UserError, match="other work"):
        train(tmp_path / "b", steps=1)
    (tmp_path / "b/config.json").unlink()
    train(tmp_path / "b", steps=1)
    assert saved_steps(tmp_path / "b") == [1]


def test_the_default_folder_is_found_again_by_the_same_arguments(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = []
    for key in ("a", "a", "b"):
        with open_run(None, name="pretrain", training=TRAINING, key=key) as run:
            folders.append(run.folder)
    assert folders[0] == folders[1] != folders[2]
    assert folders[0].parent.name == "runs"


def test_credentials_are_checked_before_the_folder_is_made(tmp_path, monkeypatch):
    def refuse(repo_id):
        raise UserError(f"no token for {repo_id}")

    monkeypatch.setattr(_run, "check_credentials", refuse)
    with (
        pytest.raises(UserError, match="no token for a/b"),
        open_run(tmp_path / "run", name="test", training=TRAINING, publication=_run.Publication("a/b")),
    ):
        pass
    assert not (tmp_path / "run").exists()


@pytest.mark.draws
def test_curves_survive_a_torn_line_and_take_names_as_text(tmp_path):
    rows = [{"step": step, "train/loss": 1 / step, "train/lr": 0.1} for step in range(1, 2000)]
    rows.append({"step": 2000, "eval/f1 $\\nonsense{$": 0.5, "eval/_private": 0.25, "eval/examples": 9})
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)) + '\n{"step": 20')
    draw_curves(tmp_path / "log.jsonl", tmp_path / "curves.png")
    pixels = imread(tmp_path / "curves.png")
    coloured = abs(pixels[..., 0] - pixels[..., 2]) > 0.2
    assert coloured[:325, :500].sum() > 300, "the loss"
    assert coloured[:325, 500:].any(), "the scores"
