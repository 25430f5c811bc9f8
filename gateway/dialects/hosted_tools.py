"""Hosted tools: a call that the gateway runs, and the bounds on those that a provider runs."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..conversation import HostedTool, ToolCall

USUAL_CALLS = 10  # of a tool for which the request sets no limit
TOKENS_OF_A_CALL = 20_000  # held for its result
TOOLS_ARE_OFF = "the provider's own tools are turned off for this team"


@dataclass(slots=True)
class HostedCall(ToolCall):
    """A call of a hosted tool that the gateway has taken over. Each dialect writes it in its own way."""

    failure: str | None = None  # why it gave no result
    awaits_approval: bool = False  # the answer ends with it, and the next request may approve it
    nonce: str = field(default_factory=lambda: secrets.token_hex(12))  # unique, as a model's ids are not


def most_calls(tool: HostedTool) -> int:
    return USUAL_CALLS if tool.max_calls is None else tool.max_calls


def whole_number(holder: Mapping[str, Any], name: str) -> int | None:
    """A limit in a tool's definition, which the document does not describe."""
    value = holder.get(name)
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**31 else None


def most_tokens(tools: list[HostedTool], prompt_tokens: int, *, rereads: bool) -> int:
    """What is held beside the prompt. A provider that `rereads` bills the prompt again after each call."""
    again = prompt_tokens if rereads else 0
    return sum(
        most_calls(tool) * (again + max(TOKENS_OF_A_CALL, whole_number(tool.wire, "max_content_tokens") or 0))
        for tool in tools
    )
