"""LiteLLM's deployments, and each group of them with one `model_name`, as a model."""

import math
import re
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from typing import Any

from ....gateway.upstreams.families.family import Family
from ....gateway.upstreams.families.registry import family_of
from .defaults import take_defaults
from .prices import Prices, as_table, dearest, take_prices
from .pricing import Served, list_prices, price_of
from .report import Report
from .source import LeftOut, Settings
from .upstreams import Upstreams, split

_TASKS = {
    "chat": "chat",
    "completion": "chat",
    "responses": "chat",
    "embedding": "embedding",
    "rerank": "rerank",
    "moderation": "moderation",
    "image_generation": "image",
    "image_edit": "image",
    "audio_transcription": "transcription",
    "audio_speech": "speech",
}
_MODE_BY_NAME = {  # most files give no mode
    "rerank": "rerank",
    "embedding": r"embed|\bbge-|\be5-",
    "moderation": "moderation",
    "image_generation": "dall-e|gpt-image|imagen",
    "audio_transcription": "whisper|transcribe",
    "audio_speech": r"\btts\b",
    "realtime": "realtime",
}
_SHARES = ("weight", "rpm", "tpm")  # the first that any deployment has divides the traffic
_LIMITS = {"max_input_tokens": "context_window", "max_output_tokens": "max_output_tokens"}


@dataclass(slots=True)
class Deployment:
    """One entry of `model_list`."""

    where: str
    task: str
    route: dict[str, Any]
    prices: Prices  # empty if it is unpriced
    follows_list: bool  # it has those prices without a `price`
    order: Decimal
    shares: dict[str, Decimal]
    limits: dict[str, int]
    access_groups: list[str]


@dataclass(slots=True)
class Reader:
    """Reads deployments, with the settings that hold for all of them."""

    report: Report
    their_prices: dict[str, Any] | None  # LiteLLM's own list
    timeout: float | None
    stream_timeout: float | None
    enforces_rates: bool
    upstreams: Upstreams = field(init=False)

    def __post_init__(self) -> None:
        self.upstreams = Upstreams(self.report.notes)

    def read(self, name: str, params: Settings, info: Settings) -> Deployment:
        notes = self.report.notes
        if "team_id" in info.values:
            raise LeftOut("it belongs to one team; add it by hand, and allow it to that team alone")
        if info.take("blocked") or "mock_response" in params.values:
            raise LeftOut("it is blocked, or gives a mock response")
        if not (model := params.text("model")):
            raise LeftOut("it has no litellm_params.model")
        base = info.text("base_model") or params.text("base_model")
        names = f"{model} {base or name}".lower()
        mode = info.text("mode") or next((m for m, p in _MODE_BY_NAME.items() if re.search(p, names)), "chat")
        if (task := _TASKS.get(mode)) is None:
            raise LeftOut(f"Tollway has no task for the mode {mode[:40]!r}")
        info.take("id")
        provider, model = split(params, model)
        route = self.upstreams.route(params, provider, model, self.timeout)
        upstream = self.upstreams.tables[route["upstream"]]
        if not route["model"]:
            raise LeftOut("its litellm_params.model names no model")
        # An Azure deployment may have any name, and the group's is the only other clue to its model.
        is_opaque = upstream["kind"] == "azure" and list_prices(upstream, route["model"], task) is None
        if is_opaque and not base and list_prices(upstream, name, task):
            notes.append(f"{info.where}: it has no base_model, so the deployment is taken to be {name}")
            base = name
        if base and family_of(like := base.rpartition("/")[2]) != Family():
            route["family"] = {"like": like, **route.get("family", {})}
        if task == "chat":
            if defaults := take_defaults(params):
                route["defaults"] = defaults
            if seconds := params.number("stream_timeout") or self.stream_timeout:
                route["stream_timeout"] = float(seconds)

        own = take_prices(info, task, notes) | take_prices(params, task, notes)
        served = Served(params.where, provider, upstream, route["model"], base, task)
        prices, follows_list = price_of(served, own, self.their_prices, notes)
        shares = {key: share for key in _SHARES if (share := params.number(key) or info.number(key))}
        for key in sorted(shares.keys() - {"weight"}):
            if self.enforces_rates:
                self.report.lose(key, f"{params.where}.{key}: it sets a weight at most, and limits nothing")
            else:
                notes.append(f"{params.where}: rpm and tpm set a route's weight at most, and limit nothing")
        limits = {ours: int(limit) for theirs, ours in _LIMITS.items() if (limit := info.number(theirs))}
        order = params.number("order")
        place = Decimal("inf") if order is None else order
        groups = list(map(info.name, info.sequence("access_groups")))
        return Deployment(params.where, task, route, prices, follows_list, place, shares, limits, groups)


def as_model(name: str, group: list[Deployment], notes: list[str]) -> dict[str, Any]:
    task = group[0].task
    notes += [f"{each.where}: left out, since {name!r} is for {task}" for each in group if each.task != task]
    group = sorted((each for each in group if each.task == task), key=lambda each: each.order)
    _weigh([each for each in group if each.order == group[0].order])
    model: dict[str, Any] = {"routes": [each.route for each in group]}
    if task != "chat":
        model["task"] = task
    if (defaults := group[0].route.get("defaults")) and all(
        each.route.get("defaults") == defaults for each in group
    ):
        model["defaults"] = defaults
        for each in group:
            del each.route["defaults"]
    # LiteLLM sends a group's members only to that group's deployments, and a model cannot be parted so.
    named = list(dict.fromkeys(each for deployment in group for each in deployment.access_groups))
    if common := [each for each in named if all(each in deployment.access_groups for deployment in group)]:
        model["access_groups"] = common
    notes += [
        f"{name}: not in the access group {each}, which has only some of its deployments"
        for each in named
        if each not in common
    ]
    for key in _LIMITS.values():
        if limits := [each.limits[key] for each in group if key in each.limits]:
            model[key] = min(limits)
    prices = [each.prices for each in group]
    if not all(each.follows_list for each in group) and any(prices):
        model["price"] = as_table(dearest(prices))
    if not any(prices):
        notes.append(f"{name}: it has no price, so no budget limits it; add `price`")
    elif any(each != prices[0] for each in prices):
        notes.append(f"{name}: its deployments' prices differ; a model has one, so each rate is the highest")
    return model


def _weigh(peers: list[Deployment]) -> None:
    """A deployment with no share is used only when the others fail, like a route without a weight."""
    if len(peers) == 1:
        return
    metric = next((key for key in _SHARES if any(key in each.shares for each in peers)), None)
    shares = [Fraction(each.shares.get(metric, 0)) if metric else Fraction(1) for each in peers]
    scale = Fraction(math.lcm(*(s.denominator for s in shares)), math.gcd(*(s.numerator for s in shares)))
    for each, share in zip(peers, shares, strict=True):
        if share:
            each.route["weight"] = int(share * scale)
