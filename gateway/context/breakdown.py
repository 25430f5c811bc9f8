"""Where a prompt's tokens go, found by counting it again with less in it."""

from dataclasses import dataclass, replace

from ..conversation import Media, Part, Request, Text, ToolCall, ToolResult

FILLER = Text(".")  # one token anywhere; providers refuse empty text


@dataclass(frozen=True, slots=True)
class Breakdown:
    content: int
    tools: int
    scaffolding: int
    images: int

    @classmethod
    def by_difference(cls, whole: int, imageless: int, toolless: int, skeleton: int) -> "Breakdown":
        # Less can count as more, as when a template swaps its own system prompt for the tools.
        imageless = min(imageless, whole)
        toolless = min(toolless, imageless)
        skeleton = max(0, min(skeleton, toolless))
        return cls(toolless - skeleton, imageless - toolless, skeleton, whole - imageless)


def without_images(request: Request) -> Request:
    def is_kept(part: Part) -> bool:
        return not (isinstance(part, Media) and part.kind == "image")

    def cleared(part: Part) -> Part:
        if isinstance(part, ToolResult):
            return replace(part, content=list(filter(is_kept, part.content)))
        return part

    messages = [
        replace(message, parts=[cleared(part) for part in message.parts if is_kept(part)] or [FILLER])
        if message.parts
        else message
        for message in request.messages
    ]
    return replace(request, messages=messages)


def without_tools(request: Request) -> Request:
    return replace(request, tools=[], tool_choice=None, parallel_tool_calls=None)


def skeleton_of(request: Request) -> Request:
    """The same turns and calls, with one token of filler in each message."""

    def emptied(parts: list[Part]) -> list[Part]:
        results: list[Part] = [replace(p, content=[FILLER]) for p in parts if isinstance(p, ToolResult)]
        return results or [replace(p, arguments="{}") for p in parts if isinstance(p, ToolCall)] or [FILLER]

    return replace(request, messages=[replace(m, parts=emptied(m.parts)) for m in request.messages])
