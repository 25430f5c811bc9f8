"""Where a prompt's tokens go, found by counting it again with less in it."""

from dataclasses import dataclass, replace

from ..conversation import Media, Part, Request, Text, ToolCall, ToolResult

FILLER = Text(".")  # one token anywhere; providers refuse empty text


@dataclass(frozen=True, slots=True)
class Breakdown:
    """A prompt's tokens by what they are spent on. `scaffolding` is the chat template's own text."""

    content: int
    tools: int
    scaffolding: int
    images: int

    @classmethod
    def by_difference(cls, whole: int, no_images: int, no_tools: int, skeleton: int) -> "Breakdown":
        # Less can count as more, as when a template swaps its own system prompt for the tools.
        no_images = min(no_images, whole)
        no_tools = min(no_tools, no_images)
        skeleton = max(0, min(skeleton, no_tools))
        return cls(no_tools - skeleton, no_images - no_tools, skeleton, whole - no_images)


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
    return replace(request, tools=[], hosted_tools=[], tool_choice=None, parallel_tool_calls=None)


def skeleton_of(request: Request) -> Request:
    """The same turns and calls, with one token of filler in each message."""

    def emptied(parts: list[Part]) -> list[Part]:
        results: list[Part] = [replace(p, content=[FILLER]) for p in parts if isinstance(p, ToolResult)]
        return results or [replace(p, arguments="{}") for p in parts if isinstance(p, ToolCall)] or [FILLER]

    return replace(request, messages=[replace(m, parts=emptied(m.parts)) for m in request.messages])
