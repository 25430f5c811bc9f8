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
    "access_windows": "the deployment is no longer reserved for those teams",
    "allowed_ips": "filter addresses in front of Tollway",
}
# LiteLLM gains settings all the time, so any that is not listed here may be a protection.
_HARMLESS = re.compile(
    "|".join(
        (
            # How LiteLLM itself is run and watched
            r"(database|redis|prometheus|health_check|background_health|alert|proxy_batch|aiohttp|langfuse"
            r"|datadog|langsmith|argilla|newrelic|s3|gcs|dynamodb|aws_sqs|spend_report|ssl_ecdh)\w*",
            r"master_key|store_model_in_db|store_prompts_in_spend_logs|store_audit_logs|key_management_\w+|otel",
            r"use_(redis|shared_health|aiohttp|google_kms|azure_key_vault|spend_logs|x_forwarded)\w*|force_ipv4|http2",
            r"set_verbose|json_logs|debug_level|suppress_debug_info|telemetry|timezone|log_raw_request_response",
            r"ui|proxy_base_url|completion_model|infer_model_from_keys|cancel_on_disconnect|user_api_key_cache_ttl",
            r"service_callback|callback_settings|extra_spend_tag_headers|return_response_headers|model_cost_map_url",
            r"disable_(spend_\w+|error_logs|end_user_cost\w+|cooldowns|prisma_\w+|aiohttp_\w+"
            r"|streaming_logging|token_counter|hf_\w+|add_\w+|background_health_check|master_key_return)",
            r"maximum_spend_logs_(cleanup\w+|\w+_interval)|(default_)?soft_budget|budget_duration",
            # What allows more, or is only not served here
            r"(allow|supports|forward)_\w+|allowed_openai_params|enable_preview_features|cache(_\w+)?|caching\w*",
            r"mcp_(servers|tools|aliases)|search_tools|agents|agent_list|prompts|vector_store_registry",
            r"(files|finetune|assistant)_settings|pass_through_\w+|use_in_pass_through|default_vertex_config",
            # What Tollway always does, or what Langfuse's import reads
            r"redact_(user_api_key_info|messages_in_exceptions)|require_auth_for_metrics_endpoint",
            r"turn_off_message_logging|no-log",
            # Which route is tried, and how often
            r"routing_strategy(_args)?|enable_(pre_call_checks|health_check_routing|weighted_failover)",
            r"(num|max)_retries|(model_group_)?retry_(policy|after)|allowed_fails\w*|cooldown_time|max_fallbacks",
            r"(context_window|content_policy)_fallbacks|(\w+_)?timeout|keepalive_seconds|ignore_invalid_deployments",
            # A deployment's description, sign-in and request fields
            r"description|tier|tags|litellm_provider|supported_\w+|(created|updated)_(at|by)|db_model|\w+_vector_size",
            r"api_(key|type|version)|azure_(ad_token|scope)|enable_azure_ad_token_refresh|ssl_(verify|certificate)",
            r"aws_(access_key_id|secret_access_key|session_\w+|role_name|web_identity_token|external_id)",
            r"(additional_)?drop_params|modify_params|merge_reasoning_content_in_choices|cache_control_\w+",
            r"max_(\w+_)?tokens|max_\w+_per_(prompt|query)|\w*cost\w*_batches|num_(ctx|predict)|keep_alive|options",
            r"temperature|top_[pk]|\w+_penalty|seed|stop|stream(_options)?|reasoning_effort|thinking|verbosity",
            r"parallel_tool_calls|response_format|encoding_format|dimensions|input_type|voice|service_tier",
        )
    )
)
# With these, `false` asks for nothing. With any other, such as `discoverable`, it may forbid something.
_SWITCH = re.compile(r"(enable|disable|use|block|validate|is)_\w+")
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
                if name == "default_litellm_params" and isinstance(value, dict):
                    self.add_untaken(Settings(value, where, {}))
                elif name in _CALLBACKS:
                    self._add_callbacks(where, value)
                elif name == "guardrails" and isinstance(value, list):
                    for each in value:
                        self.lose(name, f"{where}: {_guardrail(each)} would not run")
                elif _may_protect(name, value):
                    usual = "nothing enforces it" if protects(name) else "it may restrict something"
                    self.lose(name, f"{where}: not carried over; {_ADVICE.get(name, usual)}")
                else:
                    self.notes.append(f"{where}: {_ADVICE.get(name, 'not carried over')}")

    def _add_callbacks(self, where: str, value: Any) -> None:
        for each in value if isinstance(value, list) else [value]:
            name = each if isinstance(each, str) and re.fullmatch(r"[\w.]{1,100}", each) else "a callback"
            if _ONLY_WATCH.fullmatch(name):
                self.notes.append(f"{where}: {name} is not carried over")
            else:
                self.lose("callbacks", f"{where}: {name} would not run, and it may guard requests")


def _may_protect(name: str, value: Any) -> bool:
    """A limit of 0 does."""
    is_off = value in ("", [], {}) or (value is False and (protects(name) or _SWITCH.fullmatch(name)))
    return not (is_off or _HARMLESS.fullmatch(name))


def _guardrail(entry: Any) -> str:
    if isinstance(entry, dict):
        entry = entry.get("guardrail_name") or next(iter(entry), None)
    return entry[:100] if isinstance(entry, str) else "a guardrail"
