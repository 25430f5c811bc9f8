"""An assistant: settings that each of its runs starts from."""

from typing import cast

from ....generated.models import Assistant, AssistantRequest, AssistantUpdate
from ... import clock
from ...conversation import Json
from ...store.objects import Stored
from ..objects import Kind, Repository
from .tools import PayingKey, checked_tools, resolve_resources

ASSISTANTS: Kind[Assistant] = Kind("assistant", "asst_")
_PLAIN_SETTINGS = ("model", "name", "description", "instructions", "temperature", "top_p", "reasoning_effort")


def create(repo: Repository, paying_key: PayingKey, request: AssistantRequest) -> Assistant:
    blank: Assistant = {
        "id": repo.new_id(ASSISTANTS),
        "object": "assistant",
        "created_at": int(clock.now()),
        "model": request["model"],
        "name": None,
        "description": None,
        "instructions": None,
        "tools": [],
        "tool_resources": {},
        "metadata": {},
        "temperature": None,
        "top_p": None,
        "reasoning_effort": None,
        "response_format": "auto",
    }
    return update(repo, paying_key, repo.add(ASSISTANTS, blank["id"], blank), request)


def update(
    repo: Repository,
    paying_key: PayingKey,
    stored: Stored[Assistant],
    change: AssistantRequest | AssistantUpdate,
) -> Assistant:
    assistant = stored.data
    cast(Json, assistant).update({name: change.get(name) for name in _PLAIN_SETTINGS if name in change})
    if "tools" in change:
        assistant["tools"] = checked_tools(repo, paying_key, change["tools"])
    if "tool_resources" in change:
        assistant["tool_resources"] = resolve_resources(repo, paying_key, change["tool_resources"])
    if "metadata" in change:
        assistant["metadata"] = change["metadata"] or {}
    if "response_format" in change:
        assistant["response_format"] = change["response_format"] or "auto"
    repo.save(stored)
    repo.check_quota()
    return assistant
