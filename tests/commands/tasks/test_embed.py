import json

import numpy as np
import pytest
import torch
import transformers
from numpy.testing import assert_allclose
from pyarrow import parquet

from hf_bert_repro import embed
from tests.support.tasks import read_jsonl

TEXT = "Ada xyz went"  # ada, x ##y ##z, went


@pytest.fixture(scope="module")
def states(base):
    """Stock's hidden states for TEXT, as [layers, pieces, width]."""
    inputs = transformers.AutoTokenizer.from_pretrained(base)(TEXT, return_tensors="pt")
    with torch.no_grad():
        return torch.cat(
            transformers.BertModel.from_pretrained(base)(**inputs, output_hidden_states=True).hidden_states
        ).numpy()


def test_poolings_equal_stock_in_any_batch(base, states):
    texts = ["the day was long " * 10, TEXT, ""]
    assert_allclose(embed(base, texts)[1], states[-1].mean(axis=0), atol=1e-5)
    assert_allclose(embed(base, texts, pooling="cls")[1], states[-1, 0], atol=1e-5)
    pieces, words = (embed(base, texts, pooling=pooling) for pooling in ("piece", "word"))
    assert_allclose(pieces[1]["vectors"], states[-1, 1:-1], atol=1e-5)
    assert_allclose(words[1]["vectors"], states[-1, [1, 2, 5]], atol=1e-5)
    assert pieces[1]["tokens"] == ["ada", "x", "##y", "##z", "went"]
    assert (words[1]["tokens"], words[1]["offsets"]) == (TEXT.split(), [[0, 3], [4, 7], [8, 12]])
    assert words[2]["vectors"].shape == (0, 32)


def test_layers_are_combined(base, states):
    first, last = states[:, 0]
    expected = {"concat": np.concatenate([last, first]), "sum": first + last, "mean": (first + last) / 2}
    for combine, vector in expected.items():
        assert_allclose(embed(base, TEXT, layers=[-1, 0], combine=combine, pooling="cls")[0], vector, atol=1e-5)


def test_an_array_of_texts_a_lone_mapping_and_a_lone_layer(base, states):
    for texts in (np.array([TEXT, "the"]), {"text": TEXT}):
        assert_allclose(embed(base, texts, layers=0, pooling="cls")[0], states[0, 0], atol=1e-5)


def test_a_long_text_has_a_vector_for_every_word(base):
    [found] = embed(base, "the day " * 200 + "oslo", pooling="word")
    assert (found["vectors"].shape, found["tokens"][-1]) == ((401, 32), "oslo")
    assert np.abs(found["vectors"]).sum(axis=1).min() > 0


@pytest.mark.parametrize("pooling", ["mean", "word"])
def test_every_format_holds_the_same_vectors(base, cases, tmp_path, cli, pooling):
    source = cases / "iob1.conll"
    expected, name = embed(base, input=source, pooling=pooling), "vector"
    if pooling == "word":
        assert expected[1]["tokens"] == ["#rain", "in", "Oslo"]
        expected, name = np.concatenate([each["vectors"] for each in expected]), "vectors"
    for suffix in ("npy", "parquet", "jsonl"):
        out = cli(
            "embed", "--model", base, "--input", source, "--output", tmp_path / f"a.{suffix}", "--pooling", pooling
        )[1]
        assert json.loads(out).items() >= {"examples": 2, "vectors": len(expected), "width": 32}.items()
    assert_allclose(np.load(tmp_path / "a.npy"), expected)
    for rows in (
        parquet.read_table(tmp_path / "a.parquet").to_pylist(),
        read_jsonl((tmp_path / "a.jsonl").read_text()),
    ):
        assert_allclose(np.vstack([row[name] for row in rows]), expected, atol=1e-6)
    if pooling == "word":
        assert np.load(tmp_path / "a.offsets.npy").tolist() == [0, 5, 8]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--layers", "2"], "from 0 (the embeddings) to 1"),
        (["--layers", "last"], "--layers takes numbers"),
        (["--pooling", "max"], "mean, cls, word, piece"),
        (["--output", "a.csv"], ".npy, .parquet, .jsonl"),
        (["--output", "in.jsonl"], "is the input"),
        ([], "line 2: the text is missing"),
    ],
)
def test_a_mistake_leaves_the_output_as_it_was(base, tmp_path, cli, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    files = {"in.jsonl": '{"text": "a"}\n{"text": null}\n', "old.npy": "earlier work"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    code, _, err = cli("embed", "--model", base, "--input", "in.jsonl", "--output", "old.npy", *flags)
    assert (code, message in err) == (2, True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files
