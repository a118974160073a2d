"""Ask chardet whether bytes are text, and in which encoding."""

import codecs
import re

import chardet

from hf_bert_repro.errors import UserError

# Windows, Excel and macOS save text in these. Given every code page, chardet picks exotic ones for a few accents.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1259))),
    *("big5hkscs", "gb18030", "euc-jp", "koi8-r", "mac-roman"),
)
# chardet weighs only the first 16 kB, so long stretches of ASCII are cut out, in whole UTF-32 characters.
_LONG_ASCII = re.compile(rb"(?<![\0-\x7f])([\0-\x7f]{64})(?:[\0-\x7f]{4})+(?=[\0-\x7f]{64})")
_HARMLESS = bytes.maketrans(b"\x1a\x1b", b"  ")  # DOS's end mark and colour codes, which chardet takes for binary
_WIDE = ("utf-16", "utf-32")


class NoText(UserError):
    """The file is empty or is not text. That is an error if the user named it, but in a folder it is only skipped."""

    def __init__(self, name: object, reason: str, remedy: str) -> None:
        super().__init__(str(name), reason, remedy)  # pickle needs all three to cross from a worker process
        self.reason = reason

    def __str__(self) -> str:
        return "{} {}. {}".format(*self.args)


def encoding_of(sample: bytes, name: object, declared: str | None) -> str | None:
    """Return the codec for a file that holds these bytes, or None if they are ASCII. Refuse binary data.

    UTF-16 and a byte-order mark outrank `declared`, so that one --encoding serves a folder that also holds such files.
    """
    evidence = (sample if sample.isascii() else _LONG_ASCII.sub(rb"\1", sample)).translate(_HARMLESS)
    # A byte past `max_bytes` tells chardet that the sample may end inside a character.
    result = chardet.detect(evidence + b" ", max_bytes=len(evidence), include_encodings=_ENCODINGS, compat_names=False)
    found = result["encoding"] or ""
    if declared:
        declared = known_encoding(declared)
    if found in ("utf-8-sig", "utf-16", "utf-32"):
        return found.removesuffix("-sig")
    if declared and declared.startswith(_WIDE):
        return declared
    if not found or (found.startswith(_WIDE) and not _is_printable(sample[:8192].decode(found, "ignore"))):
        kind = str(result["mime_type"]).rpartition("/")[2].upper() if result["confidence"] == 1 else "of no known kind"
        raise NoText(name, f"is a binary file ({kind}), not text", "Extract or export its text first.")
    if found.startswith(_WIDE):
        return found
    if declared or sample.isascii():
        return declared
    if _is_mostly_utf8(evidence):
        return "utf-8"
    # chardet has one name for Windows' Big5 and for Hong Kong's, which differ in eleven symbols.
    return "cp950" if found == "big5hkscs" and "\ufffd" not in evidence.decode("cp950", "replace")[:-1] else found


def _is_printable(text: str) -> bool:
    """Return whether this is text. An array of small 16-bit numbers also decodes as UTF-16, to control characters."""
    return "".join(text.split()).isprintable()


def _is_mostly_utf8(sample: bytes) -> bool:
    """Return whether at least two characters beyond ASCII are valid UTF-8 for each byte that is not.

    For one damaged byte, chardet names a code page, which would garble the whole file. Reading it as UTF-8 instead
    stops at the damaged line.
    """
    valid = sample.decode("utf-8", "ignore")
    return len(valid) - len(valid.encode("ascii", "ignore")) >= 2 * (len(sample) - len(valid.encode()))


def known_encoding(encoding: str) -> str:
    """Return Python's name for the codec that --encoding gives, or refuse a name that is no text encoding."""
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise UserError(f"--encoding {encoding} is not a known encoding. Try utf-8, cp1252, big5 or gb18030.") from None
    return codecs.lookup(encoding).name.removesuffix("-sig")
