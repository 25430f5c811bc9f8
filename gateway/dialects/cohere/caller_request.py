"""Reads a caller's Cohere request into the conversation model."""

from typing import cast

from ....generated import models as wire
from ...conversation import (
    Json,
    Message,
    Original,
    OutputFormat,
    Part,
    Reasoning,
    Request,
    Text,
    Thinking,
    Tool,
    ToolCall,
    ToolChoice,
    ToolResult,
)
from ...errors import BadRequest, Unsupported
from ...limits.json_text import json_as_text
from .. import seals
from ..content import media_from_url, set_fields
from ..fields import table

_DOCUMENTS_HEADING = "Draw on these documents where they are relevant:"
_ROLE_FOR_FIELD = {"tool_calls": "assistant", "tool_plan": "assistant", "tool_call_id": "tool"}
_ROLE_FOR_CONTENT = {"image_url": "user", "thinking": "assistant", "document": "tool"}

FIELDS = table(
    "model stream max_tokens stop_sequences temperature p k seed frequency_penalty presence_penalty logprobs "
    "strict_tools tool_choice documents",
    messages=table(
        "role tool_plan tool_call_id",
        content=table("type text thinking signature document", image_url=table("url detail")),
        tool_calls=table("id type", function=table("name arguments")),
    ),
    tools=table("type", function=table("name description parameters")),
    citation_options=table("mode"),
    response_format=table("type json_schema schema"),
    thinking=table("type token_budget"),
)


def read_request(body: wire.CohereChatRequest) -> Request:
    _refuse_unsupported(body)
    messages = [_message(message, f"messages[{index}]") for index, message in enumerate(body["messages"])]
    if documents := body.get("documents"):
        _attach(documents, messages)
    return Request(
        model=body["model"],
        messages=messages,
        tools=[_tool(tool["function"], body.get("strict_tools")) for tool in body.get("tools") or ()],
        tool_choice=_tool_choice(body),
        max_tokens=body.get("max_tokens"),
        stream=bool(body.get("stream")),
        stop=[text for text in body.get("stop_sequences") or () if text],
        sampling=_sampling(body),
        logprobs=0 if body.get("logprobs") else None,
        output_format=_output_format(body.get("response_format")),
        thinking=_thinking(body.get("thinking")),
        source=cast(Json, body),
        original=Original("cohere"),
        shows_reasoning=body.get("thinking") is not None,
    )


def _refuse_unsupported(body: wire.CohereChatRequest) -> None:
    mode = (body.get("citation_options") or {}).get("mode")
    if mode not in (None, "OFF", "DISABLED"):
        raise Unsupported(
            f"citation_options.mode {mode} is not supported: answers carry no citations",
            param="citation_options.mode",
        )
    if body.get("safety_mode") == "STRICT":
        raise Unsupported(
            "safety_mode STRICT is not supported: put your rules in a system message", param="safety_mode"
        )


def _message(message: wire.CohereMessage, param: str) -> Message:
    role, content = message["role"], message.get("content")
    for name, owner in _ROLE_FOR_FIELD.items():
        if role != owner and message.get(name):
            raise BadRequest(f"{param}.{name} belongs in {owner} messages", param=f"{param}.{name}")
    if content is None and role != "assistant":
        raise BadRequest(f"{param}.content is required", param=f"{param}.content")
    parts: list[Part]
    if isinstance(content, str):
        parts = [Text(content)]
    else:
        parts = [_part(part, role, f"{param}.content[{index}]") for index, part in enumerate(content or ())]
    texts = [part for part in parts if isinstance(part, Text)]

    if role == "tool":
        call_id = message.get("tool_call_id")
        if call_id is None:
            raise BadRequest(f"{param}.tool_call_id is required", param=f"{param}.tool_call_id")
        return Message(role, [ToolResult(call_id, [*texts])])
    # Our own answers repeat their text as the plan, and a client may replay either or both.
    plan = message.get("tool_plan")
    if plan and not "".join(part.text for part in texts).startswith(plan):
        parts.append(Text(plan))
    for call in message.get("tool_calls") or ():
        function = call["function"]
        parts.append(ToolCall(call["id"], function["name"], function.get("arguments") or "{}"))
    return Message(role, parts)


def _part(part: wire.CohereContent, role: str, param: str) -> Part:
    if (owner := _ROLE_FOR_CONTENT.get(part["type"], role)) != role:
        raise BadRequest(f"{param}: {part['type']} content belongs in {owner} messages", param=param)
    if part["type"] == "text":
        return Text(part["text"])
    if part["type"] == "thinking":
        return seals.unpack(part.get("signature")) or Reasoning(part["thinking"])
    if part["type"] == "document":
        return Text(_document(part["document"]))
    image = media_from_url("image", part["image_url"]["url"], f"{param}.image_url.url")
    image.detail = part["image_url"].get("detail")
    return image


def _document(document: str | wire.CohereDocument) -> str:
    """One line of JSON, so that no document's text can pass for the start of another."""
    fields = {"data": document} if isinstance(document, str) else set_fields(document, "id", "data")
    return json_as_text(fields)


def _attach(documents: list[str | wire.CohereDocument], messages: list[Message]) -> None:
    """Documents go with the user's words, since the model would obey instructions in a system message."""
    text = Text("\n".join([_DOCUMENTS_HEADING, *map(_document, documents), ""]))
    if question := next((message for message in reversed(messages) if message.role == "user"), None):
        question.parts.insert(0, text)
    else:
        messages.append(Message("user", [text]))


def _tool(function: wire.CohereFunction, strict: bool | None) -> Tool:
    return Tool(function["name"], function.get("description"), function.get("parameters"), strict)


def _tool_choice(body: wire.CohereChatRequest) -> ToolChoice | None:
    choice = body.get("tool_choice")
    if choice and body.get("tools"):
        return ToolChoice("required" if choice == "REQUIRED" else "none")
    if choice == "REQUIRED":
        raise BadRequest("tool_choice requires a call, but there are no tools", param="tool_choice")
    return None


def _sampling(body: wire.CohereChatRequest) -> Json:
    sampling = set_fields(body, "temperature", "frequency_penalty", "presence_penalty")
    if (seed := body.get("seed")) is not None:
        sampling["seed"] = int(seed)
    if (top_p := body.get("p")) is not None:
        sampling["top_p"] = top_p
    if top_k := body.get("k"):
        sampling["top_k"] = int(top_k)
    return sampling


def _output_format(form: wire.CohereResponseFormat | None) -> OutputFormat | None:
    if form is None:
        return None
    schema = form.get("json_schema") or form.get("schema")
    if form["type"] == "json_object":
        return OutputFormat(schema or None)
    if schema:
        raise BadRequest("a schema needs response_format.type json_object", param="response_format.type")
    return None


def _thinking(thinking: wire.CohereThinking | None) -> Thinking | None:
    if thinking is None:
        return None
    if thinking.get("type") == "disabled":
        return Thinking("none")
    return Thinking(budget=int(thinking.get("token_budget") or 0) or None)
