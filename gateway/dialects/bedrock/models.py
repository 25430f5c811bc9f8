"""Bedrock's model ids, and the parts of Converse that each vendor's models take."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

_ARN = re.compile(r"arn:[^/]+:(?:inference-profile|foundation-model)/")
_GEOGRAPHY = re.compile(r"(?:global|apac|us-gov|[a-z]{2})\.(?=[\w-]+\.)")
_CLAUDE_WITHOUT_CACHE = re.compile(r"claude-3-(haiku|sonnet|opus|5-sonnet-20240620)")
_CLAUDE_BEFORE_4_5 = re.compile(r"claude-(3|[a-z]+-4-(1-)?\d{8})")
_CLAUDE_BEFORE_4_7 = re.compile(r"claude-(3|[a-z]+-4-([0-6]\b|\d{8}))")
_STRICT_TOOLS = re.compile(
    r"claude-[a-z]+-4-[56]\b|qwen3|gemma-3-(12|27)b|kimi|minimax-m2|nemotron-nano"
    r"|mistral\.(magistral-small|ministral-3|mistral-large-3|voxtral)"
)


@dataclass(frozen=True, slots=True)
class Features:
    """Converse refuses a block or field that the model lacks. The defaults are what any model takes."""

    cache_points: Literal["nowhere", "after text", "anywhere"] = "nowhere"
    cache_ttl: bool = False
    in_results: tuple[str, ...] = ()  # the media that a tool result may hold; with any, it has a status too
    strict_tools: bool = False
    refused_betas: tuple[str, ...] = ()  # how their names begin
    beside_results: tuple[str, ...] = ("text", "image", "document")  # blocks that may share their turn
    takes_reasoning_back: bool = False
    effort_field: tuple[str, ...] = ()  # the path to it in `additionalModelRequestFields`
    efforts: tuple[str, ...] = ("low", "medium", "high")


_BY_ID = {
    r"amazon\.nova": Features(cache_points="after text", in_results=("image",)),
    r"meta\.|mistral\.": Features(beside_results=()),
    r"openai\.gpt-oss": Features(effort_field=("reasoning_effort",)),
    r"openai\.gpt-\d": Features(effort_field=("reasoning", "effort"), takes_reasoning_back=True),
    r"xai\.grok": Features(effort_field=("reasoning", "effort")),
    # These reason at no effort below `high`.
    r"deepseek\.v3\.2|zai\.glm-(4\.7|5$)": Features(
        effort_field=("reasoning_effort",), efforts=("none", "high")
    ),
    r"qwen\.qwen3(?!-coder)": Features(effort_field=("reasoning_config",), efforts=("low", "high")),
}


def foundation_model(model: str) -> str:
    """The model behind an inference profile or an ARN, where the id shows it."""
    for prefix in (_ARN, _GEOGRAPHY):
        if found := prefix.match(model):
            model = model[found.end() :]
    return model


@lru_cache(1024)
def features_of(model: str, *, is_claude: bool) -> Features:
    if is_claude:
        return Features(
            cache_points="nowhere" if _CLAUDE_WITHOUT_CACHE.search(model) else "anywhere",
            cache_ttl=not _CLAUDE_BEFORE_4_5.search(model),
            in_results=("image", "document"),
            strict_tools=bool(_STRICT_TOOLS.search(model)),
            # These think between calls unasked.
            refused_betas=() if _CLAUDE_BEFORE_4_7.search(model) else ("interleaved-thinking",),
            beside_results=("text", "image"),
            takes_reasoning_back=True,
        )
    model = foundation_model(model)
    found = next((features for pattern, features in _BY_ID.items() if re.match(pattern, model)), Features())
    return replace(found, strict_tools=bool(_STRICT_TOOLS.search(model)))
