"""Tag every word at its first piece, with no CRF (section 5.3 of the paper)."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise
from typing import Any, Self

import numpy as np
from tokenizers import Encoding

from hf_bert_repro.batch import IGNORED, Batch
from hf_bert_repro.console import notice
from hf_bert_repro.recipe.finetune import CONFIG_KEY, HeadSettings
from hf_bert_repro.tasks.data.splits import Split
from hf_bert_repro.tasks.encoding.calibration import Calibrated
from hf_bert_repro.tasks.encoding.decoder import Outputs, rounded, stitch
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.encoding.head import Network, Sample, SavedConfig, Tensor
from hf_bert_repro.tasks.encoding.vocabulary import Vocabulary
from hf_bert_repro.tasks.examples import Example, Prediction, Text
from hf_bert_repro.tasks.tags.confidence import entity_score, fit_calibration, least_sure
from hf_bert_repro.tasks.tags.passages import passage_bounds, row_words
from hf_bert_repro.tasks.tags.schemes import OUTSIDE, UNKNOWN, Entity, continued, find_entities, marks_entities, to_iob2
from hf_bert_repro.tasks.tags.sentence import Sentence
from hf_bert_repro.tasks.words import WORD, exact_span, word_spans
from hf_bert_repro.tokenization.encoder import Pieces
from hf_bert_repro.tokenization.tokenizer import CONTINUATION, is_byte_level, is_wordpiece

_BY_PIECE = "tags_by_piece"  # in config.json
_MANY_CUTS = 0.05  # below this share of the entities, cuts are slips of the mouse
_Words = list[list[tuple[int, str]]]  # the id and the spelling of each piece of each word


@dataclass
class _Passage:
    """The pieces that the model may see together: a sentence, or a document."""

    ids: list[int] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)
    firsts: list[int] = field(default_factory=list)  # the first piece of each word


@dataclass(frozen=True, kw_only=True)
class TagHead(Calibrated):
    """A head that tags sentences that are split into words. For prediction, it also takes plain texts."""

    model_class = "BertForTokenClassification"
    withholds = True

    by_piece: bool = False  # whether every piece has a tag, so that an entity can be part of a word, as in Korean

    @classmethod
    def of_saved(cls, name: str, config: SavedConfig, vocabulary: Vocabulary, settings: HeadSettings) -> Self:
        head = super().of_saved(name, config, vocabulary, settings)
        return replace(head, by_piece=bool(getattr(config, _BY_PIECE, False)))

    def fitted_to_labels(self, train: Split) -> Self:
        entities = sum(tag.startswith("B-") for tags in train.golds for tag in tags)
        if by_piece := train.found.oddities["spans_inside_words"] > _MANY_CUTS * entities:
            notice("Many spans are parts of words, so the model will tag each piece of a word.")
        return replace(self, by_piece=by_piece)

    def fitted_to_texts(self, train: Split) -> Self:
        return self.with_settings(row_words=row_words(train.examples), bert_words=train.examples[0].source is not None)

    def model_config(self) -> dict[str, Any]:
        """Add how texts are cut, so that a model that Trainer saves also predicts as it was scored."""
        own = {CONFIG_KEY: self.settings.model_dump(mode="json")} if any(self.settings.row_words) else {}
        return super().model_config() | own

    def fold_into(self, model: Network) -> None:
        super().fold_into(model)
        if self.by_piece or hasattr(model.config, _BY_PIECE):
            setattr(model.config, _BY_PIECE, self.by_piece)

    def encode(self, examples: Sequence[Sentence | Text], *, training: bool = False, truncate: bool = False) -> Encoded:
        encoded = self._new_rows()
        sentences: list[Sentence] = []
        all_spans: list[Sequence[tuple[int, int]] | None] = []
        for example in examples:
            sentence = self._with_words(example.text) if isinstance(example, Text) else example
            all_spans.append(sentence.places if isinstance(example, Text) else None)
            sentences += [sentence] if training else self._as_predicted(sentence)
        firsts, tagged = [], all(sentence.tags is not None for sentence in sentences)
        for number, passage in enumerate(self._passages(sentences)):
            self._add_passage(encoded, number, passage.ids, passage.labels if tagged else None)
            firsts.append(np.array(passage.firsts, dtype=np.int32))
        encoded.notes = [all_spans, firsts]
        return encoded

    def initialise(self, model: Network, sample: Sample, kept: Sequence[int]) -> None:
        from hf_bert_repro.tasks.encoding.probes import start_tagger

        start_tagger(model, sample, kept)

    def _needed_texts(self, example: Example) -> Sequence[str]:
        return [example.laid_out()[0] if isinstance(example, Sentence) else example.prose]

    def emptied(self, prediction: Prediction) -> Prediction:
        """Return no mentions. Words that came apart still need a tag each."""
        tags = {"tags": [OUTSIDE] * len(prediction["tags"])} if "tags" in prediction else {}
        return super().emptied(prediction) | tags

    def target_count(self, batch: Batch) -> Tensor:
        return (batch["labels"] != IGNORED).sum()

    def logits(self, examples: Sequence[Sentence | Text], encoded: Encoded, outputs: Outputs) -> list[np.ndarray]:
        """Return each example's [words, labels]. Passages hold the words in order, however they group them."""
        sources = zip(examples, encoded.notes[0], strict=True)
        sizes = [len(example.tokens if isinstance(example, Sentence) else spans) for example, spans in sources]
        return np.split(word_logits(encoded, outputs), np.cumsum(sizes)[:-1])

    def decode(self, examples: Sequence[Sentence | Text], encoded: Encoded, outputs: Outputs) -> list[Prediction]:
        sources = zip(examples, encoded.notes[0], strict=True)
        return list(map(self.prediction, sources, self.logits(examples, encoded, outputs)))

    def decisions(self, example: Sentence, logits: np.ndarray) -> tuple[np.ndarray, Sequence[int]]:
        tags = to_iob2(example.tags or []) if self._as_entities else example.tags or []
        return logits, [self.label_id(tag) for tag in tags]

    def from_logits(self, source: tuple[Sentence | Text, Any], logits: np.ndarray) -> Prediction:
        """Return the mentions. `source` is an example and, for plain text, the places of its words."""
        example, spans = source
        text, spans = example.laid_out() if isinstance(example, Sentence) else (example.text, spans)
        tags = self._tags(example, logits)
        shares, calibration = _top_shares(logits), self.settings.entity_calibration
        found = find_entities(tags) if self._as_entities else [Entity(tag, i, i + 1) for i, tag in enumerate(tags)]
        mentions = []
        for entity in found:
            kind, first, stop = entity
            start, end = spans[first][0], spans[stop - 1][1]
            if calibration:
                share = rounded(entity_score(least_sure(shares, entity), calibration))
            else:
                share = rounded(sum(shares[first:stop]) / (stop - first))
            mentions.append({"type": kind, "text": text[start:end], "start": start, "end": end, "score": share})
        prediction: Prediction = {"entities" if self._as_entities else "words": mentions}
        return prediction | ({"tags": tags} if isinstance(example, Sentence) else {})

    def _with_decision_rule(self, split: Split, logits: list[np.ndarray]) -> Self:
        """Calibrate the entities' scores. A temperature suits words, most of which are easy and in no entity."""
        if not self._as_entities:
            return self
        log_odds, is_right = [], []
        for sentence, own in zip(split.examples, logits, strict=True):
            gold, shares = set(find_entities(sentence.tags)), _top_shares(own)
            for entity in find_entities(self._tags(sentence, own)):
                if UNKNOWN not in sentence.tags[entity[1] : entity[2]]:
                    log_odds.append(least_sure(shares, entity))
                    is_right.append(entity in gold)
        return self.with_settings(entity_calibration=fit_calibration(log_odds, is_right))

    def _tags(self, example: Sentence | Text, logits: np.ndarray) -> list[str]:
        tags = [self.labels[label] for label in logits.argmax(axis=1).tolist()]
        for number in self._inner_words(example) if isinstance(example, Sentence) else ():
            tags[number] = continued(tags[number - 1])
        return tags

    @property
    def _as_entities(self) -> bool:
        return marks_entities(self.labels)

    def _inner_words(self, sentence: Sentence) -> list[int]:
        """Return the words of a labelled text that `predict` would read as part of the word before."""
        return sentence.inner_words() if self.settings.bert_words and not self.by_piece else []

    def _with_words(self, text: str) -> Sentence:
        places = self._words(text)
        return Sentence([text[start:end] for start, end in places], source=text, places=places)

    def _as_predicted(self, sentence: Sentence) -> list[Sentence]:
        """Return the passages in which a text is read, whether it is predicted or scored.

        Words that came split are one passage. In a text, a word that a labelled span cuts is whole again, since
        nothing would cut it in `predict`. Its further parts are left empty.
        """
        if sentence.source is None:
            return [sentence]
        whole = replace(sentence, document=None)
        if self.by_piece:
            return [whole]
        tokens = list(sentence.tokens)
        for number in reversed(self._inner_words(sentence)):
            tokens[number - 1], tokens[number] = tokens[number - 1] + tokens[number], ""
        bounds = [0, len(tokens)]
        if not self.settings.task.document_context:
            bounds = passage_bounds(sentence.source, sentence.places, self.settings.row_words)
        tags, places = sentence.tags, sentence.places
        return [
            replace(whole, tokens=tokens[low:high], tags=tags and tags[low:high], places=places[low:high])
            for low, high in pairwise(bounds)
        ]

    def _words(self, text: str) -> list[tuple[int, int]]:
        if self.settings.bert_words and not self.by_piece:
            return [word.span() for word in WORD.finditer(text)]
        encoding = next(self._tokenise([text], offsets=True))
        if self.by_piece:
            ends = dict(exact_span(text, *place) for place in encoding.offsets)  # bytes of one letter share a place
            return [(start, end) for start, end in ends.items() if start < end]
        spans = list(word_spans(text, encoding).values())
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
        pieces = map(self._in_place, sentences) if self.by_piece else self._word_by_word(sentences)
        for _, numbers in groupby(range(len(sentences)), key=passage_of):
            passage = _Passage()
            for number in numbers:
                self._extend(passage, sentences[number], next(pieces), as_entities)
            yield passage

    def _word_by_word(self, sentences: Sequence[Sentence]) -> Iterator[_Words]:
        spaced = is_byte_level(self.tokenizer)
        encodings = self.vocabulary.splitter.words([_spaced(each) if spaced else each.tokens for each in sentences])
        return (_by_word(each, found, found.word_ids) for each, found in zip(sentences, encodings, strict=True))

    def _in_place(self, sentence: Sentence) -> _Words:
        """Return the pieces of the whole text, as prediction has them, wherever its words were cut."""
        text, places = sentence.laid_out()
        encoding, starts = next(self._tokenise([text], offsets=True)), [start for start, _ in places]
        owners = [max(bisect_right(starts, exact_span(text, *place)[0]) - 1, 0) for place in encoding.offsets]
        return _by_word(sentence, encoding, owners) if places else []

    def _extend(self, passage: _Passage, sentence: Sentence, pieces: _Words, as_entities: bool) -> None:
        tags = to_iob2(sentence.tags) if sentence.tags and as_entities else sentence.tags
        for number, word in enumerate(pieces):
            if number and not word and (self.by_piece or (sentence.source and not sentence.tokens[number])):
                # It lies inside the last piece or word, and shares its tag.
                passage.firsts.append(len(passage.ids) - 1)
                continue
            word = word or [(self.vocabulary.unknown, "")]  # a word of invisible characters still needs its tag
            passage.firsts.append(len(passage.ids))
            passage.ids += [piece for piece, _ in word]
            if tags:
                # In plain text, "O'Neil" and "北京" come as several words, each of which is asked for a tag.
                tag = tags[number]
                inner = continued(tag) if as_entities else tag
                passage.labels.append(self.label_id(tag))
                for _, token in word[1:]:
                    unasked = token.startswith(CONTINUATION) and not self.by_piece
                    passage.labels.append(IGNORED if unasked else self.label_id(inner))


def _top_shares(logits: np.ndarray) -> list[float]:
    """Return the probability of each word's likeliest tag."""
    return (1 / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1)).tolist()


def _spaced(sentence: Sentence) -> list[str]:
    """Return the words, each with a space before it if it has one in the text."""
    text, places = sentence.laid_out()
    words = zip(sentence.tokens, places, strict=True)
    return [f" {word}" if word and text[start - 1 : start].isspace() else word for word, (start, _) in words]


def _by_word(sentence: Sentence, encoding: Pieces | Encoding, owners: Sequence[int | None]) -> _Words:
    words: _Words = [[] for _ in sentence.tokens]
    for owner, piece, token in zip(owners, encoding.ids, encoding.tokens, strict=True):
        words[owner or 0].append((piece, token))
    return words


def word_logits(encoded: Encoded, outputs: Outputs) -> np.ndarray:
    """Return the [words, labels] logits, over all the passages in order."""
    passages = zip(encoded.rows_by_owner(), encoded.notes[1], strict=True)
    return np.concatenate([stitch(encoded, rows, outputs["logits"])[firsts] for rows, firsts in passages])
