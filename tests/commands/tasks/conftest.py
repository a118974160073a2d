import functools

import pytest

import hf_bert_repro
from tests.support import tasks


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    from tests.support.models import make_model_folder

    sizes = {"num_hidden_layers": 1, "max_position_embeddings": 64, "initializer_range": 0.1}
    dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    return make_model_folder(tmp_path_factory.mktemp("base"), words=tasks.WORDS, **sizes, **dropout)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, base):
    """The run of a toy task, made on first use. Its data lies beside its folder."""
    makers = {
        "classify": tasks.reviews,
        "squad": tasks.questions,
        "squad_v2": functools.partial(tasks.questions, unanswerable=True),
        "ner": tasks.sentences,
        "swag": tasks.choices,
        "regress": lambda count, seed: [
            {"text": text, "price": {"good": 90_000, "bad": 50_000}[cue]}
            for text, cue in tasks.phrases(count, "good", "bad", seed=seed)
        ],
    }

    @functools.cache
    def train(task):
        return tasks.fit(tmp_path_factory.mktemp(task), task, base, makers[task](160, 0), makers[task](30, 1))

    return train


@pytest.fixture
def in_torch(monkeypatch):
    """`predict`, but with the checkpoint in torch, where a small one would otherwise run as a graph."""

    def run(*arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr("hf_bert_repro.inference.compiled._LARGEST_FILE", 0)
            return hf_bert_repro.predict(*arguments, **options)

    return run
