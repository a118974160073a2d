import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_bert_repro.corpus.draws import KeyedRandom
from hf_bert_repro.corpus.masking import Masker
from hf_bert_repro.errors import UserError
from hf_bert_repro.recipe.base import validate
from hf_bert_repro.recipe.corpus import ObjectiveSettings
from hf_bert_repro.tokenization.tokenizer import SPECIAL_TOKENS, build_tokenizer

PAD, UNK, CLS, SEP, MASK = range(5)
CHINESE_WORDS = ["我们", "在", "北京", "学习", "语言", "模型", "，", "今天", "天气", "很", "好", "。"]
PIECES = [
    *SPECIAL_TOKENS,
    "[unused0]",
    "a",
    "##b",
    *(f"w{i}" for i in range(300)),
    *dict.fromkeys("".join(CHINESE_WORDS)),
]
WORD, PIECE = PIECES.index("a"), PIECES.index("##b")


@pytest.fixture(scope="module")
def mask():
    tokenizer = build_tokenizer(PIECES, cased=False)

    def run(text, rows=2000, padding=0, **objective):
        ids = np.tile([CLS, *text, SEP] + [PAD] * padding, (rows, 1))
        masker = Masker(tokenizer, ObjectiveSettings(**objective))
        inputs, labels = masker(ids, np.full(rows, len(text) + 2), KeyedRandom(0, np.arange(rows)))
        assert (inputs == ids)[labels == -100].all()
        assert (labels == ids)[labels != -100].all()
        return inputs, labels

    return run


def shares(inputs, labels):
    shown, wanted = inputs[labels != -100], labels[labels != -100]
    return (shown == MASK).mean(), ((shown != MASK) & (shown != wanted)).mean(), (shown == wanted).mean()


@pytest.mark.parametrize("whole_word", [False, True])
@pytest.mark.parametrize(("rate", "hidden", "random"), [(0.15, 0.8, 0.1), (0.4, 0.8, 0.2), (0.15, 0, 1), (0.15, 1, 0)])
def test_every_rate_is_the_recipe_s(mask, whole_word, rate, hidden, random):
    inputs, labels = mask(
        range(8, 106), whole_word=whole_word, mask_rate=rate, mask_token_rate=hidden, random_token_rate=random
    )
    assert ((labels != -100).sum(axis=1) == round(rate * 100)).all()
    assert shares(inputs, labels) == pytest.approx((hidden, random, 1 - hidden - random), abs=0.01)


def test_positions_and_replacements_are_uniform(mask):
    from scipy.stats import chisquare

    inputs, labels = mask(range(8, 106), mask_token_rate=0, random_token_rate=1)
    targets = labels != -100
    assert chisquare(targets.sum(axis=0)[1:-1]).pvalue > 0.001
    replacements = np.bincount(inputs[targets], minlength=len(PIECES))
    assert not replacements[:WORD].any()  # neither special nor unused
    assert chisquare(replacements[WORD:]).pvalue > 0.001
    assert (targets[:, 1:-2] & targets[:, 2:-1]).mean() == pytest.approx(15 / 98 * 14 / 97, rel=0.06)


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(
    text=st.lists(st.sampled_from([UNK, SEP, WORD, WORD, PIECE, PIECE, PIECE]), min_size=1, max_size=40),
    rate=st.floats(0.01, 1),
    whole_word=st.booleans(),
)
def test_any_row_has_a_target_and_none_is_special(mask, text, rate, whole_word):
    _, labels = mask(text, rows=8, padding=3, mask_rate=rate, whole_word=whole_word)
    ordinary = sum(token >= WORD for token in text)
    wanted = min(max(1, round(rate * (len(text) + 2))), ordinary)
    counts = (labels != -100).sum(axis=1)
    assert (labels[labels != -100] >= WORD).all()
    assert (counts <= wanted).all()
    assert (counts >= (min(1, ordinary) if whole_word else wanted)).all()


def assert_whole(labels, sizes):
    """Each word is masked in every piece or in none, and every word is masked sometimes."""
    for word in np.split(labels[:, 1:-1] != -100, np.cumsum(sizes)[:-1], axis=1):
        assert (word.all(axis=1) == word.any(axis=1)).all()
        assert 0.08 < word.mean() < 0.25


def test_whole_word_masking_takes_all_of_a_word_s_pieces(mask):
    sizes = [1, 3, 1, 2, 1, 4, 1] * 6
    inputs, labels = mask([token for size in sizes for token in [WORD] + [PIECE] * (size - 1)], whole_word=True)
    assert_whole(labels, sizes)
    assert ((labels != -100).sum(axis=1) == 12).all()
    assert shares(inputs, labels) == pytest.approx((0.8, 0.1, 0.1), abs=0.012)


def test_chinese_words_come_from_the_segmenter(mask):
    inputs, labels = mask([PIECES.index(character) for character in "".join(CHINESE_WORDS) * 4], whole_word=True)
    words = [*CHINESE_WORDS[:7], "今天天气", "很", "好", "。"]
    assert_whole(labels, [len(word) for word in words * 4])
    assert ((labels != -100).sum(axis=1) == 12).all()
    assert shares(inputs, labels) == pytest.approx((0.8, 0.1, 0.1), abs=0.012)


def test_without_a_segmenter_each_chinese_character_is_a_word(mask, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "rjieba", None)
    _, labels = mask([PIECES.index(character) for character in "北京" * 39], whole_word=True)
    assert ((labels != -100).sum(axis=1) == 12).all()
    assert ((labels[:, 1] != -100) != (labels[:, 2] != -100)).any()
    assert "pip install rjieba" in capsys.readouterr().err


def test_shares_over_one_are_refused():
    with pytest.raises(UserError, match="add up to more than 1"):
        validate(ObjectiveSettings, {"mask_token_rate": 0.95})
