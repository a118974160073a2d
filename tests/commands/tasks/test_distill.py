"""`distill` and `adapt` from the outside, on tasks that toy models learn in a moment."""

import csv
import json
import random
import shlex
import shutil
import signal
from unittest.mock import patch

import pytest
import torch
import transformers
import yaml

import hf_bert_repro
from hf_bert_repro import clock
from hf_bert_repro.adaptation import stage_work
from hf_bert_repro.distillation import selection
from hf_bert_repro.distillation.data import DistillationTask
from hf_bert_repro.distillation.stages import Stages
from hf_bert_repro.errors import RunInterrupted, UserError
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.model import BertForQuestionAnswering, BertForSequenceClassification
from hf_bert_repro.runs.output import ModelOutput
from hf_bert_repro.tasks.classes import Classes
from hf_bert_repro.teachers.bert import BertLabeller
from hf_bert_repro.training.step import Stepper
from tests.support.commands import settings
from tests.support.models import make_model_folder, make_student_recipe
from tests.support.training import assert_identical, assert_same_weights, private, saved_weights

PETS, OTHERS = ["cat", "dog"], ["red", "old", "near", "runs", "house", "river"]
QUICK = {"optimizer.lr": 5e-3, "training.steps": 80, "training.batch_size": 16, "training.max_length": 32}
ONCE = {"data.cross_validate": False}  # for tests of something else, since folds and a last stage take time
SHAPE = {"num_hidden_layers": 1, "hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}


def sentences(count, seed):
    """Each has one pet among other words."""
    draw = random.Random(seed)
    found = [[draw.choice(PETS), *draw.choices(OTHERS, k=draw.randint(3, 5))] for _ in range(count)]
    return [draw.sample(words, len(words)) for words in found]


def pet(words):
    return next(word for word in words if word in PETS)


ROWS = {
    "classify": lambda words: {"text": " ".join(words), "label": pet(words)},
    "several": lambda words: {"text": " ".join(words), "label": [pet(words), *["red"] * ("red" in words)]},
    "regress": lambda words: {"text": " ".join(words), "label": 2000 + 20 * ("cat" in words)},
    "ner": lambda words: {"tokens": words, "tags": ["B-PET" if word in PETS else "O" for word in words]},
    "squad": lambda words: {"question": "near", "context": " ".join(words), "answer": pet(words)},
}
METRICS = {"classify": "accuracy", "several": "f1", "regress": "pearson", "ner": "f1", "squad": "f1"}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return make_model_folder(tmp_path_factory.mktemp("large"), words=PETS + OTHERS, hidden_size=48, **SHAPE)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Its pieces have other ids than the teacher's, and it needs two for some words."""
    words = ["ri", "##ver", "ho", "##use", "d", "##og", "cat", "red", "old", "near", "runs"]
    return make_model_folder(tmp_path_factory.mktemp("small"), words=words, initializer_range=0.1, **SHAPE)


@pytest.fixture(scope="module")
def teachers(large, tmp_path_factory):
    made = {}

    def teacher(name):
        if name not in made:
            task, rows = "classify" if name == "several" else name, list(map(ROWS[name], sentences(120, 0)))
            output, changes = tmp_path_factory.mktemp(name), QUICK | ONCE | {"training.eval_every": 0}
            made[name] = hf_bert_repro.finetune(task, model=large, train=rows, output=output, overrides=changes).folder
        return made[name]

    return teacher


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "lines.txt"
    path.write_text("".join(" ".join(words) + ".\n" for words in sentences(400, 1)))
    return path


@pytest.fixture(scope="module")
def size(tmp_path_factory):
    return make_student_recipe(tmp_path_factory.mktemp("size"), steps=10)


@pytest.mark.parametrize("name", ROWS)
def test_a_student_with_other_pieces_learns_the_task_from_unlabelled_text(name, teachers, small, text, tmp_path):
    unlabelled = text
    if name == "squad":
        unlabelled = [{"question": "near", "context": line} for line in text.read_text().splitlines()]
    test = list(map(ROWS[name], sentences(40, 2)))
    result = hf_bert_repro.distill(
        teacher=teachers(name), student=small, unlabelled=unlabelled, validation=test, output=tmp_path, overrides=QUICK
    )
    assert result.metrics[METRICS[name]] > (90 if name == "squad" else 0.9)
    scores = hf_bert_repro.evaluate("classify" if name == "several" else name, model=tmp_path, data=test)
    assert scores == pytest.approx({key: result.metrics[key] for key in scores}, abs=1e-3)
    assert scores.get("mae", 0) < 3
    assert not (tmp_path / "stages/labels").exists()


def test_with_no_labels_the_agreement_is_reported_and_stock_loads_the_student(teachers, size, text, cli, tmp_path):
    (more := tmp_path / "more.txt").write_text("cat cat near river.\nold dog runs old.\n")
    arguments = ["distill", "--teacher", teachers("classify"), "--student", size, "--unlabelled", text, more]
    code, out, err = cli(*arguments, *settings(QUICK), "--output", output := tmp_path / "run")
    assert code == 0, err
    assert json.loads(out)["agreement"] > 0.9
    assert "accuracy" not in json.loads(out)
    classify = transformers.pipeline("text-classification", model=str(output))
    assert (type(classify.model), classify.model.config.hidden_size) == (transformers.BertForSequenceClassification, 32)
    assert [each["label"] for each in classify(["old red dog runs", "near cat house river"])] == ["dog", "cat"]
    assert "Model-labelled examples" in (output / "README.md").read_text()
    assert json.loads((output / "run.json").read_text())["data"]["names"] == ["lines.txt", "more.txt"]
    assert cli(*arguments, *settings(QUICK), "--output", output)[:2] == (0, out)
    assert not (output / "stages").exists()


def test_a_teacher_from_elsewhere_is_told_of_pairs_and_of_abstaining(small, tmp_path):
    rows = [{"a": " ".join(words[:2]), "b": " ".join(words[2:])} for words in sentences(40, 4)]
    quick = {"student": small, "unlabelled": rows, "text_column": "a", "pair_column": "b"}
    quick["overrides"] = QUICK | {"training.steps": 1}
    for cls, task in [(BertForSequenceClassification, None), (BertForQuestionAnswering, "squad_v2")]:
        teacher = make_model_folder(tmp_path / cls.__name__, cls, words=PETS + OTHERS)
        folder = hf_bert_repro.distill(teacher=teacher, task=task, **quick, output=tmp_path / f"of-{task}").folder
        saved = json.loads((folder / "config.json").read_text())["finetuning"]
        assert (saved["data"]["pair_column"], saved["task"]["null_threshold"] is not None) == ("b", bool(task))


def test_what_cannot_be_distilled_is_refused(teachers, large, small, text, tmp_path):
    for arguments, message in [
        ({"teacher": large, "unlabelled": text}, "is not fine-tuned"),
        ({"teacher": teachers("classify")}, "nothing to learn from"),
        ({"teacher": teachers("squad"), "unlabelled": text}, "must be a table"),
        ({"teacher": teachers("classify"), "unlabelled": text, "student": "tiny"}, "below the student's 192"),
        ({"teacher": teachers("classify"), "unlabelled": text, "student": "tinny"}, "There is no student"),
        ({"teacher": teachers("classify"), "unlabelled": [{"text": "今天天气很好"}]}, "Leave out --student"),
        ({"teacher": teachers("classify"), "unlabelled": text, "task": "ner"}, "no trained head for ner"),
        ({"teacher": teachers("classify"), "overrides": {"training.keep_best": True}}, "scored only at the end"),
    ]:
        with pytest.raises(UserError, match=message):
            hf_bert_repro.distill(**{"student": small, **arguments}, output=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.fixture(scope="module")
def job(large, size, tmp_path_factory):
    """One file holds both the labelled rows and, with a blank label, the others."""
    rows = [ROWS["classify"](words) | ({"label": ""} if n >= 60 else {}) for n, words in enumerate(sentences(400, 3))]
    with (path := tmp_path_factory.mktemp("rows") / "rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    return {"train": path, "teacher": large, "student": size, "overrides": QUICK | {"training.steps": 40}}


@pytest.mark.draws
def test_adapt_ends_with_a_model_and_a_comparison_and_resumes_in_any_stage(job, tmp_path, monkeypatch, capsys):
    result = hf_bert_repro.adapt("classify", **job, output=tmp_path / "whole")
    err, metrics = capsys.readouterr().err, result.metrics
    assert all(each in err for each in ("Plan, for 10m00s", "Baseline: tfidf", "Student, distilled (kept)")), err
    assert metrics["accuracy"] == metrics["stage/distilled/accuracy"] == 1
    stock = transformers.AutoModelForSequenceClassification.from_pretrained(result.folder)
    assert stock.num_parameters() == metrics["stage/distilled/parameters"] < metrics["stage/teacher/parameters"]
    assert (result.folder / "stages.png").stat().st_size > 5000
    assert "bert-repro adapt classify" in (result.folder / "README.md").read_text()
    assert hf_bert_repro.adapt("classify", **job, output=result.folder).metrics == metrics

    # In the teacher's tuning and its second fold, the student's making, its tuning, the labelling, the distilling and
    # the last stage.
    stops = [
        (Stepper, "step", 5),
        (Stepper, "step", 45),
        (Stepper, "step", 30 + 3 * 40 + 5),
        (Stepper, "step", 20),
        (BertLabeller, "outputs", 9),
        (Stepper, "step", 9),
        (Stepper, "step", 40),
    ]
    for owner, name, call in stops:
        with monkeypatch.context() as context:
            context.setattr(owner, name, _stopping(getattr(owner, name), call))
            with pytest.raises(RunInterrupted):
                hf_bert_repro.adapt("classify", **job, output=tmp_path / "broken")
    with pytest.raises(UserError, match="time budget: was 600, is now 300"):
        hf_bert_repro.adapt("classify", **job, time_budget="5m", output=tmp_path / "broken")
    hf_bert_repro.adapt("classify", **job, output=tmp_path / "broken")
    assert_identical(saved_weights(tmp_path / "broken"), saved_weights(result.folder))


def keeping_stages(command, *arguments, **flags):
    with patch.object(ModelOutput, "clear", return_value=None):
        return command(*arguments, **flags)


@pytest.mark.slow
def test_two_processes_adapt_as_one_does(job, size, forks, tmp_path):
    (undropped := tmp_path / "undropped.yaml").write_text(
        yaml.safe_dump({"extends": str(size), "model": {"dropout": 0}})
    )
    # `adapt` weighs its voters by the teacher's scores, which `distill` does not know, so both go without them.
    job = job | {"student": undropped, "overrides": QUICK | ONCE | {"training.steps": 4, "data.augment": False}}
    group = forks.group(2, keeping_stages, hf_bert_repro.adapt, "classify", **job, output=tmp_path / "two")
    first, second = (child.result().metrics for child in group)
    assert first == second
    # From the same teacher, since a rounding error in one can flip the sign of a principal component.
    stages = tmp_path / "two/stages"
    job |= {"teacher": stages / "teacher"}
    made = keeping_stages(hf_bert_repro.distill, **job, output=tmp_path / "one").folder
    assert_same_weights(stages / "student", made / "stages/student", 1e-3)
    taught = hf_bert_repro.distill(**job | {"student": stages / "direct"}, output=tmp_path / "taught").folder
    assert_same_weights(stages / "distilled", taught, 1e-3)


def _stopping(original, call):
    calls = []

    def wrapped(*arguments):
        calls.append(1)
        if len(calls) == call:
            signal.raise_signal(signal.SIGTERM)
        return original(*arguments)

    return wrapped


def test_a_distilled_student_that_loses_is_not_kept(job, small, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "hf_bert_repro.tasks.encoding.distillation_targets.DistillationTargets.loss",
        lambda self, outputs, _: outputs["logits"][:, 0].sum(),
    )
    monkeypatch.setattr(ModelOutput, "clear", lambda self, manifest: None)
    metrics = hf_bert_repro.adapt("classify", **job | {"student": small}, output=tmp_path).metrics
    assert metrics["accuracy"] == metrics["stage/direct/accuracy"] > metrics["stage/distilled/accuracy"]
    torch.testing.assert_close(saved_weights(tmp_path), saved_weights(tmp_path / "stages/final"))
    assert json.loads((tmp_path / "stages/final/run.json").read_text())["data"]["counts"] == {"training examples": 60}


@pytest.mark.parametrize(("mistakes", "distilled"), [(1, True), (5, False)])
def test_only_a_clearly_worse_teacher_is_passed_over(job, small, tmp_path, monkeypatch, mistakes, distilled):
    def predictions(self, name, real=Stages.predictions):
        wrong = [{"label": "fish"}] * mistakes if name == "teacher" else []
        return wrong + real(self, name)[len(wrong) :]

    monkeypatch.setattr(Stages, "predictions", predictions)
    job = job | {"student": small, "overrides": job["overrides"] | ONCE}
    metrics = hf_bert_repro.adapt("classify", **job, output=tmp_path).metrics
    assert metrics["stage/direct/accuracy"] == 1  # on six rows
    assert ("stage/distilled/accuracy" in metrics) == distilled


def test_too_little_gets_a_message_or_a_simpler_plan(job, small, tmp_path, capsys):
    with pytest.raises(UserError, match="Give --time-budget 1m00s or more"):
        hf_bert_repro.adapt("classify", **job, time_budget=20, output=tmp_path / "a")
    chinese = [{"text": f"今天天气很好{n}", "label": "ab"[n % 2]} for n in range(20)]
    with pytest.raises(UserError, match="of the tokens of the labelled rows"):
        hf_bert_repro.adapt("classify", **job | {"train": chinese}, output=tmp_path / "a")
    plan = hf_bert_repro.adapt("classify", **job, dry_run=True, output=tmp_path / "a").metrics
    assert (len(plan), 540 < sum(plan.values()) <= 600, (tmp_path / "a").exists()) == (5, True, False)

    single = [{"text": "old cat runs near house", "label": "cat"}, {"text": "red dog runs near river", "label": "dog"}]
    with pytest.raises(UserError, match="too little text to make a student"):
        hf_bert_repro.adapt("classify", **job | {"train": single}, output=tmp_path / "a")
    result = hf_bert_repro.adapt("classify", **job | {"train": single, "student": small}, output=tmp_path / "a")
    err = capsys.readouterr().err
    assert all(each in err for each in ("no unlabelled text, so the student will be weaker", "No rows are held out"))
    assert hf_bert_repro.predict(result.folder, "old cat runs near house")[0]["label"] == "cat"


@pytest.fixture(scope="module")
def adapted(job, tmp_path_factory):
    return hf_bert_repro.adapt("classify", **job, output=tmp_path_factory.mktemp("adapted") / "model").folder


def test_a_finished_folder_holds_no_text_path_or_working_file(adapted, job):
    files = [path for path in adapted.rglob("*") if path.is_file()]
    assert {path.parent for path in files} == {adapted}
    rows = [row["example"]["text"] for row in map(json.loads, (private(adapted) / "predictions.jsonl").open())]
    secrets = [text.encode() for text in (*rows, str(job["teacher"].parent))]
    assert [path.name for path in files if any(secret in path.read_bytes() for secret in secrets)] == []
    assert hf_bert_repro.predict(private(adapted) / "teacher", "old cat runs near house")[0]["label"] == "cat"


@pytest.mark.parametrize("lost", ["metrics.json", "model.safetensors"])
def test_what_adapt_has_lost_is_made_again(adapted, job, lost, tmp_path):
    (shutil.copytree(adapted, tmp_path / "copy") / lost).unlink()
    metrics = hf_bert_repro.adapt("classify", **job, output=tmp_path / "copy").metrics
    assert metrics["stage/distilled/accuracy"] == 1
    assert_identical(saved_weights(tmp_path / "copy"), saved_weights(adapted))


def test_a_lost_stage_is_made_again_and_a_replaced_input_is_refused(adapted, job, tmp_path, monkeypatch):
    teacher, student = shutil.copytree(job["teacher"], tmp_path / "large"), shutil.copy(job["student"], tmp_path)
    job = job | {"teacher": teacher, "student": student, "output": tmp_path / "run"}
    with monkeypatch.context() as context:
        context.setattr(Stepper, "step", _stopping(Stepper.step, 5 * 40 + 20))
        with pytest.raises(RunInterrupted):
            hf_bert_repro.adapt("classify", **job)

    for path, old, new, name in [
        (teacher / "config.json", '"gelu"', '"relu"', "teacher's configuration"),
        (tmp_path / "speck.yaml", "steps: 10", "steps: 11", "student's recipe"),
    ]:
        path.write_text((before := path.read_text()).replace(old, new))
        with pytest.raises(UserError, match=name):
            hf_bert_repro.adapt("classify", **job)
        path.write_text(before)

    shutil.rmtree(tmp_path / "run/stages/teacher")
    assert_identical(saved_weights(hf_bert_repro.adapt("classify", **job).folder), saved_weights(adapted))


def test_the_same_seed_and_the_cards_command_repeat_a_run_that_the_clock_cut(job, cli, tmp_path, monkeypatch, capsys):
    def slowed(seconds):
        def step(*arguments, real=Stepper.step):
            clock.leave_out(-seconds)
            return real(*arguments)

        return patch.object(Stepper, "step", step)

    job = job | {"time_budget": 60, "seed": 3, "overrides": job["overrides"] | {"optimizer.warmup": 0.3}}
    with slowed(0.9):
        first = hf_bert_repro.adapt("classify", **job, output=tmp_path / "first").folder
    assert "The time limit cut training short" in capsys.readouterr().err
    record = json.loads((first / "run.json").read_text())
    assert record["steps"] < record["planned_steps"] == 40
    with slowed(0.8):
        second = hf_bert_repro.adapt("classify", **job, output=tmp_path / "second").folder
    assert_identical(saved_weights(second), saved_weights(first))

    monkeypatch.setenv("BERT_REPRO_CACHE", str(tmp_path / "another-machine"))
    monkeypatch.chdir(tmp_path)
    for name in ("train", "teacher", "student"):
        (tmp_path / job[name].name).symlink_to(job[name])
    [command] = [line for line in (first / "README.md").read_text().splitlines() if line.startswith("bert-repro adapt")]
    assert cli(*shlex.split(command)[1:], "--output", "third")[0] == 0
    assert_identical(saved_weights(tmp_path / "third"), saved_weights(first))


def test_a_teacher_that_the_clock_cut_goes_on_with_every_label(job, tmp_path, monkeypatch):
    def step(*arguments, real=Stepper.step):
        clock.leave_out(-1)
        return real(*arguments)

    monkeypatch.setattr(Stepper, "step", step)
    monkeypatch.setattr(ModelOutput, "clear", lambda self, manifest: None)
    still = QUICK | {"training.steps": 40, "optimizer.lr": 1e-9}
    hf_bert_repro.adapt("classify", **job | {"student": "auto", "overrides": still}, time_budget=60, output=tmp_path)
    assert json.loads((tmp_path / "stages/teacher/run.json").read_text())["planned_steps"] == 40
    assert_same_weights(tmp_path, tmp_path / "stages/teacher", 1e-4)  # so its temperature is applied only once


def test_adapt_reads_its_rows_once_and_passes_warnings_on(job, tmp_path, capsys):
    rows = [ROWS["classify"](words) for words in sentences(200, 3)]
    rows[0]["label"] = rows[0]["label"].upper()
    job = job | {"train": rows, "overrides": QUICK | {"training.steps": 2, "optimizer.warmup": 9}}
    with (
        patch.object(Classes, "read", autospec=True, side_effect=Classes.read) as read,
        patch.object(StoredModel, "network", autospec=True, side_effect=StoredModel.network) as load,
    ):
        hf_bert_repro.adapt("classify", **job, unlabelled=[{"text": "cat cat river"}], output=tmp_path)
    assert (read.call_count, load.call_count) == (1, 5 + 1)  # each fold needs fresh weights, and so does the baseline
    err = capsys.readouterr().err
    assert (err.count("spell them alike"), err.count("never reaches its peak")) == (1, 1)


@pytest.fixture
def auto(job, size, monkeypatch):
    """Return a job that names no student, and in which `auto` tries a size that suits the toy teacher."""
    monkeypatch.setattr("hf_bert_repro.commands.adapt.TINY", size)
    monkeypatch.setattr("hf_bert_repro.adaptation.request.suitable_size", lambda *facts: str(size))
    return {key: value for key, value in job.items() if key != "student"}


def test_auto_keeps_the_teacher_unless_a_student_is_shown_to_be_as_good(auto, tmp_path, capsys):
    result = hf_bert_repro.adapt("classify", **auto, output=tmp_path / "run")
    err = capsys.readouterr().err
    assert all(each in err for each in ("Teacher (kept)", "takes 1,000 unlabelled examples")), err
    assert transformers.AutoConfig.from_pretrained(result.folder).hidden_size == 48
    assert transformers.AutoConfig.from_pretrained(private(result.folder) / "student").hidden_size == 32
    assert not (private(result.folder) / "teacher").exists()
    record = json.loads((result.folder / "run.json").read_text())
    assert (record["base_model"], record["teacher"]) == (auto["teacher"].name, None)
    card = (result.folder / "README.md").read_text()
    assert all(each in card for each in ("--student auto", "this one is the teacher. The same examples")), card
    assert hf_bert_repro.adapt("classify", **auto, output=result.folder).metrics == result.metrics
    with pytest.raises(UserError, match="student: was auto, is now"):
        hf_bert_repro.adapt("classify", **auto, student="tiny", output=result.folder)


@pytest.mark.parametrize(("name", "spoilt"), [("classify", True), *((name, False) for name in ROWS)])
def test_auto_judges_a_student_on_text_that_it_has_not_seen(name, spoilt, auto, tmp_path, monkeypatch):
    def make(size, teacher, examples, *arguments, real=stage_work.make_student, **options):
        learnt.update(example.prose for example in examples)
        return real(size, teacher, examples, *arguments, **options)

    def distil(self, text, *arguments, real=DistillationTask.student_data):
        learnt.update(example.prose for example in text.examples if not self.is_final)
        return real(self, text, *arguments)

    def judge(text, soft_labels, targets, found, metric, real=selection.expected_scores):
        judged.update(example.prose for example in text.examples)
        if spoilt:
            found |= {stage: [{"label": "cat"}] * len(soft_labels) for stage in ("direct", "distilled")}
        return real(text, soft_labels, targets, found, metric)

    learnt, judged = set(), set()
    monkeypatch.setattr(stage_work, "make_student", make)
    monkeypatch.setattr(selection, "expected_scores", judge)
    monkeypatch.setattr(DistillationTask, "student_data", distil)
    (text := tmp_path / "text.txt").write_text("".join(" ".join(words) + ".\n" for words in sentences(1300, 1)))
    if name == "squad":
        text = [{"question": "near", "context": line} for line in text.read_text().splitlines()]
    auto |= {"train": list(map(ROWS[name], sentences(120, 0))), "unlabelled": text, "overrides": QUICK | ONCE}
    metrics = hf_bert_repro.adapt("classify" if name == "several" else name, **auto, output=tmp_path / "run").metrics
    assert (len(judged) >= 100, judged & learnt) == (True, set())
    kept = transformers.AutoConfig.from_pretrained(tmp_path / "run").hidden_size
    assert (kept, metrics["stage/distilled/estimated_loss"] > 1.5) == (48 if spoilt else 32, spoilt)


def test_auto_tunes_the_teacher_alone_where_no_student_can_be_made(auto, tmp_path, capsys):
    auto["train"] = [{"text": "old cat runs near house", "label": "cat"}, {"text": "red dog runs", "label": "dog"}]
    result = hf_bert_repro.adapt("classify", **auto, output=tmp_path / "run")
    assert "The tuned teacher will be the result. There is too little text" in capsys.readouterr().err
    assert hf_bert_repro.predict(result, "old cat runs near house")[0]["label"] == "cat"


def test_a_run_that_began_with_a_named_size_keeps_it(auto, job, adapted, tmp_path, monkeypatch):
    """That was the default of f59b802."""
    with monkeypatch.context() as context:
        context.setattr(Stepper, "step", _stopping(Stepper.step, 5 * 40 + 20))
        with pytest.raises(RunInterrupted):
            hf_bert_repro.adapt("classify", **job, output=tmp_path / "run")
    (tmp_path / "run/stages/teacher/predictions.jsonl").unlink()
    assert_identical(
        saved_weights(hf_bert_repro.adapt("classify", **auto, output=tmp_path / "run").folder), saved_weights(adapted)
    )
