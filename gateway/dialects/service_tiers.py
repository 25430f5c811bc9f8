"""Service tiers under every dialect's names: the one that a caller asks for, and the one that is served."""

from dataclasses import dataclass

from ..config.prices import STANDARD, STANDARD_TIERS
from ..conversation import Json
from ..errors import BadRequest, Unsupported
from .usage import table

FIELDS = ("service_tier", "serviceTier", "speed")  # never copied as `extra_fields`
FAST_BETA = "fast-mode-2026-02-01"  # some Claudes need it for `speed`; it goes only with a priced tier
_UNDECIDED = ("auto", "unspecified", "")


@dataclass(frozen=True, slots=True)
class AskedTier:
    """A tier that a request names."""

    name: str
    param: str

    def refusal(self, reason: str) -> Unsupported:
        return Unsupported(f"{self.param} {self.name[:40]!r} is not supported: {reason}", param=self.param)


def _name(value: object) -> str | None:
    """None if it leaves the choice to the provider. Google's names are in capitals, with a prefix."""
    if not isinstance(value, str):
        return None
    name = value.lower()
    for prefix in ("service_tier_", "traffic_type_", "on_demand_"):
        name = name.removeprefix(prefix)
    return None if name in _UNDECIDED else STANDARD if name in STANDARD_TIERS else name


def asked_tier(source: Json) -> AskedTier | None:
    """From a caller's body, in any dialect. `auto` is the same as naming none."""
    if source.keys().isdisjoint(FIELDS):
        return None
    named = [AskedTier(name, field) for field in FIELDS if (name := _name(source.get(field)))]
    special = [each for each in named if each.name != STANDARD]
    if len({each.name for each in special}) > 1:
        first, last = special[0].param, special[-1].param
        raise BadRequest(f"{first} and {last} name different tiers; send one", param=last)
    # A standard `speed` is every provider's default, and says nothing of the service tier.
    return next((each for each in (*special, *named) if each in special or each.param != "speed"), None)


def write_tier(asked: AskedTier, protocol: str, *, names_standard: bool) -> Json:
    """The upstream's fields. Only where an account can default to another tier is the standard one named."""
    if asked.name == STANDARD:
        if not names_standard:
            return {}
        return {"service_tier": "standard_only" if protocol == "messages" else "default"}
    if protocol in ("chat", "responses"):
        return {"service_tier": asked.name}
    if protocol == "gemini":
        return {"serviceTier": asked.name}
    if protocol == "bedrock" and asked.name in ("priority", "flex", "reserved"):
        return {"serviceTier": {"type": asked.name}}
    if protocol == "messages" and asked.name == "fast":
        return {"speed": "fast"}
    if protocol == "messages" and asked.name == "priority":
        return {"service_tier": "auto"}  # priority capacity, if the account has any left
    raise asked.refusal("this model's server cannot be asked for it")


def openai_name(tier: str) -> str:
    return "default" if tier == STANDARD else tier


class ServedTier:
    """The tier that an answer reports, which may be on any of its events."""

    _tier: str | None = None
    _speed: str | None = None

    @property
    def name(self) -> str | None:
        return self._speed if self._speed not in (None, STANDARD) else self._tier or self._speed

    def read(self, event: object) -> None:
        body = table(event)
        inner = body.get("response") or body.get("message") or (len(body) == 1 and body.get("metadata"))
        body = table(inner) or body
        usage = table(body.get("usage") or body.get("usageMetadata"))
        tier = usage.get("serviceTier") or usage.get("trafficType") or usage.get("service_tier")
        if tier := tier or body.get("service_tier") or table(body.get("serviceTier")).get("type"):
            self._tier = _name(tier) or self._tier
        if speed := usage.get("speed"):
            self._speed = _name(speed)
