"""Text files, and which of them hold markup. It needs no extra."""

import json
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from pathlib import PurePosixPath

from .document import Unreadable

HEAD = 4096  # the bytes by which a format is known
OLE = b"\xd0\xcf\x11\xe0"  # how the files of Outlook, and of Office before 2007, start
READABLE = (
    "Tollway reads PDF, Word, PowerPoint, Excel, OpenDocument, RTF, EPUB, mail, HTML, "
    "and text saved as UTF-8 or UTF-16"
)

_UTF16 = (BOM_UTF16_LE, BOM_UTF16_BE)
_PREAMBLE = r"(?is)\s*+(?:<\?xml[^>]*>\s*+|<!--.*?-->\s*+)*+"
_PAGE = re.compile(_PREAMBLE + r"<(?:!doctype\s+html|html|head|body|meta)[\s>]")
_FRAGMENT = re.compile(_PREAMBLE + r"<(?:p|div|h[1-6]|table|ul|ol|title|style|script|article|section)[\s>]")
_HEADERS = re.compile(r"(?:From .*\n)?(?:[\w-]+:.*(?:\n|$)(?:[ \t].*\n)*)+")
_MAIL_HEADER = re.compile(r"(?im)^(?:mime-version|message-id|received|return-path):")
_NOTEBOOK = re.compile(r'\s*\{\s*"cells"\s*:\s*\[\s*\{\s*"(?:attachments|cell_type)"')
_BY_SUFFIX = {
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".eml", ".mbox"), "mail"),
    ".ipynb": "notebook",
    **{f".{name}": name for name in ("pdf", "doc", "docx", "ppt", "pptx", "xlsx", "odt", "rtf", "epub")},
}
_JSON_SUFFIXES = ("", ".json", ".jsonl", ".ndjson", ".geojson")
_JSON_STRING = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?')
_DATA_URL = re.compile(r"(data:[\w/+.-]{1,80};base64,)[A-Za-z0-9+/=]{200,}")


def form_of(data: bytes, name: str) -> str:
    """By the first bytes, and by the name where they say nothing. `binary` is any other binary file."""
    head = data[:HEAD].decode("utf-16" if data.startswith(_UTF16) else "utf-8-sig", "replace")
    suffix = PurePosixPath(name.lower()).suffix
    if head.lstrip().startswith("%PDF-"):
        return "pdf"
    if head.startswith("{\\rtf"):
        return "rtf"
    if "\0" in head:
        return "pdf" if suffix == ".pdf" and "%PDF-" in head else "binary"
    # Markdown and templates often start with an element. Web sites export such HTML as DOC and XLS.
    if _PAGE.match(head) or (suffix in ("", ".doc", ".xls") and _FRAGMENT.match(head)):
        return "html"
    if (headers := _HEADERS.match(head)) and _MAIL_HEADER.search(headers[0]):
        return "mail"
    return "notebook" if _NOTEBOOK.match(head) else _BY_SUFFIX.get(suffix, "text")


def decode(data: bytes, declared: str | None = None) -> str:
    """Without a declared encoding, others are refused, since a guess would index the wrong letters."""
    # An editor that saves a file as UTF-8 leaves its old declaration in place.
    is_utf8 = declared and not data.isascii() and data.decode(errors="ignore").encode() == data
    declared = None if is_utf8 or (declared or "").startswith("utf") else declared
    encoding = "utf-16" if data.startswith(_UTF16) else declared or "utf-8-sig"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        problem = f"byte {error.start} is not {encoding.removesuffix('-sig').upper()}"
        raise Unreadable(f"{problem}; {READABLE}", "unsupported_file") from None
    if "\0" in text:
        raise Unreadable(f"the file holds NUL characters; {READABLE}", "unsupported_file")
    if "\x1b$B" in text:  # it passes for ASCII
        raise Unreadable(f"the file's encoding is ISO-2022-JP; {READABLE}", "unsupported_file")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_plain(data: bytes, name: str) -> str:
    text = without_data_urls(decode(data))
    is_json = PurePosixPath(name.lower()).suffix in _JSON_SUFFIXES and text.lstrip().startswith(("{", "["))
    return _JSON_STRING.sub(_unescaped, text) if is_json and "\\u" in text else text


def read_notebook(data: bytes) -> str:
    """The cells and what they printed, without pictures."""
    parts = []
    for cell in json.loads(decode(data))["cells"]:
        source = "".join(cell["source"])
        parts.append(f"```\n{source}\n```" if cell["cell_type"] == "code" else source)
        for output in cell.get("outputs", ()):
            parts.append("".join(output.get("text") or output.get("data", {}).get("text/plain", "")))
            if "ename" in output:
                parts.append(f"{output['ename']}: {output.get('evalue', '')}")
    return without_data_urls("\n\n".join(filter(None, parts)))


def without_data_urls(text: str) -> str:
    return _DATA_URL.sub(r"\1…", text)


def _unescaped(string: re.Match[str]) -> str:
    """String by string, so that numbers and layout stay as written, and JSON Lines is read too."""
    try:
        return json.dumps(json.loads(string[0]), ensure_ascii=False).encode().decode()
    except ValueError:  # not JSON after all, or half of a surrogate pair
        return string[0]
