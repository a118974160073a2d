"""Cut a multilingual Unigram vocabulary, such as XLM-R's, down to the scripts of the user's text."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import regex
from tokenizers import Tokenizer
from tokenizers.models import Unigram

from hf_bert_repro.tokenization.encoder import Splitter
from hf_bert_repro.tokenization.tokenizer import CONTROL_ROLES, WordPieces, pieces_by_id

_WORD_START = "▁"
_SCRIPTS = ("Latin", "Han", "Hiragana", "Katakana", "Hangul", "Cyrillic", "Greek", "Arabic", "Hebrew", "Devanagari")
_SCRIPT = regex.compile("|".join(rf"(?P<{name}>\p{{Script={name}}})" for name in _SCRIPTS) + r"|\p{L}")
_MAIN_SHARE = 0.1  # of the letters, from which a script keeps all its pieces
_FURTHER_PIECES = 6000  # of the other scripts that occur and of Latin, in which names and codes are written everywhere


def is_unigram(tokenizer: WordPieces) -> bool:
    return tokenizer.is_fast and isinstance(tokenizer.backend_tokenizer.model, Unigram)


def useful_pieces(tokenizer: WordPieces, texts: Sequence[str], most: int | None = None) -> list[int]:
    """Return the ids of the pieces that text like this needs, in order.

    Every character that the tokenizer can read in these scripts stays readable. With no limit, any text in the main
    scripts is cut into the same pieces as before. With one, the commonest pieces stay, and then the earliest.
    """
    pieces = pieces_by_id(tokenizer.get_vocab())
    uses = Counter(id for encoding in Splitter(tokenizer).texts(texts) for id in encoding.ids)
    scripts = list(map(script_of, pieces))
    letters: Counter[str | None] = Counter()
    for id, count in uses.items():
        if scripts[id] and id not in tokenizer.added_tokens_decoder:
            letters[scripts[id]] += count * len(pieces[id].removeprefix(_WORD_START))
    main = {None, *(script for script, count in letters.items() if count >= _MAIN_SHARE * letters.total())}
    present = {None, "Latin", *letters}

    needed = {*tokenizer.added_tokens_decoder}
    needed |= {id for id, piece in enumerate(pieces) if len(piece) == 1 and scripts[id] in present}
    unused = [id for id in range(len(pieces)) if id not in uses and id not in needed]
    further = set([id for id in unused if scripts[id] in present - main][:_FURTHER_PIECES])
    ranked = sorted(uses.keys() - needed, key=lambda id: (-uses[id], id))
    ranked += [id for id in unused if scripts[id] in main] + sorted(further)
    return sorted([*needed, *ranked[: None if most is None else max(0, most - len(needed))]])


def with_pieces(tokenizer: WordPieces, kept: Sequence[int]) -> WordPieces:
    """Return a tokenizer with the same rules, in which the piece `kept[n]` has the id n."""
    from transformers import PreTrainedTokenizerFast

    state, new_ids = json.loads(tokenizer.backend_tokenizer.to_str()), {old: new for new, old in enumerate(kept)}
    model = state["model"]
    model["vocab"] = [model["vocab"][id] for id in kept if id < len(model["vocab"])]
    model["unk_id"] = new_ids[model["unk_id"]]
    for token in state["added_tokens"]:
        token["id"] = new_ids[token["id"]]
    _renumber_controls(state["post_processor"], new_ids)
    state["padding"] = state["truncation"] = None
    controls = {
        role: token for role in (*CONTROL_ROLES, "bos_token", "eos_token") if (token := getattr(tokenizer, role))
    }
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(json.dumps(state)),
        model_input_names=tokenizer.model_input_names,
        **controls,
    )


def script_of(piece: str) -> str | None:
    """Return the script of a piece's first letter, or None if it has no letter."""
    if not (found := _SCRIPT.search(piece)):
        return None
    return found.lastgroup or f"block {ord(found[0]) >> 7}"  # most other scripts have a block of 128 code points


def _renumber_controls(processor: dict[str, Any] | None, new_ids: dict[int, int]) -> None:
    if processor is None:
        return
    for inner in processor.get("processors", ()):
        _renumber_controls(inner, new_ids)
    for token in processor.get("special_tokens", {}).values():
        token["ids"] = [new_ids[id] for id in token["ids"]]
    for role in {"cls", "sep"} & processor.keys():
        processor[role][1] = new_ids[processor[role][1]]
