"""What a paid request leaves for its headers and for monitoring, beside its entry in the ledger."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..generated.models import UpstreamAttempt

MAX_LOGGED_ATTEMPTS = 32


@dataclass(slots=True)
class FieldNotes:
    """How a route treats a request's fields, for `X-Dropped-Fields`."""

    dropped: tuple[str, ...] = ()  # known ones that it is not sent
    passed: tuple[str, ...] = ()  # unknown ones that it is sent
    omitted_tools: tuple[str, ...] = ()  # for `X-Omitted-Tools`

    def drop(self, *fields: str) -> None:
        self.dropped += fields


class Payer(NamedTuple):
    """The names behind a request's key."""

    team: str
    key: str | None
    owner: str | None


class Content(NamedTuple):
    """What is exported of one call to a model or a tool."""

    attributes: dict[str, Any]
    asked: str | None  # its last message
    answered: str | None


class Trace:
    """When a request began, reached a model and ended, by the monotonic clock, and which attempts failed."""

    __slots__ = (
        "answered",
        "attempts",
        "can_fail_over",
        "content",
        "conversation",
        "faults",
        "fields",
        "headers",
        "inference_id",
        "parent",
        "payer",
        "sent",
        "span",
        "started",
        "tool",
        "tool_content",
    )

    def __init__(self, inference_id: str = "", payer: Payer | None = None) -> None:
        self.inference_id, self.payer = inference_id, payer
        self.started = time.monotonic()
        self.sent: float | None = None  # when its first call to a model began
        self.answered: float | None = None  # when its last one ended
        self.faults: list[tuple[str, str, float]] = []  # each failed attempt's model, upstream and time
        self.attempts: list[UpstreamAttempt] = []  # each call to an upstream, for the log
        self.headers: Mapping[str, str] = {}  # the request's, which may name a trace and a session
        self.conversation: str | None = None  # the stored one, or the thread, that it belongs to
        self.parent: Trace | None = None  # of the request that it is a step of
        self.content: Callable[[], Content] | None = None  # only for a team whose content is exported
        self.tool: str | None = None  # the one that it runs
        self.tool_content: Callable[[], Content] | None = None
        self.span: Any = None  # the tracer's
        self.fields = FieldNotes()  # of the current attempt
        self.can_fail_over = False  # a healthy route is left to try after this attempt

    @property
    def elapsed_ms(self) -> int:
        return int((time.monotonic() - self.started) * 1000)

    def logged_attempts(self) -> list[UpstreamAttempt] | None:
        """Those that failed, and the last: a task that is sent in pieces makes many calls that go well."""
        failed = [each for each in self.attempts[:-1] if "cause" in each or each.get("status", 200) != 200]
        return failed[: MAX_LOGGED_ATTEMPTS - 1] + self.attempts[-1:] or None

    def note_sent(self, attempt: UpstreamAttempt) -> None:
        """Whoever sends it goes on filling `attempt` in."""
        self.attempts.append(attempt)
        self.sent = self.sent or time.monotonic()

    def note_answered(self) -> None:
        self.answered = time.monotonic()

    def note_fault(self, model: str, upstream: str) -> None:
        self.faults.append((model, upstream, time.monotonic()))
        if self.attempts and (last := self.attempts[-1]).get("status") == 200:
            last.setdefault("cause", "incomplete or unusable answer")
