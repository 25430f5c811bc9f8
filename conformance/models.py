"""The models that a deployment lists, and which of them to call."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from .answer import Answer, dig
from .routes import Usage
from .verdicts import Unable

MILLION = 10**6


@dataclass(frozen=True)
class Rates:
    """Dollars per million tokens."""

    input: Decimal
    cached: Decimal
    written: Decimal
    output: Decimal

    def cost(self, usage: Usage) -> Decimal:
        rates = (self.input, self.cached, self.written, self.output)
        return sum((rate * count for rate, count in zip(rates, usage, strict=True)), Decimal(0)) / MILLION


@dataclass(frozen=True)
class Model:
    id: str
    task: str
    rates: Rates | None
    window: int | None
    output_limit: int | None
    takes_tools: bool
    takes_images: bool
    deprecated: bool


def entries(listing: Answer, id_field: str) -> dict[str, Any]:
    """A listing's entries by id. What is malformed is left to the checks of the schemas."""
    data = dig(listing.json, "data")
    named = [(dig(entry, id_field), entry) for entry in data] if isinstance(data, list) else []
    return {name: entry for name, entry in named if isinstance(name, str)}


def per_million(rate: Any, tokens: int = MILLION) -> Decimal | None:
    """A rate for so many tokens, without the noise that a float has in its last digits."""
    return Decimal(f"{Decimal(rate) * MILLION / tokens:.13g}") if type(rate) in (int, Decimal) else None


def discover(served: Answer, metadata: Answer) -> dict[str, Model]:
    infos = entries(metadata, "model_name")
    return {
        name: _model(name, entry, dig(infos.get(name), "model_info"))
        for name, entry in entries(served, "id").items()
    }


def choose(models: dict[str, Model], wanted: str | None) -> dict[str, Model]:
    """A model for each task: the cheapest that has a price, since the checks of money need one."""
    dearest_first = sorted(
        models.values(),
        key=lambda model: (not model.rates, model.rates and model.rates.input + model.rates.output),
        reverse=True,
    )
    chosen = {model.task: model for model in dearest_first}
    if wanted and wanted not in models:
        raise Unable(f"the deployment does not list {wanted!r}; it lists {', '.join(models) or 'nothing'}")
    if wanted:
        chosen[models[wanted].task] = models[wanted]
    if "chat" not in chosen:
        raise Unable("/v1/models lists no chat model")
    return chosen


def _model(name: str, entry: Any, info: Any) -> Model:
    task = dig(info, "mode")
    return Model(
        id=name,
        task=task if isinstance(task, str) else "chat",
        rates=_rates(entry, info),
        window=_size(dig(entry, "context_length")) or _size(dig(info, "max_input_tokens")),
        output_limit=_size(dig(info, "max_output_tokens")),
        takes_tools=dig(info, "supports_function_calling") is not False,
        takes_images=dig(info, "supports_vision") is True,
        deprecated=dig(entry, "lifecycle") == "deprecated",
    )


def _size(value: Any) -> int | None:
    return value if type(value) is int and value > 0 else None


def _rates(entry: Any, info: Any) -> Rates | None:
    def rate(listed: str, per_token: str, otherwise: Decimal | None = None) -> Decimal | None:
        found = (per_million(dig(entry, f"pricing.{listed}")), per_million(dig(info, per_token), 1))
        return next((value for value in found if value is not None), otherwise)

    fresh = rate("input", "input_cost_per_token")
    if fresh is None:
        return None
    others = (
        rate("cached_input", "cache_read_input_token_cost", fresh),
        rate("cache_write", "cache_creation_input_token_cost", fresh),
        rate("output", "output_cost_per_token"),
    )
    return Rates(fresh, *(value or Decimal(0) for value in others))
