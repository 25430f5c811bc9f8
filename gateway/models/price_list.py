"""Providers' list prices, from the data that is bundled with genai-prices. Its updater is never used."""

import ipaddress
import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from ..billing.money import RateCard, dollars, picodollars
from ..config import UpstreamConfig
from ..config.prices import STANDARD_TIERS
from ..rates import RATES, REPORTED_COST, TASK_RATES, TOKEN_RATES
from ..upstreams.providers.registry import PROVIDERS

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider

_RATE_NAMES = {
    "input_mtok": "input",
    "cache_read_mtok": "cached_input",
    "cache_write_mtok": "cache_write",
    "cache_write_1h_mtok": "cache_write_1h",
    "output_mtok": "output",
    "input_audio_mtok": "audio_input",
    "cache_audio_read_mtok": "cached_audio_input",
    "output_audio_mtok": "audio_output",
    "input_image_mtok": "image_input",
    "cache_image_read_mtok": "cached_image_input",
    "output_image_mtok": "image_output",
    "input_video_mtok": "video_input",
    "output_video_mtok": "video_output",
    "input_mchars": "per_million_characters",
    "web_searches_kcount": "per_web_search",
    "code_executions_kcount": "per_code_execution",
    "audio_hours": "per_audio_minute",
    "input_audio_hours": "per_audio_minute",
}
_UNITS = {"hours": 60, "kcount": 1000}  # of ours, in one of the list's
_NEVER_INCURRED = ("storage_searches_kcount",)  # `file_search` runs on the gateway's own stores
_RENTS_MACHINES = ("modal",)  # what runs at its addresses is the operator's own engine
_FINE_TUNED = re.compile(r"^ft:|\.ft-")
_REPORT_THEIR_COST = ("openrouter", "x-ai")

# The list has one entry for Vertex AI and the Gemini API, and tells of these differences only in comments.
_REGIONAL_PREMIUM = Decimal("1.1")  # at any location but `global`
_DEARER_IN_A_REGION = re.compile(
    r"claude-(?!3|4-|(opus|sonnet)-4(-[01])?(@|-\d{8}|$))"
    r"|gemini-(3\.1-flash-(lite|image)$|(3\.[5-9]|[4-9]|helium)(?!.*(live|tts|transcribe)))"
)
# After this, the Gemini API answers with other models at their prices, and Vertex AI goes on as before.
_REROUTED_AFTER = dict.fromkeys(("gemini-2.5-pro", "gemini-2.5-flash"), datetime(2026, 11, 30, tzinfo=UTC))


def _providers() -> "list[Provider]":
    from genai_prices.data import providers  # it takes most of a second, so only a hosted route gets here

    return providers


def provider_id(upstream: UpstreamConfig) -> str | None:
    """The price list's id for a hosted upstream, and None for any other.

    The address comes first, since one provider may be reached in another's protocol.
    """
    provider = PROVIDERS.get(upstream.kind)
    if provider is None or provider.self_hosted:
        return None
    if upstream.base_url and _may_be_public(upstream.base_url):
        for listed in _providers():
            if listed.id not in _RENTS_MACHINES and re.match(listed.api_pattern, upstream.base_url):
                return listed.id
    return provider.price_list_id


def _may_be_public(url: str) -> bool:
    parts = urlsplit(url)
    try:
        ipaddress.ip_address(parts.hostname or "")
    except ValueError:
        return parts.scheme == "https" and "." in (parts.hostname or "")
    return False


class Listing:
    """One model's entry in the price list."""

    def __init__(
        self,
        entry: "ModelInfo",
        task: str,
        *,
        has_tiers: bool,
        reports_cost: bool,
        scale: Decimal,
        fixed_at: datetime | None,
    ) -> None:
        """Every rate is multiplied by `scale`, and changes after `fixed_at` do not apply."""
        self._reports_cost, self._scale, self._fixed_at = reports_cost and task == "chat", scale, fixed_at
        self.window = entry.context_window
        self._entry, self._task = entry, task
        self._variants = (entry.price_variants or []) if has_tiers and task == "chat" else []

    def card_at(self, now: float) -> RateCard | None:
        """None if it charges for something that the task does not measure."""
        moment = datetime.fromtimestamp(now, UTC)
        moment = min(moment, self._fixed_at or moment)
        card = self._card(self._entry.get_prices(moment), None)
        if card is None:
            return None
        tiers = {}
        for variant in self._variants:
            name = variant.when.get("service_tier") or variant.when.get("speed")
            is_active = variant.constraint is None or variant.constraint.active(moment)
            if name and name not in STANDARD_TIERS and len(variant.when) == 1 and is_active:
                tiers[name] = self._card(self._entry.get_prices(moment, variant.when), name)
        card.tiers = {name: tier for name, tier in tiers.items() if tier}
        return card

    def next_change(self, now: float) -> float:
        return min((moment for moment in self._changes(now) if moment > now), default=math.inf)

    def _changes(self, now: float) -> Iterator[float]:
        prices, today = self._entry.prices, datetime.fromtimestamp(now, UTC).date()
        for each in (*(prices if isinstance(prices, list) else ()), *self._variants):
            for bound in vars(each.constraint).values() if each.constraint else ():
                if isinstance(bound, time):
                    for days in (-1, 0, 1, 2):  # its own time zone may be on another day
                        yield datetime.combine(
                            today + timedelta(days), bound, bound.tzinfo or UTC
                        ).timestamp()
                else:
                    yield datetime.combine(bound, time(), UTC).timestamp()

    def _card(self, price: "ModelPrice", name: str | None) -> RateCard | None:
        listed = {key: value for key, value in vars(price).items() if value and key not in _NEVER_INCURRED}
        if listed.keys() - _RATE_NAMES.keys():
            return None
        task = TASK_RATES[self._task]
        usable = TOKEN_RATES if self._task == "moderation" else task.usable  # a chat model may moderate
        given = {key: value for key, value in vars(price).items() if _RATE_NAMES.get(key) in usable}
        names = {_RATE_NAMES[key] for key, value in given.items() if value is not None}
        # The list leaves out what is free: every rate, or the output of a model that has input.
        free = (
            task.needed[0] if not listed else ("output",) if self._task == "chat" and "input" in names else ()
        )
        if not any(names.union(free).issuperset(needed) for needed in task.needed):
            return None

        def at(tokens: int) -> dict[str, str]:
            rates = dict.fromkeys(free, "0") | ({REPORTED_COST: "1"} if self._reports_cost else {})
            for key, value in given.items():
                if value is not None:
                    steps = [step.price for step in getattr(value, "tiers", ()) if step.start <= tokens]
                    rate: Decimal = steps[-1] if steps else getattr(value, "base", value)
                    scale = 1 if key.endswith("kcount") else self._scale  # a region's premium is on tokens
                    rates[_RATE_NAMES[key]] = dollars(
                        picodollars(rate * scale) // _UNITS.get(key.rpartition("_")[2], 1)
                    )
            return {rate: rates[rate] for rate in RATES if rate in rates}

        starts = {step.start for value in given.values() for step in getattr(value, "tiers", ())}
        return RateCard.stepped(name, at, starts if self._task == "chat" else ())


def find_listing(upstream: UpstreamConfig, model: str, task: str) -> Listing | None:
    listed_as = provider_id(upstream)
    provider = next((each for each in _providers() if each.id == listed_as), None) if listed_as else None
    if provider is None:
        return None
    entry = provider.find_model(model.removeprefix("models/"), all_providers=_providers())
    if entry is None or (_FINE_TUNED.search(model) and not _FINE_TUNED.search(entry.id)):
        return None  # a fine-tune costs more than the base whose name it contains
    on_vertex = upstream.kind == "vertex"
    is_dearer = on_vertex and upstream.location != "global" and _DEARER_IN_A_REGION.search(model)
    return Listing(
        entry,
        task,
        # A reseller's entry may be its maker's, whose service tiers are not the reseller's.
        has_tiers=any(entry is each for each in provider.models),
        reports_cost=provider.id in _REPORT_THEIR_COST,
        scale=_REGIONAL_PREMIUM if is_dearer else Decimal(1),
        fixed_at=_REROUTED_AFTER.get(entry.id) if on_vertex else None,
    )
