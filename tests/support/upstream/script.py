"""What the scripted upstream is told to say, in no protocol's shape."""

import json
import threading
from dataclasses import dataclass, field


@dataclass
class Tokens:
    """Usage. The three kinds of input do not overlap."""

    input: int = 12
    output: int = 2
    cached: int = 0
    cache_write: int = 0
    reasoning: int = 0
    one_hour: int = 0  # of `cache_write`
    audio: int = 0  # of `input`
    cached_audio: int = 0  # of `cached`
    tier: str | None = None  # the service tier to report
    cost: float | None = None  # as OpenRouter reports it

    @property
    def prompt(self):
        return self.input + self.cached + self.cache_write


@dataclass
class Call:
    name: str
    arguments: dict | str
    id: str | None = None

    @property
    def text(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass
class Reply:
    text: str = "Done"
    reasoning: str = ""
    calls: list[Call] = field(default_factory=list)
    finish: str | None = None  # stop, length, tool_calls or content_filter; by default, what fits
    usage: Tokens | None = None  # by default, the upstream's own count
    piece: int = 3  # characters per streamed delta

    # In place of the above:
    status: int = 200
    json: object = None  # a whole body
    events: list | None = None  # the `data` of each event: an object, or a string as it is
    raw: list[bytes] | None = None  # a stream's bytes, a write each
    headers: dict = field(default_factory=dict)

    # Delivery:
    gate: threading.Event | None = None  # nothing is sent until it is set
    gate_after: int | None = None  # the headers and so many writes go before the gate
    pause: float = 0  # seconds between writes
    split: list[int] | None = None  # sizes of the writes, repeated; by default an event each
    stall_after: int | None = None  # falls silent after so many writes, until the gateway hangs up
    break_after: int | None = None  # drops the connection after so many writes

    def pieces(self, text):
        return [text[start : start + self.piece] for start in range(0, len(text), self.piece)]

    @property
    def reason(self):
        return self.finish or ("tool_calls" if self.calls else "stop")


@dataclass
class Seen:
    """A request that reached the upstream."""

    path: str
    headers: dict
    body: dict
    peer: tuple
    raw_path: str = ""  # still escaped, as a signature covers it
    content: bytes = b""
    hung_up: threading.Event = field(default_factory=threading.Event)


class Refuse(Exception):
    """Raised by a protocol to answer as the real server would to a bad request."""

    def __init__(self, status, body):
        self.status = status
        self.body = body


class _Kinds(dict):
    """For `str.translate`: `w` for a character of a word, a space for any space, and `.` for a sign."""

    def __missing__(self, code):
        character = chr(code)
        self[code] = "w" if character.isalnum() or character == "_" else " " if character.isspace() else "."
        return self[code]


_KINDS = _Kinds()


def count_words(text):
    """The words and signs of a text. A pattern would take seconds over the largest prompts."""
    kinds = f" {text}".translate(_KINDS)
    return kinds.count(" w") + kinds.count(".w") + kinds.count(".")
