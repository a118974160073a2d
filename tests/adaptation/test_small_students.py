"""Students that start from their teacher's embeddings, the text that is made up for them, and smaller vocabularies."""

import json
import random
import statistics

import numpy as np
import pytest
import torch
import transformers

import hf_bert_repro
from hf_bert_repro.adaptation.smaller_teacher import CutModel
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.distillation import students
from hf_bert_repro.distillation.embedding_start import grown
from hf_bert_repro.distillation.made_up_text import make_up
from hf_bert_repro.distillation.selection import Evidence
from hf_bert_repro.inference.loaded import LoadedModel
from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.model import BertConfig, BertForSequenceClassification
from hf_bert_repro.objectives.distillation import VectorDistillation
from hf_bert_repro.recipe.finetune import HeadSettings
from hf_bert_repro.runs.result import save_model
from hf_bert_repro.tasks.classes.distillation_targets import ClassTargets
from hf_bert_repro.tasks.classes.head import ClassHead
from hf_bert_repro.tasks.encoding.vocabulary import Vocabulary
from hf_bert_repro.tasks.examples import Text
from hf_bert_repro.tokenization.borrowed_vocabulary import load_as_plain_bert, prune_vocabulary
from hf_bert_repro.tokenization.word_counts import count_words
from tests.support import tasks
from tests.support.models import make_model_folder
from tests.support.tokenizers import model_with
from tests.support.training import assert_same_weights, private

SYNONYMS = {"good": "fine", "bad": "poor"}
QUICK = {"training.steps": 20, "training.batch_size": 16, "training.max_length": 32, "data.cross_validate": False}
WIDE = {"hidden_size": 192, "num_hidden_layers": 1, "intermediate_size": 32, "max_position_embeddings": 64}


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """A teacher in which two words that no text has lie beside their synonyms."""
    folder = make_model_folder(tmp_path_factory.mktemp("wide"), words=[*tasks.WORDS, *SYNONYMS.values()], **WIDE)
    model, ids = StoredModel(folder).network(), StoredModel(folder).tokenizer().get_vocab()
    table = model.get_input_embeddings().weight.detach()
    table *= 10
    for word, synonym in SYNONYMS.items():
        table[ids[synonym]] = table[ids[word]] + 0.2 * table[ids[synonym]]
    model.save_pretrained(folder)
    return folder


@pytest.mark.parametrize(("size", "layers"), [("nano", 1), ("tiny", 3)])
def test_a_student_with_no_text_knows_words_that_only_its_teacher_knew(size, layers, wide, tmp_path):
    job = {"train": tasks.reviews(100), "teacher": wide, "student": size, "overrides": QUICK | {"training.steps": 30}}
    result = hf_bert_repro.adapt("classify", **job, output=tmp_path / "run")
    classify = transformers.pipeline("text-classification", model=str(result.folder))
    assert (type(classify.model), classify.model.config.num_hidden_layers) == (
        transformers.BertForSequenceClassification,
        layers,
    )
    assert [each["label"] for each in classify(["the day was fine", "we went home poor"])] == ["up", "down"]
    assert json.loads((result.folder / "run.json").read_text())["data"]["counts"]["made-up examples"] > 100


def test_a_student_with_few_held_out_rows_is_as_sure_as_its_teacher(wide, tmp_path):
    teacher = tasks.fit(
        tmp_path / "teacher", "classify", wide, tasks.reviews(60), tasks.reviews(40, 1), steps=10, lr=1e-4
    )
    job = {"unlabelled": [{"text": row["text"]} for row in tasks.reviews(100, 2)], "validation": tasks.reviews(6, 3)}
    student = hf_bert_repro.distill(teacher=teacher, student="nano", **job, overrides=QUICK, output=tmp_path / "run")
    texts = [row["text"] for row in tasks.reviews(60, 4)]
    larger, smaller = ([each["score"] for each in hf_bert_repro.predict(model, texts)] for model in (teacher, student))
    assert statistics.mean(smaller) == pytest.approx(statistics.mean(larger), abs=0.04)
    saved = [json.loads(line) for line in (private(student.folder) / "predictions.jsonl").open()]
    again = hf_bert_repro.predict(student, [row["text"] for row in job["validation"]])
    assert [each["score"] for each in saved] == pytest.approx([each["score"] for each in again], abs=1e-4)


@pytest.mark.parametrize("expected_loss", [-5, 50])
def test_auto_grows_one_layer_only_if_it_falls_short_and_a_kept_teacher_learns_the_text(
    expected_loss, wide, tmp_path, monkeypatch
):
    monkeypatch.setattr(students, "machine_rate", lambda runtime: 1e11)
    monkeypatch.setattr("hf_bert_repro.adaptation.request.judged_count", lambda count: 20)
    monkeypatch.setattr(Evidence, "loss", expected_loss)
    texts, changes = [{"text": row["text"]} for row in tasks.reviews(150, 2)], QUICK | {"data.cross_validate": True}
    result = hf_bert_repro.adapt(
        "classify", train=tasks.reviews(40), unlabelled=texts, teacher=wide, overrides=changes, output=tmp_path / "run"
    )
    keeps_teacher, counts = expected_loss > 0, json.loads((result.folder / "run.json").read_text())["data"]["counts"]
    assert ("stage/distilled/accuracy" in result.metrics) == keeps_teacher
    assert (StoredModel(result.folder).config.intermediate_size == WIDE["intermediate_size"]) == keeps_teacher
    assert (counts["training examples"], counts["model-labelled examples"]) == (40, 130)
    assert hf_bert_repro.evaluate("classify", model=result, data=tasks.reviews(40, 5))["accuracy"] > 0.9


def test_word_dropout_hides_some_tokens_after_the_first_epoch_and_never_cls(wide):
    head = ClassHead(Vocabulary.of(StoredModel(wide).tokenizer()), HeadSettings(max_length=32), ("a", "b"))
    examples, rows = [Text(row["text"]) for row in tasks.reviews(200)], np.arange(200)
    objective = VectorDistillation(ClassTargets(head), examples, [np.eye(1, 2)] * 200, torch.ones(200, 4))
    first, second, third = (objective.batch(rows, np.full(200, epoch), fixed_shape=False) for epoch in range(3))
    assert first["attention_mask"].sum(1).tolist() == objective.lengths().tolist()
    assert (second["attention_mask"] <= first["attention_mask"]).all()
    assert second["attention_mask"][:, 0].all()
    assert 0.8 < second["token_count"] / first["token_count"] < 0.9
    assert not second["attention_mask"].equal(third["attention_mask"])
    alone = objective.batch(rows[7:8], np.ones(1, int), fixed_shape=False)["attention_mask"][0]
    assert alone.equal(second["attention_mask"][7, : len(alone)])


def test_a_grown_student_starts_with_the_outputs_of_the_small_one(tmp_path):
    folder = make_model_folder(tmp_path, BertForSequenceClassification, num_hidden_layers=1, initializer_range=0.3)
    small = StoredModel(folder).network()
    for values in small.bert.embeddings.LayerNorm.parameters():
        values.detach().normal_()
    small.save_pretrained(folder)
    large = grown(StoredModel(folder), BertConfig(num_hidden_layers=3, intermediate_size=100)).module.eval()
    ids = torch.randint(5, 50, (4, 9))
    assert len(large.bert.encoder.layer) == 3
    torch.testing.assert_close(large(ids).logits, small.eval()(ids).logits, atol=1e-4, rtol=1e-4)


def test_made_up_text_is_new_repeatable_and_readable(wide):
    texts = [row["text"] for row in tasks.reviews(30)] + ["", "[SEP] 北京"]
    made = make_up(texts, StoredModel(wide), 200)
    assert made == make_up(texts, StoredModel(wide), 200)
    assert len(set(made) - set(texts)) > 150
    assert not any("[UNK]" in text or "[SEP]" in text or "##" in text for text in made)
    assert make_up(["", " "], StoredModel(wide), 200) == []


def test_auto_takes_the_size_that_the_machine_can_train(monkeypatch):
    def size(operations, width=384, single_texts=True):
        monkeypatch.setattr(students, "machine_rate", lambda runtime: operations / 300)
        return students.suitable_size(300, Runtime(), width, single_texts)

    assert [size(each) for each in (1e12, 1e14, 1e16)] == ["nano", "tiny", "mini"]
    assert (size(1e16, width=256), size(1e12, single_texts=False)) == ("tiny", "none")


def test_distill_takes_that_size_and_a_slow_adapt_tunes_only_its_teacher(wide, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(students, "machine_rate", lambda runtime: 1e6)
    tags = hf_bert_repro.adapt(
        "ner", train=tasks.sentences(100), teacher=wide, overrides=QUICK, output=tmp_path / "tags"
    )
    assert [key for key in tags.metrics if key.endswith("/parameters")] == ["stage/teacher/parameters"]
    assert "a student needs a longer --time-budget" in capsys.readouterr().err

    teacher = tasks.fit(tmp_path / "teacher", "classify", wide, tasks.reviews(60), tasks.reviews(4, 1), steps=2)
    texts = [{"text": row["text"]} for row in tasks.reviews(100, 2)]
    small = hf_bert_repro.distill(teacher=teacher, unlabelled=texts, overrides=QUICK, output=tmp_path / "small")
    assert transformers.AutoConfig.from_pretrained(small.folder).num_hidden_layers == 1
    assert "--student nano" in (small.folder / "README.md").read_text()


def test_a_student_is_never_made_worse_than_it_began(wide, tmp_path, capsys):
    right = tasks.fit(tmp_path / "right", "classify", wide, tasks.reviews(60), tasks.reviews(4, 1), steps=10, lr=1e-4)
    flipped = [row | {"label": {"up": "down", "down": "up"}[row["label"]]} for row in tasks.reviews(60)]
    wrong = tasks.fit(tmp_path / "wrong", "classify", wide, flipped, flipped[:4], steps=10, lr=1e-4)
    job = {"unlabelled": [{"text": row["text"]} for row in tasks.reviews(100, 2)], "validation": tasks.reviews(16, 3)}
    changes = QUICK | {"optimizer.lr": 5e-3}
    result = hf_bert_repro.distill(teacher=wrong, student=right, **job, overrides=changes, output=tmp_path / "run")
    assert result.metrics["accuracy"] > 0.9
    assert "keeps the weights that it began with" in capsys.readouterr().err
    assert_same_weights(result.folder, right.folder, 1e-2)  # it is calibrated anew


def test_a_student_of_numbers_goes_on_from_where_it_is(wide, tmp_path):
    rows = [{"text": text, "price": 9000 if cue == "good" else 5000} for text, cue in tasks.phrases(80, "good", "bad")]
    model = tasks.fit(tmp_path / "model", "regress", wide, rows[:60], rows[60:], steps=5, lr=1e-4)
    job = {
        "unlabelled": [{"text": text} for text, _ in tasks.phrases(50, "good", "bad", seed=3)],
        "validation": rows[60:],
    }
    still = QUICK | {"training.steps": 1, "optimizer.lr": 1e-9}
    result = hf_bert_repro.distill(teacher=model, student=model, **job, overrides=still, output=tmp_path / "run")
    assert result.metrics["mae"] == pytest.approx(model.metrics["mae"], rel=1e-2)


@pytest.mark.parametrize("seed", range(3))
def test_a_cut_vocabulary_changes_no_output_for_its_scripts(seed, tmp_path):
    whole = StoredModel(model_with("unigram", tmp_path / "whole", cls=BertForSequenceClassification))
    cut = CutModel(whole, ["the day was long"])
    save_model(LoadedModel(cut.network(), cut.tokenizer(), None), tmp_path / "cut")
    words = [*tasks.WORDS, "Zebra", "ｆｕｌｌ", "</,", "é"]
    texts = [" ".join(random.Random(seed + n).choices(words, k=5)) for n in range(6)]

    def read(folder):
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
        return model(**tokenizer(texts, texts[::-1], padding=True, return_tensors="pt")).logits, tokenizer.get_vocab()

    (expected, known), (logits, kept) = read(tmp_path / "whole"), read(tmp_path / "cut")
    torch.testing.assert_close(logits, expected)
    assert known.keys() - kept.keys() == {"北", "京", "北京"}


def test_a_student_reads_the_full_width_letters_that_its_teacher_folds(tmp_path):
    teacher = model_with("unigram", tmp_path / "teacher", **WIDE | {"type_vocab_size": 2})
    borrowed = load_as_plain_bert(teacher)
    student = prune_vocabulary(borrowed, count_words(["北京，ｇｏ"], borrowed.backend_tokenizer.normalizer), 100)
    assert "[UNK]" not in student.tokenize("北京，ＯＫ ｄａｙ")

    rows = [row | {"text": f"{row['text']}，北京"} for row in tasks.reviews(100)]
    run = hf_bert_repro.adapt(
        "classify", train=rows, teacher=teacher, student="nano", overrides=QUICK, output=tmp_path / "run"
    )
    tokenizers = [
        transformers.AutoTokenizer.from_pretrained(each) for each in (run.folder, private(run.folder) / "teacher")
    ]
    assert tokenizers[0].tokenize("京，ＯＫ ｄａｙ") == tokenizers[1].tokenize("京，ＯＫ ｄａｙ")


def test_a_multilingual_teacher_is_cut_only_if_it_was_chosen(tmp_path, monkeypatch):
    teacher = model_with("unigram", tmp_path / "teacher")
    monkeypatch.setattr("hf_bert_repro.adaptation.request.choose_teacher", lambda *facts: (str(teacher), "a toy"))
    for name, flags in (("chosen", {}), ("named", {"teacher": teacher})):
        run = hf_bert_repro.adapt("classify", train=tasks.reviews(40), **flags, overrides=QUICK, output=tmp_path / name)
        assert ("北京" in transformers.AutoTokenizer.from_pretrained(run.folder).get_vocab()) == bool(flags)
        assert ("--teacher" in (run.folder / "README.md").read_text()) == bool(flags)
        assert hf_bert_repro.predict(run, "the day was good")[0]["label"] in ("up", "down")
