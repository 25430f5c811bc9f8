"""Which price a deployment gets: its own, a list's, or none where LiteLLM had none."""

from decimal import Decimal
from typing import Any, NamedTuple

from ....gateway.config import Config, parse_config
from ....gateway.errors import SetupError
from ....gateway.models.prices import list_schedule
from ....gateway.upstreams.tasks import missing_task
from .prices import Prices, missing_rates, prices_of, take_prices
from .source import LeftOut, Settings
from .upstreams import maker_of

_CACHE_RATES = ("cached_input", "cache_write", "cache_write_1h")
# With these, LiteLLM does not know who answers, or charges nothing.
_MAY_BE_FREE = ("openai", "openai_like", "litellm_proxy", "hosted_vllm", "ollama", "lm_studio", "nvidia_nim")
_MAKERS = {"openai": "openai", "anthropic": "anthropic", "cohere": "cohere", "vertex_ai": "gemini"}


class Served(NamedTuple):
    """A deployment's model, and where it runs."""

    where: str
    provider: str  # LiteLLM's name for it
    upstream: dict[str, Any]
    model: str
    base: str | None  # its `base_model`
    task: str


def price_of(
    served: Served, own: Prices, theirs: dict[str, Any] | None, notes: list[str]
) -> tuple[Prices, bool]:
    """The prices, and whether the route has them without a `price`. `theirs` is LiteLLM's own list."""
    where, provider, upstream, model, base, task = served
    config = _config_of(upstream, model, task)
    if lack := missing_task(
        model, config.models[model], config.models[model].routes[0], config.upstreams["u"]
    ):
        raise LeftOut(lack)
    plain = list_prices(upstream, model, task)
    listed = (base and _of_base(served, base)) or plain
    if not listed and provider == "openai" and maker_of(model) == "openai":
        listed = list_prices({"kind": "openai"}, model, task)  # LiteLLM charges it so at any address
    if not listed and theirs:
        listed = _from_their_list(served, theirs)
    if own:
        return _completed(served, own, listed or {}, notes), False
    if listed:
        if listed != plain:
            notes.append(f"{where}: today's list price is written out, and will not follow changes")
        return listed, listed == plain
    is_free = provider == "openrouter" and model.endswith((":free", "/free"))
    is_openai = upstream["kind"] == "openai"
    if not (is_free or (provider in _MAY_BE_FREE and not is_openai) or theirs):
        raise LeftOut(
            f"the price list has no {task} price for {base or model!r}, and a hosted model is never "
            "free; give it model_info.base_model or its own costs, or give --prices, and import again"
        )
    if plain is not None:
        return {}, True
    if not is_free:
        notes.append(f"{where}: no list has its price, so it is free, as in LiteLLM; set its `price`")
    return {(None, None, rate): Decimal(0) for rate in missing_rates({}, task)}, False


def _config_of(upstream: dict[str, Any], model: str, task: str) -> Config:
    document = {
        "upstreams": {"u": upstream},
        "models": {model: {"routes": [{"upstream": "u"}], "task": task}},
    }
    try:
        return parse_config(document, "its upstream is not valid")
    except SetupError as error:
        raise LeftOut(str(error).replace("upstreams.u.", "")) from None


def list_prices(upstream: dict[str, Any], model: str, task: str) -> Prices | None:
    """Empty for a server of one's own; None for a hosted model that the list lacks."""
    config = _config_of(upstream, model, task)
    try:
        schedule = list_schedule(model, config)
    except SetupError:
        return None
    return prices_of(card) if schedule and (card := schedule.current()) else {}


def _of_base(served: Served, base: str) -> Prices | None:
    """At the deployment's provider, or else at the model's maker."""
    name = base.rpartition("/")[2]
    kind = _MAKERS.get(maker_of(name) or "")
    found = list_prices(served.upstream, name, served.task)
    return found or (list_prices({"kind": kind}, name, served.task) if kind else None)


def _from_their_list(served: Served, theirs: dict[str, Any]) -> Prices:
    names = (
        served.base,
        f"{served.provider}/{served.base}",
        f"{served.provider}/{served.model}",
        served.model,
    )
    entry = next((theirs[name] for name in names if name in theirs), None)
    prices = take_prices(Settings(entry, "--prices", {}), served.task, [])
    if entry and not prices and any("cost" in key and value for key, value in entry.items()):
        raise LeftOut("LiteLLM prices it by a unit that Tollway does not measure; give it its own costs")
    return prices and {(None, None, rate): Decimal(0) for rate in missing_rates(prices, served.task)} | prices


def _completed(served: Served, own: Prices, listed: Prices, notes: list[str]) -> Prices:
    """As in LiteLLM, a price of one's own inherits the listed cache rates."""
    for rate in missing_rates(own, served.task):
        own[None, None, rate] = listed.get((None, None, rate), Decimal(0))
        notes.append(f"{served.where}: it has no cost for {rate}, so that is {own[None, None, rate]:f}")
    inherited = {key: amount for key, amount in listed.items() if key[0] is None and key[2] in _CACHE_RATES}
    return own | {
        key: inherited[key] for key in inherited if key not in own and own.get((None, None, "input"))
    }
