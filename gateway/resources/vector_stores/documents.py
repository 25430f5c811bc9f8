"""The text of an uploaded file.

All but plain text is read in a child process, so that a file that takes too long or too much memory costs one
process, and never slows the gateway's requests.
"""

import asyncio
import os
import re
import signal
import sys
from typing import IO

import orjson

from ... import extras
from ...limits.limiter import Share
from . import readers
from .readers.document import MAX_SECONDS, MAX_TEXT_BYTES, TOO_MUCH_TEXT, Document, Unreadable
from .readers.text import HEAD, form_of, read_plain

__all__ = ["Document", "Unreadable", "read_document", "read_text"]

MAX_FILE_BYTES = 128 * 2**20


async def read_document(share: Share, file: IO[bytes], filename: str) -> Document:
    """`file` is on disk."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if size > MAX_FILE_BYTES:
        raise Unreadable(f"the file is larger than {MAX_FILE_BYTES} bytes; split it")
    # Only the suffix, since any user of the machine can see a process's arguments.
    name = "file" + "".join(re.findall(r"\.\w{1,16}$", filename.lower(), re.ASCII))
    form, can_parse = form_of(file.read(HEAD), name), extras.is_installed("documents")
    if form == "text" or (form == "csv" and not can_parse):
        if size > MAX_TEXT_BYTES:
            raise Unreadable(TOO_MUCH_TEXT)
        file.seek(0)
        document = Document(await share.run(lambda: read_plain(file.read(), name)))
    elif can_parse:
        document = await _read_in_child(file, name)
    else:
        raise Unreadable("the operator must install Tollway's extra `documents`", "unsupported_file")
    if not document.text or document.text.isspace():
        raise Unreadable("the file has no text")
    return document


async def read_text(share: Share, file: IO[bytes], filename: str) -> str:
    """For a prompt: the text, and a note of what is missing from it."""
    document = await read_document(share, file, filename)
    return f"{document.text}\n\n[Of this file, {document.unread}.]" if document.unread else document.text


async def _read_in_child(file: IO[bytes], name: str) -> Document:
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", readers.__name__, name),
        stdin=file,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,  # the libraries' warnings quote the file
        start_new_session=True,  # Ctrl-C is for the gateway, which then hands the job back
    )
    try:
        output, _ = await asyncio.wait_for(child.communicate(), MAX_SECONDS)
    except TimeoutError:
        raise Unreadable(f"the file takes more than {MAX_SECONDS} seconds to read; split it") from None
    finally:
        if child.returncode is None:
            child.kill()
            await child.wait()
    if child.returncode in (-signal.SIGABRT, -signal.SIGSEGV):  # how native code runs out of memory
        raise Unreadable("the file is damaged, or takes too much memory to read; split it")
    if child.returncode:
        raise ChildProcessError(f"the document reader ended with status {child.returncode}")
    result = orjson.loads(output)
    if "reason" in result:
        raise Unreadable(**result)
    return Document(**result)
