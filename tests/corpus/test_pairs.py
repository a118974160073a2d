import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_bert_repro.corpus.pairs import Pairs
from hf_bert_repro.corpus.pretraining import PretrainingExamples
from hf_bert_repro.errors import UserError
from hf_bert_repro.pretraining.prepared_corpus import ensure_store
from hf_bert_repro.recipe.corpus import CorpusSettings, ObjectiveSettings
from tests.support.corpora import Traced, make_store, prose, text_of_rows, whole_epoch, write_store


def shapes(documents, sentences, words, seed=0):
    rng = random.Random(seed)
    return [[rng.randint(*words) for _ in range(rng.randint(*sentences))] for _ in range(documents)]


def examples(store, max_length=48, held_out=False, **objective):
    return PretrainingExamples(store, ObjectiveSettings(**objective), max_length=max_length, seed=1, held_out=held_out)


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    return Traced(tmp_path_factory.mktemp("traced"), shapes(120, (2, 30), (3, 12)))


def test_next_follows_and_not_next_comes_from_another_document(traced):
    batch = whole_epoch(examples(traced.store))
    for (a, b), not_next in zip(text_of_rows(batch), batch["next_sentence_label"], strict=True):
        for side in (a, b):
            assert side.tolist() == list(range(side[0], side[-1] + 1))
            assert traced.document[side[0]] == traced.document[side[-1]]
        assert traced.starts_sentence[a[-1] + 1]
        assert traced.starts_sentence[b[0]]
        assert (traced.document[a[0]] != traced.document[b[0]]) == not_next
        assert not_next or b[0] == a[-1] + 1


@pytest.mark.parametrize("held_out", [False, True])
@pytest.mark.parametrize("next_sentence", [False, True])
def test_each_epoch_covers_its_part_and_nothing_of_the_other(traced, held_out, next_sentence):
    store = traced.store
    part = store.tokens[store.training_tokens :] if held_out else store.tokens[: store.training_tokens]
    for epoch in (0, 7):
        batch = whole_epoch(examples(store, held_out=held_out, next_sentence=next_sentence), epoch)
        assert {token for sides in text_of_rows(batch) for side in sides for token in side} == set(part)
        assert ("next_sentence_label" in batch) == next_sentence == batch["token_type_ids"].any()


@pytest.mark.parametrize("rate", [0, 0.2, 0.5, 0.75, 1])
def test_the_share_of_not_next_is_the_recipe_s_in_any_stretch_of_rows(traced, rate):
    labels = whole_epoch(examples(traced.store, not_next_rate=rate))["next_sentence_label"]
    assert labels.mean() == pytest.approx(rate, abs=0.005)
    assert labels[:100].mean() == pytest.approx(rate, abs=0.04)


@pytest.mark.parametrize(
    ("layout", "between_sentences", "between_documents"),
    [
        ("sentence-lines", "\n", "\n\n"),
        ("article-lines", " ", "\n"),
        ("paragraph-lines", " ", "\n\n"),
        ("file", " ", "\n\n"),
        ("sentence-lines", "\n\n", "\n\n"),
    ],
)
def test_half_the_pairs_are_not_next_in_any_layout(tmp_path, capsys, layout, between_sentences, between_documents):
    (tmp_path / "a.txt").write_text(between_documents.join(map(between_sentences.join, prose())))
    store = ensure_store([tmp_path / "a.txt"], CorpusSettings(layout=layout), tmp_path / "store")
    assert whole_epoch(examples(store))["next_sentence_label"].mean() == pytest.approx(0.5, abs=0.01)
    assert store.summary()["tokens"] == len(store.tokenizer.tokenize((tmp_path / "a.txt").read_text()))
    store.show()
    assert f"Layout: {layout} (1 file)" in capsys.readouterr().err


def test_short_rows_follow_their_rate_and_the_rest_are_full(tmp_path):
    store = Traced(tmp_path, shapes(12, (300, 400), (1, 3))).store
    for rate in (0, 0.1, 0.5):
        lengths = whole_epoch(examples(store, max_length=64, short_rate=rate))["attention_mask"].sum(axis=1)
        assert (lengths < 60).mean() == pytest.approx(rate * 0.92, abs=0.03)  # an aim can be nearly the limit


def test_each_epoch_has_other_pairs(traced):
    first, second = (
        {(a[0], a[-1], b[0]) for a, b in text_of_rows(whole_epoch(examples(traced.store), epoch))} for epoch in (0, 1)
    )
    assert len(first & second) < 0.15 * len(first)


def test_one_document_takes_negatives_from_far_away_and_says_so(tmp_path, capsys):
    store = Traced(tmp_path, shapes(1, (800, 800), (3, 12))).store
    for held_out, size in ((False, store.training_tokens), (True, len(store.tokens) - store.training_tokens)):
        batch = whole_epoch(examples(store, held_out=held_out))
        gaps = np.array([abs(b[0] - a[-1]) for a, b in text_of_rows(batch)])
        assert (gaps[batch["next_sentence_label"] == 0] == 1).all()
        assert gaps[batch["next_sentence_label"] == 1].min() > size / 4 - 48
    store.show()
    assert "one document" in capsys.readouterr().err


def test_negatives_are_in_the_same_script(tmp_path):
    traced = Traced(tmp_path, shapes(150, (4, 12), (3, 12)), prefix=lambda number: "wжλ"[number % 3], held_out=0.25)
    for held_out in (False, True):
        for a, b in text_of_rows(whole_epoch(examples(traced.store, max_length=32, held_out=held_out))):
            assert traced.document[a[0]] % 3 == traced.document[b[0]] % 3


def test_english_and_chinese_are_never_paired(tmp_path):
    rng = random.Random(0)
    chinese = [["".join(rng.choices("天地人山水火日月", k=9)) + "。" for _ in range(8)] for _ in range(30)]
    store = make_store(tmp_path, [document for pair in zip(prose(30), chinese, strict=True) for document in pair])
    letters = [
        {piece.isascii() for piece in store.tokenizer.convert_ids_to_tokens([*a, *b])}
        for a, b in text_of_rows(whole_epoch(examples(store)))
    ]
    assert {frozenset(row) for row in letters} == {frozenset([True]), frozenset([False])}


def test_one_sentence_documents_and_endless_sentences_are_cut_between_words(tmp_path, capsys):
    store = make_store(tmp_path, [[" ".join(document)] for document in prose()], vocab_size=200)
    batch = whole_epoch(examples(store))
    openings = store.tokenizer.convert_ids_to_tokens([b[0] for _, b in text_of_rows(batch)])
    assert not any(piece.startswith("##") for piece in openings)
    assert batch["next_sentence_label"].mean() == pytest.approx(0.5, abs=0.01)
    store.show()
    assert "single sentence" in capsys.readouterr().err


def shape_accuracy(store, max_length):
    """How well a strong classifier tells the label from lengths, the split, and the kinds of edge."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    pairs = Pairs(store, ObjectiveSettings(), max_length=max_length, seed=0, held_out=False)
    rng = np.random.default_rng(0)
    features, labels = [], []
    for _ in range(32):
        a, b, not_next = pairs.segments(rng.integers(len(pairs), size=500), rng.integers(10**6, size=500))
        lengths = [a.end - a.start, b.end - b.start, a.end - a.start + b.end - b.start]
        # A model sees whether text ends a sentence, but not whether another document comes after it.
        edges = [
            store.marks[a.start],
            store.marks[b.start],
            store.marks[a.end].clip(0, 2),
            store.marks[b.end].clip(0, 2),
        ]
        features.append(np.stack(lengths + edges, axis=1))
        labels.append(not_next)
    x, y = np.concatenate(features), np.concatenate(labels)
    return HistGradientBoostingClassifier(max_iter=30, random_state=0).fit(x[::2], y[::2]).score(x[1::2], y[1::2])


@pytest.mark.parametrize("sentences", [(2, 4), (2, 40)])
def test_shape_does_not_give_the_label_away(tmp_path, sentences):
    store = Traced(tmp_path, shapes(6000 // sum(sentences) // 2, sentences, (3, 14))).store
    assert shape_accuracy(store, 48) < 0.52  # chance, within 3.5 standard errors


@pytest.mark.parametrize("name", ["enwiki-json", "zh-hant", "wikitext-2-raw"])
def test_shape_does_not_give_the_label_away_on_real_text(real_data, tmp_path, name):
    store = ensure_store([real_data / "corpus" / name], CorpusSettings(), tmp_path)
    assert store.summary()["unk_rate"] < 1e-4
    assert shape_accuracy(store, 128) < 0.52


documents = st.lists(st.lists(st.integers(1, 60), min_size=1, max_size=8).filter(lambda s: sum(s) > 1), max_size=12)


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    documents=documents,
    filler=st.sampled_from([[[31]], [[2]] * 16, [[1] * 40], [[2]] * 300, [[900]]]),
    max_length=st.integers(5, 80),
    objective=st.builds(
        ObjectiveSettings, next_sentence=st.booleans(), not_next_rate=st.floats(0, 1), short_rate=st.floats(0, 0.9)
    ),
    held_out=st.booleans(),
    epoch=st.integers(0, 2**40),
)
def test_any_corpus_gives_rows_that_fit_and_cover(
    tmp_path_factory, documents, filler, max_length, objective, held_out, epoch
):
    part = documents + filler
    marks = [
        (3 if number == 0 else 2) if place == 0 else place % 2
        for document in part * 2
        for number, length in enumerate(document)
        for place in range(length)
    ]
    offsets = np.cumsum([0, *map(sum, part * 2)])
    store = write_store(tmp_path_factory.mktemp("store"), offsets, len(part), [0] * len(marks), marks, 1)
    pairs = Pairs(store, objective, max_length=max_length, seed=3, held_out=held_out)
    rows = np.arange(len(pairs))
    a, b, not_next = pairs.segments(rows, np.full_like(rows, epoch))

    assert (a.end > a.start).all()
    assert ((b.end > b.start) == objective.next_sentence).all()
    assert (a.end - a.start + b.end - b.start).max() + 2 + objective.next_sentence <= max_length
    seen = {place for side in (a, b) for start, end in zip(*side, strict=True) for place in range(start, end)}
    assert seen == set(range(len(marks) // 2, len(marks)) if held_out else range(len(marks) // 2))
    one_document = np.searchsorted(offsets, a.start, "right") == np.searchsorted(offsets, b.end - 1, "right")
    assert ((a.end == b.start) & one_document == ~not_next).all()


def test_rows_and_lengths_out_of_range_are_refused(traced):
    with pytest.raises(UserError, match="--max-length"):
        examples(traced.store, max_length=4)
    data = examples(traced.store)
    with pytest.raises(IndexError):
        data.batch(np.array([len(data)]), np.array([0]), fixed_shape=False)
