"""The protocols over which a route reaches its model, and the choice of one for each request."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ..config.family import FamilyConfig
from ..conversation import Media, Request
from ..dialects.codec import ModelAbilities, Target, UpstreamCodec
from ..dialects.completions.upstream import CompletionsUpstream
from ..dialects.content import is_client_default
from ..dialects.fields import name_changed
from ..dialects.gemini import upstream_settings as gemini_settings
from ..dialects.messages import upstream_settings as messages_settings
from ..dialects.native import own_turns
from ..dialects.protocols import CODECS, NATIVE_CODECS
from . import settings
from .families.family import Family
from .families.registry import overruled
from .provider_features import needs_provider
from .providers.profiles import Profile

_ASSUMED = {"messages": messages_settings.UNKNOWN_MODEL, "gemini": gemini_settings.UNKNOWN_MODEL}


class Binding:
    """One model over one protocol: the provider's profile, what the model takes there, and the paths."""

    def __init__(self, profile: Profile, target: Target, abilities: ModelAbilities | None) -> None:
        self.profile = profile
        self.target = target
        self.abilities = abilities  # None if nothing is known
        self.codec = codec = CODECS[profile.protocol]
        self.whole_path = profile.path or codec.path
        self.stream_path = profile.stream_path or profile.path or codec.stream_path or codec.path

    def is_native_to(self, request: Request) -> bool:
        original, profile = request.original, self.profile
        return original is not None and original.dialect == profile.protocol and bool(profile.native_names)

    def codec_for(self, request: Request) -> UpstreamCodec:
        if request.is_native:
            return NATIVE_CODECS[self.profile.protocol](self.target, request)
        if request.raw is None:
            return self.codec(self.target)
        profile = self.profile
        return CompletionsUpstream(
            self.target, profile.completions, request.raw, usage_per_choice=profile.usage_per_choice
        )

    def fit(self, request: Request, family: Family) -> None:
        """Sets fields of a request that `adapt` has copied."""
        profile, thinking = self.profile, request.thinking
        request.protocol = profile.protocol
        if thinking and thinking.effort_only and family.name == "claude" and not self.target.abilities:
            name_changed(request, "effort")
            request.thinking = None  # over chat, an effort would turn its thinking on
        if self.abilities:
            settings.fit_to_model(request, self.abilities, profile)
        if request.betas and not (request.is_native and request.access.sends_unknown):
            settings.fit_betas(request, profile)
        if "thinking-binding-controls" in profile.betas and (
            (thinking and thinking.on_mismatch) or not (request.is_native and own_turns(request.messages))
        ):
            settings.fit_bound_thinking(request, self.abilities)
        elif thinking and thinking.on_mismatch:
            request.notes.drop("thinking.block_binding")
        if profile.own_models and request.output_format and request.output_format.schema is None:
            settings.name_json(request)

    def accepted_fields(self, family: Family, supports: Collection[str] | None) -> set[str]:
        quirks, abilities = self.profile.quirks, self.abilities
        offered = {
            "stop": self.profile.protocol != "responses",
            "n": quirks.many_choices,
            "logprobs": quirks.logprobs,
            "tools": supports is None or "tools" in supports,
            "reasoning_effort": (supports is None or "reasoning" in supports)
            and (abilities is None or bool(abilities.efforts or abilities.budgets)),
        }
        fields = {*quirks.sampling, *(name for name, is_taken in offered.items() if is_taken)}
        if abilities:
            fields -= settings.refused_fields(Request("", []), abilities) | family.doubtful
        if "tools" in fields:
            fields |= {"tool_choice", "parallel_tool_calls"}
        return fields | {"top_logprobs"} if "logprobs" in fields else fields


def bind(profile: Profile, family: Family, config: FamilyConfig, target: Target) -> list[Binding]:
    """The usual binding, and then the provider's other protocol if the model has both."""
    profiles = [profile]
    if profile.alternative:
        served = [config.protocol] if config.protocol else family.abilities
        both = [profile, profile.alternative]
        profiles = [each for each in both if each.protocol in served] or both
    return [_binding(each, family, config, target) for each in profiles]


def _binding(profile: Profile, family: Family, config: FamilyConfig, target: Target) -> Binding:
    quirks, protocol = profile.quirks, profile.protocol
    known = family.abilities.get(protocol) if protocol != "chat" or profile.own_models else None
    assumed = known or _ASSUMED.get(protocol)
    abilities = overruled(assumed or ModelAbilities(quirks.efforts), config) or known
    if abilities and abilities.efforts:
        quirks = replace(quirks, efforts=abilities.efforts)
    if known and known.cache_breakpoints and profile.own_models:
        quirks = replace(quirks, cache_breakpoints=True)
    return Binding(profile, replace(target, quirks=quirks, abilities=assumed and abilities), abilities)


def choose(bindings: Sequence[Binding], request: Request, media: list[Media]) -> Binding:
    """The caller's own dialect; or else chat, unless Responses does the job where chat cannot."""
    if len(bindings) == 1 or request.raw:
        return bindings[0]
    chat, responses = bindings
    if request.protocol:
        return responses if request.protocol == responses.profile.protocol else chat
    if any(each.kind == "file" and each.url for each in media):
        return responses
    abilities = chat.abilities
    # A model of no known family may be served over chat alone.
    if responses.is_native_to(request) and (
        needs_provider(request) or (abilities and _can_carry(responses.profile, request, media))
    ):
        return responses
    if abilities is None or not abilities.efforts:
        return chat
    limits_tools = bool(request.tools) and not abilities.tools_while_thinking
    is_thinking = settings.thinks(request, abilities)
    if limits_tools and is_thinking:
        return responses
    if chat.is_native_to(request) and not _asks_for_most(request):
        return chat
    # Chat would answer these too, but without phases, a summary, or the highest effort.
    gains = limits_tools or (is_thinking and (request.shows_reasoning or _asks_for_most(request)))
    return responses if gains and _can_carry(responses.profile, request, media) else chat


def _asks_for_most(request: Request) -> bool:
    return request.thinking is not None and request.thinking.effort == "max"


def _can_carry(profile: Profile, request: Request, media: list[Media]) -> bool:
    quirks = profile.quirks
    return (
        request.n == 1
        and not request.stop
        and (request.max_tokens is None or request.max_tokens >= profile.least_output)
        and all(each.kind in quirks.media for each in media)
        and all(name in quirks.sampling or is_client_default(name, v) for name, v in request.sampling.items())
    )
