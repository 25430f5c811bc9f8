"""Which of a model's rates one conversation can incur, and which service tier it is charged at."""

import re
from dataclasses import replace

import orjson

from ...billing.money import PICO, RateCard, picodollars
from ...config.prices import STANDARD
from ...dialects.hosted_tools import TOOLS_ARE_OFF, most_calls
from ...dialects.service_tiers import AskedTier
from ...errors import Unsupported
from ...models.catalog import Destination
from ...rates import OUTPUT_RATES, REPORTED_COST, TOOL_RATES
from ...upstreams.route import Prompt
from ...usage import Usage

_MEDIA_RATES = {
    "image": ("image_input", "cached_image_input"),
    "audio": ("audio_input", "cached_audio_input"),
    "video": ("video_input", "audio_input", "cached_audio_input"),
}
_SEARCH_MODEL = re.compile(r"-search-(preview|api)")
_ONE_HOUR = b'"ttl":"1h"'  # within a string its quotes would be escaped

# OpenRouter reads a document for a model that cannot, at $2 for 1,000 pages.
FILE_ALLOWANCE = PICO // 5  # held for each
MOST_FOR_A_FILE = 2 * PICO
# A reseller's hosts differ from its list price, and may add a fee for a request, but not by more than these.
MOST_TIMES_LISTED, MOST_FEE = 20, PICO // 20
LEAST_PART_OF_LISTED = 100


def possible_rates(rates: RateCard | None, prompt: Prompt) -> tuple[str, ...]:
    """Those beside the rates of text."""
    if rates is None or not rates.beyond_text:
        return ()
    names = {"image_output", "video_output"}  # a model that has these draws unasked
    for media in prompt.media:
        kind = (media.media_type or "").partition("/")[0] if media.kind == "file" else media.kind
        if kind:
            names.update(_MEDIA_RATES.get(kind, _MEDIA_RATES["image"]))  # a document's pages are images
        else:
            names.update(*_MEDIA_RATES.values())
    if "audio" in prompt.body or "modalities" in prompt.body or prompt.binding.profile.protocol == "gemini":
        names.add("audio_output")
    if "cache_write_1h" in rates.beyond_text and _ONE_HOUR in prompt.payload:
        names.add("cache_write_1h")
    return tuple(names & rates.beyond_text)


def may_answer_with_media(destination: Destination, prompt: Prompt) -> bool:
    if "audio" in prompt.body or prompt.request.pictures is not None or destination.route.family.draws:
        return True
    return any(name in OUTPUT_RATES for name in possible_rates(destination.model.rates, prompt))


def unpriced_calls(rates: RateCard | None, usage: Usage) -> dict[str, int]:
    """Those that the provider reports, and that the model has no rate for."""
    if not usage.calls or usage.billed_cost is not None or rates is None:
        return {}
    return {kind: calls for kind, calls in usage.calls.items() if TOOL_RATES.get(kind) not in rates.published}


def refuse_unpriced(asked: AskedTier, destination: Destination) -> None:
    if asked.name != STANDARD and asked.name not in destination.service_tiers:
        offered = ", ".join([*destination.service_tiers, "auto"])
        raise asked.refusal(f"model {destination.model.id!r} has no price for it; choose from {offered}")


def searches_unasked(destination: Destination) -> bool:
    """OpenAI's search models do, once for each request."""
    return destination.route.profile.own_models and bool(_SEARCH_MODEL.search(destination.route.model))


def refuse_unasked_search(destination: Destination, prompt: Prompt) -> None:
    if not prompt.request.access.has_tools and searches_unasked(destination):
        raise Unsupported(f"model {destination.model.id!r} searches the web: {TOOLS_ARE_OFF}", param="model")


def tier_to_charge(rates: RateCard, served: str | None, asked: str | None) -> str:
    """The one that was served. If that is unknown or has no rates, the one that was asked for.

    OpenAI reports `fast` as `priority`, and a price may have only one of the two.
    """
    if served == STANDARD or served in rates.tiers:
        return served or STANDARD
    return asked if asked and asked in rates.tiers else STANDARD


def bills_reported_cost(destination: Destination) -> bool:
    costs = destination.list_rates if destination.model.listed else None
    return costs is not None and REPORTED_COST in costs.published


def _files(prompt: Prompt) -> int:
    return sum(media.kind == "file" for media in prompt.media)


def fees_to_hold(destination: Destination, prompt: Prompt) -> dict[str, int]:
    """What can be charged beside the prompt and the output limit."""
    fees: dict[str, int] = {}
    for tool in prompt.request.hosted_tools:
        if rate := TOOL_RATES.get(tool.kind or ""):
            fees[rate] = fees.get(rate, 0) + most_calls(tool) * prompt.request.n
    if not fees and searches_unasked(destination):
        fees["per_web_search"] = prompt.request.n
    if prediction := prompt.body.get("prediction"):  # what is rejected of it is billed as output
        fees["output"] = len(orjson.dumps(prediction)) * prompt.request.n
    if prompt.media and bills_reported_cost(destination) and (files := _files(prompt)):
        fees[REPORTED_COST] = files * FILE_ALLOWANCE
    return fees


def with_billed_cost(usage: Usage, destination: Destination, prompt: Prompt) -> Usage:
    """For a report whose tokens were believed. A cost that cannot be true leaves them to be charged."""
    if usage.cost is None or not bills_reported_cost(destination) or not (costs := destination.list_rates):
        return usage
    cost, tokens = picodollars(usage.cost), usage.quantities()
    # An answer with no output may be waived.
    least = costs.for_usage(tokens).cost(tokens) // LEAST_PART_OF_LISTED if usage.output else 0
    listed = costs.worst_cost(usage.prompt, usage.output, usage.shares or ())
    most = listed * MOST_TIMES_LISTED + MOST_FEE + _files(prompt) * MOST_FOR_A_FILE
    return replace(usage, billed_cost=cost) if least <= cost <= most else usage
