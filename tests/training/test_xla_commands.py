"""Every command that runs a model, on a device that is not the CPU. Run with `make test-xla`.

An XLA tensor refuses CPU kernels, NumPy and mixing with CPU tensors, as a GPU's does, so such faults show with no GPU.
"""

import json
from pathlib import Path
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pandas
import pytest
from typer.main import get_command

import hf_bert_repro as bert
from hf_bert_repro.cli.options import app
from hf_bert_repro.devices.choice import using_device
from hf_bert_repro.model.bert_repro_layers import BertEmbeddings
from tests.support import tasks
from tests.support.corpora import prose, write_corpus
from tests.support.encoders import make_encoder
from tests.support.models import make_model_folder, make_student_recipe
from tests.support.serving import running

pytest.importorskip("torch_xla")
pytestmark = pytest.mark.xla

ROWS, NEW_ROWS = tasks.reviews(40), tasks.reviews(12, seed=1)
TEXTS = [row["text"] for row in tasks.reviews(96, seed=2)]
DOCUMENTS = [" ".join(sentences) for sentences in prose(12)]
BRIEF = {"training.steps": 2, "training.batch_size": 8, "training.max_length": 16}
CORPUS = {"corpus.workers": 1}


def as_sentence_encoder(folder):
    """State mean pooling as sentence-transformers does, which this environment lacks."""
    parts = {"": "Transformer", "1_Pooling": "Pooling"}
    modules = [{"path": path, "type": f"sentence_transformers.models.{name}"} for path, name in parts.items()]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text('{"pooling_mode_mean_tokens": true}')
    return folder


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    sizes = {"num_hidden_layers": 1, "max_position_embeddings": 32, "initializer_range": 0.1}
    base = make_model_folder(folder / "base", words=tasks.WORDS, **sizes)
    with using_device("cpu"):
        tuned = tasks.fit(folder, "classify", base, ROWS, max_length=16).folder
    return SimpleNamespace(
        base=base,
        tuned=tuned,
        sentences=as_sentence_encoder(make_model_folder(folder / "sentences", bert.BertModel, **sizes)),
        wide=make_model_folder(folder / "wide", words=tasks.WORDS, hidden_size=192, **sizes),
        other=make_encoder(folder / "other", "distilbert", words=tasks.WORDS, length=32),
        student=make_student_recipe(folder, steps=2),
        corpus=write_corpus(folder / "corpus.txt", prose(30)),
        rows=tasks.write_jsonl(folder / "rows.jsonl", ROWS),
    )


@pytest.fixture
def devices_used(monkeypatch, tmp_path):
    """The kinds of device on which a BERT has run."""
    used, forward = set(), BertEmbeddings.forward

    def watched(self, *arguments, **options):
        used.add(self.word_embeddings.weight.device.type)
        return forward(self, *arguments, **options)

    monkeypatch.setattr(BertEmbeddings, "forward", watched)
    monkeypatch.chdir(tmp_path)
    return used


def served(toy, device):
    with running(toy.tuned, device=device) as url:
        response = build_opener(ProxyHandler({})).open(url, json.dumps({"inputs": TEXTS[:3]}).encode())
        return [ranking[0]["score"] for ranking in json.load(response)]


# Each gives numbers that should not depend on the device.
USES = {
    "predict": lambda toy, device: [each["score"] for each in bert.predict(toy.tuned, TEXTS, device=device)],
    "embed": lambda toy, device: bert.embed(toy.base, TEXTS, device=device),
    "evaluate": lambda toy, device: bert.evaluate("classify", model=[toy.tuned] * 2, data=NEW_ROWS, device=device),
    "evaluate pretrain": lambda toy, device: bert.evaluate("pretrain", model=toy.base, data=toy.corpus, device=device),
    "audit": lambda toy, device: bert.audit("classify", model=toy.tuned, data=NEW_ROWS, output=device, device=device)[
        "accuracy"
    ],
    "serve": served,
    "search": lambda toy, device: [
        hit["score"] for hit in bert.search(toy.base, "good day", documents=TEXTS[:8], top_k=3, device=device)[0]
    ],
}


def reproduce(toy, **options):
    experiments = {"e": {"models": ["m"], "tasks": ["classify"]}}
    plan = {"models": {"m": str(toy.student)}, "experiments": experiments, "seeds": 1}
    Path("plan.yaml").write_text(json.dumps(plan | {"finetune": BRIEF | {"optimizer.lr": 1e-3}}))
    changes = {f"pretrain.{key}": value for key, value in (BRIEF | CORPUS).items()}
    return bert.reproduce(toy.corpus, data=toy.rows, recipe="plan.yaml", overrides=changes, **options)


def adapt(**options):
    return bert.adapt("classify", train=ROWS, unlabelled=pandas.Series(TEXTS), overrides=BRIEF, **options)


def suggest(toy, output, **options):
    rows, target = ROWS + [{"text": text, "label": None} for text in TEXTS], f"{output}/next.csv"
    return bert.suggest("classify", data=rows, model=toy.tuned, encoder=toy.base, count=4, output=target, **options)


# test_xla.py compares training with the CPU's step by step. These only have to run there, and finish.
RUNS = {
    "finetune": lambda toy, **options: bert.finetune(
        "classify", model=toy.base, train=ROWS, overrides=BRIEF, **options
    ),
    "pretrain": lambda toy, **options: bert.pretrain(
        toy.corpus, teacher=toy.base, recipe=toy.student, overrides=BRIEF | CORPUS, **options
    ),
    "distill": lambda toy, **options: bert.distill(
        teacher=toy.tuned, student=toy.base, unlabelled=pandas.Series(TEXTS), overrides=BRIEF, **options
    ),
    "suggest": suggest,
    "adapt": lambda toy, **options: adapt(teacher=toy.wide, student="nano", classes=["up", "down"], **options),
    "adapt search": lambda toy, **options: bert.adapt(
        "search", unlabelled=pandas.Series(DOCUMENTS), teacher=toy.sentences, overrides={"training.steps": 2}, **options
    ),
    "adapt another-architecture": lambda toy, **options: adapt(teacher=toy.other, student=toy.student, **options),
    "audit training-rows": lambda toy, **options: bert.audit("classify", model=toy.tuned, data=ROWS, **options),
    "export": lambda toy, **options: bert.export(toy.tuned, data=NEW_ROWS, **options),
    "sweep": lambda toy, **options: bert.sweep(
        "classify", model=toy.base, train=ROWS, lr=[1e-3], batch_size=[8], epochs=[1], seeds=1, **options
    ),
    "reproduce": reproduce,
}


def test_no_command_is_left_out():
    commands = get_command(app).commands.items()
    expected = {name for name, command in commands if any("--device" in each.opts for each in command.params)}
    assert {name.split()[0] for name in USES | RUNS} == expected


@pytest.mark.parametrize("name", USES)
def test_using_a_model_gives_the_cpus_results(name, toy, devices_used, monkeypatch, tmp_path):
    found = USES[name](toy, "xla")
    assert devices_used == {"xla"}
    devices_used.clear()
    monkeypatch.setenv("BERT_REPRO_CACHE", str(tmp_path / "cache"))  # one that has no vectors from the other device
    expected = USES[name](toy, "cpu")
    assert devices_used <= {"cpu"}
    assert found == pytest.approx(expected, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_finishes_there(name, toy, devices_used, tmp_path):
    RUNS[name](toy, output="made", device="xla")
    assert "xla" in devices_used
    assert any((tmp_path / "made").iterdir())


def test_the_estimator_fits_and_predicts_there(toy, devices_used):
    classifier = bert.TextClassifier(toy.base, overrides=BRIEF, device="xla").fit(TEXTS, [0, 1] * 48)
    np.testing.assert_allclose(classifier.predict_proba(TEXTS).sum(axis=1), 1, atol=1e-5)
    assert devices_used == {"xla"}
