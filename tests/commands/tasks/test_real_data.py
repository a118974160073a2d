"""The public data sets and models. Counts and scores are those that their makers publish."""

import json
import random

import pytest
from seqeval.metrics import f1_score
from transformers import EvalPrediction

from hf_bert_repro import TaskData, evaluate, finetune, inspect, predict
from tests.support.tasks import perfect_logits, rows_of, write_jsonl

COUNTS = {
    ("cola", "glue"): [8551, 1043, 1063],
    ("sst2", "glue"): [67349, 872, 1821],
    ("mrpc", "glue"): [3668, 408, 1725],
    ("stsb", "glue"): [5749, 1500, 1379],
    ("rte", "glue"): [2490, 277, 3000],
    ("wnli", "glue"): [635, 71, 146],
    ("qnli", "glue"): [1024, 5463, 5463],
    ("mnli", "glue"): [1536, 1000, 1000, 1, 1],
    ("qqp", "glue"): [1024, 1000, 9],
    ("mnli", "glue/diagnostic/diagnostic.tsv"): [1104],
    ("squad", "squad"): [11877, 10570],
    ("squad_v2", "squad/dev-v2.0.json"): [11873],
    ("squad", "squad/xquad.en.json"): [1190],
    ("squad", "squad/DRCD_dev.json"): [3524],
    ("ner", "ner/wnut17"): [3394, 1009, 1287],
    ("swag", "swag/val.csv"): [91],
    ("swag", "swag/val.head500.jsonl"): [500],
}


@pytest.mark.parametrize(("task", "path"), COUNTS)
def test_every_file_reads_to_its_count(real_data, task, path):
    assert [summary["examples"] for summary in inspect(task, real_data / path)] == COUNTS[task, path]


def test_squad_scores_equal_the_official_scripts(real_data):
    folder = real_data / "squad"
    one = evaluate("squad", predictions=folder / "predictions/bert-ensemble-v1.1.json", data=folder)
    two = evaluate("squad_v2", predictions=folder / "predictions/bert-single-v2.0.json", data=folder)
    assert [round(one[name], 3) for name in ("exact_match", "f1")] == [86.206, 92.196]
    names = ("exact_match", "f1", "HasAns_exact", "HasAns_f1", "NoAns_exact")
    assert [round(two[name], 3) for name in names] == [78.742, 81.775, 74.106, 80.182, 83.364]


def test_entity_f1_equals_seqeval_on_wnut(real_data, tmp_path):
    data, chance = real_data / "ner/wnut17/emerging.dev.conll", random.Random(0)
    gold = [row["tags"] for row in rows_of("ner", data)]
    found = [[chance.choice(tags) if chance.random() < 0.2 else tag for tag in tags] for tags in gold]
    path = write_jsonl(tmp_path / "found.jsonl", [{"tags": tags} for tags in found])
    assert evaluate("ner", predictions=path, data=data)["f1"] == pytest.approx(f1_score(gold, found), abs=1e-12)


@pytest.mark.parametrize(
    ("name", "vocabulary"),
    [("xquad.en.json", "google/bert_uncased_L-2_H-128_A-2"), ("DRCD_dev.json", "google-bert/bert-base-chinese")],
)
def test_training_targets_decode_to_the_gold_answers(real_data, name, vocabulary):
    path = real_data / "squad" / name
    data = TaskData("squad", vocabulary, train=path, validation=path)
    logits = tuple(perfect_logits(data.validation).values())
    assert data.compute_metrics(EvalPrediction(logits, None))["exact_match"] > 99


@pytest.mark.slow
def test_bert_tiny_reaches_stock_on_stsb(real_data, tmp_path):
    overrides = {"optimizer.weight_decay": 0, "training.eval_every": 0}
    model = "google/bert_uncased_L-2_H-128_A-2"
    result = finetune("stsb", model=model, data=real_data / "glue", output=tmp_path, overrides=overrides)
    assert json.loads((tmp_path / "metrics.json").read_text())["pearson"] == result.metrics["pearson"] >= 0.795


@pytest.mark.slow
def test_a_public_tagger_finds_every_mention_in_2000_words():
    chance, text, expected = random.Random(0), "", []
    names = {
        "PER": ["Angela Merkel", "Nelson Mandela", "Marie Curie", "Alan Turing"],
        "ORG": ["Microsoft", "Siemens", "Toyota", "UNESCO"],
        "LOC": ["Berlin", "New York", "Kenya", "Buenos Aires"],
    }
    while len(text.split()) < 2000:
        for kind, rest in (("PER", " met a team from "), ("ORG", " during a long and rainy week in "), ("LOC", ". ")):
            expected.append((kind, name := chance.choice(names[kind]), len(text)))
            text += name + rest
    [found] = predict("dslim/bert-base-NER", text)
    assert [(each["type"], each["text"], each["start"]) for each in found["entities"]] == expected
