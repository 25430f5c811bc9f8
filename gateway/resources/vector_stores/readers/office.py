"""Office files, RTF, EPUB and CSV, by anydoc. Its `to_document` has no way to the network."""

import re
import zipfile
from io import BytesIO

import anydoc
from lxml import etree

from .asides import asides, parse_xml
from .document import OCR, Document, Unreadable
from .markdown import write_markdown
from .pictures import may_hold_text
from .text import OLE
from .typography import raised

_OLD_FORMAT = (
    "the headers, footers, comments and raised digits of a file from before Office 2007 were not read; "
    "save it as DOCX, XLSX or PPTX"
)
_MARKS = (b"superscript", b"baseline=", b":ruby>", b"<sup", b"text-position")
# Raised text in Word and Excel, in PowerPoint, and in EPUB. OpenDocument raises text by a style.
_RAISED_TEXT = etree.XPath(
    "//*[local-name()='vertAlign'][@*[local-name()='val']='superscript']/../../*[local-name()='t']"
    " | //*[local-name()='rPr'][@baseline > 0]/../*[local-name()='t'] | //*[local-name()='sup']"
)
_RAISED_STYLES = etree.XPath(
    "//*[@*[local-name()='text-position'][starts-with(., 'super') or substring-before(., '%') > 0]]"
    "/../@*[local-name()='name']"
)
_RAISED_RTF = re.compile(rb"(\\super(?:\\(?!nosupersub|sub|plain)[a-z]++-?\d*+)*+\s++)([-+\d]++)")
_ASIDE_RTF = re.compile(rb"(?<!\\)\{\s*+(?:\\\*\s*+)?\\(header|footer|annotation)[lrf]?(?![a-z]) ?")
_ODF_COMMENT = re.compile(rb"<office:annotation[\s>].*?(?:</office:annotation>|\Z)", re.DOTALL)
_STYLE = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}style-name"


def read_office(data: bytes, form: anydoc.Format) -> Document:
    parts = {}
    if form in ("docx", "pptx", "xlsx", "odt", "odp", "ods", "epub") and data.startswith(b"PK"):
        parts = _simplified(data)
        data = _zipped(parts)
    elif form == "rtf":
        data = _ASIDE_RTF.sub(_opened_rtf, _RAISED_RTF.sub(_raised_rtf, data))
    try:
        document = anydoc.to_document(data, form)
    except anydoc.EncryptedError:
        raise Unreadable("the file needs a password; save a copy without one") from None
    text = "\n\n".join([write_markdown(document).rstrip(), *asides(parts)])
    # anydoc lists no assets of a workbook.
    media = [part for name, part in parts.items() if name.startswith(("xl/media/", "xl/embeddings/"))]
    count = sum(map(may_hold_text, [*media, *(asset.data for asset in document.assets if _is_own(asset))]))
    unread = [_OLD_FORMAT] if data.startswith(OLE) else []
    if count:
        which = "1 picture or embedded file was" if count == 1 else f"{count} pictures or embedded files were"
        unread.append(f"{which} not read; {OCR}")
    return Document(text, "; ".join(unread))


def _is_own(asset: anydoc.Asset) -> bool:
    """OpenDocument also keeps a picture of each table, chart and formula."""
    return not asset.origin_part.startswith(("ObjectReplacements/", "Pictures/TablePreview"))


def _simplified(data: bytes) -> dict[str, bytes]:
    """anydoc reads 10⁶ as 106 and drops the words under furigana, so both become plain text first."""
    with zipfile.ZipFile(BytesIO(data)) as source:
        parts = {name: source.read(name) for name in source.namelist()}
    for name, part in parts.items():
        if name.endswith((".xml", "html")) and any(mark in part for mark in _MARKS):
            parts[name] = _simplified_part(part)
    return parts


def _zipped(parts: dict[str, bytes]) -> bytes:
    output = BytesIO()
    with zipfile.ZipFile(output, "w") as target:
        for name, part in parts.items():
            # anydoc would run a comment into the word before it.
            target.writestr(name, _ODF_COMMENT.sub(b"", part) if name == "content.xml" else part)
    return output.getvalue()


def _simplified_part(part: bytes) -> bytes:
    try:
        root = parse_xml(part)
    except etree.XMLSyntaxError:  # anydoc judges whether it can do without this part
        return part
    styles = set(_RAISED_STYLES(root))
    spans = [span for span in root.iter("{*}span") if span.get(_STYLE) in styles]
    for element in [*_RAISED_TEXT(root), *spans]:
        element.text = element.text and raised(element.text)
    for base in list(root.iter("{*}rubyBase")):
        ruby = base.getparent()
        for text in list(base.iter("{*}t")):
            ruby.addprevious(text)
        ruby.getparent().remove(ruby)
    return bytes(etree.tostring(root.getroottree(), encoding="utf-8"))


def _raised_rtf(match: re.Match[bytes]) -> bytes:
    escapes = b"".join(b"\\u%d " % ord(each) for each in raised(match[2].decode()))
    return match[1] + b"{\\uc0" + escapes + b"}"


def _opened_rtf(match: re.Match[bytes]) -> bytes:
    """A group that anydoc would skip becomes a footnote, which it reads."""
    label = b"Comment" if match[1] == b"annotation" else match[1].title()
    return b"{\\footnote " + label + b": "
