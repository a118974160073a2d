"""`pretrain --teacher` from the outside, with stock BERT as the teacher's oracle."""

import json
import shutil
import signal

import numpy as np
import pytest
import torch
import transformers

import hf_bert_repro
from hf_bert_repro import clock
from hf_bert_repro.corpus.store import CorpusStore
from hf_bert_repro.pretraining.feature_cache import FeatureCache
from hf_bert_repro.runs.output import ModelOutput
from hf_bert_repro.training.step import Stepper
from tests.support.commands import settings
from tests.support.corpora import prose, write_corpus
from tests.support.models import make_model_folder
from tests.support.processes import command
from tests.support.training import assert_identical, assert_same_weights, private, read_log, saved_weights

DOCUMENTS = prose(250)
WORDS = sorted({word.strip(".").lower() for document in DOCUMENTS for line in document for word in line.split()})
STUDENT = {"model.hidden_size": 32, "model.num_hidden_layers": 2, "teacher.passes": 0.25}  # 3 shards in 6 steps


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    words = ["neverused", *WORDS, "alsounused"]
    shape = {"hidden_size": 48, "num_hidden_layers": 3, "max_position_embeddings": 64}
    return make_model_folder(tmp_path_factory.mktemp("teacher"), words=words, initializer_range=0.1, **shape)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("text") / "prose.txt", DOCUMENTS)


@pytest.fixture(scope="module")
def arguments(corpus, teacher):
    shape = ["--recipe", "tiny", "--max-length", 24, "--batch-size", 16, "--vocab-size", 300, *settings(STUDENT)]
    return ["pretrain", corpus, "--teacher", teacher, *shape]


@pytest.fixture(scope="module")
def unbroken(arguments, tmp_path_factory):
    command(*arguments, "--steps", 6, "--output", folder := tmp_path_factory.mktemp("unbroken"))
    return folder


def test_the_student_is_a_plain_bert_that_learns_features_and_words(arguments, cli, tmp_path):
    length = ["--steps", 150, "--set", "teacher.passes=4", "--set", "objective.mask_rate=0.15"]
    code, out, err = cli(*arguments, *length, "--output", tmp_path)
    assert code == 0, err
    losses, metrics = [loss for _, loss in read_log(tmp_path, "train/features_loss")], json.loads(out)
    assert losses[-1] < 0.85 * losses[0] < 0.85 * 100, "it starts below the error of a constant, and learns context"
    assert metrics["mlm_loss"] < metrics["start/mlm_loss"] - 0.2
    model, report = transformers.BertForPreTraining.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(report.values())
    assert json.loads((tmp_path / "run.json").read_text())["parameters"] == model.num_parameters()
    assert len(transformers.AutoTokenizer.from_pretrained(tmp_path)) == model.config.vocab_size == 300
    assert not (tmp_path / "teacher").exists()
    assert "the hidden states of the model" in (tmp_path / "README.md").read_text()
    assert cli(*arguments, *length, "--output", tmp_path)[:2] == (0, out)
    scored = hf_bert_repro.evaluate("pretrain", model=tmp_path, data=arguments[1])
    assert scored["mlm_loss"] == pytest.approx(metrics["mlm_loss"], abs=1e-5)


@pytest.mark.parametrize("int8", [False, True])
def test_the_targets_are_stock_s_hidden_states_for_the_same_words(arguments, teacher, tmp_path, monkeypatch, int8):
    seen, step = [], Stepper.step

    def noting(stepper, stage, progress, rate):
        seen.append(stage.examples.batch(np.arange(100, 300), np.ones(200, int), fixed_shape=False))
        return step(stepper, stage, progress, rate)

    monkeypatch.setattr(Stepper, "step", noting)
    changes = settings({"teacher.int8": int8, "teacher.passes": 0.05})
    command(*arguments, *changes, "--steps", 1, "--output", tmp_path)
    batch, real = seen[0], seen[0]["attention_mask"].bool()
    ids = torch.where(batch["labels"] == -100, batch["input_ids"], batch["labels"])
    assert not torch.equal(ids, batch["input_ids"])
    ours, theirs = (transformers.AutoTokenizer.from_pretrained(folder) for folder in (tmp_path, teacher))
    ids = torch.tensor([theirs.convert_tokens_to_ids(ours.convert_ids_to_tokens(row)) for row in ids.tolist()])
    stock = transformers.BertModel.from_pretrained(teacher).requires_grad_(False)
    states = stock(ids, real, batch["token_type_ids"], output_hidden_states=True).hidden_states

    def unexplained(layer):
        inputs = np.pad(states[layer][real].numpy(), ((0, 0), (0, 1)), constant_values=1)
        targets = batch["features"][real].numpy()
        return np.mean((inputs @ np.linalg.lstsq(inputs, targets)[0] - targets) ** 2)

    assert unexplained(2) < 2e-3 < 0.02 < min(unexplained(1), unexplained(3))
    assert batch["features"][real].square().mean() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("shuffle", [True, False])
def test_a_teacher_that_reads_only_a_part_takes_a_sample_or_the_start(teacher, tmp_path, monkeypatch, shuffle):
    seen, step = [], Stepper.step

    def noting(stepper, stage, progress, rate):
        seen.extend(stage.examples.unmasked(np.arange(len(stage.examples)))["input_ids"][:, 1].tolist())
        return step(stepper, stage, progress, rate)

    monkeypatch.setattr(Stepper, "step", noting)
    first, *others = WORDS[:31]
    corpus = [{"text": f"{a} {b} {c}"} for a in (first, *others[:3]) for b in others for c in others[:8]]
    changes = STUDENT | {"teacher.shuffle": shuffle, "objective.next_sentence": False, "objective.short_rate": 0}
    hf_bert_repro.pretrain(
        corpus, teacher=teacher, recipe="tiny", max_length=24, steps=1, output=tmp_path, overrides=changes
    )
    openings = set(transformers.AutoTokenizer.from_pretrained(tmp_path).convert_ids_to_tokens(seen))
    assert openings == {first, *others[: 3 * shuffle]}


def test_a_stop_in_any_stage_or_a_lost_cache_changes_nothing(arguments, unbroken, cli, tmp_path, monkeypatch):
    def stopping(owner, name, call):
        original, calls = getattr(owner, name), []

        def wrapped(*given):
            calls.append(1)
            if len(calls) == call:
                signal.raise_signal(signal.SIGTERM)
            return original(*given)

        with monkeypatch.context() as patch:
            patch.setattr(owner, name, wrapped)
            code, _, err = cli(*arguments, "--steps", 6, "--output", tmp_path)
        assert code == 75, err
        return err

    assert "Stopped after the teacher had read 256 rows" in stopping(FeatureCache, "add", 2)
    [second] = tmp_path.glob("teacher/*/1-*")
    second.write_bytes(second.read_bytes()[:-1])
    assert "It has read 128 rows already" in stopping(Stepper, "step", 2)
    code, _, err = cli(*arguments, "--steps", 6, "--set", "teacher.layer=1", "--output", tmp_path)
    assert (code, "teacher.layer" in err, second.exists()) == (2, True, True)
    shutil.rmtree(tmp_path / "teacher")
    assert "Resuming after step 2" in cli(*arguments, "--steps", 6, "--output", tmp_path)[2]
    assert_identical(saved_weights(tmp_path), saved_weights(unbroken))


@pytest.mark.slow
def test_two_processes_end_with_the_weights_of_one(arguments, unbroken, forks, tmp_path):
    run = tmp_path / "run"
    for flags in (["--dry-run"], []):
        for child in (group := forks.group(2, command, *arguments, "--steps", 6, *flags, "--output", run)):
            child.result()
        assert ("The teacher would read 384 of" in group[0].stderr) == bool(flags)
    assert_same_weights(run, unbroken, 1e-3)


def test_the_teacher_s_time_counts_in_the_budget_and_its_cache_is_bounded(arguments, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(ModelOutput, "clear", lambda self, manifest: None)
    add = FeatureCache.add
    monkeypatch.setattr(FeatureCache, "add", lambda self, rows, size, _: add(self, rows, size, self.seconds + 0.224))
    show = CorpusStore.show
    monkeypatch.setattr(CorpusStore, "show", lambda self: clock.leave_out(-9) or show(self))  # a slow start
    assert cli(*arguments, "--time-budget", 1, "--output", tmp_path / "timed")[0] == 0
    assert len(list(tmp_path.glob("timed/teacher/*/*"))) == 2, "after a slow start, it still has half its share"
    manifest = json.loads((tmp_path / "timed/checkpoints/bert-repro.json").read_text())
    trained = read_log(tmp_path / "timed", "seconds")[-1][1]
    total = json.loads((tmp_path / "timed/run.json").read_text())["seconds"]
    assert total == pytest.approx(manifest["seconds_before"] + trained, abs=1e-2)

    bound = ["--set", "teacher.cache_gb=0.0005", "--set", "teacher.passes=0.01"]
    assert cli(*arguments, "--steps", 1, *bound, "--output", tmp_path / "bound")[0] == 0
    assert 250_000 < sum(path.stat().st_size for path in tmp_path.glob("bound/teacher/*/*")) <= 500_000


def test_a_dry_run_foresees_the_teacher_s_rows(arguments, cli, tmp_path):
    code, out, err = cli(*arguments, "--steps", 6, "--dry-run", "--output", tmp_path)
    assert (code, json.loads(out)["epochs"]) == (0, 0.25)
    assert "The teacher would read 384 of" in err
    assert len(list(tmp_path.glob("teacher/*/*"))) == 1


def test_the_vocabulary_keeps_what_the_corpus_uses_and_spells_the_rest(unbroken, teacher):
    ours, theirs = (transformers.AutoTokenizer.from_pretrained(folder) for folder in (unbroken, teacher))
    text = [word for document in DOCUMENTS for line in document for word in theirs.tokenize(line)]
    counts = {word: text.count(word) for word in WORDS}
    kept, dropped = ([counts[word] for word in WORDS if (word in ours.vocab) == side] for side in (True, False))
    assert min(kept) >= max(dropped)
    assert ours.vocab.keys() < theirs.vocab.keys() - {"neverused"}
    assert "[UNK]" not in ours.tokenize("Neverused words, 42!")
    assert CorpusStore(private(unbroken) / "corpus").manifest.unknown_tokens == 0


@pytest.mark.parametrize(
    ("config", "flags", "message"),
    [
        ({"model_type": "gpt2"}, [], "it is a decoder"),
        ({"hidden_size": 16}, [], "width of 16 is below the student's 32"),
        ({"type_vocab_size": 1}, [], "one segment type"),
        ({}, ["--max-length", 128], "reads 64 tokens at most"),
        ({}, ["--set", "teacher.layer=4"], "it has 3 layers"),
    ],
)
def test_a_teacher_that_cannot_serve_is_refused_before_any_work(config, flags, message, arguments, cli, tmp_path):
    flags = flags if "--max-length" in flags else [*flags, "--max-length", 24]
    teacher = shutil.copytree(arguments[3], tmp_path / "teacher")
    (teacher / "config.json").write_text(json.dumps(json.loads((teacher / "config.json").read_text()) | config))
    code, _, err = cli(*arguments[:3], teacher, *arguments[4:6], *arguments[8:], *flags, "--output", tmp_path / "run")
    assert (code, message in err, (tmp_path / "run").exists()) == (2, True, False)


def test_a_vocabulary_that_does_not_suit_is_refused(arguments, corpus, cli, tmp_path):
    chinese = write_corpus(tmp_path / "zh.txt", [[f"今天天气很好{n}。", "我们去公园散步。"] * 3 for n in range(40)])
    code, _, err = cli("pretrain", chinese, *arguments[2:], "--output", tmp_path / "zh")
    assert (code, "of the corpus's tokens. Choose a teacher that knows" in err) == (2, True)
    hf_bert_repro.prepare(corpus, output=tmp_path / "own")
    flags = [*arguments[2:10], *settings(STUDENT), "--steps", 1]
    code, _, err = cli("pretrain", tmp_path / "own", *flags, "--output", tmp_path / "other")
    assert (code, "The student's vocabulary has" in err) == (2, True)
    assert (
        "Name one with --teacher"
        in cli("pretrain", corpus, "--recipe", "tiny-taught", "--steps", 1, "--output", tmp_path / "alone")[2]
    )
