"""Read the text of a PDF with PDFium, and find the pages whose text cannot be read."""

import re
import threading
from contextlib import closing
from pathlib import Path

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from hf_bert_repro.io.files import open_bytes

from .base import Extracted, Unreadable, damaged, encrypted
from .characters import as_typed
from .pdf_lines import join_pages

_PDFIUM = threading.Lock()  # PDFium must not be called from two threads at once, even for different files
_OCR = "Run OCR on it first, as with `ocrmypdf --force-ocr`."
_SCANNED, _UNMAPPED, _DAMAGED = "scanned", "in a font with no character map", "damaged"

# PDFium marks a hyphen at the end of a line with one of these, in place of the hyphen and the line end.
_LINE_END_HYPHEN = re.compile("(?<=\\w)[\x02\ufffe]|\u00ad *\n")
# These are control characters, the private use area, halves of surrogate pairs and the replacement character.
_MEANINGLESS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\uf8ff\ufffd-\uffff]")
_MANY_LOST, _MOST_LOST = 0.2, 0.5  # the shares of a page's characters at which it is reported, and left out
_STAMP = 40  # characters; a scanner may add a page number or its own name as text
_MANY_PATHS = 500  # letters that were turned into outlines are a path each


def read_pdf(path: Path) -> Extracted:
    with _PDFIUM, closing(_open(path)) as document:
        pages = [_read_page(document, number) for number in range(len(document))]
    text, page_starts = join_pages([text for text, _ in pages])
    faults = [fault for _, fault in pages if fault]
    causes = " or ".join(sorted(set(faults)))
    if (len(faults) == len(pages) and len(text) <= (_STAMP + 1) * len(pages)) or (faults and not text):
        raise Unreadable(path, f"has no readable text: its pages are {causes}", _OCR)
    problem = f"has unreadable pages, {len(faults):,} of {len(pages):,}: they are {causes}" if faults else None
    return Extracted(text, page_starts=page_starts, problem=problem)


def _open(path: Path) -> pdfium.PdfDocument:
    """Open a PDF. One that is encrypted only to restrict copying or printing needs no password."""
    source: Path | bytes = path
    if path.suffix.lower() != ".pdf":
        with open_bytes(path, unpack=True) as file:
            source = file.read()
    try:
        return pdfium.PdfDocument(source)
    except pdfium.PdfiumError as error:
        is_locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        raise (encrypted(path) if is_locked else damaged(path, "PDF")) from None


def _read_page(document: pdfium.PdfDocument, number: int) -> tuple[str, str | None]:
    """Return a page's text, and the reason why some or all of it is missing."""
    try:
        with closing(document[number]) as page, closing(page.get_textpage()) as characters:
            text = _LINE_END_HYPHEN.sub("-\n", _mapped_text(characters).replace("\r\n", "\n"))
            size = len("".join(text.split()))
            text, lost = _MEANINGLESS.subn("", text)
            if lost > _MANY_LOST * size:
                return ("" if lost > _MOST_LOST * size else as_typed(text)), _UNMAPPED
            is_scanned = size <= _STAMP and _is_picture(page, least_cover=0.9 if size else 0.25)
            return as_typed(text), _SCANNED if is_scanned else None
    except pdfium.PdfiumError:
        return "", _DAMAGED


def _mapped_text(characters: pdfium.PdfTextPage) -> str:
    """Return the text, with U+FFFD wherever a font does not say which character its glyph stands for."""
    handle, places = characters.raw, range(characters.count_chars())
    unmapped = {place for place in places if raw.FPDFText_HasUnicodeMapError(handle, place) == 1}
    if not unmapped:
        return characters.get_text_range()
    codes = [chr(min(raw.FPDFText_GetUnicode(handle, place), 0x10FFFF)) for place in places]
    if not _is_latin_prose("".join(codes[place] for place in unmapped)):
        for place in unmapped:
            codes[place] = "\ufffd"
    return "".join(codes).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _is_latin_prose(codes: str) -> bool:
    """Return whether glyph numbers read as words. TeX's bitmap fonts have no map, but number their glyphs as ASCII."""
    letters = re.findall("[a-z]", codes)
    return len(letters) > 0.6 * len(codes) and 0.3 < sum(letter in "aeiou" for letter in letters) / len(letters) < 0.5


def _is_picture(page: pdfium.PdfPage, least_cover: float) -> bool:
    """Return whether images cover this share of a page, or it holds enough paths to be text in outlines."""
    area, paths = 0.0, 0
    for part in page.get_objects(max_depth=1):
        if part.type in (raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_FORM):
            left, bottom, right, top = part.get_bounds()
            area += (right - left) * (top - bottom)
        paths += part.type == raw.FPDF_PAGEOBJ_PATH
    return area >= least_cover * page.get_width() * page.get_height() or paths >= _MANY_PATHS
