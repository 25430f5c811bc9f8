"""A request's `code_interpreter` tool, where the gateway runs it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from ....generated.models import ResponsesRequest
from ... import clock
from ...config.tools import CodeInterpreterConfig
from ...conversation import Event, HostedTool, Json, PartEnd, Request, Text, media_in
from ...dialects.provider_ids import is_signed
from ...dialects.responses.code_interpreter import CONTAINER_PREFIX, INCLUDE_OUTPUTS, citations, cited_files
from ...errors import BadRequest, Unsupported
from ...generation.hooks import Hook
from ...generation.tools.takeover import offer, take_over
from ...models.catalog import Model
from ...scope import Scope
from ..code_interpreter import MAX_FILES, CodeInterpreter, FileIn
from ..files import FILES
from ..objects import Repository, Storage
from . import policy
from .items import Item

UNSTORED_LIFETIME = 3600  # seconds for the files of a response that is not stored
INLINE_PICTURES = 16 * 2**20  # bytes in one response; later pictures are given by address


async def open_code_interpreter(
    scope: Scope,
    storage: Storage,
    model: Model,
    request: Request,
    body: ResponsesRequest,
    items: Sequence[Item],
) -> CodeInterpreter | None:
    """Raises what any call would be refused for, before a step is paid for. `items` are the whole input."""
    config = scope.deployment.config
    asked = [tool for tool in request.hosted_tools if tool.type == "code_interpreter"]
    if not asked or (settings := config.tools.code_interpreter) is None:
        return None
    tool, file_ids = asked[0], _file_ids(asked[0])
    if not all(map(is_signed, file_ids)):  # no provider has the gateway's files
        settings = settings.model_copy(update={"precedence": "gateway"})
    if not take_over(scope, model, request, tool, settings):
        return None
    if asked[1:]:
        raise BadRequest(f"{asked[1].param}: give one code_interpreter tool", param=asked[1].param)
    _check_container(tool, settings)
    inputs = [media for media in media_in(request) if media.kind == "file" or media.file_id][-MAX_FILES:]
    file_ids += [media.file_id for media in inputs if media.file_id and not is_signed(media.file_id)]
    inline = [
        FileIn(media.filename or "file", len(media.data) * 3 // 4, data=media.data)
        for media in inputs
        if media.data and not media.file_id
    ]
    earlier = [*dict.fromkeys(cited_files(cast(Sequence[Json], items)))][-MAX_FILES:]

    def find(repo: Repository) -> tuple[list[FileIn], list[FileIn]]:
        made = [file for each in earlier if (file := repo.find(FILES, each)) and "container" in file.private]
        return [*(FileIn.of(repo.get(FILES, each)) for each in file_ids), *inline], [*map(FileIn.of, made)]

    toolset = CodeInterpreter(
        storage, model, settings, CONTAINER_PREFIX + scope.ticket.id, *await storage.read(find)
    )
    toolset.names = offer(request, tool, [toolset.function])
    toolset.hooks = [_FileCitations(toolset)]
    team = scope.key.team
    is_stored = policy.should_store(config, team, body)
    toolset.lifetime = int(policy.expiry(config, team) - clock.now()) if is_stored else UNSTORED_LIFETIME
    toolset.picture_bytes = INLINE_PICTURES if INCLUDE_OUTPUTS in (body.get("include") or ()) else 0
    return toolset


def _file_ids(tool: HostedTool) -> list[str]:
    container, param = tool.wire.get("container"), f"{tool.param}.container.file_ids"
    ids = (container.get("file_ids") if isinstance(container, dict) else None) or []
    if not (isinstance(ids, list) and len(ids) <= MAX_FILES and all(isinstance(each, str) for each in ids)):
        raise BadRequest(f"{param} must be a list of at most {MAX_FILES} ids", param=param)
    return [*ids]


def _check_container(tool: HostedTool, settings: CodeInterpreterConfig) -> None:
    container, param = tool.wire.get("container") or {"type": "auto"}, f"{tool.param}.container"
    if not isinstance(container, dict) or container.get("type") != "auto":
        message = 'code_interpreter keeps no container; give {"type": "auto", "file_ids": [...]}'
        raise Unsupported(f"{param}: {message}", param=param)
    if container.get("network_policy") not in (None, {"type": "disabled"}):
        raise Unsupported(f"{param}.network_policy: the code has no network", param=f"{param}.network_policy")
    sizes = [f"{size}g" for size in (1, 4, 16, 64) if size == 1 or size * 1024 <= settings.memory_mb]
    if container.get("memory_limit") not in (None, *sizes):
        message = f"{param}.memory_limit: the code has {settings.memory_mb} MiB; leave it out"
        raise Unsupported(message, param=f"{param}.memory_limit")


class _FileCitations(Hook):
    """Cites every made file in the text that follows it, since a caller has no other way to its id."""

    def __init__(self, toolset: CodeInterpreter) -> None:
        self._toolset = toolset
        self._cited = 0

    def on_event(self, event: Event) -> list[Event]:
        part, made = event.part, self._toolset.made
        if not (isinstance(event, PartEnd) and isinstance(part, Text) and made) or part.is_refusal:
            return [event]
        links = citations(part.text, self._toolset.container, made, made[self._cited :])
        self._cited = len(made)
        return [PartEnd(event.choice, replace(part, links=[*(part.links or ()), *links]))]
