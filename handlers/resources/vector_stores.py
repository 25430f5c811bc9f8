"""Vector stores, their files and file batches, and search."""

from typing import TypedDict

from ...gateway.errors import Unsupported
from ...gateway.resources.objects import Repository
from ...gateway.resources.vector_stores import file_batches
from ...gateway.resources.vector_stores import vector_stores as stores
from ...gateway.resources.vector_stores.indexing import text_of
from ...gateway.resources.vector_stores.private import StoredStoreFile
from ...gateway.resources.vector_stores.search import search
from ...gateway.resources.vector_stores.vector_stores import VECTOR_STORES
from ...generated import operations as op
from ...generated.models import (
    VectorStore,
    VectorStoreChange,
    VectorStoreDeleted,
    VectorStoreFile,
    VectorStoreFileBatch,
    VectorStoreFileBatchRequest,
    VectorStoreFileChange,
    VectorStoreFileContent,
    VectorStoreFileDeleted,
    VectorStoreFileList,
    VectorStoreFileRequest,
    VectorStoreList,
    VectorStoreRequest,
    VectorStoreSearchRequest,
    VectorStoreSearchResults,
)
from ..call import Call, handles
from ._storage import storage

POLL_AFTER = {"openai-poll-after-ms": "100"}


class _InStore(TypedDict):
    vector_store_id: str


class _InFile(_InStore):
    file_id: str


@handles(op.create_vector_store)
async def create_vector_store(call: Call[VectorStoreRequest]) -> VectorStore:
    model = stores.embedding_model(call.deployment, call.key)
    return await storage(call).write(
        lambda repo: stores.create_store(repo, model, call.key.id, call.body).data
    )


@handles(op.list_vector_stores)
async def list_vector_stores(call: Call[None, op.ListVectorStoresParameters]) -> VectorStoreList:
    return await storage(call).read(lambda repo: repo.page(VECTOR_STORES, call.parameters))


@handles(op.get_vector_store)
async def get_vector_store(call: Call[None, op.GetVectorStoreParameters]) -> VectorStore:
    return await storage(call).read(lambda repo: repo.get(VECTOR_STORES, _store_id(call)).data)


@handles(op.update_vector_store)
async def update_vector_store(call: Call[VectorStoreChange, op.UpdateVectorStoreParameters]) -> VectorStore:
    return await storage(call).write(lambda repo: stores.change_store(repo, _store_id(call), call.body).data)


@handles(op.delete_vector_store)
async def delete_vector_store(call: Call[None, op.DeleteVectorStoreParameters]) -> VectorStoreDeleted:
    await storage(call).delete(VECTOR_STORES, _store_id(call))
    return {"id": _store_id(call), "object": "vector_store.deleted", "deleted": True}


@handles(op.search_vector_store)
async def search_vector_store(
    call: Call[VectorStoreSearchRequest, op.SearchVectorStoreParameters],
) -> VectorStoreSearchResults:
    body = call.body
    if body.get("rewrite_query"):
        raise Unsupported("queries are searched as written; leave out rewrite_query", param="rewrite_query")
    queries = [body["query"]] if isinstance(body["query"], str) else body["query"]
    results = await search(
        storage(call),
        call,
        [_store_id(call)],
        queries,
        limit=int(body.get("max_num_results", 10)),
        threshold=body.get("ranking_options", {}).get("score_threshold", 0),
        filters=body.get("filters"),
    )
    return {
        "object": "vector_store.search_results.page",
        "search_query": queries,
        "data": results,
        "has_more": False,
        "next_page": None,
    }


@handles(op.create_vector_store_file)
async def create_vector_store_file(
    call: Call[VectorStoreFileRequest, op.CreateVectorStoreFileParameters],
) -> VectorStoreFile:
    member = await storage(call).write(
        lambda repo: stores.attach(
            repo,
            call.key.id,
            _store_id(call),
            call.body["file_id"],
            attributes=call.body.get("attributes"),
            chunking=call.body.get("chunking_strategy"),
        )
    )
    return member.data


@handles(op.list_vector_store_files)
async def list_vector_store_files(call: Call[None, op.ListVectorStoreFilesParameters]) -> VectorStoreFileList:
    return await storage(call).scan(lambda repo: stores.list_files(repo, _store_id(call), call.parameters))


@handles(op.get_vector_store_file)
async def get_vector_store_file(call: Call[None, op.GetVectorStoreFileParameters]) -> VectorStoreFile:
    call.reply_headers |= POLL_AFTER
    return await storage(call).read(lambda repo: _file(call, repo).data)


@handles(op.update_vector_store_file)
async def update_vector_store_file(
    call: Call[VectorStoreFileChange, op.UpdateVectorStoreFileParameters],
) -> VectorStoreFile:
    def update(repo: Repository) -> VectorStoreFile:
        member = _file(call, repo)
        member.data["attributes"] = call.body["attributes"] or {}
        repo.save(member)
        return member.data

    return await storage(call).write(update)


@handles(op.delete_vector_store_file)
async def delete_vector_store_file(
    call: Call[None, op.DeleteVectorStoreFileParameters],
) -> VectorStoreFileDeleted:
    await storage(call).write(lambda repo: repo.delete(_file(call, repo)))
    return {"id": call.parameters["file_id"], "object": "vector_store.file.deleted", "deleted": True}


@handles(op.get_vector_store_file_content)
async def get_vector_store_file_content(
    call: Call[None, op.GetVectorStoreFileContentParameters],
) -> VectorStoreFileContent:
    text = await text_of(storage(call), await storage(call).read(lambda repo: _file(call, repo)))
    return {
        "object": "vector_store.file_content.page",
        "data": [{"type": "text", "text": text}],
        "has_more": False,
        "next_page": None,
    }


@handles(op.create_vector_store_file_batch)
async def create_vector_store_file_batch(
    call: Call[VectorStoreFileBatchRequest, op.CreateVectorStoreFileBatchParameters],
) -> VectorStoreFileBatch:
    return await file_batches.create(storage(call), call.key.id, _store_id(call), call.body)


@handles(op.get_vector_store_file_batch)
async def get_vector_store_file_batch(
    call: Call[None, op.GetVectorStoreFileBatchParameters],
) -> VectorStoreFileBatch:
    call.reply_headers |= POLL_AFTER
    batch_id = call.parameters["batch_id"]
    return await storage(call).read(lambda repo: file_batches.find(repo, _store_id(call), batch_id).data)


@handles(op.cancel_vector_store_file_batch)
async def cancel_vector_store_file_batch(
    call: Call[None, op.CancelVectorStoreFileBatchParameters],
) -> VectorStoreFileBatch:
    return await file_batches.cancel(storage(call), _store_id(call), call.parameters["batch_id"])


@handles(op.list_vector_store_batch_files)
async def list_vector_store_batch_files(
    call: Call[None, op.ListVectorStoreBatchFilesParameters],
) -> VectorStoreFileList:
    batch_id = call.parameters["batch_id"]
    return await storage(call).scan(
        lambda repo: stores.list_files(repo, _store_id(call), call.parameters, batch_id)
    )


def _store_id(call: Call[object, _InStore]) -> str:
    return call.parameters["vector_store_id"]


def _file(call: Call[object, _InFile], repo: Repository) -> StoredStoreFile:
    return stores.store_file(repo, _store_id(call), call.parameters["file_id"])
