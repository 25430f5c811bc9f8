"""The models that a deployment lists, and which of them to call."""

from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from .answer import Answer
from .exchange import value_at
from .options import VENDORS, Options
from .rates import Rates, per_million, read_rates
from .samples import TINY
from .verdicts import Inconclusive

HIDDEN_PROMPT = 1000  # tokens allowed for what an engine adds to a prompt
MOST_OUTPUT = 4 * TINY
MOST_SECONDS = Decimal(1)
# The tokens of one small request that are not text, by task: the dearest image, or a few seconds of sound.
MEDIA_TOKENS = {
    "image": {"image_input": 8192, "image_output": 24_000},
    "transcription": {"audio_input": 64},
    "speech": {"audio_output": 1000},
}
_PER_TOKEN = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cached_input": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
}


@dataclass(frozen=True)
class Model:
    """A model as the deployment's listings describe it."""

    id: str
    task: str
    rates: Rates | None
    window: int | None
    output_limit: int | None
    takes_tools: bool
    takes_images: bool
    deprecated: bool
    tunable: bool

    @property
    def charges(self) -> bool:
        """Whether a request costs anything. A price of zero would let any arithmetic pass."""
        return self.worst_case(1) > 0

    def worst_case(self, size: int) -> Decimal:
        """No token is shorter than a byte, and no prompt of the suite's is longer than two windows."""
        if not self.rates:
            return Decimal(0)
        prompt = min(size, 2 * (self.window or size)) + HIDDEN_PROMPT
        rest = {"output": MOST_OUTPUT, "per_search": 1, "per_image": 1, **MEDIA_TOKENS.get(self.task, {})}
        units = {"per_million_characters": size, "per_audio_minute": MOST_SECONDS}
        return max(
            table.flat_cost({**rest, **units, kind: prompt})
            for table in self.rates.tables(prompt)
            for kind in ("input", "cache_write", "cache_write_1h")
        )


def entries(listing: Answer, id_field: str, place: str = "data") -> dict[str, Any]:
    """A listing's entries by id. What is malformed is left to the checks of the schemas."""
    data = value_at(listing.json, place)
    named = [(value_at(entry, id_field), entry) for entry in data] if isinstance(data, list) else []
    return {name: entry for name, entry in named if isinstance(name, str)}


def discover(served: Answer, metadata: Answer) -> dict[str, Model]:
    infos = entries(metadata, "model_name")
    return {
        name: _model(name, entry, value_at(infos.get(name), "model_info"))
        for name, entry in entries(served, "id").items()
    }


def choose(models: dict[str, Model], options: Options) -> dict[str, Model]:
    """A model for each task: the cheapest that charges, since the checks of money need a charge."""
    dearest_first = sorted(
        models.values(),
        key=lambda model: (not model.rates, not model.charges, model.worst_case(1)),
        reverse=True,
    )
    chosen = {model.task: model for model in dearest_first}
    if tunable := [model for model in dearest_first if model.tunable]:
        chosen["training"] = tunable[-1]
    for task, wanted in (("chat", options.model), ("embedding", options.embedding_model)):
        if not wanted:
            continue
        if options.profile in VENDORS:  # such a listing gives no tasks, and leaves out aliases
            chosen[task] = replace(models.get(wanted) or _model(wanted, None, None), task=task)
        elif wanted in models:
            chosen[models[wanted].task] = models[wanted]
        else:
            listed = ", ".join(models) or "nothing"
            raise Inconclusive(f"the deployment does not list {wanted!r}; it lists {listed}")
    if "chat" not in chosen and not (options.profile == "openai" and "embedding" in chosen):
        raise Inconclusive("/v1/models lists no chat model; a gateway may leave out one that is down")
    return chosen


def _model(name: str, entry: Any, info: Any) -> Model:
    task = value_at(info, "mode")
    return Model(
        id=name,
        task=task if isinstance(task, str) else "embedding" if "embed" in name.lower() else "chat",
        rates=_rates(entry, info),
        window=_size(value_at(entry, "context_length")) or _size(value_at(info, "max_input_tokens")),
        output_limit=_size(value_at(info, "max_output_tokens")),
        takes_tools=value_at(info, "supports_function_calling") is not False,
        takes_images=value_at(info, "supports_vision") is True,
        deprecated=value_at(entry, "lifecycle") == "deprecated",
        tunable=value_at(entry, "pricing.training") is not None,
    )


def _size(value: Any) -> int | None:
    return value if type(value) is int and value > 0 else None


def _rates(entry: Any, info: Any) -> Rates | None:
    per_token = {name: per_million(value_at(info, path), 1) for name, path in _PER_TOKEN.items()}
    rates = read_rates(value_at(entry, "pricing"), per_token)
    return rates if rates.listed else None
