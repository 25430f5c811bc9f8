"""What the gateway stores with threads, messages, runs and steps, and callers do not see."""

from typing import Any, Literal, NotRequired, TypedDict

from ....generated.models import Run, RunStep, RunUsage, Thread, ThreadMessage
from ...billing.labels import with_body
from ...store.objects import Stored
from ...store.rows import Labels
from ..jobs import Job

PartKind = Literal["text", "reasoning", "call"]


class ThreadPrivate(TypedDict):
    newest: int  # the timestamp in the id of its latest message or step
    active_run: str | None
    searches: int  # numbers the citation markers
    unchecked_files: NotRequired[list[str]]  # attachments that no run has yet seen indexed, or failed
    made_files: NotRequired[dict[str, str]]  # the ids of the latest files that code has made, by name


class MessagePrivate(TypedDict, total=False):
    step: str  # the step of tool calls that came in the same answer


class CodeState(TypedDict):
    """Of a run that has the code interpreter."""

    given: list[str]  # the assistant's files
    calls: int  # that have run
    made: dict[str, str]  # file ids, by name
    pictures: list[str]


class RunPrivate(TypedDict):
    open: list[str]  # the steps in progress
    calls: str | None  # the one among them that is paid for, and waits for its results
    stop: Literal["cancelled", "expired"] | None  # how the job has been asked to end the run
    include: bool  # whether streamed steps show the passages that a search found
    usage: RunUsage
    turns: int
    reasoning: dict[str, list[str]]  # by step; dropped when the run ends
    stores: list[str]
    search_rounds: int  # since the caller last sent anything
    passage_tokens: int  # of all results of the gateway's tools
    sources: dict[str, str]  # file ids, by the labels of the passages that the model was shown
    labels: NotRequired[list[Any]]  # from the headers of the request that started it
    code: NotRequired[CodeState]


class UpstreamCall(TypedDict):
    """A tool call as the model made it."""

    id: str
    name: str
    arguments: str
    outcome: NotRequired[int | str]  # once it is answered: a search's number in the thread, or what to show


class StepPrivate(TypedDict, total=False):
    """Set on a step of tool calls, so that the model can be shown its own turn again."""

    message: str | None
    order: list[PartKind]
    calls: list[UpstreamCall]


StoredThread = Stored[Thread, ThreadPrivate]
StoredMessage = Stored[ThreadMessage, MessagePrivate]
StoredRun = Stored[Run, RunPrivate]
StoredStep = Stored[RunStep, StepPrivate]
RunJob = Job[Run, RunPrivate]


def labels_of(run: StoredRun) -> Labels:
    return with_body(Labels(*run.private.get("labels", ())), run.data)
