"""The team's files in Google's shape, and its resumable upload."""

import os
from typing import IO, cast
from urllib.parse import unquote

from ...gateway.dialects.gemini.files import LIFETIME, file_id_of, name_of
from ...gateway.dialects.gemini.spelling import fields
from ...gateway.errors import BadRequest, Unsupported
from ...gateway.resources import upload_tokens, uploads
from ...gateway.resources.files import FILES, StoredFile, media_type_of
from ...generated import operations as op
from ...generated.models import (
    FileBytes,
    GeminiEmpty,
    GeminiFile,
    GeminiFileList,
    GeminiUpload,
    GeminiUploadRequest,
    UploadRequest,
)
from ..call import Call, handles
from ._anthropic import moment, page_of
from ._storage import storage

_STATUS = "x-goog-upload-status"
_PAGE_SIZE, _LARGEST_PAGE = 10, 100


@handles(op.start_gemini_upload)
async def start_gemini_upload(call: Call[GeminiUploadRequest]) -> GeminiEmpty:
    file, headers = fields(call.body.get("file")), call.headers
    if _commands(call) != {"start"} or headers.get("x-goog-upload-protocol", "").lower() != "resumable":
        raise Unsupported("send `X-Goog-Upload-Protocol: resumable` and `X-Goog-Upload-Command: start`")
    if file.get("name"):
        raise Unsupported("file.name is not supported: the gateway names each file", param="file.name")
    size = _number(headers.get("x-goog-upload-header-content-length") or file.get("sizeBytes"))
    if not size:
        raise BadRequest("X-Goog-Upload-Header-Content-Length must be the file's size, of at least 1 byte")
    request: UploadRequest = {
        "bytes": size,
        "filename": file.get("displayName") or unquote(headers.get("x-goog-upload-file-name", ""))[:512],
        "mime_type": (file.get("mimeType") or headers.get("x-goog-upload-header-content-type", ""))[:255],
        "purpose": "user_data",
        "expires_after": {"anchor": "created_at", "seconds": LIFETIME},
    }
    request["filename"] = request["filename"] or "unnamed"
    upload = await storage(call).write(lambda repo: uploads.create(repo, request))
    token = upload_tokens.token_for(call.deployment, call.key.id, upload["id"])
    address = f"{_origin(call)}/upload/v1beta/files/{upload['id']}?token={token}"
    call.reply_headers |= {_STATUS: "active", "x-goog-upload-url": address}
    return {}


@handles(op.continue_gemini_upload)
async def continue_gemini_upload(call: Call[FileBytes, op.ContinueGeminiUploadParameters]) -> GeminiUpload:
    call.reply_headers[_STATUS] = "final"  # without one, the SDK sends a refused chunk again and again
    upload_id, commands, content = call.parameters["upload_id"], _commands(call), cast(IO[bytes], call.body)
    store = storage(call)
    await store.read(lambda repo: repo.get(uploads.UPLOADS, upload_id))
    if commands == {"cancel"}:
        await store.write(lambda repo: uploads.cancel(repo, upload_id))
    elif commands != {"query"} and not commands <= {"upload", "finalize"}:
        raise BadRequest("X-Goog-Upload-Command must be `upload`, `finalize`, both, `query` or `cancel`")
    if "upload" in commands and (size := content.seek(0, os.SEEK_END)):
        if (offset := _number(call.headers.get("x-goog-upload-offset"))) is None:
            raise BadRequest("X-Goog-Upload-Offset must be the number of bytes that were sent before")
        await uploads.add_part(store, upload_id, content, size, offset=offset)
    upload, parts = await store.read(lambda repo: uploads.with_parts(repo, upload_id))
    if "finalize" in commands and upload["status"] != "completed":
        upload = await uploads.complete(store, upload_id, {"part_ids": list(parts)})
    made = upload.get("file")
    call.reply_headers |= {
        _STATUS: {"pending": "active", "completed": "final"}.get(upload["status"], "cancelled"),
        "x-goog-upload-size-received": str(upload["bytes"] if made else sum(parts.values())),
    }
    return {"file": _shown(call, await store.read(lambda repo: repo.get(FILES, made["id"])))} if made else {}


@handles(op.list_gemini_files)
async def list_gemini_files(call: Call[None, op.ListGeminiFilesParameters]) -> GeminiFileList:
    token = call.parameters.get("pageToken")
    query = {
        "limit": min(call.parameters.get("pageSize") or _PAGE_SIZE, _LARGEST_PAGE),
        "after_id": token,
    }
    found, has_more = await storage(call).scan(lambda repo: page_of(repo, FILES, query))
    page: GeminiFileList = {"files": [_shown(call, each) for each in found]}
    if has_more:
        page["nextPageToken"] = found[-1].id
    return page


@handles(op.get_gemini_file)
async def get_gemini_file(call: Call[None, op.GetGeminiFileParameters]) -> GeminiFile:
    file_id = file_id_of(call.parameters["file_id"])
    return _shown(call, await storage(call).read(lambda repo: repo.get(FILES, file_id)))


@handles(op.delete_gemini_file)
async def delete_gemini_file(call: Call[None, op.DeleteGeminiFileParameters]) -> GeminiEmpty:
    await storage(call).delete(FILES, file_id_of(call.parameters["file_id"]))
    return {}


def _commands(call: Call) -> set[str]:
    return {each.strip() for each in call.headers.get("x-goog-upload-command", "").lower().split(",")}


def _number(given: object) -> int | None:
    text = str(given)
    return int(text) if text.isascii() and text.isdigit() and len(text) < 16 else None


def _origin(call: Call) -> str:
    """Where this caller reaches the gateway. In a container, that is not where it listens."""
    if call.deployment.config.server.public_url or "host" not in call.headers:
        return call.deployment.public_url
    scheme = "https" if call.headers.get("x-forwarded-proto", "").startswith("https") else "http"
    return f"{scheme}://{call.headers['host']}"


def _shown(call: Call, stored: StoredFile) -> GeminiFile:
    file, name = stored.data, name_of(stored.id)
    shown: GeminiFile = {
        "name": name,
        "displayName": file["filename"],
        "mimeType": media_type_of(stored),
        "sizeBytes": str(file["bytes"]),
        "createTime": moment(file["created_at"]),
        "updateTime": moment(file["created_at"]),
        "uri": f"{_origin(call)}/v1beta/{name}",
        "state": "ACTIVE",
        "source": "UPLOADED",
    }
    if expiry := file["expires_at"]:
        shown["expirationTime"] = moment(expiry)
    return shown
