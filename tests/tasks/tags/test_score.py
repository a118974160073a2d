import random

import pytest
from seqeval.metrics import classification_report

from hf_bert_repro.tasks.tags.schemes import find_entities, to_iob2
from hf_bert_repro.tasks.tags.score import score_tags


@pytest.mark.parametrize("prefixes", ["BI", "BIES"])
def test_entity_scores_equal_seqeval(prefixes):
    chance = random.Random(0)
    tags = ["O"] * 3 + [f"{prefix}-{kind}" for prefix in prefixes for kind in ("PER", "creative-work")]
    gold = [chance.choices(tags, k=chance.randint(1, 12)) for _ in range(300)]
    found = [[tag if chance.random() < 0.8 else chance.choice(tags) for tag in sentence] for sentence in gold]
    scores, report = score_tags(found, gold), classification_report(gold, found, output_dict=True)
    for suffix, row in {"": "micro avg", "/PER": "PER", "/creative-work": "creative-work"}.items():
        ours = [scores[name + suffix] for name in ("precision", "recall", "f1")]
        assert ours == pytest.approx([report[row][name] for name in ("precision", "recall", "f1-score")], abs=1e-12)


@pytest.mark.parametrize(
    "tags", ["I-A I-A I-A B-A O I-B", "B-A I-A E-A S-A O S-B", "B-A I-A L-A U-A O U-B", "B_A M_A E_A S_A O S_B"]
)
def test_schemes_mean_the_same(tags):
    assert find_entities(tags.split()) == [("A", 0, 3), ("A", 3, 4), ("B", 5, 6)]
    assert to_iob2(tags.split()) == ["B-A", "I-A", "I-A", "B-A", "O", "B-B"]


def test_parts_of_speech_get_accuracy():
    assert score_tags([["NN", "NN", "VB", "S"]], [["NN", "NN", "NN", "S"]]) == {"accuracy": 0.75}
