"""Fills in the files that a request names by id, and reads the documents that its model cannot take."""

import asyncio
import base64
import mimetypes
from pathlib import PurePosixPath
from typing import IO

from ..conversation import Media, Request, media_in
from ..dialects.gemini.contents import kind_of
from ..dialects.provider_ids import is_signed
from ..errors import BadRequest, Unsupported
from ..generation.hooks import Hook
from ..limits.limiter import Share
from ..models.catalog import Model
from ..scope import Scope
from ..store.disk import temporary_file
from ..upstreams.attachments import is_text, takes_file
from . import media_types
from .files import FILES, UNTYPED, media_type_of, open_file
from .objects import Storage
from .vector_stores.documents import Unreadable, read_text

MAX_FILES = 100  # that one request may have loaded or read
MAX_BYTES = 32 * 2**20  # of its stored files together; and again of the text that is read from its files
MAX_SECONDS = 60  # to load and read them all


class Attachments(Hook):
    """Fills a request's files in before it is counted."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    async def before(self, scope: Scope, model: Model, request: Request) -> None:
        if wanted := [media for media in media_in(request) if _needs_loading(media, model)]:
            await _attach(self._storage, model, wanted)


async def _attach(storage: Storage, model: Model, wanted: list[Media]) -> None:
    scope = storage.scope
    if len(wanted) > MAX_FILES:
        raise BadRequest(f"a request may have at most {MAX_FILES} files to load", code="too_many_files")
    ids = [media.file_id for media in wanted if media.file_id]
    size = await storage.read(lambda repo: sum(repo.get(FILES, each).blob_size for each in ids))
    if size > MAX_BYTES:
        raise _too_large("stored files")
    await scope.reserve(size * 4 // 3)  # as base64
    room = MAX_BYTES
    try:
        async with asyncio.timeout(MAX_SECONDS), scope.share.turn("file"):
            for media in wanted:
                await (
                    _load_stored(storage, model, media)
                    if media.file_id
                    else _read_inline(scope.share, model, media)
                )
                if (room := room - len(media.text or "")) < 0:
                    raise _too_large("files' text")
                scope.share.grow_to(scope.share.reserved + len(media.text or ""))
    except TimeoutError:
        message = (
            f"the files were not read in {MAX_SECONDS} seconds; send fewer at once, or use a vector store"
        )
        raise BadRequest(message, code="files_too_large") from None


def _too_large(what: str) -> BadRequest:
    message = f"a request's {what} may come to {MAX_BYTES} bytes; search more than that in a vector store"
    return BadRequest(message, code="files_too_large")


def _needs_loading(media: Media, model: Model) -> bool:
    if media.text is not None:
        return False
    if media.file_id:
        return media.data is None and not is_signed(media.file_id)
    return media.kind == "file" and bool(media.data) and not is_text(media) and not all(_takers(model, media))


def _takers(model: Model, media: Media) -> list[bool]:
    routes = [each.route for one in (model, *model.fallbacks) for each in one.destinations]
    return [takes_file(media, route.profile, route.supports) for route in routes]


async def _load_stored(storage: Storage, model: Model, media: Media) -> None:
    stored, file = await open_file(storage, media.file_id or "")
    with file:
        media.filename = name = stored.data["filename"]
        media.media_type = media_types.media_type(file.read(media_types.START), media_type_of(stored))
        kind = kind_of(media.media_type or "")
        if media.kind == "image" and kind != "image":
            message = f"file {stored.id} is not a PNG, JPEG, GIF or WebP picture"
            raise BadRequest(message, code="unsupported_content")
        media.kind = kind
        takers = _takers(model, media) if kind == "file" and not media.is_video else [True]
        if any(takers):
            file.seek(0)
            media.data = await storage.scope.share.run(lambda: base64.b64encode(file.read()).decode())
        if not all(takers):
            await _read(storage.scope.share, model, media, file, _with_suffix(name, media_type_of(stored)))


async def _read_inline(share: Share, model: Model, media: Media) -> None:
    name = _with_suffix(media.filename or "file", media.media_type)
    with temporary_file() as file:
        try:
            await share.run(lambda: file.write(base64.b64decode(media.data or "")))
        except ValueError:
            raise BadRequest(f"the data of {name[:100]!r} is not base64") from None
        file.flush()
        await _read(share, model, media, file, name)


def _with_suffix(name: str, media_type: str | None) -> str:
    if PurePosixPath(name).suffix or media_type == UNTYPED:
        return name
    return name + (mimetypes.guess_extension(media_type or "") or "")


async def _read(share: Share, model: Model, media: Media, file: IO[bytes], name: str) -> None:
    try:
        media.text = await read_text(share, file, name)
    except Unreadable as unreadable:
        if not any(_takers(model, media)):
            lacking = f"model {model.id!r} does not support file input such as {name[:100]!r}"
            message = f"{lacking}, and its text cannot be read: {unreadable.reason}"
            raise Unsupported(message, code="unsupported_content") from None
