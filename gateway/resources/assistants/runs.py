"""What callers do to runs: start, answer, cancel and inspect them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ....generated.models import (
    Assistant,
    Run,
    RunRequest,
    RunSettings,
    RunStep,
    RunTruncation,
    ThreadAndRunRequest,
    ToolOutputsRequest,
    ToolResources,
)
from ... import clock
from ...errors import BadRequest, NotFound
from ..objects import ObjectPage, Repository
from . import feed, threads
from .private import RunPrivate, StoredRun, StoredThread
from .progress import RUNS, STEPS, WORKING, Progress, shown, tokens, unanswered
from .threads import THREADS
from .tools import PayingKey, check_choice, checked_tools, code_file_ids, resolve_resources, store_ids

LIFETIME = 600
FEED_GRACE = 300  # seconds past a run's expiry for which its stream can still be read


@dataclass(frozen=True, slots=True)
class StartedRun:
    """A run that has just been queued."""

    run: Run
    feed_id: str | None  # if it is streamed


def find(repo: Repository, thread_id: str, run_id: str) -> StoredRun:
    return repo.get(RUNS, run_id, repo.get(THREADS, thread_id).id)


def create(
    repo: Repository,
    paying_key: PayingKey,
    assistant: Assistant,
    thread_id: str,
    request: RunRequest,
    include: bool,
) -> StartedRun:
    thread = repo.get(THREADS, thread_id)
    threads.check_idle(thread)
    threads.add_messages(repo, paying_key, thread, request.get("additional_messages") or ())
    run = _settings(repo, paying_key, assistant, thread, request)
    run["instructions"] = "\n\n".join(
        filter(None, (run["instructions"], request.get("additional_instructions")))
    )
    with Progress(repo, _add_run(repo, run, assistant["tool_resources"], include)) as progress:
        progress.emit("thread.run.created", run)
        return _queue(progress, paying_key, bool(request.get("stream")))


def create_with_thread(
    repo: Repository, paying_key: PayingKey, assistant: Assistant, request: ThreadAndRunRequest
) -> StartedRun:
    thread = threads.create(repo, paying_key, request.get("thread") or {})
    run = _settings(repo, paying_key, assistant, thread, request)
    resources = assistant["tool_resources"] | resolve_resources(
        repo, paying_key, request.get("tool_resources")
    )
    with Progress(repo, _add_run(repo, run, resources, include=False)) as progress:
        progress.emit("thread.created", thread.data)
        progress.emit("thread.run.created", run)
        return _queue(progress, paying_key, bool(request.get("stream")))


def submit(
    repo: Repository, paying_key: PayingKey, run: StoredRun, request: ToolOutputsRequest
) -> StartedRun:
    if (status := run.data["status"]) != "requires_action":
        raise BadRequest(f"run {run.id} is {status}, so it takes no tool outputs", code="wrong_run_status")
    with Progress(repo, run) as progress:
        step = progress.waiting_step()
        awaited = {call["id"]: call["function"] for call in unanswered(step)}
        if Counter(each["tool_call_id"] for each in request["tool_outputs"]) != Counter(awaited.keys()):
            message = f"tool_outputs needs exactly one output for each of {', '.join(awaited)}"
            raise BadRequest(message, param="tool_outputs")
        for each in request["tool_outputs"]:
            awaited[each["tool_call_id"]]["output"] = each.get("output") or ""
        progress.await_results(step)
        repo.check_quota()
        run.data["required_action"], run.private["search_rounds"] = None, 0
        return _queue(progress, paying_key, bool(request.get("stream")))


def cancel(repo: Repository, run: StoredRun) -> Run:
    if (status := run.data["status"]) not in (*WORKING, "requires_action"):
        raise BadRequest(f"run {run.id} is {status}, so it cannot be cancelled", code="wrong_run_status")
    with Progress(repo, run) as progress:
        progress.interrupt("cancelled")
    return run.data


def step(repo: Repository, run: StoredRun, step_id: str, include: bool) -> RunStep:
    found = repo.get(STEPS, step_id, run.parent)
    if found.tag != run.id:
        raise NotFound(f"run {run.id} has no step {step_id}")
    return shown(found.data, include)


def steps(repo: Repository, run: StoredRun, query: Mapping[str, Any], include: bool) -> ObjectPage[RunStep]:
    page = repo.page(STEPS, query, run.parent, tag=run.id)
    return {**page, "data": [shown(each, include) for each in page["data"]]}


def _settings(
    repo: Repository, paying_key: PayingKey, assistant: Assistant, thread: StoredThread, request: RunSettings
) -> Run:
    def inherited(name: str) -> Any:
        return assistant.get(name) if request.get(name) is None else request.get(name)

    def whole(number: int | None) -> int | None:
        return number and int(number)  # JSON Schema lets 5.0 pass as an integer

    asked: RunTruncation = request.get("truncation_strategy") or {"type": "auto"}
    last = whole(asked.get("last_messages"))
    if (asked["type"] == "last_messages") != (last is not None):
        message = "truncation_strategy needs last_messages with that type, and takes it with no other"
        raise BadRequest(message, param="truncation_strategy.last_messages")
    now = int(clock.now())
    run: Run = {
        "id": repo.new_id(RUNS, thread.id),
        "object": "thread.run",
        "created_at": now,
        "thread_id": thread.id,
        "assistant_id": assistant["id"],
        "status": "queued",
        "required_action": None,
        "last_error": None,
        "incomplete_details": None,
        "expires_at": now + LIFETIME,
        "started_at": None,
        "completed_at": None,
        "cancelled_at": None,
        "failed_at": None,
        "model": inherited("model"),
        "instructions": inherited("instructions") or "",
        "tools": checked_tools(repo, paying_key, inherited("tools")),
        "tool_choice": request.get("tool_choice") or "auto",
        "parallel_tool_calls": request.get("parallel_tool_calls") is not False,
        "temperature": inherited("temperature"),
        "top_p": inherited("top_p"),
        "reasoning_effort": inherited("reasoning_effort"),
        "response_format": inherited("response_format"),
        "max_prompt_tokens": whole(request.get("max_prompt_tokens")),
        "max_completion_tokens": whole(request.get("max_completion_tokens")),
        "truncation_strategy": {"type": asked["type"], "last_messages": last},
        "metadata": request.get("metadata") or {},
        "usage": None,
    }
    check_choice(run)
    return run


def _add_run(repo: Repository, run: Run, resources: ToolResources, include: bool) -> StoredRun:
    private: RunPrivate = {
        "open": [],
        "calls": None,
        "stop": None,
        "include": include,
        "usage": tokens(),
        "turns": 0,
        "reasoning": {},
        "stores": store_ids(resources),
        "search_rounds": 0,
        "passage_tokens": 0,
        "sources": {},
    }
    if any(tool["type"] == "code_interpreter" for tool in run["tools"]):
        private["code"] = {"given": code_file_ids(resources), "calls": 0, "made": {}, "pictures": []}
    return repo.add(
        RUNS, run["id"], run, parent=run["thread_id"], private=private, expires_at=run["expires_at"]
    )


def _queue(progress: Progress, paying_key: PayingKey, streamed: bool) -> StartedRun:
    repo, run = progress.repo, progress.run
    progress.thread.private["active_run"] = run.id
    progress.set_status("queued")
    repo.start_job(run, paying_key.key_id)
    until = clock.now() + LIFETIME + FEED_GRACE
    return StartedRun(run.data, feed.open_feed(repo, run.id, until) if streamed else None)
