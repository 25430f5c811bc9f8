"""MCP tools in no dialect: a request's use of a server, and the calls that the gateway makes to one."""

from collections.abc import Callable
from dataclasses import dataclass

from ..conversation import HostedTool, Json, Text, ToolResult
from .hosted_tools import HostedCall

NO_OUTPUT = "The tool gave no output."
Rule = Callable[[Json], bool]  # about a tool, as its server lists it


@dataclass(slots=True, frozen=True)
class McpUse:
    """A server as a request names it."""

    tool: HostedTool
    label: str
    url: str | None
    allows: Rule
    needs_approval: Rule = lambda tool: False


@dataclass(slots=True)
class McpCall(HostedCall):
    """A call of a server's tool. Its `name` is that of the model's function."""

    label: str = ""  # the caller's name for the server
    tool: str = ""  # the server's name for the tool
    output: str | None = None
    approval_id: str | None = None

    @property
    def result(self) -> ToolResult:
        text = self.failure or self.output or NO_OUTPUT
        return ToolResult(self.id, [Text(text)], is_error=self.failure is not None)


def text_of(content: object) -> str:
    """A result's text. A picture, a sound or a binary file is only named."""
    if not isinstance(content, list):
        return "" if content is None else str(content)
    return "\n".join(_block_text(block) for block in content if isinstance(block, dict))


def _block_text(block: Json) -> str:
    held = block["resource"] if isinstance(block.get("resource"), dict) else block
    if isinstance(held.get("text"), str):
        return str(held["text"])
    about = ", ".join(str(held[name]) for name in ("uri", "mimeType") if held.get(name))
    return f"[{block.get('type')}: {about}]"
