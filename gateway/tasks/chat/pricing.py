"""Which of a model's rates one conversation can incur, and which service tier it is charged at."""

from ...billing.money import RateCard
from ...config.prices import STANDARD
from ...dialects.service_tiers import AskedTier
from ...models.catalog import Destination
from ...upstreams.route import Prompt

_MEDIA_RATES = {
    "image": ("image_input", "cached_image_input"),
    "audio": ("audio_input", "cached_audio_input"),
    "video": ("video_input", "audio_input", "cached_audio_input"),
}
_ONE_HOUR = b'"ttl":"1h"'  # within a string its quotes would be escaped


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
    if "audio" in prompt.body or "modalities" in prompt.body:
        names.add("audio_output")
    if "cache_write_1h" in rates.beyond_text and _ONE_HOUR in prompt.payload:
        names.add("cache_write_1h")
    return tuple(names & rates.beyond_text)


def refuse_unpriced(asked: AskedTier, destination: Destination) -> None:
    if asked.name != STANDARD and asked.name not in destination.service_tiers:
        offered = ", ".join([*destination.service_tiers, "auto"])
        raise asked.refusal(f"model {destination.model.id!r} has no price for it; choose from {offered}")


def tier_to_charge(rates: RateCard, served: str | None, asked: str | None) -> str:
    """The one that was served. If that is unknown or has no rates, the one that was asked for.

    OpenAI reports `fast` as `priority`, and a price may have only one of the two.
    """
    if served == STANDARD or served in rates.tiers:
        return served or STANDARD
    return asked if asked and asked in rates.tiers else STANDARD
