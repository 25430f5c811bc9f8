"""The request fields that a LiteLLM deployment sets, as a route's `defaults`."""

import json
import re
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from ....gateway.config.defaults import DefaultsConfig
from ....gateway.upstreams.controls import DEFEATS_A_HOLD
from .source import REFERENCE, Settings

_PLAIN = ("temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty", "seed", "stop")
_PASSED_ON = ("chat_template_kwargs", "min_p", "repetition_penalty", "provider", "enable_thinking")
_MAY_BE_SECRET = re.compile(
    rf'(key|token|secret|password|authorization)": "|"(sk-|Bearer |{REFERENCE})', re.I
)


def take_defaults(params: Settings) -> dict[str, Any]:
    """Whatever is not valid as a default stays in `params`, to be reported."""
    defaults: dict[str, Any] = {}

    def move(source: dict[str, Any], name: str, **values: Any) -> None:
        with suppress(ValidationError):
            if name in source:
                defaults.update(DefaultsConfig(**values).model_dump(exclude_unset=True))
                del source[name]

    given = params.values
    extra = params.section("extra_body").values if isinstance(given.get("extra_body"), dict) else {}
    for source in (given, extra):
        for name in _PLAIN:
            value = source.get(name)
            move(source, name, **{name: [value] if name == "stop" and isinstance(value, str) else value})
    effort = given.get("reasoning_effort")
    effort = effort.get("effort", "") if isinstance(effort, dict) else effort
    move(given, "reasoning_effort", reasoning_effort="none" if effort == "disable" else effort)
    if isinstance(thinking := given.get("thinking"), dict):
        budget = thinking.get("budget_tokens", True)
        move(
            given,
            "thinking",
            thinking=thinking.get("type") != "disabled" and (budget == -1 or budget or False),
        )

    extra = {name: given.pop(name) for name in _PASSED_ON if name in given} | extra
    for name, value in extra.items():
        if name not in DEFEATS_A_HOLD and _is_plain_data({name: value}):
            defaults.setdefault("extra_body", {})[name] = value
        else:
            given[f"extra_body.{name}"] = value
    return defaults


def _is_plain_data(field: dict[str, Any]) -> bool:
    """Whether TOML can hold it, and it looks like no secret."""
    try:
        text = json.dumps(field, allow_nan=False)
    except (TypeError, ValueError):
        return False
    is_whole = json.loads(text) == field and not re.search(r"[ \[]null\b", text)
    return is_whole and not _MAY_BE_SECRET.search(text)
