"""Run the examples of docs/ecosystem.md as they are written, and check what each leaves behind."""

import json
import math
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from transformers import AutoModel, AutoTokenizer, pipeline

from tests.support.trackers import read_tensorboard, read_wandb

PAGE = Path(__file__).parents[2] / "docs/ecosystem.md"


def read_examples():
    examples, tokens = {}, MarkdownIt().parse(PAGE.read_text(encoding="utf-8"))
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            heading = tokens[index + 1].content
        elif token.type == "fence":
            examples.setdefault(heading, []).append(token)
    return examples


@pytest.fixture
def example(files, hub, cli, tmp_path, monkeypatch):
    """Runs the blocks under one heading, and returns the names that they define."""
    hub.account["name"] = "my-name"
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))

    def run(heading):
        names = {}
        for block in read_examples()[heading]:
            if block.info == "python":
                exec(compile(block.content, heading, "exec"), names)
                continue
            for program, *arguments in map(shlex.split, block.content.splitlines()):
                code, _, err = cli(*arguments)
                assert (program, code) == ("bert-repro", 0), err
        return names

    return run


def test_no_example_is_left_out():
    assert set(read_examples()) == set(re.findall(r'example\("(.+?)"\)', Path(__file__).read_text()))


def test_auto_classes(example):
    names, ids = example("Auto classes"), torch.tensor([[2, 40, 4, 3]])
    assert type(names["stock"]) is not type(names["fast"])
    torch.testing.assert_close(names["stock"](ids).logits, names["fast"](ids).logits)


def test_pipelines(example):
    assert example("Pipelines")["guesses"][0]["sequence"].startswith("the cat sat on the")


def test_sentence_transformers(example):
    assert example("sentence-transformers")["vectors"].shape == (2, 32)


def test_scikit_learn(example):
    names = example("scikit-learn")
    assert names["scores"].shape == (2,)
    [found] = pipeline("text-classification", model="runs/pets")("The cat sat.")
    assert found["score"] == pytest.approx(names["classifier"].predict_proba(["The cat sat."]).max(), abs=1e-4)


def test_lora(example):
    trainable, total = example("LoRA")["model"].get_nb_trainable_parameters()
    assert 0 < trainable < total / 10


@pytest.mark.slow
def test_export(example):
    from onnxruntime import InferenceSession

    model = example("torch.export and ONNX")["model"]
    inputs = AutoTokenizer.from_pretrained("runs/bert")(
        ["a", "the cat sat on it", "b"], padding=True, return_tensors="pt"
    )
    found = InferenceSession("bert.onnx").run(None, {name: values.numpy() for name, values in inputs.items()})
    np.testing.assert_allclose(found[0], model(**inputs)[0].detach(), atol=1e-4)


def test_trainer_pretraining(example):
    trainer = example("Pre-training")["trainer"]
    assert trainer.state.global_step > 0
    assert trainer.evaluate()["eval_loss"] < math.log(trainer.model.config.vocab_size) + math.log(2)


def test_trainer_glue(example):
    state = example("GLUE")["trainer"].state
    assert state.best_metric == max(row["eval_f1"] for row in state.log_history if "eval_f1" in row)
    assert set(pipeline("text-classification", model="runs/mrpc").model.config.label2id) == {
        "equivalent",
        "not_equivalent",
    }


def test_trainer_squad(example):
    names = example("SQuAD")
    assert {"eval_exact_match", "eval_f1"} < set(names["trainer"].state.log_history[0])
    paragraphs = json.loads(Path("squad/dev-v1.1.json").read_text())["data"][0]["paragraphs"]
    for found, paragraph in zip(names["answers"], paragraphs, strict=True):
        assert found["answer"]
        assert found["answer"] in paragraph["context"]


def test_publishing(example, hub):
    example("Publishing")
    assert (hub.repositories["my-name/my-bert"].commits, hub.repositories["my-name/my-bert"].private) == (1, True)
    assert ModelCard.load("my-name/my-bert").data.license == "apache-2.0"


def test_push_to_hub_after_training_and_the_cards_command_repeats_the_run(example, hub, cli, tmp_path, monkeypatch):
    example("From a training command")
    published = hub.repositories["my-name/shared-bert"].files
    assert not [name for name, content in published.items() if str(tmp_path).encode() in content]
    assert AutoModel.from_pretrained("my-name/shared-bert").config.hidden_size == 128
    card = ModelCard.load("my-name/shared-bert")
    assert card.data.license == "mit"
    scores = {result.metric_type: result.metric_value for result in card.data.eval_results}
    assert scores["mlm_loss"] == pytest.approx(json.loads(published["metrics.json"])["mlm_loss"], abs=1e-4)

    shutil.copytree("texts", tmp_path / "elsewhere/texts")
    monkeypatch.chdir(tmp_path / "elsewhere")
    Path("recipe.yaml").write_bytes(published["recipe.yaml"])
    code, _, err = cli(*shlex.split(re.search("```sh\nbert-repro (.*)", card.text)[1]), "--output", "again")
    assert code == 0, err
    assert Path("again/model.safetensors").read_bytes() == published["model.safetensors"]


@pytest.mark.parametrize("command", ["pretrain texts", "finetune mrpc --model runs/bert --data glue/MRPC"])
def test_push_to_hub_checks_the_token_before_any_work(example, cli, monkeypatch, command):
    monkeypatch.delenv("HF_TOKEN")
    code, _, err = cli(*command.split(), "--output", "out", "--push-to-hub", "my-name/model")
    assert code == 2
    assert "needs a Hugging Face token" in err
    assert not Path("out").exists()


@pytest.mark.parametrize("command", ["pretrain texts", "finetune mrpc --model runs/bert --data glue/MRPC"])
def test_a_private_push_makes_a_private_repository(example, hub, cli, command):
    code, _, err = cli(*command.split(), "--steps", "1", "--push-to-hub", "my-name/model", "--private")
    assert code == 0, err
    assert hub.repositories["my-name/model"].private


@pytest.mark.slow
def test_a_refused_push_leaves_a_finished_run_that_the_same_command_publishes(example, hub, cli):
    command = ("finetune", "mrpc", "--model", Path("runs/bert").resolve(), "--data", Path("glue/MRPC").resolve())
    command += ("--steps", "2", "--output", "out", "--push-to-hub", "my-name/mrpc")
    hub.faults["commit"] = ConnectionError()
    code, _, err = cli(*command)
    assert code == 1
    assert "The model in out is intact" in err
    weights = Path("out/model.safetensors").read_bytes()
    hub.faults.clear()
    assert cli(*command)[0] == 0
    published = hub.repositories["my-name/mrpc"].files
    assert published["model.safetensors"] == weights
    sentence = Path("glue/MRPC/dev.tsv").read_text().splitlines()[1].split("\t")[-1]
    for private in (str(Path.cwd()), sentence):
        assert not [name for name, content in published.items() if private.encode() in content]
    names = {}
    snippet = re.search("```python\n(.*?)```", ModelCard.load("my-name/mrpc").text, flags=re.DOTALL)[1]
    exec(snippet, names)
    assert "text_pair" in snippet
    assert names["classify"].model.name_or_path == "my-name/mrpc"


def test_push_to_hub_from_python(example, hub):
    assert example("From Python")["model"].config.hidden_size == 32
    assert {"bert_repro_modeling.py", "tokenizer.json"} < set(hub.repositories["my-name/my-bert"].files)


def test_tracking(example):
    example("W&B and TensorBoard")
    folder = Path("runs/tracked")
    logged = [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]
    [run], board = read_wandb(Path("runs/tracked-private")), read_tensorboard(folder)
    assert run.config["training"]["epochs"] == 1
    for key in ("train/loss", "train/lr", "train/grad_norm", "train/tokens_per_second", "eval/mlm_loss"):
        expected = [(row["step"], row[key]) for row in logged if key in row]
        assert expected, key
        assert [(row["step"], row[key]) for row in run.rows if key in row] == expected
        np.testing.assert_allclose(board[key], expected, rtol=1e-6)


def test_convert(example, monkeypatch):
    # TensorFlow's reader is tested in tests/hub, where TensorFlow is installed.
    variables = dict(np.load("uncased_L-12_H-768_A-12/variables.npz"))
    monkeypatch.setattr("hf_bert_repro.checkpoint.tensorflow_import.read_variables", lambda prefix: variables)
    example("Google's TensorFlow checkpoints")
    weights = AutoModel.from_pretrained("runs/google").embeddings.word_embeddings.weight
    assert weights.tolist() == variables["bert/embeddings/word_embeddings"].tolist()
