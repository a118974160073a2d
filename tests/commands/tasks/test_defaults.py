"""The defaults that follow from the model and the data, and the head that is fitted before the first step."""

import json

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression

from hf_bert_repro import finetune
from hf_bert_repro.recipe.finetune import resolve_recipe
from hf_bert_repro.recipe.finetune_defaults import DataSize, ModelSize
from tests.support.models import make_model_folder, save_encoder
from tests.support.tasks import WORDS, fit, phrases, reviews, sentences

UNTRAINED = {"steps": 1, "lr": 1e-9}
MRPC = DataSize(3668, 3668, pairs=True, benchmark=True)
QUERY = "bert.encoder.layer.0.attention.self.query.weight"


def test_base_on_a_small_benchmark_gets_the_settings_that_reach_the_papers_score():
    assert resolve_recipe("glue", None, {}, data=MRPC) == resolve_recipe("glue", "+google", {"optimizer.lr": 2e-5})
    large, tiny, long = ModelSize(1024, 24), ModelSize(128, 2), MRPC._replace(rows=67_349)
    for model, data in ((large, MRPC), (tiny, MRPC), (ModelSize(), long)):
        assert resolve_recipe("glue", None, {}, model=model, data=data) == resolve_recipe("glue", None, {}, model=model)
    assert resolve_recipe("glue", None, {"optimizer.name": "lamb"}, data=MRPC).optimizer.bias_correction


@pytest.mark.parametrize("name", ["ner", "+google", "+bilstm", "ner+features-last"])
def test_the_papers_recipes_do_not_depend_on_the_data(name):
    sizes = {"model": ModelSize(128, 2), "data": DataSize(rows=2000, examples=16_000)}
    assert resolve_recipe("ner", name, {}, **sizes) == resolve_recipe("ner", name, {}, model=sizes["model"])


def test_packing_does_not_cut_the_steps():
    def steps(rows):
        training = resolve_recipe("ner", None, {}, data=DataSize(rows, examples=8000)).training
        return training.epochs * rows / training.batch_size

    assert steps(1000) == steps(8000) == 2000


def test_only_a_wide_model_sees_documents_unless_asked():
    def packs(width, source=None, **overrides):
        return resolve_recipe("ner", source, overrides, model=ModelSize(width, 4)).task.document_context

    assert [packs(width) for width in (128, 512, 768)] == [False, False, True]
    assert all(packs(128, name) for name in ("ner", "+google"))
    assert packs(128, **{"task.document_context": True})


def test_documents_do_not_change_what_a_small_tagger_learns(tmp_path, base):
    def weights(name, document_of):
        rows = [document_of(n) | {"tokens": [WORDS[n % len(WORDS)], "ada"], "tags": ["O", "B-PER"]} for n in range(40)]
        folder = finetune("ner", model=base, train=rows, validation=rows, steps=3, output=tmp_path / name).folder
        return load_file(folder / "model.safetensors")

    torch.testing.assert_close(weights("marked", lambda n: {"document_id": n // 8}), weights("plain", lambda n: {}))


def test_the_rate_rises_as_the_model_shrinks_but_not_for_pairs():
    def rate(*size, pairs=False):
        return resolve_recipe("table", None, {}, model=ModelSize(*size), data=DataSize(500, 500, pairs)).optimizer.lr

    assert 3e-5 == rate(768, 12) < rate(384, 12) < rate(384, 6) < rate(256, 4) < rate(128, 2) < rate(32, 1) == 1e-3
    assert rate(128, 2, pairs=True) == 3e-4


def test_a_fitted_tagger_is_scikit_learns_logistic_regression_on_stocks_states(tmp_path, base):
    rows = sentences(40)
    folder = fit(tmp_path, "ner", base, rows, **UNTRAINED, overrides={"data.validation_share": 0}).folder
    stock = transformers.BertForTokenClassification.from_pretrained(folder)
    words = [row["tokens"] for row in rows]
    batch = transformers.AutoTokenizer.from_pretrained(folder)(words, is_split_into_words=True, padding=True)
    at_words = torch.tensor([[word is not None for word in batch.word_ids(row)] for row in range(len(rows))])
    with torch.no_grad():
        found = stock(**batch.convert_to_tensors("pt"), output_hidden_states=True)
    states = found.hidden_states[-1][at_words].double().numpy()
    states -= states.mean(0)
    states /= np.sqrt(np.square(states).sum(1).mean())
    tags = [stock.config.label2id[tag] for row in rows for tag in row["ner_tags"]]
    oracle = LogisticRegression(C=stock.num_labels**0.5, tol=1e-8).fit(states, tags)
    shares = found.logits[at_words].softmax(1).numpy()
    assert np.abs(shares[:, oracle.classes_] - oracle.predict_proba(states)).mean() < 0.02


@pytest.mark.parametrize(("task", "metric"), [("classify", "accuracy"), ("regress", "pearson")])
def test_a_fitted_head_predicts_before_any_training(tmp_path, base, task, metric):
    rows = [{"text": text, "label": 5000 + len(cue)} for text, cue in phrases(240, "good good", "bad bad")]
    assert fit(tmp_path, task, base, rows[:200], rows[200:], **UNTRAINED).metrics[metric] > 0.8


def test_attention_is_made_an_average_only_where_the_mean_says_more(tmp_path):
    # Sharp random attention shows [CLS] only a few of the words.
    base = make_model_folder(tmp_path / "base", words=WORDS, num_hidden_layers=1, initializer_range=0.5)
    before = load_file(base / "model.safetensors")[QUERY]
    cued = fit(tmp_path / "a", "classify", base, reviews(200), **UNTRAINED).folder
    assert load_file(cued / "model.safetensors")[QUERY].abs().max() < 1e-6
    alike = [{"text": "the day", "label": label} for label in "xy" * 10]
    same = fit(tmp_path / "b", "classify", base, alike, **UNTRAINED).folder
    torch.testing.assert_close(load_file(same / "model.safetensors")[QUERY], before)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_sentence_encoder_gets_a_layer_that_gives_cls_its_sentence_vector(tmp_path):
    base = make_model_folder(tmp_path / "base", words=WORDS, num_hidden_layers=1, initializer_range=0.2)
    encoder, rows = save_encoder(tmp_path / "mean", base, "mean"), reviews(20)
    result = fit(tmp_path / "run", "classify", tmp_path / "mean", rows, **UNTRAINED)
    stock, texts = transformers.AutoModel.from_pretrained(result.folder), ["the day", "the day was long long good"]
    batch = transformers.AutoTokenizer.from_pretrained(result.folder)(texts, padding=True, return_tensors="pt")
    first = stock(**batch).last_hidden_state[:, 0]
    assert torch.cosine_similarity(first, encoder.encode(texts, convert_to_tensor=True)).min() > 0.995
    assert fit(tmp_path / "run", "classify", tmp_path / "mean", rows, **UNTRAINED).metrics == result.metrics

    save_encoder(tmp_path / "cls", base, "cls")
    cases = [
        ("regress", "mean", [row | {"label": n} for n, row in enumerate(rows)], {}, 2),
        ("regress", "run/model", [row | {"label": n} for n, row in enumerate(rows)], {}, 2),
        ("classify", "cls", rows, {}, 1),
        ("classify", "mean", rows, {"head.start": "random"}, 1),
        ("classify", "mean", [row | {"text_pair": "the day"} for row in rows], {}, 1),
        ("ner", "mean", sentences(20), {}, 1),
    ]
    for number, (task, model, train, changes, depth) in enumerate(cases):
        folder = fit(tmp_path / str(number), task, tmp_path / model, train, **UNTRAINED, overrides=changes).folder
        assert transformers.AutoConfig.from_pretrained(folder).num_hidden_layers == depth, number


def test_many_rare_labels_are_learnt_with_no_flags(tmp_path, cases):
    rows = [json.loads(line) for line in (cases / "many_labels.jsonl").read_text().splitlines()]
    words = sorted({word for row in rows for word in row["text"].split()})
    base = make_model_folder(tmp_path / "base", words=words, num_hidden_layers=1, initializer_range=0.1)
    untuned = {"task.calibrate": False, "training.eval_every": 0}  # so that thresholds do not hide a model's failure
    assert finetune("classify", model=base, train=rows, output=tmp_path / "m", overrides=untuned).metrics["f1"] > 0.6
