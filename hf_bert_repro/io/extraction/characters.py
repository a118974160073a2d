"""Replace the characters that typesetting leaves in a document with those that a keyboard types."""

import re
import unicodedata

# Chinese and Japanese have no spaces between words, so a line may end anywhere.
UNSPACED = "\u2e80-\u2fdf\u3001-\u30ff\u3400-\u9fff\uf900-\ufaff\ufe30-\ufe6f\uff00-\uff65\U00020000-\U0003134f"

# These radicals look like common characters, but NFKC leaves them. The pairs are from Unicode's property
# Equivalent_Unified_Ideograph.
_RADICALS = str.maketrans(
    "⺁⺄⺊⺌⺎⺒⺓⺜⺝⺠⺧⺩⺫⺬⺶⺼⻁⻄⻅⻆⻉⻋⻑⻓⻔⻗⻘⻙⻚⻛⻜⻝⻢⻣⻤⻥⻦⻧⻨⻩⻫⻬⻭⻮⻯⻰⻱⻲",
    "厂乙卜小兀巳幺日月民牛王目示羊肉虎西见角贝车長长门雨青韦页风飞食马骨鬼鱼鸟卤麦黄斉齐歯齿竜龙龜亀",
)
# These are Kangxi radicals, two other radicals, Latin ligatures and Arabic presentation forms. NFKC on the whole text
# would also turn Chinese commas into Latin ones, and 10² into 102.
_LOOK_ALIKES = (*range(0x2F00, 0x2FD6), 0x2E9F, 0x2EF3, *range(0xFB00, 0xFB07), *range(0xFE70, 0xFEFD))
_REPLACEMENTS = (
    {code: unicodedata.normalize("NFKC", chr(code)) for code in _LOOK_ALIKES}
    | {code: chr(character) for code, character in _RADICALS.items()}
    | dict.fromkeys(map(ord, "\u00ad\u200b\u2060\ufeff"), "")  # a soft hyphen, and spaces of no width
    | {0x2010: "-", 0x2011: "-"}
)
_REPLACED = re.compile(f"[{''.join(map(chr, _REPLACEMENTS))}]")


def as_typed(text: str) -> str:
    """Return the text with plain characters in place of look-alikes. NFC replaces the compatibility ideographs."""
    return unicodedata.normalize("NFC", _REPLACED.sub(lambda found: _REPLACEMENTS[ord(found[0])], text))
