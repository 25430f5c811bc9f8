"""Tiny files for the operations that take an upload."""

import json
import struct
import wave
import zlib
from decimal import Decimal
from io import BytesIO
from typing import NamedTuple

PROMPT = "Reply with the one word: hello"
TINY = 16  # output tokens; the least that OpenAI's Responses takes
SECONDS = Decimal("0.25")
_SIDE, _HERTZ = 256, 8000
_TURN = {"role": "user", "content": PROMPT}


class File(NamedTuple):
    name: str
    content: bytes
    media_type: str


def _png() -> bytes:
    """Square and transparent, which the strictest provider asks of an image to edit."""
    chunks = (
        b"IHDR" + struct.pack(">2I5B", _SIDE, _SIDE, 8, 6, 0, 0, 0),
        b"IDAT" + zlib.compress(bytes(_SIDE * (1 + 4 * _SIDE))),
        b"IEND",
    )
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def _wav() -> bytes:
    content = BytesIO()
    with wave.open(content, "wb") as writer:
        writer.setparams((1, 2, _HERTZ, 0, "NONE", ""))
        writer.writeframes(bytes(2 * int(_HERTZ * SECONDS)))
    return content.getvalue()


def _lines(*records: object) -> File:
    content = "".join(json.dumps(record) + "\n" for record in records)
    return File("conformance.jsonl", content.encode(), "application/jsonl")


def batch(model: str) -> File:
    body = {"model": model, "messages": [_TURN], "max_tokens": TINY}
    return _lines({"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": body})


IMAGE = File("conformance.png", _png(), "image/png")
RECORDING = File("conformance.wav", _wav(), "audio/wav")
TEXT = File("conformance.txt", b"The word is hello.", "text/plain")
EXAMPLES = _lines(*[{"messages": [_TURN, {"role": "assistant", "content": "hello"}]}] * 10)  # OpenAI's least


LIST_TOOLS = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
