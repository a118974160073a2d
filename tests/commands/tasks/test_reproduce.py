"""The whole paper, on generated data."""

import json
import math
import os
import shutil
import subprocess
import sys

import pytest

import hf_bert_repro
from hf_bert_repro import UserError
from hf_bert_repro.checkpoint.loading import load_config
from hf_bert_repro.tasks.catalogue import find_tasks
from tests.support import tasks
from tests.support.commands import settings
from tests.support.corpora import prose, write_corpus
from tests.support.processes import LOOPBACK, free_port

BRIEF = {
    "pretrain.training.steps": 2,
    "pretrain.training.batch_size": 4,
    "pretrain.training.phases": [{"share": 0.5, "max_length": 16}, {"share": 0.5, "max_length": 32}],
    "pretrain.corpus.workers": 1,
    "finetune.training.steps": 1,
    "width_divisor": 32,
}


@pytest.fixture
def inputs(tmp_path):
    def write(name, header, rows):
        (path := tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        tasks.write_csv(path, [header, *rows], delimiter="\t") if header else tasks.write_jsonl(path, rows)

    texts = [text for text, _ in tasks.phrases(6, "good", "bad")]
    for task in find_tasks(["glue"]):
        columns, kinds = task.texts[-1], ("_matched", "_mismatched") if task.name == "mnli" else ("",)
        rows = [[*[text] * len(columns), number % (len(task.labels) or 5)] for number, text in enumerate(texts)]
        for split in ("train", *(f"{name}{kind}" for name in ("dev", "test") for kind in kinds)):
            write(f"glue/{task.name}/{split}.tsv", [*columns, "label"], rows)
    write("glue/diagnostic/diagnostic.tsv", ["sentence1", "sentence2"], [[text, text] for text in texts])
    for split in ("train", "dev"):
        write(f"squad/{split}-v1.1.jsonl", None, tasks.questions(4))
        write(f"squad/{split}-v2.0.jsonl", None, tasks.questions(4, unanswerable=True))
        write(f"swag/{split}.jsonl", None, tasks.choices(4))
        write(f"ner/{split}.jsonl", None, tasks.sentences(4))
    corpus = write_corpus(tmp_path / "text.txt", prose())
    return {"corpus": corpus, "data": tmp_path / "data", "output": tmp_path / "paper", "recipe": "small"}


@pytest.mark.slow
def test_the_small_setting_runs_every_experiment(inputs, cli):
    flags = [part for name in ("data", "output", "recipe") for part in (f"--{name}", inputs[name])]
    code, out, err = cli("reproduce", inputs["corpus"], *flags, *settings(BRIEF))
    assert code == 0, err
    assert "Not run" not in out
    output = inputs["output"]
    results = json.loads((output / "results.json").read_text())
    done = {row["task"] for found in results["experiments"].values() for row in found["results"] if row["scores"]}
    assert done == {task.name for task in find_tasks(["glue", "squad", "squad_v2", "swag", "ner"])}
    assert (output / "experiments/glue/submission-large.zip").is_file()

    configs = {name: load_config(output / "models" / name) for name in results["models"]}
    shapes = {(each.num_hidden_layers, 32 * each.hidden_size, each.num_attention_heads) for each in configs.values()}
    assert shapes == {(3, 768, 12), (6, 768, 3), (6, 768, 12), (12, 768, 12), (12, 1024, 16), (24, 1024, 16)}
    assert {each.hidden_act for each in configs.values()} == {"gelu_pytorch_tanh"}
    lengths = [json.loads(line).get("train/max_length") for line in (output / "models/base/log.jsonl").open()]
    assert 32 in lengths
    best = results["experiments"]["objectives-bilstm"]["results"][0]["best_run"]
    variant = load_config(output / "experiments/objectives-bilstm" / best).bert_variant
    assert (variant["left_to_right"], variant["lstm_layers"]) == (True, 1)


def test_jobs_share_a_folder_and_repeat_nothing(inputs):
    output = inputs["output"]
    first = hf_bert_repro.reproduce(**inputs, only="base-cased", overrides=BRIEF)
    assert not any(first["experiments"].values())
    written = (weights := output / "models/base-cased/model.safetensors").stat().st_mtime_ns
    hf_bert_repro.reproduce(**inputs, only="features-last", overrides=BRIEF)
    results = hf_bert_repro.reproduce(**inputs | {"recipe": output / "recipe.yaml"}, only="ner")
    assert weights.stat().st_mtime_ns == written
    assert {name for name, found in results["experiments"].items() if found} == {"ner", "features-last"}
    loss, page = (
        json.loads(weights.with_name("metrics.json").read_text())["mlm_loss"],
        (output / "results.md").read_text(),
    )
    assert f"| `base-cased` | {loss:.3f} | {math.exp(loss):,.2f} |" in page
    assert "| `large` | Not run |" in page


@pytest.mark.slow
def test_two_processes_give_the_results_of_one(inputs, tmp_path):
    changes = BRIEF | {"pretrain.model.dropout": 0}
    alone = hf_bert_repro.reproduce(**inputs, only="features-sum-all", overrides=changes)
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    flags = ["--data", inputs["data"], "--recipe", "small", "--only", "features-sum-all", "--output", tmp_path / "two"]
    command = [
        sys.executable,
        *launch,
        "-m",
        "hf_bert_repro",
        "reproduce",
        inputs["corpus"],
        *flags,
        *settings(changes),
    ]
    out = subprocess.run(
        command, env=os.environ | LOOPBACK, capture_output=True, text=True, check=True, timeout=300
    ).stdout
    shared = json.loads((tmp_path / "two/results.json").read_text())
    assert shared["models"]["base-cased"] == pytest.approx(alone["models"]["base-cased"], abs=1e-4)
    assert shared["experiments"]["features-sum-all"]["results"][0]["scores"]
    assert out.count("# Results") == 1


def test_a_dry_run_counts_the_papers_grid_and_writes_nothing(inputs):
    found = hf_bert_repro.reproduce(**inputs | {"recipe": "paper"}, dry_run=True)
    assert found["experiments"]["glue"] == 9 * 2 * 4 * 5  # tasks, models, rates, seeds
    assert found["experiments"]["squad"] == 2 * 5
    assert not inputs["output"].exists()


@pytest.mark.parametrize(
    ("changes", "missing", "message"),
    [
        ({"only": ["table-9"]}, None, "neither a model nor an experiment"),
        ({"overrides": {"experiments.ner.models": ["huge"]}}, None, "uses huge"),
        ({"overrides": {"models.ner": "tiny"}}, None, "both a model and an experiment"),
        ({"overrides": {"models": {"../up": "tiny"}}}, None, "should match pattern"),
        ({"overrides": {"finetune.optimizer.rate": 1}}, None, "unknown key optimizer.rate"),
        ({"overrides": {"pretrain.model.max_position_embeddings": 64}}, None, "64 positions"),
        ({}, "swag/train.jsonl", "no training data"),
        ({}, "glue/diagnostic/diagnostic.tsv", "no diagnostic"),
    ],
)
def test_mistakes_are_found_before_pre_training(inputs, changes, missing, message):
    if missing:
        (inputs["data"] / missing).unlink()
    with pytest.raises(UserError, match=message):
        hf_bert_repro.reproduce(**inputs | changes)
    assert not inputs["output"].exists()


def test_an_output_inside_the_corpus_is_not_read_as_text(inputs, tmp_path):
    (texts := tmp_path / "texts").mkdir()
    inputs["corpus"].rename(texts / "text.txt")
    inputs |= {"corpus": texts, "output": texts / "paper", "only": "ner", "overrides": BRIEF}
    first = hf_bert_repro.reproduce(**inputs)
    shutil.copytree(texts / "paper/experiments/ner", texts / "a-sweep")
    assert hf_bert_repro.reproduce(**inputs) == first


def test_other_work_is_left_alone(inputs):
    with pytest.raises(UserError, match="other work"):
        hf_bert_repro.reproduce(**inputs | {"output": inputs["data"]}, only="base")
    assert not (inputs["data"] / "experiments").exists()
