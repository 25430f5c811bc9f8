"""Checks the tools that a caller names, and makes the vector stores that they work on."""

from collections.abc import Sequence
from dataclasses import dataclass

from ....generated.models import (
    AssistantTool,
    Run,
    ThreadAttachment,
    ToolResources,
    ToolResourcesRequest,
    VectorStoreRequest,
)
from ...deployment import Deployment
from ...dialects.passages import TOOL
from ...errors import BadRequest, Unsupported
from ..objects import Repository
from ..vector_stores import vector_stores

SEARCH = TOOL.name
THREAD_STORE_DAYS = 7


@dataclass(frozen=True, slots=True)
class PayingKey:
    """The key that pays for the work which a request starts."""

    deployment: Deployment
    key_id: int

    def new_store(self, repo: Repository, request: VectorStoreRequest, *, for_thread: bool) -> str:
        if for_thread:
            request["expires_after"] = {"anchor": "last_active_at", "days": THREAD_STORE_DAYS}
        model = vector_stores.embedding_model(self.deployment, repo.tx.key(self.key_id))
        return vector_stores.create_store(repo, model, self.key_id, request).id


def _no_code(param: str) -> Unsupported:
    return Unsupported(
        "code_interpreter is not supported: the gateway runs no caller's code; offer a function instead",
        param=param,
    )


def checked_tools(tools: Sequence[AssistantTool] | None) -> list[AssistantTool]:
    names: set[str] = set()
    for index, tool in enumerate(tools or ()):
        if tool["type"] == "code_interpreter":
            raise _no_code(f"tools[{index}]")
        if (name := name_of(tool)) in names:
            raise BadRequest(f"two tools are named {name[:100]!r}", param=f"tools[{index}]")
        names.add(name)
    return list(tools or ())


def name_of(tool: AssistantTool) -> str:
    return tool["function"]["name"] if tool["type"] == "function" else SEARCH


def check_choice(run: Run) -> None:
    choice = run["tool_choice"]
    if isinstance(choice, str):
        if choice == "required" and not run["tools"]:
            raise BadRequest("tool_choice requires a call, but there are no tools", param="tool_choice")
        return
    if choice["type"] == "code_interpreter":
        raise _no_code("tool_choice")
    function = choice.get("function")
    name = SEARCH if choice["type"] == "file_search" else function and function["name"]
    if not any((tool["type"], name_of(tool)) == (choice["type"], name) for tool in run["tools"]):
        raise BadRequest("tool_choice names no tool that the run has", param="tool_choice")


def resolve_resources(
    repo: Repository, paying_key: PayingKey, request: ToolResourcesRequest | None, *, for_thread: bool = False
) -> ToolResources:
    if request and (code := request.get("code_interpreter")) and code.get("file_ids"):
        raise _no_code("tool_resources.code_interpreter")
    search = request.get("file_search") if request else None
    if search is None:
        return {}
    ids, inline = search.get("vector_store_ids") or [], search.get("vector_stores") or []
    if ids and inline:
        raise BadRequest(
            "give vector_store_ids or vector_stores, not both", param="tool_resources.file_search"
        )
    ids = [vector_stores.live_store(repo, store_id).id for store_id in ids]
    for store in inline:
        new: VectorStoreRequest = {
            "file_ids": store.get("file_ids", []),
            "chunking_strategy": store.get("chunking_strategy") or {"type": "auto"},
            "metadata": store.get("metadata") or {},
        }
        ids.append(paying_key.new_store(repo, new, for_thread=for_thread))
    return {"file_search": {"vector_store_ids": ids}}


def store_ids(resources: ToolResources) -> list[str]:
    return resources["file_search"]["vector_store_ids"] if "file_search" in resources else []


def attach(
    repo: Repository, paying_key: PayingKey, resources: ToolResources, attachment: ThreadAttachment
) -> None:
    """Adds a file to a thread's store. One that is missing or has expired is replaced."""
    if any(tool["type"] == "code_interpreter" for tool in attachment["tools"]):
        raise _no_code("attachments")
    store = next((repo.find(vector_stores.VECTOR_STORES, each) for each in store_ids(resources)), None)
    if store is None or store.data["status"] == "expired":
        resources["file_search"] = {"vector_store_ids": [paying_key.new_store(repo, {}, for_thread=True)]}
    vector_stores.attach(repo, paying_key.key_id, store_ids(resources)[0], attachment["file_id"])
