"""Small conversions that several dialects share."""

import mimetypes
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any, Literal, get_args

import orjson

from ..conversation import CacheMark, Effort, Json, Media, Phase, Request, Text, Thinking
from ..errors import BadRequest, Unsupported
from ..limits.json_text import loads
from .fields import name_changed

PHASES: dict[str | None, Phase] = {phase: phase for phase in get_args(Phase)}
CUSTOM_OPENING, CUSTOM_CLOSING = (
    '{"input":"',
    '"}',
)  # the arguments of the function that a custom tool becomes
_PDF_START, _ZIP_START = "JVBERi", "UEsDB"  # in base64
_SURELY_SHALLOW = 400  # characters of JSON, of which a level takes two
_EFFORTS: tuple[Effort, ...] = get_args(Effort)
_BUDGETS: dict[Effort, int] = {
    "minimal": 1024, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 32768, "max": 65536,
}  # fmt: skip

# Values that clients send unasked (Gemini CLI the last three), and that a route may do without.
_CLIENT_DEFAULTS: dict[str, list[object]] = {
    "frequency_penalty": [0], "presence_penalty": [0], "logit_bias": [{}],
    "temperature": [1], "top_p": [1, 0.95], "top_k": [64],
}  # fmt: skip


def is_client_default(option: str, value: object) -> bool:
    """Whether this is a value that clients send by default, so that leaving it out loses nothing."""
    return value in _CLIENT_DEFAULTS.get(option, ())


def media_from_url(kind: Literal["image", "audio", "file"], url: str, param: str) -> Media:
    """Reads a base64 data URL, or keeps a web address. `param` names the field in a refusal."""
    if url.startswith(("https://", "http://")):
        return Media(kind, url=url)
    head, comma, data = url.partition(",")
    if not (comma and head.startswith("data:") and head.endswith(";base64")):
        # Other schemes are refused because some engines would read `file://` from their own disk.
        raise BadRequest(f"{param} must be an http(s) address or a base64 data URL", param=param)
    media_type = head[5:].partition(";")[0]
    is_plain = media_type and head == f"data:{media_type};base64"
    return Media(kind, media_type, data, data_url=url if is_plain else None)


def file_from_base64(data: str, filename: str | None) -> Media:
    """Bare base64 declares no type. The name tells it; a name of an unknown kind is taken for text."""
    suffix = PurePosixPath(filename or "").suffix.lower()
    if not suffix or data.startswith(_PDF_START):
        return Media("file", "application/pdf", data)
    unknown = "application/octet-stream" if data.startswith(_ZIP_START) else "text/plain"
    return Media("file", mimetypes.types_map.get(suffix, unknown), data)


def media_url(media: Media) -> str:
    if url := media.url or media.data_url:
        return url
    return f"data:{media.media_type or 'application/octet-stream'};base64,{media.data}"


def media_as_text(media: Media) -> Text:
    """A model's picture or sound, as Markdown, for a dialect whose answers have no place for one."""
    return Text(f"{'!' * (media.kind == 'image')}[{media.text or media.kind}]({media_url(media)})")


def arguments_object(arguments: str) -> Json:
    """A call's arguments, for dialects that demand an object. What is not one is kept under a key."""
    try:
        parsed = loads((arguments.strip() or "{}").encode(), is_tools=True)
        if len(arguments) > _SURELY_SHALLOW:
            orjson.dumps([[[[[[[[parsed]]]]]]]])  # it reads deeper nesting than it can write back into a body
    except (ValueError, orjson.JSONEncodeError):
        parsed = None
    return parsed if isinstance(parsed, dict) else {"invalid_json": arguments}


def escaped(text: str) -> str:
    """A piece of a custom tool's input, as it stands between CUSTOM_OPENING and CUSTOM_CLOSING."""
    return orjson.dumps(text).decode()[1:-1]


def set_fields(body: Mapping[str, Any], *names: str) -> Json:
    """The named fields that are present and not null."""
    return {name: body[name] for name in names if body.get(name) is not None}


def refuse_fields(body: Mapping[str, Any], reasons: Mapping[str, str]) -> None:
    """Refuses the first of these fields that the body really uses."""
    for name, reason in reasons.items():
        if body.get(name):
            raise Unsupported(f"{name} is not supported: {reason}", param=name)


def effort_for(thinking: Thinking, offered: Sequence[str]) -> str:
    """The offered effort nearest to the one asked for, or to the budget."""
    budget = thinking.budget or _BUDGETS["medium"]
    asked = thinking.effort or next((effort for effort in _BUDGETS if budget <= _BUDGETS[effort]), "max")
    levels = [effort for effort in _EFFORTS if effort in offered and (effort != "none" or asked == "none")]
    return min(levels, key=lambda effort: abs(_EFFORTS.index(effort) - _EFFORTS.index(asked)))


def sent_effort(request: Request, offered: Sequence[str]) -> str:
    """The same for a request's thinking, which is named if that changes it."""
    assert request.thinking
    effort = effort_for(request.thinking, offered)
    if request.thinking.effort not in (None, effort):
        name_changed(request, "thinking" if request.thinking.effort == "none" else "effort")
    if request.thinking.budget:
        name_changed(request, "budget")
    return effort


def sent_budget(request: Request, budget: int) -> int:
    """The thinking tokens that a model is given, which are named if the request asked for others."""
    assert request.thinking
    if request.thinking.budget not in (None, budget):
        name_changed(request, "budget")
    if request.thinking.effort and (request.thinking.budget or request.thinking.effort == "none"):
        name_changed(request, "effort" if request.thinking.budget else "thinking")
    return budget


def budget_for(thinking: Thinking) -> int:
    """Thinking tokens, for a protocol that takes a budget and no effort."""
    return thinking.budget or _BUDGETS.get(thinking.effort or "medium", 0)


def read_breakpoint(holder: Mapping[str, Any]) -> CacheMark | None:
    if not (given := holder.get("prompt_cache_breakpoint")):
        return None
    return CacheMark(None, True, given.get("ttl") if isinstance(given, dict) else None)


def cache_breakpoint(mark: CacheMark | None, is_taken: bool) -> Json:
    """A content part's field, in both of OpenAI's protocols."""
    return (
        {"prompt_cache_breakpoint": {"mode": "explicit"}} if is_taken and mark and mark.is_breakpoint else {}
    )
