"""Writing a task's stream as bytes."""

from collections.abc import AsyncGenerator, Callable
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
    return Stream(media_type, pieces, write_error, keep_alive, write)


def write_events(writer: StreamWriter, events: list[StreamEvent]) -> bytes:
    frames = []
    for event in events:
        if type(event) is Verbatim:
            frames.append(writer.forward(event.data))
        elif type(event) is AnswerStart:
            frames.append(writer.opening(event.answer))
        elif type(event) is AnswerEnd:
            frames.append(writer.closing(event.answer))
        else:
            frames.append(writer.frame(event))
    return b"".join(frames)
