"""A tag for every word, read at its first piece, with no CRF (section 5.3 of the paper)."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby, pairwise
from typing import Any

import numpy as np
from tokenizers import Encoding

from hf_bert_repro.batch import IGNORED, Batch
from hf_bert_repro.corpus.encoder import Pieces
from hf_bert_repro.corpus.sentences import split_sentences
from hf_bert_repro.corpus.tokenizer import CONTINUATION, is_wordpiece
from hf_bert_repro.tasks.calibration import Calibrated
from hf_bert_repro.tasks.encoded import Encoded
from hf_bert_repro.tasks.examples import Prediction, Text
from hf_bert_repro.tasks.head import Outputs, Tensor, rounded, stitch
from hf_bert_repro.tasks.tags.read import Sentence
from hf_bert_repro.tasks.tags.schemes import OUTSIDE, Entity, find_entities, marks_entities, split_tag, to_iob2
from hf_bert_repro.tasks.words import WORD, word_spans


@dataclass
class _Passage:
    """Pieces that the model may see together: a sentence, or a document."""

    ids: list[int] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)
    firsts: list[int] = field(default_factory=list)  # the first piece of each word


class TagHead(Calibrated):
    """Takes sentences that are split into words or, to predict, plain texts."""

    model_class = "BertForTokenClassification"

    def encode(self, examples: Sequence[Sentence | Text], *, training: bool = False, truncate: bool = False) -> Encoded:
        encoded = self.new_rows()
        sentences: list[Sentence] = []
        all_spans: list[list[tuple[int, int]] | None] = []
        for number, example in enumerate(examples):
            if isinstance(example, Text):
                spans = self._words(example.text)
                sentences += _split(example.text, spans, document=-1 - number)
                all_spans.append(spans)
            else:
                sentences.append(example)
                all_spans.append(None)
        firsts, tagged = [], all(sentence.tags is not None for sentence in sentences)
        for number, passage in enumerate(self._passages(sentences)):
            self.add_passage(encoded, number, passage.ids, passage.labels if tagged else None)
            firsts.append(np.array(passage.firsts, dtype=np.int32))
        encoded.notes = [all_spans, firsts]
        return encoded

    def target_count(self, batch: Batch) -> Tensor:
        return (batch["labels"] != IGNORED).sum()

    def decode(self, examples: Sequence[Sentence | Text], encoded: Encoded, outputs: Outputs) -> list[Prediction]:
        all_spans, all_firsts = encoded.notes
        passages = zip(encoded.rows_by_owner(), all_firsts, strict=True)
        logits = np.concatenate([stitch(encoded, rows, outputs["logits"])[firsts] for rows, firsts in passages])
        # Passages hold the examples' words in order, however they group them.
        sources = list(zip(examples, all_spans, strict=True))
        sizes = [len(example.tokens if isinstance(example, Sentence) else spans) for example, spans in sources]
        return list(map(self.prediction, sources, np.split(logits, np.cumsum(sizes)[:-1])))

    def decisions(self, example: Sentence, logits: np.ndarray) -> tuple[np.ndarray, Sequence[int]]:
        tags = to_iob2(example.tags or []) if self._as_entities else example.tags or []
        return logits, [self.label_ids.get(tag, IGNORED) for tag in tags]

    def from_logits(self, source: tuple[Sentence | Text, Any], logits: np.ndarray) -> Prediction:
        """`source` is an example and, for plain text, the places of its words."""
        example, spans = source
        if isinstance(example, Sentence):
            text = " ".join(example.tokens)
            starts = accumulate((len(word) + 1 for word in example.tokens), initial=0)
            spans = [(start, stop - 1) for start, stop in pairwise(starts)]
        else:
            text = example.text
        tags = [self.labels[label] for label in logits.argmax(axis=1).tolist()]
        shares = (1 / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1)).tolist()  # of the likeliest tags
        found = find_entities(tags) if self._as_entities else [Entity(tag, i, i + 1) for i, tag in enumerate(tags)]
        mentions = []
        for kind, first, stop in found:
            start, end = spans[first][0], spans[stop - 1][1]
            share = rounded(sum(shares[first:stop]) / (stop - first))
            mentions.append({"type": kind, "text": text[start:end], "start": start, "end": end, "score": share})
        prediction: Prediction = {"entities" if self._as_entities else "words": mentions}
        return prediction | ({"tags": tags} if isinstance(example, Sentence) else {})

    @property
    def _as_entities(self) -> bool:
        return marks_entities(self.labels)

    def _words(self, text: str) -> list[tuple[int, int]]:
        spans = list(word_spans(text, next(self.tokenise([text], offsets=True))).values())
        if is_wordpiece(self.tokenizer):
            return spans
        # Other kinds have pieces that reach across words, such as "北京是" or "s,", and an entity may end inside one.
        words: list[tuple[int, int]] = []
        whole = self.tokenizer.added_tokens_encoder
        for start, end in spans:
            parts = [word.span() for word in WORD.finditer(text, start, end)]
            words += [(start, end)] if text[start:end] in whole else parts
        return words

    def _passages(self, sentences: Sequence[Sentence]) -> Iterator[_Passage]:
        def passage_of(number: int) -> tuple[bool, int]:
            document = sentences[number].document
            return (True, document) if document is not None and self.settings.task.document_context else (False, number)

        as_entities = self._as_entities
        encodings = self.splitter.words([sentence.tokens for sentence in sentences])
        for _, numbers in groupby(range(len(sentences)), key=passage_of):
            passage = _Passage()
            for number in numbers:
                self._extend(passage, sentences[number], next(encodings), as_entities)
            yield passage

    def _extend(self, passage: _Passage, sentence: Sentence, encoding: Pieces | Encoding, as_entities: bool) -> None:
        pieces: list[list[tuple[int, str]]] = [[] for _ in sentence.tokens]
        for owner, piece, token in zip(encoding.word_ids, encoding.ids, encoding.tokens, strict=True):
            pieces[owner or 0].append((piece, token))
        tags = to_iob2(sentence.tags) if sentence.tags and as_entities else sentence.tags
        for number, word in enumerate(pieces):
            word = word or [(self.unknown, "")]  # a word of invisible characters still needs its tag
            passage.firsts.append(len(passage.ids))
            passage.ids += [piece for piece, _ in word]
            if tags:
                # In plain text, "O'Neil" and "北京" come as several words, each of which is asked for a tag.
                tag = tags[number]
                inner = f"I-{split_tag(tag)[1]}" if as_entities and tag != OUTSIDE else tag
                passage.labels.append(self.label_ids.get(tag, IGNORED))
                for _, token in word[1:]:
                    passage.labels.append(
                        IGNORED if token.startswith(CONTINUATION) else self.label_ids.get(inner, IGNORED)
                    )


def _split(text: str, spans: list[tuple[int, int]], document: int) -> list[Sentence]:
    """Sentences, because a model that was trained on sentences misses entities in longer text. No word is lost."""
    starts = [start for start, _ in spans]
    cuts, position = set(), 0
    for sentence in split_sentences(text):
        if (found := text.find(sentence, position)) >= 0:
            cuts.add(bisect_left(starts, found))
            position = found + len(sentence)
    bounds = sorted({0, *cuts, len(spans)}) if spans else [0, 0]
    return [Sentence([text[a:b] for a, b in spans[low:high]], document=document) for low, high in pairwise(bounds)]
