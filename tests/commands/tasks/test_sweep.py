import csv
import io
import json
import shutil
import zipfile

import numpy as np
import pytest
import yaml
from filelock import FileLock
from scipy import stats

import hf_bert_repro
from hf_bert_repro import RunInterrupted, UserError
from hf_bert_repro.experiments import sweep as module
from hf_bert_repro.experiments.published import published
from hf_bert_repro.experiments.reports import compare
from hf_bert_repro.experiments.submission import submission_file
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.recipe import finetune as defaults
from hf_bert_repro.recipe.grid import make_grid
from hf_bert_repro.tasks.catalogue import TASKS
from tests.support import tasks


@pytest.fixture
def settings(tmp_path, base):
    return {
        "model": base,
        "train": tasks.write_jsonl(tmp_path / "train.jsonl", tasks.reviews(64)),
        "validation": tasks.write_jsonl(tmp_path / "dev.jsonl", tasks.reviews(30, 1)),
        "output": tmp_path / "sweep",
        "lr": [5e-3],
        "seeds": 2,
        "overrides": {"training.steps": 3, "training.eval_every": 0},
    }


def test_the_best_setting_and_weights_are_those_of_the_runs_own_files(settings, cli):
    output = settings["output"]
    flags = [part for name in ("model", "train", "validation", "output") for part in (f"--{name}", settings[name])]
    code, out, err = cli("sweep", "classify", *flags, "--lr", "1e-9,5e-3", "--lr", 1e30, "--seeds", 2, "--epochs", 12)
    assert code == 0, err
    [row] = json.loads((output / "results.json").read_text())["results"]
    scores = {path.parent: json.loads(path.read_text())["accuracy"] for path in output.glob("*/*/*/metrics.json")}
    learnt = [score for folder, score in sorted(scores.items()) if "lr0.005" in folder.name]
    assert row["setting"] == {"lr": 5e-3, "batch_size": None, "epochs": 12}
    assert row["scores"]["accuracy"]["mean"] == pytest.approx(np.mean(learnt))
    assert f"{100 * np.mean(learnt):.1f} ± {100 * np.std(learnt, ddof=1):.1f} (2)" in out
    assert sum("lr1e+30" in name for name in row["collapsed"]) == 2
    assert not any("lr0.005" in name for name in row["collapsed"])
    [kept] = output.rglob("*.safetensors")
    assert kept.parent == output / row["best_run"]
    found = hf_bert_repro.evaluate("classify", model=kept.parent, data=settings["validation"])
    assert found["accuracy"] == max(scores.values())


def test_a_constant_prediction_is_flagged(settings, tmp_path):
    tasks.write_jsonl(settings["validation"], [{"text": "the day", "label": label} for label in ("up", "down")])
    [row] = hf_bert_repro.sweep("classify", **settings | {"seeds": 1})["results"]
    assert len(row["collapsed"]) == 1


def test_a_better_start_is_found_better(settings, base, trained, tmp_path):
    better = shutil.copytree(trained("classify").folder, tmp_path / "a|b`<i>" / base.name)
    results = hf_bert_repro.sweep("classify", **settings | {"model": [base, better], "seeds": 3})
    [comparison] = results["comparisons"]
    assert (comparison["verdict"], comparison["model"]) == ("better", f"{base.name}-2")


@pytest.mark.parametrize(("shift", "verdict"), [(0, "not clear"), (5, "better"), (-5, "worse")])
def test_the_interval_is_that_of_a_paired_t_test(shift, verdict):
    before, after = np.random.default_rng(0).normal(size=(2, 5)) + np.array([[0], [shift]])
    rows = [
        {"task": "rte", "model": "m", "metric": "f1", "scores": {"f1": {"by_seed": dict(enumerate(scores))}}}
        for scores in (before, after)
    ]
    found = compare(*rows)
    assert found["interval"] == pytest.approx(list(stats.ttest_rel(after, before).confidence_interval()))
    assert found["verdict"] == verdict


def test_labels_are_safe_in_paths_and_tables(tmp_path):
    folders = [tmp_path / name for name in ("a|b`<i>", "...", "模型", "x/same", "y/SAME")]
    for folder in folders:
        folder.mkdir(parents=True)
    assert list(module._labelled([StoredModel(folder) for folder in folders])) == [
        "a-b-i",
        "model",
        "模型",
        "same",
        "SAME-5",
    ]


def test_a_sweep_resumes_grows_and_refuses_changes(settings, monkeypatch, tmp_path):
    expected = hf_bert_repro.sweep("classify", **settings | {"output": tmp_path / "unbroken"})
    seeds, real = [], module._run

    def counted(job, trial, *arguments):
        seeds.append(trial.seed)
        result = real(job, trial, *arguments)
        if seeds == [0, 1]:
            raise RunInterrupted
        return result

    monkeypatch.setattr(module, "_run", counted)
    with pytest.raises(RunInterrupted):
        hf_bert_repro.sweep("classify", **settings)
    assert hf_bert_repro.sweep("classify", **settings) == expected
    hf_bert_repro.sweep("classify", **settings | {"seeds": 3})
    assert seeds == [0, 1, 1, 2]

    with pytest.raises(UserError, match=r"other settings:\s+settings: was"):
        hf_bert_repro.sweep("classify", **settings, max_length=9)
    with FileLock(settings["output"] / ".sweep.lock"), pytest.raises(UserError, match="Another sweep"):
        hf_bert_repro.sweep("classify", **settings)
    tasks.write_jsonl(settings["train"], tasks.reviews(60))
    with pytest.raises(UserError, match="the data of classify: was"):
        hf_bert_repro.sweep("classify", **settings)


def after_each_run(monkeypatch, action):
    real = module._run

    def followed(*arguments):
        result = real(*arguments)
        action()
        return result

    monkeypatch.setattr(module, "_run", followed)


def interrupt():
    raise RunInterrupted


def test_data_that_changes_under_a_sweep_reaches_none_of_its_runs(settings, monkeypatch):
    after_each_run(monkeypatch, lambda: tasks.write_jsonl(settings["train"], tasks.reviews(60)))
    hf_bert_repro.sweep("classify", **settings)
    records = [json.loads(path.read_text()) for path in settings["output"].rglob("run.json")]
    assert [record["data"]["counts"]["training examples"] for record in records] == [64, 64]
    with pytest.raises(UserError, match="the data of classify: was"):
        hf_bert_repro.sweep("classify", **settings)


@pytest.mark.parametrize("first_release", [False, True])
def test_runs_that_had_not_begun_keep_the_sweeps_settings(settings, monkeypatch, first_release):
    def recipes():
        return [yaml.safe_load(path.read_bytes()) for path in sorted(settings["output"].rglob("recipe.yaml"))]

    settings |= {"lr": [1e-3, 5e-3], "seeds": 1}
    if first_release:
        settings["overrides"] |= {f"data.{key}": False for key in ("separate_copies", "combine", "macro_f1_if_skewed")}
    with monkeypatch.context() as patch:
        after_each_run(patch, interrupt)
        with pytest.raises(RunInterrupted):
            hf_bert_repro.sweep("classify", **settings)
    if first_release:
        record = json.loads((path := settings["output"] / "sweep.json").read_bytes())
        path.write_text(json.dumps({"version": 1, "identity": record["inputs"], "trials": record["trials"]}))
    real = defaults.read_recipe
    monkeypatch.setattr(defaults, "read_recipe", lambda *name: real(*name) | {"optimizer": {"warmup": 0.5}})
    hf_bert_repro.sweep("classify", **settings)
    first, second = recipes()
    assert second == first | {"optimizer": first["optimizer"] | {"lr": 5e-3}}
    assert first["optimizer"]["warmup"] != 0.5


def test_a_run_has_the_recipe_that_finetune_would_give_it(settings, tmp_path):
    shared = {"model": settings["model"], "train": tasks.reviews(8), "validation": settings["validation"]}
    hf_bert_repro.sweep("classify", **shared, lr=[1e-3], seeds=1, output=tmp_path / "sweep")
    alone = hf_bert_repro.finetune("classify", **shared, lr=1e-3, seed=0, output=tmp_path / "alone").folder
    [stored] = (tmp_path / "sweep").rglob("recipe.yaml")
    assert stored.read_text() == (alone / "recipe.yaml").read_text()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lr": [1e-3, -1]}, r"optimizer\.lr"),
        ({"seeds": 0}, "one seed"),
        ({"max_length": 100}, "64 positions"),
        ({"validation": None, "overrides": {"data.validation_share": 0}}, "selects on validation data"),
    ],
)
def test_mistakes_are_found_before_any_run(settings, changes, message):
    with pytest.raises(UserError, match=message):
        hf_bert_repro.sweep("classify", **settings | changes)
    assert not settings["output"].exists()


def test_other_work_is_left_alone(settings, tmp_path):
    before = sorted(tmp_path.iterdir())
    with pytest.raises(UserError, match="other work"):
        hf_bert_repro.sweep("classify", **settings | {"output": tmp_path})
    assert sorted(tmp_path.iterdir()) == before


def test_the_default_grids_are_the_papers():
    def grid(width=768, glue=False, given=None):
        return set(make_grid(((), (), ()), given=given or {}, width=width, glue=glue, benchmark=True))

    assert grid(glue=True) == {(rate, None, None) for rate in (5e-5, 4e-5, 3e-5, 2e-5)}
    assert grid() == {(r, b, e) for r in (5e-5, 3e-5, 2e-5) for b in (16, 32) for e in (2, 3, 4)}
    assert grid(width=128) == {(rate, None, None) for rate in (3e-4, 1e-4, 5e-5, 3e-5)}
    assert grid(given={"optimizer.lr": 1, "training.steps": 9}) == {(None, 16, None), (None, 32, None)}


def test_published_figures_say_which_set_they_are_from():
    assert published("mrpc", "accuracy", layers=12, width=768) == (86.7, "dev")
    assert published("mrpc", "f1", layers=12, width=768) == (88.9, "test")
    assert published("cola", "matthews_correlation", layers=2, width=128) == (0.0, "test")
    assert published("mrpc", "f1", layers=4, width=256) is None


def test_similarity_stays_between_0_and_5():
    text = submission_file(TASKS["stsb"], [{"value": value} for value in (-0.2, 2.5, 5.3)])
    assert text == "index\tprediction\n0\t0.000\n1\t2.500\n2\t5.000\n"


def test_glue_writes_the_leaderboards_archive(real_data, base, tmp_path):
    for path in (real_data / "glue").glob("*/*.tsv"):
        (target := tmp_path / "glue" / path.parent.name / path.name).parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:25]))
    arguments = {"model": base, "data": tmp_path / "glue", "lr": [1e-3], "seeds": 1, "epochs": [1]}
    results = hf_bert_repro.sweep("glue", output=tmp_path / "out", **arguments)
    assert len(results["results"]) == 9

    archive = zipfile.ZipFile(tmp_path / "out" / f"submission-{base.name}.zip")
    three, two = {"entailment", "neutral", "contradiction"}, {"entailment", "not_entailment"}
    allowed = {"MNLI-m": three, "MNLI-mm": three, "AX": three, "QNLI": two, "RTE": two, "STS-B": None}
    allowed |= {name: {"0", "1"} for name in ("CoLA", "SST-2", "MRPC", "QQP", "WNLI")}
    assert sorted(archive.namelist()) == sorted(f"{name}.tsv" for name in allowed)
    for name, labels in allowed.items():
        rows = list(csv.DictReader(io.StringIO(archive.read(f"{name}.tsv").decode()), delimiter="\t"))
        count = {"MNLI-m": 1, "MNLI-mm": 1, "QQP": 9}.get(name, 24)
        assert [row["index"] for row in rows] == [str(number) for number in range(count)]
        assert all(row["prediction"] in labels if labels else 0 <= float(row["prediction"]) <= 5 for row in rows)

    shutil.rmtree(tmp_path / "glue/diagnostic")
    with pytest.raises(UserError, match=r"no diagnostic/diagnostic\.tsv"):
        hf_bert_repro.sweep("glue", output=tmp_path / "other", **arguments)
