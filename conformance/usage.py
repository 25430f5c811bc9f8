"""What an answer says was used, in whichever units its model is priced."""

from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from .answer import PLAIN_DECIMAL, Answer
from .document import Json
from .exchange import value_at

PROMPT_RATES = (
    "input", "cached_input", "cache_write", "cache_write_1h", "audio_input", "cached_audio_input",
    "image_input", "cached_image_input", "video_input",
)  # fmt: skip
OUTPUT_RATES = ("output", "audio_output", "image_output", "video_output")
_MODALITIES = ("audio", "image", "video")


@dataclass(frozen=True)
class Usage:
    """Quantities by the name of their rate, and what selects the rates. No token counts under two names."""

    quantities: dict[str, int | Decimal]  # audio is in seconds
    tier: str | None = None
    variant: dict[str, Any] = field(default_factory=dict)  # an image's size and quality
    shows_tokens: bool = True  # False for plain audio and text, which have no place for them
    reported_cost: Decimal | None = None  # dollars; charged for in place of the quantities

    @property
    def prompt(self) -> int:
        return int(sum(self.quantities.get(name, 0) for name in PROMPT_RATES))

    @property
    def output(self) -> int:
        return int(sum(self.quantities.get(name, 0) for name in OUTPUT_RATES))

    @property
    def has_input(self) -> bool:
        return any(amount for name, amount in self.quantities.items() if name not in OUTPUT_RATES)


@dataclass(frozen=True)
class UsageFields:
    """Where a dialect reports each count."""

    at: tuple[str, ...]  # where the usage lies in a whole answer or an event; a later one updates an earlier
    input: str
    output: tuple[str, ...] = ()  # added up
    cached: str = ""
    written: str = ""
    searches: str = ""
    input_includes_cache: bool = True
    details: tuple[str, str] = ("input_tokens_details", "output_tokens_details")  # the tokens by modality

    def __call__(self, answer: Answer) -> Usage | None:
        merged: Json = {}
        for found in (value_at(body, place) for body in answer.bodies for place in self.at):
            if isinstance(found, dict):
                merged |= {name: value for name, value in found.items() if value is not None}
        paths = (self.input, self.cached, self.written, self.searches, *self.output)
        prompt, cached, written, searches, *output = counts = [value_at(merged, path) or 0 for path in paths]
        shares = self._shares(merged)
        if value_at(merged, self.input) is None or not all(map(_is_count, (*counts, *shares.values()))):
            return None
        fresh = prompt - cached - written if self.input_includes_cache else prompt
        used = Counter(input=fresh, cached_input=cached, cache_write=written, output=sum(output))

        def move(tokens: int, source: str, target: str) -> None:
            used[source] -= tokens
            used[target] += tokens

        move(shares["one_hour"], "cache_write", "cache_write_1h")
        for each in _MODALITIES:
            move(shares[f"{each} in"] - shares[f"{each} cached"], "input", f"{each}_input")
            move(shares[f"{each} out"], "output", f"{each}_output")
            if each != "video":  # cached video has no rate of its own
                move(shares[f"{each} cached"], "cached_input", f"cached_{each}_input")
        stated = _first(merged, "reported_cost", "reportedCost")
        cost = Decimal(stated) if isinstance(stated, str) and PLAIN_DECIMAL.fullmatch(stated) else None
        return Usage({**used, "per_search": searches}, _tier(answer, merged), reported_cost=cost)

    def _shares(self, usage: Json) -> dict[str, Any]:
        given, made = self.details
        one_hour = (f"{given}.cache_write_1h_tokens", "cache_creation.ephemeral_1h_input_tokens")
        shares = {"one_hour": _first(usage, *one_hour, "cacheWrite1hTokenCount") or 0}
        for each in _MODALITIES:
            for name, path, googles in (
                ("in", f"{given}.{each}_tokens", "promptTokensDetails"),
                ("cached", f"{given}.cached_{each}_tokens", "cacheTokensDetails"),
                ("out", f"{made}.{each}_tokens", "candidatesTokensDetails"),
            ):
                shares[f"{each} {name}"] = value_at(usage, path) or _of_modality(usage.get(googles), each)
        return shares


def _of_modality(counts: Any, modality: str) -> Any:
    listed = counts if isinstance(counts, list) else []
    found = (
        value_at(each, "tokenCount") for each in listed if value_at(each, "modality") == modality.upper()
    )
    return next(found, 0)


def _first(source: Any, *paths: str) -> Any:
    return next(filter(None, (value_at(source, path) for path in paths)), None)


def _tier(answer: Answer, usage: Json) -> str | None:
    named = [_first(body, "service_tier", "response.service_tier") for body in reversed(answer.bodies)]
    speed = usage.get("speed") if usage.get("speed") != "standard" else None
    tier = next(filter(None, (speed, _first(usage, "service_tier", "serviceTier"), *named)), None)
    return tier if isinstance(tier, str) else None


def _is_count(value: Any) -> bool:
    return type(value) is int and value >= 0


def _summed(reports: list[Any], **paths: str) -> dict[str, int] | None:
    """Each rate's figure, added up over the reports. None if any is not a count."""
    figures = {name: [value_at(each, path) or 0 for each in reports] for name, path in paths.items()}
    if not all(_is_count(figure) for each in figures.values() for figure in each):
        return None
    return {name: sum(each) for name, each in figures.items()}


def of_predictions(answer: Answer) -> Usage | None:
    found = value_at(answer.json, "predictions")
    if not isinstance(found, list):
        return None
    counts = [value_at(each, "embeddings.statistics.token_count") for each in found]
    return Usage({"input": sum(counts)}) if all(map(_is_count, counts)) else None


def of_images(answer: Answer) -> Usage | None:
    """The images are those that came, whatever number the usage states."""
    finished = [data for data in answer.bodies if str(value_at(data, "type")).endswith(".completed")]
    images = finished if answer.is_event_stream else value_at(answer.json, "data")
    reports = [value_at(each, "usage") for each in (finished if answer.is_event_stream else [answer.json])]
    tokens = _summed(
        reports,
        input="input_tokens_details.text_tokens",
        image_input="input_tokens_details.image_tokens",
        output="output_tokens_details.text_tokens",
        image_output="output_tokens",
    )
    if not isinstance(images, list) or tokens is None:
        return None
    tokens["image_output"] -= tokens["output"]
    variant = {name: value_at(report, name) for report in reports for name in ("size", "quality")}
    return Usage({**tokens, "per_image": len(images)}, variant=variant)


def of_transcript(answer: Answer) -> Usage | None:
    last = answer.bodies[-1] if answer.bodies else None
    is_plain = not (answer.is_event_stream or answer.is_json)
    if is_plain:
        stated = answer.headers.get("x-audio-seconds", "")
    else:
        stated = str(value_at(last, "duration" if answer.is_event_stream else "usage.seconds"))
    tokens = _summed(
        [] if is_plain else [value_at(last, "usage")],
        input="input_token_details.text_tokens",
        audio_input="input_token_details.audio_tokens",
        output="output_tokens",
    )
    if tokens is None or not PLAIN_DECIMAL.fullmatch(stated):
        return None
    return Usage({**tokens, "per_audio_minute": Decimal(stated)}, shows_tokens=not is_plain)


def of_speech(answer: Answer) -> Usage | None:
    """Plain audio has no place for a figure, so the caller counts what it sent."""
    if not answer.is_event_stream:
        text = value_at(answer.sent, "input")
        is_said = answer.ok and isinstance(text, str) and text
        return Usage({"per_million_characters": len(text)}, shows_tokens=False) if is_said else None
    used = _summed(
        [value_at(last, "usage") for last in answer.bodies[-1:]],
        per_million_characters="characters",
        input="input_tokens",
        audio_output="output_tokens",
    )
    return Usage({**used}) if used and used["per_million_characters"] else None
