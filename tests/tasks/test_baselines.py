import random

import pytest
from sklearn.linear_model import LogisticRegression

from hf_bert_repro.recipe.finetune import DataSettings
from hf_bert_repro.tasks.catalogue import find_task
from hf_bert_repro.tasks.classes.baselines import tfidf_probabilities
from hf_bert_repro.tasks.data.splits import read_split
from hf_bert_repro.tasks.kind import kind_of
from hf_bert_repro.tasks.metrics.baselines import score_baselines
from hf_bert_repro.tasks.metrics.tfidf import tfidf_features
from tests.support.tasks import FILLER, choices, phrases, questions, reviews, write_jsonl


@pytest.fixture
def split(tmp_path):
    def read(task, rows):
        return read_split(find_task(task), "train", [write_jsonl(tmp_path / "a.jsonl", rows)], DataSettings())

    return read


def predicted(name, train, other):
    kind = kind_of(train.task)
    return kind.predicted(kind.baselines()[name](train, other.examples))


def labelled(*rows):
    return [{"text": text, "label": label} for text, label in rows]


def tagged(*sentences):
    rows = [[f"{word}/O".split("/")[:2] for word in sentence.split()] for sentence in sentences]
    return [{"tokens": [word for word, _ in row], "tags": [tag for _, tag in row]} for row in rows]


def test_the_trivial_baselines_go_by_training_and_not_by_validation(split):
    train = split("classify", labelled(("a", "x"), ("b", "x"), ("c", "y")))
    other = split("classify", labelled(("c", "y"), ("d", "y"), ("e", "y"), ("a", "x")))
    assert score_baselines(train, [other])["trivial"]["accuracy"] == 0.25
    assert predicted("trivial", split("regress", labelled(("a", 1), ("b", 2), ("c", 6))), other) == [3] * 4
    several = split("classify", labelled(*[("a", ["x", "y"])] * 5, ("b", ["z"])))
    assert predicted("trivial", several, other)[0] == ["x", "y"]
    asked = split("squad_v2", questions(8, unanswerable=True))
    assert score_baselines(asked, [asked])["trivial"]["f1"] == 50
    rows = choices(30)
    most = max(sum(row["label"] == place for row in rows) for place in range(4))
    assert score_baselines(split("swag", rows), [split("swag", rows)])["trivial"]["accuracy"] >= most / 30


@pytest.mark.parametrize(
    ("train", "other"),
    [
        ([("refunded", "x"), ("delivering", "y")], [("refunds", "x"), ("delivery", "y")]),
        ([("质量很好", "x"), ("物流太差", "y")], [("东西不错挺好", "x"), ("真差劲", "y")]),
        (
            [("red car", ["r"]), ("blue car", ["b"]), ("red blue", ["b", "r"]), ("a car", [])] * 2,
            [("blue and red", ["b", "r"]), ("red", ["r"]), ("car", [])],
        ),
    ],
)
def test_tfidf_reads_parts_of_words_chinese_and_several_labels(split, train, other):
    found = predicted("tfidf", split("classify", labelled(*train)), split("classify", labelled(*other)))
    assert [sorted(each) for each in found] == [sorted(label) for _, label in other]


def test_tfidf_compares_the_texts_of_a_pair(split):
    chance, rows = random.Random(0), []
    for number in range(80):
        words = chance.sample(FILLER, 6)
        second = words[:3] if number % 2 else words[3:]
        rows.append({"text": " ".join(words[:3]), "text_pair": " ".join(second), "label": number % 2})
    for task, metric in (("classify", "accuracy"), ("regress", "pearson")):
        assert score_baselines(split(task, rows[:60]), [split(task, rows[60:])])["tfidf"][metric] > 0.95


def test_tfidf_samples_large_data_once_and_says_so(split, monkeypatch, capsys):
    monkeypatch.setattr("hf_bert_repro.tasks.metrics.tfidf._MOST_CHARACTERS", 1500)
    rows = sorted(reviews(200, seed=7), key=lambda row: row["label"])
    for _ in range(2):
        assert score_baselines(split("classify", rows), [split("classify", reviews(20))])["tfidf"]["accuracy"] == 1
    assert capsys.readouterr().err.count("of the 200 training examples") == 1


def test_tfidf_survives_a_sample_with_one_class(split, monkeypatch):
    monkeypatch.setattr("hf_bert_repro.tasks.metrics.tfidf._MOST_CHARACTERS", 1)
    train = split("classify", labelled(*phrases(4, "good", "bad")))
    assert set(predicted("tfidf", train, train)) in ({"good"}, {"bad"})


def test_the_lookup_takes_the_longest_phrase_that_is_usually_a_mention(split):
    train = split("ner", tagged("New/B-LOC York/I-LOC Times", "York/B-PER may go", "May/B-PER may", "we may"))
    assert predicted("lookup", train, split("ner", tagged("new york and York may/B-PER"))) == [
        ["B-LOC", "I-LOC", "O", "B-PER", "O"]
    ]
    train = split("ner", tagged("the/DET run/NOUN", "run/VERB dogs/NOUN run/VERB cats/NOUN"))
    assert predicted("lookup", train, split("ner", tagged("The/X mice/X run/X"))) == [["DET", "NOUN", "VERB"]]


def test_many_classes_get_the_probabilities_of_a_plain_logistic_regression(split):
    rows = labelled(*phrases(90, *FILLER[:10]))
    train, other = split("classify", rows + rows[:5]), split("classify", labelled(*phrases(30, *FILLER[:10], seed=1)))
    known, golds, asked = tfidf_features(train.examples, other.examples, 10)
    plain = LogisticRegression(C=30, max_iter=60).fit(known, golds)
    found = tfidf_probabilities(train, other.examples, list(plain.classes_))
    assert len(plain.classes_) == 10
    assert found == pytest.approx(plain.predict_proba(asked), abs=2e-3)
