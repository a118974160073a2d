import random

import pytest

from hf_bert_repro.embedding.documents import Document
from hf_bert_repro.embedding.passages import split_passages
from hf_bert_repro.errors import UserError
from hf_bert_repro.tokenization.encoder import Splitter
from tests.support.models import make_tokenizer

TOKENIZER = make_tokenizer(["the", "tide", "came", "in", "boats", "rose", "fares", "passage"])
SPLITTER = Splitter(TOKENIZER)


def cut(text, max_tokens):
    return [passage.text for passage in split_passages(Document("a", text), SPLITTER, max_tokens)]


def test_passages_are_whole_sentences_and_a_heading_stays_with_its_text():
    text = "The tide came in. The boats rose.\nFares\nThe fares rose. The tide rose.\n"
    assert cut(text, 11) == ["The tide came in. The boats rose.", "Fares\nThe fares rose. The tide rose."]
    assert cut(text, 18) == [text.strip()]
    assert cut("潮水來了。船升起來了！「我們走嗎？」好。", 12) == ["潮水來了。船升起來了！", "「我們走嗎？」好。"]
    assert cut(" \n", 8) == []


def test_a_sentence_that_is_too_long_is_cut_at_a_comma_or_between_words():
    assert cut("The tide came in, the boats rose in the tide", 7) == ["The tide came in,", "the boats rose in the tide"]
    assert cut("the tide xyz came in", 4) == ["the tide", "xyz came", "in"]
    with pytest.raises(UserError, match="--max-length"):
        cut("the tide", 2)


@pytest.mark.parametrize("seed", range(40))
def test_no_text_is_lost_and_every_passage_fits_with_its_prompt_and_title(seed):
    draw = random.Random(seed)
    pieces = [
        "the ",
        "Tide ",
        "rose. ",
        "。",
        "潮水",
        "，",
        "\n",
        "\n\n",
        " " * 70,
        "x" * 60,
        "\u3000",
        "😀",
        "e\u0301",
        '"',
        "\0",
    ]
    weights = [draw.random() ** 4 for _ in pieces]
    text, title = ("".join(draw.choices(pieces, weights, k=size)) for size in (300, draw.choice([0, 2, 40])))
    limit, prompt = draw.choice([8, 20, 100]), draw.choice(["", "passage: "])
    passages = split_passages(Document("a", text, title.strip()), SPLITTER, limit, prompt)
    assert "".join("".join(passage.text for passage in passages).split()) == "".join(text.split())
    for passage in passages:
        assert passage.text == passage.text.strip() != ""
        assert len(TOKENIZER.tokenize(prompt + passage.with_title)) <= limit
