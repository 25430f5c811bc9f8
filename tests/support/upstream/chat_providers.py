"""What particular providers of the chat protocol refuse, after their SDKs' types and their users' reports.

Each function stands in `upstream.default`: it answers with `reply`, unless the provider would refuse.
"""

import re
from itertools import pairwise

from .script import Reply

_COMMON = {
    "model",
    "messages",
    "stream",
    "stop",
    "temperature",
    "top_p",
    "n",
    "max_tokens",
    "response_format",
}
_COMMON |= {"tools", "tool_choice", "parallel_tool_calls", "presence_penalty", "frequency_penalty"}
_MESSAGE = {"role", "content", "tool_calls", "tool_call_id"}


def _refusal(message):
    return Reply(status=400, json={"error": {"message": message, "type": "invalid_request_error"}})


def _unknown(body, fields, message_fields):
    in_messages = {name for message in body["messages"] for name in message}
    return sorted((body.keys() - _COMMON - fields) | (in_messages - _MESSAGE - message_fields))


def strict(check, reply):
    return lambda seen: check(seen.body) or reply


def groq(body):
    if unknown := _unknown(body, {"max_completion_tokens", "seed", "reasoning_effort"}, {"name"}):
        return _refusal(f"property '{unknown[0]}' is unsupported")
    if "reasoning_effort" in body:
        return _refusal("`reasoning_effort` is not supported with this model")
    return None


def mistral(body):
    if unknown := _unknown(
        body, {"random_seed", "reasoning_effort", "repetition_penalty", "prompt_cache_key"}, {"prefix"}
    ):
        detail = [
            {"type": "extra_forbidden", "loc": ["body", unknown[0]], "msg": "Extra inputs are not permitted"}
        ]
        return Reply(status=422, json={"object": "error", "message": {"detail": detail}})
    messages = body["messages"]
    calls = [call["id"] for message in messages for call in message.get("tool_calls", ())]
    if not all(re.fullmatch("[A-Za-z0-9]{9}", each) for each in calls):
        return _refusal("Tool call id must be a-z, A-Z, 0-9, with a length of 9.")
    if calls != [message["tool_call_id"] for message in messages if message["role"] == "tool"]:
        return _refusal("Not the same number of function calls and responses")
    if ("tool", "user") in pairwise(message["role"] for message in messages):
        return _refusal("Unexpected role 'user' after role 'tool'")
    if messages[-1]["role"] == "assistant" and not messages[-1].get("prefix"):
        return _refusal("Expected last role User or Tool (or Assistant with prefix True)")
    return None


def xai(body):
    for name, spelt in (("reasoning_effort", "reasoningEffort"), ("presence_penalty", "presencePenalty")):
        if name in body:
            return Reply(
                status=400, json={"code": "Invalid", "error": f"Model does not support parameter {spelt}."}
            )
    return None


def deepseek(body):
    if body.get("response_format", {}).get("type") == "json_schema":
        return _refusal("This response_format type is unavailable now")
    if "response_format" in body and "json" not in str(body["messages"]).lower():
        return _refusal("Prompt must contain the word 'json' in some form")
    if not all(each.get("reasoning_content") for each in body["messages"] if each["role"] == "assistant"):
        return _refusal("The `reasoning_content` in the thinking mode must be passed back to the API.")
    return None


def lmstudio(body):
    if isinstance(body.get("tool_choice"), dict):
        return Reply(status=400, json={"error": "Invalid tool_choice type: 'object'."})
    return None


def mistral_tokenizer(body):
    if "chat_template_kwargs" in body:
        return _refusal("chat_template is not supported for Mistral tokenizers.")
    return None


def alternating_template(body):
    roles = [message["role"] for message in body["messages"]]
    if "system" in roles:
        return _refusal("System role not supported")
    if any(role != ("user", "assistant")[place % 2] for place, role in enumerate(roles)):
        return _refusal("Conversation roles must alternate user/assistant/user/assistant/...")
    return None


def tei_rerank(seen):
    """Text Embeddings Inference scores a text here by its length."""
    if seen.path != "/rerank" or "texts" not in seen.body:
        return Reply(status=422, json={"error": "missing field `texts`", "error_type": "Validation"})
    return Reply(
        json=[{"index": index, "score": len(text) / 10} for index, text in enumerate(seen.body["texts"])]
    )
