"""A tiny random sentence encoder, and a generated collection in BEIR's layout whose documents have topics."""

import json
import random
import string

import pytest

from hf_bert_repro.model import BertModel
from tests.support.models import make_model_folder

TOPICS, WORDS_A_TOPIC, DOCUMENTS = 12, 10, 120
WORDS = [f"{a}o{b}a{b}" for a in "bdfgklmnprtv" for b in "bdfgklmnpr"]


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture(scope="session")
def make_encoder():
    def make(folder, pooling="mean_tokens", prompts=None):
        sizes = {"hidden_size": 32, "num_attention_heads": 2, "max_position_embeddings": 96, "initializer_range": 0.1}
        make_model_folder(folder, BertModel, [*WORDS, *string.punctuation], **sizes)
        modules = [("", "Transformer"), ("1_Pooling", "Pooling")]
        modes = ("cls_token", "mean_tokens")
        files = {
            "modules.json": [
                {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{kind}"}
                for n, (path, kind) in enumerate(modules)
            ],
            "1_Pooling/config.json": {"word_embedding_dimension": 32}
            | {f"pooling_mode_{mode}": mode == pooling for mode in modes},
            "sentence_bert_config.json": {"max_seq_length": 96},
            "config_sentence_transformers.json": {"prompts": prompts or {}},
        }
        (folder / "1_Pooling").mkdir()
        for name, settings in files.items():
            (folder / name).write_text(json.dumps(settings))
        return folder

    return make


@pytest.fixture(scope="session")
def sentence_encoder(make_encoder, tmp_path_factory):
    return make_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def beir(tmp_path_factory):
    """Each document has half of its topic's words, among others. Queries and documents are both numbered from 0."""
    folder, rng = tmp_path_factory.mktemp("beir"), random.Random(0)

    def topic(number):
        return WORDS[number % TOPICS * WORDS_A_TOPIC :][:WORDS_A_TOPIC]

    def document(number):
        own = rng.sample(topic(number), 5)
        sentences = (" ".join([*rng.choices(own, k=4), *rng.choices(WORDS, k=3)]) for _ in range(rng.choice([6, 16])))
        return " ".join(f"{sentence.capitalize()}." for sentence in sentences)

    write_lines(folder / "corpus.jsonl", [{"_id": str(n), "title": "", "text": document(n)} for n in range(DOCUMENTS)])
    write_lines(
        folder / "queries.jsonl", [{"_id": str(n), "text": " ".join(rng.sample(topic(n), 4))} for n in range(108)]
    )
    (folder / "qrels").mkdir()
    for split, queries in {"test": range(24), "dev": range(24, 48), "train": range(48, 108)}.items():
        judged = [f"{q}\t{d}\t{1 + d // TOPICS % 3}\n" for q in queries for d in range(q % TOPICS, DOCUMENTS, TOPICS)]
        (folder / f"qrels/{split}.tsv").write_text("".join(["query-id\tcorpus-id\tscore\n", *judged]))
    return folder
