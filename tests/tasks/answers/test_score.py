import random

import pytest

from hf_bert_repro.tasks.answers.score import best_threshold, score_answers


def test_answers_are_normalised_and_take_their_best_reference():
    scores = score_answers(["The  Broncos!", "red big ball"], [["x", "broncos"], ["a red ball", "blue"]])
    assert scores == pytest.approx({"exact_match": 50, "f1": (100 + 80) / 2})


def test_chinese_answers_are_scored_by_character():
    assert score_answers(["在北京"], [["北京"]]) == pytest.approx({"exact_match": 0, "f1": 80})
    assert score_answers(["「1786 年」"], [["1786年"]]) == {"exact_match": 100, "f1": 100}


def test_a_chinese_name_in_an_english_set_is_scored_as_the_official_script_does():
    assert score_answers(["在北京"] + ["x"] * 49, [["北京"]] + [["x"]] * 49)["f1"] == 98


def test_the_best_threshold_is_the_best_of_all():
    chance = random.Random(0)
    references = [chance.choice([[], ["a b"], ["c"]]) for _ in range(60)]
    spans = [chance.choice(["a b", "b", "c"]) for _ in references]
    margins = [chance.randint(-6, 3) + 3 * (not answers) for answers in references]

    def f1_at(threshold):
        answers = [span if margin <= threshold else "" for span, margin in zip(spans, margins, strict=True)]
        return score_answers(answers, references, no_answer=True)["f1"]

    f1, threshold = best_threshold(spans, margins, references)
    assert f1 == pytest.approx(f1_at(threshold)) == max(map(f1_at, range(-7, 8)))
