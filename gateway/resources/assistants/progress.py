"""How a run, its steps and its messages change state. Each change is published to the run's stream."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, Literal, Self

from ....generated.models import (
    Run,
    RunError,
    RunFunctionCall,
    RunStatus,
    RunStep,
    RunStepCall,
    RunStepCalls,
    RunStepMessage,
    RunUsage,
    ThreadMessageCut,
    ToolCall,
)
from ... import clock
from ...dialects.codec import sse
from ...store.objects import Stored
from ..objects import Kind, Repository
from . import feed
from .private import RunPrivate, StepPrivate, StoredMessage, StoredRun, StoredStep
from .threads import MESSAGES, THREADS, blank_message, next_id, text_block

Ending = Literal["completed", "incomplete", "failed", "cancelled", "expired"]
StepEnding = Literal["completed", "failed", "cancelled", "expired"]
WORKING = ("queued", "in_progress", "cancelling")
_CUTS: dict[StepEnding, ThreadMessageCut] = {
    "failed": {"reason": "run_failed"},
    "cancelled": {"reason": "run_cancelled"},
    "expired": {"reason": "run_expired"},
}


class Progress:
    """Changes to one run within a transaction. Leaving the `with` block saves and publishes them."""

    def __init__(self, repo: Repository, run: StoredRun) -> None:
        self.repo = repo
        self.run = run
        self.thread = repo.get(THREADS, run.parent)
        self._frames: list[bytes] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is None:
            self.repo.save(self.run)
            self.repo.save(self.thread)
            if self._frames:
                ending = b"" if self.run.data["status"] in WORKING else feed.END
                feed.publish(self.repo, self.run.id, b"".join(self._frames) + ending)

    def emit(self, event: str, data: Mapping[str, Any]) -> None:
        self._frames.append(sse(data, event))

    def set_status(self, status: RunStatus) -> None:
        self.run.data["status"] = status
        self.emit(f"thread.run.{status}", self.run.data)

    def interrupt(self, ending: Literal["cancelled", "expired"]) -> None:
        """A run in progress is ended by its job, which closes the upstream and keeps what was written."""
        in_progress = self.run.data["status"] in ("in_progress", "cancelling")
        if self.run.private["stop"] is None:
            self.run.private["stop"] = ending
            if ending == "cancelled":
                self.set_status("cancelling")
        if not in_progress:
            self.repo.stop_job(self.run)
            self.end(ending)

    def end(self, ending: Ending, error: RunError | None = None) -> None:
        run, data, now = self.run, self.run.data, int(clock.now())
        if run.private["stop"]:
            ending, error, data["incomplete_details"] = run.private["stop"], None, None
        for step in self.open_steps():
            self.close_step(step, ending if ending in ("failed", "expired") else "cancelled", error)
        data["required_action"], data["last_error"], data["usage"] = None, error, run.private["usage"]
        data["completed_at"] = now if ending in ("completed", "incomplete") else None
        data["failed_at"] = now if ending == "failed" else None
        data["cancelled_at"] = now if ending == "cancelled" else None
        run.expires_at, data["expires_at"] = None, data["expires_at"] if ending == "expired" else None
        run.private["reasoning"] = {}
        self.thread.private["active_run"] = None
        self.set_status(ending)

    def step(self, step_id: str) -> StoredStep:
        return self.repo.get(STEPS, step_id, self.thread.id)

    def waiting_step(self) -> StoredStep:
        """The step whose tool calls wait for their results."""
        step_id = self.run.private["calls"]
        assert step_id
        return self.step(step_id)

    def open_steps(self) -> list[StoredStep]:
        return [self.step(step_id) for step_id in self.run.private["open"]]

    def open_step(self, details: RunStepMessage | RunStepCalls, inference_id: str) -> StoredStep:
        data: RunStep = {
            "id": next_id(self.thread, STEPS),
            "object": "thread.run.step",
            "created_at": int(clock.now()),
            "thread_id": self.thread.id,
            "run_id": self.run.id,
            "assistant_id": self.run.data["assistant_id"],
            "inference_id": inference_id,
            "type": details["type"],
            "status": "in_progress",
            "step_details": details,
            "last_error": None,
            "completed_at": None,
            "cancelled_at": None,
            "failed_at": None,
            "expired_at": None,
            "metadata": {},
            "usage": None,
        }
        step: StoredStep = Stored(
            self.repo.team_id, STEPS.name, self.thread.id, data["id"], data, tag=self.run.id
        )
        self.repo.save(step)
        self.run.private["open"].append(step.id)
        self.emit("thread.run.step.created", data)
        self.emit("thread.run.step.in_progress", data)
        return step

    def close_step(self, step: StoredStep, ending: StepEnding, error: RunError | None = None) -> None:
        data, now = step.data, int(clock.now())
        if ending != "completed" and (message := self.message_of(step)):
            self.close_message(message, _CUTS[ending])
        data["status"] = ending
        data["completed_at"] = now if ending == "completed" else None
        data["failed_at"] = now if ending == "failed" else None
        data["cancelled_at"] = now if ending == "cancelled" else None
        data["expired_at"] = now if ending == "expired" else None
        if error:
            limited = error["code"] == "rate_limit_exceeded"
            data["last_error"] = error if limited else {"code": "server_error", "message": error["message"]}
        self.repo.save(step)
        self.run.private["open"].remove(step.id)
        if self.run.private["calls"] == step.id:
            self.run.private["calls"] = None
        self.emit(f"thread.run.step.{ending}", shown(data, self.run.private["include"]))

    def discard_step(self, step: StoredStep) -> None:
        """For a step whose worker died. It was never charged, and will be made again."""
        self.close_step(step, "failed", {"code": "server_error", "message": "interrupted, and begun again"})
        if message := self.message_of(step):
            self.repo.delete(message)
        self.repo.delete(step)

    def message_of(self, step: StoredStep) -> StoredMessage | None:
        details = step.data["step_details"]
        if details["type"] != "message_creation":
            return None
        return self.repo.get(MESSAGES, details["message_creation"]["message_id"], self.thread.id)

    def open_message(self, inference_id: str) -> tuple[str, str]:
        """Gives the ids of the message and of its step."""
        data = blank_message(self.thread)
        data["assistant_id"], data["run_id"] = self.run.data["assistant_id"], self.run.id
        details: RunStepMessage = {"type": "message_creation", "message_creation": {"message_id": data["id"]}}
        step = self.open_step(details, inference_id)
        message: StoredMessage = Stored(
            self.repo.team_id, MESSAGES.name, self.thread.id, data["id"], data, tag=self.run.id
        )
        self.repo.save(message)
        self.emit("thread.message.created", data)
        self.emit("thread.message.in_progress", data)
        return message.id, step.id

    def close_message(self, message: StoredMessage, cut: ThreadMessageCut | None) -> None:
        data = message.data
        data["content"] = data["content"] or [text_block("")]  # the SDK's event handler indexes into it
        data["status"], data["incomplete_details"] = "incomplete" if cut else "completed", cut
        data["incomplete_at" if cut else "completed_at"] = int(clock.now())
        self.repo.save(message)
        self.emit(f"thread.message.{data['status']}", data)

    def await_results(self, step: StoredStep) -> None:
        """Saves a step's calls, and moves on as far as their results allow. The gateway's own come first."""
        self.repo.save(step)
        self.run.private["calls"] = step.id
        if next_own_call(step) is not None:
            return
        if not (awaited := unanswered(step)):
            self.close_step(step, "completed")
        elif stop := self.run.private["stop"]:
            self.end(stop)
        else:
            self.run.data["required_action"] = {
                "type": "submit_tool_outputs",
                "submit_tool_outputs": {"tool_calls": [_without_output(call) for call in awaited]},
            }
            self.set_status("requires_action")


def calls_of(step: RunStep) -> list[RunStepCall]:
    details = step["step_details"]
    return details["tool_calls"] if details["type"] == "tool_calls" else []


def unanswered(step: StoredStep) -> list[RunFunctionCall]:
    functions = (call for call in calls_of(step.data) if call["type"] == "function")
    return [call for call in functions if call["function"]["output"] is None]


def next_own_call(step: StoredStep) -> int | None:
    """The index of the first call that the gateway has still to answer."""
    for index, (call, made) in enumerate(zip(calls_of(step.data), step.private["calls"], strict=True)):
        if call["type"] != "function" and "outcome" not in made:
            return index
    return None


def shown(step: RunStep, with_passages: bool) -> RunStep:
    if not with_passages:
        step = deepcopy(step)
        for call in calls_of(step):
            for result in call["file_search"].get("results", ()) if call["type"] == "file_search" else ():
                del result["content"]
    return step


def tokens(prompt: int = 0, completion: int = 0) -> RunUsage:
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}


def _without_output(call: RunFunctionCall) -> ToolCall:
    name, arguments = call["function"]["name"], call["function"]["arguments"]
    return {"id": call["id"], "type": "function", "function": {"name": name, "arguments": arguments}}


def _expire(repo: Repository, run: StoredRun) -> None:
    with Progress(repo, run) as progress:
        progress.interrupt("expired")


RUNS: Kind[Run, RunPrivate] = Kind("run", "run_", on_expiry=_expire)
# Children of the thread, tagged with their run, so that a prompt reads them in order with the messages.
STEPS: Kind[RunStep, StepPrivate] = Kind("run step", "step_")
