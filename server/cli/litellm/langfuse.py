"""LiteLLM's Langfuse callbacks, as `[export]`."""

import re
from typing import Any

from .report import Report
from .source import Settings

# By callback: the variables that name its host, and the host that it has without them.
_HOSTS = {
    "langfuse": (("LANGFUSE_HOST",), "https://cloud.langfuse.com"),
    "langfuse_otel": (("LANGFUSE_OTEL_HOST", "LANGFUSE_HOST"), "https://us.cloud.langfuse.com"),
}
_WITHHOLDING = (
    "turn_off_message_logging",
    "no-log",
    "logging_only",
    "mask_input",
    "mask_output",
    "standard_logging_payload_excluded_fields",
)


def export_of(source: dict[str, Any], library: Settings, report: Report) -> dict[str, Any]:
    """Takes those callbacks out of their lists. Content goes only if the file withholds none."""
    found = {key: _take(library, key) for key in ("callbacks", "success_callback", "failure_callback")}
    if not (callback := next(filter(None, found.values()), None)):
        return {}
    variables, usual = _HOSTS[callback]
    host = next(filter(None, (library.environment.get(name, "").strip() for name in variables)), None)
    url = usual if not host else host if re.match("https?://", host) else f"https://{host}"
    notes = [f"traces go to {usual}, since LANGFUSE_HOST is not set"] if not host else []
    keys = {"public_key_env": "LANGFUSE_PUBLIC_KEY", "secret_key_env": "LANGFUSE_SECRET_KEY"}
    export: dict[str, Any] = {"langfuse": {"url": url, **keys}}
    library.take("turn_off_message_logging")
    if reason := _withheld(source, set()) or (
        not (found["callbacks"] or found["success_callback"]) and "only failures were logged"
    ):
        notes.append(f"no prompts or answers are sent, since {reason}; to send some, set [export] content")
    else:
        export = {"content": ["*"], **export}
        notes.append(
            "every team's prompts and answers are sent, even if a request asks LiteLLM not to log "
            "them; to send fewer, name the teams in [export] content"
        )
    if library.take("redact_user_api_key_info"):
        text = "litellm_settings.redact_user_api_key_info: traces name the team, the key and its owner"
        report.lose("redact_user_api_key_info", text)
    report.notes += [f"{callback}: {note}" for note in notes]
    return export


def _take(library: Settings, key: str) -> str | None:
    given = library.values.get(key, [])
    listed = given if isinstance(given, list) else [given]
    ours = [each for each in listed if isinstance(each, str) and each in _HOSTS]
    if ours:
        library.values[key] = [each for each in listed if each not in ours]
    return next(iter(ours), None)


def _withheld(value: Any, seen: set[int]) -> str | None:
    """Why some content was kept from loggers. A model, a team or a guardrail can each say so."""
    if value == "logging_only":
        return "a guardrail masked them for loggers alone"
    if not isinstance(value, dict | list) or id(value) in seen:  # YAML can refer to itself
        return None
    seen.add(id(value))
    if isinstance(value, dict):
        for key in _WITHHOLDING:
            if value.get(key):
                return f"{key} is set"
        if value.get("message_logging") is False:
            return "message_logging is off"
    inner = value.values() if isinstance(value, dict) else value
    return next(filter(None, (_withheld(each, seen) for each in inner)), None)
