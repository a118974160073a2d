"""Tell text from binary data, and name its encoding."""

import codecs

from hf_bert_repro.errors import UserError

# UTF-32 comes first, because its little-endian mark starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
# What Windows and Excel save in. Given every code page, the detector picks exotic ones for short files.
_LEGACY = ["cp1252", "cp950", "big5hkscs", "gb18030", "cp932", "cp949", "cp1250", "cp1251", "mac_roman"]
_CONTROLS = bytes([*range(0, 8), *range(14, 26), *range(28, 32)])
_SIGNATURES = {
    b"%PDF-": "a PDF file",
    b"PK\x03\x04": "a zip archive or an Office document",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"{\\rtf": "an RTF document",
}


class NoText(UserError):
    """A file that is empty or holds something other than text: an error when named, skipped when found in a folder."""

    def __init__(self, name: object, reason: str, remedy: str) -> None:
        super().__init__(f"{name} {reason}. {remedy}")
        self.parts = (str(name), reason, remedy)
        self.reason = reason

    def __reduce__(self) -> tuple[type, tuple[str, ...]]:  # so that it can cross from a worker process
        return type(self), self.parts


def opening_encoding(head: bytes, name: object, declared: str | None) -> str | None:
    """The encoding that a file's first bytes or the user settle, if any. Refuses binary data.

    A byte-order mark outranks `declared`, so that one --encoding serves a folder that also holds Unicode files.
    """
    declared = _checked(declared) if declared else None
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    if declared and declared.startswith(("utf-16", "utf-32")):
        return declared
    head = head[:8192]
    if wide := _unmarked_utf16(head):
        return wide
    kind = next((kind for signature, kind in _SIGNATURES.items() if head.startswith(signature)), None)
    if kind or len(head) - len(head.translate(None, _CONTROLS)) > len(head) / 50:
        raise NoText(name, f"is {kind or 'a binary file'}, not text", "Extract or export its text first.")
    if head.startswith(b"version https://git-lfs"):
        raise UserError(f"{name} is a Git LFS pointer, not the data. Run `git lfs pull`.")
    return declared


def guess_encoding(sample: bytes, name: object) -> str:
    """The encoding of unmarked bytes that are not all ASCII."""
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(sample)
    bad = text.count("\ufffd") - sample.count("\ufffd".encode())
    # UTF-8 with a few damaged bytes is still UTF-8: the reader then names the line, where a code page would garble all.
    if not bad or len(text) - len(text.encode("ascii", "ignore")) >= 2 * bad:
        return "utf-8"

    from charset_normalizer import from_bytes

    if len(sample) > 65536:  # the detector looks at a few stretches only, so give it the lines that tell
        sample = b"\n".join(line for line in sample.splitlines()[:-1] if not line.isascii()) or sample
    matches = from_bytes(sample, cp_isolation=_LEGACY, preemptive_behaviour=False)
    if (best := matches.best()) is None:
        raise UserError(
            f"{name} is not UTF-8, and its encoding is unclear. "
            "Save it as UTF-8, or name the encoding with --encoding (such as cp1252, big5 or gb18030)."
        )
    # A few accents or curly quotes fit several code pages about equally well, and this one is by far the most common.
    few = len(sample) - len(sample.decode("ascii", "ignore")) < 0.03 * len(sample)
    for match in matches:
        close = match.chaos <= best.chaos + 0.02 and (few or match.coherence >= best.coherence - 0.05)
        if close and "cp1252" in match.could_be_from_charset:
            return "cp1252"
    # Plain Big5 also decodes with the Hong Kong supplement, which maps some punctuation differently.
    return "cp950" if best.encoding == "big5hkscs" and any(m.encoding == "cp950" for m in matches) else best.encoding


def _checked(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise UserError(f"--encoding {encoding} is not a known encoding. Try utf-8, cp1252, big5 or gb18030.") from None
    return codecs.lookup(encoding).name.removesuffix("-sig")


def _unmarked_utf16(head: bytes) -> str | None:
    """In UTF-16, spaces, line ends and Latin letters put their zero bytes all on one side."""
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) < max(2, len(head) / 100, 4 * min(even, odd)):
        return None
    encoding = "utf-16-le" if odd > even else "utf-16-be"
    text = codecs.getincrementaldecoder(encoding)("replace").decode(head)
    return encoding if "\ufffd" not in text and "".join(text.split()).isprintable() else None
