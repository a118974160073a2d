import io
import itertools
import json
import shutil

import pytest
import torch
import transformers

from hf_bert_repro import BertForSequenceClassification, BertModel, Predictor, UserError, predict
from tests.support.models import make_model_folder
from tests.support.tasks import read_jsonl, reviews, write_csv


def stock(cls, folder, *texts):
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(*texts, return_tensors="pt")
    with torch.no_grad():
        return inputs, getattr(transformers, cls).from_pretrained(folder)(**inputs)


def test_masks_are_filled_as_stock_fills_them(base):
    text = "The [MASK] was [MASK]"
    inputs, outputs = stock("BertForMaskedLM", base, text)
    best = outputs.logits[inputs["input_ids"] == 4].softmax(-1).topk(3)
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    [found] = predict(base, text, top_k=3)
    assert [(mask["start"], mask["end"]) for mask in found["masks"]] == [(4, 10), (15, 21)]
    for mask, ids, scores in zip(found["masks"], best.indices, best.values, strict=True):
        assert [each["token"] for each in mask["candidates"]] == tokenizer.convert_ids_to_tokens(ids.tolist())
        assert [each["score"] for each in mask["candidates"]] == pytest.approx(scores.tolist(), rel=1e-4)


def test_masks_and_pairs_mix_and_keep_their_order(base):
    long = "the day [SEP] " * 60 + "[MASK]"
    masks, pair, none = predict(base, [long, ("we went", "home then"), ""])
    expected = stock("BertForNextSentencePrediction", base, "we went", "home then")[1].logits.softmax(-1)[0, 0]
    assert [mask["start"] for mask in masks["masks"]] == [len(long) - 6]
    assert masks["masks"][0]["candidates"][0]["score"] > 0
    assert pair["probabilities"]["is_next"] == pytest.approx(expected.item(), rel=1e-4)
    assert none == {"masks": []}


def test_a_model_that_was_fine_tuned_elsewhere(tmp_path):
    folder = make_model_folder(
        tmp_path, BertForSequenceClassification, id2label={0: "x", 1: "y"}, initializer_range=0.3
    )
    expected = stock("BertForSequenceClassification", folder, "a b", "c")[1].logits.softmax(-1)[0].tolist()
    assert predict(folder, "a b", pair="c")[0]["probabilities"] == pytest.approx(dict(zip("xy", expected, strict=True)))


def test_a_file_keeps_its_order_across_batches_and_chunks(trained, tmp_path, cli, monkeypatch):
    monkeypatch.setattr("hf_bert_repro.commands.predict._CHUNK_CHARACTERS", 500)
    rows = reviews(60, seed=3)[::-1][7:] + reviews(1)
    lines = "".join(f"{row['text']}\n" for row in rows) + "\n" + "good\n"
    (tmp_path / "a.txt").write_text(lines)
    command = ["predict", "--model", trained("classify").folder, "--batch-size", 4, "--input"]
    found = read_jsonl(cli(*command, tmp_path / "a.txt")[1])
    assert [each["label"] for each in found[:-2]] == [row["label"] for row in rows]
    assert len(found) == len(rows) + 2  # the empty line has its own
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(lines.replace("\n", "\r\n").encode("utf-8-sig"))))
    assert read_jsonl(cli(*command, "-")[1]) == found


def test_an_endless_input_streams(trained, monkeypatch):
    monkeypatch.setattr("hf_bert_repro.commands.predict._CHUNK_CHARACTERS", 500)
    assert next(Predictor(trained("classify").folder)(itertools.repeat("we ate good")))["label"] == "up"


def test_a_table_keeps_its_ids_and_its_labels_are_passed_over(trained, tmp_path):
    path = write_csv(
        tmp_path / "a.csv", [("id", "text", "label"), ("007", "we ate bad", ""), ("8", "we ate good", "?")]
    )
    found = predict(trained("classify").folder, input=path)
    assert [(each["id"], each["label"]) for each in found] == [("007", "down"), ("8", "up")]


def test_texts_come_in_any_container(trained, tmp_path):
    import pandas

    predictor, frame = Predictor(trained("classify").folder), pandas.DataFrame({"text": ["we ate bad", "we ate good"]})
    for texts in (frame["text"], frame["text"].to_numpy(), frame.to_dict("records")):
        assert [each["label"] for each in predictor(texts)] == ["down", "up"]
    for texts, message in ((frame, "whole table"), (tmp_path, "pass it as `input`"), (7, "is not a text")):
        with pytest.raises(UserError, match=message):
            list(predictor(texts))


def test_rows_with_no_output_get_a_warning(trained, tmp_path, capsys):
    (tmp_path / "a.csv").write_text("text\ngood\n\nbad\n")
    assert len(predict(trained("classify").folder, input=tmp_path / "a.csv")) == 2
    assert "have no output: 1" in capsys.readouterr().err


def test_an_answer_far_into_a_long_context(trained, cli):
    context = "the day was long " * 3 + "  Ada  MOSS and we went home " + "then we ate " * 40
    command = ["predict", "--model", trained("squad").folder, "--question", "who", "--context", context]
    [found] = read_jsonl(cli(*command, "--max-length", 12)[1])
    assert context[found["start"] : found["end"]] == found["answer"] == "Ada  MOSS"
    assert found["score"] == found["candidates"][0]["score"] > found["candidates"][1]["score"]


def test_every_mention_in_a_long_text(trained):
    text = "we went Ada Moss then ate Oslo and " * 100
    [found] = predict(trained("ner").folder, text, max_length=9)
    assert [(each["type"], text[each["start"] : each["end"]]) for each in found["entities"]] == [
        ("PER", "Ada Moss"),
        ("LOC", "Oslo"),
    ] * 100


def test_choices_on_the_command_line(trained, cli):
    flags = [part for choice in ["bad day"] * 5 + ["good day"] for part in ("--choice", choice)]
    found = json.loads(cli("predict", "--model", trained("swag").folder, "who went home", *flags)[1])
    assert (found["label"], found["choice"], len(found["probabilities"])) == (5, "good day", 6)


@pytest.mark.parametrize(
    ("task", "arguments", "message"),
    [
        ("classify", [], "Give one of these"),
        ("classify", ["a", "--pair", "b"], "trained on single texts"),
        ("classify", ["--question", "a", "--context", "b"], "takes plain text"),
        ("classify", ["--input", "nowhere.txt"], "There is no file nowhere.txt"),
        ("classify", ["--input", "-", "--text-column", "text"], "has no columns"),
        ("classify", ["a\udcff"], "not valid Unicode"),
        ("classify", ["a", "--batch-size", "0"], "at least 1"),
        ("classify", ["a", "--max-length", "65"], "64 positions"),
        ("squad", ["a"], "--question and --context"),
        ("squad", ["--question", "a"], "--question goes with --context"),
        ("swag", ["a", "--choice", "b"], "two or more"),
        ("ner", ["a", "--pair", "b"], "single texts"),
    ],
)
def test_inputs_that_do_not_suit_the_model(trained, cli, task, arguments, message):
    code, out, err = cli("predict", "--model", trained(task).folder, *arguments)
    assert (code, out) == (2, "")
    assert message in err


def test_a_model_with_no_head_is_refused(tmp_path):
    with pytest.raises(UserError, match="no trained head"):
        predict(make_model_folder(tmp_path, BertModel), "a")


def test_settings_from_a_newer_release_are_refused(trained, tmp_path):
    folder = shutil.copytree(trained("classify").folder, tmp_path / "m")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"finetuning": {"version": 2}}))
    with pytest.raises(UserError, match="newer release"):
        predict(folder, "a")
