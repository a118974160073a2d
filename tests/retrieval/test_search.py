"""`search`: its hits, its cache and its command line."""

import json
import math
import shutil
from collections import Counter

import numpy as np
import pytest

from hf_bert_repro import Searcher, UserError, search
from hf_bert_repro.embedding.documents import DocumentSource
from hf_bert_repro.embedding.encoder import TextEncoder
from hf_bert_repro.retrieval.lexical import BM25, terms

CHINESE = [
    "本保險的受益人可以申請保險\uf90a。",
    "颱風來時，學校停止上\n課。",
    "這個⽅案的利率每年調整一次。",
    "圖書館在星期一休息。",
]


def test_bm25_follows_lucenes_formula():
    texts = ["wings and wing flaps", "the flap of a door", "", "engines power the wing of a plane"]
    counts = [Counter(terms(text)) for text in texts]
    mean = sum(each.total() for each in counts) / len(texts)

    def weight(term, own):
        holders = sum(term in each for each in counts)
        idf = math.log(1 + (len(texts) - holders + 0.5) / (holders + 0.5))
        return idf * own[term] / (own[term] + 1.5 * (0.25 + 0.75 * own.total() / mean))

    expected = [weight("wing", own) + weight("flap", own) for own in counts]
    np.testing.assert_allclose(BM25.of(texts).scores("The WINGS' flapping, unheard"), expected, rtol=1e-5)
    assert not BM25.of(["the", "..."]).scores("the wing").any()


def test_chinese_is_found_as_typed_even_by_an_encoder_that_cannot_read_it(sentence_encoder):
    hits = search(sentence_encoder, ["金", "上課", "方案", "天鵝"], documents=CHINESE, top_k=50)
    assert [[hit["id"] for hit in own] for own in hits] == [["0"], ["1"], ["2"], []]


def test_a_hit_is_a_documents_best_passage_with_its_place(sentence_encoder, tmp_path):
    text = "Bobab dobab fobab gobab. " * 60 + "The zeppelin landed. " + "Kobab lobab mobab. " * 60
    (tmp_path / "long.txt").write_text(text)
    (tmp_path / "short.txt").write_text("Bobab dobab.")
    (tmp_path / "rows.csv").write_text("id,text\n007,Nobab pobab.\n8,\n")
    [hits] = search(sentence_encoder, "zeppelins", documents=tmp_path)
    assert sorted(hit["id"] for hit in hits) == sorted(["007", str(tmp_path / "long.txt"), str(tmp_path / "short.txt")])
    assert [hit["score"] for hit in hits] == sorted((hit["score"] for hit in hits), reverse=True)
    [best] = [hit for hit in hits if hit["id"].endswith("long.txt")]
    assert "zeppelin" in best["text"]
    assert best["text"] == text[best["start"] : best["end"]] != text
    assert [hit["file"] for hit in hits if "file" in hit] == [str(tmp_path / "rows.csv")]


def test_only_what_changed_is_read_and_encoded_again(sentence_encoder, beir, tmp_path, monkeypatch):
    shutil.copy(beir / "corpus.jsonl", tmp_path)
    (note := tmp_path / "note.txt").write_text("A zeppelin.")
    first = search(sentence_encoder, ["zeppelin", "bobab"], documents=tmp_path)
    read, encoded = [], []
    reading, encoding = DocumentSource.read, TextEncoder.encode_documents
    monkeypatch.setattr(DocumentSource, "read", lambda self: read.append(self.path.name) or reading(self))
    monkeypatch.setattr(
        TextEncoder, "encode_documents", lambda self, texts: encoded.extend(own := list(texts)) or encoding(self, own)
    )
    assert search(sentence_encoder, ["zeppelin", "bobab"], documents=tmp_path) == first
    assert read == encoded == []

    note.write_text("A airships.")  # of the same size
    [hits] = search(sentence_encoder, "airship", documents=tmp_path)
    assert (hits[0]["text"], read, encoded) == ("A airships.", ["note.txt"], ["A airships."])
    note.unlink()
    assert str(note) not in [hit["id"] for hit in search(sentence_encoder, "airship", documents=tmp_path)[0]]


def test_a_cache_that_cannot_be_written_only_warns(sentence_encoder, tmp_path, monkeypatch, capsys):
    (tmp_path / "file").touch()
    monkeypatch.setenv("BERT_REPRO_CACHE", str(tmp_path / "file"))
    assert search(sentence_encoder, "休息", documents=CHINESE)[0][0]["id"] == "3"
    assert capsys.readouterr().err.count("nothing is cached") == 1


def test_the_command_tells_expanded_files_from_queries(cli, sentence_encoder, tmp_path):
    paths = [tmp_path / f"{number}.txt" for number in range(len(CHINESE))]
    for path, text in zip(paths, CHINESE, strict=True):
        path.write_text(text, encoding="utf-8")
    code, out, err = cli("search", "--model", sentence_encoder, "--documents", *paths, "--top-k", 1, "利率", "颱風")
    assert code == 0, err
    found = [(hit["query"], hit["rank"], hit["id"]) for hit in map(json.loads, out.splitlines())]
    assert found == [("利率", 1, str(paths[2])), ("颱風", 1, str(paths[1]))]
    code, _, err = cli("search", "--model", sentence_encoder, "--documents", *paths)
    assert code != 0
    assert "no query" in err


def test_what_cannot_be_searched_is_refused(sentence_encoder, monkeypatch):
    searcher = Searcher(sentence_encoder, CHINESE)
    assert searcher.search([]) == []
    with pytest.raises(UserError, match="Query 2"):
        searcher.search(["a", " "])
    with pytest.raises(UserError, match="top-k"):
        searcher.search("a", top_k=0)
    with pytest.raises(UserError, match="no text"):
        Searcher(sentence_encoder, [{"text": " "}])
    monkeypatch.setattr("hf_bert_repro.retrieval.store.MOST_PASSAGES", 3)
    with pytest.raises(UserError, match="vector database"):
        Searcher(sentence_encoder, CHINESE)
