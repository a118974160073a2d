"""Turn WordPiece's pieces back into text. They keep no spaces, so those are put where writers usually put them."""

from collections.abc import Sequence

from hf_bert_repro.tokenization.chinese import HAN
from hf_bert_repro.tokenization.tokenizer import CONTINUATION

_UNKNOWN = "[UNK]"
_JOINING = set("-/_'’，。、：；！？（）「」《》")
_AFTER_WORD, _BEFORE_WORD = set(".,:;!?%)]}”»…") | _JOINING, set("([{$£#@“«‘¿¡") | _JOINING


def detokenize(pieces: Sequence[str]) -> tuple[str, list[tuple[int, int]]]:
    """Return the text, and the span of each piece in it."""
    text, spans, in_quotation = "", [], False
    for piece in pieces:
        spelling = "\ufffd" if piece == _UNKNOWN else piece.removeprefix(CONTINUATION)
        if text and not piece.startswith(CONTINUATION) and _has_space(text, spelling, in_quotation):
            text += " "
        in_quotation ^= piece == '"'
        spans.append((len(text), len(text) + len(spelling)))
        text += spelling
    return text, spans


def _has_space(before: str, word: str, in_quotation: bool) -> bool:
    last = before[-1]
    in_number = last in ".,:" and before[-2:-1].isdigit() and word[:1].isdigit()
    in_chinese = HAN.match(last) or HAN.match(word)
    at_quotation_mark = in_quotation and '"' in (last, word)
    return not (last in _BEFORE_WORD or word in _AFTER_WORD or in_number or in_chinese or at_quotation_mark)
