"""The commands give, for rows in memory, what they give for a file of the same rows."""

import json
from pathlib import Path

import numpy as np
import pandas
import pytest

from hf_bert_repro import UserError, embed, evaluate, finetune, predict, prepare, pretrain, sweep
from hf_bert_repro.training.checkpoints import Checkpoints
from tests.support.corpora import prose
from tests.support.tasks import reviews, write_jsonl

ROWS = reviews(24)
DOCUMENTS = [{"text": " ".join(sentences)} for sentences in prose(30)]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("command", ["finetune", "pretrain"])
def test_a_stopped_run_finds_its_folder_and_resumes(base, monkeypatch, capsys, command):
    def run(data, **more):
        more |= {"steps": 4, "save_every": 2, "batch_size": 4, "max_length": 16}
        if command == "finetune":
            return finetune("classify", model=base, train=data, **more)
        return pretrain(data, from_model=base, **more)

    def save_and_fail(*arguments, save=Checkpoints.save, **options):
        save(*arguments, **options)
        raise ZeroDivisionError

    rows = ROWS if command == "finetune" else DOCUMENTS
    whole = run(write_jsonl(Path("a.jsonl"), rows), output="whole").folder
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", save_and_fail)
        with pytest.raises(ZeroDivisionError):
            run(rows)
    [stopped] = Path("runs").iterdir()
    capsys.readouterr()
    assert run(pandas.DataFrame(rows)).folder == stopped
    assert "step 2" in capsys.readouterr().err
    assert (stopped / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()

    record, name = json.loads((stopped / "run.json").read_text()), f"DataFrame of {len(rows)} rows"
    assert name in record["command"]
    assert record["data"]["names"][0].endswith(f" of {len(rows)} rows")
    assert name in (stopped / "README.md").read_text()
    with pytest.raises(UserError, match="--output"):
        run(rows[1:], output=stopped)


def test_a_corpus_can_join_files_and_tables():
    first, second = (write_jsonl(Path(f"{n}.jsonl"), DOCUMENTS[n::2]) for n in (0, 1))
    prepare([first, second], output="files", overrides={"corpus.workers": 1})
    prepare([first, pandas.DataFrame(DOCUMENTS[1::2])["text"]], output="mixed", overrides={"corpus.workers": 2})
    assert Path("mixed/tokens.bin").read_bytes() == Path("files/tokens.bin").read_bytes()


def test_a_model_is_applied_to_a_frame(trained, base):
    model, frame, file = trained("classify").folder, pandas.DataFrame(ROWS), write_jsonl(Path("a.jsonl"), ROWS)
    assert predict(model, input=frame) == predict(model, input=frame["text"]) == predict(model, input=file)
    assert evaluate("classify", model=model, data=frame, output="p.jsonl") == evaluate(
        "classify", model=model, data=file
    )
    embed(model, input=frame, output="a.npy")
    assert np.array_equal(np.load("a.npy"), embed(model, input=file))
    corpus = write_jsonl(Path("b.jsonl"), DOCUMENTS)
    assert evaluate("pretrain", model=base, data=DOCUMENTS) == evaluate("pretrain", model=base, data=corpus)


def test_a_sweep_takes_a_frame_and_knows_it_again(base, capsys):
    settings = {"model": base, "output": "sweep", "lr": [1e-3], "batch_size": [16], "epochs": [1], "seeds": 1}
    results = sweep("classify", train=pandas.DataFrame(ROWS), validation=ROWS[:6], **settings)
    assert "Run 1 of" in capsys.readouterr().err
    assert sweep("classify", train=ROWS, validation=pandas.DataFrame(ROWS[:6]), **settings) == results
    assert "Run 1 of" not in capsys.readouterr().err
