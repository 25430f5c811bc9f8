"""A run's code: each call is a step of the tool loop, recorded with its charge and the files that it made."""

from collections.abc import AsyncGenerator
from functools import partial

from ....generated.models import RunCodeOutput, ThreadFilePath
from ...conversation import ToolCall, ToolResult
from ...dialects.code_calls import NAME, CodeCall, links_in
from ...generation.tools.loop import ToolLoop
from ...generation.tools.toolset import NotRun, ToolFailed, text_in
from ...models.catalog import Model
from ..code_interpreter import MAX_FILES, CodeInterpreter, FileIn
from ..files import FILES
from ..objects import Repository
from .private import RunJob, StoredRun, labels_of
from .progress import Progress, calls_of
from .threads import THREADS
from .tools import code_file_ids, code_settings


async def open_toolset(job: RunJob, run: StoredRun, model: Model) -> CodeInterpreter | None:
    """None if the run has no such tool. A file that has been deleted is left out."""
    if (state := run.private.get("code")) is None:
        return None

    def files(repo: Repository) -> tuple[list[FileIn], list[FileIn]]:
        thread = repo.get(THREADS, run.parent)
        given = [*state["given"], *code_file_ids(thread.data["tool_resources"])]
        made = thread.private.get("made_files", {}).values()
        found = (
            [FileIn.of(file) for each in ids if (file := repo.find(FILES, each))] for ids in (given, made)
        )
        return next(found), next(found)

    settings = code_settings(job.deployment, job.scope.key.team, "tools")
    toolset = CodeInterpreter(job, model, settings, run.id, *await job.read(files))
    toolset.calls = state["calls"]
    return toolset


async def run_call(
    job: RunJob, run: StoredRun, loop: ToolLoop, call: ToolCall, index: int, earlier: int
) -> None:
    """`index` is the call's place in its step, in which the gateway has run so many `earlier` ones."""
    tools = loop.toolset_of(call)
    assert isinstance(tools, CodeInterpreter)
    limits = [*filter(None, (tools.model.preferred.window.size, run.data["max_prompt_tokens"]))]
    room = min(limits) // 2 - run.private["passage_tokens"] if limits else None
    ended: list[tuple[ToolCall, ToolResult]] = []

    async def ending() -> AsyncGenerator[tuple[ToolCall, ToolResult]]:
        yield await loop.run(scope, call, room, scope.guard(tools.model))

    async def no_news() -> bool:
        return False

    def record(done: ToolCall, told: str, inference_id: str | None, tokens: int, repo: Repository) -> None:
        with Progress(repo, job.subject(repo)) as progress:
            progress.run.private["passage_tokens"] += tokens
            progress.run.private["code"]["calls"] = tools.calls
            _record(progress, index, done, told, inference_id)

    inference_id = None
    try:
        call = loop.accept(call, earlier)
        async with job.charging("createRun") as scope:
            inference_id = scope.ticket.id
            scope.ticket.note_labels(labels_of(run))
            await job.relay(
                scope, ending(), ended.append, no_news, lambda repo: not job.subject(repo).private["stop"]
            )
            ((done, result),) = ended
            told = text_in(result)
            tokens = await scope.share.run(await tools.model.preferred.counter.text_counter(), told)
            await job.commit(scope.ticket, partial(record, done, told, inference_id, tokens))
    except (NotRun, ToolFailed) as error:
        told = error.message if isinstance(error, ToolFailed) else str(error)
        await job.write(partial(record, call, told, inference_id, 0))


def _record(progress: Progress, index: int, call: ToolCall, told: str, inference_id: str | None) -> None:
    step, state = progress.waiting_step(), progress.run.private["code"]
    logs, files = (
        (call.logs, call.files) if isinstance(call, CodeCall) and call.logs is not None else (told, [])
    )
    outputs: list[RunCodeOutput] = [{"type": "logs", "logs": logs}] if logs else []
    made = progress.thread.private.get("made_files", {})
    for file in files:
        if file.is_picture:
            outputs.append({"type": "image", "image": {"file_id": file.id}})
            state["pictures"].append(file.id)
        else:
            made.pop(file.name, None)
            made[file.name] = state["made"][file.name] = file.id
    progress.thread.private["made_files"] = dict([*made.items()][-MAX_FILES:])

    shown = calls_of(step.data)[index]
    assert shown["type"] == "code_interpreter"
    shown["code_interpreter"]["outputs"] = outputs
    if inference_id:
        shown["code_interpreter"]["inference_id"] = inference_id
    step.private["calls"][index]["outcome"] = told
    if outputs:
        numbered = [{**output, "index": place} for place, output in enumerate(outputs)]
        delta = {"index": index, "type": NAME, NAME: {"outputs": numbered}}
        details = {"step_details": {"type": "tool_calls", "tool_calls": [delta]}}
        progress.emit(
            "thread.run.step.delta", {"id": step.id, "object": "thread.run.step.delta", "delta": details}
        )
    progress.await_results(step)


def file_paths(text: str, progress: Progress) -> list[ThreadFilePath]:
    made = progress.thread.private.get("made_files", {})
    return [
        {
            "type": "file_path",
            "text": link[0],
            "start_index": link.start(),
            "end_index": link.end(),
            "file_path": {"file_id": file_id},
        }
        for link, file_id in links_in(text, made)
    ]
