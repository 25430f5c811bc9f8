"""Changes to a request that only an upstream's refusal shows the need for.

No id says whether an organisation is verified, which model an Azure deployment runs, or whether a
template needs alternating turns.
"""

import re
import time
from dataclasses import replace
from typing import Any, cast, get_args

from ..conversation import Effort, Json, Request
from ..dialects.chat.turns import strictly_alternating, without_system_role
from ..dialects.content import effort_for
from ..errors import BadRequest, Refusal
from ..trace import FieldNotes
from .provider_features import needs_provider
from .providers.profiles import Profile
from .settings import is_optional

Workarounds = frozenset[str]

NO_STREAM = "no stream"
NO_SUMMARY = "no summary"
NO_CACHE_KEY = "no cache key"
NO_EFFORT = "no effort"
NO_SYSTEM_ROLE = "no system role"
TOOLS_OVER_RESPONSES = "tools over responses"
LOW_EFFORT_FOR_NONE = "low effort for none"
USUAL_EFFORT = "usual effort"
ALTERNATING_TURNS = "alternating turns"
TRANSLATED = "translated"  # a native route has refused what the caller wrote
TRANSLATED_WITH_BETAS = "translated, if it has betas"
_WITHOUT_SAMPLING = "without sampling option "  # and its name
_WITHOUT_FIELD = "without field "  # and its name in the body

REMEMBERED_FOR = 600  # seconds; an organisation may be verified meanwhile, or a template replaced
MAX_REMEMBERED_TEAMS = 1000  # by one route
_FOR_ONE_TEAM = frozenset({ALTERNATING_TURNS, NO_SYSTEM_ROLE, TRANSLATED_WITH_BETAS})
_USUAL_EFFORTS = ("low", "medium", "high")
_EFFORT_FIELDS = ("reasoning_effort", "reasoning.effort")
_UNRECOGNIZED = "Unrecognized request argument supplied: "
_TURN_ORDER = re.compile(
    r"\balternat(e|ing)\b|Unexpected role|first (non-system )?message must"
    r"|(successive|consecutive)\b.{0,40}\b(messages|roles|turns)",
    re.IGNORECASE,
)
_REFUSED_AS_WRITTEN = re.compile(
    r"Extra inputs are not permitted|Unknown (parameter|name)|Unrecognized request argument|Unexpected role"
    r"|Invalid value: '(custom|namespace)'|[Tt]ool '\w+' is not supported|'(text\.)?verbosity' does not"
    # Reasoning that another account signed, or that was made for another prompt.
    r"|Invalid `(signature|data)`|encrypted content .{0,200}could not be|(?i:thought[_ ]signature)"
)
_UNKNOWN_BETA = re.compile(r"Unexpected value.{0,1000} for the `anthropic-beta` header")
_SYSTEM_ROLE = re.compile(r"system (role|messages?) (is |are )?not supported", re.IGNORECASE)


class WorkaroundNeeded(Exception):
    """The upstream has refused a prompt, but may take it with these workarounds. That needs a new hold."""

    def __init__(self, workarounds: Workarounds, refusal: Refusal) -> None:
        self.workarounds = workarounds
        self.refusal = refusal  # the answer, if they change nothing


class KnownWorkarounds:
    """Those that one route has lately needed, and so applies before the first attempt.

    A template's refusal has no fixed wording, and a caller can provoke or imitate one. So it is
    remembered only for that caller's team.
    """

    def __init__(self) -> None:
        self._for_all: dict[str, float] = {}  # until when
        self._by_team: dict[int, dict[str, float]] = {}

    def of(self, team_id: int | None) -> Workarounds:
        own = self._by_team.get(team_id, {}) if team_id is not None else {}
        if not (own or self._for_all):
            return frozenset()
        now = time.monotonic()
        return frozenset(name for name, until in (self._for_all | own).items() if now < until)

    def note_accepted(self, team_id: int | None, applied: Workarounds) -> None:
        if team_id is not None and (new := (applied & _FOR_ONE_TEAM) - self.of(team_id)):
            own = self._by_team.pop(team_id, {})
            self._by_team[team_id] = own | dict.fromkeys(new, time.monotonic() + REMEMBERED_FOR)
            if len(self._by_team) > MAX_REMEMBERED_TEAMS:
                del self._by_team[next(iter(self._by_team))]

    def note_refused(self, request: Request, profile: Profile, refusal: Refusal, body: Any) -> Workarounds:
        """Gives the workarounds that the refusal calls for. `body` is the upstream's, if it sent a 400."""
        if request.raw:
            return frozenset()
        match body:
            case {"error": {"message": str(message)} as error} if profile.own_models:
                param = str(error.get("param"))
                if name := _for_every_request(request, message, param):
                    self._for_all[name] = time.monotonic() + REMEMBERED_FOR
                    return frozenset({name})
                if message.startswith(_UNRECOGNIZED):  # older models leave `param` null
                    param = message.removeprefix(_UNRECOGNIZED)
                if name := _for_parameter(request, param):
                    return frozenset({name})
        if isinstance(refusal, BadRequest) and request.is_native and not needs_provider(request):
            if _UNKNOWN_BETA.search(refusal.message):
                return frozenset({TRANSLATED_WITH_BETAS})
            if _REFUSED_AS_WRITTEN.search(refusal.message):
                return frozenset({TRANSLATED})
        if isinstance(refusal, BadRequest) and profile.protocol == "chat":
            return _for_wording(refusal.message, profile)
        return frozenset()


def forces_translation(request: Request, workarounds: Workarounds) -> bool:
    is_refused = TRANSLATED in workarounds or (TRANSLATED_WITH_BETAS in workarounds and bool(request.betas))
    return is_refused and not needs_provider(request)


def apply_to_request(request: Request, workarounds: Workarounds) -> Request:
    thinking = request.thinking
    if thinking and NO_EFFORT in workarounds:
        request.notes.drop("reasoning")
        thinking = None
    elif thinking and thinking.effort == "none":
        thinking = replace(thinking, effort="low") if LOW_EFFORT_FOR_NONE in workarounds else thinking
    elif thinking and USUAL_EFFORT in workarounds:
        thinking = replace(thinking, effort=cast(Effort, effort_for(thinking, _USUAL_EFFORTS)))
    refused = [name for name in request.sampling if _WITHOUT_SAMPLING + name in workarounds]
    if not request.is_internal:
        request.notes.drop(*refused)
    return replace(
        request,
        thinking=thinking,
        sampling={name: value for name, value in request.sampling.items() if name not in refused},
        shows_reasoning=request.shows_reasoning and NO_SUMMARY not in workarounds,
        stream=request.stream and NO_STREAM not in workarounds,
        protocol="responses" if request.tools and TOOLS_OVER_RESPONSES in workarounds else request.protocol,
    )


def apply_to_body(body: Json, protocol: str, workarounds: Workarounds, notes: FieldNotes) -> None:
    for name in [name for name in body if _WITHOUT_FIELD + name in workarounds]:
        notes.drop(name)
        del body[name]
    if NO_CACHE_KEY in workarounds:
        body.pop("prompt_cache_key", None)
    if protocol == "chat" and NO_SYSTEM_ROLE in workarounds:
        body["messages"] = without_system_role(body["messages"])
    if protocol == "chat" and ALTERNATING_TURNS in workarounds:
        body["messages"] = strictly_alternating(body["messages"])


def _for_every_request(request: Request, message: str, param: str) -> str | None:
    """Of OpenAI's refusals. Only fixed openings count, since a message may go on to quote the caller."""
    unverified = message.startswith("Your organization must be verified")
    if unverified and "summar" in message and request.shows_reasoning:
        return NO_SUMMARY
    if unverified and param == "stream" and request.stream:
        return NO_STREAM
    if message.startswith("Function tools with reasoning_effort") and request.protocol == "chat":
        return TOOLS_OVER_RESPONSES
    if message.startswith("Unsupported value") and param in _EFFORT_FIELDS and _is_off(request):
        return LOW_EFFORT_FOR_NONE
    return None


def _for_parameter(request: Request, param: str) -> str | None:
    if param in request.sampling and is_optional(request, param, request.sampling[param]):
        return _WITHOUT_SAMPLING + param
    if param in _EFFORT_FIELDS and (thinking := request.thinking):
        is_usual = effort_for(thinking, _USUAL_EFFORTS) == effort_for(thinking, get_args(Effort))
        return NO_EFFORT if is_usual or _is_off(request) else USUAL_EFFORT
    return {"reasoning.summary": NO_SUMMARY, "stream": NO_STREAM, "prompt_cache_key": NO_CACHE_KEY}.get(param)


def _for_wording(reason: str, profile: Profile) -> Workarounds:
    bare_reason = reason.replace("_", "").lower()  # xAI spells a field in camel case
    # vLLM names only the start of `chat_template_kwargs`.
    found = {
        _WITHOUT_FIELD + name
        for name in profile.optional_fields
        if name.removesuffix("_kwargs").replace("_", "") in bare_reason
    }
    if _SYSTEM_ROLE.search(reason):
        found.add(NO_SYSTEM_ROLE)
    elif _TURN_ORDER.search(reason):
        found.add(ALTERNATING_TURNS)
    return frozenset(found)


def _is_off(request: Request) -> bool:
    return request.thinking is not None and request.thinking.effort == "none"
