"""Write small PDF and Word files byte by byte, so that a test states exactly what they hold."""

import hashlib
import zipfile

_PADDING = bytes.fromhex("28bf4e5e4e758a4164004e56fffa01082e2e00b6d0683e802f0ca9fe6453697a")  # from ISO 32000, 7.6.3.3
_OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006"
_NAMESPACES = (
    'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" xmlns:v="urn:schemas-microsoft-com:vml" '
    'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006" '
    'xmlns:wps="http://schemas.microsoft.com/office/word/2010/wordprocessingShape" '
    f'xmlns:m="{_OFFICE}/math" xmlns:r="{_OFFICE}/relationships"'
)
_CONTENT_TYPES = (
    '<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">'
    '<Default Extension="xml" ContentType="application/xml"/></Types>'
)

SCAN = b"q 612 0 0 792 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID \x80 EI Q"


def printed(*lines, font="Mapped", as_ascii=False):
    """Return the content of a page. The font `Unmapped` has no character map, and numbers its glyphs as Arial does."""
    shift = 29 if font == "Unmapped" and not as_ascii else 0
    shown = ("".join(f"{ord(character) - shift:04x}" for character in line) for line in lines)
    return f"BT /{font} 6 Tf 9 TL 20 760 Td {' T* '.join(f'<{codes}> Tj' for codes in shown)} ET".encode()


def write_pdf(path, *pages, password=None):
    """Write a PDF of these contents. With a password, even an empty one, it is encrypted and forbids copying."""
    key, trailer = None, b""
    if password is not None:
        owner, rights = bytes(32), -64
        seed = (password.encode() + _PADDING)[:32] + owner + rights.to_bytes(4, "little", signed=True) + b"id"
        key = hashlib.md5(seed).digest()[:5]
        lock = f"/Filter /Standard /V 1 /R 2 /P {rights} /O <{owner.hex()}> /U <{_rc4(key, _PADDING).hex()}>"
        trailer = f"/Encrypt << {lock} >> /ID [(id) (id)]".encode()
    objects = []

    def add(body):
        objects.append(body.encode() if isinstance(body, str) else body)
        return f"{len(objects)} 0 R"

    def stream(content):
        if key:
            content = _rc4(hashlib.md5(key + (len(objects) + 1).to_bytes(5, "little")).digest()[:10], content)
        return add(b"<< /Length %d >>\nstream\n%s\nendstream" % (len(content), content))

    ranges = "".join(f"<{high:02x}00> <{high:02x}ff> <{high:02x}00>\n" for high in range(256))
    identity = stream(f"begincmap 256 beginbfrange\n{ranges}endbfrange endcmap".encode())
    glyphs = "<< /Type /Font /Subtype /CIDFontType2 /BaseFont /Own /DW 600 >>"
    font = f"/Type /Font /Subtype /Type0 /BaseFont /Own /Encoding /Identity-H /DescendantFonts [{glyphs}]"
    fonts = f"/Mapped {add(f'<< {font} /ToUnicode {identity} >>')} /Unmapped {add(f'<< {font} >>')}"
    tree = f"{len(objects) + 2 * len(pages) + 1} 0 R"
    frame = f"/Type /Page /Parent {tree} /MediaBox [0 0 612 792] /Resources << /Font << {fonts} >> >>"
    kids = [add(f"<< {frame} /Contents {stream(content)} >>") for content in pages]
    add(f"<< /Type /Pages /Count {len(kids)} /Kids [{' '.join(kids)}] >>")
    root = add(f"<< /Type /Catalog /Pages {tree} >>")

    content, table = b"%PDF-1.4\n", b"0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(content)
        content += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    size = len(objects) + 1
    ending = b"trailer << /Size %d /Root %s %s >>\nstartxref\n%d\n%%%%EOF\n" % (
        size,
        root.encode(),
        trailer,
        len(content),
    )
    path.write_bytes(content + b"xref\n0 %d\n" % size + table + ending)
    return path


def _rc4(key, content):
    state, j = list(range(256)), 0
    for i in range(256):
        j = (j + state[i] + key[i % len(key)]) % 256
        state[i], state[j] = state[j], state[i]
    result, j = bytearray(), 0
    for count, byte in enumerate(content, 1):
        i = count % 256
        j = (j + state[i]) % 256
        state[i], state[j] = state[j], state[i]
        result.append(byte ^ state[(state[i] + state[j]) % 256])
    return bytes(result)


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(*parts):
    """Return a paragraph of Word's, from texts and pieces of XML."""
    return f"<w:p>{''.join(part if part.startswith('<') else run(part) for part in parts)}</w:p>"


def write_word(path, *blocks, **parts):
    """Write a Word file. `parts` may give the XML inside `header1`, `footer1`, `footnotes`, `comments` and the like."""

    def relationships(targets):
        each = (
            f'<Relationship Id="{to}" Type="{_OFFICE}/relationships/{kind}" Target="{to}"/>' for kind, to in targets
        )
        package = "http://schemas.openxmlformats.org/package/2006/relationships"
        return f'<Relationships xmlns="{package}">{"".join(each)}</Relationships>'

    kinds = {name: name.rstrip("0123456789") for name in parts}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as package:
        package.writestr("[Content_Types].xml", _CONTENT_TYPES)
        package.writestr("_rels/.rels", relationships([("officeDocument", "word/document.xml")]))
        package.writestr("word/_rels/document.xml.rels", relationships((kinds[name], f"{name}.xml") for name in parts))
        package.writestr(
            "word/document.xml", f"<w:document {_NAMESPACES}><w:body>{''.join(blocks)}</w:body></w:document>"
        )
        for name, content in parts.items():
            root = {"header": "hdr", "footer": "ftr"}.get(kinds[name], name)
            package.writestr(f"word/{name}.xml", f"<w:{root} {_NAMESPACES}>{content}</w:{root}>")
    return path
