"""Writes a conversation as a request to the Responses API."""

from collections.abc import Iterator

from ...conversation import (
    Json,
    Media,
    Message,
    Opaque,
    OutputFormat,
    Part,
    Reasoning,
    Request,
    Text,
    Tool,
    ToolCall,
    ToolChoice,
    ToolResult,
)
from ...errors import Unsupported
from ..codec import Target
from ..content import cache_breakpoint, media_url, sent_effort, set_fields

MIN_OUTPUT_TOKENS = 16
_SAMPLING = ("temperature", "top_p")


def write_request(request: Request, target: Target) -> Json:
    _refuse_unsupported(request)
    body: Json = {
        "model": target.model,
        "input": [item for message in request.messages for item in write_items(message, target)],
        "store": False,
        **request.sampling,
    }
    include = []
    if request.stream:
        body["stream"] = True
    if request.max_tokens is not None:
        body["max_output_tokens"] = request.max_tokens
    if request.tools:
        body["tools"] = [write_tool(tool) for tool in request.tools]
        if choice := request.tool_choice:
            body["tool_choice"] = write_choice(choice)
        if request.parallel_tool_calls is not None:
            body["parallel_tool_calls"] = request.parallel_tool_calls
    if request.output_format:
        body["text"] = {"format": _format(request.output_format)}
    reasoning: Json = {}
    thinks = target.abilities is not None and target.abilities.thinks_by_default
    if request.thinking:
        reasoning["effort"] = sent_effort(request, target.quirks.efforts)
        thinks = reasoning["effort"] != "none"
    if thinks:
        include.append("reasoning.encrypted_content")  # a model that cannot reason refuses this
        if request.shows_reasoning:
            reasoning["summary"] = "auto"
    if reasoning:
        body["reasoning"] = reasoning
    if request.logprobs is not None:
        body["top_logprobs"] = request.logprobs
        include.append("message.output_text.logprobs")
    if include:
        body["include"] = include
    return body


def write_choice(choice: ToolChoice) -> Json | str:
    return {"type": "function", "name": choice.name} if choice.name else choice.mode


def _refuse_unsupported(request: Request) -> None:
    fields = [name for name in request.sampling if name not in _SAMPLING]
    fields += ["stop"] * bool(request.stop) + ["n"] * (request.n > 1)
    if fields:
        raise Unsupported(f"{fields[0]} is not supported by this model", param=fields[0])
    if request.max_tokens is not None and request.max_tokens < MIN_OUTPUT_TOKENS:
        raise Unsupported(
            f"this model needs max_tokens (or max_output_tokens) to be at least {MIN_OUTPUT_TOKENS}, "
            f"but it comes to {request.max_tokens}",
            param="max_tokens",
        )


def write_items(message: Message, target: Target) -> Iterator[Json]:
    abilities, breakpoints = target.abilities, target.quirks.cache_breakpoints
    if message.role in ("system", "user"):
        content = [_marked(part, breakpoints) for part in message.parts]
        if message.name:
            content.insert(
                0, write_content(Text(f"{message.name}:"))
            )  # the protocol has no field for a speaker
        yield {"role": message.role, "content": content}
        return
    reasoning: list[Json] = []  # held back, because the API refuses reasoning that nothing follows
    # Other dialects have no field for the phase, but text beside a call is commentary.
    likely = "commentary" if any(isinstance(part, ToolCall) for part in message.parts) else "final_answer"
    for part in message.parts:
        if isinstance(part, Reasoning):
            reasoning += _reasoning(part)
        elif item := _item(part, breakpoints):
            if isinstance(part, Text) and (abilities.phases if abilities else part.phase):
                item["phase"] = part.phase or likely
            yield from reasoning
            reasoning = []
            yield item


def _item(part: Text | Media | Opaque | ToolCall | ToolResult, breakpoints: bool) -> Json | None:
    if isinstance(part, Opaque):
        return part.wire
    if isinstance(part, Text):
        return {"role": "assistant", "content": part.text} if part.text else None
    if isinstance(part, ToolCall):
        return {"type": "function_call", "call_id": part.id, "name": part.name, "arguments": part.arguments}
    if isinstance(part, Media):
        raise Unsupported(f"{part.kind} content in an assistant message is not supported by this model")
    content = [Text("The call failed."), *part.content] if part.is_error else part.content
    texts = [piece.text for piece in content if isinstance(piece, Text)]
    is_plain = len(texts) == len(content) and not any(
        cache_breakpoint(piece.cache, breakpoints) for piece in content
    )
    output = "\n".join(texts) if is_plain else [_marked(piece, breakpoints) for piece in content]
    return {"type": "function_call_output", "call_id": part.call_id, "output": output}


def _reasoning(part: Reasoning) -> list[Json]:
    """The API takes back only what it encrypted. The caller could have changed a seal, so it is checked."""
    match part.seal and part.seal.data:
        case {"id": str(item_id), "encrypted_content": str(encrypted)}:
            summary = [{"type": "summary_text", "text": part.text}] if part.text else []
            return [{"type": "reasoning", "id": item_id, "summary": summary, "encrypted_content": encrypted}]
    return []


def _marked(part: Part, breakpoints: bool) -> Json:
    mark = part.cache if isinstance(part, (Text, Media)) else None
    return write_content(part) | cache_breakpoint(mark, breakpoints)


def write_content(part: Part) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    if not isinstance(part, Media) or part.kind == "audio":
        raise Unsupported("this model takes only text, images and files: audio is not supported")
    if part.kind == "image":
        return {"type": "input_image", "image_url": media_url(part), "detail": part.detail or "auto"}
    if part.url:
        return {"type": "input_file", "file_url": part.url}
    return {"type": "input_file", "file_data": media_url(part), "filename": part.filename or "document.pdf"}


def write_tool(tool: Tool) -> Json:
    written: Json = {
        "type": "function",
        "name": tool.name,
        "parameters": tool.parameters or {"type": "object", "properties": {}},
        "strict": bool(tool.strict),  # left out, it would mean strict here, and in no other dialect
    }
    if tool.description:
        written["description"] = tool.description
    return written


def _format(form: OutputFormat) -> Json:
    if form.schema is None:
        return {"type": "json_object"}
    optional = set_fields({"description": form.description, "strict": form.strict}, "description", "strict")
    return {"type": "json_schema", "name": form.name or "answer", "schema": form.schema, **optional}
