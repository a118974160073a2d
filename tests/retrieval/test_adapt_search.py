"""`adapt search` on a generated collection, with sentence-transformers as the oracle of what it saves."""

import json

import numpy as np
import pytest
import torch
import transformers

from hf_bert_repro import RunInterrupted, UserError, adapt, embed, evaluate, export, publish
from hf_bert_repro.model import BertModel
from hf_bert_repro.retrieval.adaptation.bag_model import BagModel
from hf_bert_repro.retrieval.adaptation.features import FeatureReader
from hf_bert_repro.retrieval.adaptation.widening import Widening

TEXTS = ["Bobab dodad fofaf.", "gobab"]


@pytest.fixture(scope="module", autouse=True)
def toy_sizes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hf_bert_repro.retrieval.adaptation.training_texts._MOST_CROPS_EACH", 2)
        patch.setattr("hf_bert_repro.retrieval.adaptation.features._ENOUGH_TOKENS", 20)
        yield


@pytest.fixture(scope="module")
def arguments(sentence_encoder, beir):
    return {"unlabelled": beir / "corpus.jsonl", "teacher": sentence_encoder, "overrides": {"training.steps": 6}}


@pytest.fixture(scope="module")
def adapted(arguments, tmp_path_factory):
    return adapt("search", **arguments, output=tmp_path_factory.mktemp("adapted"))


def assert_loads_in_sentence_transformers(folder):
    from sentence_transformers import SentenceTransformer

    oracle = SentenceTransformer(str(folder), device="cpu")
    assert type(oracle[0].auto_model) is transformers.BertModel
    np.testing.assert_allclose(embed(folder, TEXTS, prompt="query"), oracle.encode_query(TEXTS), atol=2e-4)
    np.testing.assert_allclose(embed(folder, TEXTS, prompt="document"), oracle.encode_document(TEXTS), atol=2e-4)


def test_a_widened_network_keeps_its_states_and_is_linear_in_its_table(sentence_encoder):
    network, rng = BertModel.from_pretrained(sentence_encoder), np.random.default_rng(0)
    for name, weight in network.named_parameters():
        if name.endswith("LayerNorm.bias"):  # the multilingual MiniLM's states have such a mean
            weight.data += 0.1
    ids = torch.from_numpy(rng.integers(network.config.vocab_size, size=(1, 40)))
    widening = Widening.measure(network, {"input_ids": ids})
    table = rng.standard_normal((network.config.vocab_size, 32), np.float32)
    wide, reading = widening.carrying(table := table - table.mean(1, keepdims=True))
    with torch.no_grad():
        own, probed, carried = (each(ids)[0][0].numpy() for each in (network, widening.probe(), wide))
    np.testing.assert_allclose(carried[:, :32], own, atol=0.02)
    expected = widening.gains(probed)[:, None] * table[ids[0]]
    assert np.linalg.norm(carried[:, 32:] @ reading - expected) < 0.05 * np.linalg.norm(expected)


def test_with_no_queries_it_learns_to_answer_them_and_says_what_its_table_shows(adapted, sentence_encoder, beir):
    scores = evaluate("search", model=[sentence_encoder, adapted], data=beir)
    assert scores["difference/encoder/interval/ndcg@10/low"] > 0.02
    assert adapted.metrics["encoder/ndcg@10"] > adapted.metrics["start/encoder/ndcg@10"]
    assert adapted.metrics["check/sentences"] == adapted.metrics["queries"] == 30
    assert "Nobody judged these" in (adapted.folder / "README.md").read_text()
    assert not (adapted.folder / "stages").exists()


def test_the_result_is_whole_in_sentence_transformers_an_export_and_a_publication(adapted, tmp_path):
    assert_loads_in_sentence_transformers(adapted.folder)
    export(adapted, output=tmp_path / "export")
    np.testing.assert_allclose(embed(tmp_path / "export", TEXTS), embed(adapted, TEXTS), atol=2e-4)
    files = publish(adapted, "someone/encoder", dry_run=True)["files"]
    assert {"modules.json", "1_Pooling/config.json", "2_Dense/model.safetensors"} <= set(files)


def test_a_stopped_run_resumes_to_the_same_model_and_another_run_is_refused(
    adapted, arguments, tmp_path, monkeypatch, capsys
):
    calls, read = [], FeatureReader.read

    def stopping(self, texts, role):
        calls.append(tuple(texts))
        if len(calls) == 4:
            raise RunInterrupted("Stopped.")
        return read(self, texts, role)

    monkeypatch.setattr(FeatureReader, "read", stopping)
    with pytest.raises(RunInterrupted):
        adapt("search", **arguments, output=tmp_path)
    assert adapt("search", **arguments, output=tmp_path).metrics == adapted.metrics
    assert len(set(calls)) == len(calls) - 1
    assert "cannot show how well real queries" in capsys.readouterr().err
    for name in ("model.safetensors", "2_Dense/model.safetensors"):
        assert (tmp_path / name).read_bytes() == (adapted.folder / name).read_bytes()
    adapt("search", **arguments, output=tmp_path)
    assert "already finished" in capsys.readouterr().err
    with pytest.raises(UserError, match="other settings"):
        adapt("search", **arguments, output=tmp_path, seed=1)


def test_an_encoder_that_training_made_worse_is_not_returned(arguments, sentence_encoder, beir, tmp_path, monkeypatch):
    started = BagModel.started

    def spoilt(*given):
        model = started(*given)
        model.linear[:, 1:] = 0
        return model

    monkeypatch.setattr(BagModel, "started", spoilt)
    still = {"overrides": {"training.steps": 1, "optimizer.lr": 1e-12}}
    result = adapt("search", **arguments | still, validation=beir, output=tmp_path)
    np.testing.assert_allclose(embed(result, TEXTS), embed(sentence_encoder, TEXTS), atol=1e-6)
    judged = evaluate("search", model=sentence_encoder, data=beir, split="dev")["encoder/ndcg@10"]
    assert result.metrics["encoder/ndcg@10"] == pytest.approx(judged, abs=0.01)
    assert "weights that it began with" in (tmp_path / "README.md").read_text()


def test_pairs_teach_words_that_no_document_has_and_prompts_are_kept(make_encoder, sentence_encoder, beir, tmp_path):
    start = make_encoder(tmp_path / "start", "cls_token", {"query": "? ", "passage": "! "})
    texts = [json.loads(line)["text"] for line in (beir / "corpus.jsonl").read_text().splitlines()]
    signs = "#$%&*+<=>@^~"  # each stands for a topic
    pairs = [
        {"query": signs[n % 12] * times, "document": text} for n, text in enumerate(texts) for times in range(1, 6)
    ]
    options = {"training.steps": 30, "optimizer.lr": 2e-3}
    result = adapt("search", train=pairs, student=start, output=tmp_path / "out", overrides=options)
    assert result.metrics["queries"] == 12
    assert "check/sentences" not in result.metrics
    assert result.metrics["encoder/recall@10"] > 0.4 > 2 * result.metrics["start/encoder/recall@10"]
    assert json.loads((result.folder / "config_sentence_transformers.json").read_text())["prompts"] == {
        "query": "? ",
        "document": "! ",
    }
    assert_loads_in_sentence_transformers(result.folder)
    assert evaluate("search", model=result, data=pairs)["queries"] == 12  # the others were trained on


def test_a_student_of_a_named_size_learns_the_adapted_vectors(adapted, arguments, beir, tmp_path, monkeypatch):
    monkeypatch.setattr("hf_bert_repro.retrieval.adaptation.stages._is_no_worse", lambda *_: True)  # a random teacher
    shape = {"num_hidden_layers": 1, "hidden_size": 32, "head_width": 16, "intermediate_size": 32}
    (tmp_path / "size.yaml").write_text(json.dumps({"extends": "tiny", "model": shape}))
    options = {"student": tmp_path / "size.yaml", "overrides": {"training.steps": 80, "optimizer.lr": 0.005}}
    result = adapt("search", **arguments | options, output=tmp_path / "out")
    assert json.loads((result.folder / "config.json").read_text())["num_hidden_layers"] == 1
    texts = [json.loads(line)["text"] for line in (beir / "queries.jsonl").read_text().splitlines()]
    cosines = [
        (own @ own.T)[np.triu_indices(len(texts), 1)] for own in (embed(each, texts) for each in (adapted, result))
    ]
    assert np.corrcoef(cosines)[0, 1] > 0.5
    assert_loads_in_sentence_transformers(result.folder)


def test_a_slow_machine_encodes_a_part_within_the_budget(arguments, tmp_path, monkeypatch, capsys):
    from hf_bert_repro import clock

    read = FeatureReader.read
    monkeypatch.setattr(FeatureReader, "read", lambda *given: clock.leave_out(-60) or read(*given))
    result = adapt("search", **arguments, time_budget="6m", output=tmp_path)
    assert "There was time for 128 of" in capsys.readouterr().err
    assert result.metrics["encoder/ndcg@10"] > result.metrics["start/encoder/ndcg@10"]
    assert json.loads((tmp_path / "run.json").read_text())["seconds"] > 300


def test_too_little_is_refused_and_a_dry_run_writes_nothing(arguments, sentence_encoder, tmp_path):
    with pytest.raises(UserError, match="--unlabelled"):
        adapt("search", output=tmp_path / "out")
    with pytest.raises(UserError, match="too little text"):
        adapt("search", unlabelled=[{"text": "bobab dodad"}], teacher=sentence_encoder, output=tmp_path / "out")
    assert sum(adapt("search", **arguments, dry_run=True, output=tmp_path / "out").metrics.values()) < 600
    assert not (tmp_path / "out").exists()
