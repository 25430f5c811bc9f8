"""Reads a thread backwards, as entries that a prompt keeps or drops whole."""

import base64
import heapq
import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any

from ...conversation import Media, Message, Part, Text, ToolCall, ToolResult
from ...dialects import seals
from ...dialects.content import media_from_url
from ...errors import BadRequest
from ...generation.window import weight_of
from ...store.objects import Stored
from ..files import FILES, open_file
from ..objects import Repository, Storage
from . import file_search
from .attachments import describe_attachments
from .images import image_type
from .private import StoredMessage, StoredRun, StoredStep
from .progress import STEPS, calls_of
from .threads import MESSAGES, position

MAX_BYTES = 32 * 2**20  # of text and images in one prompt, but for its latest entry


@dataclass(slots=True)
class Entry:
    """A message; or a step's calls with their results, and the text that came with them."""

    messages: list[Message]
    of_this_run: bool
    is_message: bool = True
    image_files: list[tuple[Media, str]] = field(default_factory=list)
    image_bytes: int = 0

    @property
    def weight(self) -> int:
        return sum(map(weight_of, self.messages))


@dataclass(slots=True)
class History:
    """The part of a thread that could fit in a prompt."""

    entries: list[Entry]  # newest first
    cuts: list[int]  # how many of them a prompt may hold, from the fewest up


def read_history(repo: Repository, run: StoredRun, max_weight: int | None) -> History:
    """Reads no further back than could fit. A prompt that is cut short starts with a user's message."""
    wanted = run.data["truncation_strategy"].get("last_messages")
    entries: list[Entry] = []
    cuts: list[int] = []
    weight = image_bytes = messages = 0
    for entry in _entries(repo, run):
        weight, image_bytes = weight + entry.weight, image_bytes + entry.image_bytes
        if messages and (weight > (max_weight or MAX_BYTES) or weight + image_bytes > MAX_BYTES):
            return History(entries, cuts or [len(entries)])
        entries.append(entry)
        if entry.messages[0].role == "user":
            cuts.append(len(entries))
        messages += entry.is_message and not entry.of_this_run
        if messages == wanted:
            break
    return History(entries, sorted({*cuts, len(entries)}))


async def load_images(storage: Storage, entries: list[Entry]) -> None:
    await storage.scope.reserve(sum(entry.image_bytes for entry in entries if entry.image_files) * 4 // 3)
    for entry in entries:
        for media, file_id in entry.image_files:
            _, file = await open_file(storage, file_id)
            with file:
                media.media_type, media.data = await storage.scope.share.run(_encode, file, file_id)


def _encode(file: IO[bytes], file_id: str) -> tuple[str | None, str]:
    content = file.read()
    return image_type(io.BytesIO(content), file_id), base64.b64encode(content).decode()


def _entries(repo: Repository, run: StoredRun) -> Iterator[Entry]:
    messages: Iterator[Stored[Any, Any]] = repo.each(MESSAGES, run.parent, newest_first=True)
    steps: Iterator[Stored[Any, Any]] = repo.each(STEPS, run.parent, newest_first=True)
    for stored in heapq.merge(messages, steps, key=position, reverse=True):
        if stored.kind == STEPS.name:
            if _is_answered(stored):
                yield _tool_entry(repo, run, stored)
        elif not (
            "step" in stored.private and _is_answered(repo.get(STEPS, stored.private["step"], run.parent))
        ):
            entry = _message(repo, stored)
            if entry.messages[0].parts:
                yield entry


def _is_answered(step: StoredStep) -> bool:
    return step.data["type"] == "tool_calls" and step.data["status"] == "completed"


def _message(repo: Repository, message: StoredMessage) -> Entry:
    parts: list[Part] = []
    entry = Entry([Message(message.data["role"], parts)], of_this_run=False)
    for block in message.data["content"]:
        if block["type"] == "text":
            parts += [Text(block["text"]["value"])] if block["text"]["value"] else []
        elif block["type"] == "image_url":
            media = media_from_url("image", block["image_url"]["url"], "image_url")
            media.detail = block["image_url"].get("detail")
            entry.image_bytes += len(media.data or "")
            parts.append(media)
        elif message.data["role"] == "user":  # the model has been told of the pictures that its code showed
            file_id = block["image_file"]["file_id"]
            if (file := repo.find(FILES, file_id)) is None:
                raise BadRequest(
                    f"message {message.id} shows file {file_id}, which is gone; delete the message"
                )
            media = Media("image", detail=block["image_file"].get("detail"))
            entry.image_files.append((media, file_id))
            entry.image_bytes += file.blob_size
            parts.append(media)
    if attached := describe_attachments(repo, message):
        parts.append(Text(f"\n\n{attached}"))
    if entry.image_bytes > 2 * MAX_BYTES:
        raise BadRequest(f"the images of message {message.id} have more than {2 * MAX_BYTES} bytes")
    return entry


def _tool_entry(repo: Repository, run: StoredRun, step: StoredStep) -> Entry:
    """The model's turn as it made it, with the upstream's own call ids, and then the results."""
    current = step.tag == run.id
    said = repo.find(MESSAGES, step.private["message"], run.parent) if step.private["message"] else None
    text = _message(repo, said).messages[0].parts if said else []
    thoughts = iter(run.private["reasoning"].get(step.id, ()))
    calls: list[Part] = []
    results: list[Part] = []
    for call, made in zip(calls_of(step.data), step.private["calls"], strict=True):
        calls.append(ToolCall(made["id"], made["name"], made["arguments"]))
        if call["type"] == "function":
            output = call["function"]["output"] or ""
        elif call["type"] == "code_interpreter":
            output = str(made["outcome"])
        else:
            output = file_search.output(call["file_search"], made["outcome"], current=current)
        results.append(ToolResult(made["id"], [Text(output)]))

    parts: list[Part] = []
    sources = {"text": iter(text), "call": iter(calls), "reasoning": map(seals.unpack, thoughts)}
    for kind in step.private["order"]:
        if part := next(sources[kind], None):
            parts.append(part)
    return Entry([Message("assistant", parts), Message("tool", results)], current, is_message=bool(said))
