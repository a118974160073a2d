"""Corpora whose every token can be traced back, and stores written straight from the documented format."""

import random
import string

import numpy as np

from hf_bert_repro.corpus.store import MANIFEST, CorpusStore, Manifest
from hf_bert_repro.pretraining.prepared_corpus import ensure_store
from hf_bert_repro.recipe.corpus import CorpusSettings
from hf_bert_repro.tokenization.tokenizer import SPECIAL_TOKENS, build_tokenizer


def prose(documents=40, seed=0):
    """Made-up words with Zipf's frequencies: documents, each a list of sentences."""
    rng = random.Random(seed)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 8))) for _ in range(400)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]

    def sentence():
        return " ".join(rng.choices(words, weights, k=rng.randint(4, 14))).capitalize() + "."

    return [[sentence() for _ in range(rng.randint(3, 12))] for _ in range(documents)]


def write_corpus(path, documents):
    """A sentence a line, and a blank line between documents."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n\n".join("\n".join(document) for document in documents) + "\n", encoding="utf-8")
    return path


def save_tokenizer(folder, pieces, cased=False):
    build_tokenizer([*SPECIAL_TOKENS, *pieces], cased=cased).save_pretrained(folder)
    return str(folder)


def make_store(folder, documents, pieces=None, **settings):
    """Prepare `documents`, with a vocabulary of `pieces` or else a trained one."""
    if pieces is not None:
        settings["tokenizer"] = save_tokenizer(folder / "tokenizer", pieces)
    settings = CorpusSettings(**{"layout": "sentence-lines", **settings})
    return ensure_store([write_corpus(folder / "text.txt", documents)], settings, folder / "store")


def stored_documents(store):
    """Every document's ids, the training part first."""
    return [part.tolist() for part in np.split(store.tokens, store.documents[1:-1])]


class Traced:
    """A prepared corpus in which no word occurs twice, so an id tells the document, sentence and place it came from."""

    def __init__(self, folder, shapes, prefix=lambda document: "w", **settings):
        """`shapes[d]` lists the lengths of document d's sentences."""
        words, documents = [], []
        self.document, self.starts_sentence = [-1] * len(SPECIAL_TOKENS), [False] * len(SPECIAL_TOKENS)
        for number, lengths in enumerate(shapes):
            documents.append([])
            for length in lengths:
                sentence = [f"{prefix(number)}{len(words) + i}" for i in range(length)]
                words += sentence
                documents[-1].append(" ".join(sentence))
                self.document += [number] * length
                self.starts_sentence += [True] + [False] * (length - 1)
        self.document, self.starts_sentence = np.array([*self.document, -1]), np.array([*self.starts_sentence, True])
        self.store = make_store(folder, documents, words, **settings)


def whole_epoch(examples, epoch=0):
    rows = np.arange(len(examples))
    batch = examples.batch(rows, np.full_like(rows, epoch), fixed_shape=True)
    return {name: np.asarray(value) for name, value in batch.items()}


def original_ids(batch):
    return np.where(batch["labels"] == -100, batch["input_ids"], batch["labels"])


def text_of_rows(batch):
    """(A, B) of each row, as the ids before masking."""
    for ids, types, real in zip(original_ids(batch), batch["token_type_ids"], batch["attention_mask"], strict=True):
        yield ids[(types == 0) & (real == 1)][1:-1], ids[types == 1][:-1]


def write_store(folder, offsets, held_out_from, tokens, marks, vocab_size):
    """Write a store without `prepare`. `tokens` and `marks` are the ends of their arrays; holes come before them."""
    folder.mkdir(exist_ok=True)
    size, split = int(offsets[-1]), int(offsets[held_out_from])
    for name, values, dtype in (("tokens.bin", tokens, "<u2"), ("marks.bin", [*marks, 3], "u1")):
        with (folder / name).open("wb") as file:
            file.seek((size - len(tokens)) * np.dtype(dtype).itemsize)
            file.write(np.array(values, dtype).tobytes())
    np.asarray(offsets, "<i8").tofile(folder / "documents.bin")
    np.ones(vocab_size, "<i8").tofile(folder / "counts.bin")
    groups = [
        {"held_out": False, "script": "Latin", "documents": held_out_from, "tokens": split},
        {"held_out": True, "script": "Latin", "documents": len(offsets) - 1 - held_out_from, "tokens": size - split},
    ]
    manifest = Manifest(
        **dict.fromkeys(("sentences", "skipped_documents", "unknown_tokens", "longest_document"), 0),
        **{key: {} for key in ("plan", "layouts", "added_words")},
        fingerprint="made by a test",
        vocab_size=vocab_size,
        groups=groups,
        names=[],
        hub_ids=[],
        documents=len(offsets) - 1,
        whole_documents_held_out=True,
    )
    (folder / MANIFEST).write_text(manifest.model_dump_json())
    return CorpusStore(folder)
