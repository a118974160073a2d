"""`pretrain` from the outside."""

import json
import random
import shutil

import numpy as np
import pytest
import torch
import transformers
import yaml
from safetensors.torch import load_file

import hf_bert_repro
from hf_bert_repro.corpus.pretraining import PretrainingExamples
from hf_bert_repro.corpus.store import CorpusStore
from hf_bert_repro.locate import shipped
from hf_bert_repro.model import BertForMaskedLM
from hf_bert_repro.recipe.corpus import ObjectiveSettings
from hf_bert_repro.training.plan import Plan
from tests.support.models import make_model_folder
from tests.support.training import as_first_release, private

SMALL = ["--recipe", "tiny", "--max-length", 32, "--batch-size", 16, "--set", "model.hidden_size=64"]
NAMES = ["ada", "boris", "chen", "dara", "emil", "farid", "greta", "hugo"]
DEEDS = ["feeds the hungry goat", "paints a wooden fence", "reads an old newspaper", "drinks some black coffee"]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Each document follows one person, and each verb has its own object."""
    draw = random.Random(0)
    documents = [
        "\n".join(f"Today {name} {draw.choice(DEEDS)} again." for _ in range(draw.randint(6, 14)))
        for name in draw.choices(NAMES, k=200)
    ]
    path = tmp_path_factory.mktemp("text") / "diary.txt"
    path.write_text("\n\n".join(documents))
    return path


@pytest.fixture(scope="module")
def trained(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    changes = {"model.hidden_size": 64}
    return hf_bert_repro.pretrain(
        corpus, recipe="tiny", output=folder, steps=250, max_length=32, batch_size=16, overrides=changes
    )


def test_stock_fills_masks_with_what_was_learnt(trained):
    assert trained.metrics["mlm_loss"] < trained.metrics["unigram_loss"] - 1.5
    fill = transformers.pipeline("fill-mask", model=str(trained.folder))
    assert type(fill.model) is transformers.BertForMaskedLM
    assert fill("Today chen feeds the [MASK] goat again.")[0]["token_str"] == "hungry"
    assert fill.model.config.hidden_dropout_prob == fill.model.config.attention_probs_dropout_prob == 0  # as trained
    expected = {"README.md", "recipe.yaml", "metrics.json", "log.jsonl", "curves.png", "checkpoints"}
    assert expected <= {path.name for path in trained.folder.iterdir()}


def test_held_out_figures_are_what_stock_computes(trained):
    store = CorpusStore(private(trained.folder) / "corpus")
    examples = PretrainingExamples(store, ObjectiveSettings(), max_length=32, seed=0, held_out=True)
    rows = np.arange(len(examples))
    batch = examples.batch(rows, 0 * rows, fixed_shape=False)
    del batch["masked_positions"], batch["token_count"]
    output = transformers.BertForPreTraining.from_pretrained(trained.folder)(**batch)
    chosen = batch["labels"] != -100
    counts = np.bincount(store.tokens[: store.training_tokens], minlength=len(store.tokenizer)) + 1
    metrics = trained.metrics
    assert metrics["mlm_loss"] + metrics["nsp_loss"] == pytest.approx(output.loss.item(), abs=1e-4)
    hits = (output.prediction_logits.argmax(-1) == batch["labels"])[chosen]
    assert metrics["mlm_accuracy"] == pytest.approx(hits.float().mean().item(), abs=2e-3)
    hits = output.seq_relationship_logits.argmax(-1) == batch["next_sentence_label"]
    assert metrics["nsp_accuracy"] == pytest.approx(hits.float().mean().item())
    assert metrics["unigram_loss"] == pytest.approx(-np.log(counts / counts.sum())[batch["labels"][chosen]].mean())


@pytest.mark.parametrize("prepared", [False, True])
def test_evaluate_repeats_the_run_s_figures(prepared, trained, corpus, cli):
    data = private(trained.folder) / "corpus" if prepared else corpus
    code, out, _ = cli("evaluate", "pretrain", "--model", trained.folder, "--data", data)
    assert code == 0
    final = {name: value for name, value in trained.metrics.items() if name != "start/mlm_loss"}
    assert json.loads(out) == pytest.approx(final, abs=1e-5)


def test_the_same_command_reuses_its_work_and_its_recipe_repeats_it(trained, corpus, cli, tmp_path):
    stamps = {path: path.stat().st_mtime_ns for path in trained.folder.glob("**/*.bin")}
    code, out, err = cli("pretrain", corpus, *SMALL, "--steps", 250, "--output", trained.folder)
    assert (code, json.loads(out)) == (0, trained.metrics)
    assert all(text in err for text in ("200 documents", "[UNK] rate", "already finished", "guesses:", "Next:"))
    assert stamps == {path: path.stat().st_mtime_ns for path in stamps}
    again = hf_bert_repro.pretrain(corpus, recipe=trained.folder / "recipe.yaml", output=tmp_path)
    assert again.metrics == trained.metrics


def test_a_recipe_is_chosen_and_announced(corpus, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code, _, err = cli("pretrain", corpus, "--steps", 2)
    assert code == 0
    assert "Chose the tiny recipe" in err
    assert len(list(tmp_path.glob("runs/*/model.safetensors"))) == 1


@pytest.mark.parametrize(
    ("steps", "given", "rate"),
    [(2, {}, 0.0), (30, {}, 0.1), (30, {"model.dropout": 0}, 0.0)],
    ids=["few", "many", "set"],
)
def test_dropout_comes_on_when_the_corpus_is_repeated_often(steps, given, rate, corpus, tmp_path, capsys):
    little = tmp_path / "little.txt"
    little.write_text("\n\n".join(corpus.read_text().split("\n\n")[:6]))  # about 500 tokens, or one batch

    def weights(name, overrides):
        settings = {"recipe": "tiny", "steps": steps, "max_length": 32, "batch_size": 16, "overrides": overrides}
        folder = hf_bert_repro.pretrain(little, output=tmp_path / name, **settings).folder
        assert yaml.safe_load((folder / "recipe.yaml").read_text())["model"]["dropout"] == overrides.get(
            "model.dropout", rate
        )
        return (folder / "model.safetensors").read_bytes()

    chosen = weights("chosen", given)
    assert ("Chose a dropout" in capsys.readouterr().err) == bool(rate)
    assert chosen == weights("same", {"model.dropout": rate}) != weights("other", {"model.dropout": 0.1 - rate})


def test_the_default_folder_is_found_again_after_harmless_changes(corpus, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("pretrain", corpus.parent, *SMALL, "--steps", 1)[0] == 0
    harmless = ["--save-every", 5, "--set", "corpus.workers=1", "--set", "training.eval_every=0"]
    assert "already finished" in cli("pretrain", f"{corpus.parent}/", *SMALL, "--steps", 1, *harmless)[2]


def test_a_run_sized_for_another_device_keeps_its_size(corpus, tmp_path, monkeypatch):
    hf_bert_repro.pretrain(corpus, steps=1, output=tmp_path)
    claim = tmp_path / "checkpoints" / "bert-repro.json"
    claim.write_text(claim.read_text().replace('"device": "cpu"', '"device": "gpu"'))
    asked = []
    monkeypatch.setattr(
        "hf_bert_repro.pretraining.request.choose_size", lambda _, on_cpu, **__: asked.append(on_cpu) or "tiny"
    )
    hf_bert_repro.pretrain(corpus, steps=1, output=tmp_path)
    assert asked == [False]


@pytest.mark.parametrize("first_release", [False, True])
def test_a_stopped_run_keeps_its_settings_when_the_defaults_change(
    first_release, corpus, tmp_path, monkeypatch, capsys
):
    settings = {"recipe": "tiny", "steps": 6, "save_every": 3, "max_length": 32, "batch_size": 4}
    expected = hf_bert_repro.pretrain(corpus, output=tmp_path / "unbroken", **settings)
    with monkeypatch.context() as patch:
        patch.setattr(Plan, "finished", lambda _, progress: 1 / (4 - progress.step) < 0)
        with pytest.raises(ZeroDivisionError):
            hf_bert_repro.pretrain(corpus, output=tmp_path / "run", **settings)
    if first_release:
        as_first_release(tmp_path / "run")

    shutil.copytree(shipped("recipes"), tmp_path / "recipes")
    tiny = yaml.safe_load((tmp_path / "recipes/pretrain/tiny.yaml").read_text())
    tiny |= {"optimizer": {"name": "lamb", "lr": 0.5}, "corpus": {"vocab_size": 70}, "objective": {"mask_rate": 0.5}}
    (tmp_path / "recipes/pretrain/tiny.yaml").write_text(yaml.safe_dump(tiny))
    monkeypatch.setattr("hf_bert_repro.recipe.base.shipped", tmp_path.joinpath)

    for change in ({"lr": 0.5}, {"recipe": "mini"}, {"recipe": "tiny+no-nsp"}, {"steps": None, "epochs": 1}):
        with pytest.raises(hf_bert_repro.UserError, match=r"other settings|differs from this one"):
            hf_bert_repro.pretrain(corpus, output=tmp_path / "run", **settings | change)
    capsys.readouterr()
    resumed = hf_bert_repro.pretrain(corpus, output=tmp_path / "run", **settings)
    err = capsys.readouterr().err
    assert "Resuming after step 3" in err
    assert "optimizer.name: was muon, is now lamb" in err
    for name in ("model.safetensors", "recipe.yaml"):
        assert (resumed.folder / name).read_bytes() == (expected.folder / name).read_bytes()


def test_leaving_out_a_flag_is_another_run(trained, corpus, cli):
    code, _, err = cli("pretrain", corpus, *SMALL[:4], *SMALL[6:], "--steps", 250, "--output", trained.folder)
    assert code == 2
    assert "training.batch_size: was 16, is now 32" in err


def test_evaluate_holds_out_the_documents_that_training_did(corpus, tmp_path):
    result = hf_bert_repro.pretrain(corpus, recipe="tiny", layout="file", steps=1, max_length=32, output=tmp_path)
    final = {name: value for name, value in result.metrics.items() if name != "start/mlm_loss"}
    assert hf_bert_repro.evaluate("pretrain", model=tmp_path, data=corpus) == pytest.approx(final, abs=1e-5)


def test_a_dry_run_foretells_the_run_and_leaves_only_the_corpus(corpus, cli, tmp_path):
    phases = "training.phases=[{share: 0.75, max_length: 16}, {share: 0.25, max_length: 32, batch_size: 4}]"
    command = ["pretrain", corpus, *SMALL[:2], *SMALL[4:], "--set", phases, "--steps", 40, "--output", tmp_path]
    code, out, err = cli(*command, "--dry-run")
    assert (code, "would take about" in err) == (0, True)
    assert {path.name for path in tmp_path.iterdir()} == {"checkpoints", "corpus"}
    assert cli(*command)[0] == 0
    cost, record = json.loads(out), json.loads((tmp_path / "run.json").read_text())
    assert cost["steps"] == record["steps"]
    assert cost["tokens"] == pytest.approx(record["tokens"], rel=0.03)
    assert cost["peak_memory_bytes"] > 10**8


def test_continuing_keeps_every_head_and_adds_words(corpus, cli, tmp_path):
    base = make_model_folder(tmp_path / "base", max_position_embeddings=48)
    (tmp_path / "words.txt").write_text("goat\nnewspaper\n")
    flags = ["--add-words", tmp_path / "words.txt", "--lr", 1e-9, "--set", "objective.next_sentence=false"]
    code, out, err = cli("pretrain", corpus, "--from", base, "--steps", 2, *flags, "--output", tmp_path / "more")
    assert code == 0, err
    assert "nsp_loss" not in json.loads(out)
    before, after = (load_file(tmp_path / name / "model.safetensors") for name in ("base", "more"))
    torch.testing.assert_close({key: after[key][: len(value)] for key, value in before.items()}, before)
    old, new = (transformers.AutoTokenizer.from_pretrained(tmp_path / name) for name in ("base", "more"))
    assert new.tokenize("goat") == ["goat"]
    table = after["bert.embeddings.word_embeddings.weight"]
    torch.testing.assert_close(table[new.convert_tokens_to_ids("goat")], table[old.encode("goat")[1:-1]].mean(0))
    assert yaml.safe_load((tmp_path / "more" / "recipe.yaml").read_text())["model"]["hidden_size"] == 32


def test_an_untrained_next_sentence_head_is_neither_saved_nor_scored(corpus, tmp_path):
    base = make_model_folder(tmp_path / "base", BertForMaskedLM)
    off = {"objective.next_sentence": False}
    result = hf_bert_repro.pretrain(corpus, from_model=base, steps=1, overrides=off, output=tmp_path / "more")
    assert not any("seq_relationship" in key for key in load_file(result.folder / "model.safetensors"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("empty.txt", "empty"),
        ("picture.txt", "binary"),
        ("./absent/texts", "absent/texts"),
        ("{cases}/one_sentence_documents.txt", "too short"),
        ("{corpus} --set training.stpes=3", "did you mean training.steps"),
        ("{corpus} --recipe tinny", "no recipe tinny"),
        ("{corpus} --max-length 513", "beyond the model's 512 positions"),
        ("{corpus} --from base --max-length 64", "beyond the model's 48 positions"),
        ("{corpus} --from base --set model.hidden_size=64", "keeps its architecture"),
        ("{corpus} --from base --tokenizer other", "not that of base"),
        ("{corpus} --from ./absent", "no folder ./absent"),
        ("{corpus} --set model.hidden_act=gleu", "gleu"),
    ],
)
def test_bad_input_is_refused_before_training(arguments, message, corpus, cases, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.txt").touch()
    (tmp_path / "picture.txt").write_bytes(b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(4000))
    make_model_folder(tmp_path / "base", max_position_embeddings=48)
    make_model_folder(tmp_path / "other", cased=True)
    arguments = [word.format(corpus=corpus, cases=cases) for word in arguments.split()]
    code, out, err = cli("pretrain", *arguments, "--output", "run")
    assert (code, out) == (2, "")
    assert message in err
    assert "Training for" not in err
    assert cli("pretrain", corpus, *SMALL, "--steps", 1, "--output", "run")[0] == 0  # the folder is still usable


def test_other_work_is_never_overwritten(trained, corpus, cli, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert cli("pretrain", corpus, "--output", tmp_path)[0] == 2
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
    files = {path: path.read_bytes() for path in trained.folder.rglob("*") if path.is_file() and path.suffix != ".lock"}
    for change in (["--steps", 251], ["--steps", 250, "--vocab-size", 90]):
        assert cli("pretrain", corpus, *SMALL, *change, "--output", trained.folder)[0] == 2
    assert files == {path: path.read_bytes() for path in files}


@pytest.mark.slow
def test_the_first_run_needs_no_corpus_and_learns_at_once(tmp_path):
    metrics = hf_bert_repro.pretrain(steps=300, output=tmp_path).metrics
    assert metrics["mlm_loss"] < metrics["unigram_loss"] - 1.3


def test_a_continued_run_reports_its_start_and_its_words(trained, corpus, cli, tmp_path):
    (tmp_path / "words.txt").write_text("hungry goat\n")
    length = ["--steps", 2, "--max-length", 32, "--add-words", tmp_path / "words.txt"]
    code, out, err = cli("pretrain", corpus, "--from", trained.folder, *length, "--output", tmp_path / "words")
    assert code == 0
    assert f"at the start: {json.loads(out)['start/mlm_loss']:.2f}" in err
    assert "Words added to the vocabulary (1; tokenizer.json lists them): 'hungry goat'" in err
    again = hf_bert_repro.pretrain(corpus, from_model=trained.folder, output=tmp_path / "same", steps=2, max_length=32)
    assert again.metrics["start/mlm_loss"] == pytest.approx(trained.metrics["mlm_loss"])


@pytest.mark.parametrize(("length", "warned"), [(["--time-budget", "1h"], True), (["--epochs", 30], False)])
def test_a_run_that_would_repeat_its_corpus_to_no_use_is_told(length, warned, trained, cli, tmp_path):
    code, _, err = cli(
        "pretrain", private(trained.folder) / "corpus", *SMALL, *length, "--dry-run", "--output", tmp_path
    )
    assert (code, "would repeat the corpus about" in err) == (0, warned)


def test_a_sentence_encoder_is_not_continued_without_a_warning(corpus, cli, tmp_path):
    model = make_model_folder(tmp_path / "model")
    (model / "1_Pooling").mkdir()
    for name in ("modules.json", "1_Pooling/config.json"):
        (model / name).write_text("{}")
    code, _, err = cli("pretrain", corpus, "--from", model, "--steps", 1, "--output", tmp_path / "run")
    assert code == 0
    assert err.index("ruin its sentence vectors") < err.index("Training for")
