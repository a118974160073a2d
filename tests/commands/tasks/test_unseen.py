"""Rows that a model was trained on stay out of its score, and the user's text stays out of its folder."""

import random
import shutil

import pytest
from sklearn.metrics import accuracy_score

import hf_bert_repro
from hf_bert_repro import UserError, evaluate
from hf_bert_repro.tasks.examples import text_key
from tests.support import tasks
from tests.support.tasks import fit, reviews
from tests.support.training import private

ROWS = list({row["text"]: row for row in tasks.reviews(200, seed=7)}.values())
FLIPPED = {"up": "down", "down": "up"}


def copy_of(text, draw):
    spaced = "".join(draw.choice([" ", "  ", "\u00a0"]) if letter == " " else letter for letter in text)
    return draw.choice([str.upper, str.title, str])(spaced) + draw.choice(["", ".", " .", "。", " "])


@pytest.fixture(scope="module")
def first(base, tmp_path_factory):
    return tasks.fit(tmp_path_factory.mktemp("first"), "classify", base, ROWS[:80], ROWS[80:100])


@pytest.fixture(scope="module")
def mixed():
    """Ten copies of training rows, and twenty new rows of which half have the wrong label."""
    seen = [row | {"text": copy_of(row["text"], random.Random(n))} for n, row in enumerate(ROWS[:10])]
    return seen + ROWS[100:110] + [row | {"label": FLIPPED[row["label"]]} for row in ROWS[110:120]]


def test_copies_share_a_key_and_other_texts_do_not():
    draw, texts = random.Random(0), [row["text"] for row in ROWS]
    assert [text_key(copy_of(text, draw)) for text in texts] == list(map(text_key, texts))
    assert len({*map(text_key, [*texts, "ok?", "ok", "3.5", "35", "...", ""])}) == len(texts) + 6


def test_evaluate_scores_only_the_unseen_rows(first, mixed, capsys):
    found = [each["label"] for each in hf_bert_repro.predict(first, [row["text"] for row in mixed])]
    gold, scores = [row["label"] for row in mixed], hf_bert_repro.evaluate("classify", model=first, data=mixed)
    assert (scores["examples"], scores["shared/examples"], scores["all/examples"]) == (20, 10, 30)
    assert scores["accuracy"] == accuracy_score(gold[10:], found[10:]) < scores["all/accuracy"]
    assert scores["all/accuracy"] == accuracy_score(gold, found)
    assert "10 of the 30 examples" in capsys.readouterr().err


def test_with_no_unseen_row_all_are_scored_and_the_output_says_so(first, capsys):
    scores = hf_bert_repro.evaluate("classify", model=first, data=ROWS[:30])
    assert (scores["accuracy"], scores["examples"], scores["shared/examples"]) == (1, 30, 30)
    assert "was trained on all 30" in capsys.readouterr().err


def test_trained_rows_are_known_along_a_whole_chain_of_models(first, base, mixed, tmp_path):
    quick = {"training.steps": 1, "training.max_length": 24}
    text = [{"text": ". ".join(row["text"] for row in ROWS[n : n + 5])} for n in range(120, 170)]
    continued = hf_bert_repro.pretrain(text, from_model=first, steps=1, max_length=24, output=tmp_path / "continued")
    second = tasks.fit(tmp_path / "second", "classify", continued, ROWS[120:160], mixed, steps=1)
    student = hf_bert_repro.distill(
        teacher=second, student=base, unlabelled=text, validation=mixed, output=tmp_path / "student", overrides=quick
    )
    adapted = hf_bert_repro.adapt(
        "classify",
        train=ROWS[160:],
        validation=mixed,
        teacher=base,
        student=student,
        output=tmp_path / "adapted",
        overrides=quick,
    )
    for result in (second, student, adapted):
        assert (result.metrics["examples"], result.metrics["shared/examples"]) == (20, 10)
    assert len((private(second.folder) / "predictions.jsonl").read_text().splitlines()) == 30


def test_copies_stay_on_one_side_of_the_hold_out_and_out_of_the_unlabelled_text(first, base, tmp_path, capsys):
    draw = random.Random(0)
    rows = [row | {"text": copy_of(row["text"], draw)} for row in ROWS[100:150] for _ in range(3)]
    metrics = tasks.fit(tmp_path, "classify", base, rows, steps=1).metrics
    assert (metrics["examples"], metrics["shared/examples"], metrics["cross_validation/folds"]) == (150, 0, 5)
    text = [{"text": copy_of(row["text"], draw)} for row in ROWS[100:160] for _ in range(2)]
    quick = {"training.steps": 1, "training.max_length": 24}
    hf_bert_repro.distill(
        teacher=first, student=base, train=rows, unlabelled=text, output=tmp_path / "d", overrides=quick
    )
    assert "Unlabelled: 10 examples" in capsys.readouterr().err


def test_finished_folders_hold_no_text_token_ids_or_paths(first, base, tmp_path):
    text = [{"text": ". ".join(row["text"] for row in ROWS[n : n + 5])} for n in range(60)]
    shape = {"recipe": "tiny", "steps": 1, "max_length": 24, "overrides": {"model.hidden_size": 32}}
    pretrained = hf_bert_repro.pretrain(text, tokenizer=base, **shape, output=tmp_path / "model")
    secrets = [each.encode() for each in (str(tmp_path.parent), *(row["text"] for row in ROWS))]
    for folder in (first.folder, pretrained.folder):
        files = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"]
        assert [path.name for path in files if path.parent != folder] == ["bert-repro.json"]
        assert [path.name for path in files if any(secret in path.read_bytes() for secret in secrets)] == []
    assert (private(pretrained.folder) / "corpus/tokens.bin").is_file()
    assert hf_bert_repro.pretrain(text, tokenizer=base, **shape, output=tmp_path / "model") == pretrained


def test_a_new_run_replaces_only_unchanged_private_files(base, tmp_path):
    for _ in range(2):
        shutil.rmtree(folder := tasks.fit(tmp_path, "classify", base, ROWS[:20], steps=1).folder)
    (private(folder) / "predictions.jsonl").write_text("my corrections")
    with pytest.raises(UserError, match="has been changed since"):
        tasks.fit(tmp_path, "classify", base, ROWS[:20], steps=1)
    assert ((private(folder) / "predictions.jsonl").read_text(), folder.exists()) == ("my corrections", False)


def test_two_values_for_one_flag_are_refused(first, base, cli):
    data = ["--data", first.folder.parent / "validation.jsonl"]
    code, out, err = cli("predict", "--model", base, f"--model={first.folder}", "good day")
    assert (code, out, "--model takes one value" in err) == (2, "", True)
    assert cli("predict", "--model", first.folder, "--model", first.folder, "good day")[0] == 0
    code, _, err = cli("evaluate", "classify", "--model", first.folder, *data, "--batch-size", 0, "--batch-size", 4)
    assert (code, "--batch-size takes one value, but got '0' and '4'. The last one counts" in err) == (0, True)


def test_a_lost_record_of_trained_rows_gives_one_warning_a_command(trained, tmp_path, capsys):
    def warnings():
        return capsys.readouterr().err.count("has no record of the rows")

    folder = shutil.copytree(trained("classify").folder, tmp_path / "model")
    evaluate("classify", model=folder, data=reviews(8))
    assert warnings() == 0
    (folder / "trained_rows.json").unlink()
    evaluate("classify", model=folder, data=reviews(8))
    assert warnings() == 1
    fit(tmp_path / "again", "classify", folder, reviews(8), reviews(8, 1), steps=1)
    assert warnings() == 1
    (folder / "run.json").write_text("[]")  # as another tool might write it
    evaluate("classify", model=folder, data=reviews(8))
    assert warnings() == 0


def test_pretraining_leaves_other_files_in_its_private_folder_alone(base, tmp_path):
    text = [{"text": ". ".join(row["text"] for row in ROWS[n : n + 5])} for n in range(60)]
    (notes := tmp_path / "model-private/corpus/notes.txt").parent.mkdir(parents=True)
    notes.write_text("mine")
    with pytest.raises(UserError, match=r"notes\.txt already exists"):
        hf_bert_repro.pretrain(text, from_model=base, steps=1, max_length=24, output=tmp_path / "model")
    assert notes.read_text() == "mine"


def test_a_lost_record_of_rows_is_made_again_over_no_other_file(base, tmp_path):
    folder = tasks.fit(tmp_path, "classify", base, ROWS[:20], steps=1).folder
    before = (folder / "trained_rows.json").read_bytes()
    (folder / "trained_rows.json").unlink()
    (folder / "teacher").mkdir()
    with pytest.raises(UserError, match="would replace teacher"):
        tasks.fit(tmp_path, "classify", base, ROWS[:20], steps=1)
    (folder / "teacher").rmdir()
    tasks.fit(tmp_path, "classify", base, ROWS[:20], steps=1)
    assert (folder / "trained_rows.json").read_bytes() == before
