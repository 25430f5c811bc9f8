"""A file that arrives in parts. Until they are joined, each is a child of the upload."""

import hashlib
from typing import IO, TypedDict

from ...generated.models import CompleteUploadRequest, MultipartUpload, UploadPart, UploadRequest
from .. import clock
from ..errors import BadRequest, NotFound
from ..store.disk import temporary_file
from ..store.objects import Stored
from .files import add_file
from .objects import Kind, Repository, Storage

LIFETIME = 3600
MAX_PARTS = 1000
MAX_PART_BYTES = 64 * 2**20
_CHUNK = 2**20


class UploadPrivate(TypedDict):
    media_type: str
    lifetime: int | None  # of the file, in seconds
    parts: int


StoredUpload = Stored[MultipartUpload, UploadPrivate]
UPLOADS: Kind[MultipartUpload, UploadPrivate] = Kind("upload", "upload_")
PARTS: Kind[UploadPart] = Kind("upload part", "part_")


def create(repo: Repository, request: UploadRequest) -> MultipartUpload:
    now, expiry = int(clock.now()), request.get("expires_after")
    upload: MultipartUpload = {
        "id": UPLOADS.new_id(),
        "object": "upload",
        "bytes": int(request["bytes"]),
        "created_at": now,
        "expires_at": now + LIFETIME,
        "filename": request["filename"],
        "purpose": request["purpose"],
        "status": "pending",
        "file": None,
    }
    repo.check_quota(upload["bytes"], in_blob=True)
    private: UploadPrivate = {
        "media_type": request["mime_type"],
        "lifetime": int(expiry["seconds"]) if expiry else None,
        "parts": 0,
    }
    return repo.add(UPLOADS, upload["id"], upload, private=private, expires_at=upload["expires_at"]).data


async def add_part(
    storage: Storage, upload_id: str, content: IO[bytes], size: int, *, offset: int | None = None
) -> UploadPart:
    """A part with an `offset` must follow those before it, and end within the file."""

    def checked(repo: Repository) -> StoredUpload:
        upload = _pending(repo, upload_id)
        if size > (most := min(MAX_PART_BYTES, upload.data["bytes"])):
            raise BadRequest(f"data: a part of this upload has at most {most} bytes", param="data")
        if offset is not None:
            if offset != (received := sum(part.blob_size for part in repo.each(PARTS, upload.id))):
                raise BadRequest(f"the offset is {offset}, but {received} bytes have come; go on from there")
            if offset + size > upload.data["bytes"]:
                raise BadRequest(
                    f"the upload was made for {upload.data['bytes']} bytes, and this passes that"
                )
        if upload.private["parts"] >= MAX_PARTS:
            raise BadRequest(f"an upload has at most {MAX_PARTS} parts; send larger ones", param="data")
        repo.check_quota(size, in_blob=True)
        return upload

    def add(repo: Repository) -> UploadPart:
        upload = checked(repo)
        upload.private["parts"] += 1
        repo.save(upload)
        part = UploadPart(
            id=repo.new_id(PARTS, upload.id),
            object="upload.part",
            created_at=int(clock.now()),
            upload_id=upload.id,
        )
        return repo.add(PARTS, part["id"], part, parent=upload.id, blob=blob, blob_size=size).data

    await storage.read(checked)
    async with storage.new_blob(content) as blob:
        return await storage.write(add)


def with_parts(repo: Repository, upload_id: str) -> tuple[MultipartUpload, dict[str, int]]:
    """The upload, and the size of each of its parts by id, in the order in which they came."""
    upload = repo.get(UPLOADS, upload_id)
    return upload.data, {part.id: part.blob_size for part in repo.each(PARTS, upload.id)}


async def complete(storage: Storage, upload_id: str, request: CompleteUploadRequest) -> MultipartUpload:
    def blobs_of_parts(repo: Repository) -> list[str]:
        upload = _pending(repo, upload_id)
        parts = [repo.get(PARTS, part_id, upload.id) for part_id in request["part_ids"]]
        if (size := sum(part.blob_size for part in parts)) != upload.data["bytes"]:
            message = (
                f"part_ids: the parts have {size} bytes, but the upload was made for {upload.data['bytes']}"
            )
            raise BadRequest(message, param="part_ids")
        return [part.blob or "" for part in parts]

    def finish(repo: Repository) -> MultipartUpload:
        upload = _pending(repo, upload_id)
        data, private = upload.data, upload.private
        # The file takes the place of its parts, so the team's total does not grow.
        data["file"] = add_file(
            repo,
            blob,
            data["bytes"],
            data["filename"],
            data["purpose"],
            private["lifetime"],
            media_type=private["media_type"],
        ).data
        data["status"] = "completed"
        return _without_parts(repo, upload)

    # In turn, so that a request which is sent twice finds the upload completed, and makes no second copy.
    async with storage.scope.share.turn("file"):
        blobs = await storage.read(blobs_of_parts)
        with temporary_file() as whole:
            digest = await _join(storage, blobs, whole)
            if (request.get("md5") or digest).lower() != digest:
                raise BadRequest(f"md5: that of the parts, in this order, is {digest}", param="md5")
            async with storage.new_blob(whole) as blob:
                return await storage.write(finish)


def cancel(repo: Repository, upload_id: str) -> MultipartUpload:
    upload = _pending(repo, upload_id)
    upload.data["status"] = "cancelled"
    return _without_parts(repo, upload)


async def _join(storage: Storage, blobs: list[str], whole: IO[bytes]) -> str:
    digest = hashlib.md5(usedforsecurity=False)

    def append(part: IO[bytes]) -> None:
        while chunk := part.read(_CHUNK):
            digest.update(chunk)
            whole.write(chunk)

    for name in blobs:
        try:
            part = await storage.deployment.blobs.open(name)
        except FileNotFoundError:
            raise NotFound("a part is gone: the upload was cancelled, or has expired") from None
        with part:
            await storage.scope.share.run(append, part)
    return digest.hexdigest()


def _pending(repo: Repository, upload_id: str) -> StoredUpload:
    upload = repo.get(UPLOADS, upload_id)
    if upload.data["status"] != "pending":
        raise BadRequest(f"the upload is already {upload.data['status']}", code="upload_not_pending")
    return upload


def _without_parts(repo: Repository, upload: StoredUpload) -> MultipartUpload:
    repo.save(upload)
    while not repo.delete_some_children(upload):
        pass
    return upload.data
