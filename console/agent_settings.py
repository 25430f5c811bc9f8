"""Each coding agent's settings, in the form that it reads."""

import json
import re
import shlex
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import tomli_w

KEY_VARIABLE = "TOLLWAY_API_KEY"
USUAL_OUTPUT_LIMIT = 32_000
GEMINI_ASSUMED_WINDOW = 2**20


@dataclass(frozen=True, slots=True)
class Offer:
    """What is known of a model."""

    window: int | None = None
    output_limit: int | None = None
    supports: Collection[str] | None = None

    @property
    def output_reserve(self) -> int | None:
        """Agents set their output limit aside from the window, so it has to leave room for a prompt."""
        if not self.window:
            return self.output_limit
        return min(self.output_limit or min(USUAL_OUTPUT_LIMIT, self.window // 4), self.window // 2)


@dataclass(frozen=True, slots=True)
class Target:
    """The deployment, model and key that an agent's settings point to."""

    url: str
    model: str
    offer: Offer
    key: str | None


def codex(target: Target) -> str:
    key = {"experimental_bearer_token": target.key} if target.key else {"env_key": KEY_VARIABLE}
    provider = {"name": "Tollway", "base_url": f"{target.url}/v1", "wire_api": "responses", **key}
    settings = _without_none(
        model=target.model,
        model_provider="tollway",
        model_context_window=target.offer.window,
        model_providers={"tollway": provider},
    )
    return tomli_w.dumps(settings).rstrip()


def claude_code(target: Target) -> str:
    exports = _exports(
        ANTHROPIC_BASE_URL=target.url,
        ANTHROPIC_MODEL=target.model,
        **{f"ANTHROPIC_DEFAULT_{tier}_MODEL": target.model for tier in ("HAIKU", "SONNET", "OPUS")},
        CLAUDE_CODE_MAX_CONTEXT_TOKENS=target.offer.window,
        CLAUDE_CODE_MAX_OUTPUT_TOKENS=target.offer.output_reserve,
    )
    # A key for Anthropic itself would be sent along, as x-api-key.
    return "\n".join([_export_key("ANTHROPIC_AUTH_TOKEN", target.key), "unset ANTHROPIC_API_KEY", *exports])


def opencode(target: Target) -> str:
    offer, own_key = target.offer, f"{{env:{KEY_VARIABLE}}}"
    model: dict[str, Any] = {}
    if offer.window:
        model["limit"] = {"context": offer.window, "output": offer.output_reserve}
    if "vision" in (offer.supports or ()):
        model["modalities"] = {"input": ["text", "image"], "output": ["text"]}
    provider = {
        "name": "Tollway",
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{target.url}/v1", "apiKey": target.key or own_key},
        "models": {target.model: model},
    }
    text = json.dumps({"model": f"tollway/{target.model}", "provider": {"tollway": provider}}, indent=2)
    # OpenCode expands {env:...} and {file:...} before it parses, wherever they stand.
    return re.sub(rf"(?!{re.escape(own_key)})\{{(?=env:|file:)", r"\\u007b", text)


def gemini_cli(target: Target) -> str:
    """It takes an address only from the environment, and limits only from a file."""
    offer = target.offer
    # Its side calls, such as the summary that compacts a chat, name Google's models.
    overrides: list[dict[str, Any]] = [
        {"match": match, "modelConfig": {"model": "$GEMINI_MODEL"}}
        for match in ({"overrideScope": "core"}, {"model": "base"})
    ]
    if offer.output_limit:
        limit = {"generateContentConfig": {"maxOutputTokens": offer.output_limit}}
        overrides.append({"match": {"isChatModel": True}, "modelConfig": limit})
    settings = _without_none(
        security={"auth": {"selectedType": "gemini-api-key"}},
        # It has no setting for the window, and by default compacts at half of the one that it assumes.
        model=offer.window and {"compressionThreshold": min(offer.window / GEMINI_ASSUMED_WINDOW, 1) / 2},
        modelConfigs={"customOverrides": overrides},
    )
    file = '"$GEMINI_CLI_HOME/.gemini/settings.json"'
    return "\n".join(
        [
            _export_key("GEMINI_API_KEY", target.key),
            *_exports(GOOGLE_GEMINI_BASE_URL=target.url, GEMINI_MODEL=target.model),
            'export GEMINI_CLI_HOME="$HOME/.gemini-tollway"',
            'mkdir -p "$GEMINI_CLI_HOME/.gemini"',
            f"printf '%s\\n' {shlex.quote(json.dumps(settings))} > {file}",
        ]
    )


def _without_none(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _exports(**variables: str | int | None) -> list[str]:
    return [f"export {name}={shlex.quote(str(value))}" for name, value in _without_none(**variables).items()]


def _export_key(name: str, key: str | None) -> str:
    value = shlex.quote(key) if key else f'"${{{KEY_VARIABLE}:?should hold a Tollway key}}"'
    return f"export {name}={value}"


AGENTS: dict[str, tuple[Callable[[Target], str], str]] = {
    "codex": (codex, "Save this as ~/.codex/config.toml, or merge it into yours, and run `codex`."),
    "claude-code": (
        claude_code,
        'Run this in your shell, as in `eval "$(tollway connect claude-code)"`, and then `claude`.',
    ),
    "opencode": (opencode, "Save this as opencode.json in your project, and run `opencode`."),
    "gemini-cli": (
        gemini_cli,
        'Run this in your shell, as in `eval "$(tollway connect gemini-cli)"`, and then `gemini`.\n'
        "It writes settings under ~/.gemini-tollway, and leaves your own ~/.gemini alone.",
    ),
}
