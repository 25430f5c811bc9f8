"""Gives a file to the reader of its format. Each file has a process, so libraries are imported late."""

from email import message_from_bytes, policy
from email.message import Message
from typing import cast

from .document import Document, Unreadable
from .text import OLE, READABLE, decode, form_of, read_notebook, read_plain

_MAIL_HEADERS = ("From", "To", "Cc", "Date", "Subject")


def read(data: bytes, name: str) -> Document:
    form = form_of(data, name)
    if form == "binary":
        form = _binary_form(data, name)
    try:
        return _read_as(form, data, name)
    except (Unreadable, ImportError, MemoryError):
        raise
    except Exception as error:  # a damaged file can make a parser raise anything
        raise Unreadable(f"the file cannot be read as {form.upper()}: {str(error)[:200]}") from None


def _binary_form(data: bytes, name: str) -> str:
    import anydoc
    import puremagic

    if form := anydoc.format_from_bytes(data) or anydoc.format_from_extension(name.rpartition(".")[2]):
        return form
    try:
        kind = puremagic.from_string(data).lstrip(".").upper()
    except (puremagic.PureError, ValueError):
        kind = ""
    if data.startswith(b"PK\x03\x04"):  # puremagic names one of the many formats that are ZIP files
        kind = "ZIP"
    elif data.startswith(OLE):
        kind = "Outlook, or Office with a password"
    problem = f"the file's format is {kind}" if kind else "the file holds NUL characters"
    raise Unreadable(f"{problem}; {READABLE}", "unsupported_file")


def _read_as(form: str, data: bytes, name: str) -> Document:
    match form:
        case "text":
            return Document(read_plain(data, name))
        case "notebook":
            return Document(read_notebook(data))
        case "mail":
            return _read_mail(data)
        case "pdf":
            from .pdf import read_pdf

            return read_pdf(data)
        case "html":
            from .html import read_html

            return Document(read_html(data))
    from anydoc import Format

    from .office import read_office

    return read_office(decode(data).encode() if form == "csv" else data, cast(Format, form))


def _read_mail(data: bytes) -> Document:
    from w3lib.encoding import resolve_encoding

    from .html import html_to_text
    from .pictures import may_hold_text

    mail = message_from_bytes(data.removeprefix(b"\xef\xbb\xbf").lstrip(), policy=policy.default)
    parts, unread = ["\n".join(f"{name}: {mail[name]}" for name in _MAIL_HEADERS if mail[name])], []
    if (body := mail.get_body(("html", "plain"))) is not None:
        # As mail programs do, it reads a label such as gb2312 as the wider encoding that senders mean.
        charset = resolve_encoding(body.get_content_charset() or "utf-8")
        text = decode(cast(bytes, body.get_payload(decode=True)), charset)
        parts.append(html_to_text(text) if body.get_content_subtype() == "html" else text)
    others = {id(each) for part in mail.walk() if _is_choice(part) for each in part.get_payload()}
    for part in mail.walk():
        name = part.get_filename() or ""
        is_inline = part.get_content_maintype() == "image" and not part.is_attachment()
        is_decoration = is_inline and not may_hold_text(cast(bytes, part.get_payload(decode=True)))
        is_repeat = id(part) in others and part.get_content_subtype() == "plain"
        if part is body or part.is_multipart() or is_decoration or is_repeat:
            continue
        try:
            content = cast(bytes, part.get_payload(decode=True))
            if charset := part.get_content_charset():
                content = decode(content, resolve_encoding(charset)).encode()
            attached = read(content, name or f"part.{part.get_content_subtype()}")
        except Unreadable as unreadable:
            attached = Document("", unreadable.reason.partition(";")[0])
        if attached.text:
            parts.append(f"## Attachment: {name}\n\n{attached.text}" if name else attached.text)
        if attached.unread:
            unread.append(f"the attachment {name[:100]!r} was not read whole ({attached.unread})")
    return Document("\n\n".join(part.strip() for part in parts), "; ".join(unread[:10]))


def _is_choice(part: Message) -> bool:
    """Its parts say the same in several forms."""
    return part.is_multipart() and part.get_content_subtype() == "alternative"
