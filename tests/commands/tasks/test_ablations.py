"""Left-to-right models and BiLSTMs through the commands."""

import json
import re
from typing import get_args

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

import hf_bert_repro
from hf_bert_repro import UserError
from hf_bert_repro.checkpoint.loading import load_config
from hf_bert_repro.corpus.store import CorpusStore
from hf_bert_repro.model.bert_repro_configuration import FEATURES
from hf_bert_repro.objectives.pretraining import find_objective
from hf_bert_repro.recipe.base import ablations
from hf_bert_repro.recipe.corpus import ObjectiveSettings
from hf_bert_repro.recipe.finetune import VariantSettings
from tests.support import tasks
from tests.support.corpora import write_corpus
from tests.support.models import make_model_folder
from tests.support.tasks import scores_of
from tests.support.training import private

SMALL = {"steps": 30, "max_length": 24, "overrides": {"model.hidden_size": 32, "model.num_attention_heads": 2}}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    documents = [[f"{text}." for text, _ in tasks.phrases(8, *tasks.WORDS[10:], seed=seed)] for seed in range(100)]
    return write_corpus(tmp_path_factory.mktemp("text") / "text.txt", documents)


@pytest.fixture(scope="module")
def causal(corpus, tmp_path_factory):
    return hf_bert_repro.pretrain(corpus, recipe="+left-to-right", output=tmp_path_factory.mktemp("causal"), **SMALL)


@pytest.fixture(scope="module")
def untrained(tmp_path_factory):
    """Pre-training on the corpus makes its cue words alike, so tasks that tell them apart start from here."""
    config = {"num_hidden_layers": 1, "initializer_range": 0.1, "bert_variant": {"left_to_right": True}}
    return make_model_folder(tmp_path_factory.mktemp("untrained"), words=tasks.WORDS, **config)


@pytest.mark.parametrize("fixed_shape", [False, True])
def test_the_left_to_right_loss_is_that_of_stocks_language_model(causal, fixed_shape):
    store, model = (
        CorpusStore(private(causal.folder) / "corpus"),
        hf_bert_repro.BertForMaskedLM.from_pretrained(causal.folder),
    )
    settings = ObjectiveSettings(next_sentence=False, left_to_right=True)
    examples = find_objective(settings).held_out(store, 24)
    rows = np.arange(len(examples))
    batch = examples.batch(rows, 0 * rows, fixed_shape=fixed_shape)
    ids, mask = batch["input_ids"], batch["attention_mask"]
    assert store.tokenizer.mask_token_id not in ids

    plain = {"model_type": "bert", "hidden_act": "gelu", "is_decoder": True}
    stock = transformers.BertLMHeadModel(transformers.BertConfig(**model.config.to_dict() | plain)).eval()
    stock.load_state_dict(model.state_dict())
    special = torch.isin(ids, torch.tensor(store.tokenizer.all_special_ids))
    expected = stock(ids, mask, labels=ids.masked_fill(special, -100)).loss.item()  # stock shifts the labels itself
    assert causal.metrics["mlm_loss"] == pytest.approx(expected, abs=1e-4)

    for module in model.modules():
        module.train(not isinstance(module, torch.nn.Dropout))
    objective = find_objective(settings)
    assert objective.losses(model, batch)["mlm"].item() / objective.counts(batch)["mlm"] == pytest.approx(
        expected, 1e-4
    )


def test_a_left_to_right_model_stays_one(causal, corpus, base, tmp_path):
    final = {name: value for name, value in causal.metrics.items() if name != "start/mlm_loss"}
    assert hf_bert_repro.evaluate("pretrain", model=causal.folder, data=corpus) == pytest.approx(final)
    more = hf_bert_repro.pretrain(corpus, from_model=causal.folder, output=tmp_path / "more", steps=2, max_length=24)
    assert more.metrics["mlm_loss"] == pytest.approx(causal.metrics["mlm_loss"], abs=0.1)
    assert load_config(more.folder).bert_variant["left_to_right"]
    with pytest.raises(UserError, match=r"objective\.left_to_right is False"):
        hf_bert_repro.pretrain(corpus, from_model=base, recipe="+left-to-right", output=tmp_path / "other")
    with pytest.raises(UserError, match="cannot fill masks"):
        hf_bert_repro.predict(causal.folder, "the [MASK]")
    with pytest.raises(UserError, match="same for every text"):
        hf_bert_repro.embed(causal.folder, ["the day"], pooling="cls")
    changes = {"objective.left_to_right": True, "objective.next_sentence": False}
    with pytest.raises(UserError, match="is for `pretrain`"):
        hf_bert_repro.PretrainingDataset(private(causal.folder) / "corpus", overrides=changes)


@pytest.mark.parametrize("recipe", [None, "+bilstm"])
def test_only_a_bilstm_lets_a_left_to_right_tagger_see_ahead(untrained, tmp_path, recipe):
    def rows(seed):
        ends = [("good", "B-UP"), ("bad", "B-DOWN")] * 30
        texts = [text.split() for text, _ in tasks.phrases(60, "red", seed=seed)]
        return [
            {"tokens": ["ada", end, *words], "ner_tags": [tag, tag, *["O"] * len(words)]}
            for (end, tag), words in zip(ends, texts, strict=True)
        ]

    run = tasks.fit(tmp_path, "ner", untrained, rows(0), rows(1), recipe=recipe, steps=120, lr=1e-2)
    assert run.metrics["f1"] == (1 if recipe else 0.75)  # the first word's tag is a guess


def test_a_left_to_right_classifier_learns_predicts_and_publishes(causal, untrained, tmp_path, monkeypatch):
    run = tasks.fit(tmp_path, "classify", untrained, tasks.reviews(160), tasks.reviews(30, 1), steps=120)
    assert run.metrics["accuracy"] > 0.9
    assert [each["label"] for each in hf_bert_repro.predict(run.folder, ["the good day", "the bad day"])] == [
        "up",
        "down",
    ]
    for folder in (run.folder, causal.folder):
        assert "bert_repro_variants.py" in hf_bert_repro.publish(folder, "owner/name", dry_run=True)["files"]
        card = (folder / "README.md").read_text()
        assert "not stock BERT" in card
        assert "fill-mask" not in card
        monkeypatch.chdir(folder)
        exec(re.search(r"```python\n(.*?)```", card, re.DOTALL)[1], {})


def test_features_leave_the_encoder_as_it_was(base, corpus, tmp_path):
    settings = {"recipe": "+features-sum-all", "lr": 1e-2, "steps": 150}
    run = tasks.fit(tmp_path, "ner", base, tasks.sentences(160), tasks.sentences(30, 1), **settings)
    assert run.metrics["f1"] > 0.9
    before, after = (load_file(folder / "model.safetensors") for folder in (base, run.folder))
    shared = before.keys() & after.keys()
    assert len(shared) > 15
    assert all(torch.equal(before[name], after[name]) for name in shared)
    assert json.loads((run.folder / "config.json").read_text())["model_type"] != "bert"
    assert hf_bert_repro.evaluate("ner", model=run.folder, data=tmp_path / "validation.jsonl") == scores_of(run.metrics)
    with pytest.raises(UserError, match="has a BiLSTM on top"):
        hf_bert_repro.pretrain(corpus, from_model=run.folder, output=tmp_path / "more")


def test_the_model_the_schema_and_the_recipes_name_the_same_features():
    allowed = get_args(get_args(VariantSettings.model_fields["features"].annotation)[0])
    shipped = {each["variant"]["features"] for name, each in ablations("finetune").items() if "features" in name}
    assert set(allowed) == shipped == set(FEATURES)
