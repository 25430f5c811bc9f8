"""A mail or a mailbox, with what is attached or forwarded, by Python's own parser."""

import re
from collections.abc import Callable, Iterator
from email import message_from_bytes, policy
from email.message import EmailMessage
from typing import cast

from w3lib.encoding import resolve_encoding

from .document import Document, Unreadable
from .html import read_html
from .pictures import may_hold_text
from .text import decode

Reader = Callable[[bytes, str], Document]

MAX_REMARKS = 10
_HEADERS = ("From", "To", "Cc", "Bcc", "Reply-To", "Date", "Subject")
_NOT_FOR_READING = re.compile(r"text/css|application/(x-)?(pkcs7|pgp)-signature")
_NEXT_MAIL = re.compile(rb"(?<=\n)(?=From \S+ .*\d\r?\n[\w-]+:)")


def read_mail(data: bytes, read: Reader) -> Document:
    """`read` reads an attachment."""
    data = data.removeprefix(b"\xef\xbb\xbf").lstrip()
    parts = [
        part
        for each in (_NEXT_MAIL.split(data) if data.startswith(b"From ") else [data])
        for part in _message(message_from_bytes(each, policy=policy.default), read)
    ]
    remarks = list(dict.fromkeys(part.unread for part in parts if part.unread))
    more = [f"and {len(remarks) - MAX_REMARKS} more"] if remarks[MAX_REMARKS:] else []
    text = "\n\n".join(filter(None, (part.text.strip() for part in parts)))
    return Document(text, "; ".join(remarks[:MAX_REMARKS] + more))


def _message(mail: EmailMessage, read: Reader) -> Iterator[Document]:
    yield Document("\n".join(f"{name}: {mail[name]}" for name in _HEADERS if mail[name]))
    yield from _parts(mail, read)


def _parts(part: EmailMessage, read: Reader) -> Iterator[Document]:
    if not part.is_multipart():
        if not _NOT_FOR_READING.fullmatch(part.get_content_type()):
            yield _leaf(part, read)
        return
    inner = cast(list[EmailMessage], part.get_payload())
    if part.get_content_subtype() == "alternative" and part.get_body(("html",)) is not None:
        inner = [each for each in inner if each.get_content_type() != "text/plain"]  # it says the same
    for each in inner:
        yield from (_message if part.get_content_maintype() == "message" else _parts)(each, read)


def _leaf(part: EmailMessage, read: Reader) -> Document:
    name, kind = part.get_filename() or "", part.get_content_type()
    content = cast(bytes, part.get_payload(decode=True))
    if kind.startswith("image/") and not part.is_attachment() and not may_hold_text(content):
        return Document("")
    # As mail programs do, it reads a label such as gb2312 as the wider encoding that senders mean.
    charset = resolve_encoding(label) if (label := part.get_content_charset()) else None
    try:
        if kind == "text/html":
            found = read_html(content, charset)
        elif kind == "text/plain" and not name:
            found = Document(decode(content, charset))
        else:
            is_text = charset and kind.startswith("text/")
            found = read(
                decode(content, charset).encode() if is_text else content, name or kind.replace("/", ".")
            )
    except Unreadable as unreadable:
        found = Document("", unreadable.reason.partition(";")[0])
    title = f"## Attachment: {name}\n\n" if name and found.text else ""
    which = f"the attachment {name[:100]!r}" if name else "a part of the mail"
    return Document(title + found.text, found.unread and f"{which} was not read whole ({found.unread})")
