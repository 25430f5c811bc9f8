"""Asks providers to cache prompts: with marks where they cache only on request, and with a key elsewhere.

Like the steps of `adapt`, these set fields of its shallow copy, and replace what they would change.
"""

import hashlib
from dataclasses import replace
from itertools import takewhile
from typing import TypeVar

from ..conversation import (
    CacheMark,
    Json,
    Media,
    Message,
    Opaque,
    Part,
    Reasoning,
    Request,
    Text,
    Tool,
    ToolResult,
    cache_marks,
)
from ..errors import Unsupported

MOST_MARKS = 4
OPENING = 1024  # characters of the first message that a derived key stands for
_MARK = CacheMark()
OPTIONS = "prompt_cache_options"
_USUAL_LIFETIME = "30m"  # a longer one has a dearer write, which the price list lacks
_BREAKPOINT = b'"prompt_cache_breakpoint":'  # within a string its quotes would be escaped
_SENT_MARKS = (b'"cache_control":', b'"cachePoint":')

Marked = TypeVar("Marked", bound=Part | Tool)


def place_marks(request: Request, *, automatic: bool) -> None:
    """A caller's own marks are kept, as far as the limit allows, and nothing is added to them."""
    count = sum(1 for _ in cache_marks(request))
    if count > MOST_MARKS:
        _drop_marks(request, count - MOST_MARKS)
    elif automatic and not (count or request.marks_cache or request.is_internal):
        _add_marks(request)


def cache_key(request: Request, *, automatic: bool) -> str | None:
    """It differs between teams, which share the provider's account, and shows the provider nothing."""
    given = request.source.get("prompt_cache_key")
    if request.team_id is None or request.raw or not (given or automatic):
        return None
    if not given:
        texts = (part.text for each in request.messages[:1] for part in each.parts if isinstance(part, Text))
        given = next(texts, "")[:OPENING]
    return hashlib.sha256(f"{request.team_id} {given}".encode(errors="replace")).hexdigest()[:32]


def options(request: Request, *, has_breakpoints: bool, has_marks: bool) -> Json:
    """The body's `prompt_cache_options`, for a model that has breakpoints. What has no effect is noted."""
    given = request.source.get(OPTIONS)
    if not isinstance(given, dict):
        return {}
    if has_breakpoints and given.get("ttl") not in (None, _USUAL_LIFETIME):
        raise _unpriced(f"{OPTIONS}.ttl")
    honoured: tuple[str, ...] = ("mode", "ttl") if has_breakpoints else ("mode",) if has_marks else ()
    honoured += ("prewarm",) * request.is_native
    known = ("mode", "ttl", "comparison_response_id")
    request.notes.drop(*(f"{OPTIONS}.{name}" for name in known if given.get(name) and name not in honoured))
    sent = {name: given[name] for name in honoured if given.get(name)}
    return {OPTIONS: sent} if (has_breakpoints or request.is_native) and sent else {}


def note_lost_marks(request: Request, payload: bytes, *, has_marks: bool, may_have_marks: bool) -> None:
    """Names the caller's marks if any is not sent, in its own form or, where a model `has_marks`, in that.

    Even a model with breakpoints takes none on a tool, nor, over Responses, on its own past answer.
    A breakpoint that would be sent is refused if its lifetime has no price.
    """
    asked = list(cache_marks(request))
    if any(mark.breakpoint_ttl not in (None, _USUAL_LIFETIME) for mark in asked):
        if _BREAKPOINT in payload:
            raise _unpriced("prompt_cache_breakpoint.ttl")
        if has_marks:
            request.notes.drop("prompt_cache_breakpoint.ttl")
    breakpoints = sum(mark.is_breakpoint for mark in asked)
    if breakpoints and not has_marks and payload.count(_BREAKPOINT) < breakpoints:
        request.notes.drop("prompt_cache_breakpoint")
    is_marked = any(mark is not _MARK and not mark.is_breakpoint for mark in asked)
    is_named = any(name.endswith("cache_control") for name in request.notes.dropped)
    if is_marked and not (is_named or (may_have_marks and any(mark in payload for mark in _SENT_MARKS))):
        request.notes.drop("cache_control")


def _unpriced(param: str) -> Unsupported:
    return Unsupported(f"{param} is not supported: only {_USUAL_LIFETIME} has a price", param=param)


def _drop_marks(request: Request, excess: int) -> None:
    """Those after the first go: it guards what conversations share, and the last ones this conversation."""
    request.notes.drop("cache_control")
    seen = 0

    def thinned(item: Marked) -> Marked:
        nonlocal seen
        if isinstance(item, ToolResult):
            content: list[Text | Media] = [thinned(inner) for inner in item.content]
            item = replace(item, content=content)
        if isinstance(item, Reasoning | Opaque) or not item.cache:
            return item
        seen += 1
        return replace(item, cache=None) if 1 < seen <= 1 + excess else item

    request.tools = [thinned(tool) for tool in request.tools]
    request.messages = [replace(each, parts=list(map(thinned, each.parts))) for each in request.messages]


def _add_marks(request: Request) -> None:
    """At the ends of the tools, the system prompt, the previous request and this one.

    The provider looks only 20 blocks back from a mark, and one turn of parallel calls can have more.
    """
    messages = request.messages = list(request.messages)
    if request.tools:
        request.tools = [*request.tools[:-1], replace(request.tools[-1], cache=_MARK)]
    system_end = sum(1 for _ in takewhile(lambda message: message.role == "system", messages))
    answers = [index for index, message in enumerate(messages) if message.role == "assistant"]
    for end in {system_end, *answers[-1:], len(messages)}:
        _mark_before(messages, end)


def _mark_before(messages: list[Message], end: int) -> None:
    for index in reversed(range(end)):
        message = messages[index]
        for place in reversed(range(len(message.parts) if message.role != "assistant" else 0)):
            part = message.parts[place]
            if not (
                isinstance(part, Reasoning | Opaque) or (isinstance(part, Text) and not part.text.strip())
            ):
                parts = [*message.parts[:place], replace(part, cache=_MARK), *message.parts[place + 1 :]]
                messages[index] = replace(message, parts=parts)
                return
