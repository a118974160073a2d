import random

import pytest

from hf_bert_repro.corpus.sentences import WINDOW, split_sentences, stream_sentences


@pytest.mark.parametrize(
    ("sentences", "joint"),
    [
        (["Dr. Moss paid $3.50 on Jan. 5.", "Was it enough?", 'She said "Yes. It was."', "Good!"], " "),
        (["他說：「你好。再見。」", "然後走了。", "真的嗎？", "長3.5公里！"], ""),
        ([f"Boat {number} came in at dawn." for number in range(1000)], " "),
        ([f"第{number}艘船進港了。" for number in range(1000)], ""),
    ],
    ids=["english", "chinese", "long english", "long chinese"],
)
def test_sentences_are_found(sentences, joint):
    assert list(split_sentences(joint.join(sentences))) == sentences


def test_no_visible_character_is_lost_and_no_sentence_outgrows_the_window():
    alphabet = [*"aB.!?。「」\"'()[]1 \t\xa0…😀İß-", "Dr.", " The ", "[1]", "...", "\u2028", "\x00"]
    for seed in range(300):
        rng = random.Random(seed)
        text = "".join(rng.choices(rng.sample(alphabet, rng.randint(1, 12)), k=rng.choice([5, 50, 50, 9000])))
        step = rng.choice([70, 100_000])
        sentences = list(stream_sentences(text[start : start + step] for start in range(0, len(text), step)))
        assert "".join("".join(sentences).split()) == "".join(text.split()), seed
        assert all(0 < len(sentence) <= WINDOW for sentence in sentences), seed


@pytest.mark.parametrize("space", ["\xa0", "\u2009", "\u3000"])
def test_a_wide_space_before_an_initial(space, capfd):
    text = f"It is by Ann{space}B. Moss. She left."
    assert list(split_sentences(text)) == ["It is by Ann B. Moss.", "She left."]
    assert capfd.readouterr().err == ""


def test_text_without_punctuation_is_cut_between_words():
    words = [f"word{number}" for number in range(5000)]
    assert " ".join(split_sentences(" ".join(words))).split() == words
