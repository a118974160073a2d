"""Take a small model's vocabulary from a large one's. Embeddings are most of its weights, so it keeps few pieces."""

from collections import Counter
from collections.abc import Sequence

from tokenizers.decoders import ByteLevel
from tokenizers.pre_tokenizers import BertPreTokenizer

from hf_bert_repro.errors import UserError
from hf_bert_repro.locate import StrPath
from hf_bert_repro.tokenization.chinese import HAN
from hf_bert_repro.tokenization.encoder import Splitter, text_encoder
from hf_bert_repro.tokenization.tokenizer import (
    CONTINUATION,
    CONTROL_ROLES,
    SPECIAL_TOKENS,
    WordPieces,
    is_byte_level,
    is_wordpiece,
    load_tokenizer,
    pieces_by_id,
)
from hf_bert_repro.tokenization.unigram_cut import is_unigram, script_of
from hf_bert_repro.tokenization.word_counts import WordCounts

_WORD_START = "▁"  # SentencePiece marks the pieces that start a word, and WordPiece those that do not
_FULL_WIDTH = {place + chr(code) for place in ("", CONTINUATION) for code in range(0xFF01, 0xFF5F)}


def word_piece_ids(tokenizer: WordPieces) -> dict[str, int]:
    """Map a tokenizer's pieces, spelt as WordPiece does and with BERT's special tokens, to their ids in it."""
    roles = [getattr(tokenizer, f"{role}_id") for role in CONTROL_ROLES]
    ids = {token: tokenizer.unk_token_id if id is None else id for token, id in zip(SPECIAL_TOKENS, roles, strict=True)}
    special = set(tokenizer.all_special_ids)
    pieces = {piece: id for id, piece in enumerate(pieces_by_id(tokenizer.get_vocab())) if id not in special}
    if is_byte_level(tokenizer):
        pieces = _decoded(pieces)
    elif not is_wordpiece(tokenizer):
        # BERT's tokenizer makes a word of each punctuation mark and Chinese character, with or without a space.
        alone = {piece: id for piece, id in pieces.items() if len(piece) == 1 and piece != _WORD_START}
        spelt = {piece[1:] if piece[:1] == _WORD_START else CONTINUATION + piece: id for piece, id in pieces.items()}
        pieces = spelt | {piece: id for piece, id in alone.items() if piece not in spelt or not piece.isalnum()}
    return ids | {piece: id for piece, id in pieces.items() if piece and not piece.startswith("[unused")}


def load_as_plain_bert(name: StrPath) -> WordPieces:
    """Return a BERT tokenizer over a model's pieces, which treats case and accents as the model's own does."""
    if not (tokenizer := load_tokenizer(name)).is_fast:
        raise UserError(f"The tokenizer of {name} is written in Python, so it cannot lend its pieces. Choose another.")
    borrowed = _bert_tokenizer_like(tokenizer, list(word_piece_ids(tokenizer)))
    borrowed.lender = tokenizer  # for `prune_vocabulary`
    return borrowed


def prune_vocabulary(tokenizer: WordPieces, counts: WordCounts, size: int) -> WordPieces:
    """Keep what spells the corpus and plain ASCII, then its commonest pieces, then the earliest, up to `size`."""
    lender, alphabet, is_multilingual = getattr(tokenizer, "lender", None), counts.alphabet, False
    if lender is not None and not is_wordpiece(lender):
        # The lender reads characters that it has no piece for: as bytes, or folded into others, as full-width ones are.
        if is_multilingual := is_unigram(lender):
            alphabet = alphabet | _FULL_WIDTH
        known, splitter = tokenizer.get_vocab(), Splitter(lender)
        missing = sorted(alphabet - known.keys())
        spelt = zip(missing, splitter.texts([piece[-1] for piece in missing]), strict=True)
        readable = [piece for piece, encoding in spelt if encoding.ids and lender.unk_token_id not in encoding.ids]
        tokenizer = _bert_tokenizer_like(tokenizer, [*pieces_by_id(known), *readable])
    pieces, words = pieces_by_id(tokenizer.get_vocab()), counts.commonest()
    encodings = text_encoder(tokenizer).encode_batch_fast([word for word, _ in words], add_special_tokens=False)
    uses: Counter[int] = Counter()
    for (_, count), encoding in zip(words, encodings, strict=True):
        for id in encoding.ids:
            uses[id] += count

    def is_needed(piece: str) -> bool:
        letter = piece.removeprefix(CONTINUATION)
        return piece in SPECIAL_TOKENS or piece in alphabet or (len(letter) == 1 and letter.isascii())

    needed = {id for id, piece in enumerate(pieces) if is_needed(piece)}
    # A multilingual lender's earliest pieces are of every script, so the letters of the corpus's own go before them.
    scripts = {script_of(piece) for piece in counts.alphabet} if is_multilingual else set()
    letters = {id for id, piece in enumerate(pieces) if scripts and len(piece) == 1 and script_of(piece) in scripts}
    others = sorted(set(range(len(pieces))) - needed, key=lambda id: (-uses[id], id not in letters, id))
    return _bert_tokenizer_like(
        tokenizer, [pieces[id] for id in sorted({*needed, *others[: max(0, size - len(needed))]})]
    )


def _decoded(pieces: dict[str, int]) -> dict[str, int]:
    """Respell those byte-level pieces that are whole characters and that lie within one of BERT's words."""
    decoder, splitter = ByteLevel(), BertPreTokenizer()
    spelt: dict[str, int] = {}
    for piece, id in pieces.items():
        text = decoder.decode([piece])
        word = text.removeprefix(" ")
        if "\ufffd" in word or not word.isprintable() or " " in word:
            continue
        if not HAN.search(word) and len(splitter.pre_tokenize_str(f"a{word}")) == 1:
            spelt[CONTINUATION + word if word == text else word] = id
        if len(word) == 1:
            spelt.setdefault(word, id)
    return spelt


def _bert_tokenizer_like(tokenizer: WordPieces, pieces: Sequence[str]) -> WordPieces:
    from transformers import BertTokenizer

    normaliser = tokenizer.backend_tokenizer.normalizer
    case, accent = (normaliser.normalize_str(text).strip(f" {_WORD_START}") if normaliser else text for text in "Aé")
    vocabulary = {piece: id for id, piece in enumerate(pieces)}
    borrowed = BertTokenizer(vocab=vocabulary, do_lower_case=case == "a", strip_accents=accent == "e")
    # Fine-tuning adds emoji as such tokens, so that they do not swallow the words that they touch.
    verbatim = [token for token in tokenizer.added_tokens_decoder.values() if not (token.special or token.normalized)]
    borrowed.add_tokens([token for token in verbatim if token.content in vocabulary])
    return borrowed
