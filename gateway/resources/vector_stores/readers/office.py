"""Office files, RTF, EPUB and CSV, by anydoc. Its `to_document` has no way to the network."""

import re
import zipfile
from collections.abc import Iterator
from io import BytesIO

import anydoc

from .asides import asides
from .document import Document, Unreadable
from .markdown import write_markdown
from .pictures import may_hold_text, not_read
from .spelling import spelled_out
from .text import OLE
from .typography import UNKNOWN, raised

_OLD_FORMAT = (
    "the headers, footers, comments and raised digits of a file from before Office 2007 were not read; "
    "save it as DOCX, XLSX or PPTX"
)
_RAISED_RTF = re.compile(rb"(\\super(?:\\(?!nosupersub|sub|plain)[a-z]++-?\d*+)*+\s++)([-+\d]++)")
_ASIDE_RTF = re.compile(rb"(?<!\\)\{\s*+(?:\\\*\s*+)?\\(header|footer|annotation)[lrf]?(?![a-z]) ?")
_ODF_COMMENT = re.compile(rb"<office:annotation[\s>].*?(?:</office:annotation>|\Z)", re.DOTALL)
# What anydoc leaves out of a workbook: a pattern of the part's name, its sign there, and what to tell
_GAPS = (
    (
        r"xl/workbook\.xml|xl/worksheets/\w+\.xml",
        rb"<(?:sheet|row|col) [^<>]*(?:hidden=\"(?:1|true)|state=\"(?:veryH|h)idden)",
        "hidden sheets, rows or columns were not read; unhide or unfilter them",
    ),
    (
        r"xl/worksheets/\w+\.xml",
        rb"<c (?![^<>]*t=\"str\")[^<>]*><f[^<>]*>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>",
        "some formulas have no saved result; open and save the file in a spreadsheet program",
    ),
)


def read_office(data: bytes, form: anydoc.Format) -> Document:
    parts = {}
    if form in ("docx", "pptx", "xlsx", "odt", "odp", "ods", "epub") and data.startswith(b"PK"):
        with zipfile.ZipFile(BytesIO(data)) as source:
            parts = spelled_out({name: source.read(name) for name in source.namelist()})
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
    count += parts.get("word/document.xml", b"").count(b":altChunk ")  # another file, shown in its place
    unread = [_OLD_FORMAT if data.startswith(OLE) else "", not_read(count), *_gaps(parts)]
    if UNKNOWN in text:
        unread.append(f"some signs could not be made out, and stand as {UNKNOWN}")
    return Document(text, "; ".join(filter(None, unread)))


def _gaps(parts: dict[str, bytes]) -> Iterator[str]:
    for names, sign, remark in _GAPS:
        if any(re.fullmatch(names, name) and re.search(sign, part) for name, part in parts.items()):
            yield remark


def _is_own(asset: anydoc.Asset) -> bool:
    """OpenDocument also keeps a picture of each table, chart and formula."""
    return not asset.origin_part.startswith(("ObjectReplacements/", "Pictures/TablePreview"))


def _zipped(parts: dict[str, bytes]) -> bytes:
    output = BytesIO()
    with zipfile.ZipFile(output, "w") as target:
        for name, part in parts.items():
            # anydoc would run a comment into the word before it.
            target.writestr(name, _ODF_COMMENT.sub(b"", part) if name == "content.xml" else part)
    return output.getvalue()


def _raised_rtf(match: re.Match[bytes]) -> bytes:
    escapes = b"".join(b"\\u%d " % ord(each) for each in raised(match[2].decode()))
    return match[1] + b"{\\uc0" + escapes + b"}"


def _opened_rtf(match: re.Match[bytes]) -> bytes:
    """A group that anydoc would skip becomes a footnote, which it reads."""
    label = b"Comment" if match[1] == b"annotation" else match[1].title()
    return b"{\\footnote " + label + b": "
