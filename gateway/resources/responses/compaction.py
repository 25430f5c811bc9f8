"""`/responses/compact`: the model writes a summary, which stands in for the conversation from then on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import cast

from ....generated.models import CompactedResponse, CompactRequest, ResponsesRequest
from ...conversation import Json, Media, Message, Opaque, Part, Text, ToolCall, ToolResult
from ...dialects.responses import summaries
from ...dialects.responses.caller_answer import write_usage
from ...dialects.responses.caller_request import input_items, read_request
from ...dialects.responses.output import ID_PREFIX
from ...errors import BadRequest, NotFound
from ...generation.generate import generate, whole_answer
from ...limits.json_text import json_as_text
from ...models.catalog import Model
from ...scope import Scope
from ..attachments import Attachments
from ..objects import Storage
from .history import PREVIOUS_NOT_FOUND, gather
from .items import Item, shown, type_of, with_id

_INSTRUCTIONS = (
    "You are given the transcript of a conversation. Write the summary from which an assistant will carry "
    "it on, with nothing else to go by. Keep what the user wants, in the user's words where they matter; "
    "every fact, name, number and decision; what tools found; and what is still to be done."
)
_REQUEST = "\n\n[End of transcript] Write the summary now, and nothing else."
# The user's words that stay. A byte for each token of the window fills about a quarter of it.
_KEPT_BYTES = 80_000
_MESSAGE_BYTES = 16  # for a message's framing
_SETTINGS = (
    "model",
    "instructions",
    "max_output_tokens",
    "previous_response_id",
    "prompt_cache_key",
    "reasoning",
    "service_tier",
)


async def open_compaction(storage: Storage, given: CompactRequest) -> "Compaction":
    body = cast(ResponsesRequest, {name: value for name, value in given.items() if name in _SETTINGS})
    try:
        found = await gather(storage, body, input_items(given), {})
    except BadRequest as refusal:
        if refusal.code != PREVIOUS_NOT_FOUND:
            raise
        raise NotFound(refusal.message, code=refusal.code, param=refusal.param) from None
    return await storage.scope.share.run_if_heavy(Compaction, storage, body, [*found.history, *found.own])


class Compaction:
    """Writes the summary. System messages, the user's latest words and unanswered calls stay beside it."""

    def __init__(self, storage: Storage, body: ResponsesRequest, items: list[Item]) -> None:
        self._storage = storage
        self._pending = items[_first_pending(items) :]
        request, _ = read_request({**body, "input": items})
        if request.original and request.original.refusal:
            raise request.original.refusal  # the summary would lose it
        request.original, request.hosted_tools = None, []
        said = request.messages[1:] if body.get("instructions") else request.messages  # they are sent anew
        if not said:
            raise BadRequest("input must hold at least one message", param="input")
        system = [part for message in said if message.role == "system" for part in message.parts]
        self._said = list(_said(items))
        shown_again = {text for role, texts in self._said if role != "user" for text in texts}
        texts = (part.text for part in system if isinstance(part, Text) and part.text not in shown_again)
        self._system = list(dict.fromkeys(texts))  # those that an earlier compaction item held
        self._transcript = _joined([part for message in request.messages for part in _as_text(message)])
        prompt = Message("user", _joined([*self._transcript, Text(_REQUEST)]))
        messages = [Message("system", [Text(_INSTRUCTIONS)]), prompt]
        self.request = replace(request, messages=messages, tools=[], tool_choice=None, shows_reasoning=False)

    async def run(self, scope: Scope, model: Model) -> CompactedResponse:
        answer = await whole_answer(generate(scope, model, self.request, hooks=[Attachments(self._storage)]))
        choice = answer.choices[0]
        summary = "".join(part.text for part in choice.parts if isinstance(part, Text)).strip()
        room = min(model.preferred.window.size or _KEPT_BYTES, _KEPT_BYTES)
        if not summary or choice.has_refusal or choice.finish == "content_filter":
            # Nothing is made shorter, but nothing is lost.
            room = 0
            summary = "".join(part.text for part in self._transcript if isinstance(part, Text)).strip()
        token = summaries.pack(summaries.Summary(self._system, summary))
        compaction: Item = {"type": "compaction", "id": f"cmp_{answer.id}_0", "encrypted_content": token}
        kept = _kept(self._said, room)
        items = [shown(with_id(item, answer.id, at)) for at, item in enumerate([*kept, *self._pending], 1)]
        return {
            "id": ID_PREFIX + answer.id,
            "object": "response.compaction",
            "created_at": answer.created,
            "output": [*items[: len(kept)], compaction, *items[len(kept) :]],
            "usage": write_usage(answer.usage),
        }


def _said(items: Sequence[Item]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The role and the texts of each message that is not the model's, and of a system message once."""
    seen = set()
    for item in items:
        if type_of(item) == "message" and item.get("role") != "assistant":
            message = cast(Json, shown(item))
            texts = tuple(part["text"] for part in message["content"] if part.get("type") == "input_text")
            if texts and (message["role"] == "user" or texts not in seen):
                yield message["role"], texts
            if message["role"] != "user":
                seen.add(texts)


def _kept(said: Sequence[tuple[str, tuple[str, ...]]], room: int) -> list[Item]:
    """All system messages, and the latest of the user's that fit in `room` bytes."""
    kept = []
    for role, texts in reversed(said):
        size = _MESSAGE_BYTES + sum(len(text[: room + 1].encode()) for text in texts) if role == "user" else 0
        if size <= room:
            room -= size
            kept.append({"role": role, "content": [{"type": "input_text", "text": text} for text in texts]})
    return cast(list[Item], kept[::-1])


def _first_pending(items: Sequence[Item]) -> int:
    """Where the model's last step begins, if the items end with its calls."""
    start = len(items)
    if items and type_of(items[-1]) in ("function_call", "custom_tool_call", "tool_search_call"):
        while start and (
            type_of(items[start - 1]).endswith(("_call", "reasoning"))
            or items[start - 1].get("role") == "assistant"
        ):
            start -= 1
    return start


def _as_text(message: Message) -> Iterator[Text | Media]:
    """Providers refuse past calls in a request that offers no tools, so calls go as text too."""
    yield Text(f"\n\n[{message.role}]")
    for part in message.parts:
        if isinstance(part, ToolCall):
            yield Text(f"\nCall {part.id}: {part.name}({part.arguments})")
        elif isinstance(part, ToolResult):
            yield Text(f"\nResult of {part.call_id}:\n")
            yield from part.content
        elif isinstance(part, Opaque) and not part.is_optional:  # an MCP call, or its approval
            yield Text(f"\n{json_as_text(part.wire)}")
        elif isinstance(part, Text | Media):
            yield from (Text("\n"), part)


def _joined(parts: Sequence[Part]) -> list[Part]:
    joined: list[Part] = []
    for is_text, group in groupby(parts, lambda part: isinstance(part, Text)):
        run = list(group)
        joined += [Text("".join(part.text for part in run if isinstance(part, Text)))] if is_text else run
    return joined
