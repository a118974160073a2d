"""Load an export's tokenizer from its tokenizer.json, since importing transformers would take most of a short job."""

from pathlib import Path

from tokenizers import Tokenizer

from hf_bert_repro.locate import read_settings
from hf_bert_repro.tokenization.tokenizer import CONTROL_ROLES, WordPieces, load_tokenizer, splits_like_bert

from .record import TokenizerRecord, damaged


class PlainTokenizer:
    """A tokenizer with only that part of a fast tokenizer's interface which the tasks' encoders use."""

    is_fast = True

    def __init__(self, backend: Tokenizer, record: TokenizerRecord, segment_types: int) -> None:
        backend.no_padding()
        backend.no_truncation()
        self.backend_tokenizer, self.segment_types, self._gives_types = backend, segment_types, record.gives_types
        self.added_tokens_encoder = {each.content: key for key, each in backend.get_added_tokens_decoder().items()}
        for role in CONTROL_ROLES:
            token = record.controls.get(role)
            setattr(self, role, token)
            setattr(self, f"{role}_id", None if token is None else backend.token_to_id(token))

    def __call__(
        self, text: str, pair: str | None = None, *, add_special_tokens: bool = True, verbose: bool = False
    ) -> dict[str, list[int]]:
        encoding = self.backend_tokenizer.encode(text, pair, add_special_tokens=add_special_tokens)
        return {"input_ids": encoding.ids} | ({"token_type_ids": encoding.type_ids} if self._gives_types else {})

    def __len__(self) -> int:
        return self.backend_tokenizer.get_vocab_size()

    def convert_ids_to_tokens(self, ids: list[int]) -> list[str | None]:
        return list(map(self.backend_tokenizer.id_to_token, ids))


def describe_tokenizer(tokenizer: WordPieces) -> TokenizerRecord:
    return TokenizerRecord(
        pieces=len(tokenizer),
        is_fast=tokenizer.is_fast,
        controls={role: getattr(tokenizer, role) for role in CONTROL_ROLES},
        gives_types="token_type_ids" in tokenizer("a", "a"),
    )


def read_tokenizer(folder: Path, record: TokenizerRecord, segment_types: int) -> WordPieces:
    """Load the tokenizer of an export.

    One that is written in Python, as Japanese BERT's is, has no tokenizer.json and still needs transformers.
    """
    path = folder / "tokenizer.json"
    if not record.is_fast:
        tokenizer = load_tokenizer(folder)
    else:
        try:
            tokenizer = PlainTokenizer(Tokenizer.from_str(path.read_text(encoding="utf-8")), record, segment_types)
        except Exception as error:  # tokenizers raises plain Exception
            raise damaged(path, f"cannot be read ({getattr(error, 'strerror', error)})") from None
    if len(tokenizer) != record.pieces:
        raise damaged(folder, f"has a tokenizer of {len(tokenizer):,} pieces, but was exported with {record.pieces:,}")
    return tokenizer


def read_plain_tokenizer(folder: Path, segment_types: int) -> WordPieces:
    """Load a checkpoint's tokenizer.json, or raise a `ValueError` if transformers might not go by that file alone."""
    stated = read_settings(folder / "tokenizer_config.json")
    try:
        backend = Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception as error:  # tokenizers raises plain Exception
        raise ValueError(error) from None
    if is_berts := stated.get("tokenizer_class") == "BertTokenizer":  # which makes its rules anew from these flags
        rules = backend.normalizer
        flags = stated["do_lower_case"], stated["strip_accents"], stated["tokenize_chinese_chars"]
        is_whole = splits_like_bert(backend) and flags == (
            rules.lowercase,
            rules.strip_accents,
            rules.handle_chinese_chars,
        )
    else:
        is_whole = stated.get("tokenizer_class") == "TokenizersBackend"
    if not is_whole:
        raise ValueError("The tokenizer's class has rules of its own.")
    record = TokenizerRecord(
        pieces=backend.get_vocab_size(),
        is_fast=True,
        controls={role: stated.get(role) for role in CONTROL_ROLES},
        gives_types="token_type_ids" in stated["model_input_names"] if "model_input_names" in stated else is_berts,
    )
    return PlainTokenizer(backend, record, segment_types)
