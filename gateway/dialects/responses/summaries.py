"""A compacted conversation as one opaque string, so that it needs nothing stored.

Like a seal, it is encoded and not encrypted: all that it holds came from the same caller.
"""

import base64
from contextlib import suppress
from typing import NamedTuple

import orjson

from ...conversation import Message, Text

_MAGIC = b"tollway-summary1"
_INTRODUCTION = "This is a summary of the conversation so far.\n\n"


class Summary(NamedTuple):
    system: list[str]  # the texts of the system messages, as they were
    text: str


def pack(summary: Summary) -> str:
    return base64.b64encode(_MAGIC + orjson.dumps(tuple(summary))).decode()


def read(token: str) -> list[Message] | None:
    """None for a token that the gateway did not make."""
    with suppress(ValueError):
        raw = base64.b64decode(token)
        match orjson.loads(raw.removeprefix(_MAGIC)) if raw.startswith(_MAGIC) else None:
            case [list(system), str(text)] if all(isinstance(each, str) for each in system):
                kept = [Message("system", [Text(each)]) for each in system]
                return [*kept, Message("user", [Text(_INTRODUCTION + text)])]
    return None
