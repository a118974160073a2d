"""`TextClassifier` as scikit-learn's tools and their users call it."""

import copy
import json
import pickle
import random
import shlex
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas
import pytest
import torch
import transformers
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

import hf_bert_repro
from hf_bert_repro import TextClassifier, UserError, progress
from hf_bert_repro.inference.trained_rows import trained_on
from hf_bert_repro.integrations import estimator
from hf_bert_repro.tasks.examples import Text
from tests.support.models import make_model_folder
from tests.support.tasks import WORDS, phrases, write_jsonl
from tests.support.training import assert_identical, saved_weights

TEXTS, CUES = map(list, zip(*phrases(48, "good", "bad", "good", "red"), strict=True))
NEW_TEXTS, NEW_CUES = map(list, zip(*phrases(12, "good", "bad", "red", seed=1), strict=True))
LABELS = [{"good": 10, "bad": -1, "red": 2}[cue] for cue in CUES]
BRIEF = {"training.steps": 2}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    sizes = {"num_hidden_layers": 1, "max_position_embeddings": 64, "initializer_range": 0.1}
    return make_model_folder(tmp_path_factory.mktemp("base"), words=WORDS, **sizes)


@pytest.fixture(scope="module")
def learner(base):
    return TextClassifier(base, lr=5e-3, epochs=10)


@pytest.fixture(scope="module")
def fitted(learner):
    return clone(learner).fit(TEXTS, LABELS)


@pytest.mark.parametrize(
    "convert",
    [
        lambda cues: [{"good": "1", "bad": "01", "red": "1.0"}[cue] for cue in cues],
        lambda cues: tuple({"good": "[a, b]", "bad": "a", "red": " a"}[cue] for cue in cues),
        lambda cues: [cue == "good" for cue in cues],
        lambda cues: np.array([{"good": 10, "bad": -1, "red": 2}[cue] for cue in cues], dtype=np.int8),
        lambda cues: pandas.Series(cues, dtype=pandas.CategoricalDtype(["red", "unused", "good", "bad"])),
        lambda cues: pandas.Series([len(cue) for cue in cues], dtype="Int64", index=range(len(cues), 0, -1)),
    ],
)
def test_labels_come_back_as_they_were_given(learner, convert):
    classifier, expected = clone(learner).fit(TEXTS, convert(CUES)), np.asarray(convert(NEW_CUES))
    np.testing.assert_array_equal(classifier.classes_, np.unique(expected), strict=True)
    np.testing.assert_array_equal(classifier.predict(NEW_TEXTS), expected, strict=True)
    np.testing.assert_array_equal(classifier.classes_[classifier.predict_proba(NEW_TEXTS).argmax(axis=1)], expected)
    assert classifier.score(NEW_TEXTS, convert(NEW_CUES)) == 1


def test_texts_are_read_by_position_from_any_container(fitted):
    expected, series = fitted.predict_proba(NEW_TEXTS), pandas.Series(NEW_TEXTS, index=[3, 1, 1] * 4, name="body")
    column = np.array(NEW_TEXTS)[:, None]
    for texts in (tuple(NEW_TEXTS), iter(NEW_TEXTS), column, column.ravel(), series, series.to_frame()):
        np.testing.assert_array_equal(fitted.predict_proba(texts), expected)
    np.testing.assert_allclose(expected.sum(axis=1), 1, rtol=1e-6)
    assert (fitted.predict([]).shape, fitted.predict_proba([]).shape) == ((0,), (0, 3))
    np.testing.assert_array_equal(fitted.predict_proba(["red", 42]), fitted.predict_proba(["red", "42"]))


def test_blank_and_unreadable_texts_get_the_priors(fitted, capsys):
    probabilities = fitted.predict_proba(["", " \u200b", None, np.nan, pandas.NA, "质量很差", "we ate red"])
    np.testing.assert_array_equal(probabilities[:-1], [[0.25, 0.25, 0.5]] * 6)
    assert probabilities[-1].argmax() == 1
    assert "6 of the 7 texts" in capsys.readouterr().err


def test_several_labels_a_text(learner, tmp_path):
    def rows(seed):
        texts = [text for text, _ in phrases(48, "good red", "red", "good", "blue", seed=seed)]
        return texts, pandas.DataFrame({word: [int(word in text) for text in texts] for word in ("red", "good")})

    classifier, (texts, expected) = clone(learner).set_params(epochs=20).fit(*rows(0)), rows(1)
    np.testing.assert_array_equal(classifier.predict(texts), expected)
    np.testing.assert_array_equal(classifier.predict_proba([""]), [[0.5, 0.5]])
    saved = hf_bert_repro.predict(classifier.save(tmp_path), texts[:4])
    assert [sorted(each["labels"]) for each in saved] == [["good", "red"], ["red"], ["good"], []]


def test_a_sparse_matrix_of_labels_is_read_as_a_dense_one(base):
    labels, classifier = np.array([[0, 1, 1], [1, 0, 1], [0, 0, 0]]), TextClassifier(base, overrides=BRIEF)
    dense, sparse = (classifier.fit(TEXTS[:3], y).predict_proba(NEW_TEXTS) for y in (labels, csr_matrix(labels)))
    np.testing.assert_array_equal(dense, sparse)


def test_the_command_on_its_card_gives_the_same_weights(base, tmp_path, cli, monkeypatch):
    train = pandas.DataFrame({"body": TEXTS, "topic": CUES})
    classifier = TextClassifier(base, epochs=2, random_state=7).fit(train["body"], train["topic"])
    monkeypatch.chdir(folder := classifier.save(tmp_path / "saved").folder)
    command = json.loads((folder / "run.json").read_text())["command"]
    files = {base.name: base, "list of 48 rows": write_jsonl(tmp_path / "rows.jsonl", train.to_dict("records"))}
    assert shlex.join(command) in (folder / "README.md").read_text()
    assert cli(*(files.get(part, part) for part in command), "--output", tmp_path / "run")[0] == 0
    assert_identical(saved_weights(folder), saved_weights(tmp_path / "run"))
    assert hf_bert_repro.predict(folder, input=train.assign(text="day")) == hf_bert_repro.predict(folder, TEXTS)


def test_a_saved_model_is_a_normal_one(fitted, tmp_path):
    saved, expected = fitted.save(tmp_path / "new" / "model"), fitted.predict_proba(NEW_TEXTS)
    hf_bert_repro.export(saved, output=tmp_path / "onnx")
    stock = transformers.pipeline("text-classification", model=str(saved.folder), top_k=None, device="cpu")
    for found in (
        [each["probabilities"] for each in hf_bert_repro.predict(saved, NEW_TEXTS)],
        [each["probabilities"] for each in hf_bert_repro.predict(tmp_path / "onnx", NEW_TEXTS)],
        [{each["label"]: each["score"] for each in ranking} for ranking in stock(NEW_TEXTS)],
    ):
        np.testing.assert_allclose([[row[name] for name in ("-1", "2", "10")] for row in found], expected, atol=1e-5)
    data = pandas.DataFrame({"text": NEW_TEXTS, "label": fitted.predict(NEW_TEXTS)})
    assert hf_bert_repro.evaluate("classify", model=saved, data=data)["accuracy"] == 1
    assert "README.md" in hf_bert_repro.publish(saved, "someone/model", dry_run=True)["files"]
    assert trained_on(saved, [*map(Text, TEXTS), Text("new")]) == [True] * len(TEXTS) + [False]

    files = {path: path.read_bytes() for path in saved.folder.iterdir()}
    assert not any(text.encode() in content for content in files.values() for text in [*TEXTS, str(tmp_path.parent)])
    with pytest.raises(UserError, match="already holds other work"):
        fitted.save(saved)
    assert {path: path.read_bytes() for path in saved.folder.iterdir()} == files


def test_a_fit_leaves_no_trace(base, tmp_path, monkeypatch, capfd):
    def random_states():
        return pickle.dumps([random.getstate(), np.random.get_state(), torch.get_rng_state().tolist()])

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BERT_REPRO_CACHE", str(tmp_path))
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    before, classifier = random_states(), TextClassifier(base, overrides=BRIEF)
    capfd.readouterr()
    classifier.fit(TEXTS, LABELS).predict(TEXTS)
    assert (random_states(), capfd.readouterr(), list(tmp_path.iterdir())) == (before, ("", ""), [])
    with torch.no_grad():
        classifier.set_params(verbose=True).fit(TEXTS, LABELS)
    assert "48 examples" in capfd.readouterr().err


def test_the_seed_alone_decides_even_in_threads(base, capfd):
    def probabilities(seed):
        return TextClassifier(base, epochs=2, random_state=seed).fit(TEXTS, LABELS).predict_proba(NEW_TEXTS).tolist()

    capfd.readouterr()
    with ThreadPoolExecutor(3) as threads:
        first, other, again = threads.map(probabilities, [1, 2, np.int64(1)])
    assert first == again == probabilities(1) != other
    assert probabilities(np.random.RandomState(0)) == probabilities(np.random.RandomState(0))
    assert capfd.readouterr().err == ""


def test_copies_need_neither_the_original_nor_its_base_model(tmp_path):
    folder = make_model_folder(tmp_path / "base", words=WORDS)
    classifier = TextClassifier(folder, overrides=BRIEF).fit(TEXTS, LABELS)
    expected = classifier.predict_proba(NEW_TEXTS)
    folder.rename(tmp_path / "moved")
    for other in (copy.deepcopy(classifier), pickle.loads(pickle.dumps(classifier))):
        np.testing.assert_array_equal(other.predict_proba(NEW_TEXTS), expected)
    assert_identical(
        saved_weights(other.save(tmp_path / "a").folder), saved_weights(classifier.save(tmp_path / "b").folder)
    )
    with pytest.raises(NotFittedError):
        clone(classifier).predict(NEW_TEXTS)


def test_model_selection_and_pipelines(base):
    learner = TextClassifier(base, lr=5e-3, epochs=6)
    texts, cues = map(list, zip(*phrases(120, "red", "good", "bad"), strict=True))
    pipeline = make_pipeline(FunctionTransformer(lambda frame: frame["body"]), learner)
    assert min(cross_val_score(pipeline, pandas.DataFrame({"body": texts}), cues, cv=2)) > 0.9
    probabilities = cross_val_predict(learner, texts, cues, cv=2, method="predict_proba")
    assert np.mean(np.array(["bad", "good", "red"])[probabilities.argmax(axis=1)] == cues) > 0.9
    grid = {"epochs": np.array([1, 6]), "batch_size": np.array([16])}
    search = GridSearchCV(learner, grid, cv=2, scoring="neg_log_loss", error_score="raise").fit(texts, cues)
    assert (search.best_params_["epochs"], list(search.predict(NEW_TEXTS))) == (6, NEW_CUES)


@pytest.mark.slow
def test_folds_in_other_processes_score_the_same(learner):
    scores = [cross_val_score(learner, TEXTS, CUES, cv=2, scoring="neg_log_loss", n_jobs=jobs) for jobs in (1, 2)]
    np.testing.assert_allclose(*scores, rtol=1e-4)


@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_repr",
        "check_estimators_unfitted",
        "check_get_params_invariance",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_set_params",
    ],
)
def test_the_checks_of_scikit_learn_that_fit_no_numbers(check):
    getattr(estimator_checks, check)("TextClassifier", TextClassifier())


@pytest.mark.parametrize(
    ("text", "expected"),
    [("What is the fee for this card?", "all-MiniLM-L6-v2"), ("质量很差，贴上去就翘边", "multilingual-MiniLM-L12-v2")],
)
def test_the_default_model_knows_the_language(base, monkeypatch, text, expected):
    monkeypatch.setattr(estimator, "StoredModel", lambda name, _, stored=estimator.StoredModel: stored(base))
    classifier = TextClassifier(overrides=BRIEF).fit([f"{text} {n}" for n in range(4)], list("abab"))
    assert (classifier.model, classifier.base_model_.endswith(expected)) == (None, True)


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        ("one text", [0, 1], r"pass \[text\]"),
        ({"a", "b"}, [0, 1], "X is a set"),
        (csr_matrix(np.eye(2)), [0, 1], "X is a csr_matrix"),
        (pandas.DataFrame({"a": ["x", "y"], "b": ["x", "y"]}), [0, 1], "one column of texts"),
        ([0.5, 1.5], [0, 1], "holds numbers"),
        ([["a", "b"], ["c"]], [0, 1], "row 1: the text is a list"),
        (["", None], [0, 1], "Every text"),
        (["a", "b", "c"], [0, 1], "3 texts, but y has 2"),
        (["a", "b"], None, "y is None"),
        (["a", "b"], "label", "y is a str"),
        (["a", "b", "c"], [0, np.nan, 1], "first is row 2"),
        (["a", "b", "c"], ["x", "y", np.nan], "first is row 3"),
        (["a", "b", "c"], ["x", " ", "y"], "first is row 2"),
        (["a", "b", "c"], pandas.Series([True, None, False], dtype="boolean"), "first is row 2"),
        (["a", "b"], [1, "1"], "mixes strings"),
        (["a", "b"], [0.5, 1.5], "continuous"),
        (["a", "b"], ["x", "x"], "1 class"),
        (["a", "b"], [["x"], ["x", "y"]], "MultiLabelBinarizer"),
        (["a", "b"], [[0, 2], [1, 0]], "other than 0 and 1"),
    ],
)
def test_bad_input_is_refused_before_a_model_is_loaded(texts, labels, message):
    with pytest.raises(UserError, match=message):
        TextClassifier("./absent").fit(texts, labels)


def test_settings_about_files_are_not_ignored(base):
    with pytest.raises(UserError, match=r"data\.validation_share does not apply"):
        TextClassifier(base, overrides={"data.validation_share": 0.2}).fit(TEXTS, LABELS)
