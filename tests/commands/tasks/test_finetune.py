import json
import os
import shutil
import sys

import pytest
import torch
import transformers
import yaml
from safetensors.torch import load_file

from hf_bert_repro import BertForSequenceClassification, TaskCollator, UserError, evaluate, finetune, predict
from hf_bert_repro.locate import shipped
from hf_bert_repro.recipe.finetune import resolve_recipe
from hf_bert_repro.recipe.finetune_defaults import DataSize, ModelSize
from hf_bert_repro.training.plan import Plan
from tests.support.models import make_model_folder, make_tokenizer
from tests.support.tasks import fit, phrases, read_jsonl, reviews, scores_of, write_csv, write_jsonl
from tests.support.training import as_first_release, private

NO_VALIDATION = {"data.validation_share": 0}


def config_of(result):
    return json.loads((result.folder / "config.json").read_text())


@pytest.mark.parametrize(
    ("task", "metric", "least"),
    [
        ("classify", "accuracy", 0.95),
        ("regress", "pearson", 0.95),
        ("squad", "exact_match", 95),
        ("squad_v2", "exact_match", 95),
        ("ner", "f1", 0.95),
        ("swag", "accuracy", 0.95),
    ],
)
def test_each_kind_learns_and_its_score_can_be_had_again_in_every_way(trained, cli, tmp_path, task, metric, least):
    result = trained(task)
    data = result.folder.parent / "validation.jsonl"
    assert result.metrics[metric] >= least
    assert result.metrics == json.loads((result.folder / "metrics.json").read_text())
    assert evaluate(task, model=result.folder, data=data) == pytest.approx(scores_of(result.metrics), rel=1e-3)
    (tmp_path / "found.jsonl").write_text(cli("predict", "--model", result.folder, "--input", data)[1])
    for predictions in (private(result.folder) / "predictions.jsonl", tmp_path / "found.jsonl"):
        assert evaluate(task, predictions=predictions, data=data) == pytest.approx(scores_of(result.metrics), rel=1e-3)


def test_the_folder_says_what_was_done_and_holds_no_pickle(trained):
    folder = trained("classify").folder
    card = (folder / "README.md").read_text()
    assert all(part in card for part in ("train.jsonl", "classify", "160"))
    assert str(folder.parent) not in card + (folder / "run.json").read_text()
    assert not [path for path in folder.rglob("*") if path.suffix in (".bin", ".pt", ".pth", ".pkl")]
    assert json.loads((folder / "confusion.json").read_text()) == {"down": {"down": 15}, "up": {"up": 15}}
    assert config_of(trained("classify"))["id2label"] == {"0": "down", "1": "up"}


def test_stock_bert_predicts_in_the_units_of_the_data(trained):
    folder = trained("regress").folder
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(["we ate good", "we ate bad"], return_tensors="pt")
    stock = transformers.BertForSequenceClassification.from_pretrained(folder)(**inputs).logits[:, 0]
    assert stock.tolist() == pytest.approx([90_000, 50_000], rel=0.05)
    assert not list(folder.glob("checkpoints/*/config.json"))


def test_a_finished_run_is_left_as_it_is(trained, base):
    result = trained("regress")
    weights, data = (result.folder / "model.safetensors").read_bytes(), result.folder.parent
    again = finetune(
        "regress",
        model=base,
        train=data / "train.jsonl",
        validation=data / "validation.jsonl",
        output=result.folder,
        recipe=result.folder / "recipe.yaml",
    )
    assert (again, (result.folder / "model.safetensors").read_bytes()) == (result, weights)


def test_the_null_threshold_is_tuned_saved_and_used(trained):
    result = trained("squad_v2")
    assert config_of(result)["finetuning"]["task"]["null_threshold"] == result.metrics["best_f1_thresh"] != 0
    assert result.metrics["f1"] == pytest.approx(result.metrics["best_f1"])
    asked = {"question": "who", "context": "we went red home"}
    assert predict(result.folder, **asked)[0]["answer"] == ""
    assert predict(result.folder, **asked, null_threshold=1000)[0]["answer"] != ""
    official = json.loads((private(result.folder) / "predictions.json").read_text())
    assert (len(official), official["q0"], official["q1"]) == (30, "ada moss", "")


def test_several_labels_from_a_spreadsheet_like_file(tmp_path, base, cli):
    cues = {"good": "up", "bad": "", "good red": "up|warm", "red": "warm"}
    table = write_csv(tmp_path / "a.csv", [("Note", "Topics"), *((t, cues[c]) for t, c in phrases(200, *cues))])
    flags = ["--label-separator", "|", "--steps", 200, "--lr", 2e-3, "--set", "training.eval_every=0"]
    code, out, err = cli("finetune", "classify", "--model", base, "--train", table, "--output", tmp_path / "m", *flags)
    assert code == 0, err
    assert json.loads(out)["f1"] > 0.95
    assert "20 of the 200 examples are held out" in err
    assert [sorted(p["labels"]) for p in predict(tmp_path / "m", ["we good red ate", "we bad ate"])] == [
        ["up", "warm"],
        [],
    ]
    assert evaluate("classify", model=tmp_path / "m", data=table)["f1"] > 0.95  # the separator is remembered


def test_both_mnli_dev_sets_are_scored_and_a_collapse_gets_a_warning(tmp_path, base, cli):
    for name, count in {"train": 6, "dev_matched": 3, "dev_mismatched": 6}.items():
        rows = [("a " * 80, "b", label) for label in ("entailment", "neutral", "contradiction") * (count // 3)]
        write_csv(tmp_path / f"{name}.tsv", [("sentence1", "sentence2", "gold_label"), *rows], delimiter="\t")
    code, out, err = cli(
        "finetune", "mnli", "--model", base, "--data", tmp_path, "--output", tmp_path / "m", "--steps", 1
    )
    expected = {"accuracy": 1 / 3, "examples": 3, "accuracy_mismatched": 1 / 3, "examples_mismatched": 6}
    assert (code, scores_of(json.loads(out))) == (0, pytest.approx(expected))
    assert "Train: 6 examples; 6 truncated to 64 tokens" in err
    assert "predicts the same for every validation example" in err
    assert len(read_jsonl((tmp_path / "m-private" / "predictions_mismatched.jsonl").read_text())) == 6


def test_the_best_weights_and_their_predictions_are_kept(tmp_path, base):
    # The validation labels are the wrong way round, so learning makes the score worse.
    flipped = [row | {"label": {"up": "down", "down": "up"}[row["label"]]} for row in reviews(30, seed=1)]
    result = fit(tmp_path, "classify", base, reviews(), flipped, keep_best=True, overrides={"training.eval_every": 2})
    log = read_jsonl((result.folder / "log.jsonl").read_text())
    scores = [row["eval/accuracy"] for row in log if "eval/accuracy" in row]
    assert result.metrics["accuracy"] == max(scores) > scores[-1]
    for scored in ({"model": result.folder}, {"predictions": private(result.folder) / "predictions.jsonl"}):
        assert evaluate("classify", data=tmp_path / "validation.jsonl", **scored) == scores_of(result.metrics)


def test_one_seed_covers_the_new_head(tmp_path, base):
    runs = [
        fit(tmp_path / str(n), "classify", base, reviews(8), steps=1, seed=seed, overrides={"head.start": "random"})
        for n, seed in enumerate([1, 1, 2])
    ]
    first, same, other = (load_file(run.folder / "model.safetensors")["classifier.weight"] for run in runs)
    assert torch.equal(first, same)
    assert (first - other).abs().max() > 0.05


def test_a_model_can_be_fine_tuned_again_for_another_kind(tmp_path, trained):
    rows = [{"tokens": ["the", "day"], "tags": ["DET", "NOUN"]}, {"tokens": ["day"], "tags": ["NOUN"]}]
    result = fit(tmp_path, "ner", trained("regress").folder, rows, rows, steps=20, keep_best=True)
    assert scores_of(result.metrics) == {"accuracy": 1, "examples": 2}
    assert [word["type"] for word in predict(result.folder, "the day")[0]["words"]] == ["DET", "NOUN"]


def test_an_old_head_is_kept_only_if_it_means_the_same(tmp_path, trained):
    def largest_change(task, rows):
        old = trained(task).folder
        new = fit(tmp_path / str(len(rows)), task, old, rows, steps=1, lr=1e-6).folder
        before, after = (load_file(folder / "model.safetensors")["classifier.weight"] for folder in (old, new))
        return (after - before).abs().max(), after.abs().max()

    assert largest_change("classify", reviews(8))[0] < 1e-5
    assert largest_change("classify", [row | {"label": row["label"] + "x"} for row in reviews(9)])[0] > 0.05
    assert largest_change("regress", [{"text": f"t{n}", "label": n} for n in range(10)])[1] < 10  # not in prices


@pytest.fixture
def planned(monkeypatch):
    """The recipe that `finetune` would train with."""

    class Stopped(Exception):
        pass

    def stop(run, job, recipe, rows):
        raise Stopped(recipe)

    def plan(*arguments, **flags):
        with pytest.raises(Stopped) as stopped:
            finetune(*arguments, **flags)
        return stopped.value.args[0]

    monkeypatch.setattr("hf_bert_repro.runs.run.Run.train", stop)
    return plan


def test_extra_epochs_go_by_rows_and_not_by_documents(tmp_path, base, planned):
    rows = [{"document_id": n % 2, "tokens": ["ada"] * 6, "tags": ["B-PER"] * 6} for n in range(60)]
    path = write_jsonl(tmp_path / "a.jsonl", rows)
    flags = {"train": path, "validation": path, "batch_size": 1, "output": tmp_path / "m"}
    flags["overrides"] = {"task.document_context": True}
    assert planned("ner", model=base, **flags).training.epochs == 7  # 400 steps; two rows would get all 20


def test_a_model_of_several_numbers_cannot_predict_but_can_be_fine_tuned(tmp_path, cases, planned):
    folder = make_model_folder(tmp_path / "a", BertForSequenceClassification, num_labels=3, problem_type="regression")
    with pytest.raises(UserError, match="several numbers"):
        predict(folder, "a")
    assert planned("classify", model=folder, train=cases / "reviews.csv", output=tmp_path / "m").training.epochs == 20


def test_answers_that_are_all_outside_their_contexts_are_refused(tmp_path, base):
    with pytest.raises(UserError, match="nothing to train on"):
        fit(tmp_path, "squad", base, [{"question": "who", "context": f"c{n}", "answer": "yes"} for n in range(4)])


def test_a_collator_names_a_row_that_is_too_long():
    with pytest.raises(UserError, match="3 tokens, but `length` is 2"):
        TaskCollator(make_tokenizer(), length=2)([{"input_ids": [2, 5, 3], "token_type_ids": [0, 0, 0]}])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_file_whose_name_is_not_utf8(tmp_path, base, cli):
    path = write_jsonl(tmp_path / os.fsdecode(b"caf\xe9.jsonl"), reviews(8))
    assert "caf\ufffd.jsonl" in cli("inspect", "classify", path)[1]
    result = finetune("classify", model=base, train=path, output=tmp_path / "m", steps=1, overrides=NO_VALIDATION)
    assert "caf\ufffd.jsonl" in (result.folder / "README.md").read_text(encoding="utf-8")


def test_changed_data_is_refused_on_resume(tmp_path, base):
    fit(tmp_path, "classify", base, reviews(8), steps=1)
    with pytest.raises(UserError, match="train data: was"):
        fit(tmp_path, "classify", base, reviews(8, seed=5), steps=1)


@pytest.mark.parametrize("first_release", [False, True])
def test_a_stopped_run_keeps_its_settings_when_the_defaults_change(first_release, tmp_path, base, monkeypatch, capsys):
    def run(name, **changes):
        settings = {"steps": 6, "save_every": 3, "lr": None, "batch_size": None, "max_length": None}
        return fit(tmp_path / name, "regress", base, rows, **settings | changes)

    rows = [{"text": text, "price": len(text)} for text, _ in phrases(40, "good", "bad")]
    expected = run("unbroken")
    with monkeypatch.context() as patch:
        patch.setattr(Plan, "finished", lambda _, progress: 1 / (4 - progress.step) < 0)
        with pytest.raises(ZeroDivisionError):
            run("stopped")
    if first_release:
        as_first_release(tmp_path / "stopped/model")

    shutil.copytree(shipped("recipes"), tmp_path / "recipes")
    later = {"training": {"epochs": 2, "batch_size": 5, "max_length": 8}, "data": {"validation_share": 0.5}}
    (tmp_path / "recipes/finetune/table.yaml").write_text(yaml.safe_dump(later | {"optimizer": {"name": "lamb"}}))
    monkeypatch.setattr("hf_bert_repro.recipe.base.shipped", tmp_path.joinpath)
    monkeypatch.setattr("hf_bert_repro.recipe.finetune_defaults._RATE_BY_WIDTH", ((128, 0.5),))

    for change in ({"lr": 0.5}, {"batch_size": 5}, {"steps": None, "epochs": 1}):
        with pytest.raises(UserError, match="other settings"):
            run("stopped", **change)
    capsys.readouterr()
    resumed = run("stopped")
    err = capsys.readouterr().err
    assert "Resuming after step 3" in err
    assert "optimizer.name: was adamw, is now lamb" in err
    for name in ("model.safetensors", "recipe.yaml", "../model-private/predictions.jsonl"):
        assert (resumed.folder / name).read_bytes() == (expected.folder / name).read_bytes()


@pytest.mark.draws
def test_labels_stay_text_in_the_confusion_matrix(tmp_path, base, recwarn):
    rows = [{"text": f"t{n}", "label": label} for n, label in enumerate(["$\\frac{$", "好評", "a\nb"] * 2)]
    result = fit(tmp_path, "classify", base, rows, rows, steps=1)
    assert list(json.loads((result.folder / "confusion.json").read_text())) == ["$\\frac{$", "a\nb", "好評"]
    assert all((result.folder / name).read_bytes().startswith(b"\x89PNG") for name in ("confusion.png", "curves.png"))
    assert not [each for each in recwarn if "Glyph" in str(each.message)]


def test_a_row_with_no_label_is_named_and_left_out(tmp_path, base, cases, cli):
    flags = ["--train", cases / "missing_label.csv", "--output", tmp_path / "m", "--steps", 1]
    code, _, err = cli("finetune", "classify", "--model", base, *flags)
    assert (code, "missing_label.csv, line 3" in err) == (0, True)
    assert json.loads((tmp_path / "m/run.json").read_text())["data"]["counts"] == {"training examples": 2}


def test_text_that_the_vocabulary_cannot_spell_gets_a_warning(tmp_path, base, cases, cli):
    flags = ["--train", cases / "reviews_big5.csv", "--output", tmp_path / "m", "--steps", 1]
    assert "are [UNK]" in cli("finetune", "classify", "--model", base, *flags)[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["classify", "--train", "reviews.csv", "--train", "reviews_excel.csv"], "--train takes one value"),
        (["clasify", "--train", "reviews.csv"], "Did you mean classify?"),
        (["classify"], "no default data"),
        (["classify", "--train", "reviews.csv", "--data", "."], "not both"),
        (["classify", "--train", "reviews.csv", "--validation", "bare_quotes.tsv"], "other kinds of text"),
        (["classify", "--train", "one_sentence_documents.txt"], "has no labels"),
        (["classify", "--train", "reviews.csv", "--max-length", "65"], "beyond the model's 64 positions"),
        (["classify", "--train", "reviews.csv", "--max-length", "5"], "at least 8"),
        (["classify", "--train", "reviews.csv", "--set", "task.window_stpe=1"], "did you mean task.window_step"),
        (["regress", "--train", "reviews.csv"], "line 2: 'positive' is not a number"),
    ],
)
def test_mistakes_are_refused_before_training(tmp_path, base, cases, cli, monkeypatch, arguments, message):
    monkeypatch.chdir(cases)
    code, out, err = cli("finetune", *arguments, "--model", base, "--output", tmp_path / "m")
    assert (code, out) == (2, "")
    assert message in err
    assert not (tmp_path / "m").exists()


@pytest.mark.parametrize(
    ("name", "epochs", "rate", "batch", "length"),
    [
        ("glue", 3, 3e-5, 32, 128),
        ("squad", 3, 5e-5, 32, 384),
        ("squad_v2", 2, 5e-5, 48, 384),
        ("swag", 3, 2e-5, 16, 128),
    ],
)
def test_defaults_are_those_of_the_paper(name, epochs, rate, batch, length):
    recipe = resolve_recipe(name, None, {})
    training = recipe.training
    assert (training.epochs, recipe.optimizer.lr, training.batch_size, training.max_length) == (
        epochs,
        rate,
        batch,
        length,
    )


def test_defaults_suit_small_models_and_data_but_yield_to_the_user(tmp_path):
    small = {"model": ModelSize(128, 2, positions=64), "data": DataSize(rows=400, examples=400)}
    recipe = resolve_recipe("table", None, {}, **small)
    assert (recipe.optimizer.lr, recipe.training.epochs, recipe.training.max_length) == (7.3e-4, 16, 64)
    (path := tmp_path / "mine.yaml").write_text(yaml.safe_dump({"optimizer": {"lr": 0.5}, "training": {"epochs": 2}}))
    recipe = resolve_recipe("table", path, {"training.steps": 7}, **small)
    assert (recipe.optimizer.lr, recipe.training.epochs, recipe.training.steps) == (0.5, None, 7)
