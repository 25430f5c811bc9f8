"""What every dialect's usage shares: checking a report against itself, and naming the shares of a total."""

import re
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

from ..conversation import Json
from ..rates import RATES, REPORTED_COST
from ..usage import Usage

LARGEST_COUNT = 2**40
MOST_UNSEEN = 2**20  # tokens; no model reasons for longer, so a total that implies more is itself wrong
LARGEST_COST = 10**6  # dollars
_KIND = re.compile(r"[a-z_]{1,40}")
MODALITIES = ("audio", "image", "video")

# Tokens by modality, or None.
Modalities = Mapping[str, int] | None


def count(value: object) -> int:
    """A reported figure, which some servers write as a string. One that cannot be true is 0, as if absent."""
    if type(value) is int:
        return value if 0 <= value < LARGEST_COUNT else 0
    if type(value) is str and len(value) < 20 and value.isascii() and value.isdigit():
        return count(int(value))
    return int(value) if type(value) is float and 0 <= value < LARGEST_COUNT else 0


def table(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def checked(prompt: int, output: int, total: int, cached: int, written: int, reasoning: int) -> Usage:
    """`prompt` should include both cache figures, and `output` the reasoning.

    A figure of 0 is unknown. Whoever has seen the answer completes it by counting.
    """
    excess = total - prompt - output
    if excess > 0 and not prompt:
        prompt = excess if output else 0
    elif excess > 0 and excess == cached + written != reasoning:  # they were counted beside the prompt
        prompt += excess
    elif 0 < excess <= max(MOST_UNSEEN, reasoning):
        if output:  # else it is the output itself, whose figure is missing
            reasoning = max(reasoning, excess)
        output += excess
    elif excess and output < reasoning <= MOST_UNSEEN:  # counted beside the output, and no total says else
        output += reasoning
    cached = min(cached, prompt)
    written = min(written, prompt - cached)
    return Usage(prompt - cached - written, cached, written, output, min(reasoning, output))


def shares_of(
    usage: Usage, prompt: Modalities, cached: Modalities, output: Modalities, one_hour: int
) -> dict[str, int] | None:
    """`prompt` includes `cached`, as providers report them. No share is larger than its total."""
    shares = {"cache_write_1h": min(one_hour, usage.cache_write)}
    fresh_left, cached_left, output_left = usage.input, usage.cached_input, usage.output - usage.reasoning
    for modality in MODALITIES:
        from_cache = (cached or {}).get(modality, 0)
        tokens = max((prompt or {}).get(modality, 0), from_cache)
        from_cache = min(cached_left, max(from_cache, tokens - fresh_left))
        fresh, made = min(fresh_left, tokens - from_cache), min(output_left, (output or {}).get(modality, 0))
        fresh_left, cached_left, output_left = (
            fresh_left - fresh,
            cached_left - from_cache,
            output_left - made,
        )
        shares |= {
            f"{modality}_input": fresh,
            f"cached_{modality}_input": from_cache,
            f"{modality}_output": made,
        }
    return {name: tokens for name, tokens in shares.items() if tokens and name in RATES} or None


def reported_cost(usage: Json) -> Decimal | None:
    """OpenRouter's and xAI's own figures. With the operator's own key, OpenRouter's is only its fee."""
    cost = _dollars(usage.get("cost"))
    if cost is None:
        ticks = usage.get("cost_in_usd_ticks")
        return Decimal(ticks) / 10**10 if type(ticks) is int and 0 <= ticks < LARGEST_COST * 10**10 else None
    if usage.get("is_byok"):
        provider = _dollars(table(usage.get("cost_details")).get("upstream_inference_cost"))
        return None if provider is None else cost + provider
    return cost


def without_costs(usage: object) -> Json:
    return {name: value for name, value in table(usage).items() if "cost" not in name and name != "is_byok"}


def _dollars(value: Any) -> Decimal | None:
    return (
        round(Decimal(str(value)), 12) if type(value) in (int, float) and 0 <= value < LARGEST_COST else None
    )


def read_details(details: Json) -> dict[str, int]:
    """The modalities of OpenAI's `*_tokens_details`."""
    return {modality: count(details.get(f"{modality}_tokens")) for modality in MODALITIES}


def modalities_of(usage: Usage, *rates: str) -> dict[str, int]:
    """These rates' shares, summed for each modality that has any. `{}` stands for the modality."""
    shares = usage.shares or {}
    sums = {each: sum(shares.get(rate.format(each), 0) for rate in rates) for each in MODALITIES}
    return {modality: tokens for modality, tokens in sums.items() if tokens}


def input_details(usage: Usage) -> Any:
    """The fields of `InputShares` in openapi.json. As at OpenAI, `audio_tokens` includes the cached ones."""
    whole, cached = (
        modalities_of(usage, "{}_input", "cached_{}_input"),
        modalities_of(usage, "cached_{}_input"),
    )
    details = {f"{modality}_tokens": tokens for modality, tokens in whole.items()}
    details |= {f"cached_{modality}_tokens": tokens for modality, tokens in cached.items()}
    if usage.shares and "cache_write_1h" in usage.shares:
        details["cache_write_1h_tokens"] = usage.shares["cache_write_1h"]
    return details


def output_details(usage: Usage) -> Any:
    """The fields of `OutputShares`."""
    return {f"{modality}_tokens": tokens for modality, tokens in modalities_of(usage, "{}_output").items()}


def read_calls(report: object) -> dict[str, int]:
    """Anthropic's `server_tool_use`, which OpenRouter has too. A fetch costs only its tokens."""
    counts = {name.removesuffix("_requests"): count(number) for name, number in table(report).items()}
    return {kind: number for kind, number in counts.items() if kind != "web_fetch" and _KIND.fullmatch(kind)}


def with_calls(usage: Usage, calls: Mapping[str, int]) -> Usage:
    """`calls` are those of the provider's own tools, by their kind."""
    made = {kind: number for kind, number in calls.items() if number}
    return replace(usage, calls=made) if made else usage


def fee_fields(usage: Usage, cost_name: str = "reported_cost", calls_name: str = "server_tool_use") -> Any:
    """What is charged for beside tokens. None is called `cost`, which clients take for the charge itself."""
    fields: Json = {}
    if usage.billed_cost is not None:
        fields[cost_name] = f"{(Decimal(usage.billed_cost) / RATES[REPORTED_COST].per).normalize():f}"
    if usage.calls:
        fields[calls_name] = {f"{kind}_requests": number for kind, number in usage.calls.items()}
    return fields
