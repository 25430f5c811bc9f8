"""The team's files, in Anthropic's shape."""

from typing import cast

from ...gateway.dialects.provider_ids import is_signed
from ...gateway.resources import files, provider_files
from ...gateway.resources.files import FILES, StoredFile
from ...gateway.resources.objects import Repository
from ...gateway.uploads import Upload
from ...generated import operations as op
from ...generated.models import (
    AnthropicFile,
    AnthropicFileDeleted,
    AnthropicFileList,
    AnthropicFileUpload,
)
from ..call import Call, Download, Stream, handles
from ._anthropic import moment, page_of
from ._storage import download, storage

_CURSOR = "page_"


@handles(op.create_anthropic_file)
async def create_anthropic_file(call: Call[AnthropicFileUpload]) -> AnthropicFile:
    upload, lifetime = cast(Upload, call.body["file"]), int(call.body.get("expires_in_seconds", 0))
    name = upload.name or "unnamed"
    return _shown(
        await files.store_file(
            storage(call), upload.file, name, "user_data", lifetime, media_type=upload.media_type
        )
    )


@handles(op.list_anthropic_files)
async def list_anthropic_files(call: Call[None, op.ListAnthropicFilesParameters]) -> AnthropicFileList:
    query = call.parameters

    def find(repo: Repository) -> tuple[list[StoredFile], bool]:
        if "scope_id" in query:  # no file here belongs to a session
            return [], False
        if "ids" in query:
            return [found for each in dict.fromkeys(query["ids"]) if (found := repo.find(FILES, each))], False
        after = query.get("page", "").removeprefix(_CURSOR) or query.get("after_id")
        return page_of(repo, FILES, {**query, "after_id": after})

    found, has_more = await storage(call).scan(find)
    return {
        "data": [_shown(each) for each in found],
        "first_id": found[0].id if found else None,
        "last_id": found[-1].id if found else None,
        "has_more": has_more,
        "next_page": _CURSOR + found[-1].id if has_more else None,
    }


@handles(op.get_anthropic_file)
async def get_anthropic_file(call: Call[None, op.GetAnthropicFileParameters]) -> AnthropicFile:
    if is_signed(file_id := call.parameters["file_id"]):
        described = await provider_files.description(call, file_id)
        return cast(AnthropicFile, {"expires_at": None, "downloadable": True} | described)
    return _shown(await storage(call).read(lambda repo: repo.get(FILES, file_id)))


@handles(op.download_anthropic_file)
async def download_anthropic_file(call: Call[None, op.DownloadAnthropicFileParameters]) -> Download | Stream:
    return await download(call, call.parameters["file_id"])


@handles(op.delete_anthropic_file)
async def delete_anthropic_file(call: Call[None, op.DeleteAnthropicFileParameters]) -> AnthropicFileDeleted:
    await storage(call).delete(FILES, call.parameters["file_id"])
    return {"id": call.parameters["file_id"], "type": "file_deleted"}


def _shown(stored: StoredFile) -> AnthropicFile:
    file = stored.data
    return {
        "id": file["id"],
        "type": "file",
        "filename": file["filename"],
        "mime_type": files.media_type_of(stored),
        "size_bytes": file["bytes"],
        "created_at": moment(file["created_at"]),
        "expires_at": moment(file["expires_at"]),
        "downloadable": True,
    }
