"""A model that was pre-trained at a length below its positions is used at that length, and so is all made from it."""

import json
import shutil

import numpy as np
import pytest
import transformers
from numpy.testing import assert_allclose

from hf_bert_repro import embed, export, finetune, predict, pretrain
from tests.support.records import assert_holds
from tests.support.tasks import reviews

LENGTH, POSITIONS = 32, 512
LONG = "the day was long and we went home " * 12
SIZES = {"model.hidden_size": 32, "model.num_hidden_layers": 1, "model.num_attention_heads": 2}


@pytest.fixture(scope="module")
def short(tmp_path_factory, base):
    corpus = tmp_path_factory.mktemp("short") / "corpus.txt"
    corpus.write_text("\n\n".join(f"we went home {number} .\nthe day was long .\n" * 3 for number in range(40)))
    settings = {"recipe": "tiny", "tokenizer": base, "steps": 1, "batch_size": 2, "overrides": SIZES}
    return pretrain(corpus, output=corpus.with_name("run"), max_length=LENGTH, **settings).folder


@pytest.fixture
def released(short, tmp_path):
    """The same model as an earlier release saved it."""
    folder = shutil.copytree(short, tmp_path / "released")
    config = json.loads((folder / "config.json").read_text())
    del config["trained_length"]
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def assert_embeds_at(length, model):
    vectors = embed(model, LONG)
    assert_allclose(vectors, embed(model, LONG, max_length=length), atol=1e-6)
    assert np.abs(vectors - embed(model, LONG, max_length=POSITIONS)).max() > 1e-4


def test_embed_and_fill_mask_keep_to_it(short, released, tmp_path):
    assert transformers.AutoTokenizer.from_pretrained(short).model_max_length == LENGTH
    assert_embeds_at(LENGTH, short)
    assert_embeds_at(LENGTH, released)
    export(released, output=tmp_path / "export")
    assert transformers.AutoTokenizer.from_pretrained(tmp_path / "export").model_max_length == LENGTH
    expected = predict(short, LONG + "[MASK]", max_length=LENGTH)
    assert expected != predict(short, LONG + "[MASK]", max_length=POSITIONS)
    for model in (short, released, tmp_path / "export"):
        assert_holds(predict(model, LONG + "[MASK]"), expected, 1e-4)


def test_a_model_fine_tuned_on_short_rows_keeps_to_it(released, tmp_path):
    folder = finetune("classify", model=released, train=reviews(40, 0), epochs=1, output=tmp_path / "run").folder
    assert_embeds_at(LENGTH, folder)
    assert predict(folder, LONG) == predict(folder, LONG, max_length=LENGTH)
    assert transformers.AutoTokenizer.from_pretrained(folder).model_max_length == LENGTH


def test_fine_tuning_on_long_rows_reads_them_whole(short, tmp_path):
    rows = [row | {"text": "we " * 50} for row in reviews(40, 0)[:1]] + reviews(40, 0)
    folder = finetune("classify", model=short, train=rows, validation=rows[1:], epochs=1, output=tmp_path).folder
    assert json.loads((folder / "config.json").read_text())["finetuning"]["max_length"] == 52


@pytest.mark.parametrize(("asked", "expected"), [(16, LENGTH), (48, 48)])
def test_more_pre_training_can_only_lengthen_it(short, tmp_path, asked, expected):
    pretrain(short.with_name("corpus.txt"), from_model=short, max_length=asked, steps=1, batch_size=2, output=tmp_path)
    assert_embeds_at(expected, tmp_path)


def test_an_embedding_that_began_at_all_positions_resumes_at_them(short, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("hf_bert_repro.embedding.running._CHUNK_VALUES", 256)  # a text a chunk
    texts = [LONG, LONG + "oslo"]

    def stopping():
        yield from texts
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        embed(short, stopping(), output=tmp_path / "a.npy", max_length=POSITIONS)
    embed(short, texts, output=tmp_path / "a.npy")
    assert f"pass --max-length {LENGTH}" in capsys.readouterr().err
    assert_allclose(np.load(tmp_path / "a.npy"), embed(short, texts, max_length=POSITIONS), atol=1e-6)
