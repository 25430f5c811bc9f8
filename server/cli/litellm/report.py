"""What a conversion could not carry over: the losses, which stop it, and the notes.

A setting is carried by taking it from its `Settings`. Whatever is left there is judged here.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from ....gateway.accounts.losses import Loss, name_of, protects
from .source import Settings

_ADVICE = {
    "master_key": "run `tollway keys create --admin`",
    "database_url": "give Tollway a database of its own, in TOLLWAY_DATABASE_URL",
    "store_model_in_db": "models that are only in LiteLLM's database are not in this file",
    "routing_strategy": "routes are balanced by their weights and load",
    "context_window_fallbacks": "a fallback stands in only for a model that fails; a long prompt is a 400",
    "content_policy_fallbacks": "a fallback stands in only for a model that fails, not one that declines",
    "aws_access_key_id": "AWS's default chain signs in, unless you set `aws_profile`",
    "aws_role_name": "assume the role in an AWS profile, and set `aws_profile`",
    "azure_ad_token": "set `entra = true` in place of `api_key_env`",
    "max_tokens": "no default limits an answer's length",
    "max_budget": "budgets belong to teams, people and keys here",
    "max_end_user_budget": "see `tollway keys edit --user-budget`",
    "allowed_ips": "filter addresses in front of Tollway",
}
# Protections whose names do not show it.
_PROTECTIONS = re.compile(
    r"default_(key_generate|team|internal_user|end_user)_(params|settings)|key_generation_settings"
    r"|custom_key_\w+|ui_access_mode|admin_only_routes|enable_tag_filtering|prompt_injection_params"
    r"|priority_reservation|provider|cost_margin_config|(?!.*batches)\w*(cost_per|token_cost)\w*"
)
# These only look like protections: they tune LiteLLM, allow more, or ask for what Tollway always does.
_HARMLESS = re.compile(
    r"(allow|disable|supports|database|redis|default_soft|soft|prometheus)_\w+|allowed_(fails|openai)\w*"
    r"|retry_policy|model_group_retry_policy|content_policy_fallbacks|budget_duration|parallel_tool_calls"
    r"|max_(\w+_)?(tokens|retries|fallbacks)|max_\w+_per_(prompt|query)|maximum_spend_logs_(cleanup\w+|\w+_interval)"
    r"|redact_(user_api_key_info|messages_in_exceptions)|require_auth_for_metrics_endpoint"
)
_CALLBACKS = ("callbacks", "success_callback", "failure_callback", "input_callback")
# Any other callback may refuse or change a request.
_ONLY_WATCH = re.compile(
    r"(langfuse|datadog|arize|gcs|s3|weave|otel)(_\w+)?|\w+_email|prometheus|langsmith|langtrace|logfire|lunary"
    r"|helicone|sentry|posthog|mlflow|opik|braintrust|lago|openmeter|agentops|newrelic|generic_api|slack|dynamodb"
)


@dataclass(slots=True)
class Report:
    """Neither list quotes a secret."""

    losses: list[Loss] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def lose(self, setting: str, text: str) -> None:
        self.losses.append(Loss(name_of(setting), text))

    def add_untaken(self, *all_settings: Settings) -> None:
        for settings in all_settings:
            for key, value in settings.values.items():
                where, name = f"{settings.where}.{key}".lstrip("."), key.rpartition(".")[2]
                if name in _CALLBACKS:
                    self._add_callbacks(where, value)
                elif name == "guardrails" and isinstance(value, list):
                    for each in value:
                        self.lose(name, f"{where}: {_guardrail(each)} would not run")
                elif _is_on(value) and _is_protection(name):
                    self.lose(name, f"{where}: not carried over; {_ADVICE.get(name, 'nothing enforces it')}")
                else:
                    self.notes.append(f"{where}: {_ADVICE.get(name, 'not carried over')}")

    def _add_callbacks(self, where: str, value: Any) -> None:
        for each in value if isinstance(value, list) else [value]:
            name = each if isinstance(each, str) and re.fullmatch(r"[\w.]{1,100}", each) else "a callback"
            if _ONLY_WATCH.fullmatch(name):
                self.notes.append(f"{where}: {name} is not carried over")
            else:
                self.lose("callbacks", f"{where}: {name} would not run, and it may guard requests")


def _is_protection(name: str) -> bool:
    return bool(protects(name) or _PROTECTIONS.fullmatch(name)) and not _HARMLESS.fullmatch(name)


def _is_on(value: Any) -> bool:
    """A limit of 0 is on."""
    return value is not False and value not in ("", [], {})


def _guardrail(entry: Any) -> str:
    if isinstance(entry, dict):
        entry = entry.get("guardrail_name") or next(iter(entry), None)
    return entry[:100] if isinstance(entry, str) else "a guardrail"
