"""Writes the settings: those that Converse has for every model, and those that it hands on to one."""

from typing import Any

import orjson

from ...conversation import Json, Request
from ...errors import Unsupported
from ..content import is_client_default, sent_effort
from ..fields import name_changed
from .models import Features

# From the names in Messages.
_COMMON = {
    "max_tokens": "maxTokens",
    "temperature": "temperature",
    "top_p": "topP",
    "stop_sequences": "stopSequences",
}
_WRITTEN_ELSEWHERE = {"model", "stream", "system", "messages", "tools", "tool_choice", "cache_control"}


def write_claude_settings(source: Json) -> tuple[Json, Json]:
    """`inferenceConfig` and `additionalModelRequestFields`, from a Messages body."""
    own = {name: value for name, value in source.items() if name not in _WRITTEN_ELSEWHERE}
    common = {_COMMON[name]: own.pop(name) for name in _COMMON if name in own}
    if output := {name: value for name, value in own.pop("output_config", {}).items() if name != "format"}:
        own["output_config"] = output
    return common, own


def write_other_settings(request: Request, features: Features) -> tuple[Json, Json]:
    """The same for any other model."""
    if request.sampling.get("temperature", 0) > 1:
        raise Unsupported("temperature must be at most 1 for this model", param="temperature")
    # Some models take no sampling options at all, so a client's defaults are left out.
    given = {name: value for name, value in request.sampling.items() if not is_client_default(name, value)}
    given |= {"max_tokens": request.max_tokens, "stop_sequences": request.stop or None}
    common = {_COMMON[name]: given[name] for name in _COMMON if given.get(name) is not None}
    request.notes.drop(*(name for name in request.sampling if name not in given))
    if request.tools and request.parallel_tool_calls is False:
        name_changed(request, "parallel_tool_calls")
    if not (request.thinking and features.effort_field):
        name_changed(request, *["thinking"] * bool(request.thinking))
        # Only Nova's profile lets `top_k` through.
        return common, {"inferenceConfig": {"topK": given["top_k"]}} if given.get("top_k", 0) > 0 else {}
    own: Any = sent_effort(request, features.efforts)
    for name in reversed(features.effort_field):
        own = {name: own}
    return common, own


def write_output_config(source: Json) -> Json | None:
    output = source.get("output_config", {}).get("format")
    if output is None:
        return None
    schema = {"name": "answer", "schema": orjson.dumps(output["schema"]).decode()}
    return {"textFormat": {"type": "json_schema", "structure": {"jsonSchema": schema}}}
