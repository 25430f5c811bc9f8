"""Gives a file to the reader of its format. Each file has a process, so libraries are imported late."""

from typing import cast

from .document import Document, Unreadable
from .text import OLE, READABLE, decode, form_of, read_notebook, read_plain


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
            from .mail import read_mail

            return read_mail(data, read)
        case "pdf":
            from .pdf import read_pdf

            return read_pdf(data)
        case "html":
            from .html import read_html

            return read_html(data)
    from anydoc import Format

    from .office import read_office

    return read_office(decode(data).encode() if form == "csv" else data, cast(Format, form))
