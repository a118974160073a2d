"""Toy models of each kind, and their servers."""

import functools
import re
from contextlib import ExitStack

import pytest

from hf_bert_repro import model as bert
from tests.support.models import make_model_folder, save_encoder
from tests.support.serving import running
from tests.support.tasks import WORDS

_HEADS = {
    "classes": (bert.BertForSequenceClassification, ["up", "down", "odd"], None),
    "several": (bert.BertForSequenceClassification, ["red", "blue", "long"], "multi_label_classification"),
    "numbers": (bert.BertForSequenceClassification, ["value"], "regression"),
    "tags": (bert.BertForTokenClassification, ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"], None),
    "answers": (bert.BertForQuestionAnswering, ["start", "end"], None),
    "choices": (bert.BertForMultipleChoice, ["score"], None),
    "plain": (bert.BertModel, ["a", "b"], None),
}


@pytest.fixture(scope="package", autouse=True)
def no_keys_or_proxies():
    """Keep the clients on loopback, and the developer's own keys out of the requests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("BERT_REPRO_API_KEY", raising=False)
        patch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.fixture(scope="package")
def models(tmp_path_factory):
    """A toy model with random weights for each kind of head, and a sentence encoder, made on first use."""

    @functools.cache
    def make(name):
        folder = tmp_path_factory.mktemp("served") / name
        if name == "sentences":
            save_encoder(folder, make("plain"), "mean")
            settings = folder / "config_sentence_transformers.json"
            prompts = '"prompts": {"query": "who ", "document": "the "}'
            settings.write_text(re.sub(r'"prompts": \{[^}]*\}', prompts, settings.read_text()))
            return folder
        cls, labels, problem = _HEADS[name]
        config = {"id2label": dict(enumerate(labels)), "problem_type": problem, "initializer_range": 0.3}
        return make_model_folder(folder, cls, words=WORDS, num_hidden_layers=1, max_position_embeddings=64, **config)

    return make


@pytest.fixture(scope="package")
def urls(models):
    """The URL of each toy model's server, started on first use with no flags."""
    with ExitStack() as stack:
        yield functools.cache(lambda name: stack.enter_context(running(models(name))))


@pytest.fixture
def start(models):
    """Start a server with options, for one test."""
    with ExitStack() as stack:
        yield lambda name, **options: stack.enter_context(running(models(name), **options))
