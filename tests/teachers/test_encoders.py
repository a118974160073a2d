"""Teachers that are not BERT, with stock transformers as the oracle."""

import json
import random
import signal
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import joblib
import numpy as np
import pytest
import torch
import transformers
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import MultiOutputClassifier
from transformers import (
    AutoModel,
    AutoModelForQuestionAnswering,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    AutoTokenizer,
)

import hf_bert_repro
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.distillation.data import targets_for
from hf_bert_repro.errors import RunInterrupted, UserError
from hf_bert_repro.finetuning.fit import fit
from hf_bert_repro.finetuning.preparation import fitted_recipe
from hf_bert_repro.inference.encoder import open_encoder
from hf_bert_repro.inference.running import Inference
from hf_bert_repro.recipe.pretrain import TeacherSettings
from hf_bert_repro.tasks.answers.read import Question
from hf_bert_repro.tasks.catalogue import find_task
from hf_bert_repro.tasks.examples import Text
from hf_bert_repro.tasks.training_data import TrainingFiles, read_training_data
from hf_bert_repro.teachers import stored
from hf_bert_repro.teachers.opening import open_teacher
from hf_bert_repro.tokenization.detokenizing import detokenize
from hf_bert_repro.training.step import Stepper
from tests.support.encoders import ARCHITECTURES, make_encoder
from tests.support.models import SPECIAL, make_model_folder, make_student_recipe, make_tokenizer, save_encoder
from tests.support.training import assert_identical, private, saved_weights

PETS, OTHERS = ["cat", "dog"], ["red", "old", "near", "runs", "house", "river"]
WORDS = PETS + OTHERS
QUICK = {"optimizer.lr": 5e-3, "training.steps": 30, "training.batch_size": 16, "training.max_length": 32}


def sentences(count, seed):
    """Return lists of words, each with one pet after its first word."""
    draw = random.Random(seed)
    found = [[draw.choice(PETS), *draw.choices(OTHERS, k=draw.randint(2, 4))] for _ in range(count)]
    return [[draw.choice(OTHERS), *draw.sample(words, len(words))] for words in found]


def soft_labels(teacher, examples):
    targets = targets_for(teacher.task, teacher.head())
    return teacher.labeller(targets, Runtime())(examples(targets) if callable(examples) else examples)[0]


def states(teacher, student, *texts, layer=2):
    """Return the states that the teacher gives for one row of the student's, which is padded."""
    row = student(*texts, return_tensors="pt", padding="max_length", max_length=200)
    reader = teacher.state_reader(SimpleNamespace(tokenizer=student), layer, TeacherSettings(), Runtime())
    return reader(SimpleNamespace(unmasked=lambda rows: row), range(1), 200)[0]


@pytest.fixture(autouse=True)
def fp32(monkeypatch):
    monkeypatch.setattr(stored, "has_fast_int8", lambda device: False)


@pytest.fixture(scope="module")
def size(tmp_path_factory):
    return make_student_recipe(tmp_path_factory.mktemp("size"), steps=5)


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_classes_are_stock_s_in_fp32_up_to_the_true_length(kind, tmp_path):
    make_encoder(tmp_path, kind, AutoModelForSequenceClassification, WORDS, dtype=torch.float16, num_labels=3)
    teacher, tokenizer = open_teacher(tmp_path), AutoTokenizer.from_pretrained(tmp_path)
    assert teacher.shape == (48, 3, 48, True, True)
    stock = AutoModelForSequenceClassification.from_pretrained(tmp_path, dtype=torch.float32).requires_grad_(False)
    longest = "a" + " cat" * (48 - len(tokenizer("a")["input_ids"]))
    assert len(tokenizer(longest)["input_ids"]) == 48
    texts = [("Red cat, runs!",), (longest,), ("old dog", "near the river")]
    found = soft_labels(teacher, [Text(*each) for each in [*texts, (longest + " dog" * 60,)]])
    for own, each in zip(found, texts, strict=False):
        assert own == pytest.approx(stock(**tokenizer(*each, return_tensors="pt")).logits.softmax(1).numpy(), abs=1e-5)


@pytest.mark.parametrize("kind", ["distilbert", "mpnet"])
def test_int8_changes_the_labels_little(kind, tmp_path, monkeypatch):
    teacher = open_teacher(make_encoder(tmp_path, kind, AutoModelForSequenceClassification, WORDS))
    texts = [Text(" ".join(words)) for words in sentences(4, 0)]
    exact = np.array(soft_labels(teacher, texts))
    monkeypatch.setattr(stored, "has_fast_int8", lambda device: True)
    assert 0 < np.abs(np.array(soft_labels(teacher, texts)) - exact).max() < 0.03


@pytest.mark.parametrize("kind", ["roberta", "modernbert"])
def test_a_word_s_tag_is_stock_s_at_the_same_characters_of_the_whole_text(kind, tmp_path):
    make_encoder(tmp_path, kind, AutoModelForTokenClassification, WORDS, num_labels=3)
    text, teacher = "Red dog runs near Köln", open_teacher(tmp_path)
    encoded = AutoTokenizer.from_pretrained(tmp_path)(text, return_tensors="pt")
    logits = AutoModelForTokenClassification.from_pretrained(tmp_path)(**encoded).logits[0].detach()
    firsts = [encoded.word_to_tokens(word).start for word in range(5)]
    [found] = soft_labels(teacher, lambda targets: [targets.example_of(text)])
    assert found == pytest.approx(logits[firsts].softmax(1).numpy(), abs=1e-5)


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_the_best_answer_has_the_characters_of_stock_s(kind, tmp_path):
    make_encoder(tmp_path, kind, AutoModelForQuestionAnswering, WORDS)
    question, context = "near", "red dog runs near old house"
    encoded = AutoTokenizer.from_pretrained(tmp_path)(question, context, return_tensors="pt")
    output = AutoModelForQuestionAnswering.from_pretrained(tmp_path)(**encoded)
    inside = [place for place, side in enumerate(encoded.sequence_ids()) if side == 1]
    spans = [(first, last) for first in inside for last in inside if first <= last]
    first, last = max(spans, key=lambda span: output.start_logits[0, span[0]] + output.end_logits[0, span[1]])
    expected = context[encoded.token_to_chars(first).start : encoded.token_to_chars(last).end].strip()
    examples = [Question(question=question, context=each) for each in (context, context * 2)]
    start, end, _ = soft_labels(open_teacher(tmp_path), examples)[0][0]
    assert context[int(start) : int(end)] == expected


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_a_student_s_tokens_get_stock_s_states_at_their_characters(kind, tmp_path):
    teacher = open_teacher(make_encoder(tmp_path, kind, words=WORDS))
    student, texts = make_tokenizer(["ri", "##ver", "dog", "zebra", "old"]), ("a dog, zebra river.", "a old dog")
    encoded = AutoTokenizer.from_pretrained(tmp_path)(*texts, return_tensors="pt")
    stock = AutoModel.from_pretrained(tmp_path).requires_grad_(False)
    theirs = stock(**encoded, output_hidden_states=True).hidden_states[2][0]
    theirs = (stock.final_norm(theirs) if kind == "modernbert" else theirs).numpy()
    places = list(zip(encoded.sequence_ids(), encoded.tokens(), encoded.encodings[0].offsets, strict=True))

    def at(side, character):
        holders = [n for n, (own, _, (start, end)) in enumerate(places) if own == side and start <= character < end]
        return theirs[holders[-1]]  # a lone space comes before the piece whose place it shares

    ours, found = student(*texts), states(teacher, student, *texts)
    assert found.shape == (len(ours.tokens()), 48)
    for position, side in enumerate(ours.sequence_ids()):
        if side is not None:
            expected = np.mean([at(side, each) for each in range(*ours.token_to_chars(position))], axis=0)
            assert found[position] == pytest.approx(expected, abs=1e-4), ours.tokens()[position]
    assert found[[0, -1]] == pytest.approx(theirs[[0, -1]], abs=1e-4)


def test_a_row_that_is_too_long_in_the_teacher_s_pieces_is_read_in_windows(tmp_path):
    teacher = open_teacher(make_encoder(tmp_path, "roberta", words=WORDS, length=12))
    found = states(teacher, make_tokenizer(["zebra", *WORDS]), "zebra" + " dog" * 3 + " zebra" * 2 + " cat" * 10)
    ids = torch.tensor([[0, *AutoTokenizer.from_pretrained(tmp_path)(" cat" * 10)["input_ids"][1:]]])
    last_window = AutoModel.from_pretrained(tmp_path)(ids, output_hidden_states=True).hidden_states[2][0].detach()
    assert (found.shape, np.isfinite(found).all()) == ((18, 48), True)
    assert found[-2] == pytest.approx(last_window[-2].numpy(), abs=1e-4)


@pytest.mark.parametrize(
    "text", ["She said: \"It's 3.5% (well-known), isn't it?\" Pay $20.", "北京是首都。它有2000万人，很大。"]
)
def test_pieces_are_joined_as_the_text_was_written(text):
    tokenizer = make_tokenizer(["said", "北", "京", *"是首都。它有万人，很大"], cased=True)
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    assert detokenize(encoded.tokens()) == (text, encoded["offset_mapping"])


def test_the_student_of_a_byte_level_teacher_is_a_plain_bert_that_spells_its_corpus(size, tmp_path):
    teacher = make_encoder(tmp_path / "teacher", "roberta", words=[*WORDS, "unseen"])
    corpus = [{"text": f"{' '.join(words)} in Köln. 北京 {words[1]}."} for words in sentences(200, 0)]
    result = hf_bert_repro.pretrain(corpus, teacher=teacher, recipe=size, max_length=24, output=tmp_path / "run")
    model, report = transformers.BertForPreTraining.from_pretrained(result.folder, output_loading_info=True)
    assert (model.config.model_type, any(report.values())) == ("bert", False)
    pieces = AutoTokenizer.from_pretrained(result.folder).tokenize("unseen river, Köln 北京")
    assert pieces == ["unseen", "river", ",", "K", "##ö", "##l", "##n", "北", "京"]


def test_adapt_tunes_a_roberta_that_stock_loads_and_resumes_it(size, tmp_path):
    rows = [
        {"text": " ".join(words), "label": "" if number >= 60 else next(filter(PETS.__contains__, words))}
        for number, words in enumerate(sentences(200, 3))
    ]
    teacher = make_encoder(tmp_path / "teacher", "roberta", words=WORDS, num_hidden_layers=1)
    job = {"train": rows, "teacher": teacher, "student": size, "overrides": QUICK | {"data.cross_validate": False}}
    whole = hf_bert_repro.adapt("classify", **job, output=tmp_path / "whole")
    tests = ["old red dog runs", "near cat house river"]
    for folder, kind in [(whole.folder, "bert"), (private(whole.folder) / "teacher", "roberta")]:
        classify = transformers.pipeline("text-classification", model=str(folder))
        assert (classify.model.config.model_type, [each["label"] for each in classify(tests)]) == (kind, ["dog", "cat"])

    step = Stepper.step
    for stop in (10, 23):  # in the teacher's tuning, and then in the next stage, so that the teacher is reopened

        def stopping(*given, calls=iter(range(1, 10_000)), stop=stop):  # noqa: B008
            if next(calls) == stop:
                signal.raise_signal(signal.SIGTERM)
            return step(*given)

        with patch.object(Stepper, "step", stopping), pytest.raises(RunInterrupted):
            hf_bert_repro.adapt("classify", **job, output=tmp_path / "broken")
    broken = hf_bert_repro.adapt("classify", **job, output=tmp_path / "broken").folder
    assert_identical(saved_weights(private(broken) / "teacher"), saved_weights(private(whole.folder) / "teacher"))
    assert_identical(saved_weights(broken), saved_weights(whole.folder))


@pytest.mark.parametrize(
    ("kind", "task", "row"),
    [
        ("modernbert", "ner", lambda words: {"tokens": words, "tags": ["B-PET" if w in PETS else "O" for w in words]}),
        ("distilbert", "regress", lambda words: {"text": " ".join(words), "label": 2000 + 20 * ("cat" in words)}),
        ("mpnet", "squad", lambda words: {"question": "near", "context": " ".join(words), "answer": min(words)}),
    ],
)
def test_every_kind_of_head_is_tuned_and_scores_the_same_when_it_is_reopened(kind, task, row, tmp_path):
    start = open_encoder(make_encoder(tmp_path / "start", kind, words=WORDS, num_hidden_layers=1))
    recipe = partial(fitted_recipe, find_task(task), None, QUICK | {"training.eval_every": 0}, start.config)
    files = TrainingFiles(None, list(map(row, sentences(100, 0))), list(map(row, sentences(30, 1))))
    data = read_training_data(find_task(task), files, recipe(None).data)
    trained, split = fit(start, data, recipe), data.validation[0]
    assert trained.metrics[split.main_metric] > (90 if task == "squad" else 0.9)
    trained.write(tmp_path)
    for model in (trained.model, open_encoder(tmp_path)):
        scores = split.score(Inference(*model.finetuned(), Runtime()).run(split.examples))
        assert scores[split.main_metric] > (90 if task == "squad" else 0.9)
        assert scores.get("mae", 0) < 3


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "gpt2"}, "it is a decoder"),
        ({"is_decoder": True}, "it is a decoder"),
        ({"model_type": "bart"}, "it is an encoder-decoder"),
        ({"model_type": "t5"}, "it is an encoder-decoder"),
        ({"model_type": "vit"}, "it is not a text encoder"),
        ({"model_type": "ours", "auto_map": {"AutoConfig": "code.Config"}}, "own code is never run"),
        ({"hidden_size": 16}, "width of 16 is below the student's 32"),
        ({"max_position_embeddings": 25}, "reads 23 tokens at most"),
        ({"tokenizer_class": "BertJapaneseTokenizer"}, "is written in Python"),
    ],
)
def test_an_unfit_model_is_refused_without_its_weights(config, message, size, tmp_path):
    folder = make_encoder(tmp_path / "teacher", "roberta")
    (folder / "model.safetensors").unlink()
    (folder / "tokenizer_config.json").unlink()
    (folder / "vocab.txt").write_text("\n".join([*SPECIAL, "a"]))
    own = {} if "model_type" in config else json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(own | config))
    with pytest.raises(UserError, match=message):
        hf_bert_repro.pretrain(teacher=folder, recipe=size, max_length=24, output=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_an_older_folder_needs_leave_for_its_pickle_and_other_commands_still_want_a_bert(tmp_path):
    make_encoder(tmp_path, "roberta", AutoModelForSequenceClassification, WORDS)
    expected = soft_labels(open_teacher(tmp_path), texts := [Text("Red cat runs")])
    torch.save(saved_weights(tmp_path), tmp_path / "pytorch_model.bin")
    AutoTokenizer.from_pretrained(tmp_path).backend_tokenizer.model.save(str(tmp_path))  # vocab.json and merges.txt
    for name in ("model.safetensors", "tokenizer.json", "tokenizer_config.json"):
        (tmp_path / name).unlink()
    config = json.loads((tmp_path / "config.json").read_text()) | {"_attn_implementation": "owner/kernel"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match="--allow-pickle"):
        soft_labels(open_teacher(tmp_path), texts)
    assert soft_labels(open_teacher(tmp_path, allow_pickle=True), texts)[0] == pytest.approx(expected[0], abs=1e-6)
    with pytest.raises(UserError, match="only 'bert' is supported"):
        hf_bert_repro.finetune("classify", model=tmp_path, train=[{"text": "a", "label": "b"}], output=tmp_path / "run")


@pytest.mark.parametrize("body", ["bert", "mpnet"])
def test_setfit_s_probabilities_are_mapped_by_the_classes_of_its_head(body, tmp_path):
    base, folder = tmp_path / "base", tmp_path / "setfit"
    if body == "bert":
        make_model_folder(base, hf_bert_repro.BertModel, WORDS, initializer_range=0.1)
    else:
        make_encoder(base, body, words=WORDS, hidden_size=32)
    texts = [" ".join(words) for words in sentences(150, 0)] + ["red " * 20 + "cat"]
    vectors = save_encoder(folder, base, "mean").encode(texts, normalize_embeddings=True)
    is_cat = np.array(["cat" in text for text in texts])
    settings = {"labels": ["dog", "bird", "cat"], "normalize_embeddings": True}
    (folder / "config_setfit.json").write_text(json.dumps(settings))

    def through(head, labels):
        joblib.dump(head.fit(vectors, labels), folder / "model_head.pkl")
        teacher = open_teacher(folder, allow_pickle=True)
        assert teacher.head().labels == ("dog", "bird", "cat")
        return np.concatenate(soft_labels(teacher, list(map(Text, texts)))), head.predict_proba(vectors)

    ours, theirs = through(MultiOutputClassifier(LogisticRegression()), np.stack([~is_cat, is_cat[::-1], is_cat], 1))
    assert ours == pytest.approx(np.stack(theirs, 1)[..., 1], abs=1e-4)
    for labels, dog, cat in [(2 * is_cat, 0, 1), (np.where(is_cat, "cat", "dog"), 1, 0)]:
        ours, theirs = through(LogisticRegression(C=100), labels)
        assert ours == pytest.approx(np.stack([theirs[:, dog], 0 * is_cat, theirs[:, cat]], 1), abs=1e-4)
    if body == "mpnet":
        student = make_model_folder(tmp_path / "student", words=WORDS, num_hidden_layers=1, initializer_range=0.1)
        job = {"student": student, "unlabelled": [{"text": text} for text in texts], "overrides": QUICK}
        result = hf_bert_repro.distill(teacher=folder, **job, allow_pickle=True, output=tmp_path / "run")
        classify = transformers.pipeline("text-classification", model=str(result.folder))
        assert [each["label"] for each in classify(["old red dog runs", "near cat house river"])] == ["dog", "cat"]
