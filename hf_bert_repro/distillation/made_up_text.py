"""Make up texts like the user's, so that a teacher can show a student more than the user's few texts do."""

import random
from collections.abc import Sequence

import torch
from torch.nn import functional

from hf_bert_repro.inference.stored import StoredModel
from hf_bert_repro.model import BertModel
from hf_bert_repro.tokenization.encoder import Splitter
from hf_bert_repro.tokenization.tokenizer import pieces_by_id

_WITH_NO_TEXT = 20_000  # are made up; each real text stands for two of them
_MOST_TOKENS, _LONGEST_RUN = 300_000, 48
_MOST_SOURCES = 5000
_SPLICED, _DROPPED, _SWAPPED, _NEIGHBOURS = 0.5, 0.12, 0.25, 20
_AT_ONCE = 1024


def wanted_count(unlabelled: int, trained_examples: int) -> int:
    """Return how many texts to make up for a student that has so many, and will see so many in training."""
    return max(0, min(_WITH_NO_TEXT, trained_examples // 3) - 2 * unlabelled)


def make_up(texts: Sequence[str], student: StoredModel, count: int) -> list[str]:
    """Return up to `count` new texts. Each is a run of one text or two, with words dropped or swapped for near ones."""
    if not count:
        return []
    tokenizer, draw = student.tokenizer(), random.Random(0)
    controls = set(tokenizer.all_special_ids)
    encodings = Splitter(tokenizer).texts(texts[:_MOST_SOURCES])
    rows = [row for encoding in encodings if (row := [id for id in encoding.ids if id not in controls])]
    near = _nearest_words(student, sorted({id for row in rows for id in row}))

    def run() -> list[int]:
        row = draw.choice(rows)
        start = draw.randrange(max(1, len(row) - _LONGEST_RUN + 1))
        return row[start : start + _LONGEST_RUN]

    made, tokens = list[list[int]](), 0
    while rows and len(made) < count and tokens < _MOST_TOKENS:
        row = run()
        if draw.random() < _SPLICED:
            other = run()
            row = row[: draw.randint(1, len(row))] + other[draw.randrange(len(other)) :]
        kept = [id for id in row if draw.random() >= _DROPPED] or row
        made.append([draw.choice(near[id]) if draw.random() < _SWAPPED else id for id in kept])
        tokens += len(kept) + 2
    spelt = (text.removeprefix("##").strip() for text in tokenizer.batch_decode(made)) if made else ()
    return list(filter(None, dict.fromkeys(spelt)))


@torch.no_grad()
def _nearest_words(student: StoredModel, used: list[int]) -> dict[int, list[int]]:
    """Return, for each used piece, the words whose embeddings are nearest to its own."""
    pieces = pieces_by_id(student.tokenizer().get_vocab())
    words = torch.tensor([id for id, piece in enumerate(pieces) if piece.removeprefix("▁").isalpha()] or used)
    table = student.network(BertModel).get_input_embeddings().weight
    table = functional.normalize(table - table.mean(0), dim=1)
    count, candidates = min(_NEIGHBOURS, len(words)), table[words].T
    parts = (words[(table[ids] @ candidates).topk(count).indices] for ids in torch.tensor(used).long().split(_AT_ONCE))
    return dict(zip(used, (sorted(own) for part in parts for own in part.tolist()), strict=True))
