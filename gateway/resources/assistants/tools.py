"""Checks the tools that a caller names, and the files and vector stores that they work on."""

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
from ...config.tools import CodeInterpreterConfig
from ...deployment import Deployment
from ...dialects.passages import TOOL
from ...errors import BadRequest, Unsupported
from ...generation.tools.takeover import may_use
from ...store.rows import Team
from ..code_interpreter import MAX_FILES
from ..files import FILES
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

    def check_code(self, repo: Repository, param: str) -> None:
        code_settings(self.deployment, repo.tx.key(self.key_id).team, param)


def code_settings(deployment: Deployment, team: Team, param: str) -> CodeInterpreterConfig:
    """Raises unless the team may run code."""
    settings = deployment.config.tools.code_interpreter
    if settings is None or not may_use(team, settings):
        cause = "it is not open to your team" if settings else "the operator has not set it up"
        raise Unsupported(
            f"code_interpreter is not supported: {cause}; offer a function instead", param=param
        )
    return settings


def checked_tools(
    repo: Repository, paying_key: PayingKey, tools: Sequence[AssistantTool] | None
) -> list[AssistantTool]:
    names: set[str] = set()
    for index, tool in enumerate(tools or ()):
        if tool["type"] == "code_interpreter":
            paying_key.check_code(repo, f"tools[{index}]")
        if (name := name_of(tool)) in names:
            raise BadRequest(f"two tools are named {name[:100]!r}", param=f"tools[{index}]")
        names.add(name)
    return list(tools or ())


def name_of(tool: AssistantTool) -> str:
    return tool["function"]["name"] if tool["type"] == "function" else tool["type"]


def check_choice(run: Run) -> None:
    choice = run["tool_choice"]
    if isinstance(choice, str):
        if choice == "required" and not run["tools"]:
            raise BadRequest("tool_choice requires a call, but there are no tools", param="tool_choice")
        return
    function = choice.get("function")
    name = function and function["name"] if choice["type"] == "function" else choice["type"]
    if not any((tool["type"], name_of(tool)) == (choice["type"], name) for tool in run["tools"]):
        raise BadRequest("tool_choice names no tool that the run has", param="tool_choice")


def resolve_resources(
    repo: Repository, paying_key: PayingKey, request: ToolResourcesRequest | None, *, for_thread: bool = False
) -> ToolResources:
    resources: ToolResources = {}
    if request and (code := request.get("code_interpreter")):
        _add_code_files(
            repo, paying_key, resources, code.get("file_ids") or [], "tool_resources.code_interpreter"
        )
    search = request.get("file_search") if request else None
    if search is None:
        return resources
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
    resources["file_search"] = {"vector_store_ids": ids}
    return resources


def code_file_ids(resources: ToolResources) -> list[str]:
    return resources.get("code_interpreter", {}).get("file_ids") or []


def _add_code_files(
    repo: Repository, paying_key: PayingKey, resources: ToolResources, file_ids: list[str], param: str
) -> None:
    if not file_ids:
        return
    paying_key.check_code(repo, param)
    ids = [*dict.fromkeys([*code_file_ids(resources), *(repo.get(FILES, each).id for each in file_ids)])]
    if len(ids) > MAX_FILES and len(ids := [each for each in ids if repo.find(FILES, each)]) > MAX_FILES:
        raise BadRequest(f"code_interpreter takes at most {MAX_FILES} files", param=param)
    resources["code_interpreter"] = {"file_ids": ids}


def store_ids(resources: ToolResources) -> list[str]:
    return resources["file_search"]["vector_store_ids"] if "file_search" in resources else []


def attach(
    repo: Repository, paying_key: PayingKey, resources: ToolResources, attachment: ThreadAttachment
) -> bool:
    """Gives a file to a thread's tools. True if it is to be indexed, in a store that is made if need be."""
    kinds = {tool["type"] for tool in attachment["tools"]}
    if "code_interpreter" in kinds:
        _add_code_files(repo, paying_key, resources, [attachment["file_id"]], "attachments")
    if "file_search" not in kinds:
        return False
    store = next((repo.find(vector_stores.VECTOR_STORES, each) for each in store_ids(resources)), None)
    if store is None or store.data["status"] == "expired":
        resources["file_search"] = {"vector_store_ids": [paying_key.new_store(repo, {}, for_thread=True)]}
    vector_stores.attach(repo, paying_key.key_id, store_ids(resources)[0], attachment["file_id"])
    return True
