"""Anthropic's own API."""

import re

from ...dialects.codec import Quirks
from .profiles import CountCall, Profile
from .provider import Provider

# These change how a model answers, and not what a token costs. Others may: `context-1m` and `fast-mode` do.
CLOUD_BETAS = frozenset(  # Bedrock and Vertex AI refuse many that Anthropic takes
    {"interleaved-thinking", "fine-grained-tool-streaming", "token-efficient-tools", "output-128k"}
    | {"thinking-binding-controls"}
)
_BETAS = CLOUD_BETAS | (
    {"claude-code", "context-management", "effort", "structured-outputs", "advanced-tool-use"}
    | {"model-context-window-exceeded", "thinking-token-count", "thinking-display-updates"}
    | {"mid-conversation-tool-changes", "prompt-caching", "extended-cache-ttl", "token-counting"}
)
# These go only with a request in its own dialect, whose fields are checked for what they cost.
FEATURE_BETAS = frozenset(
    {"context-1m", "compact", "web-search", "web-fetch", "code-execution", "tool-search-tool", "mcp-client"}
    | {"computer-use", "files-api", "skills", "task-budgets", "dangerous-tool-use", "afk-mode", "pdfs"}
    | {"mid-conversation-system", "redact-thinking", "prompt-caching-scope"}
)

ANTHROPIC = Provider(
    "https://api.anthropic.com/v1",
    price_list_id="anthropic",
    key_headers=("x-api-key",),
    headers={"anthropic-version": "2023-06-01"},
    profile=Profile(
        protocol="messages",
        quirks=Quirks(
            sampling=frozenset({"temperature", "top_p", "top_k"}),
            media=frozenset({"image", "file"}),
            many_choices=False,
            logprobs=False,
        ),
        betas=_BETAS,
        native_names=re.compile(r"[\w-]{1,128}", re.ASCII),
        counters=(CountCall("/messages/count_tokens"),),
        demands_output_limit=True,
        counts_exactly=False,  # Anthropic calls its own count an estimate
        names_standard_tier=True,
        strict_names=True,
        call_id_limit=64,
        named_tool="obeyed",
        embed=None,
        rerank=None,
        tasks=("chat",),
    ),
)
