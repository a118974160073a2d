"""Choose and corrupt the positions that the masked language model predicts (section 3.1 and appendix A.1)."""

import re

import numpy as np
from numpy.typing import NDArray

from hf_bert_repro.batch import IGNORED, Flags, Indices
from hf_bert_repro.console import warn
from hf_bert_repro.corpus.draws import KeyedRandom
from hf_bert_repro.recipe.corpus import ObjectiveSettings
from hf_bert_repro.tokenization.chinese import HAN, INSTALL_SEGMENTER, segmenter
from hf_bert_repro.tokenization.tokenizer import CONTINUATION, WordPieces, pieces_by_id

_UNUSED = re.compile(r"\[unused\d+\]")
_NOT_CHINESE = ord(",")  # the segmenter makes each comma a word, so nothing joins across one


class Masker:
    """A masker for rows of token ids. Special tokens, [UNK] among them, are never targets or random replacements."""

    def __init__(self, tokenizer: WordPieces, settings: ObjectiveSettings) -> None:
        pieces = pieces_by_id(tokenizer.get_vocab())
        self._settings = settings
        self._mask_id = tokenizer.mask_token_id
        self.is_text = np.array([bool(piece) and not _UNUSED.fullmatch(piece) for piece in pieces])
        self.is_text[tokenizer.all_special_ids] = False
        self._replacements = np.flatnonzero(self.is_text)
        self._continues = np.array([piece.startswith(CONTINUATION) for piece in pieces])
        self._characters = np.array([ord(piece) if HAN.fullmatch(piece) else _NOT_CHINESE for piece in pieces], "<u4")
        self._warned = False

    def target_count(self, lengths: Indices | int) -> Indices:
        """Return the paper's fixed number of targets for rows of these lengths, [CLS] and [SEP] included."""
        return np.maximum(np.rint(self._settings.mask_rate * lengths), 1).astype(np.int64)

    def __call__(self, ids: Indices, lengths: Indices, draws: KeyedRandom) -> tuple[Indices, Indices]:
        """Return the inputs and the labels for padded rows `ids` [B, L]."""
        candidates = self.is_text[ids]
        counts = np.minimum(self.target_count(lengths), candidates.sum(axis=1))
        ranks = draws.uniform("targets", ids.shape[1])
        if self._settings.whole_word:
            targets = _whole_words(candidates, self._word_starts(ids, candidates), ranks, counts)
        else:
            order = np.where(candidates, ranks, 1).argsort(axis=1)
            targets = _unsort(np.arange(ids.shape[1]) < counts[:, None], order)

        action = draws.uniform("action", ids.shape[1])
        random_ids = self._replacements[draws.below("replacement", len(self._replacements), ids.shape[1])]
        hidden = action < self._settings.mask_token_rate
        changed = action < self._settings.mask_token_rate + self._settings.random_token_rate
        inputs = np.where(targets & changed, np.where(hidden, self._mask_id, random_ids), ids)
        return inputs, np.where(targets, ids, IGNORED)

    def _word_starts(self, ids: Indices, candidates: Flags) -> Flags:
        starts = ~self._continues[ids]
        characters = self._characters[ids]
        if (chinese := (characters != _NOT_CHINESE).any(axis=1)).any():
            starts[chinese] &= self._chinese_word_starts(characters[chinese])
        starts[:, 1:] |= ~candidates[:, :-1]  # a segment may begin inside a word
        return starts

    def _chinese_word_starts(self, characters: NDArray[np.uint32]) -> Flags:
        if (cut := segmenter()) is None:
            if not self._warned:
                warn(f"Whole-word masking takes each Chinese character for a word. {INSTALL_SEGMENTER}")
                self._warned = True
            return np.ones(characters.shape, bool)
        sizes = np.array([len(word) for word in cut(characters.tobytes().decode("utf-32-le"))])
        starts = np.zeros(characters.size, bool)
        starts[sizes.cumsum() - sizes] = True
        return starts.reshape(characters.shape) | (characters == _NOT_CHINESE)


def _whole_words(candidates: Flags, starts: Flags, ranks: NDArray[np.float64], counts: Indices) -> Flags:
    """Take words in random order, passing over those that no longer fit, until each row has its count."""
    rows, width = candidates.shape
    steps = np.arange(width)
    first = np.maximum.accumulate(np.where(starts, steps, 0), axis=1)  # [B, L]: where each token's word starts
    words = first + np.arange(rows)[:, None] * width
    sizes = np.bincount(words[candidates], minlength=rows * width).reshape(rows, width)  # 0 except at word starts
    order = np.where(sizes > 0, ranks, 1).argsort(axis=1)
    sizes = np.take_along_axis(sizes, order, axis=1)
    taken, room = np.zeros(sizes.shape, bool), counts[:, None]
    while (fits := ~taken & (sizes > 0) & (sizes <= room)).any():
        taken |= fits & ((sizes * fits).cumsum(axis=1) <= room)
        room = counts[:, None] - (sizes * taken).sum(axis=1, keepdims=True)
    # If every word is longer than the count, part of one is better than a row with no target.
    taken[:, 0] |= ~taken.any(axis=1)
    targets = np.take_along_axis(_unsort(taken, order), first, axis=1) & candidates
    return targets & (targets.cumsum(axis=1) <= counts[:, None])


def _unsort(flags: Flags, order: Indices) -> Flags:
    result = np.empty_like(flags)
    np.put_along_axis(result, order, flags, axis=1)
    return result
