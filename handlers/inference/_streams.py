"""Writing a task's stream as bytes."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import TypeVar

from ...gateway.conversation import AnswerEnd, AnswerStart, StreamEvent, Verbatim
from ...gateway.dialects.codec import KEEP_ALIVE, StreamWriter
from ...gateway.errors import Refusal
from ..call import Stream

T = TypeVar("T")


def event_stream(
    pieces: AsyncGenerator[T],
    write: Callable[[T], bytes],
    write_error: Callable[[Refusal], bytes],
    media_type: str = "text/event-stream",
    keep_alive: bytes = KEEP_ALIVE,
) -> Stream:
    async def chunks() -> AsyncGenerator[bytes]:
        async with aclosing(pieces):
            async for piece in pieces:
                if chunk := write(piece):
                    yield chunk

    return Stream(media_type, chunks(), write_error, keep_alive)


def write_events(writer: StreamWriter, events: list[StreamEvent]) -> bytes:
    frames = []
    for event in events:
        if isinstance(event, Verbatim):
            frames.append(writer.forward(event.data))
        elif isinstance(event, AnswerStart):
            frames.append(writer.opening(event.answer))
        elif isinstance(event, AnswerEnd):
            frames.append(writer.closing(event.answer))
        else:
            frames.append(writer.frame(event))
    return b"".join(frames)
