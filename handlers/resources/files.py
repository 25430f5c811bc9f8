"""Storing, listing, reading and deleting files."""

from typing import cast

from ...gateway.resources import files
from ...gateway.resources.files import FILES
from ...gateway.uploads import Upload
from ...generated import operations as op
from ...generated.models import FileDeleted, FileList, FileObject, FileUpload
from ..call import Call, Download, Stream, handles
from ._storage import download, storage

MAX_PAGE_SIZE = 10_000  # the default too, since OpenAI's callers expect all their files in one page


@handles(op.create_file)
async def create_file(call: Call[FileUpload]) -> FileObject:
    upload, expiry = cast(Upload, call.body["file"]), call.body.get("expires_after")
    lifetime = int(expiry["seconds"]) if expiry else None
    stored = await files.store_file(storage(call), upload.file, upload.name, call.body["purpose"], lifetime)
    return stored.data


@handles(op.list_files)
async def list_files(call: Call[None, op.ListFilesParameters]) -> FileList:
    query: op.ListFilesParameters = {"limit": MAX_PAGE_SIZE, **call.parameters}
    return await storage(call).scan(lambda repo: repo.page(FILES, query, tag=query.get("purpose")))


@handles(op.get_file)
async def get_file(call: Call[None, op.GetFileParameters]) -> FileObject:
    return await storage(call).read(lambda repo: repo.get(FILES, call.parameters["file_id"]).data)


@handles(op.download_file)
async def download_file(call: Call[None, op.DownloadFileParameters]) -> Download | Stream:
    return await download(call, call.parameters["file_id"])


@handles(op.download_container_file)
async def download_container_file(call: Call[None, op.DownloadContainerFileParameters]) -> Download | Stream:
    return await download(call, call.parameters["file_id"], call.parameters["container_id"])


@handles(op.delete_file)
async def delete_file(call: Call[None, op.DeleteFileParameters]) -> FileDeleted:
    file_id = call.parameters["file_id"]
    await storage(call).delete(FILES, file_id)
    return {"id": file_id, "object": "file", "deleted": True}
