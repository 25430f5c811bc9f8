"""A team's files. The bytes are in a blob with a name of ours, so a file's own name is only ever text."""

import mimetypes
import os
from pathlib import PurePosixPath
from typing import IO, TypedDict

from ...generated.models import FileObject, FilePurpose
from .. import clock
from ..errors import NotFound
from ..store.objects import Stored
from .objects import Kind, Repository, Storage


class FilePrivate(TypedDict, total=False):
    media_type: str  # as the caller declared it
    container: str  # the sandbox whose code made it


StoredFile = Stored[FileObject, FilePrivate]
FILES: Kind[FileObject, FilePrivate] = Kind("file", "file-")
UNTYPED = "application/octet-stream"


def media_type_of(stored: StoredFile) -> str:
    """As it was declared, or else by the file's name."""
    if (declared := stored.private.get("media_type", UNTYPED)) != UNTYPED:
        return declared
    return mimetypes.types_map.get(PurePosixPath(stored.data["filename"]).suffix.lower(), UNTYPED)


def add_file(
    repo: Repository,
    blob: str,
    size: int,
    filename: str,
    purpose: FilePurpose,
    lifetime: int | None = None,
    *,
    media_type: str = "",
    parent: str = "",
    file_id: str | None = None,
    container: str = "",
) -> StoredFile:
    """Makes a file of a blob from `Storage.new_blob`. For results of work, so the quota is not checked.

    A file with a `parent` is found only through that object, and is deleted with it.
    """
    now = int(clock.now())
    data: FileObject = {
        "id": file_id or repo.new_id(FILES, parent),
        "object": "file",
        "bytes": size,
        "created_at": now,
        "expires_at": now + lifetime if lifetime else None,
        "filename": filename,
        "purpose": purpose,
        "status": "processed",
    }
    private: FilePrivate = {"media_type": media_type[:255]} if media_type else {}
    if container:
        private["container"] = container
    stored = Stored(
        repo.team_id, FILES.name, parent, data["id"], data, private, tag=purpose, blob=blob, blob_size=size
    )
    stored.expires_at = data["expires_at"]
    repo.save(stored)
    return stored


async def store_file(
    storage: Storage,
    content: IO[bytes],
    filename: str,
    purpose: FilePurpose,
    lifetime: int | None = None,
    *,
    media_type: str = "",
) -> StoredFile:
    """Stores all of a seekable file, within the team's quota. `lifetime` is in seconds."""
    size = content.seek(0, os.SEEK_END)

    def add(repo: Repository) -> StoredFile:
        stored = add_file(repo, blob, size, filename, purpose, lifetime, media_type=media_type)
        repo.check_quota()
        return stored

    await storage.read(lambda repo: repo.check_quota(size, in_blob=True))
    async with storage.new_blob(content) as blob:
        return await storage.write(add)


async def open_file(storage: Storage, file_id: str, parent: str = "") -> tuple[StoredFile, IO[bytes]]:
    """The caller closes it. It stays readable even if the file is deleted meanwhile."""
    stored = await storage.read(lambda repo: repo.get(FILES, file_id, parent))
    assert stored.blob
    try:
        return stored, await storage.deployment.blobs.open(stored.blob)
    except FileNotFoundError:
        await storage.read(lambda repo: repo.get(FILES, file_id, parent))  # deleted just now
        await storage.deployment.replicas.check_shared()
        raise NotFound(f"the contents of file {file_id!r} are missing from the gateway's storage") from None
