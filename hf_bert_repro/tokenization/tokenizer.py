"""Load a model's own tokenizer without the silent fallbacks of `from_pretrained`, tell it from others, and save it."""

import json
from collections.abc import Sequence
from inspect import isclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from tokenizers import Tokenizer
from tokenizers.models import WordPiece
from tokenizers.normalizers import BertNormalizer
from tokenizers.pre_tokenizers import BertPreTokenizer

from hf_bert_repro.errors import UserError
from hf_bert_repro.io.files import digest
from hf_bert_repro.locate import OLDER_TOKENIZER_FILES, StrPath, config_file, is_bert, tokenizer_folder
from hf_bert_repro.tokenization.template import Template, complete_template

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

# The type is given by name, because importing transformers takes seconds.
WordPieces: TypeAlias = "PreTrainedTokenizerBase"

SPECIAL_TOKENS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
CONTROL_ROLES = ("pad_token", "unk_token", "cls_token", "sep_token", "mask_token")
CONTINUATION = "##"
BERT_POSITIONS = 512
_SENTENCEPIECE_TOKENS = ("<pad>", "<unk>", "<s>", "</s>", "<mask>")
_PROBE = "Ça coûte 12,50 €: Müller's ＡＢＣ, 東京でパンダを見た。"

# This maps BertTokenizer's arguments to the names of the same settings in tokenizer.json's normaliser.
_FLAGS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


def load_tokenizer(name: StrPath) -> WordPieces:
    """Load the tokenizer of a model folder, a prepared corpus or a Hub model. No code of theirs is run."""
    folder, for_bert = tokenizer_folder(name), is_bert(name)
    files = ["tokenizer.json", "vocab.txt"] if for_bert else ["tokenizer.json", "vocab.txt", *OLDER_TOKENIZER_FILES]
    if not any((folder / file).is_file() for file in files):
        raise UserError(
            f"{name} has no tokenizer: neither tokenizer.json nor vocab.txt. "
            "Save the model's tokenizer into it with `tokenizer.save_pretrained(folder)`."
        )
    try:
        config = _read_json(config_file(folder))
        tokenizer = _read_tokenizer(folder, config)
        _name_controls(tokenizer)
        complete_template(tokenizer)
        Template.of(tokenizer)
    except Exception as error:  # tokenizers raises plain Exception
        cause = " ".join(str(error).split()).rstrip(".")
        raise UserError(f"The tokenizer in {name} cannot be used: {cause}.") from error
    # This is for `Template`, which lays out pairs. Other architectures can read a pair without segment types.
    tokenizer.segment_types = config.get("type_vocab_size") if for_bert else None
    tokenizer.for_bert = for_bert
    return tokenizer


def build_tokenizer(pieces: Sequence[str], *, cased: bool, keep_marks: bool = False) -> WordPieces:
    """Make a tokenizer whose ids are the positions in `pieces`. Uncased also strips accents, as in Google's BERT."""
    from transformers import BertTokenizer

    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    return BertTokenizer(vocab=vocabulary, do_lower_case=not cased, strip_accents=False if keep_marks else None)


def save_tokenizer(tokenizer: WordPieces, folder: Path, positions: int = BERT_POSITIONS) -> None:
    """Save a tokenizer with `positions` as the limit at which `truncation=True` cuts.

    A WordPiece tokenizer also gets the vocab.txt that many tools read in place of the other files.
    """
    own_limit, tokenizer.model_max_length = tokenizer.model_max_length, positions
    try:
        tokenizer.save_pretrained(folder)
    finally:  # several models may share the tokenizer
        tokenizer.model_max_length = own_limit
    if tokenizer.is_fast and is_wordpiece(tokenizer):  # one written in Python saves its own
        pieces = pieces_by_id(tokenizer.backend_tokenizer.get_vocab(with_added_tokens=False))
        (folder / "vocab.txt").write_bytes("".join(f"{piece}\n" for piece in pieces).encode())


def is_wordpiece(tokenizer: WordPieces) -> bool:
    if not tokenizer.is_fast:
        return tokenizer.vocab_files_names.get("vocab_file") == "vocab.txt"
    model = tokenizer.backend_tokenizer.model
    return isinstance(model, WordPiece) and model.continuing_subword_prefix == CONTINUATION


def is_byte_level(tokenizer: WordPieces) -> bool:
    """Return whether a teacher's pieces are bytes, as RoBERTa's are. A word's first piece then holds its space.

    A BERT with such a tokenizer does not count, since those that were trained here read words without their spaces.
    """
    if getattr(tokenizer, "for_bert", True) or not tokenizer.is_fast:
        return False
    steps = tokenizer.backend_tokenizer.pre_tokenizer
    return steps is not None and any("Ġ" in word for word, _ in steps.pre_tokenize_str("a b"))


def is_uncased(tokenizer: WordPieces) -> bool:
    normaliser = tokenizer.backend_tokenizer.normalizer
    return normaliser is not None and "A" not in normaliser.normalize_str("A")


def splits_like_bert(backend: Tokenizer) -> bool:
    """Return whether the backend cuts text by BERT's rules, so that its vocabulary and `_FLAGS` describe it fully."""
    normaliser, model = backend.normalizer, backend.model
    return (
        isinstance(normaliser, BertNormalizer)
        and normaliser.clean_text
        and isinstance(backend.pre_tokenizer, BertPreTokenizer)
        and isinstance(model, WordPiece)
        and (model.continuing_subword_prefix, model.max_input_chars_per_word) == (CONTINUATION, 100)
    )


def load_for_pretraining(name: StrPath) -> WordPieces:
    """Load a tokenizer, and refuse one that pre-training cannot use.

    Whole-word masking finds words by `##`, and pairs are laid out as in the paper.
    """
    tokenizer = load_tokenizer(name)
    template, cls, sep = Template.of(tokenizer), tokenizer.cls_token_id, tokenizer.sep_token_id
    as_in_paper = (template.opening, template.middle, template.closing) == (cls, (sep,), sep)
    if not (tokenizer.is_fast and is_wordpiece(tokenizer) and as_in_paper and tokenizer.mask_token):
        kind = type(tokenizer.backend_tokenizer.model if tokenizer.is_fast else tokenizer).__name__
        raise UserError(
            "Pre-training needs a fast WordPiece tokenizer with BERT's five control tokens and `[CLS] A [SEP] B [SEP]` "
            f"pairs, which that of {name} ({kind}) is not. Its model can still be fine-tuned, and can predict and "
            "embed. To pre-train, name another, or leave it out to train a new vocabulary."
        )
    if "token_type_ids" not in tokenizer.model_input_names:  # the model will learn to read them
        names = ["input_ids", "token_type_ids", "attention_mask"]
        tokenizer.model_input_names = tokenizer.init_kwargs["model_input_names"] = names
    return tokenizer


def pieces_by_id(vocabulary: dict[str, int]) -> list[str]:
    """Return the pieces in the order of their ids. An id that the vocabulary skips holds an empty string."""
    pieces = [""] * (max(vocabulary.values()) + 1)
    for piece, index in vocabulary.items():
        pieces[index] = piece
    return pieces


def tokenizer_fingerprint(tokenizer: WordPieces) -> str:
    """Return a hash that is equal for tokenizers that give the same ids, wherever and however they were saved."""
    if not tokenizer.is_fast:
        rules = [type(tokenizer).__name__, tokenizer.tokenize(_PROBE)]
    elif splits_like_bert(backend := tokenizer.backend_tokenizer):
        rules = [getattr(backend.normalizer, flag) for flag in _FLAGS.values()]
    else:  # by what they do, since releases of `tokenizers` write the same rules in different ways
        text = backend.normalizer.normalize_str(_PROBE) if backend.normalizer else _PROBE
        words = backend.pre_tokenizer.pre_tokenize_str(text) if backend.pre_tokenizer else text
        rules = [type(backend.model).__name__, words, tokenizer.tokenize(_PROBE)]
    return digest([pieces_by_id(tokenizer.get_vocab()), rules])


def _read_tokenizer(folder: Path, config: dict[str, Any]) -> WordPieces:
    """Load a tokenizer as the class that the folder names, if transformers has it, or else as tokenizer.json says."""
    import transformers
    from transformers import BertTokenizer, PreTrainedTokenizerBase, PreTrainedTokenizerFast

    stated = _read_json(folder / "tokenizer_config.json")
    named = stated.get("tokenizer_class") or config.get("tokenizer_class")
    cls: Any = getattr(transformers, named.removesuffix("Fast"), None) if named else _usual_class(config)
    path, flags = folder / "tokenizer.json", {}
    if not (isclass(cls) and issubclass(cls, PreTrainedTokenizerBase) and getattr(cls, "vocab_files_names", None)):
        if not path.is_file():
            raise ValueError(f"{named} is not part of transformers, and a model's own code is never run")
        cls = PreTrainedTokenizerFast
    elif issubclass(cls, BertTokenizer) and path.is_file():
        own = Tokenizer.from_file(str(path))
        if not (isinstance(own.model, WordPiece) if named else splits_like_bert(own)):
            cls = PreTrainedTokenizerFast  # BertTokenizer would keep the pieces and replace the rules
        elif isinstance(own.normalizer, BertNormalizer):
            flags = {flag: getattr(own.normalizer, key) for flag, key in _FLAGS.items()}
    elif issubclass(cls, BertTokenizer):  # by default a cased vocabulary would load as uncased
        pieces = (folder / "vocab.txt").read_text(encoding="utf-8").split("\n")
        flags = {"do_lower_case": not any(piece.isalpha() and piece != piece.lower() for piece in pieces)}
    tokenizer = cast(Any, cls).from_pretrained(
        folder, **{flag: value for flag, value in flags.items() if flag not in stated}
    )
    tokenizer.init_kwargs.pop("auto_map", None)  # it points at code, which is not saved with it
    return tokenizer


def _usual_class(config: dict[str, Any]) -> type:
    """Return the tokenizer class of the model's architecture, for a folder that names none."""
    import transformers

    kind = config.get("model_type", "bert")
    if kind != "bert" and kind in transformers.CONFIG_MAPPING:
        usual = transformers.TOKENIZER_MAPPING.get(transformers.CONFIG_MAPPING[kind], None)
        if isclass(usual) and not issubclass(usual, transformers.BertTokenizer):
            return usual
    return transformers.BertTokenizer


def _name_controls(tokenizer: WordPieces) -> None:
    """Set any control tokens that the tokenizer does not name, as a bare tokenizer.json names none."""
    find = tokenizer.backend_tokenizer.model.token_to_id if tokenizer.is_fast else tokenizer.get_vocab().get
    for role, *usual in zip(CONTROL_ROLES, SPECIAL_TOKENS, _SENTENCEPIECE_TOKENS, strict=True):
        if getattr(tokenizer, role) is None:
            setattr(tokenizer, role, next((token for token in usual if find(token) is not None), None))
    if is_wordpiece(tokenizer) and find(unknown := tokenizer.unk_token or "[UNK]") is None:
        raise ValueError(f"its vocabulary has no {unknown}")


def _read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.is_file() else {}
