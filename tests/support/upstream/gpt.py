"""What OpenAI's models refuse, by id, over chat and over Responses. Any other id is taken for an engine's."""

import json
from typing import NamedTuple

from .script import Refuse

USUAL = ("low", "medium", "high")
UNVERIFIED = "org-unverified"  # as the header OpenAI-Organization
STEERING = ("temperature", "top_p", "stop", "frequency_penalty", "presence_penalty", "logit_bias")


class Rules(NamedTuple):
    efforts: tuple = ()
    default: str = "none"
    chat_tools: bool = True  # beside reasoning
    chat: bool = True
    phases: bool = False
    breakpoints: bool = False


MODELS = {
    "gpt-4o": Rules(),
    "o3": Rules(USUAL, "medium"),
    "gpt-5-mini": Rules(("minimal", *USUAL), "medium"),
    "gpt-5.1": Rules(("none", *USUAL)),
    "gpt-5.2-chat-latest": Rules(("medium",), "medium"),
    "gpt-5.3-codex": Rules(("none", *USUAL, "xhigh"), "medium", chat=False, phases=True),
    "gpt-5.4": Rules(("none", *USUAL, "xhigh"), "none", chat_tools=False, phases=True),
    "gpt-5.5": Rules(("none", *USUAL, "xhigh"), "medium", chat_tools=False, phases=True),
    "gpt-5.5-pro": Rules(("medium", "high", "xhigh"), "high", chat=False, phases=True),
    "gpt-5.6-sol": Rules(
        ("none", *USUAL, "xhigh", "max"), "medium", chat_tools=False, phases=True, breakpoints=True
    ),
    "gpt-6.3-astra": Rules(
        (*USUAL, "xhigh", "max"), "medium", chat_tools=False, phases=True, breakpoints=True
    ),
}
# Azure deployments, whose names say nothing of their models.
DEPLOYMENTS = {"prod-large": MODELS["gpt-6.3-astra"], "prod-small": MODELS["gpt-4o"]}


def _refuse(message, param, code="unsupported_value", status=400):
    error = {"message": message, "type": "invalid_request_error", "param": param, "code": code}
    raise Refuse(status, {"error": error})


def _check_settings(seen, rules, effort, effort_param, prompt):
    body = seen.body
    if effort and not rules.efforts and effort_param == "reasoning_effort":
        _refuse("Unrecognized request argument supplied: reasoning_effort", None, None)
    if effort and effort not in rules.efforts:
        _refuse(f"Unsupported value: '{effort}' is not supported with this model.", effort_param)
    if (effort or rules.default) != "none":
        for name in (*STEERING, "logprobs", "top_logprobs"):
            if name in body and not (name in ("temperature", "top_p") and body[name] == 1):
                message = f"Unsupported parameter: '{name}' is not supported with this model."
                _refuse(message, name, "unsupported_parameter")
    if rules.efforts and body.get("stream") and seen.headers.get("openai-organization") == UNVERIFIED:
        _refuse("Your organization must be verified to stream this model.", "stream")
    if len(body.get("prompt_cache_key", "")) > 64:
        _refuse("Invalid 'prompt_cache_key': string too long.", "prompt_cache_key")
    if not rules.breakpoints and (
        "prompt_cache_options" in body or '"prompt_cache_breakpoint":' in json.dumps(prompt)
    ):
        _refuse("Prompt cache breakpoints are not supported on this model.", "prompt_cache_options")
    form = body.get("response_format") or body.get("text", {}).get("format")
    if form == {"type": "json_object"} and "json" not in json.dumps(prompt).lower():
        _refuse("'messages' must contain the word 'json' in some form.", "messages")


def check_chat(seen):
    body = seen.body
    if (rules := (MODELS | DEPLOYMENTS).get(body.get("model"))) is None:
        return
    if not rules.chat:
        _refuse("This model is only supported in v1/responses.", "model", None, 404)
    if "max_tokens" in body and rules.efforts:
        _refuse("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", "max_tokens")
    effort = body.get("reasoning_effort")
    if body.get("tools") and not rules.chat_tools and (effort or rules.default) != "none":
        _refuse(
            f"Function tools with reasoning_effort are not supported for {body['model']} in "
            "/v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
            "reasoning_effort",
            None,
        )
    rules = rules._replace(efforts=tuple(each for each in rules.efforts if each != "max"))
    _check_settings(seen, rules, effort, "reasoning_effort", body["messages"])


def check_responses(seen):
    body = seen.body
    if (rules := (MODELS | DEPLOYMENTS).get(body["model"])) is None:
        return
    reasoning = body.get("reasoning", {})
    _check_settings(seen, rules, reasoning.get("effort"), "reasoning.effort", body["input"])
    if not rules.efforts and "reasoning.encrypted_content" in body.get("include", []):
        _refuse("Encrypted content is not supported with this model.", "include")
    if reasoning.get("summary") and seen.headers.get("openai-organization") == UNVERIFIED:
        _refuse("Your organization must be verified to generate reasoning summaries.", "reasoning.summary")


def phase(reply, body):
    """The field of an answer's message, on the models that have it."""
    rules = (MODELS | DEPLOYMENTS).get(body["model"])
    return {"phase": "commentary" if reply.calls else "final_answer"} if rules and rules.phases else {}
