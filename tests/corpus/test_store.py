import json
import pickle
import time
import tracemalloc

import numpy as np
import pytest

from hf_bert_repro.corpus import assembly
from hf_bert_repro.corpus.pretraining import PretrainingExamples
from hf_bert_repro.corpus.store import MANIFEST, CorpusStore
from hf_bert_repro.errors import UserError
from hf_bert_repro.recipe.corpus import ObjectiveSettings
from tests.support.corpora import make_store, prose, save_tokenizer, stored_documents, text_of_rows, write_store


def test_the_store_holds_the_stock_tokenizer_s_ids_and_every_boundary(tmp_path):
    documents = prose()
    store = make_store(tmp_path, documents, vocab_size=250)
    expected = []
    for document in documents:
        sentences = [store.tokenizer.tokenize(sentence) for sentence in document]
        marks = [2 if i == 0 else int(piece[:2] != "##") for pieces in sentences for i, piece in enumerate(pieces)]
        expected.append((store.tokenizer(" ".join(document), add_special_tokens=False).input_ids, [3, *marks[1:]]))
    marks = [part.tolist() for part in np.split(store.marks[:-1], store.documents[1:-1])]
    assert sorted(zip(stored_documents(store), marks, strict=True)) == sorted(expected)  # so held-out ones are whole
    assert (store.token_counts == np.bincount(store.tokens[: store.training_tokens], minlength=250)).all()
    assert store.summary()["sentences"] == sum(map(len, documents))


@pytest.mark.parametrize("documents", [prose(), [sum(prose(), [])]], ids=["many", "one"])  # noqa: RUF017
def test_the_size_of_buffers_does_not_change_the_store(tmp_path, monkeypatch, documents):
    whole = make_store(tmp_path / "whole", documents)
    monkeypatch.setattr(assembly, "_BLOCK", 7)
    monkeypatch.setattr("hf_bert_repro.corpus.shards._BUFFER_BYTES", 50)
    monkeypatch.setattr("hf_bert_repro.corpus.shards._CACHED_CHUNKS", 5)
    pieces = make_store(tmp_path / "pieces", documents)
    for name in ("tokens", "marks", "documents", "token_counts"):
        assert np.array_equal(getattr(whole, name), getattr(pieces, name))


def test_the_held_out_share_has_a_cap(tmp_path):
    documents = prose(300)
    share = make_store(tmp_path / "share", documents, held_out=0.2).summary()
    assert share["held_out_tokens"] / share["tokens"] == pytest.approx(0.2, abs=0.01)
    capped = make_store(tmp_path / "cap", documents, held_out=0.2, held_out_tokens=500).summary()
    assert 500 <= capped["held_out_tokens"] < 700


def test_copies_of_a_document_fall_on_one_side(tmp_path):
    store = make_store(tmp_path, prose(100) * 2)
    documents, held_out = list(map(tuple, stored_documents(store))), store.summary()["held_out_documents"]
    assert store.manifest.whole_documents_held_out
    assert not set(documents[:-held_out]) & set(documents[-held_out:])


@pytest.mark.parametrize("documents", [[["One two.", "Three four."]] * 200, [["One two three."] * 300], prose(3)])
def test_too_few_different_documents_hold_out_the_end(tmp_path, capsys, documents):
    store = make_store(tmp_path, documents, held_out_tokens=1)
    assert 31 <= store.summary()["held_out_tokens"] <= len(store.tokens) / 3
    assert np.diff(store.documents).min() >= 2
    assert (np.flatnonzero(store.marks == 3) == store.documents).all()
    store.show()
    assert ("the end of the text is held out" in capsys.readouterr().err) != store.manifest.whole_documents_held_out


def test_documents_without_two_tokens_are_skipped_and_counted(tmp_path, capsys):
    documents = prose()
    clean = make_store(tmp_path / "clean", documents, pieces=["a", "."])
    awkward = [["\u200b"], ["a"], *documents[:9], ["\u200d", "a", "\u200b"], *documents[9:], ["a"]]
    store = make_store(tmp_path / "awkward", awkward, pieces=["a", "."])
    assert stored_documents(store) == stored_documents(clean)
    assert (store.marks == clean.marks).all()
    store.show()
    assert "Skipped 4 documents" in capsys.readouterr().err


def test_a_high_unk_rate_is_shown_with_a_warning(tmp_path, capsys):
    store = make_store(tmp_path, [[f"the 天 地 人 the {'the ' * n}"] * 2 for n in (0, 2)] * 20, pieces=["the"])
    store.show()
    errors = capsys.readouterr().err
    assert "[UNK] rate 50.00%" in errors
    assert "Warning: 50% of the tokens are [UNK]" in errors


def test_ids_beyond_16_bits_survive(tmp_path):
    store = make_store(tmp_path, [[f"w{69_000 + n} w1"] * 3 for n in range(50)], [f"w{i}" for i in range(70_000)])
    assert set(store.tokens.tolist()) == {6, *range(69_005, 69_055)}


@pytest.mark.parametrize(
    ("sentence", "languages"),
    [
        ("The cat and the rest of it.", ["en"]),
        ("Le chat dort ici.", []),
        ("猫在睡觉。", ["zh"]),
        ("猫が睡眠中だ。", ["ja"]),
    ],
)
def test_the_record_names_only_languages_that_are_certain_and_no_path(tmp_path, sentence, languages):
    store = make_store(tmp_path, [[sentence, f"{n}"] for n in range(60)])
    assert store.data_record().languages == languages
    assert store.data_record().names == ["text.txt"]
    assert not any(tmp_path.name.encode() in path.read_bytes() for path in store.path.iterdir())


def test_damaged_and_newer_stores_are_refused(tmp_path):
    folder = make_store(tmp_path, prose()).path
    manifest = json.loads((folder / MANIFEST).read_text())
    for content, message in [
        (json.dumps({"version": 2}), "format version 2.*Upgrade"),
        ("{", "damaged"),
        ("[]", "damaged"),
        (json.dumps(manifest | {"groups": 1}), "damaged"),
        (json.dumps(manifest | {"vocab_size": 7}), "counts.bin is missing or has the wrong size"),
    ]:
        (folder / MANIFEST).write_text(content)
        with pytest.raises(UserError, match=message):
            CorpusStore(folder)
    with pytest.raises(UserError, match="not a prepared corpus"):
        CorpusStore(tmp_path)


def test_five_billion_tokens_open_at_once_and_read_past_32_bits(tmp_path):
    """The files are sparse: only the last 20 documents, which lie past 2**32, take disk space."""
    documents, length = 5_000_000, 1000
    real = np.arange(20 * length)
    marks = np.where(real % length == 0, 3, np.where(real % 10 == 0, 2, 1))
    save_tokenizer(tmp_path, [f"w{i}" for i in real])
    tokenizer = write_store(
        tmp_path, np.arange(documents + 1) * length, documents - 10, real + 5, marks, 20_005
    ).tokenizer

    tracemalloc.start()
    started = time.process_time()
    store = CorpusStore(tmp_path)
    store.tokenizer = tokenizer
    data = PretrainingExamples(store, ObjectiveSettings(short_rate=0), max_length=128, seed=0)
    seconds, peak = time.process_time() - started, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # 8 bytes a row would be 530 MB
    assert seconds < 5
    assert len(pickle.dumps(data)) < 2e6
    assert len(data) == -(-(documents - 10) * 10 * 4 // 3)

    rows = np.arange(len(data) - 100, len(data))
    batch = {name: np.asarray(value) for name, value in data.batch(rows, rows * 0, fixed_shape=True).items()}
    following = [
        np.r_[a, b]
        for (a, b), label in zip(text_of_rows(batch), batch["next_sentence_label"], strict=True)
        if not label
    ]
    assert len(following) in (49, 50, 51)
    assert all(5 <= ids[0] < 5 + 10 * length and (np.diff(ids) == 1).all() for ids in following)
    held_out = PretrainingExamples(store, ObjectiveSettings(), max_length=128, seed=0, held_out=True)
    batch = {name: np.asarray(value) for name, value in held_out.batch(rows - rows[0], rows, fixed_shape=True).items()}
    assert all(min(*a, *b) >= 5 + 10 * length for a, b in text_of_rows(batch))
