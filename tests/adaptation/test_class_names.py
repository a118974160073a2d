"""`adapt classify --classes`, with a toy teacher whose vectors are the words of a text."""

import pandas
import pytest

import hf_bert_repro
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.stored import StoredModel
from tests.support import tasks
from tests.support.models import make_model_folder

CLASSES = ["red", "blue", "oslo"]
QUICK = {"training.steps": 10, "training.batch_size": 16, "training.max_length": 32}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Its teacher is too narrow for a student."""
    return make_job(tmp_path_factory.mktemp("teacher"), 96)


def make_job(path, width):
    shape = {"hidden_size": width, "intermediate_size": 32, "num_hidden_layers": 1, "max_position_embeddings": 64}
    folder = make_model_folder(path, words=tasks.WORDS, **shape)
    model = StoredModel(folder).network()
    model.get_input_embeddings().weight.detach().mul_(20)
    model.save_pretrained(folder)
    return {"teacher": folder, "overrides": QUICK, "classes": CLASSES}


def messages(count, seed=0):
    return [(f"{cue} {text}", cue) for text, cue in tasks.phrases(count, *CLASSES, seed=seed)]


def accuracy(model):
    return hf_bert_repro.evaluate("classify", model=model, data=[{"text": t, "label": c} for t, c in messages(60, 9)])[
        "accuracy"
    ]


@pytest.mark.parametrize("form", ["unlabelled", "blank labels", "no label column"])
def test_names_alone_give_a_model_whose_accuracy_is_said_to_be_unknown(form, job, tmp_path, capsys):
    frame = pandas.DataFrame({"id": range(150), "text": [text for text, _ in messages(150)]})
    (frame.assign(label="") if form == "blank labels" else frame).to_csv(path := tmp_path / "rows.csv", index=False)
    result = hf_bert_repro.adapt(
        "classify", **job, **{form if form == "unlabelled" else "train": path}, output=tmp_path / "run"
    )
    told = capsys.readouterr().err
    assert all(each in told for each in ("accuracy is unknown", f"suggest classify --data {path}")), told
    assert "accuracy" not in result.metrics
    assert [result.metrics[f"share/{name}"] for name in CLASSES] == pytest.approx([1 / 3] * 3, abs=0.06)
    assert "Its accuracy is unknown" in (result.folder / "README.md").read_text()
    assert accuracy(result) > 0.9


def test_a_class_needs_no_labelled_row(job, tmp_path):
    rows = [
        {"text": text, "label": cue if n < 18 and cue != "oslo" else ""} for n, (text, cue) in enumerate(messages(150))
    ]
    result = hf_bert_repro.adapt("classify", **job, train=rows, output=tmp_path / "run")
    assert result.metrics["examples"] == 12  # no model-labelled row is scored
    assert accuracy(result) > 0.9
    with pytest.raises(UserError, match="classes: was"):
        hf_bert_repro.adapt("classify", **job | {"classes": [*CLASSES, "home"]}, train=rows, output=tmp_path / "run")


@pytest.mark.parametrize(("labels", "size", "layers"), [(0, "tiny", 3), (18, "nano", 1)])
def test_a_named_student_learns_a_class_that_has_no_label(labels, size, layers, tmp_path):
    rows = [{"text": t, "label": c if n < labels and c != "oslo" else ""} for n, (t, c) in enumerate(messages(150))]
    job = make_job(tmp_path / "teacher", 192) | {"overrides": QUICK | {"training.steps": 25}}
    result = hf_bert_repro.adapt("classify", **job, train=rows, student=size, output=tmp_path / "run")
    assert (StoredModel(result.folder).config.num_hidden_layers, accuracy(result) > 0.9) == (layers, True)


def test_a_validation_file_scores_a_model_that_had_only_names(job, tmp_path):
    texts, validation = (
        [{"text": text} for text, _ in messages(150)],
        [{"text": t, "label": c} for t, c in messages(30, 5)],
    )
    result = hf_bert_repro.adapt("classify", **job, unlabelled=texts, validation=validation, output=tmp_path / "run")
    assert result.metrics["accuracy"] > 0.9


def test_what_is_missing_is_named(job, tmp_path):
    for task, flags, message in [
        ("classify", {"classes": None}, "with --train or"),
        ("classify", {}, "Give some with --unlabelled"),
        ("ner", {}, "--classes goes with classify"),
        ("classify", {"train": tasks.reviews(20)}, "not among the classes"),
    ]:
        with pytest.raises(UserError, match=message):
            hf_bert_repro.adapt(task, **job | flags, output=tmp_path / "run")


def test_a_teacher_that_cannot_be_fetched_is_said_to_be_our_choice(tmp_path, monkeypatch):
    def unreachable(name, **options):
        raise UserError("The Hub cannot be reached.")

    monkeypatch.setattr("hf_bert_repro.adaptation.request.model_folder", unreachable)
    with pytest.raises(UserError, match=r"`adapt` chose sentence-transformers/.*cannot be reached.*--teacher FOLDER"):
        hf_bert_repro.adapt("classify", train=tasks.reviews(20), output=tmp_path / "run")


@pytest.mark.slow
def test_two_processes_cross_validate_and_grow_a_student_together(forks, tmp_path):
    rows = [{"text": text, "label": cue if n < 18 else ""} for n, (text, cue) in enumerate(messages(150))]
    job = make_job(tmp_path / "teacher", 192) | {"overrides": QUICK | {"training.steps": 2}, "student": "tiny"}
    group = forks.group(2, hf_bert_repro.adapt, "classify", **job, train=rows, output=tmp_path / "run")
    first, second = (child.result().metrics for child in group)
    assert (first == second, first["stage/teacher/examples"]) == (True, 18)
    assert StoredModel(tmp_path / "run").config.num_hidden_layers == 3


def test_many_names_are_not_taken_for_a_column_of_ids(job, tmp_path, capsys):
    texts = [{"text": text} for text, _ in messages(30)]
    hf_bert_repro.adapt(
        "classify", **job | {"classes": tasks.FILLER[:8]}, unlabelled=texts, output=tmp_path / "run", dry_run=True
    )
    assert "texts or ids" not in capsys.readouterr().err
