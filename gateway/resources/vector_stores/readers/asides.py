"""What stands beside an Office file's main text, which anydoc skips: headers, comments and the like."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from lxml import etree


class Aside(NamedTuple):
    """Where a package keeps one kind of text."""

    label: str
    part: str  # a pattern of the part's name
    elements: str  # the local names of the elements that hold one each
    sign: bytes = b""  # a large part is parsed only if it has these bytes


_ASIDES = (
    Aside("Header", r"word/header\d*", "hdr"),
    Aside("Footer", r"word/footer\d*", "ftr"),
    Aside("Comment", r"word/comments|xl/comments[/\w]*", "comment"),
    Aside("Comment", r"ppt/comments/\w+", "text txBody"),
    Aside("Header", r"xl/worksheets/\w+", "oddHeader evenHeader firstHeader", b"Header>"),
    Aside("Footer", r"xl/worksheets/\w+", "oddFooter evenFooter firstFooter", b"Footer>"),
    Aside("Footer", r"ppt/slides/\w+", "ph", b'"ftr"'),
    Aside("Slide master", r"ppt/slide(?:Master|Layout)s/\w+", "sp"),
    Aside("Text box", r"xl/drawings/\w+|\w+/drawings/drawing\d*", "txBody"),
    Aside("Diagram", r"xl/diagrams/data\d*", "ptLst"),
    Aside("Chart", r"xl/charts/chart\w+", "title"),
    Aside("Header", r"styles", "header header-left header-first"),
    Aside("Footer", r"styles", "footer footer-left footer-first"),
    Aside("Footer", r"content", "footer-decl", b"footer-decl"),
    Aside("Comment", r"content", "annotation", b":annotation"),
    Aside("Chart", r"Object \d+/content", "title table-row", b":chart"),
)
_TEXT = ("t", "text", "footer-decl")
_GAPS = ("tab", "ptab", "br", "s", "line-break")
# Repeats, what was moved away, and a comment's signature
_SKIPPED = ("Fallback", "moveFrom", "rPh", "creator", "date", "creator-initials")
_FIELDS = [  # filled in when the page is printed
    f"{{urn:oasis:names:tc:opendocument:xmlns:text:1.0}}{name}"
    for name in ("page-number", "page-count", "sheet-name", "title", "time", "file-name")
]
_EXCEL_CODES = re.compile(r'&(?:(&)|"[^"]*"|K[0-9A-Fa-f+-]{6}|\d+|([LCR])|[A-Z])')
_SHEET_DATA = re.compile(rb"<sheetData>.*</sheetData>", re.DOTALL)
_THREAD_NOTICE = re.compile(r"\A\[Threaded comment\].*?Comment: ", re.DOTALL)


def parse_xml(part: bytes) -> Any:
    return etree.fromstring(part, etree.XMLParser(resolve_entities=False, no_network=True))


def asides(parts: dict[str, bytes]) -> list[str]:
    """Each once, with its label."""
    found = (
        line
        for aside in _ASIDES
        for name, part in parts.items()
        if re.fullmatch(rf"(?:{aside.part})\.xml", name) and aside.sign in part
        for line in _lines(aside, part)
    )
    return list(dict.fromkeys(found))


def _lines(aside: Aside, part: bytes) -> Iterator[str]:
    if aside.part.startswith("xl/worksheets"):
        part = _SHEET_DATA.sub(b"", part, 1)  # as a tree, a large sheet's cells would fill the memory
    root = parse_xml(part)
    etree.strip_elements(root, *(f"{{*}}{name}" for name in _SKIPPED), *_FIELDS, with_tail=False)
    for element in root.iter(*(f"{{*}}{name}" for name in aside.elements.split())):
        name = etree.QName(element).localname
        if name == "ph":  # it says what a slide's shape is for
            text = _text(next(element.iterancestors("{*}sp"))) if element.get("type") == "ftr" else ""
        elif name == "sp":  # a placeholder's text is only a prompt
            text = _text(element) if element.find(".//{*}ph") is None else ""
        elif name.endswith(("Header", "Footer")):
            text = _EXCEL_CODES.sub(lambda code: code[1] or (" " if code[2] else ""), element.text or "")
        else:
            text = " | ".join(map(_text, element)) if name == "table-row" else _text(element)
        text = _THREAD_NOTICE.sub("", " ".join(text.split()))
        if text.strip("/(), ") not in ("", "Page") and not _is_hidden(element):
            cell = f" on {element.get('ref')}" if element.get("ref") else ""
            yield f"{aside.label}{cell}: {text}"


def _is_hidden(element: Any) -> bool:
    return any(name.endswith("}display") and value == "false" for name, value in element.items())


def _text(element: Any) -> str:
    """OpenDocument has text in any element; Office Open XML has codes and figures in all but a few."""
    name = etree.QName(element)
    if name.localname in _GAPS:
        return " "
    if name.localname == "textpath":  # a watermark
        return f" {element.get('string', '')} "
    is_text = name.localname in _TEXT or "opendocument" in (name.namespace or "")
    pieces = [element.text if is_text else ""]
    for child in element.iterchildren(etree.Element):
        pieces += [_text(child), child.tail if is_text else ""]
    text = "".join(filter(None, pieces))
    return f" {text} " if name.localname == "p" else text
