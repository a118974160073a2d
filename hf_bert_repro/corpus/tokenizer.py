"""Load a BERT tokenizer without the silent fallbacks of `from_pretrained`, and encode users' text as text."""

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from tokenizers import Tokenizer

from hf_bert_repro.corpus.chinese import HAN, HAN_RANGES
from hf_bert_repro.errors import UserError
from hf_bert_repro.locate import StrPath, model_folder

if TYPE_CHECKING:
    from transformers import BertTokenizer

WordPieces: TypeAlias = "BertTokenizer"  # by name, because importing transformers takes seconds

SPECIAL_TOKENS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
CONTINUATION = "##"
_CHUNK = re.compile(f"[{HAN_RANGES}]|[^ {HAN_RANGES}]+")

# BertTokenizer's arguments, and the same settings as the normaliser in tokenizer.json names them.
_FLAGS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


def load_tokenizer(name: StrPath) -> WordPieces:
    """Load the WordPiece tokenizer of a model folder, a prepared corpus or a Hub model. No code of theirs is run."""
    folder = model_folder(name, weights=False)
    if not (folder / "tokenizer.json").is_file() and not (folder / "vocab.txt").is_file():
        raise UserError(
            f"{name} has no tokenizer: neither tokenizer.json nor vocab.txt. "
            "Save the model's tokenizer into it with `tokenizer.save_pretrained(folder)`."
        )
    from transformers import BertTokenizer

    try:
        tokenizer = BertTokenizer.from_pretrained(folder, **_unstated_flags(folder))
    except Exception as error:  # tokenizers raises plain Exception
        raise UserError(f"The tokenizer in {name} cannot be used: {error}. Name a BERT tokenizer.") from error
    if tokenizer.backend_tokenizer.model.token_to_id(tokenizer.unk_token) is None:
        raise UserError(f"The vocabulary in {name} has no {tokenizer.unk_token}. Name a BERT tokenizer.")
    return tokenizer


def build_tokenizer(pieces: Sequence[str], *, cased: bool) -> WordPieces:
    """Make a tokenizer whose ids are the positions in `pieces`. Uncased also strips accents, as in Google's BERT."""
    from transformers import BertTokenizer

    return BertTokenizer(vocab={piece: index for index, piece in enumerate(pieces)}, do_lower_case=not cased)


def text_encoder(tokenizer: WordPieces) -> Tokenizer:
    """Return a private copy of the backend that neither pads nor truncates, and reads a literal [SEP] as text.

    Pickling a `Tokenizer` loses the last property, so send `to_str()` to another process and call `read_encoder`.
    """
    return read_encoder(tokenizer.backend_tokenizer.to_str())


def read_encoder(definition: str) -> Tokenizer:
    """`text_encoder` from the text of a tokenizer.json, without importing transformers."""
    encoder = Tokenizer.from_str(definition)
    encoder.no_padding()
    encoder.no_truncation()
    encoder.encode_special_tokens = True
    return encoder


def split_chunks(text: str) -> list[str]:
    """Cut text cheaply at places that no WordPiece reaches across, so that each chunk can be tokenised alone."""
    if text.isascii() or not HAN.search(text):
        return text.replace(",", " ,").replace(".", " .").split(" ")
    return _CHUNK.findall(text)


def pieces_by_id(encoder: Tokenizer) -> list[str]:
    """Every piece and added word. An id that the vocabulary skips holds an empty string."""
    vocabulary = encoder.get_vocab()
    pieces = [""] * (max(vocabulary.values()) + 1)
    for piece, index in vocabulary.items():
        pieces[index] = piece
    return pieces


def tokenizer_fingerprint(tokenizer: WordPieces) -> str:
    """Equal for tokenizers that give the same ids, wherever and by whichever release they were saved."""
    backend = tokenizer.backend_tokenizer
    flags = [getattr(backend.normalizer, flag, None) for flag in _FLAGS.values()]
    return hashlib.sha256(json.dumps([pieces_by_id(backend), flags]).encode()).hexdigest()


def _unstated_flags(folder: Path) -> dict[str, Any]:
    """Recover what tokenizer_config.json leaves out. By default a cased vocabulary would load as uncased."""
    stated = _read_json(folder / "tokenizer_config.json")
    if definition := _read_json(folder / "tokenizer.json"):
        if "continuing_subword_prefix" not in definition["model"] or "merges" in definition["model"]:
            raise ValueError(f"it is {definition['model'].get('type', 'another kind')}, not WordPiece")
        normaliser = definition.get("normalizer") or {}
        found = {flag: normaliser[key] for flag, key in _FLAGS.items() if key in normaliser}
    else:
        pieces = (folder / "vocab.txt").read_text(encoding="utf-8").split("\n")
        found = {"do_lower_case": not any(piece.isalpha() and piece != piece.lower() for piece in pieces)}
    return {flag: value for flag, value in found.items() if flag not in stated}


def _read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.is_file() else {}
