import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers.normalizers import BertNormalizer
from tokenizers.pre_tokenizers import BertPreTokenizer

from hf_bert_repro.corpus.shards import CachingEncoder
from hf_bert_repro.tokenization import word_counts
from hf_bert_repro.tokenization.encoder import text_encoder
from hf_bert_repro.tokenization.new_words import add_words
from hf_bert_repro.tokenization.tokenizer import build_tokenizer, load_tokenizer
from hf_bert_repro.tokenization.vocabulary import suitable_size, train_vocabulary
from hf_bert_repro.tokenization.word_counts import count_words
from tests.support.corpora import make_store, prose

SENTENCES = [sentence for document in prose() for sentence in document]
PARTS = [
    *"abAΣς é\u0301中文\uf900𠀀。か한-.,#_\t\x00\x1f\x85\xa0\u200b\u3000\ufffd",
    "##",
    "[SEP]",
    "ab",
    " ",
    "a" * 60,
]
awkward = st.lists(st.lists(st.sampled_from(PARTS), max_size=12).map("".join), max_size=5)
quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def train(sentences, size=None, cased=False):
    return train_vocabulary(count_words(sentences, BertNormalizer(lowercase=not cased)), size, cased=cased)


def test_the_same_text_gives_the_same_vocabulary_in_any_order():
    first = train(SENTENCES, 500)
    assert len(first) == len(set(first)) == 500
    for seed in range(4):  # the trainer's hash maps are seeded anew each time
        assert train(random.Random(seed).sample(SENTENCES, len(SENTENCES)), 500) == first


def test_it_compresses_as_well_as_the_library_s_trainer_on_the_whole_text():
    ours = build_tokenizer(train(SENTENCES, 500), cased=False)
    spare = 500 - sum(len(piece.removeprefix("##")) == 1 for piece in ours.get_vocab())
    stock = ours.train_new_from_iterator(SENTENCES, 53 + spare, show_progress=False)  # its alphabet is smaller
    text = " ".join(SENTENCES)
    assert len(ours.tokenize(text)) == pytest.approx(len(stock.tokenize(text)), rel=0.02)


@pytest.mark.parametrize("cased", [False, True])
def test_case_survives_saving_and_loading(tmp_path, cased):
    store = make_store(tmp_path, [["Café Zürich."] * 3 + [str(n)] for n in range(30)], cased=cased)
    expected = ["Café", "Zürich"] if cased else ["cafe", "zurich"]
    assert load_tokenizer(store.path).tokenize("Café Zürich") == expected


def test_every_character_is_covered_though_rare_words_are_forgotten(monkeypatch):
    monkeypatch.setattr(word_counts, "KEPT_WORDS", 20)
    rare = ["".join(map(chr, range(0x4E00 + n, 0x4E00 + n + 50))) for n in range(0, 3000, 50)] + ["жук xλx 🙂 한글"]
    counts = count_words(rare + SENTENCES, BertNormalizer())
    assert len(counts.words) <= 40
    tokenizer = build_tokenizer(train_vocabulary(counts, None, cased=False), cased=False)
    assert "[UNK]" not in tokenizer.tokenize(" ".join([*rare, *SENTENCES, "later text: 1984 & more!"]))


def test_a_size_below_the_alphabet_grows_with_a_warning(capsys):
    assert {"中", "文", "z", "##z"} <= set(train(["中文"], 10))
    assert "--vocab-size" in capsys.readouterr().err


def test_the_automatic_size_grows_with_the_corpus():
    assert [suitable_size(words) for words in (0, 60_000, 2**18, 2**20, 3.3e9)] == [4096, 4096, 8192, 16384, 30522]


@quick
@given(sentences=awkward, cased=st.booleans())
def test_words_are_counted_as_bert_splits_them(sentences, cased):
    normaliser = BertNormalizer(lowercase=not cased)
    words = [
        word for text in sentences for word, _ in BertPreTokenizer().pre_tokenize_str(normaliser.normalize_str(text))
    ]
    counts = count_words(sentences, normaliser)
    assert counts.words == Counter(word for word in words if len(word) <= 100)
    assert counts.total == len(words)


@quick
@given(sentences=awkward, cased=st.booleans(), added=st.sampled_from([[], [], ["bab", "中文", "a-b"], ["a b"]]))
def test_the_caching_encoder_gives_the_tokenizer_s_ids(sentences, cased, added):
    pieces = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *"abAσςΣé中文𠀀。-#[]",
        "##a",
        "##b",
        "ab",
        "##か",
        "か",
        "sep",
    ]
    tokenizer = build_tokenizer(pieces, cased=cased)
    add_words(tokenizer, added)
    encoder = CachingEncoder(text_encoder(tokenizer))
    sentences = [*sentences, "a b 中文 bab"]
    expected = [text_encoder(tokenizer).encode(text, add_special_tokens=False).ids for text in sentences]
    for _ in ("cold", "warm"):
        assert [np.frombuffer(encoder.encode(text), encoder.dtype).tolist() for text in sentences] == expected
