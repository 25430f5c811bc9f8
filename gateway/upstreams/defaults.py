"""A route's defaults: what a request is given where its caller has sent nothing."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from ..config import ModelConfig, RouteConfig
from ..conversation import Json, Message, Request, Text, Thinking
from ..errors import SetupError, Unsupported
from ..trace import FieldNotes
from .bindings import Binding
from .controls import DEFEATS_A_HOLD

T = TypeVar("T")
_ABOUT_THINKING = frozenset({"reasoning", "reasoning_effort", "thinking", "enable_thinking"})


class Defaults:
    """The model's, with the route's own in their place."""

    def __init__(
        self, model_id: str, model: ModelConfig, route: RouteConfig, family: str | None = None
    ) -> None:
        config = model.defaults.under(route.defaults)
        if barred := config.extra_body.keys() & DEFEATS_A_HOLD:
            raise SetupError(
                f"models.{model_id}.defaults.extra_body: {min(barred)} could make a call use more than "
                "was held for it; remove it"
            )
        self._takes_one_sampler = family == "claude"  # `temperature` or `top_p`
        self._extra: Json = config.extra_body
        self._fields = config.model_dump(
            exclude_none=True, exclude={"extra_body", "reasoning_effort", "thinking"}
        )
        if config.thinking is False:
            self._fields["thinking"] = Thinking("none")
        elif config.thinking or config.reasoning_effort:
            budget = None if config.thinking is True else config.thinking
            self._fields["thinking"] = Thinking(config.reasoning_effort, budget)

    def written(self, request: Request, write: Callable[[Request], T]) -> T:
        """A default never gets a request refused: one that does not go with it is left out."""
        fields = self._missing_from(request) if self._fields and not request.is_internal else {}
        while fields:
            try:
                return write(_with(request, fields))
            except Unsupported as refusal:
                del fields[refusal.param if refusal.param in fields else next(reversed(fields))]
        return write(request)

    def _missing_from(self, request: Request) -> dict[str, Any]:
        sent = {*request.sampling, *["stop"] * bool(request.stop)}
        if self._takes_one_sampler and sent & {"temperature", "top_p"}:
            sent |= {"temperature", "top_p"}
        switches = request.source.get("chat_template_kwargs")
        has_switch = isinstance(switches, dict) and not _ABOUT_THINKING.isdisjoint(switches)
        if request.thinking or request.raw or has_switch:
            sent.add("thinking")
        return {name: value for name, value in self._fields.items() if name not in sent}

    def add_extra(self, body: Json, request: Request) -> None:
        """What the body has stays, also within an object."""
        for name, value in self._extra.items():
            if request.thinking and name in _ABOUT_THINKING:
                continue
            own = body.get(name, value)
            body[name] = value | own if isinstance(value, dict) and isinstance(own, dict) else own


def with_defaults(body: Json, request: Request, given: Request, binding: Binding) -> Json:
    """A native body is the caller's own, so it gains what the defaults add to a translated one."""
    stub = replace(
        request,
        messages=[Message("user", [Text("-")])],
        tools=request.tools if request.tool_choice else [],
        hosted_tools=[],
        is_native=False,
        notes=FieldNotes(),
    )
    plain = replace(
        stub,
        sampling={name: value for name, value in stub.sampling.items() if name in given.sampling},
        stop=given.stop,
        thinking=given.thinking and stub.thinking,
    )
    return _with_difference(body, *(binding.codec_for(each).write(each) for each in (stub, plain)))


def _with_difference(body: Json, filled: Json, plain: Json) -> Json:
    body = dict(body)
    for name, value in filled.items():
        if value == plain.get(name):
            continue
        if isinstance(value, dict):
            body[name] = _with_difference(body.get(name) or {}, value, plain.get(name) or {})
        elif body.get(name) in (None, []):
            body[name] = value
    return body


def _with(request: Request, fields: dict[str, Any]) -> Request:
    own = {name: fields[name] for name in ("stop", "thinking") if name in fields}
    sampling = {name: value for name, value in fields.items() if name not in own}
    return replace(request, sampling=sampling | request.sampling, **own)
