import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_bert_repro.recipe.finetune import DataSettings
from hf_bert_repro.tasks.answers.head import AnswerHead
from hf_bert_repro.tasks.answers.read import Answer, Question
from hf_bert_repro.tasks.catalogue import TASKS
from hf_bert_repro.tasks.data.splits import read_split
from tests.support.tasks import perfect_logits


def round_trip(head, examples):
    rows = head.encode(examples)
    return head.decode(examples, rows, perfect_logits(rows))


@pytest.mark.parametrize("max_length", [32, 384])
def test_targets_decode_to_the_answers_despite_a_long_question(make_head, cases, max_length):
    examples = read_split(TASKS["squad"], "train", [cases / "qa_offsets.json"], DataSettings()).examples
    head = make_head(AnswerHead, max_length=max_length)
    assert [found["answer"] for found in round_trip(head, examples)] == ["Zürich", "1987", "1921"]
    assert max(len(row["input_ids"]) for row in head.encode(examples)) <= max_length
    assert head.encode(examples).truncated >= 1


PARTS = st.lists(
    st.sampled_from([" the", " day", "  ", "\n", " 🍰 ", "北京", "\u200b ", " [SEP] ", " İ "]), max_size=60
)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(PARTS, st.sampled_from(["Ada Moss", "e\u0301", "好在", "oslo"]), PARTS, st.integers(1, 40))
def test_an_answer_anywhere_is_an_exact_substring(make_head, before, answer, after, step):
    start = len("".join(before)) + 1
    context = f"{''.join(before)} {answer} {''.join(after)}"
    head = make_head(AnswerHead, max_length=20, window_step=step, null_threshold=0)
    [found] = round_trip(head, [Question("who", context, (Answer(answer, start),))])
    assert (found["answer"], found["start"], found["end"]) == (answer, start, start + len(answer))


def test_rows_are_those_of_the_tokenizer(make_head):
    head = make_head(AnswerHead)
    [row], expected = head.encode([Question("who went", "Ada went home")]), head.tokenizer("who went", "Ada went home")
    assert row == {name: expected[name] for name in ("input_ids", "token_type_ids")}


def test_candidates_equal_a_search_of_every_span(make_head):
    head, example = make_head(AnswerHead, max_answer_length=3, top_k=8), Question("who", " ".join("abcdefghijkl"))
    starts, ends = np.random.default_rng(0).normal(size=(2, 20))
    starts[[0, 1, 2, 15, 16]] = ends[[0, 1, 2, 15, 16]] = 9  # [CLS], the question, [SEP] and padding
    [found] = head.decode([example], head.encode([example]), {"start_logits": [starts], "end_logits": [ends]})
    spans = sorted((-starts[3 + i] - ends[3 + j], i, j) for i in range(12) for j in range(i, min(i + 3, 12)))
    assert [(c["start"], c["end"]) for c in found["candidates"]] == [(2 * i, 2 * j + 1) for _, i, j in spans[:8]]
    assert found["null_margin"] == pytest.approx(18 + spans[0][0], abs=1e-5)


def test_the_null_score_is_the_least_over_windows(make_head):
    head = make_head(AnswerHead, max_length=16, null_threshold=0)
    context = "the day " * 30 + "oslo"
    answered, unanswerable = round_trip(
        head, [Question("who", context, (Answer("oslo", len(context) - 4),)), Question("who", context, ())]
    )
    assert (answered["answer"], answered["null_margin"]) == ("oslo", -20)
    assert (unanswerable["answer"], unanswerable["start"], unanswerable["null_margin"]) == ("", None, 20)


@pytest.mark.parametrize("context", ["", " \u200b "])
def test_a_context_with_no_span_gives_an_empty_answer(make_head, context):
    [found] = round_trip(make_head(AnswerHead), [Question("who", context, ())])
    assert (found["answer"], found["candidates"]) == ("", [])


def test_an_answer_with_no_place_is_left_out_of_training_only(make_head):
    head, examples = make_head(AnswerHead), [Question("who", "the day", (Answer("oslo", None),))]
    training = head.encode(examples, training=True)
    assert (len(training), training.left_out, len(head.encode(examples))) == (0, 1, 1)
