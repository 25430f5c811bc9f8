"""Reads the usage of OpenAI's two protocols, under every engine's field names."""

from dataclasses import replace

from ...conversation import Json
from ...usage import Usage
from ..usage import checked, count, read_calls, read_details, reported_cost, shares_of, table, with_calls

_BEYOND_TEXT = ("audio_tokens", "image_tokens", "video_tokens")


def read_usage(report: object, prompt_name: str = "prompt", output_name: str = "completion") -> Usage | None:
    """None if it has neither total. Responses calls them `input` and `output`."""
    usage = table(report)
    prompt, output = usage.get(f"{prompt_name}_tokens"), usage.get(f"{output_name}_tokens")
    if prompt is None and output is None:
        return None
    inputs = table(usage.get(f"{prompt_name}_tokens_details"))
    outputs = table(usage.get(f"{output_name}_tokens_details"))
    cached = (
        inputs.get("cached_tokens")
        or usage.get("prompt_cache_hit_tokens")
        or usage.get("cached_tokens")
        or usage.get("num_cached_tokens")
        or usage.get("cache_read_input_tokens")
    )
    written = (
        inputs.get("cache_write_tokens")
        or inputs.get("created_cache_tokens")
        or usage.get("cache_creation_input_tokens")
    )
    reasoning = outputs.get("reasoning_tokens") or usage.get("reasoning_tokens")
    totals = checked(*map(count, (prompt, output, usage.get("total_tokens"), cached, written, reasoning)))
    if totals.cache_write or any(map(inputs.get, _BEYOND_TEXT)) or any(map(outputs.get, _BEYOND_TEXT)):
        totals = replace(totals, shares=_shares(totals, usage, inputs, outputs))
    if "cost" in usage or "cost_in_usd_ticks" in usage:
        totals = replace(totals, cost=reported_cost(usage))
    if "server_tool_use" in usage or "num_search_queries" in usage:  # the second is Perplexity's
        searches = {"web_search": count(usage.get("num_search_queries"))}
        totals = with_calls(totals, searches | read_calls(usage.get("server_tool_use")))
    return totals


def _shares(totals: Usage, usage: Json, inputs: Json, outputs: Json) -> dict[str, int] | None:
    cached = read_details(table(inputs.get("cached_tokens_details")))
    for modality in cached:  # as another Tollway writes them
        cached[modality] = cached[modality] or count(inputs.get(f"cached_{modality}_tokens"))
    lifetimes = table(usage.get("cache_creation") or inputs.get("cache_creation_token_details"))
    one_hour = count(inputs.get("cache_write_1h_tokens") or lifetimes.get("ephemeral_1h_input_tokens"))
    return shares_of(totals, read_details(inputs), cached, read_details(outputs), one_hour)


def read_timings(timings: Json) -> Usage:
    """llama.cpp's running usage, in which `prompt_n` is only the part that was not cached."""
    fresh, cached, output = (count(timings.get(name)) for name in ("prompt_n", "cache_n", "predicted_n"))
    return Usage(input=fresh, cached_input=cached, output=output)
