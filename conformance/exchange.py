"""One request and what came back."""

import json
import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

import httpx

from .document import EVENT_STREAM, Operation

DONE = "[DONE]"


class Event(NamedTuple):
    name: str | None
    data: Any  # parsed if it is JSON, and otherwise the text


def parse(text: str | bytes) -> Any:
    """JSON with exact fractions, or None."""
    try:
        return json.loads(text, parse_float=Decimal)
    except (ValueError, RecursionError):
        return None


def value_at(value: Any, path: str) -> Any:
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
class Exchange:
    """A request with its whole response, parsed on demand. Reports show these as evidence."""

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

    @property
    def message(self) -> str:
        """Why the request was refused, in the server's words."""
        said = value_at(self.json, "error.message") or value_at(self.json, "message") or self.text
        return " ".join(str(said).split()) or "no reason given"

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
