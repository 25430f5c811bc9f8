"""Writes a conversation as a request to Cohere's API."""

from ....generated import models as wire
from ...conversation import Json, Message, Request, Text, Thinking, Tool
from ...errors import Unsupported
from ..chat.upstream_request import write_messages
from ..codec import Quirks, Target
from ..content import budget_for, sent_budget, set_fields
from ..fields import name_changed

# Cohere's messages are the chat protocol's, but for what `_message` changes.
_AS_CHAT = Quirks(reasoning_field="thinking", speaker_names=False)
_ONE_CALL = Message("system", [Text("Call at most one tool in each turn.")])  # Cohere has no switch for this


def write_request(request: Request, target: Target) -> Json:
    if request.logprobs:
        raise Unsupported(f"model {request.model!r} does not support top_logprobs", param="top_logprobs")
    thinks = request.thinking is not None and request.thinking.effort != "none"
    rules = [_ONE_CALL] if request.tools and request.parallel_tool_calls is False else []
    messages = [_message(one, thinks) for one in write_messages(rules + request.messages, _AS_CHAT)]
    body: Json = {
        "model": target.model,
        "messages": [message for message in messages if message],
        "stream": request.stream,
        **_sampling(request.sampling),
        **_tool_fields(request),
    }
    if request.max_tokens is not None:
        body["max_tokens"] = request.max_tokens
    if request.stop:
        body["stop_sequences"] = request.stop
    if request.logprobs is not None:
        body["logprobs"] = True
    if form := request.output_format:
        name_changed(request, "format_name", "format_description")
        body["response_format"] = {"type": "json_object"} | (
            {"json_schema": form.schema} if form.schema else {}
        )
    if request.thinking:
        body["thinking"] = _thinking(request, request.thinking, target.output_limit)
    if request.source.get("safety_mode") == "OFF":
        body["safety_mode"] = "OFF"
        request.notes.passed += ("safety_mode",)
    if body.get("p") != request.sampling.get("top_p"):
        name_changed(request, "top_p")
    return body


def _thinking(request: Request, thinking: Thinking, default_limit: int) -> wire.CohereThinking:
    if thinking.effort == "none":
        return {"type": "disabled"}
    if not (thinking.effort or thinking.budget):
        return {"type": "enabled"}
    limit = request.max_tokens or thinking.budget or default_limit
    return {"type": "enabled", "token_budget": sent_budget(request, min(budget_for(thinking), limit))}


def _message(chat: Json, thinks: bool) -> Json | None:
    """None for an empty turn, which Cohere refuses."""
    message = set_fields(chat, "role", "content", "tool_calls", "tool_call_id")
    if message["role"] == "assistant":
        return _assistant(message, chat.get("thinking", ""), thinks)
    if isinstance(message["content"], list):
        for part in message["content"]:
            if part["type"] == "image_url" and part["image_url"].get("detail") == "original":
                part["image_url"]["detail"] = "high"
    return message if message["content"] or message["role"] == "tool" else None


def _assistant(message: Json, thinking: str, thinks: bool) -> Json | None:
    """Cohere takes no text beside calls: only thinking where that is on, and else a plan."""
    text = message.pop("content", "")
    if text and "tool_calls" in message:
        if thinks:
            thinking = f"{thinking}\n\n{text}" if thinking else text
        else:
            message["tool_plan"] = text
    elif "tool_calls" not in message:
        if not text:
            return None
        message["content"] = [wire.CohereText(type="text", text=text)]
    if thinking and thinks:
        message.setdefault("content", []).insert(0, wire.CohereThought(type="thinking", thinking=thinking))
    return message


def _sampling(sampling: Json) -> Json:
    fields = set_fields(sampling, "temperature", "seed", "frequency_penalty", "presence_penalty")
    if "top_p" in sampling:
        fields["p"] = min(max(sampling["top_p"], 0.01), 0.99)  # Cohere refuses the customary 0 and 1
    if "top_k" in sampling:
        fields["k"] = max(sampling["top_k"], 0)  # "off" is -1 elsewhere
    return fields


def _tool_fields(request: Request) -> Json:
    """A named choice never arrives: the route makes it `required`, with that tool alone."""
    if not request.tools:
        return {}
    fields: Json = {"tools": [_tool(tool) for tool in request.tools]}
    if request.tool_choice and request.tool_choice.mode != "auto":
        fields["tool_choice"] = request.tool_choice.mode.upper()
    if any(tool.strict for tool in request.tools):
        fields["strict_tools"] = True
    return fields


def _tool(tool: Tool) -> wire.CohereTool:
    function: wire.CohereFunction = {
        "name": tool.name,
        "description": tool.description or tool.name,  # Cohere refuses a tool that says nothing
        "parameters": tool.parameters or {"type": "object", "properties": {}},
    }
    return {"type": "function", "function": function}
