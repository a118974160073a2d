"""What a release stored opens whole. Each test repeats a user's command in the folder that the release left."""

import json
import re
import shlex
from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import load_file

import hf_bert_repro
from tests.promises.comparing import CLOSE, ROUGHLY, assert_publishable, files, read_lines
from tests.promises.recorded import each_entry, each_release, read_json
from tests.support.records import assert_holds

pytestmark = pytest.mark.usefixtures("stored")


def read_recipe(folder):
    return yaml.safe_load(Path(folder, "recipe.yaml").read_bytes())


def learnt_settings(folder):
    """A run's recipe, but for the precision: `auto` may be stored as what it stood for."""
    recipe = read_recipe(folder)
    del recipe["training"]["precision"], recipe["version"]
    return recipe


def assert_continued(folder, log):
    """Rows hold the clock's readings, so a run that began again would not repeat them."""
    now = read_lines(Path(folder, "log.jsonl"))
    assert 0 < len(log) < len(now)
    assert_holds(now[: len(log)], log)
    assert now[len(log)]["step"] >= log[-1]["step"]


@each_release("expected.json", "corpus")
def test_a_prepared_corpus_is_reused_untouched(release, case, run):
    before = files("corpus")
    assert_holds(run(case["command"]), case["printed"])
    run("pretrain corpus --recipe pretrained/recipe.yaml --steps 1 --output again")
    assert read_json("again/run.json")["data"] == read_json("pretrained/run.json")["data"]
    assert files("corpus") == before


@each_release("expected.json", "half-corpus")
def test_a_half_prepared_corpus_is_finished(release, case, run):
    assert not Path("half-corpus/tokens.bin").exists()
    [tally] = Path("half-corpus/.preparing").rglob("tally.json")
    tally.write_text(json.dumps(read_json(tally) | {"sentences": 12345}))  # lost if the shard is tokenised again
    assert_holds(run(case["command"]), [case["printed"][0] | {"sentences": 12345}])
    for name in ("tokens.bin", "marks.bin", "documents.bin", "counts.bin"):
        assert Path("half-corpus", name).read_bytes() == Path("corpus", name).read_bytes()


@each_entry("expected.json", "stopped")
def test_a_stopped_run_goes_on_with_its_own_settings(release, name, case, run):
    folder = Path(case["folder"])
    settings, log, defaults = learnt_settings(folder), read_lines(folder / "log.jsonl"), {*Path("runs").iterdir()}
    assert (folder / "checkpoints" / f"step-{case['step']}").is_dir()

    printed = run(case["command"])

    private = {Path(f"{folder}-private")} if folder in defaults else set()
    assert {*Path("runs").iterdir()} == defaults | private, "the command chose another folder"
    assert_continued(folder, log)
    assert_holds(learnt_settings(folder), settings)
    if "weights" in case:
        assert_holds(printed, case["printed"], CLOSE)
        weights = load_file(folder / "model.safetensors")
        torch.testing.assert_close(weights, load_file(case["weights"]), atol=2e-5, rtol=0)
    else:
        [scores], [expected] = printed, case["printed"]
        assert scores.keys() >= expected.keys()
        assert_holds(scores, {key: value for key, value in expected.items() if key.endswith("loss")}, ROUGHLY)
    assert read_json(folder / "run.json")["steps"] == case["steps"]


@each_entry("expected.json", "finished")
def test_a_finished_run_stays_finished(release, name, case, run):
    kept = ("*.safetensors", "config.json", "metrics.json", "log.jsonl", "run.json")
    before, settings = files(name, *kept), learnt_settings(name)
    assert_holds(run(case["command"]), case["printed"])
    assert files(name, *kept) == before
    assert_holds(learnt_settings(name), settings)


@each_entry("expected.json", "finished")
def test_a_model_predicts_the_same(release, name, case, run):
    assert_holds(run(case["predict"]["command"]), case["predict"]["printed"], CLOSE)


@each_release("expected.json", "finished")
def test_the_tuned_threshold_is_the_one_in_the_config(release, case, run):
    predict, config = case["answers"]["predict"], read_json("answers/config.json")
    tuned = config["finetuning"]["task"]["null_threshold"]
    assert tuned == pytest.approx(case["answers"]["printed"][0]["best_f1_thresh"])
    assert not all(each["answer"] for each in predict["printed"])
    config["finetuning"]["task"]["null_threshold"] = 1000.0
    Path("answers/config.json").write_text(json.dumps(config))
    assert all(each["answer"] for each in run(predict["command"]))


@each_entry("expected.json", "finished")
def test_a_model_can_be_published(release, name, case, run):
    assert_publishable(name, case, run)


@each_entry("expected.json", "finished")
def test_a_stored_recipe_starts_a_run_with_its_settings(release, name, case, run):
    settings = learnt_settings(name)
    settings["training"] |= {"steps": 1, "epochs": None}
    command = re.sub(r" --(recipe|steps|output) \S+", "", case["command"])
    run(f"{command} --recipe {name}/recipe.yaml --steps 1 --output again")
    assert_holds(learnt_settings("again"), settings)


@each_release("expected.json", "sweep")
def test_a_finished_sweep_gives_its_results_without_training(release, case, run):
    before, results = files("sweep", "*.safetensors", "log.jsonl"), read_json("sweep/results.json")
    assert results["comparisons"]
    run(case["command"])
    assert_holds(read_json("sweep/results.json"), results, 1e-9)
    assert files("sweep", "*.safetensors", "log.jsonl") == before


@each_release("expected.json", "stopped-sweep")
def test_a_stopped_sweep_keeps_its_runs_and_finishes_the_last(release, case, run):
    done = read_json("stopped-sweep/sweep.json")["trials"]
    [stopped] = {path.parent.parent for path in Path("stopped-sweep").rglob("step-*")}
    settings, log = learnt_settings(stopped), read_lines(stopped / "log.jsonl")

    run(case["command"])

    trials = read_json("stopped-sweep/sweep.json")["trials"]
    assert_holds(trials[: len(done)], done)
    assert_continued(stopped, log)
    assert_holds(learnt_settings(stopped), settings)
    untimed = [{key: value for key, value in trial.items() if key != "seconds"} for trial in case["trials"]]
    assert_holds(trials, untimed, CLOSE)
    assert read_json("stopped-sweep/results.json")["results"]


@each_release("expected.json", "evaluation")
def test_a_stopped_evaluation_keeps_the_predictions_that_it_has(release, case, run):
    [journal] = Path().glob(".scored.jsonl.*.resume")
    title, chunk = journal.read_bytes().splitlines(keepends=True)
    start, predictions = json.loads(chunk)
    assert 0 < len(predictions) < len(case["predictions"])
    predictions[0]["score"] = 0.125  # which no new pass through the model would give
    journal.write_bytes(title + json.dumps([start, predictions]).encode() + b"\n")

    assert_holds(run(case["command"]), case["printed"], CLOSE)

    first, *others = case["predictions"]
    assert_holds(read_lines(shlex.split(case["command"])[-1]), [first | {"score": 0.125}, *others], CLOSE)
    assert not journal.exists()


@each_entry("expected.json", "reports")
def test_a_command_reports_the_same(release, name, case, run):
    assert case
    assert_holds(run(name), case, CLOSE)


@each_release("expected.json", "finished")
def test_results_and_task_data_keep_their_attributes(release, case):
    result = hf_bert_repro.pretrain("corpus", recipe="pretrained/recipe.yaml", output="pretrained")
    assert result.folder == Path("pretrained")
    assert_holds([result.metrics], case["pretrained"]["printed"])
    data = hf_bert_repro.TaskData(
        "classify", "classes", train="inputs/reviews.csv", validation="inputs/reviews-dev.csv"
    )
    assert data.splits == {"train": data.train, "validation": data.validation}
    model = hf_bert_repro.BertForSequenceClassification.from_pretrained("classes", **data.model_config)
    batch = data.collator([data.validation[row] for row in range(len(data.validation))])
    assert batch["input_ids"][0, 0] == data.tokenizer.cls_token_id
    labels = [each["label"] for each in data.validation.decode(model(**batch).logits.detach().numpy())]
    assert labels == [each["label"] for each in read_lines("classes/predictions.jsonl")]
