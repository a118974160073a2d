"""In Python, a run's result stands for its folder, and a Series gives texts where strings name files."""

import json
from pathlib import Path

import numpy as np
import pandas
import pytest

import hf_bert_repro as bert
from hf_bert_repro import RunResult, UserError
from hf_bert_repro.corpus.documents import corpus_parts
from tests.support.corpora import prose
from tests.support.models import make_model_folder
from tests.support.tasks import WORDS, reviews, write_jsonl

ROWS = reviews(24)
TEXTS = [" ".join(sentences) for sentences in prose(30)]
BRIEF = {"training.steps": 1, "training.batch_size": 4, "training.max_length": 16}
ONE_PROCESS = {"corpus.workers": 1}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "my-base"
    return RunResult(make_model_folder(folder, words=WORDS, num_hidden_layers=1), {"loss": 1.0})


@pytest.fixture(scope="module")
def tuned(base):
    return bert.finetune("classify", model=base, train=ROWS, output=base.folder.with_name("my-tuned"), overrides=BRIEF)


RUNS = {
    "finetune": lambda base, tuned: bert.finetune("classify", model=base, train=ROWS, overrides=BRIEF),
    "continue": lambda base, tuned: bert.pretrain(pandas.Series(TEXTS), from_model=base, overrides=BRIEF),
    "tokenizer": lambda base, tuned: bert.pretrain(
        pandas.Series(TEXTS), tokenizer=base, recipe="tiny", overrides=BRIEF | {"model.hidden_size": 32}
    ),
    "teacher": lambda base, tuned: bert.pretrain(
        pandas.Series(TEXTS), teacher=base, recipe="tiny", overrides=BRIEF | {"model.hidden_size": 32}
    ),
    "distill": lambda base, tuned: bert.distill(
        teacher=tuned, student=base, unlabelled=pandas.Series(TEXTS), overrides=BRIEF
    ),
    "adapt": lambda base, tuned: bert.adapt(
        "classify", train=ROWS, teacher=base, student=base, unlabelled=pandas.Series(TEXTS), overrides=BRIEF
    ),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_from_a_result_is_the_run_from_its_folder(name, base, tuned, capsys):
    result = RUNS[name](base, tuned)
    written = {
        path.name: path.read_text() for path in result.folder.glob("*") if path.suffix in (".md", ".json", ".yaml")
    }
    assert "RunResult" not in capsys.readouterr().err + "".join(written.values())
    assert str(base.folder) not in "".join(written.values())
    assert "my-base" in written["README.md"]
    assert RUNS[name](str(base.folder), str(tuned.folder)).folder == result.folder
    assert "already finished" in capsys.readouterr().err


USES = {
    "predict": lambda model, output: bert.predict(model, "good day"),
    "Predictor": lambda model, output: list(bert.Predictor(model)(["good day"])),
    "write": lambda model, output: (
        bert.predict(model, input=ROWS, output=f"{output}.csv") and Path(f"{output}.csv").read_text()
    ),
    "evaluate": lambda model, output: bert.evaluate("classify", model=model, data=reviews(8, seed=1)),
    "embed": lambda model, output: bert.embed(model, ["good day"]).tolist(),
    "audit": lambda model, output: bert.audit("classify", model=model, data=reviews(8, seed=1), output=output),
    "publish": lambda model, output: bert.publish(model, "someone/model", dry_run=True),
    "TaskData": lambda model, output: bert.TaskData("classify", model, train=ROWS).tokenizer.get_vocab(),
    "prepare": lambda model, output: bert.prepare(
        pandas.Series(TEXTS), tokenizer=model, output=output, overrides=ONE_PROCESS
    )["tokens"],
    "TextClassifier": lambda model, output: (
        bert.TextClassifier(model, overrides=BRIEF).fit(TEXTS[:2], [0, 1]).predict_proba(TEXTS[:2]).tolist()
    ),
    "from_pretrained": lambda model, output: bert.BertForSequenceClassification.from_pretrained(model).config.id2label,
}


@pytest.mark.parametrize("name", USES)
def test_a_result_serves_as_its_folder_does(name, tuned, capsys):
    assert USES[name](tuned, "first") == USES[name](tuned.folder, "second")
    assert "RunResult" not in capsys.readouterr().err


def test_a_sweep_takes_one_result_or_several(base, tuned):
    grid = {"train": ROWS, "lr": [1e-3], "batch_size": [16], "epochs": [1], "seeds": 1}
    results = json.dumps(bert.sweep("classify", model=[base, tuned], output="several", **grid))
    assert ("my-base" in results, "my-tuned" in results, "RunResult" in results) == (True, True, False)
    assert "my-tuned" in json.dumps(bert.sweep("classify", model=tuned, output="one", **grid))


@pytest.mark.parametrize(
    "call",
    [
        lambda gone: bert.finetune("classify", model=gone, train=ROWS),
        lambda gone: bert.distill(teacher=gone, train=ROWS),
        lambda gone: bert.pretrain(pandas.Series(TEXTS), from_model=gone),
        lambda gone: bert.Predictor(gone),
        lambda gone: bert.export(gone, output="onnx"),
        lambda gone: bert.publish(gone, "someone/model", dry_run=True),
        lambda gone: bert.PretrainingDataset(gone),
        lambda gone: bert.TextClassifier(gone).fit(TEXTS[:2], [0, 1]),
    ],
)
def test_messages_name_the_folder(call):
    with pytest.raises(UserError, match=r"(^|[ /])moved-away\b") as caught:
        call(RunResult(Path("moved-away"), {"accuracy": 1.0}))
    assert "accuracy" not in str(caught.value)


def test_a_result_can_be_a_key_and_still_shows_its_scores(tuned):
    assert {tuned: 1}[RunResult(tuned.folder, dict(tuned.metrics))] == 1
    assert "accuracy" in repr(tuned)
    assert str(tuned) == str(tuned.folder)


def test_a_series_gives_its_texts_whatever_its_name_and_index(base):
    def tokens(corpus, **options):
        output = Path(f"store-{len(list(Path().iterdir()))}")
        bert.prepare(corpus, tokenizer=base, output=output, overrides=ONE_PROCESS, **options)
        return (output / "tokens.bin").read_bytes()

    expected = tokens(write_jsonl(Path("texts.jsonl"), [{"text": text} for text in TEXTS]))
    for series in (
        pandas.Series(TEXTS, index=["same"] * len(TEXTS), name="label"),
        pandas.Series(TEXTS, index=pandas.MultiIndex.from_product([[2, 1], range(15)]), name=("a", 0)),
        pandas.Series([None, *TEXTS], index=range(len(TEXTS), -1, -1), dtype="category", name=0),
    ):
        assert tokens(series) == expected
    assert tokens(pandas.Series(TEXTS), text_column="body") == expected


def test_a_series_is_unlabelled_text_beside_a_table_with_other_columns(base, capsys):
    train = pandas.DataFrame(ROWS).rename(columns={"text": "body"})
    texts = pandas.Series(["good day", "bad day", None, "we went home"], index=[9, 9, 4, 0])
    bert.adapt("classify", train=train, text_column="body", unlabelled=texts, teacher=base, student=base, dry_run=True)
    assert "Unlabelled: 3 examples." in capsys.readouterr().err


@pytest.mark.parametrize(
    "texts",
    [
        ["Where is my card?", "ok"],
        ["", np.nan, "Card lost"],
        ["质量很差"],
        ["See the terms at example.com/terms or write to help@example.com"],
        np.array(["A long text. " * 500]),
    ],
)
def test_texts_in_a_list_are_refused_with_the_remedy(texts, base, tuned):
    for call in (
        lambda: bert.pretrain(texts),
        lambda: bert.prepare(texts, output="store"),
        lambda: bert.adapt("classify", train=ROWS, unlabelled=texts, teacher=base),
        lambda: bert.distill(teacher=tuned, unlabelled=texts),
    ):
        with pytest.raises(UserError, match=r"^.{0,250}pandas\.Series\(texts\)"):
            call()
    assert not list(Path().iterdir())


def test_strings_are_still_names():
    Path("what is in the box").write_text("Text.")
    names = [
        "what is in the box",
        "what is in the b?x",
        "my notes.txt",
        "my data/*",
        "数据.txt",
        "owner/name:en",
        "typo",
    ]
    assert corpus_parts(names) == names
