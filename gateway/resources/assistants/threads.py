"""Threads and their messages."""

from collections.abc import Sequence
from typing import Any, TypeVar

from ....generated.models import (
    MetadataUpdate,
    Run,
    Thread,
    ThreadAnnotation,
    ThreadContent,
    ThreadMessage,
    ThreadMessageRequest,
    ThreadRequest,
    ThreadTextBlock,
    ThreadUpdate,
)
from ... import clock
from ...dialects.content import media_from_url
from ...errors import BadRequest, Unsupported
from ...store.objects import Stored
from ..files import FILES
from ..objects import Kind, Repository
from .private import MessagePrivate, StoredThread, ThreadPrivate
from .tools import PayingKey, attach, resolve_resources

THREADS: Kind[Thread, ThreadPrivate] = Kind("thread", "thread_", delete_first="run")
MESSAGES: Kind[ThreadMessage, MessagePrivate] = Kind("message", "msg_")  # tagged with the run that wrote it
MAX_IMAGE_BYTES = 20 * 2**20
MAX_ATTACHMENTS = 500  # in one request, which is one transaction

WithMetadata = TypeVar("WithMetadata", Thread, ThreadMessage, Run)


def create(repo: Repository, paying_key: PayingKey, request: ThreadRequest) -> StoredThread:
    data: Thread = {
        "id": THREADS.new_id(),
        "object": "thread",
        "created_at": int(clock.now()),
        "metadata": request.get("metadata") or {},
        "tool_resources": resolve_resources(repo, paying_key, request.get("tool_resources"), for_thread=True),
    }
    private: ThreadPrivate = {"newest": 0, "active_run": None, "searches": 0}
    thread = repo.add(THREADS, data["id"], data, private=private)
    add_messages(repo, paying_key, thread, request.get("messages") or ())
    return thread


def update(repo: Repository, paying_key: PayingKey, thread: StoredThread, change: ThreadUpdate) -> Thread:
    if "tool_resources" in change:
        resources = resolve_resources(repo, paying_key, change["tool_resources"], for_thread=True)
        thread.data["tool_resources"] = resources
    return relabel(repo, thread, change)


def relabel(repo: Repository, stored: Stored[WithMetadata, Any], change: MetadataUpdate) -> WithMetadata:
    if "metadata" in change:
        stored.data["metadata"] = change["metadata"] or {}
    repo.save(stored)
    repo.check_quota()
    return stored.data


def next_id(thread: StoredThread, kind: Kind[Any, Any]) -> str:
    """An id for a message or a step, behind all others of either kind. Save the thread."""
    fresh = kind.new_id(after=f"{thread.private['newest']:014x}")
    thread.private["newest"] = int(fresh.removeprefix(kind.prefix)[:14], 16)
    return fresh


def position(stored: Stored[Any, Any]) -> str:
    """Orders a thread's messages and steps together."""
    return stored.id.partition("_")[2]


def check_idle(thread: StoredThread) -> None:
    # Programs match on these words, which are OpenAI's.
    if run_id := thread.private["active_run"]:
        raise BadRequest(f"Thread {thread.id} already has an active run {run_id}.", code="thread_busy")


def add_messages(
    repo: Repository, paying_key: PayingKey, thread: StoredThread, requests: Sequence[ThreadMessageRequest]
) -> list[ThreadMessage]:
    if run_id := thread.private["active_run"]:
        message = f"Can't add messages to {thread.id} while a run {run_id} is active."
        raise BadRequest(message, code="thread_busy")
    if sum(len(request.get("attachments") or ()) for request in requests) > MAX_ATTACHMENTS:
        raise BadRequest(f"one request may attach at most {MAX_ATTACHMENTS} files", param="attachments")
    added = []
    for request in requests:
        data = blank_message(thread)
        data["role"], data["content"] = request["role"], _content(repo, request)
        data["status"], data["completed_at"] = "completed", data["created_at"]
        data["attachments"], data["metadata"] = (
            request.get("attachments") or [],
            request.get("metadata") or {},
        )
        for attachment in data["attachments"]:
            if not attach(repo, paying_key, thread.data["tool_resources"], attachment):
                continue
            unchecked = thread.private.setdefault("unchecked_files", [])
            if attachment["file_id"] not in unchecked:
                unchecked[:] = [*unchecked[1 - MAX_ATTACHMENTS :], attachment["file_id"]]
        added.append(repo.add(MESSAGES, data["id"], data, parent=thread.id).data)
    repo.save(thread)
    return added


def delete_message(repo: Repository, thread_id: str, message_id: str) -> None:
    run_id = repo.get(THREADS, thread_id).private["active_run"]
    message = repo.get(MESSAGES, message_id, thread_id)
    if run_id and message.tag == run_id:
        raise BadRequest(f"message {message_id} belongs to the active run {run_id}", code="thread_busy")
    repo.delete(message)


def blank_message(thread: StoredThread) -> ThreadMessage:
    return {
        "id": next_id(thread, MESSAGES),
        "object": "thread.message",
        "created_at": int(clock.now()),
        "thread_id": thread.id,
        "role": "assistant",
        "content": [],
        "status": "in_progress",
        "assistant_id": None,
        "run_id": None,
        "attachments": [],
        "metadata": {},
        "completed_at": None,
        "incomplete_at": None,
        "incomplete_details": None,
    }


def text_block(text: str, citations: Sequence[ThreadAnnotation] = ()) -> ThreadTextBlock:
    return {"type": "text", "text": {"value": text, "annotations": list(citations)}}


def _content(repo: Repository, request: ThreadMessageRequest) -> list[ThreadContent]:
    if isinstance(request["content"], str):
        return [text_block(request["content"])]
    blocks: list[ThreadContent] = []
    for index, part in enumerate(request["content"]):
        param = f"content[{index}]"
        if part["type"] == "text":
            blocks.append(text_block(part["text"]))
            continue
        if request["role"] != "user":
            raise Unsupported("only a user's message can hold an image", param=param)
        if part["type"] == "image_url":
            media_from_url("image", part["image_url"]["url"], f"{param}.image_url.url")
        elif repo.get(FILES, part["image_file"]["file_id"]).blob_size > MAX_IMAGE_BYTES:
            raise BadRequest(f"an image file may have at most {MAX_IMAGE_BYTES} bytes", param=param)
        blocks.append(part)
    return blocks
