"""The one table of rates. The config, the log, the listings and the console take their names from it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

MILLION = 10**6
# What the provider says that an answer cost. Where a usage has it, no other quantity is charged for.
REPORTED_COST = "reported_cost"
MCP_CALL = "per_mcp_call"
OTHER_TOOL = "other_tool_call"  # of a provider's tool that the gateway does not know; it is only logged


@dataclass(frozen=True, slots=True)
class RateKind:
    """One thing that is charged for. No two kinds count the same token."""

    label: str  # its quantity, in the plural
    field: str  # its quantity's name in a cost estimate
    side: Literal["prompt", "cached", "output"] | None = None  # for tokens; `cached` is part of the prompt
    falls_back_to: tuple[str, ...] = ()  # without a rate of its own, it takes the first of these that is set
    per: int = MILLION  # how much of the quantity the rate pays for
    singular: str | None = None  # what the rate pays for, if that is not a million

    @property
    def unit(self) -> str:
        return self.singular or f"million {self.label}"

    @property
    def heading(self) -> str:
        """In a table of prices, whose usual unit is a million tokens."""
        if self.label.endswith(" tokens"):
            return self.label.removesuffix(" tokens").capitalize()
        return f"Per {self.unit}"


RATES = {
    "input": RateKind("input tokens", "input_tokens", "prompt"),
    "cached_input": RateKind("cached input tokens", "cached_input_tokens", "cached", ("input",)),
    "cache_write": RateKind("cache-write tokens", "cache_write_tokens", "prompt", ("input",)),
    "output": RateKind("output tokens", "output_tokens", "output"),
    "per_image": RateKind("images", "images", per=1, singular="image"),
    "per_search": RateKind("searches", "searches", per=1, singular="search"),
    "per_audio_minute": RateKind("ms of audio", "audio_milliseconds", per=60_000, singular="minute of audio"),
    "per_million_characters": RateKind("characters", "characters"),
    "training": RateKind("training tokens", "training_tokens"),
    "cache_write_1h": RateKind(
        "one-hour cache-write tokens", "cache_write_1h_tokens", "prompt", ("cache_write", "input")
    ),
    "audio_input": RateKind("audio input tokens", "audio_input_tokens", "prompt", ("input",)),
    "cached_audio_input": RateKind(
        "cached audio tokens", "cached_audio_input_tokens", "cached", ("cached_input", "audio_input", "input")
    ),
    "audio_output": RateKind("audio output tokens", "audio_output_tokens", "output", ("output",)),
    "image_input": RateKind("image input tokens", "image_input_tokens", "prompt", ("input",)),
    "cached_image_input": RateKind(
        "cached image tokens", "cached_image_input_tokens", "cached", ("cached_input", "image_input", "input")
    ),
    "image_output": RateKind("image output tokens", "image_output_tokens", "output", ("output",)),
    "video_input": RateKind("video input tokens", "video_input_tokens", "prompt", ("input",)),
    "video_output": RateKind("video output tokens", "video_output_tokens", "output", ("output",)),
    "per_web_search": RateKind("web searches", "web_searches", per=1, singular="web search"),
    "per_code_execution": RateKind("code executions", "code_executions", per=1, singular="code execution"),
    MCP_CALL: RateKind("MCP calls", "mcp_calls", per=1, singular="MCP call"),
    OTHER_TOOL: RateKind("calls of other tools", "other_tool_calls", per=1, singular="call of another tool"),
    REPORTED_COST: RateKind(
        "picodollars of reported cost", "reported_picodollars", per=10**12, singular="dollar of reported cost"
    ),
}

# The rate of one call of a provider's own tool, by its kind. The other kinds cost only their tokens.
TOOL_RATES = {
    "web_search": "per_web_search",
    "code_execution": "per_code_execution",
    "image_generation": "per_image",
}
# In a model's `price`. The others come with a list price, are an MCP server's, or have none.
SETTABLE_RATES = tuple(name for name in RATES if name not in (REPORTED_COST, MCP_CALL, OTHER_TOOL))
TOKEN_RATES = tuple(name for name, kind in RATES.items() if kind.side)
PROMPT_RATES = tuple(name for name, kind in RATES.items() if kind.side in ("prompt", "cached"))
CACHED_RATES = tuple(name for name, kind in RATES.items() if kind.side == "cached")
OUTPUT_RATES = tuple(name for name, kind in RATES.items() if kind.side == "output")


@dataclass(frozen=True, slots=True)
class TaskRates:
    """The rates that a task's price may have."""

    usable: tuple[str, ...]
    # It must have all of one of these sets, so that nothing is free by accident.
    needed: tuple[tuple[str, ...], ...]

    def are_met_by(self, names: Collection[str]) -> bool:
        return any(all(name in names for name in needed) for needed in self.needed)


TASK_RATES = {
    "chat": TaskRates((*TOKEN_RATES, *TOOL_RATES.values(), "training"), (("input", "output"),)),
    "embedding": TaskRates(("input",), (("input",),)),
    "rerank": TaskRates(("input", "per_search"), (("input",), ("per_search",))),
    "moderation": TaskRates(("input",), (("input",),)),
    "image": TaskRates(
        ("per_image", "input", "image_input", "output", "image_output"),
        (("per_image",), ("input", "image_output"), ("input", "output")),
    ),
    "transcription": TaskRates(
        ("per_audio_minute", "input", "audio_input", "output"), (("per_audio_minute",), ("input", "output"))
    ),
    "speech": TaskRates(
        ("per_million_characters", "input", "output", "audio_output"),
        (("per_million_characters",), ("input", "audio_output"), ("input", "output")),
    ),
}


def total(usage: dict[str, int], names: tuple[str, ...]) -> int:
    return sum([quantity for name, quantity in usage.items() if name in names])
