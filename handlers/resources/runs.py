"""Runs and their steps."""

from collections.abc import Callable
from typing import TypedDict

from ...gateway.resources.assistants import feed, runs, threads
from ...gateway.resources.assistants.assistants import ASSISTANTS
from ...gateway.resources.assistants.images import check_images
from ...gateway.resources.assistants.private import StoredRun
from ...gateway.resources.assistants.progress import RUNS
from ...gateway.resources.assistants.tools import PayingKey
from ...gateway.resources.objects import Repository
from ...generated import operations as op
from ...generated.models import (
    Assistant,
    MetadataUpdate,
    Run,
    RunList,
    RunRequest,
    RunSettings,
    RunStep,
    RunStepList,
    ThreadAndRunRequest,
    ToolOutputsRequest,
)
from ..call import Call, Stream, handles
from ..inference._streams import event_stream
from ._storage import storage

POLL_AFTER_MS = 200


class _InRun(TypedDict):
    thread_id: str
    run_id: str


@handles(op.create_run)
async def create_run(call: Call[RunRequest, op.CreateRunParameters]) -> Run | Stream:
    assistant, thread_id = await _assistant(call), call.parameters["thread_id"]
    await check_images(storage(call), call.body.get("additional_messages"))
    return await _start(
        call,
        lambda repo, paying_key: runs.create(
            repo, paying_key, assistant, thread_id, call.body, _include(call)
        ),
    )


@handles(op.create_thread_and_run)
async def create_thread_and_run(call: Call[ThreadAndRunRequest]) -> Run | Stream:
    assistant = await _assistant(call)
    await check_images(storage(call), (call.body.get("thread") or {}).get("messages"))
    return await _start(
        call, lambda repo, paying_key: runs.create_with_thread(repo, paying_key, assistant, call.body)
    )


@handles(op.submit_tool_outputs)
async def submit_tool_outputs(call: Call[ToolOutputsRequest, op.SubmitToolOutputsParameters]) -> Run | Stream:
    return await _start(
        call, lambda repo, paying_key: runs.submit(repo, paying_key, _run(repo, call), call.body)
    )


@handles(op.list_runs)
async def list_runs(call: Call[None, op.ListRunsParameters]) -> RunList:
    thread_id = call.parameters["thread_id"]
    return await storage(call).read(
        lambda repo: repo.page(RUNS, call.parameters, repo.get(threads.THREADS, thread_id).id)
    )


@handles(op.get_run)
async def get_run(call: Call[None, op.GetRunParameters]) -> Run:
    run = await storage(call).read(lambda repo: _run(repo, call))
    call.reply_headers["openai-poll-after-ms"] = str(POLL_AFTER_MS)
    return run.data


@handles(op.update_run)
async def update_run(call: Call[MetadataUpdate, op.UpdateRunParameters]) -> Run:
    return await storage(call).write(lambda repo: threads.relabel(repo, _run(repo, call), call.body))


@handles(op.cancel_run)
async def cancel_run(call: Call[None, op.CancelRunParameters]) -> Run:
    return await storage(call).write(lambda repo: runs.cancel(repo, _run(repo, call)))


@handles(op.list_run_steps)
async def list_run_steps(call: Call[None, op.ListRunStepsParameters]) -> RunStepList:
    return await storage(call).read(
        lambda repo: runs.steps(repo, _run(repo, call), call.parameters, _include(call))
    )


@handles(op.get_run_step)
async def get_run_step(call: Call[None, op.GetRunStepParameters]) -> RunStep:
    step_id = call.parameters["step_id"]
    return await storage(call).read(lambda repo: runs.step(repo, _run(repo, call), step_id, _include(call)))


async def _assistant(call: Call[RunSettings]) -> Assistant:
    assistant = await storage(call).read(lambda repo: repo.get(ASSISTANTS, call.body["assistant_id"]).data)
    override = call.body.get("model")
    await call.model(assistant["model"] if override is None else override, "chat")
    return assistant


async def _start(call: Call, start: Callable[[Repository, PayingKey], runs.StartedRun]) -> Run | Stream:
    paying_key = PayingKey(call.deployment, call.key.id)
    started = await storage(call).write(lambda repo: start(repo, paying_key))
    if started.feed_id is None:
        return started.run
    return event_stream(feed.follow(storage(call), started.run["id"], started.feed_id), bytes, feed.failure)


def _run(repo: Repository, call: Call[object, _InRun]) -> StoredRun:
    return runs.find(repo, call.parameters["thread_id"], call.parameters["run_id"])


def _include(
    call: Call[object, op.CreateRunParameters | op.ListRunStepsParameters | op.GetRunStepParameters],
) -> bool:
    return "include[]" in call.parameters
