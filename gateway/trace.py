"""What a paid request leaves for monitoring, beside its entry in the ledger."""

import time
from collections.abc import Mapping
from contextvars import ContextVar

from ..generated.models import UpstreamAttempt

MAX_LOGGED_ATTEMPTS = 32


class RequestTrace:
    """When a request began, reached a model and ended, by the monotonic clock, and which attempts failed."""

    __slots__ = (
        "answered",
        "attempts",
        "dropped",
        "faults",
        "inference_id",
        "is_accepted",
        "parent",
        "passed",
        "sent",
        "started",
    )

    def __init__(self, inference_id: str) -> None:
        self.inference_id = inference_id
        self.started = time.monotonic()
        self.sent: float | None = None  # when its first call to a model began
        self.answered: float | None = None  # when its last one ended
        self.is_accepted = False  # the upstream has answered the current attempt with a 200
        self.faults: list[tuple[str, str, float]] = []  # each failed attempt's model, upstream and time
        self.attempts: list[UpstreamAttempt] = []  # each call to an upstream, for the log
        self.parent: dict[str, str] = {}
        # Of the current attempt: known fields that its route leaves out, and unknown ones that it is sent.
        self.dropped: tuple[str, ...] = ()
        self.passed: tuple[str, ...] = ()

    def begin_attempt(self) -> None:
        self.dropped = self.passed = ()

    @property
    def elapsed_ms(self) -> int:
        return int((time.monotonic() - self.started) * 1000)

    def logged_attempts(self) -> list[UpstreamAttempt] | None:
        """Those that failed, and the last: a task that is sent in pieces makes many calls that go well."""
        failed = [each for each in self.attempts[:-1] if "cause" in each or each.get("status", 200) != 200]
        return failed[: MAX_LOGGED_ATTEMPTS - 1] + self.attempts[-1:] or None

    def join(self, headers: Mapping[str, str]) -> None:
        """Makes it part of the caller's trace, if there is one."""
        if "traceparent" in headers:
            self.parent = {name: headers[name] for name in ("traceparent", "tracestate") if name in headers}


current: ContextVar[RequestTrace | None] = ContextVar("trace", default=None)


def note_dropped(*fields: str) -> None:
    """Names, in `X-Dropped-Fields`, fields of the request that this attempt's route is not sent."""
    if trace := current.get():
        trace.dropped += fields


def note_passed(*fields: str) -> None:
    """Keeps fields that the document does not know out of that header, since the route is sent them."""
    if trace := current.get():
        trace.passed += fields


def note_sent(attempt: UpstreamAttempt) -> None:
    """Whoever sends it goes on filling `attempt` in."""
    if trace := current.get():
        trace.attempts.append(attempt)
        if trace.sent is None:
            trace.sent = time.monotonic()


def note_accepted() -> None:
    if trace := current.get():
        trace.is_accepted = True


def note_answered() -> None:
    if trace := current.get():
        trace.answered = time.monotonic()


def note_fault(model: str, upstream: str) -> None:
    if trace := current.get():
        trace.faults.append((model, upstream, time.monotonic()))
        if trace.attempts and (last := trace.attempts[-1]).get("status") == 200:
            last.setdefault("cause", "incomplete or unusable answer")
