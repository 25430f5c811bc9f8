"""Fits a request's efforts and sampling options to what its model takes, or refuses them by name.

Like the steps of `adapt`, these set fields of its shallow copy.
"""

import re
from dataclasses import replace
from typing import cast

from ..conversation import Effort, Message, Reasoning, Request, Text, Thinking
from ..dialects.codec import ModelAbilities
from ..dialects.content import effort_for, is_client_default, sent_effort
from ..dialects.fields import name_changed
from ..errors import Unsupported
from .providers.anthropic import FEATURE_BETAS
from .providers.profiles import Profile

BINDING_BETA = "thinking-binding-controls-2026-08-01"
_SAMPLING = frozenset({"temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty"})
_DATED = re.compile(r"([a-z\d-]{1,64})-\d{4}-?\d\d-?\d\d", re.ASCII)


def thinks(request: Request, abilities: ModelAbilities) -> bool:
    if not abilities.efforts:
        return False
    if request.thinking is None:
        return abilities.thinks_by_default
    return effort_for(request.thinking, abilities.efforts) != "none"


def refused_fields(request: Request, abilities: ModelAbilities) -> frozenset[str]:
    """Those that the model would refuse beside this request's thinking."""
    refused = abilities.refused_while_thinking if thinks(request, abilities) else frozenset()
    return refused if abilities.sampling else refused | _SAMPLING


def fit_to_model(request: Request, abilities: ModelAbilities, profile: Profile) -> None:
    if request.tool_choice and request.tool_choice.mode == "required" and not abilities.forced_tools:
        raise Unsupported(
            f"model {request.model!r} does not support a tool_choice that forces a call; send auto",
            param="tool_choice",
        )
    if request.thinking and profile.protocol in ("chat", "responses"):
        if not abilities.efforts:
            name_changed(request, "thinking")
            request.thinking = None
        elif request.thinking.effort:
            effort = cast(Effort, sent_effort(request, abilities.efforts))
            request.thinking = replace(request.thinking, effort=effort)
    if request.sampling or request.stop or request.logprobs is not None:
        _leave_out(request, abilities)


def _leave_out(request: Request, abilities: ModelAbilities) -> None:
    refused = refused_fields(request, abilities)
    used = [name for name, value in request.sampling.items() if not is_optional(request, name, value)]
    used += ["stop"] * bool(request.stop) + ["logprobs"] * (request.logprobs is not None)
    if name := next((name for name in used if name in refused), None):
        advice = " while it reasons; set the effort to none" if "none" in abilities.efforts else ""
        message = f"{name} is not supported by this model{advice if abilities.sampling else ''}"
        raise Unsupported(message, param=name)
    if not request.is_internal:
        request.notes.drop(*(name for name in request.sampling if name in refused))
    request.sampling = {name: value for name, value in request.sampling.items() if name not in refused}


def is_optional(request: Request, option: str, value: object) -> bool:
    """Whether no caller chose this sampling value."""
    return request.is_internal or is_client_default(option, value)


def fit_betas(request: Request, profile: Profile) -> None:
    """Only betas that are known to leave the price alone are carried."""
    carried, known = (
        [],
        profile.betas | FEATURE_BETAS if request.is_native and profile.betas else profile.betas,
    )
    for beta in request.betas:
        if (dated := _DATED.fullmatch(beta)) and dated[1] in known:
            carried.append(beta)
        elif profile.betas:
            request.notes.drop(f"anthropic-beta:{beta}")
    request.betas = tuple(carried)


def fit_bound_thinking(request: Request, abilities: ModelAbilities | None) -> None:
    """Newer Claudes refuse past thinking whose prefix has changed, as translation alone can make it do."""
    thinking = request.thinking
    asked = thinking.on_mismatch if thinking else None
    if not (abilities.binds_thinking if abilities else asked):
        if thinking and asked:
            request.notes.drop("thinking.block_binding")
            request.thinking = replace(thinking, on_mismatch=None)
        return
    parts = (part for message in request.messages for part in message.parts)
    if not (asked or any(isinstance(part, Reasoning) and part.seal for part in parts)):
        return
    if thinking and thinking.effort == "none" and abilities and abilities.thinking_off:
        # With thinking off there is no field to say it in.
        request.messages = [
            replace(message, parts=[part for part in message.parts if not isinstance(part, Reasoning)])
            for message in request.messages
        ]
        return
    # These models think unless they are told not to, so naming it changes nothing.
    request.thinking = replace(thinking or Thinking(effort_only=True), on_mismatch=asked or "drop_block")
    if BINDING_BETA not in request.betas:
        request.betas += (BINDING_BETA,)


def name_json(request: Request) -> None:
    """OpenAI refuses JSON mode unless the prompt has the word, which other dialects do not demand."""
    parts = (part for message in request.messages for part in message.parts)
    if not any(isinstance(part, Text) and "json" in part.text.lower() for part in parts):
        request.messages = [Message("system", [Text("Answer in JSON.")]), *request.messages]
