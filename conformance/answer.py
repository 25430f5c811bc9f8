"""One request and what came back, with the means to hold it to a rule."""

import json
import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

import httpx

from .document import EVENT_STREAM, Operation
from .verdicts import Unable, Violation

DONE = "[DONE]"
PLAIN_DECIMAL = re.compile(r"[0-9]+(\.[0-9]+)?")


class Event(NamedTuple):
    name: str | None
    data: Any  # parsed if it is JSON, and otherwise the text


def parse(text: str | bytes) -> Any:
    """JSON with exact fractions, or None."""
    try:
        return json.loads(text, parse_float=Decimal)
    except (ValueError, RecursionError):
        return None


def dig(value: Any, path: str) -> Any:
    """What lies at a dotted path, or None. A number steps into a list."""
    for step in path.split("."):
        if isinstance(value, list) and step.isdigit() and int(step) < len(value):
            value = value[int(step)]
        elif isinstance(value, dict):
            value = value.get(step)
        else:
            return None
    return value


@dataclass(eq=False)
class Answer:
    request: httpx.Request
    operation: Operation | None
    status: int
    headers: httpx.Headers
    content: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace")

    @cached_property
    def json(self) -> Any:
        return parse(self.content)

    @cached_property
    def sent(self) -> Any:
        return parse(self.request.content)

    @cached_property
    def parameters(self) -> dict[str, str]:
        """Those of the request's path."""
        return self.operation.read(self.request.url.path) if self.operation else {}

    @property
    def media_type(self) -> str:
        return str(self.headers.get("content-type", "")).partition(";")[0].strip().lower()

    @property
    def is_event_stream(self) -> bool:
        return self.media_type == EVENT_STREAM

    @property
    def is_json(self) -> bool:
        return self.media_type == "application/json"

    @property
    def is_audio(self) -> bool:
        return self.media_type.startswith("audio/")

    @property
    def streamed(self) -> bool:
        # Gemini streams a JSON array unless it is asked for events.
        is_array = self.ok and self.is_json and isinstance(self.json, list)
        return self.is_event_stream or self.is_audio or is_array

    @property
    def bodies(self) -> list[Any]:
        """The data of each event, or the one whole body."""
        return [event.data for event in self.events] if self.is_event_stream else [self.json]

    @cached_property
    def events(self) -> list[Event]:
        events = []
        # What follows the last blank line is an unfinished event, which a client drops.
        for block in re.sub(r"\r\n?", "\n", self.text).split("\n\n")[:-1]:
            fields = [line.partition(":")[::2] for line in block.split("\n")]
            if lines := [value.removeprefix(" ") for field, value in fields if field == "data"]:
                name = next((value.strip() for field, value in fields if field == "event"), None)
                data = "\n".join(lines)
                events.append(Event(name, parse(data) or data))
        return events

    def expect(self, holds: object, problem: str) -> None:
        if not holds:
            raise Violation(problem, self)

    def expect_equal(self, what: str, found: object, expected: object) -> None:
        self.expect(found == expected, f"{what} is {_shown(found)}, and should be {_shown(expected)}")

    def expect_status(self, status: int) -> "Answer":
        """A deployment may always be busy or down, which shows nothing either way."""
        if self.status != status and self.status in (429, 503):
            reason = dig(self.json, "error.message") or dig(self.json, "message") or "no reason given"
            raise Unable(f"{self.request.url.path} answered {self.status}: {reason}")
        self.expect_equal("the status", self.status, status)
        return self

    def expect_absent(self, *headers: str) -> None:
        for name in headers:
            self.expect(name not in self.headers, f"{name} is present on this {self.status}")

    def header(self, name: str) -> str:
        self.expect(self.headers.get(name), f"{name} is missing from this {self.status}")
        return self.headers[name]

    def dollars(self, name: str) -> Decimal:
        value = self.header(name)
        self.expect(PLAIN_DECIMAL.fullmatch(value), f"{name} is {value!r}, which is not a plain decimal")
        return Decimal(value)

    def field(self, path: str, *kinds: type) -> Any:
        value = dig(self.json, path)
        wanted = " or ".join(kind.__name__ for kind in kinds).replace("NoneType", "null")
        self.expect(type(value) in kinds, f"`{path}` is {_shown(value)}, and should be of type {wanted}")
        return value


def _shown(value: object) -> str:
    if value is None:
        return "absent or null"
    return format(value, "f") if isinstance(value, Decimal) else repr(value)
