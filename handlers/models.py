"""The three listings of models. What is unknown or unpublished is left out."""

from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from typing import cast

from ..gateway import clock
from ..gateway.billing.money import RateCard
from ..gateway.errors import BadRequest, ModelNotAllowed, NotFound
from ..gateway.generation.tools.offers import tool_offers
from ..gateway.models.catalog import Model
from ..gateway.models.tuned import TunedModel
from ..gateway.upstreams.controls import DEFEATS_A_HOLD
from ..generated import operations as op
from ..generated.models import (
    CatalogEntry,
    CatalogOffer,
    ModelCatalog,
    ModelInfo,
    ModelList,
    ModelMetadataList,
    ModelPricing,
    NamedModel,
    ServedModel,
)
from .call import Call, handles

_GOOGLE_METHODS = {
    "chat": ["generateContent", "countTokens"],
    "embedding": ["embedContent", "batchEmbedContents"],
}
_COHERE_ENDPOINTS = {"chat": ["chat"], "embedding": ["embed", "rerank"], "rerank": ["rerank"]}
_PER_TOKEN = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cached_input": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
    "cache_write_1h": "cache_creation_input_token_cost_above_1hr",
    "audio_input": "input_cost_per_audio_token",
    "cached_audio_input": "cache_read_input_audio_token_cost",
    "audio_output": "output_cost_per_audio_token",
    "image_input": "input_cost_per_image_token",
    "image_output": "output_cost_per_image_token",
}
_ALWAYS_ACCEPTED = [
    "max_tokens",
    "max_completion_tokens",
    "stream",
    "stream_options",
    "response_format",
]


@handles(op.list_served_models)
async def list_served_models(call: Call[None]) -> ModelList:
    models = await call.serving_models()
    data = [_served(call, model) for model in models]
    first, last = (data[0]["id"], data[-1]["id"]) if data else (None, None)
    listing: ModelList = {
        "object": "list",
        "data": data,
        "has_more": False,
        "first_id": first,
        "last_id": last,
    }
    if named := _named_shape(call):
        listing["models"] = list(map(named, models))
    return listing


@handles(op.get_served_model)
async def get_served_model(call: Call[None, op.GetServedModelParameters]) -> ServedModel:
    try:
        model = await call.model(call.parameters["model"])
    except (BadRequest, ModelNotAllowed) as unknown:
        raise NotFound(unknown.message, code=unknown.code) from None
    named = _named_shape(call)
    return cast(ServedModel, {**_served(call, model), **(named(model) if named else {})})


@handles(op.list_model_metadata)
async def list_model_metadata(call: Call[None]) -> ModelMetadataList:
    return {
        "data": [
            {"model_name": model.id, "model_info": _info(model)} for model in await call.serving_models()
        ]
    }


@handles(op.list_model_catalog)
async def list_model_catalog(call: Call[None, op.ListModelCatalogParameters]) -> ModelCatalog:
    published = call.deployment.models.configured(None)
    models = [model for model in published if model.serving or not call.parameters.get("serving")]
    data: list[CatalogEntry] = [
        {**_offer(model), "contextTokens": size} for model in models if (size := model.preferred.window.size)
    ]
    others = [
        _offer(model) for model in models if model.config.task != "chat" and not model.preferred.window.size
    ]
    return {
        "currency": "USD",
        "batchDiscount": float(call.deployment.config.batches.discount),
        "unit": "per_million_tokens",
        "data": data,
        "windowless": others,
        "tools": tool_offers(call.deployment.config, None),
    }


def _served(call: Call[None], model: Model) -> ServedModel:
    config, window = model.config, model.preferred.window
    created = model.created if isinstance(model, TunedModel) else call.deployment.catalog.created
    owner = call.key.team.name if isinstance(model, TunedModel) else config.owned_by
    needs_owner = "OpenAI/" in call.headers.get("user-agent", "")
    deprecated = config.deprecated_at and config.deprecated_at.timestamp() <= clock.now()
    served: ServedModel = {
        "id": model.id,
        "object": "model",
        "created": created,
        "type": "model",
        "display_name": config.name or model.id,
        "created_at": datetime.fromtimestamp(created, UTC).isoformat(),
        "lifecycle": "deprecated" if deprecated else "active",
    }
    if owner or needs_owner:
        served["owned_by"] = owner or "unknown"
    if window.size is not None:
        served["context_length"] = served["max_input_tokens"] = window.size
    if window.output_limit is not None:
        served["max_tokens"] = window.output_limit
    if model.rates:
        served["pricing"] = _pricing(model.rates)
    return served


def _pricing(card: RateCard) -> ModelPricing:
    """Each inner table is whole, so that a caller need not merge it with another."""
    pricing: dict[str, object] = {"input": 0.0, "output": 0.0}
    pricing |= {name: float(rate) for name, rate in card.published.items()}
    inner = {
        "above": [{"tokens": tokens, **_pricing(each)} for tokens, each in card.above],
        "tiers": {name: _pricing(each) for name, each in card.tiers.items()},
        "variants": [{**when, **_pricing(each)} for when, each in card.variants],
    }
    return cast(ModelPricing, pricing | {key: tables for key, tables in inner.items() if tables})


def _named_shape(call: Call[None]) -> Callable[[Model], NamedModel] | None:
    """Four SDKs list models at one path, and two of them read other fields."""
    if "x-goog-api-client" in call.headers or "x-goog-api-key" in call.headers:
        return _for_google
    is_cohere = any(
        "cohere" in call.headers.get(name, "").lower() for name in ("x-fern-sdk-name", "user-agent")
    )
    return _for_cohere if is_cohere else None


def _for_google(model: Model) -> NamedModel:
    window = model.preferred.window
    named: NamedModel = {
        "name": f"models/{model.id}",
        "displayName": model.config.name or model.id,
        "supportedGenerationMethods": _GOOGLE_METHODS.get(model.config.task, []),
    }
    if model.config.best_for:
        named["description"] = model.config.best_for
    if window.size is not None:
        named["inputTokenLimit"] = window.size
    if window.output_limit is not None:
        named["outputTokenLimit"] = window.output_limit
    return named


def _for_cohere(model: Model) -> NamedModel:
    named: NamedModel = {"name": model.id, "endpoints": _COHERE_ENDPOINTS.get(model.config.task, [])}
    if (size := model.preferred.window.size) is not None:
        named["context_length"] = size
    return named


def _info(model: Model) -> ModelInfo:
    card, window, supports = model.rates, model.preferred.window, model.supports
    info: ModelInfo = {"mode": model.config.task}
    if window.size is not None:
        info["max_input_tokens"] = window.size
    if window.output_limit is not None:
        info["max_output_tokens"] = window.output_limit
    if card:
        info["pricing"] = _pricing(card)
        rates = {"input": "0", "output": "0"} | card.published
        for name in rates.keys() & _PER_TOKEN.keys():
            cast(dict[str, float], info)[_PER_TOKEN[name]] = float(Decimal(rates[name]) / 10**6)
    if model.config.task == "chat":
        info["supported_openai_params"] = _accepted_fields(model)
    if supports is not None:
        info["supports_function_calling"] = "tools" in supports
        info["supports_reasoning"] = "reasoning" in supports
        info["supports_vision"] = "vision" in supports
    return info


def _accepted_fields(model: Model) -> list[str]:
    destination = model.preferred
    tier = ["service_tier"] if destination.service_tiers else []
    passed = {*model.config.extra_fields, *destination.route.profile.controls}
    return sorted(
        {*_ALWAYS_ACCEPTED, *destination.route.accepted_fields(), *tier, *(passed - DEFEATS_A_HOLD)}
    )


def _offer(model: Model) -> CatalogOffer:
    config = model.config
    pricing = _pricing(card) if (card := model.rates) else None
    rate = cast(dict[str, float], pricing or {}).get
    return {
        "id": model.id,
        "name": config.name or model.id,
        "bestFor": config.best_for,
        "task": config.task,
        "maxOutputTokens": config.max_output_tokens,
        "supports": list(model.supports or []),
        "serving": model.serving,
        "lastFailure": {"at": int(outage.at), "kind": outage.kind} if (outage := model.last_outage) else None,
        "inputPerMillionTokens": rate("input"),
        "cachedInputPerMillionTokens": rate("cached_input"),
        "cacheWritePerMillionTokens": rate("cache_write"),
        "outputPerMillionTokens": rate("output"),
        "trainingPerMillionTokens": rate("training"),
        "perImage": rate("per_image"),
        "perSearch": rate("per_search"),
        "perAudioMinute": rate("per_audio_minute"),
        "perMillionCharacters": rate("per_million_characters"),
        "pricing": pricing,
    }
