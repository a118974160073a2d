"""Read a Word document as it looks with all changes accepted. python-docx opens the package and parses its parts.

Its own `paragraphs` leave out tracked insertions, text boxes and notes, and repeat merged cells, so the text is
gathered from the parsed elements.
"""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path

from docx.opc.package import OpcPackage
from docx.opc.part import Part
from docx.oxml import parse_xml
from lxml.etree import _Element as Element

from hf_bert_repro.io.files import open_bytes

from .base import Extracted, Unreadable, check_size, damaged, encrypted
from .characters import as_typed

_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"  # Word 97-2003's container, which also holds an encrypted .docx
_ENCRYPTED_STREAM = "EncryptedPackage".encode("utf-16-le")
# These hold deleted or moved-away text, a second copy for older programs, phonetic guides, and formatting.
_UNSEEN = {"del", "moveFrom", "Fallback", "rt", "pPr", "rPr", "tblPr", "tcPr", "sdtPr", "sectPr"}
_CHARACTERS = {"tab": " ", "ptab": " ", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_OFF = ("0", "false", "off")


def read_word(path: Path) -> Extracted:
    """Return the headers, the body, the notes and the footers. Each distinct line of a header or footer comes once."""
    with open_bytes(path, unpack=True) as file:
        content = file.read()
    if content.startswith(_OLE_SIGNATURE) and _ENCRYPTED_STREAM in content:
        raise encrypted(path)
    if content.startswith((_OLE_SIGNATURE, b"{\\rtf")):
        raise Unreadable(path, "is in Word 97-2003's format or in RTF", "Save it as .docx.")
    try:
        parts = zipfile.ZipFile(io.BytesIO(content)).infolist()
        check_size(path, sum(part.file_size for part in parts if part.filename.endswith(".xml")))
        [body] = _related(OpcPackage.open(io.BytesIO(content)), "officeDocument")
        headers, footnotes, endnotes, footers = (
            [line for part in _related(body, kind) for line in _lines(parse_xml(part.blob))]
            for kind in ("header", "footnotes", "endnotes", "footer")
        )
        lines = [*dict.fromkeys(headers), *_lines(parse_xml(body.blob)), *footnotes, *endnotes, *dict.fromkeys(footers)]
    except Unreadable:
        raise
    except Exception:  # zipfile, zlib, lxml and python-docx each raise their own kinds
        raise damaged(path, "Word") from None
    problem = "embeds another document, which is not read; save it again in Word" if _related(body, "aFChunk") else None
    return Extracted(as_typed("\n".join(lines)), problem=problem)


def _related(source: OpcPackage | Part, kind: str) -> list[Part]:
    links = source.rels.values()
    return [link.target_part for link in links if link.reltype.endswith(f"/{kind}") and not link.is_external]


def _name(element: Element) -> str:
    """Return a tag without its namespace, which differs between Word's strict and transitional formats."""
    return str(element.tag).rpartition("}")[2]


def _shown_children(element: Element) -> Iterator[tuple[str, Element]]:
    for child in element:
        if (name := _name(child)) not in _UNSEEN and not _is_hidden(name, child):
            yield name, child


def _is_hidden(name: str, element: Element) -> bool:
    """Return whether this is a run that is formatted as hidden, or a row that was deleted."""
    if name == "r" and (mark := element.find("{*}rPr/{*}vanish")) is not None:
        return not any(value in _OFF for value in mark.attrib.values())
    return name == "tr" and element.find("{*}trPr/{*}del") is not None


def _lines(element: Element) -> Iterator[str]:
    """Yield a line for each paragraph, and one for each row of a table, with tabs between its cells."""
    for name, child in _shown_children(element):
        if name == "p":
            boxes: list[Element] = []
            text = "".join(_runs(child, boxes))
            yield from filter(None, (" ".join(line.split()) for line in text.split("\n")))
            for box in boxes:  # after the paragraph, so that they break none of its sentences
                yield from _lines(box)
        elif name == "tc":
            yield "\n".join(_lines(child))
        elif name == "tr":
            if row := "\t".join(filter(None, _lines(child))):
                yield row
        else:
            yield from _lines(child)


def _runs(element: Element, boxes: list[Element]) -> Iterator[str]:
    """Yield the pieces of a paragraph's own text, and add the text boxes that are anchored in it to `boxes`."""
    for name, child in _shown_children(element):
        if name == "t":
            yield (child.text or "").replace("\n", " ")
        elif name in _CHARACTERS:
            yield _CHARACTERS[name]
        elif name == "txbxContent":
            boxes.append(child)
        else:
            yield from _runs(child, boxes)
